"""Why a model ranks a host where it does: how far its odds fall when one kind of evidence is made ordinary."""

import numpy as np
import polars as pl

from hearank.features.recurrence import LONG_AGO_DAYS
from hearank.model.fitting import Model

FIELD = "field."  # begins the name of a cause that is one of the host's cohorts

# The features behind each cause, by how their names begin.
_CAUSES = {
    "incidents": ("recurrence.", "composition.", "decay.", "cohorts.host", "cohorts.hardware"),
    "signs": ("signs.",),
    "neighbours": ("cohorts.neighbours",),
    "age": ("cohorts.installed", "metadata.age_days", "metadata.hardware_changes"),
    "health": ("health.",),
    "telemetry": ("telemetry.",),
}


def attribute(model: Model, rows: pl.DataFrame, fleet_rows: pl.DataFrame) -> pl.DataFrame:
    """For each of `rows` and each `cause`: the `factor` that it puts on the odds, and the cohort's own `ratio`.

    The factors are the model's answers to one change at a time, so they need not multiply to the whole.
    """
    fields = {FIELD + name: (f"cohorts.field.{name}", f"metadata.field.{name}") for name in model.spec.fields}
    causes = {
        **{cause: [name for name in model.features if name.startswith(starts)] for cause, starts in _CAUSES.items()},
        **{cause: [name for name in names if name in model.features] for cause, names in fields.items()},
    }
    actual = model.score(rows)
    parts = []
    for cause, names in causes.items():
        if names:
            effect = next((name for name in names if name.startswith(("cohorts.field.", "cohorts.installed"))), None)
            ordinary = rows.with_columns(_ordinary(name, fleet_rows) for name in names)
            if effect:
                ordinary = ordinary.with_columns(pl.col("cohorts.rate") - rows.get_column(effect))
            gain = model.calibration.slope * (actual - model.score(ordinary))
            ratio = rows.get_column(effect).exp().cast(pl.Float64) if effect else pl.lit(None, pl.Float64)
            parts.append(
                rows.select("host", cause=pl.lit(cause), factor=pl.Series(np.exp(gain.clip(-30, 30))), ratio=ratio)
            )
    return pl.concat(parts)


def _ordinary(name: str, fleet_rows: pl.DataFrame) -> pl.Expr:
    """The feature's value for a host with a clean record, in cohorts of the usual rate, and otherwise the median."""
    column = fleet_rows.get_column(name)
    if column.dtype == pl.Categorical:
        return pl.lit(None, column.dtype).alias(name)
    if name.startswith("decay.last_"):
        value = None
    elif name.startswith("recurrence.") and "days" in name:
        value = LONG_AGO_DAYS
    elif name.startswith(("recurrence.", "composition.", "decay.", "signs.", "cohorts.")):
        value = 0
    else:
        return pl.lit(column.median(), column.dtype).alias(name)
    return pl.lit(value, column.dtype).alias(name)
