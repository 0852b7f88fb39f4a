"""Ending what a server left open when it left the configuration, as by a new address or `match`.

Nothing is stored, so a server that comes back finds its record as it left it.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

import polars as pl

from hearank.core import HOUR, Span
from hearank.domain import faults, liveness
from hearank.domain.records import TIME
from hearank.settings.prometheus import PrometheusSettings

_END, _TIME, _LAST_WORD = pl.col("end"), pl.col("time"), pl.col("last_word")


def with_handovers(
    changes: pl.DataFrame,
    sightings: pl.DataFrame,
    renames: Mapping[str, str],
    read: Mapping[str, Sequence[Span]],
    settings: PrometheusSettings,
) -> pl.DataFrame:
    """Add the ends that no server will ever see. `read` has every source, and only `sightings` have been renamed."""
    configured = {server.key for server in settings.resolve()} if settings.configured else set()
    read_until = {source: spans[-1][1] for source, spans in read.items()}
    newest = max(read_until.values(), default=None)
    left = {name: until for name, until in read_until.items() if name not in configured and until != newest}
    if not (newest and left and sightings["source"].is_in(list(left)).any()):
        return changes
    known_as, patience = pl.col("host").replace(renames), settings.retire_after
    ends = (
        *_spells_ends(changes, sightings, known_as, left, newest - patience, patience),
        _faults_ends(changes, sightings, known_as, left, newest - patience, patience),
    )
    return pl.concat([changes, *ends])


def _spells_ends(
    changes: pl.DataFrame,
    sightings: pl.DataFrame,
    known_as: pl.Expr,
    left: Mapping[str, datetime],
    long_ago: datetime,
    patience: timedelta,
) -> list[pl.DataFrame]:
    """Each ends once another server has had its host for a whole hour, or else when that has been waited for enough."""
    spells = liveness.spells(changes).with_row_index().with_columns(name=known_as)
    last_word = pl.max_horizontal(pl.col("server").replace_strict(left, return_dtype=TIME), "known")
    theirs = spells.filter(pl.col("server").is_in(list(left))).with_columns(last_word=last_word)
    theirs = theirs.filter((_END > _LAST_WORD).fill_null(True))
    taken_over = (
        theirs.join(sightings, left_on="name", right_on="host")
        .with_columns(time=pl.max_horizontal("first", (_LAST_WORD + 2 * HOUR).dt.truncate(HOUR)))
        .filter(pl.col("source") != pl.col("server"), pl.col("last") >= _TIME)
        .group_by("index")
        .agg(pl.min("time"))
    )
    # A host that was dead when its server moved, and that the successor has never had, is still dead.
    is_awaited = (pl.col("signal") == liveness.SILENT) & pl.col("server").is_in(_succeeded(sightings, left))
    given_up = pl.when(long_ago >= _LAST_WORD, ~is_awaited).then(_LAST_WORD + patience)
    ended = (
        theirs.join(taken_over, on="index", how="left")
        .with_columns(time=pl.min_horizontal("time", given_up))
        .filter(_TIME.is_not_null(), (_END > _TIME).fill_null(True))
    )
    # Any server's end is that of a mark, so one that a successor shows too is left to that successor.
    shown = ended.filter(pl.col("signal") != liveness.SILENT).join(
        spells.update(ended.select("index", end="time"), on="index"), on=["name", "signal", "detail"], nulls_equal=True
    )
    shown = shown.filter(pl.col("known_right") <= _TIME, (pl.col("end_right") > _TIME).fill_null(True))
    ends = ended.join(shown, on="index", how="anti").select(
        "server", "host", "time", "detail", pl.col("signal").replace(liveness.ENDS)
    )
    return [liveness.as_changes(rows, server) for (server,), rows in ends.partition_by("server", as_dict=True).items()]


def _succeeded(sightings: pl.DataFrame, left: Mapping[str, datetime]) -> list[str]:
    """Those of whose hosts at least half are seen by servers that are still read."""
    seen, has_left = sightings.select("source", "host").unique(), pl.col("source").is_in(list(left))
    shares = (
        seen.filter(has_left)
        .group_by("source")
        .agg(share=pl.col("host").is_in(seen.filter(~has_left)["host"].implode()).mean())
    )
    return shares.filter(pl.col("share") >= 0.5)["source"].to_list()


def _faults_ends(
    changes: pl.DataFrame,
    sightings: pl.DataFrame,
    known_as: pl.Expr,
    left: Mapping[str, datetime],
    long_ago: datetime,
    patience: timedelta,
) -> pl.DataFrame:
    """Every server follows every fault, so only those of hosts that none has any more are without an end."""
    standing = faults.faults_in(changes).filter(_END.is_null())
    last_words = (
        sightings.filter(pl.col("host").is_in(standing.select(known_as).to_series().implode()))
        .sort("last", ~pl.col("source").is_in(list(left)))
        .unique("host", keep="last")
        .select("host", last_word=pl.col("source").replace_strict(left, default=None, return_dtype=TIME))
    )
    ended = (
        standing.join(last_words.drop_nulls(), left_on=known_as, right_on="host")
        .with_columns(last_word=pl.max_horizontal("last_word", "time"))
        .filter(long_ago >= _LAST_WORD)
        .with_columns(end=_LAST_WORD + patience, lasted_until="last_word")
        .select(standing.columns)
    )
    return faults.as_changes(faults.Fault(**row) for row in ended.iter_rows(named=True)).filter(signal=faults.ENDED)
