"""Warning signs, all counted alike, for drift, the `health` ranker and models from before signs had weights."""

import polars as pl

from hearank.features.exposure import expected_unseen
from hearank.features.index import KEY, NOW, Index
from hearank.features.spec import FeatureSpec
from hearank.features.timeline import Timeline, seconds
from hearank.history.cards.blame import sign_charges

HALF_LIVES = (4, 30)


def signs(index: Index, queries: pl.DataFrame, spec: FeatureSpec) -> pl.DataFrame:
    record = index.record_of(index.signs, sign_charges(index.history.warnings, index.history))
    timeline = record.timeline
    return queries.with_columns(row=timeline.row_before(record.version(KEY, NOW), NOW)).select(
        **{
            f"count_{days}d": timeline.faded_total(pl.col("one"), pl.col("row"), NOW, days) + shared_blame(index, days)
            for days in HALF_LIVES
        }
    )


def unseen_signs(index: Index, queries: pl.DataFrame) -> dict[str, pl.Series]:
    unseen = expected_unseen(index, queries, index.signs.events.filter(one=1), HALF_LIVES)
    return {f"count_{days}d": counts for days, counts in unseen.items()}


def shared_blame(index: Index, half_life: float) -> pl.Expr | float:
    """A job that an unknown host killed is one sign, divided among its hosts."""
    if index.history.shared_blame.is_empty():
        return 0
    shares = index.keyed(index.history.shared_blame).select(KEY, "share", time=seconds(pl.col("time")))
    timeline = Timeline.of(shares.sort("share"), index.hosts.height)
    return timeline.faded_total(pl.col("share"), timeline.row_before(KEY, NOW), NOW, half_life)
