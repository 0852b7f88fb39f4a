"""The paper's recipe: a 512-512-256 network on its four groups of features, with embedded metadata."""

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, Self

import numpy as np
import polars as pl
import safetensors.torch
import torch
from torch import Tensor, nn

from hearank.core.arrays import Floats
from hearank.features.table import PAPER_GROUPS
from hearank.learning.encoding import UNSEEN, Encoder
from hearank.learning.networks import Examples, Schedule, repeatable, run, train
from hearank.learning.storage import Files
from hearank.learning.tuning import validation_split
from hearank.settings.ranking import TrainingSettings

HIDDEN = (512, 512, 256)
_EMBEDDING = 8
_DROPOUT = 0.2
_FORGET = 0.1  # how often training hides a field's value, so that the slot for unseen values is learned too
_SCHEDULE = Schedule(learning_rate=5e-4, weight_decay=0.05, batch_size=512, max_epochs=20, patience=2)


class _Network(nn.Module):
    def __init__(self, encoder: Encoder, prior_log_odds: float = 0) -> None:
        super().__init__()
        self.embeddings = nn.ModuleList(
            nn.Embedding(len(values) + 1, _EMBEDDING) for values in encoder.vocabularies.values()
        )
        for weight in self.embeddings.parameters():
            nn.init.normal_(weight, std=0.1)
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise((encoder.width + _EMBEDDING * len(self.embeddings), *HIDDEN)):
            self.layers += nn.Sequential(
                nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU(), nn.Dropout(_DROPOUT)
            )
        self.head = nn.Linear(HIDDEN[-1], 1)
        nn.init.constant_(self.head.bias, prior_log_odds)

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        """Logits. The sigmoid is applied by the loss, and later by calibration."""
        if self.training:
            codes = codes.masked_fill(torch.rand(codes.shape, device=codes.device) < _FORGET, UNSEEN)
        embedded = [embedding(codes[:, field]) for field, embedding in enumerate(self.embeddings)]
        logits: Tensor = self.head(self.layers(torch.cat([numbers, *embedded], dim=1)))
        return logits.squeeze(1)


@dataclass(frozen=True)
class PaperNetwork:
    groups: ClassVar[tuple[str, ...]] = PAPER_GROUPS
    needs_failures: ClassVar[bool] = True
    gives_log_odds: ClassVar[bool] = True

    encoder: Encoder
    network: _Network

    @classmethod
    def fit(cls, rows: pl.DataFrame, settings: TrainingSettings) -> Self:
        earlier, later = validation_split(rows, settings) or (rows, None)
        encoder = Encoder.fit(earlier)

        def examples(some: pl.DataFrame) -> Examples:
            # The offset undoes the sampling of healthy rows, so the network learns the true odds.
            return Examples.of(encoder, some, some["odds_offset"].to_numpy(), np.ones(some.height))

        odds = earlier.select(pl.sum("failed") / pl.col("weight").filter(~pl.col("failed")).sum()).item()
        with repeatable(settings.seed):
            network = _Network(encoder, np.log(odds))
            train(network, examples(earlier), None if later is None else examples(later), _SCHEDULE, settings)
        return cls(encoder, network)

    def score(self, rows: pl.DataFrame) -> Floats:
        return run(self.network, self.encoder, rows)

    def dump(self) -> Files:
        return {**self.encoder.dump(), "network.safetensors": safetensors.torch.save(self.network.state_dict())}

    @classmethod
    def load(cls, files: Files) -> Self:
        encoder = Encoder.load(files)
        network = _Network(encoder)
        network.load_state_dict(safetensors.torch.load(files["network.safetensors"]))
        return cls(encoder, network)
