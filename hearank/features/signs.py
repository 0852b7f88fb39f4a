"""Warning signs: events that are not failures but may come before one, such as remapped rows."""

import polars as pl

from hearank.features.exposure import expected_unseen
from hearank.features.index import KEY, NOW, Index
from hearank.features.spec import FeatureSpec
from hearank.features.timeline import Timeline, seconds

HALF_LIVES = (4, 30)


def signs(index: Index, queries: pl.DataFrame, spec: FeatureSpec) -> pl.DataFrame:
    # One an hour at most, since a storm of a thousand messages is one sign.
    hours = index.keyed(index.history.warnings).group_by(KEY, pl.col("start").dt.truncate("1h").alias("hour"))
    timeline = Timeline.of(hours.agg(time=seconds(pl.min("start"))).drop("hour"), index.hosts.height)
    unseen = expected_unseen(index, queries, timeline.events.filter(one=1), HALF_LIVES)
    return queries.with_columns(row=timeline.row_before(KEY, NOW)).select(
        **{
            f"count_{days}d": timeline.faded_total(pl.col("one"), pl.col("row"), NOW, days) + unseen[days]
            for days in HALF_LIVES
        }
    )
