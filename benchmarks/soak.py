"""`python -m benchmarks.soak HOSTS REFRESHES MINUTES`: memory and the store over many refreshes in one process.

A simulated fleet's Xids arrive as a poll would store them, and a daily list is made each day.
A week at the usual period is `100000 10080 1`.
"""

import logging
import os
import statistics
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import polars as pl

from hearank.core import DAY, now
from hearank.domain.monitoring import CHANGES, Batch
from hearank.settings import Settings
from hearank.simulation.fleet import Scenario, simulate
from hearank.store import Store, evidence, monitoring
from hearank.tasks.ranking import rank
from hearank.tasks.refresh import Refresher
from hearank.tasks.training import train

_PAST_DAYS = 180
_DAILY = ("lists", "published", "models")  # which grow as much without refreshes


def main(hosts: int, refreshes: int, minutes: int) -> None:
    logging.disable(logging.WARNING)
    step, settings = timedelta(minutes=minutes), Settings(training={"ranker": "prior"})
    end = now().replace(hour=0, minute=0, second=0)
    start = end - (days := refreshes * step // DAY + 1) * DAY
    fleet = simulate(Scenario(hosts=hosts, days=_PAST_DAYS + days), end)
    past, xids = fleet.events.filter(pl.col("start") < start), _as_changes(fleet.events)
    with tempfile.TemporaryDirectory() as folder:
        store = Store.open(folder, create=True)
        evidence.add_import(store, "simulation", service_intervals=fleet.service_intervals, events=past, simulated=True)
        train(store, settings, start, None)
        refresher, memory, seconds, sizes, held = Refresher(store, settings), [], [], [], 0
        for turn in range(refreshes):
            as_of = start + turn * step
            new = xids.filter(pl.col("time").is_between(max(as_of - step, start), as_of, "left"))
            monitoring.add_batch(store, "simulation", Batch((as_of, as_of), changes=new))
            if (as_of - start) % DAY < step:
                rank(store, settings, as_of)
            began = time.process_time()
            held += refresher.refresh(as_of).held
            seconds.append(time.process_time() - began)
            memory.append(_resident_mib())
            sizes.append(_megabytes(store.path))
    fifth = max(refreshes // 5, 1)
    levels = ", ".join(f"{statistics.median(memory[at : at + fifth]):,.0f}" for at in range(0, 5 * fifth, fifth))
    print(f"{hosts:,} hosts, {refreshes:,} refreshes, one in {minutes} min, of which {held:,} were held")
    print(f"A refresh: {statistics.median(seconds):.2f} s of CPU. Resident memory in each fifth: {levels} MiB")
    print(f"The store grew by {sizes[-1] - sizes[0]:.3f} MB after the first refresh, without the daily lists")


def _as_changes(events: pl.DataFrame) -> pl.DataFrame:
    shown = {"signal": pl.lit("xid"), "reading": pl.lit("gauge"), "dated": True, "category": None, "detail": None}
    rows = events.with_columns(
        pl.col("xid").fill_null(79), pl.col("gpu").fill_null("0"), time="start", since="start", **shown
    )
    return rows.with_columns(value="xid").select(list(CHANGES)).cast(CHANGES)


def _resident_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def _megabytes(store: Path) -> float:
    files = [path for path in store.iterdir() if path.is_file()]
    files += [path for folder in store.iterdir() if folder.name not in _DAILY for path in folder.glob("*")]
    return sum(path.stat().st_size for path in files) / 1e6


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
