"""A random survival forest. Fitting needs scikit-survival, which is under the GPL; scoring a saved one does not."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
import safetensors.numpy
from numpy.typing import NDArray

from hearank.core import MissingExtraError
from hearank.core.arrays import Floats, Integers
from hearank.features.table import STANDARD_GROUPS
from hearank.model.learning.encoding import Encoder
from hearank.model.learning.storage import Files
from hearank.model.learning.tuning import best, even_weights, tuned
from hearank.settings.ranking import TrainingSettings

_TREES = 50
_ROWS_A_TREE = 15_000
_LEAF_SIZES = (100, 25)
_LEAF = -1  # in place of a child


@dataclass(frozen=True)
class SurvivalForest:
    groups: ClassVar[tuple[str, ...]] = STANDARD_GROUPS
    needs_failures: ClassVar[bool] = True
    gives_log_odds: ClassVar[bool] = False

    encoder: Encoder
    trees: list[dict[str, NDArray[Any]]]  # for each node: left, right, feature, threshold, hazard

    @classmethod
    def fit(cls, rows: pl.DataFrame, settings: TrainingSettings) -> Self:
        return tuned(lambda some, size: cls.of(some, size, settings.seed), _LEAF_SIZES, rows, settings, best)

    @classmethod
    def of(cls, rows: pl.DataFrame, leaf_size: int, seed: int) -> Self:
        encoder = Encoder.fit(rows)
        return cls(encoder, list(map(_as_arrays, grow(encoder, rows, leaf_size, seed).estimators_)))

    def score(self, rows: pl.DataFrame) -> Floats:
        """The log of the mean cumulative hazard at the horizon."""
        numbers = self.encoder.numbers(rows)
        total = sum((tree["hazard"][_leaves(tree, numbers)] for tree in self.trees), np.zeros(rows.height))
        return np.log(total / len(self.trees) + 1e-6)

    def dump(self) -> Files:
        arrays = {f"{index}.{name}": array for index, tree in enumerate(self.trees) for name, array in tree.items()}
        return {**self.encoder.dump(), "trees.safetensors": safetensors.numpy.save(arrays)}

    @classmethod
    def load(cls, files: Files) -> Self:
        trees: dict[int, dict[str, NDArray[Any]]] = {}
        for key, array in safetensors.numpy.load(files["trees.safetensors"]).items():
            index, name = key.split(".")
            trees.setdefault(int(index), {})[name] = array
        return cls(Encoder.load(files), [trees[index] for index in sorted(trees)])


def grow(encoder: Encoder, rows: pl.DataFrame, leaf_size: int, seed: int) -> Any:
    try:
        from sksurv.ensemble import RandomSurvivalForest
        from sksurv.util import Surv
    except ImportError:
        raise MissingExtraError("The ranker 'forest'", "survival-gpl") from None
    forest = RandomSurvivalForest(
        _TREES, min_samples_leaf=leaf_size, max_depth=10, max_samples=min(rows.height, _ROWS_A_TREE), random_state=seed
    )
    outcomes = Surv.from_arrays(rows["failed"].to_numpy(), np.floor(rows["days"].to_numpy()) + 1)
    return forest.fit(encoder.numbers(rows), outcomes, sample_weight=even_weights(rows))


def _as_arrays(estimator: Any) -> dict[str, NDArray[Any]]:
    tree = estimator.tree_
    arrays = {
        "left": tree.children_left,
        "right": tree.children_right,
        "feature": tree.feature,
        "threshold": tree.threshold,
        "hazard": tree.value[:, -1, 0],
    }
    return {name: np.ascontiguousarray(array) for name, array in arrays.items()}


def _leaves(tree: dict[str, NDArray[Any]], numbers: NDArray[np.float32]) -> Integers:
    node = np.zeros(len(numbers), np.int64)
    while len(moving := np.flatnonzero(tree["left"][node] != _LEAF)):
        at = node[moving]
        goes_left = numbers[moving, tree["feature"][at]] <= tree["threshold"][at]
        node[moving] = np.where(goes_left, tree["left"][at], tree["right"][at])
    return node
