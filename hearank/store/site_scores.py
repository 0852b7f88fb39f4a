"""A site's own health scores, kept for comparison. Higher is riskier.

Those that are pulled, or that format 1 imported, are in a Parquet file a month. The imported ones are laid over them.
"""

from pathlib import Path

import polars as pl

from hearank.core import Subject, warn
from hearank.domain.evidence import SCORE
from hearank.domain.monitoring import SITE_SCORES
from hearank.store import parquet
from hearank.store.directory import Store, UnreadableError, files_in
from hearank.store.standing import read_standing

_WAIT_FOR_WRITER_SECONDS = 600
_KEY = list(SCORE.order)


def add_site_scores(store: Store, scores: pl.DataFrame) -> int:
    """Keep pulled scores, each replacing any for the same host and time. Returns how many are new or changed."""
    added = 0
    with store.lock("health", _WAIT_FOR_WRITER_SECONDS):
        for (month,), given in highest_scores(scores).group_by(pl.col("time").dt.strftime("%Y-%m").alias("month")):
            path = store.path / "health" / f"{month}.parquet"
            kept = _read(path) if path.exists() else SITE_SCORES.to_frame()
            new = given.join(kept, on=list(SITE_SCORES), how="anti")
            if not new.is_empty():
                parquet.write(path, pl.concat([kept.join(new, on=_KEY, how="anti"), new]).sort(_KEY).lazy())
            added += new.height
    return added


def read_site_scores(store: Store) -> pl.DataFrame:
    monthly = pl.concat([SITE_SCORES.to_frame(), *map(_read, _files_or_none(store))], rechunk=False)
    if (imported := read_standing(store, SCORE)).is_empty():
        return monthly
    return pl.concat([monthly, imported]).unique(_KEY, keep="last").sort(_KEY) if monthly.height else imported


def damaged_site_scores(store: Store) -> list[str]:
    return [_damaged(path) for path in _files(store) if not parquet.reads_whole(path, SITE_SCORES)]


def highest_scores(scores: pl.DataFrame) -> pl.DataFrame:
    """One for each host and time."""
    scores = scores.select(list(SITE_SCORES)).cast(SITE_SCORES).drop_nulls()
    return scores.group_by(_KEY).agg(pl.max("score")).select(list(SITE_SCORES))


def _files(store: Store) -> list[Path]:
    return files_in(store.path / "health", "[0-9]*.parquet")


def _files_or_none(store: Store) -> list[Path]:
    try:
        return _files(store)
    except UnreadableError as error:
        warn("store.unreadable", Subject("store"), f"{error} Health scores are left out meanwhile.")
        return []


def _read(path: Path) -> pl.DataFrame:
    try:
        return parquet.scan([path], SITE_SCORES).collect()
    except parquet.READ_ERRORS:
        warn("store.damaged", Subject("store", str(path)), _damaged(path))
        return SITE_SCORES.to_frame()


def _damaged(path: Path) -> str:
    return f"The health scores in {path} are damaged. Import or ingest that month again, or delete the file."
