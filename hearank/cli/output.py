"""Printing results as a table, JSON or CSV."""

import json
import sys
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from hearank.core import csv_text, format_time, printable

if TYPE_CHECKING:
    import polars as pl

Row = Mapping[str, Any]
_MAX_WRAPPED_ROWS = 100  # rich is slow to lay out more


def show(
    output: str,
    rows: Sequence[Row],
    columns: Mapping[str, str],
    *,
    document: Any = None,
    title: str = "",
    notes: Sequence[str] = (),
) -> None:
    """Print a result in the format asked for.

    `columns` maps the keys that the table shows to format specs, such as ".1%". CSV has every key, unrounded.
    JSON is `document`, or else the rows. The title and notes are for the table alone.
    """
    if output == "json":
        show_json(list(rows) if document is None else document)
    elif output == "csv":
        click.echo(csv_text(rows, list(rows[0] if rows else columns)), nl=False)
    else:
        show_table(rows, columns, title=title, notes=notes)


def show_frame(output: str, frame: "pl.DataFrame", if_empty: str) -> None:
    show(output, frame.to_dicts(), dict.fromkeys(frame.columns, ""), notes=[] if frame.height else [if_empty])


def show_json(document: Any) -> None:
    click.echo(json.dumps(document, indent=2, default=format_time, allow_nan=False))


def show_table(rows: Sequence[Row], columns: Mapping[str, str], *, title: str = "", notes: Sequence[str] = ()) -> None:
    headings = [printable(key.replace("_", " ")) for key in columns]
    numeric = [any(isinstance(row.get(key), int | float) for row in rows) for key in columns]
    cells = [[_cell(row.get(key), spec) for key, spec in columns.items()] for row in rows]
    if title:
        click.secho(printable(title), bold=True)
    if rows:
        # In a pipe or a log, a row stays on one line.
        wrap = sys.stdout.isatty() and len(rows) <= _MAX_WRAPPED_ROWS
        (_show_wrapped if wrap else _show_aligned)(headings, numeric, cells)
    for note in notes:
        click.echo(printable(note))


def _show_wrapped(headings: list[str], numeric: list[bool], cells: list[list[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading, right in zip(headings, numeric, strict=True):
        table.add_column(heading, justify="right" if right else "left", overflow="fold")
    for row in cells:
        table.add_row(*row)
    Console(markup=False, highlight=False, emoji=False).print(table)


def _show_aligned(headings: list[str], numeric: list[bool], cells: list[list[str]]) -> None:
    widths = [max(map(_width, column)) for column in zip(headings, *cells, strict=True)]

    def line(row: list[str]) -> str:
        pads = (" " * (width - _width(text)) for text, width in zip(row, widths, strict=True))
        padded = (pad + text if right else text + pad for text, pad, right in zip(row, pads, numeric, strict=True))
        return "   ".join(padded).rstrip()

    rule = ("─" if "utf" in (sys.stdout.encoding or "").lower() else "-") * (sum(widths) + 3 * (len(widths) - 1))
    click.echo("\n".join([line(headings), rule, *map(line, cells)]))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _cell(value: Any, spec: str) -> str:
    if value is None:
        return ""
    if isinstance(value, datetime):
        return f"{value:{spec or '%Y-%m-%d %H:%M'}}"
    if isinstance(value, list | tuple):
        return printable(", ".join(map(str, value)))
    return printable(value if isinstance(value, str) else format(value, spec))
