from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hearank.cli.options import common_options, format_option, open_store, read_settings
from hearank.cli.output import show
from hearank.cli.table_options import FILE, table_options
from hearank.core.text import count_of

if TYPE_CHECKING:
    from hearank.sources.tables import TableOptions
    from hearank.store.evidence import Receipt


@click.group("import")
@common_options
def command() -> None:
    """Add hosts and failures from files.

    An import is all or nothing, safe to repeat, and can be undone. A file may be gzipped, and - is standard input.

    \b
    Examples:
      hearank import hosts hosts.csv
      hearank import failures tickets.xlsx
    """


@command.command()
@click.argument("file", type=FILE)
@table_options
@format_option()
@common_options
def hosts(file: Path, options: "TableOptions", output: str) -> None:
    """Import a table of hosts, a row for each service spell.

    It needs `host`, and may have `in_service_from`, `in_service_until` and `gpus`. Other columns are metadata.

    \b
    Example:
      hearank import hosts inventory.csv --column host='Asset name'
    """
    from hearank.jobs.imports import import_hosts

    _show_receipt(output, import_hosts(open_store(create=True), read_settings(), file, options))


@command.command()
@click.argument("file", type=FILE)
@table_options
@format_option()
@common_options
def failures(file: Path, options: "TableOptions", output: str) -> None:
    """Import a table of failures.

    It needs `host` and `start`, and may have `end` (empty while open), `category`, `xid`, `gpu` and `detail`.

    \b
    Example:
      hearank import failures tickets.xlsx --column category=Component --timezone Europe/Berlin
    """
    from hearank.jobs.imports import import_failures

    _show_receipt(output, import_failures(open_store(create=True), read_settings(), file, options))


@command.command()
@click.argument("name", type=click.Choice(["infinitehbd", "titan"]))
@click.argument("file", type=FILE)
@format_option()
@common_options
def trace(name: str, file: Path, output: str) -> None:
    """Import a public failure history, as it was published.

    \b
    Examples:
      hearank import trace infinitehbd fault_trace.json
      hearank import trace titan gc_full.csv
    """
    from hearank.jobs.imports import import_trace

    _show_receipt(output, import_trace(open_store(create=True), read_settings(), file, name))


@command.command("list")
@format_option()
@common_options
def list_(output: str) -> None:
    """List the imports, with the numbers that `undo` takes."""
    from hearank.store.evidence import list_imports

    imports = list_imports(open_store())
    notes = ["Nothing has been imported."] if imports.is_empty() else []
    show(output, imports.to_dicts(), dict.fromkeys(imports.columns, ""), notes=notes)


@command.command()
@click.argument("number", type=click.IntRange(1, 2**62))
@common_options
def undo(number: int) -> None:
    """Take an import back. Rows that another import also gave stay.

    \b
    Example:
      hearank import undo 3
    """
    from hearank.store.evidence import undo_import

    undo_import(open_store(), number)
    click.echo(f"Import {number} is undone. The next `hearank train` and `hearank rank` will do without it.")


def _show_receipt(output: str, receipt: "Receipt") -> None:
    if output != "table":
        show(output, [asdict(receipt)], {}, document=asdict(receipt))
    elif receipt.import_id is None:
        click.echo("There was nothing to import.")
    elif receipt.repeated:
        click.echo(f"Nothing changed: import {receipt.import_id} gave the very same rows.")
    else:
        kinds = ("service spell", receipt.spells, receipt.new_spells), ("event", receipt.events, receipt.new_events)
        counts = " and ".join(f"{count_of(given, noun)} ({new:,} new)" for noun, given, new in kinds if given)
        click.echo(f"Imported {counts}. To take this back: hearank import undo {receipt.import_id}")
