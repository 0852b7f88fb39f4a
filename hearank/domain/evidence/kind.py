"""What a kind of record declares, and what an import does."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

import polars as pl

from hearank.core import Span
from hearank.domain.records import TIME

OnConflict = Literal["correct", "add"]
Doubt = Literal["clock", "ids", "start"]

# What the resolver notes beside each record.
NOTES = pl.Schema(
    {
        "row": pl.Int64(),  # stays with a record through its corrections: see `row_numbers`
        "import": pl.Int64(),  # the last to give it
        "scope": pl.String(),  # of that import
        "scopes": pl.List(pl.String),  # all that have given it and not taken it back
        "known": TIME,  # when it was first given
        "seen": TIME,  # and last
        "left": TIME,  # when its last scope took it back
        "offset": pl.Int64(),  # seconds from its time to that which the file wrote, if that is known
        "mark": pl.Int64(),  # by which a later export, with the same conditions, can say that it no longer meets them
    }
)
ARRIVED = "_arrived"  # beside a given host that has no start, the one that it takes if it is new
_ROWS_AN_IMPORT = 2**32
FIRST_IMPORT = pl.col("row") // _ROWS_AN_IMPORT

IS_NEW = pl.col("_new")  # of the import that is being applied
ALWAYS, NEVER = pl.lit(True), pl.lit(False)


def row_numbers(first_import: pl.Expr) -> pl.Expr:
    return first_import * _ROWS_AN_IMPORT + pl.int_range(pl.len())


def later(name: str) -> pl.Expr:
    """In a `Key`'s condition, a column of the later row."""
    return pl.col(f"{name}_later")


def host_stem() -> pl.Expr:
    """Equal for all spellings of a host, and for some other hosts."""
    return pl.col("host").str.splitn(".", 2).struct[0].str.to_lowercase()


@dataclass(frozen=True)
class Terms:
    """How one import bears on those before it."""

    number: int
    scope: str  # its kind of file and its source, within which ids and the whole truth hold
    at: datetime  # when it was true
    whole: Span | None = None  # the span in which it is the whole truth of its scope. Otherwise it updates its own rows
    on_conflict: OnConflict | None = None


class Key:
    """A later row takes the place of the earlier ones that have the same `columns`, and with which it meets `where`.

    If there is a `doubt`, the two may as well be different records. That is a conflict, which the user must settle.
    """

    def __init__(self, *columns: str, where: pl.Expr = ALWAYS, doubt: Doubt | None = None) -> None:
        self.columns, self.where, self.doubt = columns, where, doubt


@dataclass(frozen=True, eq=False)
class Kind:
    name: str  # as stored
    noun: str
    schema: Mapping[str, pl.DataType]  # a record may also have metadata
    order: tuple[str, ...]  # the columns that sort records, and tell nearly all apart
    keys: Sequence[Key]  # in the order in which they are tried
    # Adds what the keys need to a frame of earlier and later rows. A column named `_...` is not kept.
    keyed: Callable[[pl.DataFrame, Terms], pl.DataFrame] = lambda rows, _: rows
    shown: Callable[[pl.DataFrame], pl.DataFrame] = lambda rows: rows  # what readers see of the resolved rows
    notes: Mapping[str, pl.DataType] = field(default_factory=dict)  # of its own
    reach: Sequence[pl.Expr] = ()  # an import can bear only on rows with which it shares one of these, if any is named
    inherits: bool = False  # what a later row leaves out is kept
    time: str | None = None  # the column that a wrong time zone shifts
    alike: tuple[str, ...] = ()  # and those that it does not
    end: str | None = None  # the column in which an empty cell says that there is no end yet
    outlasts: pl.Expr = field(default_factory=lambda: NEVER)  # which rows keep their past when they are taken back
    by_time: bool = False  # its imports count in the order of `Terms.at`, and not of their numbers

    def empty(self) -> pl.DataFrame:
        return pl.DataFrame(schema={**self.schema, **NOTES, **self.notes})
