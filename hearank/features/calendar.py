"""Calendar time. It is the same for every host on a date, so it can move probabilities but hardly ranks."""

import math

import polars as pl

from hearank.core import DAY_SECONDS
from hearank.features.index import NOW, Index
from hearank.features.spec import FeatureSpec

_CYCLE_DAYS = {"week": 7, "year": 365.2425}


def calendar(index: Index, queries: pl.DataFrame, spec: FeatureSpec) -> pl.DataFrame:
    angles = {name: NOW * (2 * math.pi / (days * DAY_SECONDS)) for name, days in _CYCLE_DAYS.items()}
    dates = queries.select(NOW.unique().sort()).with_columns(
        **{f"{name}_sin": angle.sin() for name, angle in angles.items()},
        **{f"{name}_cos": angle.cos() for name, angle in angles.items()},
    )
    return dates.drop("now").cast(pl.Float32)[dates["now"].search_sorted(queries["now"])]
