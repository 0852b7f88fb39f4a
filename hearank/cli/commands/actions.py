import math
from datetime import datetime

import click

from hearank.cli.options import author_option, format_option, open_store, present_option, read_settings, reason_option
from hearank.cli.output import show, show_verbatim
from hearank.cli.views import simulated_label
from hearank.core import count_of, format_time, printable, report
from hearank.core.results import as_document


@click.group("actions", invoke_without_command=True)
@present_option
@click.option(
    "--budget",
    type=click.FloatRange(0, 10**9),
    metavar="HOURS",
    help="Spend up to this many host-hours on the burn-ins that pay best, at most 72 a host.",
)
@format_option()
@click.pass_context
def command(context: click.Context, as_of: datetime | None, budget: float | None, output: str) -> None:
    """List what to RMA, replace, inspect, reboot, reset and burn in. It is advice: hearank does none of it.

    \b
    Examples:
      hearank actions
      hearank actions --budget 48 --format json
      hearank actions done 3f9c21aa --reason 'Reset at 09:10'
    """
    if context.invoked_subcommand:
        return
    from hearank.queries.actions import list_actions

    if budget is not None and math.isnan(budget):
        raise click.BadParameter("give a number of hours.", param_hint="--budget")
    work = list_actions(open_store(), read_settings(), as_of, None if budget is None else int(budget))
    label, count = simulated_label(work.simulated), count_of(len(work.actions), "action")
    title = f"{label}{count} as of {work.as_of:%Y-%m-%d %H:%M} UTC"
    notes = [""] if work.actions else []
    if burn_ins := [action for action in work.actions if action.hours]:
        hours, saved = (sum(getattr(one, name) for one in burn_ins) for name in ("hours", "hours_saved"))
        notes.append(f"The burn-ins take {hours:,} host-hours, and are expected to save jobs {saved:,.1f}.")
    rows = [as_document(action) | ({"action": action.task} if output == "table" else {}) for action in work.actions]
    show(output, rows, dict.fromkeys(("id", "action", "host", "slot", "gpu", "why"), ""), title=title, notes=notes)
    if rows and output == "table":
        # An action of another time may not be open now.
        rest = f"ID --reason TEXT{f' --as-of {format_time(as_of)}' if as_of else ''}"
        show_verbatim(["Answer one with:", *(f"  hearank actions {answer} {rest}" for answer in ("done", "decline"))])
    report(*work.diagnostics)  # also with JSON, which is the rows alone


@command.command()
@click.argument("action_id", metavar="ID")
@present_option
@reason_option
@author_option
def done(action_id: str, as_of: datetime | None, reason: str, author: str | None) -> None:
    """Say that an action was carried out. It stays away until there is new evidence.

    \b
    Example:
      hearank actions done 3f9c21aa --reason 'Reset at 09:10'
    """
    _answer(action_id, as_of, reason, author, done=True)


@command.command()
@click.argument("action_id", metavar="ID")
@present_option
@reason_option
@author_option
def decline(action_id: str, as_of: datetime | None, reason: str, author: str | None) -> None:
    """Say that an action will not be carried out. It stays away until there is new evidence.

    \b
    Example:
      hearank actions decline 3f9c21aa --reason 'The host retires next week'
    """
    _answer(action_id, as_of, reason, author, done=False)


def _answer(action_id: str, as_of: datetime | None, reason: str, author: str | None, *, done: bool) -> None:
    from hearank.edits.answers import answer_action

    if (group := click.get_current_context().parent) and not as_of:
        as_of = group.params["as_of"]
    made, action, what = answer_action(
        open_store(), read_settings(), action_id, done=done, reason=reason, author=author, as_of=as_of
    )
    verb = ("Done" if done else "Declined") + ("" if made.new else " already")
    click.echo(printable(f"{verb}: {what}. To take this back: hearank correct undo {made.number}"))
    if done and action in ("return", "replace"):
        click.echo("Unless a source will show the new card, record it with `hearank correct swap`.")
