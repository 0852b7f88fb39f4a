"""Laying text out in a given width. Rich's tables would take minutes over a fleet's rows, and cut names in two."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, zip_longest
from typing import TextIO

_GAP, _TIGHT_GAP = 3, 2
_NARROWEST_PROSE = 26
_WIDEST_FIGURE = 12
_NARROWEST_TERMINAL = 20
_ROWS_ON_A_SCREEN = 40
_UNDER_A_ROW = " " * 4


@dataclass
class Column:
    heading: str
    cells: Sequence[str]
    is_numeric: bool = False

    @cached_property
    def widest_cell(self) -> int:
        return max(map(width_of, self.cells))

    @cached_property
    def is_prose(self) -> bool:
        """Only prose is wrapped. A name, a time or a figure stays whole."""
        return not self.is_numeric and self.widest_cell > _NARROWEST_PROSE and any(" " in cell for cell in self.cells)

    @property
    def natural(self) -> int:
        return max(self.widest_cell, width_of(self.heading))

    @property
    def least(self) -> int:
        return max([_NARROWEST_PROSE if self.is_prose else self.widest_cell, *map(width_of, self.heading.split())])


def terminal_width(stream: TextIO) -> int | None:
    """`COLUMNS` if it is set, as `watch` does for its pipe. Otherwise, a pipe or a file has no width."""
    with suppress(OSError, ValueError):
        asked = os.environ.get("COLUMNS", "")
        width = (int(asked) if asked.isdecimal() else 0) or os.get_terminal_size(stream.fileno()).columns
        return max(width, _NARROWEST_TERMINAL) if width else None
    return None


def fit(text: str, stream: TextIO) -> str:
    """Wrapped for that stream's terminal. A long path or hostlist is left whole, so that it can be copied."""
    width = terminal_width(stream)
    return "\n".join(part for line in text.split("\n") for part in wrap(line, width, cut=False)) if width else text


def table_lines(columns: Sequence[Column], width: int | None, rule: str) -> Iterator[str]:
    """With no `width`, each row is one line.

    To fit one, prose and headings are wrapped. Where that is not enough, some columns go under each row instead.
    """
    widths = [column.natural for column in columns]
    if width is None or _span(widths, _GAP) <= width:
        return _lines(columns, widths, _GAP, rule)
    kept = [column for column in columns if column.widest_cell] or list(columns[:1])
    if len(kept[0].cells) == 1 and len(kept) > 1 and not any(column.is_prose for column in kept):
        return _record_lines(kept, width)
    under: list[Column] = []
    while len(kept) > 1 and _span([column.least for column in kept], _TIGHT_GAP) > width:
        # Prose goes first, then long names and times, and each kind from the right.
        under.append(max(kept[:0:-1], key=lambda column: (column.is_prose, column.widest_cell > _WIDEST_FIGURE)))
        kept = [column for column in kept if column is not under[-1]]
    under = [column for column in columns if any(column is one for one in under)]
    if under and len(kept) > 1 and len(kept[0].cells) <= _ROWS_ON_A_SCREEN and all(one.is_numeric for one in under):
        # Figures are compared down a column, so they get a second table.
        return chain(table_lines(kept, width, rule), [""], table_lines([kept[0], *under], width, rule))
    return _lines(kept, _widths(kept, width), _TIGHT_GAP, rule, under, width)


def wrap(text: str, width: int, *, cut: bool = True) -> list[str]:
    """At spaces. A word that is wider than a line is `cut`, or else sticks out. An indented text hangs by two more."""
    if width_of(text) <= width:
        return [text]
    indent = len(text) - len(text.lstrip(" "))
    hanging, lines = " " * min(indent and indent + 2, width // 3), []
    while width_of(text) > width:
        fitting = width
        while fitting > 1 and width_of(text[:fitting]) > width:  # some characters take two cells
            fitting -= 1
        space = text.rfind(" ", len(hanging) + 1, fitting + 1)
        end = space if space > 0 else fitting if cut else f"{text} ".find(" ", fitting)
        lines.append(text[:end].rstrip(" "))
        text = hanging + text[end:].lstrip(" ")
    return [*lines, text] if text.strip() else lines


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _span(widths: Sequence[int], gap: int) -> int:
    return sum(widths) + gap * (len(widths) - 1)


def _widths(columns: Sequence[Column], width: int) -> list[int]:
    """Prose shares the room that is left, and headings get what it does not need."""
    widths = [min(column.least, width) for column in columns]
    for is_prose in (True, False):
        wanting = [place for place, column in enumerate(columns) if column.is_prose == is_prose]
        wanting.sort(key=lambda place: columns[place].natural - widths[place])
        for done, place in enumerate(wanting):
            share = (width - _span(widths, _TIGHT_GAP)) // (len(wanting) - done)
            widths[place] = min(columns[place].natural, widths[place] + share)
    return widths


def _lines(
    columns: Sequence[Column], widths: Sequence[int], gap: int, rule: str, under: Sequence[Column] = (), room: int = 0
) -> Iterator[str]:
    def line(cells: Sequence[str]) -> str:
        pads = (" " * (width - width_of(cell)) for cell, width in zip(cells, widths, strict=True))
        padded = zip(columns, cells, pads, strict=True)
        return (" " * gap).join([pad + cell if one.is_numeric else cell + pad for one, cell, pad in padded]).rstrip()

    def row_lines(cells: Sequence[str]) -> Iterator[str]:
        return map(line, zip_longest(*map(wrap, cells, widths), fillvalue=""))

    yield from row_lines([column.heading for column in columns])
    yield rule * _span(widths, gap)
    for place, cells in enumerate(zip(*(column.cells for column in columns), strict=True)):
        yield from row_lines(cells)
        if said := [f"{column.heading}: {column.cells[place]}" for column in under if column.cells[place]]:
            yield from wrap(_UNDER_A_ROW + "; ".join(said), room)


def _record_lines(columns: Sequence[Column], width: int) -> Iterator[str]:
    """One row reads better from top to bottom."""
    margin = max(width_of(column.heading) for column in columns) + _TIGHT_GAP
    for column in columns:
        for place, line in enumerate(wrap(column.cells[0], max(width - margin, 1))):
            heading = "" if place else column.heading
            yield heading + " " * (margin - width_of(heading)) + line
