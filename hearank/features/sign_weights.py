"""Warning signs, each weighed by its kind and size."""

import polars as pl

from hearank.features.exposure import expected_unseen
from hearank.features.index import KEY, NOW, Index
from hearank.features.signs import HALF_LIVES, shared_blame
from hearank.features.spec import FeatureSpec

_WEIGHT = pl.col("weight")


def sign_weights(index: Index, queries: pl.DataFrame, spec: FeatureSpec) -> pl.DataFrame:
    record, row = index.weighed_signs, pl.col("row")
    timeline = record.timeline
    return queries.with_columns(row=timeline.row_before(record.version(KEY, NOW), NOW)).select(
        **{
            f"events_{days}d": timeline.faded_total(_WEIGHT, row, NOW, days) + shared_blame(index, days)
            for days in HALF_LIVES
        }
    )


def unseen_weights(index: Index, queries: pl.DataFrame) -> dict[str, pl.Series]:
    """A gap is taken to hide ordinary signs, so that one ruined card does not raise every host that had a gap."""
    seen = index.weighed_signs.timeline.events.filter("dated", index.hosts.height > KEY)
    unseen = expected_unseen(index, queries, seen.with_columns(_WEIGHT.clip(upper_bound=1)), HALF_LIVES)
    return {f"events_{days}d": weights for days, weights in unseen.items()}
