"""The default ranker: a pointwise MLP that learns what a sum of failure rates misses.

The network starts as exactly zero, and keeps only what holds up on dates that it did not train on. With few failures
the ranker is therefore the rate model; with many, it finds interactions that no one wrote down.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import polars as pl
import safetensors.torch
import torch
from torch import Tensor, nn

from hearank.core import DAY_SECONDS
from hearank.core.arrays import Floats
from hearank.features.table import STANDARD_GROUPS
from hearank.learning.encoding import Encoder
from hearank.learning.networks import Examples, Schedule, repeatable, run, train
from hearank.learning.rates import Rates
from hearank.learning.storage import Files
from hearank.learning.tuning import evidence_weights
from hearank.settings.ranking import TrainingSettings

HIDDEN = (32, 32)
MEMBERS = 4
_BLOCK_DAYS = 28
_SCHEDULE = Schedule(learning_rate=1e-3, weight_decay=0.1, batch_size=512, max_epochs=15, patience=2, least_gain=2.0)


class _Member(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        head = nn.Linear(HIDDEN[1], 1, bias=False)
        nn.init.zeros_(head.weight)
        self.layers = nn.Sequential(nn.Linear(inputs, HIDDEN[0]), nn.ReLU(), nn.Linear(*HIDDEN), nn.ReLU(), head)

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        """Metadata's codes go unused: the cohort features say the same, and stay current without retraining."""
        correction: Tensor = self.layers(numbers)
        return correction.squeeze(1)


class _Ensemble(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.members = nn.ModuleList(_Member(inputs) for _ in range(MEMBERS))

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        return torch.stack([member(numbers, codes) for member in self.members]).mean(dim=0)


@dataclass(frozen=True)
class CorrectedRates:
    groups: ClassVar[tuple[str, ...]] = STANDARD_GROUPS
    needs_failures: ClassVar[bool] = True
    gives_log_odds: ClassVar[bool] = True

    rates: Rates
    encoder: Encoder
    ensemble: _Ensemble

    @classmethod
    def fit(cls, rows: pl.DataFrame, settings: TrainingSettings) -> Self:
        rates, encoder = Rates.fit(rows, settings), Encoder(Encoder.fit(rows).scales, vocabularies={})
        offset = rates.score(rows) + rows["odds_offset"].to_numpy()
        examples = Examples.of(encoder, rows, offset, evidence_weights(rows, settings))
        with repeatable(settings.seed):
            ensemble = _Ensemble(encoder.width)
            for fold, member in enumerate(ensemble.members):
                learn, check = _fold(examples.date, fold, settings.horizon_days)
                if learn.any() and check.any():
                    train(member, examples.take(learn), examples.take(check), _SCHEDULE, settings)
        return cls(rates, encoder, ensemble)

    def score(self, rows: pl.DataFrame) -> Floats:
        return self.rates.score(rows) + run(self.ensemble, self.encoder, rows)

    def dump(self) -> Files:
        weights = safetensors.torch.save(self.ensemble.state_dict())
        return {**self.rates.dump(), **self.encoder.dump(), "network.safetensors": weights}

    @classmethod
    def load(cls, files: Files) -> Self:
        encoder = Encoder.load(files)
        ensemble = _Ensemble(encoder.width)
        ensemble.load_state_dict(safetensors.torch.load(files["network.safetensors"]))
        return cls(Rates.load(files), encoder, ensemble)


def _fold(date: Tensor, fold: int, horizon_days: int) -> tuple[Tensor, Tensor]:
    """Which rows a member learns from, and which it is checked on: every fourth block of dates.

    So the members together learn from all dates. No learned row's horizon overlaps a checked row's.
    """
    block, horizon = max(_BLOCK_DAYS, 4 * horizon_days) * DAY_SECONDS, horizon_days * DAY_SECONDS
    age = date.max() - date
    before, check, after = ((age + shift) // block % MEMBERS == fold for shift in (horizon - 1, 0, 1 - horizon))
    return ~(before | check | after), check
