from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from hearank.cli.commands.import_ import topology
from hearank.cli.commands.import_.receipts import show_receipt, store_for
from hearank.cli.options import TIME, Parsed, format_option, open_store, read_settings, stacked
from hearank.cli.output import show_frame
from hearank.cli.table_options import (
    FILE,
    conflict_option,
    date_order_option,
    dry_run_option,
    export_options,
    source_options,
    table_options,
    timezone_option,
    where_option,
)
from hearank.core import EARLIEST, LATEST

if TYPE_CHECKING:
    from hearank.sources.tables import TableOptions


def _host_name(text: str) -> str:
    from hearank.domain.placeholders import one_host

    return one_host(text)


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
def hosts(file: Path, options: "TableOptions", output: str, **stated: Any) -> None:
    """Import a table of hosts, a row for each, and another for each time that its hardware was replaced.

    It needs `host`, and may have `in_service_from`, `in_service_until` and `gpus`. Other columns are metadata.

    \b
    Examples:
      hearank import hosts inventory.csv --column host='Asset name'
      hearank import hosts netbox_devices.csv --where 'Role=GPU Server' --dry-run
    """
    from hearank.edits.imports import Stated, import_hosts

    show_receipt(output, import_hosts(store_for(stated), read_settings(), file, options, Stated(**stated)))


@command.command()
@click.argument("file", type=FILE)
@export_options
@click.option("--text-from", multiple=True, metavar="COLUMN", help="Find hosts and Xids in its text. May be repeated.")
@click.option("--host-pattern", metavar="REGEX", help="A host's name in that text.  [default: the inventory's names]")
@_stated_options
@source_options
@format_option()
def failures(file: Path, options: "TableOptions", output: str, **stated: Any) -> None:
    """Import a table of failures.

    It needs `host` and `start`, and may have `id`, `end` (empty while open), `category`, `xid`, `gpu` and `detail`.

    \b
    Examples:
      hearank import failures tickets.xlsx --column category=Component --timezone Europe/Berlin
      hearank import failures jira.csv --where 'Issue Type=Hardware fault' --text-from Summary --dry-run
    """
    from hearank.edits.imports import Stated, import_failures

    settings = read_settings()
    show_receipt(output, import_failures(store_for(stated), settings, file, options, Stated(**stated)))


@command.command()
@click.argument("file", type=FILE)
@export_options
@click.option(
    "--host", "only_host", type=Parsed("name", _host_name), help="The host, for rows that name none, as nvidia-smi's."
)
@click.option("--at", type=TIME, help="When the table was taken, for rows with no start.  [default: now]")
@source_options
@format_option()
def gpus(file: Path, options: "TableOptions", at: datetime | None, output: str, **stated: Any) -> None:
    """Import a table of GPUs, a row for each card and each host that it has been in.

    It needs `gpu` (a UUID or a serial) and `host`, and may have `slot`, `serial`, `in_service_from` and
    `in_service_until`. nvidia-smi's CSV, -L or -q will do, from one host or through pdsh or clush.

    \b
    Examples:
      hearank import gpus cards.xlsx --column gpu='Serial no.'
      nvidia-smi --query-gpu=index,uuid,serial,pci.bus_id --format=csv | hearank import gpus - --host gpu-01
    """
    from hearank.edits.imports import Stated, import_gpus

    settings = read_settings()
    show_receipt(output, import_gpus(store_for(stated), settings, file, options, Stated(**stated), at))


@command.command()
@click.argument("name", type=click.Choice(["infinitehbd", "titan"]))
@click.argument("file", type=FILE)
@dry_run_option
@format_option()
def trace(name: str, file: Path, output: str, **stated: Any) -> None:
    """Import a public failure history, as it was published.

    \b
    Examples:
      hearank import trace infinitehbd fault_trace.json
      hearank import trace titan gc_full.csv
    """
    from hearank.edits.imports import Stated, import_trace

    show_receipt(output, import_trace(store_for(stated), read_settings(), file, name, Stated(**stated)))


@command.command()
@click.argument("files", type=FILE, nargs=-1, required=True)
@click.option("--host", type=Parsed("name", _host_name), help="The host, for lines that name none, as those of dmesg.")
@click.option(
    "--year", type=click.IntRange(EARLIEST.year, LATEST.year - 1), help="The first line's year, if the log gives none."
)
@timezone_option
@date_order_option
@click.option("--boot-time", type=TIME, help="When the host booted, for times in seconds since boot. UTC by default.")
@click.option(
    "--unfiltered", is_flag=True, help="No line of this `dmesg -H` was removed, so its minutes can be trusted."
)
@_stated_options
@conflict_option
@dry_run_option
@format_option()
def log(
    files: tuple[Path, ...],
    host: str | None,
    year: int | None,
    timezone: str,
    date_order: Literal["day-first", "month-first"] | None,
    boot_time: datetime | None,
    unfiltered: bool,
    output: str,
    **stated: Any,
) -> None:
    """Import hardware errors from kernel logs, the fabric manager's log or a BMC's list of events.

    It reads the output of dmesg, journalctl, rsyslog, Loki, Grafana, nvidia-bug-report.sh and ipmitool.

    \b
    Examples:
      journalctl _TRANSPORT=kernel -o json | hearank import log -
      hearank import log kern.log.2.gz kern.log.1 kern.log --year 2025 --timezone Europe/Berlin
      pdsh -w 'gpu-[01-64]' ipmitool sel elist 2>&1 | hearank import log -
    """
    from hearank.edits.imports import Stated, import_logs
    from hearank.sources.logs import LogOptions

    options = LogOptions(host, year, timezone, boot_time, date_order, unfiltered)
    show_receipt(output, import_logs(store_for(stated), read_settings(), files, options, Stated(**stated)))


@command.command()
@click.argument("file", type=FILE)
@timezone_option
@_stated_options
@source_options
@conflict_option
@dry_run_option
@format_option()
def slurm(file: Path, timezone: str, output: str, **stated: Any) -> None:
    """Import the times that Slurm nodes were down or drained. The policy says which reasons are failures.

    \b
    Example:
      SLURM_TIME_FORMAT=%s sacctmgr -P show event Event=Node Start=2020-01-01 \\
        format=NodeName,TimeStart,TimeEnd,State,User,Reason | hearank import slurm -
    """
    from hearank.edits.imports import Stated, import_slurm

    show_receipt(output, import_slurm(store_for(stated), read_settings(), file, timezone, Stated(**stated)))


@command.command()
@click.argument("file", type=FILE)
@table_options
@where_option
@source_options
@conflict_option
@dry_run_option
@_simulated_option
@format_option()
def jobs(file: Path, options: "TableOptions", output: str, **stated: Any) -> None:
    """Import finished jobs, from sacct or a table with a row for each attempt. Users and jobs' names are hashed.

    A table needs `job`, `hosts` (a hostlist), `start`, `end` and `state`, and may have `failed_host`, `gpus`,
    `user` and `name`. Before Slurm 23.02, leave FailedNode out.

    \b
    Example:
      SLURM_TIME_FORMAT=%s sacct -a -X -D -P -S 2025-01-01 -E now --delimiter="|$RANDOM$RANDOM$$|" \\
        -o Cluster,JobID,JobIDRaw,Start,End,State,NodeList,AllocTRES,FailedNode,User,JobName | hearank import jobs -
    """
    from hearank.edits.imports import Stated, import_jobs

    show_receipt(output, import_jobs(store_for(stated), read_settings(), file, options, Stated(**stated)))


@command.command()
@click.argument("file", type=FILE)
@click.option(
    "--higher-is", type=click.Choice(["healthier", "riskier"]), required=True, help="What a higher score means."
)
@table_options
@source_options
@conflict_option
@dry_run_option
@format_option()
def health(file: Path, higher_is: str, options: "TableOptions", output: str, **stated: Any) -> None:
    """Import a site's own health score, to compare with the rankers.

    The table needs `host`, `time` and `score`. A score replaces any earlier one for its host and time.

    \b
    Example:
      hearank import health scores.csv --higher-is healthier
    """
    from hearank.edits.imports import Stated, import_site_scores

    is_health = higher_is == "healthier"
    receipt = import_site_scores(store_for(stated), file, options, Stated(**stated), higher_is_healthier=is_health)
    show_receipt(output, receipt)


@command.command("list")
@format_option()
def list_(output: str) -> None:
    """List the imports, with the numbers that `undo` takes."""
    from hearank.queries.records import imports_table

    imports = imports_table(open_store())
    if output == "table":  # one count, and only the columns in use
        counts = ["events", "spells", "cards", "attempts", "scores", "placed_hosts"]
        imports = imports.with_columns(rows=imports.select(counts).sum_horizontal()).drop(counts)
        in_use = [cells.name for cells in imports if any(cells)]
        imports = imports.select(list(dict.fromkeys(["id", "imported", "origin", "rows", *in_use])))
    show_frame(output, imports, "Nothing has been imported.")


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
