"""What a refresh asks of a real Prometheus on loopback, beside an hour's ingest. All data is made up."""

import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl
import requests

from benchmarks.measure import Figure
from hearank.settings import Settings
from hearank.store import Store, monitoring
from hearank.tasks.ingest import ingest
from hearank.tasks.polling import poll_sources
from tests.support.gateway import Exchange, gateway
from tests.support.prometheus import START, TEMP, XID, at, prometheus

HOSTS, GPUS, MINUTES = 2000, 8, 72
XID_AT = 70  # on one GPU, in minutes
COUNTERS = ("DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", "DCGM_FI_DEV_ECC_DBE_AGG_TOTAL", "DCGM_FI_DEV_ROW_REMAP_FAILURE")


class Cost(NamedTuple):
    queries: float
    kilobytes: float  # of the answers, uncompressed
    seconds: float
    server_seconds: float  # of CPU

    def __str__(self) -> str:
        return (
            f"{self.queries:.0f} queries, {self.kilobytes:,.1f} kB, {self.seconds:.1f} s, "
            f"{self.server_seconds:.1f} s of the server's CPU"
        )


def run() -> Iterator[Figure]:
    sizes: list[int] = []

    def count(exchange: Exchange) -> None:
        answer = exchange.upstream()
        sizes.append(len(answer.content))
        exchange.reply(answer.status_code, answer.content)

    def cost(pull: Callable[[], object]) -> Cost:
        sizes.clear()
        used, started = _cpu_seconds(url), time.perf_counter()
        pull()
        return Cost(len(sizes), sum(sizes) / 1000, time.perf_counter() - started, _cpu_seconds(url) - used)

    def refresh(minute: int) -> None:
        assert poll_sources(store, settings, None, at(minute) + timedelta(seconds=1)) == ([], [])

    with (
        tempfile.TemporaryDirectory() as folder,
        prometheus(Path(folder), _write_series(Path(folder, "series.om"))) as url,
        gateway(url, count) as proxy,
    ):
        store, settings = Store.open(Path(folder, "store"), create=True), Settings(prometheus={"url": proxy.url})
        ingest(store, settings, start=START, end=at(10))  # so that the hour below does not begin the record
        hour = cost(partial(ingest, store, settings, end=at(60)))
        _, *minutes = (cost(partial(refresh, minute)) for minute in range(61, XID_AT))
        quiet, eventful = Cost(*map(statistics.median, zip(*minutes, strict=True))), cost(partial(refresh, XID_AT))
        assert monitoring.read_changes(store, [79]).select("host", "time").rows() == [("node-0", at(XID_AT))]
    for which, own in (("a quiet minute", quiet), ("a minute with an Xid", eventful)):
        work, light = f"A refresh's pull in {which}, {HOSTS:,} hosts", own.kilobytes < hour.kilobytes / 100
        yield Figure(work, str(own), f"an hour's ingest: {hour}", "under 1% of its bytes", light)


def _cpu_seconds(url: str) -> float:
    text = requests.get(f"{url}/metrics", timeout=60).text
    return float(re.findall(r"^process_cpu_seconds_total (\S+)", text, re.MULTILINE)[0])


def _write_series(path: Path) -> Path:
    """A sample a minute of four failure metrics and the temperature. One GPU in ten shows a job's old Xid."""
    number, minute = pl.col("number"), pl.col("minute")
    gpus, minutes = pl.DataFrame({"number": range(HOSTS * GPUS)}), pl.DataFrame({"minute": range(MINUTES)})
    samples = gpus.join(minutes, how="cross", maintain_order="left_right")
    labels = pl.format('Hostname="node-{}",gpu="{}",UUID="GPU-{}"', number // GPUS, number % GPUS, number)
    xid = pl.when(number == 0, minute >= XID_AT).then(79).when(number % 10 == 1).then(31).otherwise(0)
    values = {XID: xid, TEMP: 50 + (number + minute) % 20} | dict.fromkeys(COUNTERS, pl.lit(0))
    with path.open("wb") as file:
        for name, value in values.items():
            seconds = int(START.timestamp()) + 60 * minute
            line = pl.concat_str(pl.lit(name + "{"), labels, pl.lit("} "), value, pl.lit(" "), seconds)
            samples.select(line).write_csv(file, include_header=False, quote_style="never")
        file.write(b"# EOF\n")
    return path
