"""The hosts that report without a GPU that they had. It may have failed, or been passed to a virtual machine."""

import polars as pl

from hearank.core import HOUR
from hearank.domain.status import WHILE_SIBLINGS_REPORT
from hearank.history.fleet import History

# Where this many hosts lack a GPU, and over half of all, it is how the site works, and no host would be left for a job.
_FEWEST_BY_HABIT = 4


def lacking_hosts(history: History) -> pl.DataFrame:
    """Until the GPU is back, or an operator has seen to it."""
    if (missing := history.missing_gpus.filter("open", verdict="warning")).is_empty():
        return missing
    missing = missing.join(history.serving, on="host", how="semi")
    if (hosts := missing["host"].n_unique()) >= _FEWEST_BY_HABIT and 2 * hosts > history.serving["host"].n_unique():
        return missing.clear()
    # An action that was marked done may have been about anything.
    repairs = history.repairs.join(history.answers, on=["host", "time"], how="anti")
    repaired = repairs.group_by("host").agg(repaired=pl.max("time"))
    missing = missing.join(repaired, on="host", how="left").filter(
        (pl.col("repaired") < pl.col("start")).fill_null(True)
    )
    places = history.cards.join(missing, on=["host", "gpu"], how="semi").sort("since").select("host", "gpu", "index")
    missing = missing.join(places.unique(["host", "gpu"], keep="last"), on=["host", "gpu"], how="left")
    name = pl.coalesce("GPU " + pl.col("index"), pl.lit("a GPU"))
    which = pl.when(pl.len() == 1).then(name.first()).otherwise(pl.format("{} GPUs", pl.len()))
    return missing.group_by("host").agg(since=pl.min("start") - HOUR, cause=which + WHILE_SIBLINGS_REPORT)


def with_usable_gpus(hosts: pl.DataFrame, history: History) -> pl.DataFrame:
    """Take from each host's `gpus` those that are missing, whatever the policy or an operator makes of that."""
    if (missing := history.missing_gpus.filter("open")).is_empty():
        return hosts
    cards = history.cards.filter(pl.col("host").is_in(missing["host"].implode()), pl.col("until").is_null())
    lacks, has = (
        pl.col("host").replace_strict(*rows.group_by("host").len().get_columns(), default=0, return_dtype=pl.Int64)
        for rows in (missing, cards.join(missing, on=["host", "gpu"], how="anti"))
    )
    # A hosts table may have taken them off already.
    return hosts.with_columns(gpus=pl.min_horizontal("gpus", pl.max_horizontal(pl.col("gpus") - lacks, has, 1)))
