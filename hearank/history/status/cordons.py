"""When Kubernetes would put no pod on a node: while it is cordoned, or NotReady. Neither is a failure."""

from collections.abc import Mapping
from datetime import datetime

import polars as pl

from hearank.domain import liveness
from hearank.domain.records import TIME

CORDONED, NOT_READY = "cordoned", "Kubernetes calls it NotReady"
UNSCHEDULABLE = pl.Schema({"host": pl.String(), "cause": pl.String(), "start": TIME, "end": TIME})


def derive_unschedulable(changes: pl.DataFrame, renames: Mapping[str, str], as_of: datetime) -> pl.DataFrame:
    signal = pl.col("signal")
    is_cordon = signal.is_in([liveness.CORDON, liveness.ENDS[liveness.CORDON]])
    is_condition = signal.is_in([liveness.CONDITION, liveness.ENDS[liveness.CONDITION]])
    is_readiness = is_condition & pl.col("detail").str.starts_with("Ready=")
    if (facts := changes.filter(is_cordon | is_readiness, pl.col("time") < as_of)).is_empty():
        return UNSCHEDULABLE.to_frame()
    # Under one name, `Ready=False` and `Ready=Unknown` in turn are one spell.
    cause = pl.when(is_cordon).then(pl.lit(CORDONED)).otherwise(pl.lit(NOT_READY))
    facts = facts.with_columns(pl.col("host").replace(renames), detail=cause)
    return liveness.marks(facts).select("host", cause="detail", start="known", end="end")


def unschedulable_until(spells: pl.DataFrame, as_of: datetime) -> pl.DataFrame:
    return spells.filter(pl.col("start") < as_of).with_columns(pl.when(pl.col("end") < as_of).then("end"))
