"""Pulling from a real Prometheus on loopback, and reading back years of such pulls. All data is made up."""

import statistics
import tempfile
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measure import Figure, time_call
from hearank.core.times import DAY, HOUR
from hearank.domain.monitoring import CHANGES, SIGHTINGS, STORED_TELEMETRY, Batch
from hearank.history.loading import load_history
from hearank.settings import Settings
from hearank.sources.prometheus.catalogue import TELEMETRY_METRICS
from hearank.sources.prometheus.client import Client
from hearank.sources.prometheus.presence import as_coverage, read_presence
from hearank.sources.prometheus.scope import Scope
from hearank.sources.prometheus.telemetry import read_telemetry
from hearank.store import Store, monitoring, telemetry
from hearank.tasks.ingest import ingest
from tests.support.prometheus import START, prometheus

NAMES = [next(iter(metric.scales)) for metric in TELEMETRY_METRICS]
DAYS = 730
SILENCES, XIDS = 10, 10  # of each host in those days


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        yield from _telemetry(Path(folder, "day"))
        yield _hourly(Path(folder, "hours"))
        yield _reading_back(Path(folder, "large"))


def _telemetry(folder: Path) -> Iterator[Figure]:
    day = (START, START + DAY)
    series = _write_series(folder, NAMES, hosts=8, length=DAY, step=30, sliced=True)
    with series.open("a") as file:
        file.write(f'{NAMES[0]}{{{_labels(0, 0)},pod="next"}} 1 {START.timestamp():.0f}\n# EOF\n')
    with prometheus(folder, series) as url:

        def pull(match: dict[str, str]) -> None:
            with Client(Settings(prometheus={"match": match}).prometheus.resolve(url)[0]) as client:
                scope = Scope(client, day)
                rows = read_telemetry(scope, day, as_coverage(read_presence(scope, day)))
                assert rows.height == 8 * 24 * len(NAMES)

        with Client(Settings().prometheus.resolve(url)[0]) as client:
            raw = time_call(lambda: [len(client.samples(name, *day)) for name in NAMES])
            counts = [f"sum(count_over_time({name}[1h]))" for name in NAMES]
            one_pass = time_call(lambda: [client.steps(count, START + HOUR, START + DAY, HOUR) for count in counts])
        # The passes are the range functions in a metric's query. The server decodes every sample for each.
        for work, match, passes in (("pod and MIG labels", {"pod": "train"}, 5), ("a pod that changes", {}, 7)):
            ours = time_call(partial(pull, match))
            work = f"A day's telemetry, 64 series of {len(NAMES)} metrics every 30 s, with {work}"
            measured = f"{ours:.2f} s, {raw / ours:.1f} times faster; {passes} bare passes: {passes * one_pass:.2f} s"
            yield Figure(work, measured, f"raw samples: {raw:.2f} s", "5 times faster", raw >= 5 * ours)


def _hourly(folder: Path, hosts: int = 1000, hours: int = 4) -> Figure:
    series = _write_series(folder, NAMES[:3], hosts, hours * HOUR, step=600)
    with series.open("a") as file:
        file.write("# EOF\n")
    empty, full = Store.open(folder / "empty", create=True), _two_years(folder / "full", hosts)
    seconds: dict[Store, list[float]] = {empty: [], full: []}
    with prometheus(folder, series) as url:
        settings = Settings(prometheus={"url": url, "keep_telemetry": "3y"})
        for hour in range(hours):
            for store, times in seconds.items():
                pull = partial(ingest, store, settings, start=START + hour * HOUR, end=START + (hour + 1) * HOUR)
                times.append(time_call(pull, repeats=1))
    fresh, aged = (statistics.median(times[1:]) for times in seconds.values())
    work = f"An hour's ingest into a store of two years, {hosts:,} hosts"
    return Figure(work, f"{aged:.2f} s", f"into a new store: {fresh:.2f} s", "within 20%", aged <= 1.2 * fresh)


def _reading_back(folder: Path, hosts: int = 100_000) -> Figure:
    small, large = (_two_years(folder / str(size), size) for size in (hosts // 10, hosts))
    tenth, whole = (time_call(partial(load_history, store, Settings(), START), repeats=1) for store in (small, large))
    work = f"History from two years of monitoring, {hosts:,} hosts"
    return Figure(work, f"{whole:.1f} s", f"{hosts // 10:,} hosts: {tenth:.2f} s", "under `rank`'s 10 s", whole < 10)


def _labels(host: int, gpu: int) -> str:
    return f'Hostname="node-{host}",gpu="{gpu}",UUID="GPU-{host}-{gpu}"'


def _in_pod(host: int, place: int) -> str:
    """Every second host has four GPUs of two MIG slices each."""
    gpu = f'{_labels(host, place // 2)},GPU_I_ID="{place % 2}"' if host % 2 else _labels(host, place)
    return f'{gpu},pod="train"'


def _write_series(
    folder: Path, names: list[str], hosts: int, length: timedelta, step: int, *, sliced: bool = False
) -> Path:
    """OpenMetrics text that still lacks its last line."""
    labels = _in_pod if sliced else _labels
    folder.mkdir()
    gpus = pl.DataFrame({"labels": [labels(host, gpu) for host in range(hosts) for gpu in range(8)]})
    times = pl.DataFrame({"time": range(int(START.timestamp()), int((START + length).timestamp()), step)})
    samples, random = gpus.join(times, how="cross", maintain_order="left_right"), np.random.default_rng(0)
    with (folder / "series.om").open("wb") as file:
        for name in names:
            values = random.integers(30, 90, samples.height) / (100 if name.endswith("ACTIVE") else 1)
            line = pl.concat_str(pl.lit(name + "{"), "labels", pl.lit("} "), pl.Series(values), pl.lit(" "), "time")
            samples.select(line).write_csv(file, include_header=False, quote_style="never")
    return folder / "series.om"


def _two_years(folder: Path, hosts: int) -> Store:
    """A store as hourly ingests leave it, but with one host's telemetry a day. One host in 20 has had a GPU swapped."""
    store, began, number, turn = Store.open(folder, create=True), START - DAYS * DAY, pl.col("number"), pl.col("turn")
    fleet = pl.DataFrame({"number": range(hosts)}).with_columns(host=pl.format("node-{}", number))

    def each(times: int) -> pl.DataFrame:
        rows = fleet.join(pl.DataFrame({"turn": range(times)}), how="cross")
        return rows.with_columns(time=began + pl.duration(days=turn * (DAYS // times)))

    old = pl.when(number % 20 == 0, turn < 5).then(pl.lit("-old")).otherwise(pl.lit(""))
    sightings = each(SILENCES).with_columns(
        cluster=pl.lit(""),
        gpus=pl.concat_str((pl.format(f"{gpu}=GPU-{{}}-{gpu}", number) for gpu in range(8)), separator=" ") + old,
        labels=pl.lit('{"gpu_model":null}'),
        first=pl.col("time") + 3 * HOUR,
        last=pl.col("time") + DAYS // SILENCES * DAY,
    )
    changes = each(XIDS).with_columns(
        signal=pl.lit("xid"),
        xid=pl.when(turn == number % XIDS).then(79).otherwise(31),
        gpu=pl.format("GPU-{}-0", number),
        reading=pl.lit("DCGM_FI_DEV_XID_ERRORS"),
        value=1.0,
        since="time",
        dated=True,
        category=None,
        detail=None,
    )
    parts = (rows.select(list(shape)).cast(shape) for rows, shape in ((sightings, SIGHTINGS), (changes, CHANGES)))
    monitoring.add_batch(store, "made up", Batch((began, START), *parts))
    hours = pl.DataFrame({"time": pl.datetime_range(began + HOUR, START, HOUR, eager=True)})
    telemetry.add_telemetry(store, pl.concat([STORED_TELEMETRY.to_frame(), hours], how="diagonal").fill_null("node-0"))
    return store
