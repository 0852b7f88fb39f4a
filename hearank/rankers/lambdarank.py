"""LightGBM's LambdaRank, with each date as a query."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import lightgbm
import numpy as np
import polars as pl

from hearank.core.arrays import Floats
from hearank.features.table import STANDARD_GROUPS
from hearank.model.learning.encoding import Encoder
from hearank.model.learning.prior_scales import direction, prior_scale
from hearank.model.learning.storage import Files
from hearank.model.learning.tuning import clearly_best, validation_split
from hearank.settings.ranking import TrainingSettings

_MAX_QUERY_ROWS = 5000  # LightGBM refuses queries of over 10,000
_LEAVES = (4, 15)
_ROUNDS = (50, 20, 100, 200)


@dataclass(frozen=True)
class LambdaRank:
    groups: ClassVar[tuple[str, ...]] = STANDARD_GROUPS
    needs_failures: ClassVar[bool] = True
    gives_log_odds: ClassVar[bool] = False

    encoder: Encoder
    booster: lightgbm.Booster

    @classmethod
    def fit(cls, rows: pl.DataFrame, settings: TrainingSettings) -> Self:
        encoder = Encoder.fit(rows)
        leaves, rounds = _LEAVES[0], _ROUNDS[0]
        if parts := validation_split(rows, settings):
            earlier, later = parts
            numbers = encoder.numbers(later)
            scores: dict[tuple[int, int], Floats] = {}
            for size in _LEAVES:
                booster = _boost(encoder, earlier, size, max(_ROUNDS), settings.seed)
                scores |= {(size, length): _predict(booster, numbers, length) for length in _ROUNDS}
            leaves, rounds = clearly_best(later, scores)
        return cls(encoder, _boost(encoder, rows, leaves, rounds, settings.seed))

    def score(self, rows: pl.DataFrame) -> Floats:
        return _predict(self.booster, self.encoder.numbers(rows)) if rows.height else np.zeros(0)

    def dump(self) -> Files:
        return {**self.encoder.dump(), "trees.txt": self.booster.model_to_string().encode()}

    @classmethod
    def load(cls, files: Files) -> Self:
        return cls(Encoder.load(files), lightgbm.Booster(model_str=files["trees.txt"].decode()))


def _boost(encoder: Encoder, rows: pl.DataFrame, leaves: int, rounds: int, seed: int) -> lightgbm.Booster:
    # Shuffled within a date, since LambdaRank starts from the order that it is given.
    rows = rows.sample(fraction=1, shuffle=True, seed=seed).sort("now", maintain_order=True)
    queries = rows.group_by("now", pl.int_range(pl.len()).over("now") // _MAX_QUERY_ROWS, maintain_order=True).len()
    data = lightgbm.Dataset(
        encoder.numbers(rows),
        rows["failed"].to_numpy(),
        group=queries["len"].to_numpy(),
        init_score=rows["odds_offset"].to_numpy(),
    )
    parameters = {
        "objective": "lambdarank",
        "lambdarank_truncation_level": 100,
        "num_leaves": leaves,
        "learning_rate": 0.05,
        "min_data_in_leaf": 50,
        "feature_fraction": 0.7,
        "feature_contri": prior_scale(encoder).tolist(),
        "monotone_constraints": direction(encoder).astype(int).tolist(),
        "lambda_l2": 10,
        "max_bin": 63,
        "seed": seed,
        "deterministic": True,
        "force_row_wise": True,
        "num_threads": 1,
        "verbosity": -1,
    }
    return lightgbm.train(parameters, data, rounds)


def _predict(booster: lightgbm.Booster, numbers: Any, rounds: int | None = None) -> Floats:
    return np.asarray(booster.predict(numbers, num_iteration=rounds, num_threads=1), np.float64)
