"""Printing results as a table, JSON or CSV."""

import json
import sys
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import click

from hearank.core.text import csv_text, printable
from hearank.core.times import format_time

Row = Mapping[str, Any]
_UNWRAPPED_WIDTH = 10_000  # in a pipe or a log, a row stays on one line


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


def show_json(document: Any) -> None:
    click.echo(json.dumps(document, indent=2, default=format_time, allow_nan=False))


def show_table(rows: Sequence[Row], columns: Mapping[str, str], *, title: str = "", notes: Sequence[str] = ()) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    width = None if sys.stdout.isatty() else _UNWRAPPED_WIDTH
    console = Console(width=width, markup=False, highlight=False, emoji=False)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for key in columns:
        numeric = any(isinstance(row.get(key), int | float) for row in rows)
        table.add_column(printable(key.replace("_", " ")), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(_cell(row.get(key), spec) for key, spec in columns.items()))
    if title:
        console.print(printable(title), style="bold")
    if rows:
        console.print(table)
    for note in notes:
        console.print(printable(note))


def _cell(value: Any, spec: str) -> str:
    if value is None:
        return ""
    if isinstance(value, datetime):
        return f"{value:{spec or '%Y-%m-%d %H:%M'}}"
    if isinstance(value, list | tuple):
        return printable(", ".join(map(str, value)))
    return printable(value if isinstance(value, str) else format(value, spec))
