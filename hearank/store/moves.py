"""What refreshes showed between the daily lists: which hosts moved from one band of the top to another, and when.

There is one small file a day, replaced whole. It begins with all of the top, so it needs no other file or list.
Each refresh has a row with no host, which holds its bands' bounds, and a row for each host that moved.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path

import polars as pl

from hearank.core import StoreError, Subject, warn
from hearank.domain.bands import REST, band_hosts
from hearank.domain.records import TIME
from hearank.domain.risk_list import RiskList
from hearank.store import parquet
from hearank.store.damage import damage_in, read_sound
from hearank.store.directory import Store, UnreadableError, files_in

_ROWS = pl.Schema(
    {"time": TIME, "host": pl.String(), "band": pl.UInt8(), "bounds": pl.List(pl.Int64()), "created": TIME}
)


def add_moves(store: Store, risks: RiskList) -> None:
    """Only the first list of a time counts, since hindsight may have touched a second."""
    path, kept = store.path / "moves" / f"{risks.as_of.date()}.parquet", _ROWS.to_frame()
    try:
        kept = _read(path) if path in files_in(path.parent, path.name) else kept
    except UnreadableError:
        raise
    except StoreError:
        warn(
            "store.damaged",
            Subject("store", str(path)),
            f"{path} was damaged, so that day's record of refreshes begins anew.",
        )
    if (kept["time"] >= risks.as_of).any():
        return
    top, bounds = band_hosts(risks)
    before = kept.drop_nulls("host").group_by("host").agg(was=pl.last("band"))
    both = top.join(before, on="host", how="full", coalesce=True).fill_null(REST)
    moved = both.filter(pl.col("band") != pl.col("was")).select("host", "band").sort("host")
    rows = pl.concat([pl.DataFrame({"bounds": [bounds], "created": [risks.created]}), moved], how="diagonal")
    parquet.write(path, pl.concat([kept, rows.with_columns(time=risks.as_of).select(*_ROWS).cast(_ROWS)]).lazy())


def read_moves(store: Store, since: datetime, until: datetime, hosts: Sequence[str]) -> pl.DataFrame:
    """The refreshes of these days, and these hosts' moves, in order. A damaged day is passed over, with a warning."""
    paths = [path for day, path in _days(store) if since.date() <= day <= until.date()]
    wanted = pl.col("host").is_null() | pl.col("host").is_in(hosts)
    return pl.concat([_ROWS.to_frame(), *(rows.filter(wanted) for rows in read_sound(_read, paths))])


def files_before(store: Store, time: datetime) -> list[Path]:
    return [path for day, path in _days(store) if day < time.date()]


def damaged_moves(store: Store) -> list[str]:
    return damage_in(_read, (path for _, path in _days(store)))


def _days(store: Store) -> Iterator[tuple[date, Path]]:
    for path in files_in(store.path / "moves", "????-??-??.parquet"):
        with suppress(ValueError):  # a name of that shape which is no date is not ours
            yield date.fromisoformat(path.stem), path


def _read(path: Path) -> pl.DataFrame:
    try:
        return pl.read_parquet(path.read_bytes(), schema=_ROWS)
    except PermissionError as error:
        raise UnreadableError.of(path, error) from error
    except parquet.READ_ERRORS as error:
        raise StoreError(f"{path} is damaged. Delete it: the scorecard then goes by that day's daily list.") from error
