"""What a reader asks of a table, and what it gets."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal

import polars as pl

from hearank.core import InputError, did_you_mean, some_of
from hearank.domain.placeholders import real_name, without_blanks

MAX_ROWS = 5_000_000
MAX_COLUMNS = 1000
MAX_CELLS = 40_000_000

_ZONE = re.compile(
    r"(?i)[\W_](?P<zone>(?:utc|gmt)(?: ?[+-][0-9]{1,2}(?::?[0-9]{2})?)?"
    r"|(?:africa|america|asia|australia|europe|pacific)/[\w/-]+)\W*$"
)


DateOrder = Literal["day-first", "month-first"]


@dataclass(frozen=True)
class TableOptions:
    """What a file cannot say about itself."""

    columns: Mapping[str, str] = field(default_factory=dict)  # a column of the layout, and its heading in the file
    timezone: str = "UTC"  # of the times that name none
    date_order: DateOrder | None = None
    encoding: str | None = None
    sheet: str | None = None
    where: Sequence[str] = ()  # conditions that a row must meet
    host_from: str | None = None  # a template with headings in braces
    text_from: Sequence[str] = ()  # headings of the text that names hosts and Xids
    host_pattern: str | None = None  # of a host's name in that text
    alias_from: Sequence[str] = ()  # headings of a host's other names


@dataclass(frozen=True)
class Layout:
    """The columns that a reader knows."""

    required: Sequence[str]
    optional: Sequence[str] = ()
    synonyms: Mapping[str, Sequence[str]] = field(default_factory=dict)  # tried where no heading is the name itself
    ranked: Sequence[str] = ()  # columns that a file may well offer twice: the earliest synonym is taken
    last_resorts: Mapping[str, Sequence[Sequence[str]]] = field(default_factory=dict)  # tried in turn, after those
    repeatable: Sequence[str] = ()  # columns whose values may be spread under one repeated heading
    headings: Sequence[str] = ()  # that the file must have besides, since options name them
    takes_back: bool = False  # a row that the conditions leave out says something too, so they may leave out all

    @property
    def names(self) -> list[str]:
        return [*self.required, *self.optional]

    def check(self, mapping: Mapping[str, str]) -> None:
        for name in mapping:
            if name not in self.names:
                raise InputError(
                    f"--column names '{name}', which this kind of table lacks.{did_you_mean(name, self.names)} "
                    f"Its columns are: {', '.join(self.names)}."
                )

    def candidates(self, headings: Sequence[str], mapping: Mapping[str, str]) -> dict[str, list[int]]:
        """For each known column that is there, the positions of the headings that could be it."""
        keys = [_key(heading) for heading in headings]
        mapped = {_key(heading) for heading in mapping.values()}
        found = {}
        for name in self.names:
            choices = [name], self.synonyms.get(name, ()), *self.last_resorts.get(name, ())
            unmapped = ({_key(other) for other in others} - mapped for others in choices)
            for wanted in [{_key(mapping[name])}] if name in mapping else unmapped:
                if positions := [position for position, key in enumerate(keys) if key in wanted]:
                    if name in self.ranked and len(positions) > 1:
                        order = [_key(other) for other in (mapping.get(name, name), *self.synonyms[name])]
                        positions = [min(positions, key=lambda position: order.index(keys[position]))]
                    found[name] = positions
                    break
        return found


@dataclass(frozen=True)
class Table:
    """Trimmed text, in which an empty cell is null."""

    name: str  # of the file, for messages
    rows: pl.Series  # the number of each row, as a spreadsheet would show it
    columns: dict[str, pl.Series]  # those of the layout that the file has, each named as the file heads it
    extra: list[pl.Series]  # all the others
    options: TableOptions
    read: int = 0  # rows of data, however many have been left out since
    unfiltered: "Table | None" = None  # as it was before `options.where`, if the layout `takes_back`
    unmet: str | None = None  # why they left no row, if they did

    def text(self, column: str) -> pl.Series:
        """A column in which `n/a` is null too, as is any placeholder for a host. One that is missing is all null."""
        if column not in self.columns:
            return pl.Series(column, dtype=pl.String).extend_constant(None, self.rows.len())
        return (real_name if column == "host" else without_blanks)(self.columns[column])

    def headed(self, heading: str) -> list[pl.Series]:
        """The columns under one of the file's own headings."""
        columns = [*self.columns.values(), *self.extra]
        headings = [cells.name for cells in columns]
        if not (positions := find_heading(heading, headings)):
            raise InputError(
                f"{self.name} has no column {heading!r}.{did_you_mean(heading, headings)} "
                f"Its headings are: {some_of([repr(name[:40]) for name in dict.fromkeys(headings)], 30)}."
            )
        return [columns[at].alias(headings[at].lstrip("^")) for at in positions]  # Polars takes ^x$ for a pattern

    def joined(self, headings: Sequence[str]) -> pl.Series:
        return join_cells([cells for heading in headings for cells in self.headed(heading)])

    def tally(self) -> str:
        used = self.rows.n_unique()
        return f"Of {self.read:,} in all, used {used:,} and skipped {self.read - used:,}."

    def with_column(self, column: str, cells: pl.Series) -> "Table":
        return replace(self, columns=self.columns | {column: cells})

    def only(self, wanted: pl.Series) -> "Table":
        return self.take(wanted.arg_true())

    def take(self, positions: pl.Series) -> "Table":
        columns = {name: cells[positions] for name, cells in self.columns.items()}
        extra = [cells[positions] for cells in self.extra]
        return replace(self, rows=self.rows[positions], columns=columns, extra=extra)

    def refuse(self, column: str, wrong: pl.Series, problem: str) -> None:
        """If any row is `wrong`, raise an error that shows the first, and goes on with `problem`."""
        if (positions := wrong.arg_true()).is_empty():
            return
        first, cells = positions[0], self.columns[column]
        value = "an empty cell" if cells[first] is None else repr(cells[first][:80])
        more = f" (and {positions.len() - 1:,} more)" if positions.len() > 1 else ""
        raise InputError(f"{self.name}, row {self.rows[first]}{more}, column {cells.name!r}: {value} {problem}")


@dataclass(frozen=True)
class Grid:
    """The cells below a header, as a format gave them."""

    headings: list[str]
    columns: list[pl.Series]
    first_row: int
    lines: Sequence[int] | None = None  # the file's own number for each row from the first, if some were peeled off

    def numbers(self, positions: pl.Series) -> pl.Series:
        rows = positions + self.first_row
        return rows if self.lines is None else pl.Series(self.lines, dtype=rows.dtype).gather(rows - 1)


def check_size(name: str, rows: int, columns: int) -> None:
    sizes = {"columns": (columns, MAX_COLUMNS), "rows": (rows, MAX_ROWS), "cells": (rows * columns, MAX_CELLS)}
    for unit, (size, limit) in sizes.items():
        if size > limit:
            raise InputError(f"{name} is over the limit of {limit:,} {unit}. Import it in parts.")


def join_cells(columns: Sequence[pl.Series], separator: str = ", ") -> pl.Series:
    """Each row's distinct values as one cell, under the first column's heading."""
    if len(columns) == 1:
        return columns[0]
    frame = pl.DataFrame({str(at): without_blanks(cells) for at, cells in enumerate(columns)})
    values = pl.concat_list(pl.all()).list.drop_nulls().list.unique(maintain_order=True)
    return frame.select(values.list.join(separator).replace("", None)).to_series().alias(columns[0].name)


def find_heading(wanted: str, headings: Sequence[str]) -> list[int]:
    """The positions of the very heading, or else of those that differ only in case and punctuation."""
    exact = [at for at, heading in enumerate(headings) if heading == wanted]
    return exact or [at for at, heading in enumerate(headings) if _key(heading) == _key(wanted)]


def heading_zone(heading: str) -> str | None:
    """The time zone that a heading states, as in `Start (UTC)`, `start_utc` or `Opened [UTC+2]`."""
    found = _ZONE.search(unicodedata.normalize("NFKC", heading[:200]))
    return found and found["zone"].replace(" ", "")


@lru_cache(2**12)
def _key(heading: str) -> str:
    """Equal for `in_service_from`, `In Service From`, `inServiceFrom` and `in service from (UTC)`."""
    plain = unicodedata.normalize("NFKC", heading[:200]).casefold()
    return re.sub(r"[\W_]+", "", _ZONE.sub("", plain)) or plain.strip() or "?"
