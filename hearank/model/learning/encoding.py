"""From a frame of features to the arrays that learners take."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hearank.core.arrays import Integers
from hearank.features.decay import SHORT_LIVED
from hearank.features.table import feature_names
from hearank.model.learning.storage import StoredAsJson

UNSEEN = 0  # the code of a value that training never saw
_MAX_DEVIATIONS = 8


@dataclass(frozen=True)
class Encoder(StoredAsJson):
    file_name = "Encoder.json"
    scales: dict[str, tuple[float, float]]  # each number's mean and deviation, after `_compress_tails`
    vocabularies: dict[str, list[str]]

    @classmethod
    def fit(cls, rows: pl.DataFrame) -> Self:
        scales, vocabularies = {}, {}
        for name in (name for name in feature_names(rows) if not name.startswith(SHORT_LIVED)):
            column = rows.get_column(name).drop_nulls()
            if column.dtype == pl.Categorical:
                vocabularies[name] = sorted(column.unique())
            elif column.n_unique() > 1:
                values = _compress_tails(column).astype(np.float64)
                # The floor keeps a feature that barely moved in training from shouting when it does.
                scales[name] = float(values.mean()), max(float(values.std()), 0.05)
        return cls(scales, vocabularies)

    @property
    def width(self) -> int:
        """How many columns `numbers` gives: one of zeros if no feature varied, since learners refuse none."""
        return max(len(self.scales), 1)

    def numbers(self, rows: pl.DataFrame) -> NDArray[np.float32]:
        """Standardised, with a missing value at the mean."""
        matrix = np.zeros((rows.height, self.width), np.float32, order="F")
        for index, (name, (mean, deviation)) in enumerate(self.scales.items()):
            matrix[:, index] = (_compress_tails(rows.get_column(name)) - mean) / deviation
        return np.ascontiguousarray(np.nan_to_num(matrix, copy=False).clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS))

    def codes(self, rows: pl.DataFrame) -> Integers:
        matrix = np.zeros((rows.height, len(self.vocabularies)), np.int64)
        for index, (name, values) in enumerate(self.vocabularies.items()):
            codes = {value: code for code, value in enumerate(values, start=UNSEEN + 1)}
            column = rows.get_column(name).cast(pl.String)
            matrix[:, index] = column.replace_strict(codes, default=UNSEEN, return_dtype=pl.Int64).to_numpy()
        return matrix


def _compress_tails(column: pl.Series) -> NDArray[np.float32]:
    """Counts and ages have long tails. This is like a logarithm, but at ease with 0 and negatives."""
    compressed: NDArray[np.float32] = np.arcsinh(column.to_numpy())
    return compressed
