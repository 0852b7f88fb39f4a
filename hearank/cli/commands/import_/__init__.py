from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hearank.cli.commands.import_ import topology
from hearank.cli.options import TIME, Parsed, format_option, open_store, read_settings, stacked, store_path
from hearank.cli.output import show, show_frame
from hearank.cli.table_options import (
    FILE,
    dry_run_option,
    export_options,
    source_options,
    table_options,
    timezone_option,
    where_option,
)
from hearank.core import EARLIEST, LATEST, InputError, count_of

if TYPE_CHECKING:
    import polars as pl

    from hearank.sources.tables import TableOptions
    from hearank.store import Store
    from hearank.store.attempts import JobsReceipt
    from hearank.store.evidence import Receipt

_PREVIEW_ROWS = 10


def _host_name(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise InputError(f"{text!r} is not a host's name.")
    return text.strip()


_simulated_option = click.option(
    "--simulated", is_flag=True, help="Label all that is made from this store as simulated."
)
# What a user may say of a file of failures. The command gets them as keywords, for `Stated`.
_stated_options = stacked(
    click.option("--covers-from", type=TIME, help="The file holds every failure from this UTC time on."),
    click.option("--covers-until", type=TIME, help="And up to this one, such as the time of the export."),
    _simulated_option,
)


@click.group("import", commands=[topology.command])
def command() -> None:
    """Add hosts, GPUs, failures, the network and jobs from files.

    An import is all or nothing, safe to repeat, and can be undone. A file may be packed, and - is standard input.

    \b
    Examples:
      hearank import hosts hosts.csv
      hearank import failures tickets.xlsx
    """


@command.command()
@click.argument("file", type=FILE)
@export_options
@click.option("--alias-from", multiple=True, metavar="COLUMN", help="Hosts' addresses or other names. May be repeated.")
@source_options
@format_option()
def hosts(file: Path, options: "TableOptions", dry_run: bool, output: str, **stated: Any) -> None:
    """Import a table of hosts, a row for each, and another for each time that its hardware was replaced.

    It needs `host`, and may have `in_service_from`, `in_service_until` and `gpus`. Other columns are metadata.

    \b
    Examples:
      hearank import hosts inventory.csv --column host='Asset name'
      hearank import hosts netbox_devices.csv --where 'Role=GPU Server' --dry-run
    """
    from hearank.edits.imports import Stated, import_hosts, preview_hosts

    if dry_run:
        _show_preview(output, preview_hosts(file, options), "host row", stated["replace"])
    else:
        _show_receipt(output, import_hosts(open_store(create=True), read_settings(), file, options, Stated(**stated)))


@command.command()
@click.argument("file", type=FILE)
@export_options
@click.option("--text-from", multiple=True, metavar="COLUMN", help="Find hosts and Xids in its text. May be repeated.")
@click.option("--host-pattern", metavar="REGEX", help="A host's name in that text.  [default: the inventory's names]")
@_stated_options
@source_options
@format_option()
def failures(file: Path, options: "TableOptions", dry_run: bool, output: str, **stated: Any) -> None:
    """Import a table of failures.

    It needs `host` and `start`, and may have `id`, `end` (empty while open), `category`, `xid`, `gpu` and `detail`.

    \b
    Examples:
      hearank import failures tickets.xlsx --column category=Component --timezone Europe/Berlin
      hearank import failures jira.csv --where 'Issue Type=Hardware fault' --text-from Summary --dry-run
    """
    from hearank.edits.imports import Stated, import_failures, preview_failures

    settings = read_settings()
    if dry_run:
        _show_preview(output, preview_failures(_untouched_store(), settings, file, options), "event", stated["replace"])
    else:
        _show_receipt(output, import_failures(open_store(create=True), settings, file, options, Stated(**stated)))


@command.command()
@click.argument("file", type=FILE)
@export_options
@click.option(
    "--host", "only_host", type=Parsed("name", _host_name), help="The host, for rows that name none, as nvidia-smi's."
)
@click.option("--at", type=TIME, help="When the table was taken, for rows with no start.  [default: now]")
@source_options
@format_option()
def gpus(file: Path, options: "TableOptions", dry_run: bool, at: datetime | None, output: str, **stated: Any) -> None:
    """Import a table of GPUs, a row for each card and each host that it has been in.

    It needs `gpu` (a UUID or a serial) and `host`, and may have `slot`, `serial`, `in_service_from` and
    `in_service_until`. The CSV of nvidia-smi is such a table.

    \b
    Examples:
      hearank import gpus cards.xlsx --column gpu='Serial no.'
      nvidia-smi --query-gpu=index,uuid,serial,pci.bus_id --format=csv | hearank import gpus - --host gpu-01
    """
    from hearank.edits.imports import Stated, import_gpus, preview_gpus

    settings = read_settings()
    if dry_run:
        installations = preview_gpus(_untouched_store(), settings, file, options, stated["only_host"], at)
        _show_preview(output, installations, "GPU row", stated["replace"])
    else:
        _show_receipt(output, import_gpus(open_store(create=True), settings, file, options, Stated(**stated), at))


@command.command()
@click.argument("name", type=click.Choice(["infinitehbd", "titan"]))
@click.argument("file", type=FILE)
@format_option()
def trace(name: str, file: Path, output: str) -> None:
    """Import a public failure history, as it was published.

    \b
    Examples:
      hearank import trace infinitehbd fault_trace.json
      hearank import trace titan gc_full.csv
    """
    from hearank.edits.imports import import_trace

    _show_receipt(output, import_trace(open_store(create=True), read_settings(), file, name))


@command.command()
@click.argument("files", type=FILE, nargs=-1, required=True)
@click.option("--host", type=Parsed("name", _host_name), help="The host, for lines that name none, as those of dmesg.")
@click.option(
    "--year", type=click.IntRange(EARLIEST.year, LATEST.year - 1), help="The first line's year, if the log gives none."
)
@timezone_option
@click.option("--boot-time", type=TIME, help="When the host booted, for times in seconds since boot. UTC by default.")
@_stated_options
@format_option()
def log(
    files: tuple[Path, ...],
    host: str | None,
    year: int | None,
    timezone: str,
    boot_time: datetime | None,
    output: str,
    **stated: Any,
) -> None:
    """Import hardware errors from dmesg, journalctl, rsyslog, Loki's exports or NVIDIA's bug reports.

    \b
    Examples:
      journalctl _TRANSPORT=kernel -o json | hearank import log -
      hearank import log kern.log.2.gz kern.log.1 kern.log --year 2025 --timezone Europe/Berlin
    """
    from hearank.edits.imports import Stated, import_logs
    from hearank.sources.logs import LogOptions

    options = LogOptions(host, year, timezone, boot_time)
    _show_receipt(output, import_logs(open_store(create=True), read_settings(), files, options, Stated(**stated)))


@command.command()
@click.argument("file", type=FILE)
@timezone_option
@_stated_options
@source_options
@format_option()
def slurm(file: Path, timezone: str, output: str, **stated: Any) -> None:
    """Import the times that Slurm nodes were down or drained. The policy says which reasons are failures.

    \b
    Example:
      SLURM_TIME_FORMAT=%s sacctmgr -P show event Event=Node Start=2020-01-01 \\
        format=NodeName,TimeStart,TimeEnd,State,User,Reason | hearank import slurm -
    """
    from hearank.edits.imports import Stated, import_slurm

    _show_receipt(output, import_slurm(open_store(create=True), read_settings(), file, timezone, Stated(**stated)))


@command.command()
@click.argument("file", type=FILE)
@table_options
@where_option
@dry_run_option
@_simulated_option
@format_option()
def jobs(file: Path, options: "TableOptions", dry_run: bool, simulated: bool, output: str) -> None:
    """Import finished jobs, from sacct or a table with a row for each attempt. No user's name or command is kept.

    A table needs `job`, `hosts` (a hostlist), `start`, `end` and `state`, and may have `failed_host` and `gpus`.
    Before Slurm 23.02, leave FailedNode out.

    \b
    Example:
      SLURM_TIME_FORMAT=%s sacct -a -X -D -P -S 2025-01-01 -E now \\
        -o Cluster,JobIDRaw,Start,End,State,NodeList,AllocTRES,FailedNode | hearank import jobs -
    """
    from hearank.edits.imports import import_jobs
    from hearank.sources.slurm.jobs import read_jobs

    if dry_run:
        _show_preview(output, read_jobs(file, options), "attempt", replacing=False)
    else:
        _show_receipt(output, import_jobs(open_store(create=True), read_settings(), file, options, simulated=simulated))


@command.command()
@click.argument("file", type=FILE)
@click.option(
    "--higher-is", type=click.Choice(["healthier", "riskier"]), required=True, help="What a higher score means."
)
@table_options
@format_option()
def health(file: Path, higher_is: str, options: "TableOptions", output: str) -> None:
    """Import a site's own health score, to compare with the rankers.

    The table needs `host`, `time` and `score`. A score replaces any earlier one for its host and time.

    \b
    Example:
      hearank import health scores.csv --higher-is healthier
    """
    from hearank.edits.imports import import_site_scores

    receipt = import_site_scores(open_store(create=True), file, options, higher_is_healthier=higher_is == "healthier")
    if output == "table":
        is_new = receipt.import_id is not None and not receipt.repeated
        undo = f" To take this back: hearank import undo {receipt.import_id}" if is_new else ""
        click.echo(f"Imported {count_of(receipt.scores, 'score')} ({receipt.new_scores:,} new or changed).{undo}")
    else:
        show(output, [asdict(receipt)], {}, document=asdict(receipt))


@command.command("list")
@format_option()
def list_(output: str) -> None:
    """List the imports, with the numbers that `undo` takes."""
    from hearank.store.evidence import list_imports

    show_frame(output, list_imports(open_store()), "Nothing has been imported.")


@command.command()
@click.argument("number", type=click.IntRange(1, 2**62))
def undo(number: int) -> None:
    """Take an import back. What it had replaced returns, and rows that another import also gave stay.

    \b
    Example:
      hearank import undo 3
    """
    from hearank.store.evidence import undo_import

    undo_import(open_store(), number)
    click.echo(f"Import {number} is undone. The next `hearank train` and `hearank rank` will do without it.")


def _untouched_store() -> "Store | None":
    """The store, if there is one. Opening it would migrate an older one."""
    from hearank.store.directory import DATABASE, Store

    return Store(store_path().absolute()) if (store_path() / DATABASE).exists() else None


def _show_preview(output: str, rows: "pl.DataFrame", noun: str, replacing: bool) -> None:
    """A table has the first rows and the columns in use. JSON and CSV have all."""
    first = rows.head(_PREVIEW_ROWS) if output == "table" else rows
    columns = {cells.name: "" for cells in first if output != "table" or cells.count()}
    note = f"Dry run: nothing was stored. The file gives {count_of(rows.height, noun)}."
    unseen = "It does not show what --replace would take away. The import says that, and `import undo` restores it."
    show(output, first.to_dicts(), columns, notes=[note, unseen] if replacing else [note])


def _show_receipt(output: str, receipt: "Receipt | JobsReceipt") -> None:
    if output != "table":
        show(output, [asdict(receipt)], {}, document=asdict(receipt))
    elif receipt.import_id is None:
        click.echo("There was nothing to import.")
    elif receipt.repeated:
        click.echo(f"Nothing changed: import {receipt.import_id} gave the very same rows.")
    else:
        click.echo(f"Imported {_counts(receipt)}To take this back: hearank import undo {receipt.import_id}")


def _counts(receipt: "Receipt | JobsReceipt") -> str:
    from hearank.store.attempts import JobsReceipt

    if isinstance(receipt, JobsReceipt):
        given = f"{count_of(receipt.attempts, 'job attempt')} ({receipt.new_attempts:,} new)"
        return f"{given}, of which {receipt.killed:,} ended in a node's failure. "
    kinds = (
        ("host row", receipt.spells, receipt.new_spells),
        ("event", receipt.events, receipt.new_events),
        ("GPU row", receipt.cards, receipt.new_cards),
    )
    counts = " and ".join(f"{count_of(given, noun)} ({new:,} new)" for noun, given, new in kinds if given)
    effects = (
        ("Replaced {}. ", receipt.replaced_events, "earlier event"),
        ("Changed {}. ", receipt.changed_spells, "earlier host row"),
        ("{} left service. ", receipt.removed_hosts, "host"),
    )
    revised = "".join(sentence.format(count_of(count, noun)) for sentence, count, noun in effects if count)
    return f"{counts or 'a span with no event'}. {revised}"
