"""The rankers' table in docs/results.md: every ranker on the two public traces, from the files as published.

python -m benchmarks.traces fault_trace.json gc_full.csv [RANKER]...

Name rankers to get their rows alone.
"""

import logging
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import polars as pl

from hearank.core.times import parse_time
from hearank.edits.imports import import_trace
from hearank.evaluation.comparison import RankerResult, compare
from hearank.evaluation.metrics import HEADLINE, summarise
from hearank.evaluation.outcomes import weigh_observed
from hearank.queries.backtest import backtest
from hearank.rankers.registry import RANKERS
from hearank.settings import Settings
from hearank.settings.ranking import TrainingSettings
from hearank.store import Store

SEEDS = (0, 1, 2)


class Trace(NamedTuple):
    name: str
    start: str
    end: str
    step_days: int
    retrain_days: int


TRACES = Trace("infinitehbd", "2024-08-01", "2025-03-06", 1, 28), Trace("titan", "2016-07-04", "2017-12-18", 7, 182)


def main(arguments: list[str]) -> None:
    paths, names = arguments[: len(TRACES)], arguments[len(TRACES) :] or list(RANKERS)
    if len(paths) != len(TRACES) or not set(names) <= set(RANKERS):
        sys.exit(__doc__)
    logging.disable(logging.WARNING)
    others, seeds = [name for name in names if name != "default"], SEEDS if "default" in names else ()
    # The forest is slow, so it has a core to itself.
    shares = [name for name in others if name == "forest"], [name for name in others if name != "forest"]
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(2, get_context("spawn")) as pool:
        for trace, path in zip(TRACES, paths, strict=True):
            store = Store.open(Path(folder) / trace.name, create=True)
            import_trace(store, Settings(), Path(path), trace.name)
            baseline_jobs = [pool.submit(_scores, store, trace, rankers, 0) for rankers in shares if rankers]
            default_jobs = [pool.submit(_scores, store, trace, ["default"], seed) for seed in seeds]
            scores = pl.concat(job.result()[0] for job in (*default_jobs[:1], *baseline_jobs))
            results = compare(scores, 7).results
            print(f"### {trace.name}", "", *_table(results), "", sep="\n", flush=True)
            if default_jobs and others:
                print(*_about_default(results, [job.result() for job in default_jobs]), "", sep="\n", flush=True)


def _scores(store: Store, trace: Trace, rankers: list[str], seed: int) -> tuple[pl.DataFrame, float]:
    started = time.perf_counter()
    result = backtest(
        store,
        Settings(training=TrainingSettings(seed=seed)),
        start=parse_time(trace.start),
        end=parse_time(trace.end),
        step_days=trace.step_days,
        retrain_days=trace.retrain_days,
        rankers=rankers,
    )
    return result.scores.drop("host"), time.perf_counter() - started


def _table(results: list[RankerResult]) -> Iterator[str]:
    yield "| Ranker | AUC | NDCG@5 | hit@5% | NDCG@10 | NDCG@20 | hit@20% | Brier | Expected/observed: all, top 5% |"
    yield "|---" * 9 + "|"
    for result in results:
        totals = result.calibration
        cells = [
            f"`{result.ranker}`",
            *(f"{result.metrics[name]:.3f}" for name in HEADLINE),
            *(f"{result.metrics[name].value:.3f}" for name in ("ndcg@10", "ndcg@20", "hit@20%")),
            f"{totals['brier']:.5f}",
            f"{totals['expected'] / totals['observed']:.2f}, {totals['expected_top'] / totals['observed_top']:.2f}",
        ]
        yield f"| {' | '.join(cells)} |"


def _about_default(results: list[RankerResult], seeded: list[tuple[pl.DataFrame, float]]) -> Iterator[str]:
    default = next(result for result in results if result.ranker == "default")
    by_seed = pl.DataFrame([summarise(weigh_observed(scores)) for scores, _ in seeded])
    yield f"| `default` | Mean of {len(SEEDS)} seeds | Lowest to highest | Best baseline | Lead over it, seed 0 |"
    yield "|---" * 5 + "|"
    for name, label in HEADLINE.items():
        values = by_seed[name]
        spread = f"{values.mean():.4f} | {values.min():.4f} to {values.max():.4f}"
        yield f"| {label} | {spread} | `{default.versus[name]}` | {default.differences[name]:+.3f} |"
    yield from ("", f"The slowest of these backtests of `default` took {max(seconds for _, seconds in seeded):.0f} s.")


if __name__ == "__main__":
    main(sys.argv[1:])
