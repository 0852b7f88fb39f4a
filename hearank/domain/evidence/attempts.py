"""A job's attempt is known by its job, start and hosts. The cluster is no part of that, as few exports name it."""

import polars as pl

from hearank.domain.attempts import ATTEMPTS
from hearank.domain.components import RAW_ID, with_shown_ids
from hearank.domain.evidence.kind import IS_NEW, Key, Kind, Terms

_IDENTITY = "start", "job", "hosts"


def last_words(rows: pl.DataFrame) -> pl.DataFrame:
    """One row an attempt, with the last value that any gives."""
    rows = with_shown_ids(rows)
    twice = rows.select(_IDENTITY).is_duplicated()
    merged = _blame_of_last_state(rows.filter(twice)).group_by(_IDENTITY).agg(pl.all().last(ignore_nulls=True))
    return pl.concat([rows.filter(~twice), merged], how="diagonal")


def _blame_of_last_state(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(pl.when(pl.col("state") == pl.last("state").over(_IDENTITY)).then("failed_host"))


def _keyed(rows: pl.DataFrame, _: Terms) -> pl.DataFrame:
    rows = with_shown_ids(rows)
    rows = pl.concat([rows.filter(~IS_NEW), last_words(rows.filter(IS_NEW))])
    return _blame_of_last_state(rows) if rows["failed_host"].count() else rows


ATTEMPT = Kind(
    "attempts",
    "job attempt",
    ATTEMPTS,
    _IDENTITY,
    [Key(*_IDENTITY)],
    _keyed,
    reach=[RAW_ID, pl.col("job")],
    inherits=True,
    time="start",
    alike=("job", "hosts"),
)
