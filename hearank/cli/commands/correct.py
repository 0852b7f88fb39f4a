from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from hearank.cli.options import (
    TIME,
    author_option,
    format_option,
    open_store,
    read_conditions,
    read_settings,
    reason_option,
    stacked,
    undo_reason_option,
)
from hearank.cli.output import show_frame
from hearank.core import count_of, format_time, now, printable, some_of

if TYPE_CHECKING:
    from hearank.edits.swaps import RecordedSwap
    from hearank.store.corrections import RangeKind


_range_options = stacked(
    click.option("--from", "start", type=TIME, help="The failures that started at this UTC time or later."),
    click.option("--to", "end", type=TIME, help="And before this one."),
    click.option("--where", metavar="FIELD=VALUE", multiple=True, help="Only on hosts with this metadata. Repeatable."),
    click.option("--category", help="Only those of this category."),
    reason_option,
    author_option,
)


@click.group("correct")
def command() -> None:
    """Dismiss false incidents, record a repair, a swap or a burn-in, or overrule an outage. Each can be undone.

    \b
    Examples:
      hearank correct dismiss gpu-07 --at '2025-03-04 04:02' --reason 'Fault injection test'
      hearank correct repair gpu-07 --reason 'Riser replaced'
    """


@command.command()
@click.argument("host", required=False)
@click.option("--at", type=TIME, help="The start of HOST's incident as `incidents` shows it, or a time in it.")
@_range_options
def dismiss(host: str | None, at: datetime | None, reason: str, author: str | None, **chosen: Any) -> None:
    """Stop counting one incident, or all the failures of a time, a group or a category.

    --where picks its hosts once, by the metadata that they had in that span of time.

    \b
    Examples:
      hearank correct dismiss gpu-07 --at '2025-03-04 04:02' --reason 'Fault injection test'
      hearank correct dismiss --from 2025-03-04 --to 2025-03-06 --where rack=r13 --reason 'Burn-in'
      hearank correct dismiss --category fan --reason 'A faulty sensor'
    """
    from hearank.edits.corrections import dismiss_incident

    if host and at and not any(chosen.values()):
        made = dismiss_incident(open_store(), read_settings(), host, at, reason, author)
        click.echo(f"Dismissed{'' if made.new else ' already'}. To take this back: hearank correct undo {made.number}")
    elif at or not any(chosen.values()):
        raise click.UsageError("Give either HOST with --at, or some of --from, --to, --where and --category.")
    else:
        _correct_range("dismissal", "Dismissed {}.", reason, author, host=host, **chosen)


@command.command()
@_range_options
def outage(**chosen: Any) -> None:
    """Say that failures had one cause. They still cost time, but count against no host.

    \b
    Example:
      hearank correct outage --from '2025-03-04 02:00' --to '2025-03-04 09:00' --reason 'Rolling update'
    """
    _correct_range("outage", "Marked {} as an outage.", **chosen)


@command.command("not-outage")
@_range_options
def not_outage(**chosen: Any) -> None:
    """Say that failures were the hosts' own, though they came together.

    \b
    Example:
      hearank correct not-outage --from 2025-03-04 --to 2025-03-05 --where lot=2447 --reason 'Bad memory'
    """
    _correct_range("not-outage", "Marked {} as no outage, so they count against their hosts.", **chosen)


def _correct_range(
    kind: "RangeKind", done: str, reason: str, author: str | None, where: tuple[str, ...], **chosen: Any
) -> None:
    from hearank.edits.corrections import Range, correct_range

    if kind != "dismissal" and not (chosen["start"] and chosen["end"]):
        raise click.UsageError("Give the time with --from and --to.")
    number, covered = correct_range(
        open_store(), read_settings(), kind, Range(where=read_conditions(where), **chosen), reason, author
    )
    what = f"{count_of(covered.height, 'failure')} of {count_of(covered['host'].n_unique(), 'host')}"
    first, last = (f"{time:%Y-%m-%d %H:%M}" for time in covered["start"].sort().gather([0, -1]))
    click.echo(
        f"{done.format(what)} They date from {first} to {last}. To take this back: hearank correct undo {number}"
    )


@command.command()
@click.argument("host")
@click.option("--at", type=TIME, help="When the host was fit for work again.  [default: now]")
@reason_option
@author_option
def repair(host: str, at: datetime | None, reason: str, author: str | None) -> None:
    """End a host's open failures and slowdowns, so that it is up again. They still count.

    A fault that monitoring still sees stands until its readings show it mended.

    \b
    Example:
      hearank correct repair gpu-07 --reason 'Riser replaced'
    """
    from hearank.edits.corrections import record_repair

    at = at or now()
    number = record_repair(open_store(), read_settings(), host, at, reason, author)
    click.echo(f"Recorded a repair at {format_time(at)}. To take this back: hearank correct undo {number}")


@command.command()
@click.argument("host")
@click.option("--gpu", "old", help="What came out: a slot's index or PCI address, a UUID or a serial.")
@click.option("--all", "whole", is_flag=True, help="All of the host's GPUs came out, as with a new baseboard.")
@click.option("--new", help="The UUID or serial of the card that went in, if it is known.")
@click.option("--at", type=TIME, help="When it was swapped.  [default: now]")
@reason_option
@author_option
def swap(
    host: str, old: str | None, whole: bool, new: str | None, at: datetime | None, reason: str, author: str | None
) -> None:
    """Say that a GPU was replaced. Its record leaves with it, and the host's open failures end.

    \b
    Examples:
      hearank correct swap gpu-07 --gpu 3 --new 1650123456789 --reason 'RMA 4471'
      hearank correct swap gpu-07 --all --reason 'New baseboard'
    """
    from hearank.edits.swaps import record_swap

    if bool(old and old.strip()) == whole or (whole and new):
        raise click.UsageError("Give either --gpu, or --all without --new. `hearank import gpus` names many new cards.")
    at = at or now()
    done = record_swap(open_store(), read_settings(), host, old, new, at, reason, author)
    told = f"Recorded a swap at {format_time(at)}. {_what_left(done)}"
    click.echo(printable(f"{told} To take this back: hearank correct undo {done.number}"))


def _what_left(swap: "RecordedSwap") -> str:
    if swap.maybe.height:
        cards = [
            f"{serial or gpu} at {slot or 'no known slot'}"
            for gpu, serial, slot in swap.maybe["gpu", "serial", "slot"].rows()
        ]
        return (
            f"No source says which card had that index, so {swap.host} still has {some_of(cards, 8)}. "
            "If the one that left is among them, undo this and give --gpu its serial or UUID."
        )
    if swap.left.is_empty():
        return f"No source says which card left {swap.host}."
    if swap.left.height > 1:
        return f"{swap.left.height} cards left {swap.host}: {some_of(swap.left['gpu'].to_list(), 16)}."
    gpu, serial, slot = swap.left.select("gpu", "serial", "slot").row(0)
    card = gpu if serial in (None, gpu) else f"{gpu} (serial {serial})"
    return f"Card {card} left {swap.host}{f', slot {slot}' if slot else ''}."


@command.command("burn-in")
@click.argument("host")
@click.option("--at", type=TIME, help="When the host passed it.  [default: now]")
@reason_option
@author_option
def burn_in(host: str, at: datetime | None, reason: str, author: str | None) -> None:
    """Say that a host passed a burn-in once it was back, which ends its probation. Its failures still count.

    \b
    Example:
      hearank correct burn-in gpu-07 --reason 'dcgmi diag -r 4, and 6 h of all-reduce'
    """
    from hearank.edits.corrections import record_burn_in

    at = at or now()
    number = record_burn_in(open_store(), read_settings(), host, at, reason, author)
    click.echo(f"Recorded a burn-in passed at {format_time(at)}. To take this back: hearank correct undo {number}")


@command.command("list")
@click.option("--undone", is_flag=True, help="Those that were taken back, and by whom.")
@format_option()
def list_(undone: bool, output: str) -> None:
    """List the corrections, with the numbers that `undo` takes."""
    from hearank.domain.actions import SAID_KINDS
    from hearank.store.corrections import read_corrections, read_undoings

    rows = read_undoings(open_store()) if undone else read_corrections(open_store()).drop("members")
    if output == "table" and "action" in rows:
        rows = rows.with_columns(rows["action"].replace(SAID_KINDS))
    show_frame(output, rows, "No correction was undone." if undone else "There are no corrections.")


@command.command()
@click.argument("number", type=click.IntRange(1, 2**62))
@undo_reason_option
@author_option
def undo(number: int, reason: str | None, author: str | None) -> None:
    """Take a correction back.

    \b
    Example:
      hearank correct undo 2
    """
    from hearank.edits.corrections import undo_correction

    undo_correction(open_store(), read_settings(), number, reason or "", author)
    click.echo(f"Correction {number} is undone.")
