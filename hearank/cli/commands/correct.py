from datetime import datetime

import click

from hearank.cli.options import TIME, Parsed, format_option, open_store, read_settings
from hearank.cli.output import show_frame
from hearank.core import InputError, format_time, now, printable


def _parse_reason(text: str) -> str:
    if not text.strip():
        raise InputError("Say why, for whoever looks at this host next.")
    return printable(text.encode(errors="replace").decode()).strip()


reason_option = click.option("--reason", type=Parsed("text", _parse_reason), required=True, help="Why, for the record.")


@click.group("correct")
def command() -> None:
    """Dismiss a false incident, or record a repair. The evidence stays, so either can be undone.

    \b
    Examples:
      hearank correct dismiss gpu-07 --at '2025-03-04 04:02' --reason 'Fault injection test'
      hearank correct repair gpu-07 --reason 'Riser replaced'
    """


@command.command()
@click.argument("host")
@click.option("--at", type=TIME, required=True, help="The incident's start as `incidents` shows it, or a time in it.")
@reason_option
def dismiss(host: str, at: datetime, reason: str) -> None:
    """Stop counting an incident.

    \b
    Example:
      hearank correct dismiss gpu-07 --at '2025-03-04 04:02' --reason 'Fault injection test'
    """
    from hearank.jobs.incidents import dismiss_incident

    number = dismiss_incident(open_store(), read_settings(), host, at, reason)
    click.echo(f"Dismissed. To take this back: hearank correct undo {number}")


@command.command()
@click.argument("host")
@click.option("--at", type=TIME, help="When the host was fit for work again.  [default: now]")
@reason_option
def repair(host: str, at: datetime | None, reason: str) -> None:
    """End a host's open failures, so that it is ranked again. They still count.

    \b
    Example:
      hearank correct repair gpu-07 --reason 'Riser replaced'
    """
    from hearank.jobs.incidents import record_repair

    at = at or now()
    number = record_repair(open_store(), read_settings(), host, at, reason)
    click.echo(f"Recorded a repair at {format_time(at)}. To take this back: hearank correct undo {number}")


@command.command("list")
@format_option()
def list_(output: str) -> None:
    """List the corrections, with the numbers that `undo` takes."""
    from hearank.store.corrections import read_corrections

    show_frame(output, read_corrections(open_store()), "There are no corrections.")


@command.command()
@click.argument("number", type=click.IntRange(1, 2**62))
def undo(number: int) -> None:
    """Take a correction back.

    \b
    Example:
      hearank correct undo 2
    """
    from hearank.store.corrections import remove_correction

    remove_correction(open_store(), number)
    click.echo(f"Correction {number} is undone.")
