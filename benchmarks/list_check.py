"""For docs/results.md: how often the check holds a list of a fleet to which nothing unusual happened.

python -m benchmarks.list_check fault_trace.json [RANKER]
"""

import logging
import sys
import tempfile
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

import polars as pl

from hearank.core import DAY, parse_time
from hearank.domain.risk_list import RiskList
from hearank.edits.imports import import_trace
from hearank.evaluation.list_check import find_doubts
from hearank.evaluation.walk_forward import walk_forward
from hearank.history.loading import load_history
from hearank.settings import Settings
from hearank.simulation.fleet import Scenario, simulate
from hearank.store import Store, evidence

SEEDS = (10, 11)  # the constants were chosen on 0 to 2
END = parse_time("2025-03-06")
DATES = [END - days * DAY for days in range(217, 7, -1)]


def daily_lists(store: Store, ranker: str) -> Iterator[RiskList]:
    """By a model that is trained anew each week, as `run` does."""
    history = load_history(store, Settings())
    scores = walk_forward(history, Settings().training, DATES, [ranker], 7)
    for (date,), rows in scores.sort("as_of").group_by("as_of", maintain_order=True):
        known = history.until(date)
        failed = known.failures.filter("opens_incident").group_by("host").agg(last_failure=pl.max("start"))
        hosts = known.serving.select("host").join(failed, on="host", how="left")
        yield as_list(date, hosts.join(rows, on="host", how="left"))


def as_list(date: datetime, hosts: pl.DataFrame) -> RiskList:
    ranked = hosts.with_columns(rank=pl.col("probability").rank("ordinal", descending=True))
    return RiskList(date, date, date, "", 7, ranked.sort("rank", nulls_last=True))


def simulated_lists(folder: Path, hosts: int, seed: int, ranker: str) -> list[RiskList]:
    store = Store.open(folder / f"{hosts}-{seed}", create=True)
    fleet = simulate(Scenario(hosts=hosts, seed=seed), END)
    evidence.add_import(store, "simulation", events=fleet.events, service_intervals=fleet.service_intervals)
    return list(daily_lists(store, ranker))


def held(fleets: Iterable[list[RiskList]], step: int) -> str:
    """Each list against the one `step` days before, as if every hold were confirmed."""
    pairs = [pair for lists in fleets for pair in zip(lists[step:], lists, strict=False)]
    count = sum(any(find_doubts(new, old, new.as_of - old.as_of)) for new, old in pairs)
    return f"{count} of {len(pairs):,}"


def main(trace: str, ranker: str = "prior") -> None:
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fleets = {
            f"Simulated, {hosts} hosts": [simulated_lists(folder, hosts, seed, ranker) for seed in SEEDS]
            for hosts in (400, 40)
        }
        store = Store.open(folder / "trace", create=True)
        import_trace(store, Settings(), Path(trace), "infinitehbd")
        fleets["InfiniteHBD"] = [list(daily_lists(store, ranker))]
    print("| Fleet | Daily lists held | Weekly | Every 4 weeks |\n|---|---|---|---|")
    for fleet, lists in fleets.items():
        print(f"| {fleet} | {' | '.join(held(lists, step) for step in (1, 7, 28))} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
