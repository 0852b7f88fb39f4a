"""The default ranker: a pointwise MLP that learns what a sum of failure rates misses.

With few failures the networks stay at zero, and the ranker is the rate model. With many, they find interactions that no
one wrote down. They are small enough to run in NumPy, which spares every list the seconds that PyTorch takes to import.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import polars as pl
import safetensors.numpy
from numpy.typing import NDArray

from hearank.core.arrays import Floats
from hearank.core.threads import one_thread
from hearank.features.table import STANDARD_GROUPS
from hearank.model.learning.encoding import Encoder
from hearank.model.learning.rates import Rates
from hearank.model.learning.storage import Files
from hearank.settings.ranking import TrainingSettings

_BATCH = 1024  # rows, whose values then stay in the processor's cache
_FILE = "network.safetensors"
# What follows a member's name in those of its layers' weights.
_HIDDEN_LAYERS, _HEAD = (".layers.0", ".layers.2"), ".layers.4.weight"


@dataclass(frozen=True)
class CorrectedRates:
    groups: ClassVar[tuple[str, ...]] = STANDARD_GROUPS
    needs_failures: ClassVar[bool] = True
    gives_log_odds: ClassVar[bool] = True

    rates: Rates
    encoder: Encoder
    weights: dict[str, NDArray[np.float32]]

    @classmethod
    def fit(cls, rows: pl.DataFrame, settings: TrainingSettings) -> Self:
        from hearank.model.learning.correction import fit_correction

        rates, dated = Rates.fit(rows, settings), rows.filter(~pl.col("returned"))
        encoder = Encoder(Encoder.fit(dated).scales, vocabularies={})
        return cls(rates, encoder, fit_correction(encoder, dated, rates.score(dated), settings))

    def fading_shares(self, rows: pl.DataFrame) -> dict[float, Floats]:
        """The networks scale a host's whole hazard, and leave its shape alone."""
        return self.rates.fading_shares(rows)

    def score(self, rows: pl.DataFrame) -> Floats:
        members = sorted(name.removesuffix(_HEAD) for name in self.weights if name.endswith(_HEAD))
        numbers, correction = self.encoder.numbers(rows), np.zeros(rows.height)
        with one_thread():  # threads cost more than they gain on a batch
            for at in range(0, rows.height, _BATCH):
                batch = numbers[at : at + _BATCH].astype(np.float64)
                correction[at : at + _BATCH] = np.mean([self._run(member, batch) for member in members], axis=0)
        # Rounding keeps equal hosts tied, wherever among the rows they sit.
        return self.rates.score(rows) + correction.round(9)

    def dump(self) -> Files:
        return {**self.rates.dump(), **self.encoder.dump(), _FILE: safetensors.numpy.save(self.weights)}

    @classmethod
    def load(cls, files: Files) -> Self:
        return cls(Rates.load(files), Encoder.load(files), safetensors.numpy.load(files[_FILE]))

    def _run(self, member: str, values: Floats) -> Floats:
        for layer in (member + name for name in _HIDDEN_LAYERS):
            values = values @ self.weights[f"{layer}.weight"].T
            values += self.weights[f"{layer}.bias"].astype(np.float64)
            np.maximum(values, 0, out=values)
        outputs: Floats = values @ self.weights[member + _HEAD][0]
        return outputs
