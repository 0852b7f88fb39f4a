"""Jobs as a scheduler's accounting records them. A job that was requeued has several attempts."""

import polars as pl

from hearank.domain.hostlist import expand_hostlist
from hearank.domain.records import TIME

# Nothing here says who ran a job, or what it ran.
ATTEMPTS = pl.Schema(
    {
        "cluster": pl.String(),
        "job": pl.String(),
        "hosts": pl.String(),  # a hostlist
        "start": TIME,
        "end": TIME,
        "state": pl.String(),  # one of Slurm's words for an end, such as NODE_FAIL
        "failed_host": pl.String(),
        "gpus": pl.Int64(),  # null: not known. Slurm also gives 0 where it does not count them
    }
)
SHARED_BLAME = pl.Schema({"host": pl.String(), "time": TIME, "job": pl.String(), "share": pl.Float64()})

IS_KILLED = (pl.col("state") == "NODE_FAIL") | (pl.col("failed_host").is_not_null() & (pl.col("state") != "COMPLETED"))


def with_each_host(attempts: pl.DataFrame) -> pl.DataFrame:
    """A row for each `host` of each row, with the `size` of its hostlist in place of that."""
    hostlists = attempts["hosts"].unique()
    names = pl.Series("host", [expand_hostlist(hostlist) for hostlist in hostlists], pl.List(pl.String))
    members = pl.DataFrame([hostlists, names, names.list.len().alias("size")]).explode("host", empty_as_null=False)
    return attempts.join(members, on="hosts", maintain_order="left_right").drop("hosts")
