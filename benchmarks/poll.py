"""What a refresh asks of a real Prometheus on loopback, beside an hour's ingest. All data is made up."""

import itertools
import json
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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

HOSTS, GPUS, MINUTES = 2000, 8, 76
XID_AT = 68  # on one GPU, in minutes
RACK, DARK_FROM, DARK_KNOWN = 16, 70, 73  # the last hosts, and the minute of the first scrape that they miss
COUNTERS = ("DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", "DCGM_FI_DEV_ECC_DBE_AGG_TOTAL", "DCGM_FI_DEV_ROW_REMAP_FAILURE")
CONDITIONS = {"Ready": "true"} | dict.fromkeys(("MemoryPressure", "DiskPressure", "PIDPressure"), "false")


class Cost(NamedTuple):
    queries: float
    kilobytes: float  # of the answers, uncompressed
    samples: float  # as the server counts them: of a subquery, only its results
    seconds: float
    server_seconds: float  # of CPU

    def __str__(self) -> str:
        return (
            f"{self.queries:.0f} queries, {self.kilobytes:,.1f} kB, {self.samples:,.0f} samples, {self.seconds:.1f} s, "
            f"{self.server_seconds:.1f} s of the server's CPU"
        )


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder, prometheus(Path(folder), write_series(Path(folder, "om"))) as url:
        yield from measure(url, Store.open(Path(folder, "store"), create=True))


@contextmanager
def metered(url: str) -> Iterator[tuple[str, Callable[[Callable[[], object]], Cost]]]:
    """Another address for a server, and a function that gives the cost of what is asked there."""
    answers: list[tuple[int, int]] = []

    def count(exchange: Exchange) -> None:
        exchange.path += "&stats=all" if "?" in exchange.path else "?stats=all"
        document = (answer := exchange.upstream()).json()
        stats = document["data"].pop("stats") if isinstance(document["data"], dict) else {}
        size = len(json.dumps(document, separators=(",", ":")))
        answers.append((size, stats.get("samples", {}).get("totalQueryableSamples", 0)))
        exchange.reply(answer.status_code, answer.content)

    def cost(pull: Callable[[], object]) -> Cost:
        answers.clear()
        used, started = _cpu_seconds(url), time.perf_counter()
        pull()
        size, samples = map(sum, zip(*answers, strict=True))
        return Cost(len(answers), size / 1000, samples, time.perf_counter() - started, _cpu_seconds(url) - used)

    with gateway(url, count) as proxy:
        yield proxy.url, cost


def measure(url: str, store: Store) -> Iterator[Figure]:
    def refresh(minute: int) -> None:
        assert poll_sources(store, settings, None, at(minute) + timedelta(seconds=1)) == ([], [])

    with metered(url) as (proxy, cost):
        settings = Settings(prometheus={"url": proxy})
        ingest(store, settings, start=START, end=at(10))  # so that the hour below does not begin the record
        hour = cost(partial(ingest, store, settings, end=at(60)))
        _, *minutes = (cost(partial(refresh, minute)) for minute in range(61, XID_AT))
        quiet, eventful = Cost(*map(statistics.median, zip(*minutes, strict=True))), cost(partial(refresh, XID_AT))
        *_, dark = (cost(partial(refresh, minute)) for minute in range(XID_AT + 1, DARK_KNOWN + 1))
    cases = ("a quiet minute", quiet, 1), ("a minute with an Xid", eventful, 1), ("a minute with a dark rack", dark, 5)
    for which, own, percent in cases:
        work, light = f"A refresh's pull in {which}, {HOSTS:,} hosts", own.kilobytes < hour.kilobytes * percent / 100
        yield Figure(work, str(own), f"an hour's ingest: {hour}", f"under {percent}% of its bytes", light)
    changes = monitoring.read_changes(store, [79])
    assert changes.filter(signal="xid").select("host", "time").rows() == [("node-0", at(XID_AT))]
    assert changes.filter(signal="silent").height == RACK


def _cpu_seconds(url: str) -> float:
    text = requests.get(f"{url}/metrics", timeout=60).text
    return float(re.findall(r"^process_cpu_seconds_total (\S+)", text, re.MULTILINE)[0])


def write_series(path: Path) -> Path:
    """A sample a minute of four failure metrics and the temperature. One GPU in ten shows a job's old Xid.

    Each host also has a boot time, and a node's usual conditions. One in a hundred is cordoned.
    """
    number, minute = pl.col("number"), pl.col("minute")
    gpus, minutes = pl.DataFrame({"number": range(HOSTS * GPUS)}), pl.DataFrame({"minute": range(MINUTES)})
    samples = gpus.join(minutes, how="cross", maintain_order="left_right")
    labels = pl.format('Hostname="node-{}",gpu="{}",UUID="GPU-{}"', number // GPUS, number % GPUS, number)
    xid = pl.when(number == 0, minute >= XID_AT).then(79).when(number % 10 == 1).then(31).otherwise(0)
    values = {XID: xid, TEMP: 50 + (number + minute) % 20} | dict.fromkeys(COUNTERS, pl.lit(0))
    samples = samples.filter((number < (HOSTS - RACK) * GPUS) | (minute < DARK_FROM))
    nodes, node = samples.filter(number % GPUS == 0), pl.format('node="node-{}"', number // GPUS)
    series = [(samples, name, labels, value) for name, value in values.items()]
    series += [
        (nodes, "node_boot_time_seconds", pl.format('instance="node-{}:9100"', number // GPUS), 1.7e9 + minute % 2),
        (nodes, "kube_node_spec_unschedulable", node, (number % (100 * GPUS) == 0).cast(pl.Int8)),
    ]
    for condition, status in itertools.product(CONDITIONS, ("true", "false", "unknown")):
        own, holds = node + f',condition="{condition}",status="{status}"', CONDITIONS[condition] == status
        series.append((nodes, "kube_node_status_condition", own, pl.lit(int(holds))))
    return write_samples(path, series)


def write_samples(path: Path, series: list[tuple[pl.DataFrame, str, pl.Expr, pl.Expr]]) -> Path:
    """For each metric: rows with a `minute`, its name, and the rows' labels and values."""
    with path.open("wb") as file:
        for rows, name, own, value in series:
            seconds = int(START.timestamp()) + 60 * pl.col("minute")
            line = pl.concat_str(pl.lit(name + "{"), own, pl.lit("} "), value, pl.lit(" "), seconds)
            rows.select(line).write_csv(file, include_header=False, quote_style="never")
        file.write(b"# EOF\n")
    return path
