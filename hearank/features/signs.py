"""Warning signs: events that are not failures but may come before one, such as remapped rows."""

import polars as pl

from hearank.features.exposure import expected_unseen
from hearank.features.index import KEY, NOW, Index
from hearank.features.spec import FeatureSpec
from hearank.features.timeline import Timeline, seconds
from hearank.history.cards.blame import sign_charges

HALF_LIVES = (4, 30)


def signs(index: Index, queries: pl.DataFrame, spec: FeatureSpec) -> pl.DataFrame:
    # One an hour at most, since a storm of a thousand messages is one sign.
    hour = pl.col("start").dt.truncate("1h")
    signs = index.keyed(index.history.warnings.with_row_index("row")).sort("start", "gpu")
    first = signs.filter(pl.struct(KEY, hour).is_first_distinct()).select("row", KEY, time=seconds(pl.col("start")))
    own = Timeline.of(first, index.hosts.height)
    unseen = expected_unseen(index, queries, own.events.filter(one=1), HALF_LIVES)
    record = index.record_of(own, sign_charges(index.history))
    timeline = record.timeline
    return queries.with_columns(row=timeline.row_before(record.version(KEY, NOW), NOW)).select(
        **{
            f"count_{days}d": timeline.faded_total(pl.col("one"), pl.col("row"), NOW, days)
            + unseen[days]
            + _shared_blame(index, days)
            for days in HALF_LIVES
        }
    )


def _shared_blame(index: Index, half_life: float) -> pl.Expr | float:
    """A job that an unknown host killed is one sign, divided among its hosts."""
    if index.history.shared_blame.is_empty():
        return 0
    shares = index.keyed(index.history.shared_blame).select(KEY, "share", time=seconds(pl.col("time")))
    timeline = Timeline.of(shares.sort("share"), index.hosts.height)
    return timeline.faded_total(pl.col("share"), timeline.row_before(KEY, NOW), NOW, half_life)
