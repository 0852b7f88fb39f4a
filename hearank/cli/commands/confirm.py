import click

from hearank.cli.options import format_option, open_store, read_settings
from hearank.cli.output import show
from hearank.core import now


@click.command("confirm")
@click.option("--reason", default="", help="Why, for the audit record.")
@click.option("--author", help="Who decided.  [default: this user]")
@click.option("--clock", is_flag=True, help="Confirm instead that the clock is right, though tasks ran at later times.")
@format_option()
def command(reason: str, author: str | None, clock: bool, output: str) -> None:
    """Accept the newest list, which was held as doubtful, so that syncs apply it.

    Later lists are then compared with this one. `hearank top` shows why it was held.

    \b
    Example:
      hearank confirm --reason "the new hall came online"
    """
    from hearank.edits.confirming import confirm_clock, confirm_list

    store = open_store()
    if clock:
        confirm_clock(store, reason, author)
        as_of, confirmed, note = now(), True, "Lists from the future are kept, but not used. Run `hearank run`."
    else:
        risks, confirmed = confirm_list(store, read_settings(), reason, author)
        as_of, note = risks.as_of, "The next sync applies it." if confirmed else "The newest list is not held."
    summary = {"as_of": as_of, "confirmed": confirmed}
    show(output, [summary], dict.fromkeys(summary, ""), document=summary, notes=[note])
