"""A made-up queue meets a fleet's real failures. How high among a dead job's suspects is the host that failed?

python -m benchmarks.hidden_culprits DATA_FOLDER [DEATHS]

The folder has `infinitehbd/` and `titan/`, each with a `hosts.csv` and a `failures.csv`.
"""

import logging
import sys
import tempfile
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks._queues import Troubles, simulate_queue
from hearank.core import DAY, HOUR, parse_time
from hearank.domain.attempts import with_each_host
from hearank.edits.imports import import_failures, import_hosts
from hearank.features.index import Index
from hearank.features.table import add_features
from hearank.history.fleet import History
from hearank.history.loading import load_history
from hearank.model.blame.inference import WINDOW
from hearank.model.blame.listed import own_hazards
from hearank.model.blame.verdicts import suspects_of
from hearank.model.fitting import TrainingSet, fit_model, groups_for
from hearank.settings import Settings
from hearank.store import Store

# The span of the queue, which hosts it runs on, and how many times larger its jobs are.
_TRACES = {"infinitehbd": ("2024-08-01", "2025-03-13", "", 1), "titan": ("2016-07-04", "2017-07-04", "^c[0-2]-", 8)}
_FIRST = 1, 3, 5


def main(folder: Path, deaths: int = 100) -> None:
    logging.disable(logging.WARNING)
    print("| Failures | Suspects in order of | First | In the first 3 | In the first 5 |\n" + "|---" * 5 + "|")
    for name, (start, end, part, scale) in _TRACES.items():
        history = _history(folder / name, part)
        attempts = _replay(history, parse_time(start), parse_time(end), scale)
        sizes = attempts["hosts"].str.count_matches(",") + 1
        dead = attempts.filter(pl.col("culprit").is_not_null(), sizes > max(_FIRST))
        found = _places(dead.sample(min(deaths, dead.height), seed=0), attempts, history, parse_time(start))
        for order, shares in found.items():
            cells = " | ".join(f"{share:.0%}" for share in np.mean(shares, axis=0))
            print(f"| {name}, {len(shares)} deaths | {order} | {cells} |", flush=True)


def _history(folder: Path, part: str) -> History:
    with tempfile.TemporaryDirectory() as scratch:
        store = Store.open(scratch, create=True)
        for name, importer in {"hosts.csv": import_hosts, "failures.csv": import_failures}.items():
            rows = pl.read_csv(folder / name, infer_schema=False).filter(pl.col("host").str.contains(part))
            rows.write_csv(path := Path(scratch) / name)
            importer(store, Settings(), path)
        return load_history(store, Settings())


def _replay(history: History, start: datetime, end: datetime, scale: int) -> pl.DataFrame:
    hosts = history.service_intervals["host"].unique().sort().to_list()
    failures = history.all_failures.filter("opens_incident", pl.col("start").is_between(start, end)).sort("start")
    lone = [((time - start) / HOUR, hosts.index(host)) for time, host in failures.select("start", "host").rows()]
    none = np.zeros(len(hosts))
    return simulate_queue(hosts, (end - start) / DAY, Troubles(none, none, lone), start, 0, scale)


def _places(dead: pl.DataFrame, attempts: pl.DataFrame, history: History, start: datetime) -> dict[str, list[object]]:
    """Each is asked as the job ends, with the failures from before it began, or with none at all."""
    recipe, found = Settings().training, dict[str, list[object]]()
    training = TrainingSet.build(history.until(start), recipe, groups_for([recipe.ranker], recipe))
    model, blank = fit_model(recipe.ranker, training, recipe), history.until(start)
    for attempt in dead.iter_slices(1):
        began, ended, culprit = attempt.select("start", "end", "culprit").row(0)
        index = Index.of(known := history.until(began))
        listed = model.predict(add_features(index, index.current_queries(), model.spec))
        hazards = own_hazards(listed, recipe.horizon_days)
        past = attempts.filter(pl.col("start") > ended - WINDOW, pl.col("end") < ended)
        counts = with_each_host(attempt)["host"].to_frame().join(known.failures["host"].value_counts(), "host", "left")
        orders = {
            "blame, with a list": suspects_of(attempt, past, known, ended, hazards, {}).hosts,
            "blame, from jobs alone": suspects_of(attempt, past, blank, ended, None, {}).hosts,
            "earlier failures": counts.select("host", probability=pl.col("count").fill_null(0)),
            "chance": counts.select("host", probability=0),
        }
        for order, hosts in orders.items():
            odds = hosts["probability"].cast(pl.Float64).round(12)
            own = odds.filter(hosts["host"] == culprit).item()
            # Ties are broken at random.
            found.setdefault(order, []).append(
                np.clip((np.array(_FIRST) - (odds > own).sum()) / (odds == own).sum(), 0, 1)
            )
    return found


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
