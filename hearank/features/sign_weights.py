"""Warning signs and slow running, each weighed by its kind and size."""

import polars as pl

from hearank.features.exposure import expected_unseen
from hearank.features.index import KEY, NOW, SURVEYED, Index
from hearank.features.signs import HALF_LIVES, shared_blame
from hearank.features.spec import FeatureSpec
from hearank.features.timeline import Timeline, seconds
from hearank.history.events.policy import load_policy
from hearank.history.events.signs import weigh_degradation

_WEIGHT = pl.col("weight")


def sign_weights(index: Index, queries: pl.DataFrame, spec: FeatureSpec) -> pl.DataFrame:
    faded = dict.fromkeys(HALF_LIVES, pl.zeros(pl.len()))
    if record := index.weighed_signs:
        queries = queries.with_columns(row=record.timeline.row_before(record.version(KEY, NOW), NOW))
        faded = {days: record.timeline.faded_total(_WEIGHT, pl.col("row"), NOW, days) for days in HALF_LIVES}
    return queries.select(**{f"events_{days}d": faded[days] + shared_blame(index, days) for days in HALF_LIVES})


def surveyed_weights(index: Index, queries: pl.DataFrame) -> dict[str, pl.Series]:
    return _unseen(index, queries) | _slow(index, queries)


def _slow(index: Index, queries: pl.DataFrame) -> dict[str, pl.Series]:
    """As of the hour, which is soon enough, since a slow host has its status at once."""
    hours = weigh_degradation(index.history.degradation, load_policy(index.history.rules.policy))
    timeline = Timeline.of(index.keyed(hours).with_columns(seconds(pl.col("time"))), index.hosts.height)
    faded = queries.with_columns(row=timeline.row_before(KEY, SURVEYED + 1)).select(
        **{f"slow_{days}d": timeline.faded_total(_WEIGHT, pl.col("row"), NOW, days) for days in HALF_LIVES}
    )
    return faded.to_dict()


def _unseen(index: Index, queries: pl.DataFrame) -> dict[str, pl.Series]:
    """A gap is taken to hide ordinary signs, so that one ruined card does not raise every host that had a gap."""
    if (record := index.weighed_signs) is None:
        return {}
    seen = record.timeline.events.filter("dated", index.hosts.height > KEY)
    unseen = expected_unseen(index, queries, seen.with_columns(_WEIGHT.clip(upper_bound=1)), HALF_LIVES)
    return {f"events_{days}d": weights for days, weights in unseen.items()}
