"""Printing results as a table, JSON or CSV."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from hearank.cli.layout import Column, fit, table_lines, terminal_width
from hearank.core import Diagnostic, csv_text, format_time, printable, report

if TYPE_CHECKING:
    import polars as pl

Row = Mapping[str, Any]


def show(
    output: str,
    rows: Sequence[Row],
    columns: Mapping[str, str],
    *,
    document: Any = None,
    title: str = "",
    notes: Sequence[str] = (),
    diagnostics: Iterable[Diagnostic] = (),
) -> None:
    """Print a result in the format asked for.

    `columns` maps the keys that the table shows to format specs, such as ".1%". CSV has every key, unrounded.
    JSON is `document`, or else the rows. The title and notes are for the table alone.
    The diagnostics go to standard error, but for JSON, whose document has them.
    """
    if output == "json":
        show_json(list(rows) if document is None else document)
        return
    if output == "csv":
        click.echo(csv_text(rows, list(rows[0] if rows else columns)), nl=False)
    else:
        show_table(rows, columns, title=title, notes=notes)
    report(*diagnostics)


def show_frame(output: str, frame: "pl.DataFrame", if_empty: str) -> None:
    show(output, frame.to_dicts(), dict.fromkeys(frame.columns, ""), notes=[] if frame.height else [if_empty])


def show_json(document: Any) -> None:
    click.echo(json.dumps(document, indent=2, default=format_time, allow_nan=False))


def show_table(
    rows: Sequence[Row],
    columns: Mapping[str, str],
    *,
    title: str = "",
    notes: Sequence[str] = (),
    width: int | None = None,
) -> None:
    """It fits the terminal. In a pipe or a log, a row stays on one line, unless a `width` is given."""
    if title:
        click.secho(_fitted([title]), bold=True)
    if rows:
        table = [
            Column(
                printable(key.replace("_", " ")),
                [_cell(row.get(key), spec) for row in rows],
                is_numeric=any(isinstance(row.get(key), int | float) for row in rows),
            )
            for key, spec in columns.items()
        ]
        rule = "─" if "utf" in (sys.stdout.encoding or "").lower() else "-"
        click.echo("\n".join(table_lines(table, terminal_width(sys.stdout) or width, rule)))
    show_text(notes)


def show_text(lines: Iterable[str]) -> None:
    """Prose, wrapped for the terminal."""
    if lines := list(lines):
        click.echo(_fitted(lines))


def show_verbatim(lines: Iterable[str]) -> None:
    """What is to be copied into a file or a shell, and so is never wrapped."""
    for line in lines:
        click.echo(printable(line))


def _fitted(lines: Iterable[str]) -> str:
    return fit("\n".join(map(printable, lines)), sys.stdout)


def _cell(value: Any, spec: str) -> str:
    if value is None:
        return ""
    if isinstance(value, datetime):
        return f"{value:{spec or '%Y-%m-%d %H:%M'}}"
    if isinstance(value, list | tuple):
        return printable(", ".join(map(str, value)))
    return printable(value if isinstance(value, str) else format(value, spec))
