"""The options of every command that reads a table."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from hearank.cli.options import Parsed, stacked
from hearank.core import InputError

# Not checked here: the reader says why a file cannot be read, and `-` is standard input.
FILE = click.Path(path_type=Path, readable=False)

timezone_option = click.option(
    "--timezone", default="UTC", show_default=True, metavar="ZONE", help="Of times that name none: a name or an offset."
)


def _parse_mapping(text: str) -> tuple[str, str]:
    name, _, heading = (part.strip() for part in text.partition("="))
    if not name or not heading:
        raise InputError(f"{text!r} is not NAME=HEADING, such as host='Asset name'.")
    return name, heading


_OPTIONS = [
    click.option(
        "--column",
        "columns",
        type=Parsed("name=heading", _parse_mapping),
        multiple=True,
        help="Take a column from under another heading. May be repeated.",
    ),
    timezone_option,
    click.option("--date-order", type=click.Choice(["day-first", "month-first"]), help="For dates like 03/04/2025."),
    click.option("--encoding", metavar="NAME", help="If it is not UTF-8, UTF-16 or Windows-1252."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
]


def table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options, and hand them to the command as one `options: TableOptions`."""

    @functools.wraps(command)
    def gathered(columns: list[tuple[str, str]], **given: Any) -> None:
        from hearank.sources.tables import TableOptions

        chosen = {name: given.pop(name) for name in ("timezone", "date_order", "encoding", "sheet")}
        command(options=TableOptions(dict(columns), **chosen), **given)

    return stacked(*_OPTIONS)(gathered)
