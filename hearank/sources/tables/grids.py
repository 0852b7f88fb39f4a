"""Finding the header among rows of cells, and turning the rows below it into columns."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from hearank.sources.tables.table import MAX_COLUMNS, Grid, Layout, check_size, find_heading

HEADER_WITHIN = 50  # rows
_BATCH = 2000
COLOUR = r"\x1b\[[0-9;]*m"
# Lines that hold no data.
REMARK = r"^(```|#+( |$)|[#=*-]{3}.*[#=*-]{3}$)"
RULE = r"^[ |+:\u2502-\u254f\u2551-\u257f]*[-=\u2500\u2501\u2550][-=:+| \u2500-\u257f]{2,}$"
FOOTER = r"^\([0-9]+ rows?( affected)?\)$|^[0-9]+ rows? (in set|selected)"

Row = Sequence[str | None]


@dataclass(frozen=True, order=True)
class Fit:
    """How well a row would do as the header. The best is the greatest."""

    complete: bool = False
    known: int = 0
    width: int = 0


def find_header(rows: Iterable[Row], layout: Layout, mapping: Mapping[str, str]) -> tuple[Fit, int]:
    """The best of the first rows, and its position. Titles and export details above it name fewer known columns."""
    best = Fit(), 0
    for position, row in enumerate(itertools.islice(rows, HEADER_WITHIN)):
        if (fit := fit_of(row, layout, mapping)) > best[0]:
            best = fit, position
    return best


def fit_of(row: Row, layout: Layout, mapping: Mapping[str, str]) -> Fit:
    cells = [cell[:200] for cell in row[:MAX_COLUMNS] if cell and cell.strip()]
    known = layout.candidates(cells, mapping)
    named = [bool(find_heading(heading, cells)) for heading in layout.headings]
    return Fit(all(name in known for name in layout.required) and all(named), len(known) + sum(named), len(cells))


def to_grid(name: str, rows: Iterator[Row], header_at: int) -> Grid:
    headings = [cell or "" for cell in next(itertools.islice(rows, header_at, None), [])]
    check_size(name, 0, len(headings))
    columns = to_columns(name, rows, len(headings))
    return Grid(headings + [""] * (len(columns) - len(headings)), columns, header_at + 2)


def to_columns(name: str, rows: Iterator[Row], width: int = 0) -> list[pl.Series]:
    """Rows may differ in length. They are taken a batch at a time, so few cells are ever Python objects."""
    batches, height = [pl.DataFrame(schema={str(position): pl.String for position in range(width)})], 0
    while batch := list(itertools.islice(_within_width(name, rows), _BATCH)):
        height, width = height + len(batch), max(width, *map(len, batch))
        check_size(name, height, width)
        columns = list(itertools.zip_longest(*batch)) or [(None,) * len(batch)]
        batches.append(pl.DataFrame([pl.Series(str(at), cells, pl.String) for at, cells in enumerate(columns)]))
    return pl.concat(batches, how="diagonal", rechunk=True).get_columns()


def _within_width(name: str, rows: Iterator[Row]) -> Iterator[Row]:
    for row in rows:
        if len(row) > MAX_COLUMNS:
            check_size(name, 0, len(row))
        yield row
