"""A site's own health scores, kept for comparison. Higher is riskier.

Those that are pulled, or that format 1 imported, are in a Parquet file a month. Each import's are kept apart and laid
over them, so that undoing it uncovers what it had replaced.
"""

import hashlib
import logging
import sqlite3
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import polars as pl

from hearank.domain.monitoring import SITE_SCORES
from hearank.store import parquet
from hearank.store.directory import DATABASE, Store, UnreadableError, files_in
from hearank.store.evidence import find_same_import, import_terms, number_import
from hearank.store.log import recording

log = logging.getLogger(__name__)
_WAIT_FOR_WRITER_SECONDS = 600
_KEY = ["time", "host"]


@dataclass(frozen=True)
class ScoresReceipt:
    scores: int
    new_scores: int  # new or changed
    import_id: int | None  # None if there was nothing to keep
    repeated: bool = False


def add_site_scores(store: Store, scores: pl.DataFrame) -> int:
    """Keep pulled scores, each replacing any for the same host and time. Returns how many are new or changed."""
    added = 0
    with store.lock("health", _WAIT_FOR_WRITER_SECONDS):
        for (month,), given in _distinct(scores).group_by(pl.col("time").dt.strftime("%Y-%m").alias("month")):
            path = store.path / "health" / f"{month}.parquet"
            kept = _read(path) if path.exists() else SITE_SCORES.to_frame()
            new = given.join(kept, on=list(SITE_SCORES), how="anti")
            if not new.is_empty():
                parquet.write(path, pl.concat([kept.join(new, on=_KEY, how="anti"), new]).sort(_KEY).lazy())
            added += new.height
    return added


def add_scores_import(store: Store, origin: str, scores: pl.DataFrame) -> ScoresReceipt:
    """Keep a file's scores as one import, which `evidence.undo_import` takes back."""
    if (given := _distinct(scores).sort(_KEY)).is_empty():
        return ScoresReceipt(0, 0, None)
    digest, terms, packed = hashlib.sha256(given.write_csv().encode()).hexdigest(), import_terms(origin), BytesIO()
    given.write_parquet(packed)
    with recording(store, "import") as connection:
        new = given.join(_standing(store, connection), on=list(SITE_SCORES), how="anti").height
        if not new and (earlier := find_same_import(connection, digest, terms)):
            return ScoresReceipt(scores.height, 0, earlier, repeated=True)
        import_id = number_import(connection, origin, digest, terms | {"scores": given.height})
        connection.execute("INSERT INTO imported_scores VALUES (?, ?)", [import_id, packed.getbuffer()])
    return ScoresReceipt(scores.height, new, import_id)


def read_site_scores(store: Store) -> pl.DataFrame:
    with store.reading(needs_format=2) as connection:
        return _standing(store, connection)


def damaged_site_scores(store: Store) -> list[str]:
    damage = [_damaged(path) for path in _files(store) if not parquet.reads_whole(path, SITE_SCORES)]
    with store.reading(needs_format=2) as connection:
        return [*damage, _damaged_imports(store)] if _imported(connection) is None else damage


def _distinct(scores: pl.DataFrame) -> pl.DataFrame:
    scores = scores.select(list(SITE_SCORES)).cast(SITE_SCORES).drop_nulls()
    return scores.group_by(_KEY).agg(pl.max("score")).select(list(SITE_SCORES))


def _standing(store: Store, connection: sqlite3.Connection) -> pl.DataFrame:
    monthly = pl.concat([SITE_SCORES.to_frame(), *map(_read, _files_or_none(store))], rechunk=False)
    if (imported := _imported(connection)) is None:
        log.warning("%s", _damaged_imports(store))
    elif imported.height:
        return pl.concat([monthly, imported]).unique(_KEY, keep="last").sort(_KEY)
    return monthly


def _imported(connection: sqlite3.Connection) -> pl.DataFrame | None:
    """Oldest import first. None if they are damaged."""
    packed = [blob for (blob,) in connection.execute("SELECT parquet FROM imported_scores ORDER BY import")]
    try:
        return pl.scan_parquet(packed, schema=SITE_SCORES).collect() if packed else SITE_SCORES.to_frame()
    except parquet.READ_ERRORS:
        return None


def _files(store: Store) -> list[Path]:
    return files_in(store.path / "health", "[0-9]*.parquet")


def _files_or_none(store: Store) -> list[Path]:
    try:
        return _files(store)
    except UnreadableError as error:
        log.warning("%s Health scores are left out meanwhile.", error)
        return []


def _read(path: Path) -> pl.DataFrame:
    try:
        return parquet.scan([path], SITE_SCORES).collect()
    except parquet.READ_ERRORS:
        log.warning("%s", _damaged(path))
        return SITE_SCORES.to_frame()


def _damaged(path: Path) -> str:
    return f"The health scores in {path} are damaged. Import or ingest that month again, or delete the file."


def _damaged_imports(store: Store) -> str:
    return f"The imported health scores in {store.path / DATABASE} are damaged. Undo their imports, and repeat them."
