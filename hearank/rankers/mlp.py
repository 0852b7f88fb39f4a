"""The paper's network: 512-512-256 on its four groups of features, with embedded metadata and cohorts' rates.

It can learn the failing hosts by heart within an epoch, and later dates hold too few failures to say when to stop.
So noise restrains it, and it learns from every date for a set number of steps.
"""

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
from hearank.model.learning.encoding import UNSEEN, Encoder
from hearank.model.learning.matching import draw_matched
from hearank.model.learning.networks import Examples, anneal, repeatable, run
from hearank.model.learning.prior_scales import prior_scale
from hearank.model.learning.storage import Files
from hearank.model.learning.tuning import evidence_weights
from hearank.settings.ranking import TrainingSettings

HIDDEN = (512, 512, 256)
_EMBEDDING = 8
_FORGET = 0.1  # how often training hides a field's value, so that the slot for unseen values is learned too
_NOISE_FAILURES = 300  # with this many, the noise on a feature is as large as its own deviation
_FAILURES_A_STEP = 64
_LEAST_STEPS, _MOST_STEPS = 100, 400  # and between them, one for every two failures
_LAYERS = {"lr": 2e-4, "weight_decay": 0.05}
# Adam's usual `eps` moves a rack with one failure as far as a lot with hundreds. With this, steps follow evidence.
_EMBEDDINGS = {"lr": 0.5, "weight_decay": 0.05, "eps": 0.03}


class _Network(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.embeddings = nn.ModuleList(
            nn.Embedding(len(values) + 1, _EMBEDDING) for values in encoder.vocabularies.values()
        )
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise((encoder.width + _EMBEDDING * len(self.embeddings), *HIDDEN)):
            # Stored weights are named by position, and count four modules to a layer.
            self.layers += nn.Sequential(nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU(), nn.Identity())
        self.head = nn.Linear(HIDDEN[-1], 1)
        # So that it starts with all hosts equal, and no random order outlasts a short training.
        for weight in (*self.embeddings.parameters(), *self.head.parameters()):
            nn.init.zeros_(weight)

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        """Logits. The sigmoid is applied by the loss, and later by calibration."""
        if self.training:
            codes = codes.masked_fill(torch.rand(codes.shape, device=codes.device) < _FORGET, UNSEEN)
        embedded = [embedding(codes[:, field]) for field, embedding in enumerate(self.embeddings)]
        logits: Tensor = self.head(self.layers(torch.cat([numbers, *embedded], dim=1)))
        return logits.squeeze(1)


@dataclass(frozen=True)
class PaperNetwork:
    # A lot that arrives after training has no embedding, and only its cohort's rate can tell it from the old ones.
    groups: ClassVar[tuple[str, ...]] = (*PAPER_GROUPS, "cohorts")
    needs_failures: ClassVar[bool] = True
    gives_log_odds: ClassVar[bool] = True

    encoder: Encoder
    network: _Network

    @classmethod
    def fit(cls, rows: pl.DataFrame, settings: TrainingSettings) -> Self:
        # Given the time of year, it takes a fleet's lasting changes for seasons, and undoes them months later.
        encoder = Encoder.fit(rows.select(pl.exclude(r"^calendar\.year_.*$")))
        failed = rows["failed"].to_numpy()
        # Embeddings cannot follow a lot between trainings as the cohort features do, so old rows fade twice as fast.
        recency = evidence_weights(rows, settings) ** 2
        failures = failed.sum() * settings.failures_per_row
        steps = int(np.clip(failures / 2, _LEAST_STEPS, _MOST_STEPS))
        drawn, offset = draw_matched(rows, recency, steps * _FAILURES_A_STEP, settings.seed)
        examples = Examples.of(encoder, rows, offset, np.ones(rows.height))
        # Noise acts as a ridge penalty, and like a prior it matters less as failures add up.
        noise = torch.tensor(np.sqrt(_NOISE_FAILURES / failures) / prior_scale(encoder), dtype=torch.float32)

        def batch(step: int) -> Examples:
            some = examples.take(torch.from_numpy(drawn[step::steps].ravel()))
            return some._replace(numbers=some.numbers + noise * torch.randn_like(some.numbers))

        with repeatable(settings.seed):
            network = _Network(encoder)
            groups = [
                {"params": [*network.layers.parameters(), *network.head.parameters()], **_LAYERS},
                {"params": [*network.embeddings.parameters()], **_EMBEDDINGS},
            ]
            anneal(network, groups, batch, steps, settings)
        # It has learned each host's odds against its date's. The fleet's recent odds make them whole.
        hosts = recency * rows["weight"].to_numpy()
        network.head.bias.data += np.log(hosts[failed].sum() / hosts[~failed].sum())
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
