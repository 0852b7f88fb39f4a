"""Cold and warm scoring of a simulated fleet with two years of monitoring, beside the release's `rank`.

`python -m benchmarks.refresh [HOSTS]` runs it at another size. No source is configured, so no figure includes a pull.
"""

import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks._monitored_store import END, RELEASE, SOURCE, unpack_release, write_store, xid_changes
from benchmarks.measure import Cost, Figure, time_call, time_command
from hearank.core import HOUR, format_time
from hearank.domain.monitoring import Batch
from hearank.settings import Settings
from hearank.store import Store, current, monitoring
from hearank.tasks.ranking import rank
from hearank.tasks.refresh import Refresher

KEPT = Path(tempfile.gettempdir(), "hearank-refresh-benchmark")  # the stores take a minute to build
TODAY = [sys.executable]
MINUTE = timedelta(minutes=1)
_TRAINED_ON = 5_000  # hosts. A model costs as much to score with, whatever it learned from
_REPEATS, _WARM_REPEATS = 3, 7
_XIDS = (79, 48, 63, 31)  # of each minute: two failures, a warning sign and a job's own fault


def run(hosts: int = 100_000) -> Iterator[Figure]:
    release = unpack_release(KEPT / RELEASE)
    with tempfile.TemporaryDirectory() as name:
        old, new = (
            _trained(Path(name, version), python, hosts, release)
            for version, python in (("old", release), ("new", TODAY))
        )
        before = cold_costs(release, old, "rank", END)
        baseline = f"`rank` of {RELEASE}: {before.seconds:.1f} s, {before.peak_mib:,.0f} MiB"

        def figure(work: str, seconds: float, times: int, peak_mib: float | None = None) -> Figure:
            measured = f"{seconds:.2f} s, {before.seconds / seconds:.1f} times faster"
            met = times * seconds <= before.seconds
            return Figure(f"{work}, {hosts:,} hosts", measured, baseline, f"{times} times faster", met, peak_mib)

        for step, command in enumerate(("rank", "refresh")):
            cost = cold_costs(TODAY, new, command, END + step * _REPEATS * MINUTE)
            yield figure(f"A cold `{command}`", cost.seconds, 3, cost.peak_mib)
        for work, seconds in warm_costs(Store.open(new), END + 2 * _REPEATS * MINUTE):
            yield figure(f"A refresh in `schedule`, {work}", seconds, 20)


def _trained(folder: Path, python: list[str], hosts: int, release: list[str]) -> Path:
    """A copy of the store, with a model by that version."""
    for size in {hosts, _TRAINED_ON}:
        if not (KEPT / str(size)).exists():
            write_store(folder / "building", size, release)
            shutil.move(folder / "building", KEPT / str(size))
    small = shutil.copytree(KEPT / str(_TRAINED_ON), folder / "small")
    store = shutil.copytree(KEPT / str(hosts), folder / "store")
    run_hearank(python, small, "train", "--as-of", format_time(END))
    shutil.copytree(small / "models", store / "models")
    run_hearank(python, store, "models")  # which migrates it, as happens only once
    return store


def cold_costs(python: list[str], store: Path, command: str, start: datetime) -> Cost:
    times = (format_time(start + turn * MINUTE) for turn in range(_REPEATS))
    costs = [run_hearank(python, store, command, "--as-of", time) for time in times]
    return Cost(statistics.median(cost.seconds for cost in costs), max(cost.peak_mib for cost in costs))


def warm_costs(store: Store, start: datetime) -> Iterator[tuple[str, float]]:
    refresher, random = Refresher(store, Settings()), np.random.default_rng(0)
    reporting = monitoring.read_sightings(store, (END, END)).filter(last=END)
    refresher.refresh(start)

    def refresh(as_of: datetime, xids: tuple[int, ...]) -> float:
        struck = reporting[random.integers(reporting.height, size=len(xids))]
        if xids:
            raised = struck.select("host", xid=pl.Series(xids), gpu=pl.lit("0"), start=as_of - MINUTE / 2)
            monitoring.add_batch(store, SOURCE, Batch((as_of, as_of), changes=xid_changes(raised, struck)))
        return time_call(partial(refresher.refresh, as_of), repeats=1)

    for work, xids in (("with nothing new", ()), ("after new Xids", _XIDS)):
        times = [start + (turn + 1) * MINUTE for turn in range(_WARM_REPEATS)]
        yield work, statistics.median(refresh(time, xids) for time in times)
        start = times[-1]
    _check_against_rank(store, start)

    def after_ingest(end: datetime) -> float:
        hour = reporting.drop("source").with_columns(first=end, last=end)
        monitoring.add_batch(store, SOURCE, Batch((end - HOUR, end), hour))
        return refresh(end + MINUTE, _XIDS)

    ends = [END + (turn + 1) * HOUR for turn in range(_REPEATS)]
    yield "the first after an hourly ingest", statistics.median(map(after_ingest, ends))
    _check_against_rank(store, ends[-1] + MINUTE)


def _check_against_rank(store: Store, as_of: datetime) -> None:
    warm, cold = current.read(store), rank(store, Settings(), as_of)
    assert warm.as_of == as_of
    assert warm.hosts.drop("reason").equals(cold.hosts.drop("reason")), "A refresh gave another list than `rank`."


def run_hearank(python: list[str], store: Path, *arguments: str) -> Cost:
    return time_command(*python, "-m", "hearank", "--quiet", "--store", store, *arguments)


if __name__ == "__main__":
    for found in run(*map(int, sys.argv[1:])):
        print(f"{found.work}: {found.measured} ({found.baseline})", flush=True)
