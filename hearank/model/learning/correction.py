"""Training the default ranker's networks. Each starts as exactly zero, and keeps only what holds up on other dates."""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from torch import Tensor, nn

from hearank.core import DAY_SECONDS
from hearank.core.arrays import Floats
from hearank.model.learning.encoding import Encoder
from hearank.model.learning.networks import Examples, Schedule, repeatable, train
from hearank.model.learning.tuning import evidence_weights
from hearank.settings.ranking import TrainingSettings

HIDDEN = (32, 32)
MEMBERS = 4
_BLOCK_DAYS = 28
_SCHEDULE = Schedule(learning_rate=1e-3, weight_decay=0.1, batch_size=512, max_epochs=15, patience=2, least_gain=3.0)


class Member(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        head = nn.Linear(HIDDEN[1], 1, bias=False)
        nn.init.zeros_(head.weight)
        self.layers = nn.Sequential(nn.Linear(inputs, HIDDEN[0]), nn.ReLU(), nn.Linear(*HIDDEN), nn.ReLU(), head)

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        """Metadata's codes go unused: the cohort features say the same, and stay current without retraining."""
        correction: Tensor = self.layers(numbers)
        return correction.squeeze(1)


def fit_correction(
    encoder: Encoder, rows: pl.DataFrame, log_odds: Floats, settings: TrainingSettings
) -> dict[str, NDArray[np.float32]]:
    """The weights of networks that learn what `log_odds` miss, by the names that stored models give them."""
    offset = log_odds + rows["odds_offset"].to_numpy()
    examples = Examples.of(encoder, rows, offset, evidence_weights(rows, settings))
    with repeatable(settings.seed):
        members = nn.ModuleList(Member(encoder.width) for _ in range(MEMBERS))
        for fold, member in enumerate(members):
            learn, check = _fold(examples.date, fold, settings.horizon_days)
            if learn.any() and check.any():
                train(member, examples.take(learn), examples.take(check), _SCHEDULE, settings)
    return {name: weights.numpy() for name, weights in members.state_dict(prefix="members.").items()}


def _fold(date: Tensor, fold: int, horizon_days: int) -> tuple[Tensor, Tensor]:
    """Which rows a member learns from, and which it is checked on: every fourth block of dates.

    So the members together learn from all dates. No learned row's horizon overlaps a checked row's.
    """
    block, horizon = max(_BLOCK_DAYS, 4 * horizon_days) * DAY_SECONDS, horizon_days * DAY_SECONDS
    age = date.max() - date
    before, check, after = ((age + shift) // block % MEMBERS == fold for shift in (horizon - 1, 0, 1 - horizon))
    return ~(before | check | after), check
