"""When hosts got other cards. All of a host's cards at once are one repair, and new hardware."""

import polars as pl

from hearank.core import DAY
from hearank.domain.installations import SWAPS
from hearank.history.cards.named_cards import SINCE, UNTIL


def derive_swaps(installations: pl.DataFrame, recorded: pl.DataFrame, listed: pl.DataFrame) -> pl.DataFrame:
    """`SWAPS`, in order of host and time. `recorded` are operators', and `listed` the hosts table's intervals."""
    installations = installations.filter(pl.col("host").is_in(installations.drop_nulls("until")["host"].implode()))
    left = installations.drop_nulls("until").select("host", "slot", "gpu", left="until")
    arrivals = (
        installations.drop_nulls("since")
        .join(left.drop("slot"), left_on=["host", "gpu", "since"], right_on=["host", "gpu", "left"], how="anti")
        .join(left, on=["host", "slot"], nulls_equal=True)
        .filter(pl.col("left") <= pl.col("since"), pl.col("gpu") != pl.col("gpu_right"))
        .select("host", "slot", "gpu", time="since")
        .unique()
    )
    time = pl.col("time")
    present = (
        arrivals.select("host", "time").unique().join(installations, on="host").filter(time >= SINCE, time < UNTIL)
    )
    # Logs name only the cards that have erred, so the hosts table may know of more.
    boards = present.group_by("host", "time").agg(cards=pl.len(), new=(time - DAY < SINCE).sum())
    boards = boards.join(listed.group_by("host").agg(pl.max("gpus")), on="host", how="left")
    whole = boards.select("host", "time", whole=pl.col("new") >= pl.max_horizontal("cards", "gpus"))
    emptied = recorded.filter(pl.col("gpu").is_null()).select("host", "time", slot=pl.lit(None, pl.String), whole=True)
    seen = arrivals.join(whole, on=["host", "time"]).select(list(SWAPS))
    # What a source sees soon after such a record is the same change.
    echoes = seen.join(emptied, on="host").filter((time - pl.col("time_right")).is_between(0 * DAY, 2 * DAY))
    return pl.concat([seen.join(echoes, on=["host", "time"], how="anti"), emptied]).sort("host", "time", "slot")
