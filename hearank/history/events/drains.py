"""Drains and tickets keep a host from work while they are open, whether or not they count as failures."""

import polars as pl

_VERDICT = pl.col("verdict")
# A ticket that is `ignored` says nothing of its host, but an ignored drain is planned work, and the node takes no job.
IS_UNCOUNTED_DRAIN = (pl.col("open") | pl.col("end").is_not_null()) & (
    pl.when(source="slurm")
    .then((pl.col("signal") != "slurm_idle") & (_VERDICT != "failure"))
    .otherwise((pl.col("signal") == "reported") & _VERDICT.is_in(["warning", "application"]))
)
# The events that a repair, or a sign that the host is back, can end.
MAY_KEEP_DOWN = (_VERDICT == "failure") | IS_UNCOUNTED_DRAIN
