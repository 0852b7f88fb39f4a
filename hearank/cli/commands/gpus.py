from datetime import datetime

import click

from hearank.cli.options import format_option, open_store, present_option, read_settings
from hearank.cli.output import show
from hearank.cli.views import simulated_label
from hearank.core import count_of

_IN_A_TABLE = 20


@click.command("gpus")
@present_option
@click.option("--host", help="Only the cards that are in this host, or host list.")
@click.option(
    "--limit", type=click.IntRange(min=1), help=f"At most this many.  [default: {_IN_A_TABLE} in a table, else all]"
)
@format_option()
def command(as_of: datetime | None, host: str | None, limit: int | None, output: str) -> None:
    """List the GPUs, riskiest first, wherever their incidents happened.

    \b
    Examples:
      hearank gpus
      hearank gpus --host gpu-0042 --format json
    """
    from hearank.domain.risk_list import say_horizon
    from hearank.queries.gpus import NO_CARDS, list_cards

    found = list_cards(open_store(), read_settings(), as_of, host)
    cards = found.cards.head(limit or (_IN_A_TABLE if output == "table" else found.cards.height))
    title = (
        f"{simulated_label(found.simulated)}The {cards.height:,} riskiest of {count_of(found.cards.height, 'GPU')} "
        f"as of {found.as_of:%Y-%m-%d %H:%M} UTC"
    )
    notes = [
        "",
        f"Probability of a failure of that card within {say_horizon(found.horizon_days)}, by model {found.model}.",
        "Shared incidents named several cards, and count against the host.",
    ]
    columns = dict.fromkeys(("gpu", "serial", "host", "slot"), "") | {"probability": ".2%"}
    columns |= dict.fromkeys(("incidents", "shared_incidents", "last_failure"), "")
    if cards.is_empty():
        title, notes = "", [str(NO_CARDS)]
    elif not cards["serial"].count():
        del columns["serial"]
    show(output, cards.to_dicts(), columns, title=title, notes=notes)
