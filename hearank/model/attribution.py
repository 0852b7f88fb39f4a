"""Why a model ranks a host where it does: how far its odds fall when one kind of evidence is made ordinary."""

import numpy as np
import polars as pl

from hearank.features.recurrence import LONG_AGO_DAYS
from hearank.model.fitting import Model

FIELD = "field."  # begins the name of a cause that is one of the host's cohorts

# The features behind each cause, by how their names begin.
_CAUSES = {
    "incidents": ("recurrence.", "composition.", "decay.", "cohorts.host", "cohorts.hardware"),
    "signs": ("signs.", "sign_weights.events"),
    "slow": ("sign_weights.slow",),
    "neighbours": ("cohorts.neighbours",),
    "age": ("cohorts.installed", "metadata.age_days", "metadata.hardware_changes"),
    "health": ("health.",),
    "telemetry": ("telemetry.", "peers."),
}


def attribute(model: Model, rows: pl.DataFrame, ordinary: pl.DataFrame) -> pl.DataFrame:
    """For each of `rows` and each `cause`: the `factor` that it puts on the odds, and the cohort's own `ratio`.

    The factors are the model's answers to one change at a time, so they need not multiply to the whole.
    """
    fields = {FIELD + name: (f"cohorts.field.{name}", f"metadata.field.{name}") for name in model.spec.fields}
    causes = {
        **{cause: [name for name in model.features if name.startswith(starts)] for cause, starts in _CAUSES.items()},
        **{cause: [name for name in names if name in model.features] for cause, names in fields.items()},
    }
    features = {name: rows[name] for name in model.features}
    changed, named = [features], []
    for cause, names in causes.items():
        if names:
            effect = next((name for name in names if name.startswith(("cohorts.field.", "cohorts.installed"))), None)
            changed.append(features | {name: ordinary[name].new_from_index(0, rows.height) for name in names})
            if effect:
                changed[-1]["cohorts.rate"] = rows["cohorts.rate"] - rows[effect]
            ratio = rows[effect].exp().cast(pl.Float64) if effect else pl.lit(None, pl.Float64)
            named.append(rows.select("host", cause=pl.lit(cause), ratio=ratio))
    # In one pass, since a pass over a few hosts costs nearly as much as one over thousands.
    scores = model.score(pl.concat(map(pl.DataFrame, changed), rechunk=True)).reshape(len(changed), rows.height)
    gain = model.calibration.slope * (scores[0] - scores[1:])
    return pl.concat(named).with_columns(factor=np.exp(gain.clip(-30, 30)).ravel())


def ordinary_host(model: Model, fleet_rows: pl.DataFrame) -> pl.DataFrame:
    """One row of features."""
    return pl.select(_ordinary(name, fleet_rows) for name in model.features)


def _ordinary(name: str, fleet_rows: pl.DataFrame) -> pl.Expr:
    """The feature's value for a host with a clean record, in cohorts of the usual rate, and otherwise the median."""
    column = fleet_rows.get_column(name)
    if column.dtype == pl.Categorical:
        return pl.lit(None, column.dtype).alias(name)
    if name.startswith("decay.last_"):
        value = None
    elif name.startswith("recurrence.") and "days" in name:
        value = LONG_AGO_DAYS
    elif name.startswith(("recurrence.", "composition.", "decay.", "signs.", "sign_weights.", "cohorts.")):
        value = 0
    else:
        return pl.lit(column.median(), column.dtype).alias(name)
    return pl.lit(value, column.dtype).alias(name)
