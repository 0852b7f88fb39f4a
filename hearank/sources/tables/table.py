"""What a reader asks of a table, and what it gets."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import polars as pl

from hearank.core import InputError, did_you_mean

MAX_ROWS = 5_000_000
MAX_COLUMNS = 1000
MAX_CELLS = 40_000_000

# How databases, spreadsheets and people write "no value".
_BLANK = r"(?i)^(n/?a|#n/a|<na>|nan|nat|null|none|\\N|\p{Pd}+)$"


@dataclass(frozen=True)
class TableOptions:
    """What a file cannot say about itself."""

    columns: Mapping[str, str] = field(default_factory=dict)  # a column of the layout, and its heading in the file
    timezone: str = "UTC"  # of the times that name none
    date_order: Literal["day-first", "month-first"] | None = None
    encoding: str | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class Layout:
    """The columns that a reader knows."""

    required: Sequence[str]
    optional: Sequence[str] = ()
    synonyms: Mapping[str, Sequence[str]] = field(default_factory=dict)  # tried where no heading is the name itself
    ranked: Sequence[str] = ()  # columns that a file may well offer twice: the earliest synonym is taken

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
            own = {_key(name)} - mapped
            others = {_key(other) for other in self.synonyms.get(name, ())} - mapped
            for wanted in [{_key(mapping[name])}] if name in mapping else [own, others]:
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

    def text(self, column: str) -> pl.Series:
        """A column in which `n/a` and its like are null too. One that the file lacks is all null."""
        if column not in self.columns:
            return pl.Series(column, dtype=pl.String).extend_constant(None, self.rows.len())
        cells = self.columns[column]
        return cells.set(cells.str.contains(_BLANK).fill_null(False), None)

    def only(self, wanted: pl.Series) -> "Table":
        columns = {name: cells.filter(wanted) for name, cells in self.columns.items()}
        extra = [cells.filter(wanted) for cells in self.extra]
        return replace(self, rows=self.rows.filter(wanted), columns=columns, extra=extra)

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


def check_size(name: str, rows: int, columns: int) -> None:
    sizes = {"columns": (columns, MAX_COLUMNS), "rows": (rows, MAX_ROWS), "cells": (rows * columns, MAX_CELLS)}
    for unit, (size, limit) in sizes.items():
        if size > limit:
            raise InputError(f"{name} is over the limit of {limit:,} {unit}. Import it in parts.")


def _key(heading: str) -> str:
    """Equal for `in_service_from`, `In Service From`, `inServiceFrom` and `in service from (UTC)`."""
    plain = unicodedata.normalize("NFKC", heading[:200]).casefold()
    return re.sub(r"[\W_]+", "", re.sub(r"[\W_]utc\W*$", "", plain)) or plain.strip() or "?"
