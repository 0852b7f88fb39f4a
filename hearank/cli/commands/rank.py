from datetime import datetime

import click

from hearank.cli.options import as_of_option, format_option, open_store, read_settings
from hearank.cli.outcomes import show_new_list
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
    published = str(published_directory(store, settings))
    show_new_list(output, lambda: rank(store, settings, as_of or now()), published=published)
