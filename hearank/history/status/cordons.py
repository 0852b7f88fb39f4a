"""When Kubernetes would put no pod on a node: while it is cordoned, NotReady or deleted. None is a failure."""

from collections.abc import Mapping
from datetime import datetime

import polars as pl

from hearank.domain import liveness
from hearank.domain.records import TIME

CORDONED, NOT_READY = "cordoned", "Kubernetes calls it NotReady"
UNSCHEDULABLE = pl.Schema({"host": pl.String(), "cause": pl.String(), "start": TIME, "end": TIME})
_IS_WORD = pl.col("signal").is_in([liveness.NODE, liveness.ENDS[liveness.NODE]])


def derive_unschedulable(changes: pl.DataFrame, renames: Mapping[str, str], as_of: datetime) -> pl.DataFrame:
    signal = pl.col("signal")
    is_cordon = signal.is_in([liveness.CORDON, liveness.ENDS[liveness.CORDON]])
    is_condition = signal.is_in([liveness.CONDITION, liveness.ENDS[liveness.CONDITION]])
    is_readiness = is_condition & pl.col("detail").str.starts_with("Ready=")
    is_deletion = _IS_WORD & (pl.col("detail") == liveness.DELETED)
    if (facts := changes.filter(is_cordon | is_readiness | is_deletion, pl.col("time") < as_of)).is_empty():
        return UNSCHEDULABLE.to_frame()
    # Under one name, `Ready=False` and `Ready=Unknown` in turn are one spell.
    cause = pl.when(is_cordon).then(pl.lit(CORDONED)).when(is_readiness).then(pl.lit(NOT_READY)).otherwise("detail")
    facts = facts.with_columns(pl.col("host").replace(renames), detail=cause)
    return liveness.marks(facts).select("host", cause="detail", start="known", end="end")


def unschedulable_until(spells: pl.DataFrame, as_of: datetime) -> pl.DataFrame:
    return spells.filter(pl.col("start") < as_of).with_columns(pl.when(pl.col("end") < as_of).then("end"))


def deleted_hosts(spells: pl.DataFrame) -> pl.Series:
    return spells.filter(pl.col("end").is_null(), cause=liveness.DELETED)["host"]


def with_words(
    absences: pl.DataFrame, changes: pl.DataFrame, renames: Mapping[str, str], as_of: datetime
) -> pl.DataFrame:
    """A row for each `word` that Kubernetes had on an absent host, from when it was `said` until it was `unsaid`."""
    facts = changes.filter(_IS_WORD, pl.col("time") < as_of).with_columns(pl.col("host").replace(renames))
    words = liveness.marks(facts).select("host", word="detail", said="known", unsaid="end")
    said = pl.col("said")
    return absences.join(words, on="host").filter(pl.col("start") <= said, (said < pl.col("end")).fill_null(True))
