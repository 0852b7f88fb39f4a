"""A site's own health scores, kept for comparison: a Parquet file a month. Higher is riskier."""

import logging
from pathlib import Path

import polars as pl

from hearank.domain.monitoring import SITE_SCORES
from hearank.store import parquet
from hearank.store.directory import Store

log = logging.getLogger(__name__)
_WAIT_FOR_WRITER_SECONDS = 600


def add_site_scores(store: Store, scores: pl.DataFrame) -> int:
    """Keep scores, each replacing any for the same host and time. Returns how many are new or changed."""
    key = ["time", "host"]
    scores = scores.select(list(SITE_SCORES)).cast(SITE_SCORES).drop_nulls().group_by(key).agg(pl.max("score"))
    added = 0
    with store.lock("health", _WAIT_FOR_WRITER_SECONDS):
        for (month,), given in scores.group_by(pl.col("time").dt.strftime("%Y-%m").alias("month")):
            path = store.path / "health" / f"{month}.parquet"
            kept = _read(path) if path.exists() else SITE_SCORES.to_frame()
            new = given.select(list(SITE_SCORES)).join(kept, on=list(SITE_SCORES), how="anti")
            if not new.is_empty():
                parquet.write(path, pl.concat([kept.join(new, on=key, how="anti"), new]).sort(key).lazy())
            added += new.height
    return added


def read_site_scores(store: Store) -> pl.DataFrame:
    return pl.concat([SITE_SCORES.to_frame(), *map(_read, _files(store))], rechunk=False)


def damaged_site_scores(store: Store) -> list[str]:
    return [_damaged(path) for path in _files(store) if not parquet.reads_whole(path, SITE_SCORES)]


def _files(store: Store) -> list[Path]:
    return sorted((store.path / "health").glob("[0-9]*.parquet"))


def _read(path: Path) -> pl.DataFrame:
    try:
        return parquet.scan([path], SITE_SCORES).collect()
    except parquet.READ_ERRORS:
        log.warning("%s", _damaged(path))
        return SITE_SCORES.to_frame()


def _damaged(path: Path) -> str:
    return f"The health scores in {path} are damaged. Import or ingest that month again, or delete the file."
