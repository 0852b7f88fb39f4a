"""How often the retraining check rejects `default`, sound and spoilt, for docs/results.md.

python -m benchmarks.gate [FIRST_SEED [SEEDS]]
"""

import logging
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from hearank.core import DAY, DAY_SECONDS, parse_time
from hearank.core.arrays import Floats
from hearank.evaluation.gate import BASELINES, judge
from hearank.evaluation.held_out import Trial
from hearank.history.loading import load_history
from hearank.model.fitting import Model, TrainingSet, fit_model, groups_for
from hearank.settings import Settings
from hearank.simulation.fleet import Scenario, simulate
from hearank.store import Store, evidence

END = parse_time("2025-03-06")
RECORD_DAYS = (150, 365)
FLEETS = {
    "100 hosts": Scenario(hosts=100),
    "400 hosts": Scenario(),
    "400, all alike": Scenario(host_variance=0, lot_variance=0, rack_variance=0, burst=0),
    "400, where counting is best": Scenario(host_variance=2, lot_variance=0, rack_variance=0, burst=0, signs=0),
}
_SCORE = pl.col("score")
_PLACE = (_SCORE.rank(descending=True) / pl.len()).over("now")
_BELOW_THE_TOP = _SCORE.quantile(0.85).over("now")
FAULTS = {
    "Sound": _SCORE,
    "Top 5% moved down": pl.when(_PLACE <= 0.05).then(_BELOW_THE_TOP).otherwise(_SCORE),
    "Half of it moved": pl.when(_PLACE <= 0.05, pl.col("key") % 2 == 0).then(_BELOW_THE_TOP).otherwise(_SCORE),
    "Noise added": _SCORE + 2 * _SCORE.std() * pl.col("noise"),
    "Odds halve weekly": _SCORE - np.log(2) * (pl.col("now") - pl.min("now")) / (7 * DAY_SECONDS),
}


def spoilt(model: Model, fault: pl.Expr, rows: pl.DataFrame) -> Floats:
    noise = np.random.default_rng(0).normal(size=rows.height)
    return rows.with_columns(score=model.score(rows), noise=noise).select(fault).to_series().to_numpy()


def trainings(scenario: Scenario) -> Iterator[tuple[dict[str, Trial], dict[str, Trial]]]:
    """For each length of record with enough failures to learn from: `default` with each fault, and its rivals."""
    with tempfile.TemporaryDirectory() as folder:
        store, fleet = Store.open(Path(folder), create=True), simulate(scenario, END)
        evidence.add_import(store, "simulation", events=fleet.events, service_intervals=fleet.service_intervals)
        history, settings = load_history(store, Settings()), Settings().training
        for days in RECORD_DAYS:
            groups = groups_for(["default", *BASELINES], settings)
            training = TrainingSet.build(history.until(fleet.start + days * DAY), settings, groups)
            model = fit_model("default", training, settings)
            if model.name == "default":
                trial: Callable[..., Trial] = partial(Trial.of, training=training, settings=settings)
                yield (
                    {name: trial("default", partial(spoilt, model, fault)) for name, fault in FAULTS.items()},
                    {name: trial(name, fit_model(name, training, settings).score) for name in BASELINES},
                )


def main(first_seed: int = 100, seeds: int = 8) -> None:
    """The constants were chosen on seeds below 100."""
    logging.disable(logging.WARNING)
    print(f"| Fleet | Trainings | {' | '.join(FAULTS)} |\n|{'---|' * (len(FAULTS) + 2)}")
    for name, scenario in FLEETS.items():
        rejected = [
            [judge(trial, rivals).instead is not None for trial in trials.values()]
            for seed in range(first_seed, first_seed + seeds)
            for trials, rivals in trainings(replace(scenario, seed=seed))
        ]
        print(f"| {name} | {len(rejected)} | {' | '.join(map(str, np.sum(rejected, axis=0)))} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
