"""The site's own health score, for the baseline that ranks by it."""

import polars as pl

from hearank.core import DAY_SECONDS
from hearank.features.index import KEY, NOW, Index
from hearank.features.spec import FeatureSpec
from hearank.features.timeline import Timeline, seconds_up

MAX_AGE_DAYS = 14


def site_score(index: Index, queries: pl.DataFrame, spec: FeatureSpec) -> pl.DataFrame:
    scores = index.keyed(index.history.site_scores).select(KEY, "score", time=seconds_up(pl.col("time")))
    timeline = Timeline.of(scores.sort("score"), index.hosts.height)
    row = timeline.row_before(KEY, NOW + 1)
    fresh = NOW - timeline.value(pl.col("time"), row) <= MAX_AGE_DAYS * DAY_SECONDS
    return queries.select(site_score=pl.when(fresh).then(timeline.value(pl.col("score"), row)))
