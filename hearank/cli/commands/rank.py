from datetime import datetime

import click

from hearank.cli.options import as_of_option, format_option, open_store, read_settings
from hearank.cli.output import show
from hearank.core import now


@click.command("rank")
@as_of_option
@format_option()
def command(as_of: datetime | None, output: str) -> None:
    """Score every host in service, and save the list.

    Another list of the same time is kept as a revision beside the first. A doubtful one is held: see `confirm`.

    \b
    Examples:
      hearank rank
      hearank rank --as-of 2025-01-15
    """
    from hearank.tasks.ranking import published_directory, rank

    store, settings = open_store(), read_settings()
    risks = rank(store, settings, as_of or now())
    summary = {
        "as_of": risks.as_of,
        "expires": risks.expires,
        "model": risks.model,
        "ranked": risks.ranked.height,
        "down": risks.down.height,
        "published": str(published_directory(store, settings)),
        "check": risks.check,
    }
    show(output, [summary], dict.fromkeys(summary, ""), document=summary)
