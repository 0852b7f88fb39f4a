from datetime import datetime, timedelta

import click

from hearank.cli import allocator
from hearank.cli.options import DURATION, as_of_option, format_option, open_store, read_settings
from hearank.cli.outcomes import show_new_list


@click.command("refresh")
@as_of_option
@click.option("--url", help="The Prometheus to pull from, in place of the configured ones.")
@click.option("--every", type=DURATION, help="Go on refreshing at this interval, and when an alert prompts it.")
@click.option("--parent", type=int, hidden=True)  # `schedule` names itself, so that it leaves no process behind
@format_option()
def command(as_of: datetime | None, url: str | None, every: timedelta | None, parent: int | None, output: str) -> None:
    """Pull new failures, score with the model in service, and replace the current list.

    It never trains, and leaves the daily lists as they are. If a source cannot be read, it still scores from the
    store, prints what it made, and exits with 1. `schedule` does this every minute.

    \b
    Examples:
      hearank refresh
      hearank refresh --url http://localhost:9090 --every 1m
    """
    if every:
        allocator.keep_freed_memory(allocator.BETWEEN_REFRESHES)
    from hearank.tasks.live import keep_refreshing
    from hearank.tasks.refresh import Refresher

    if url:
        read_settings().servers(url)  # a mistaken address is refused at once
    if every is not None:
        if as_of or not every:
            raise click.UsageError("--every takes a duration such as 1m, and no --as-of.")
        keep_refreshing(open_store(), read_settings, every, url, parent)
        return
    show_new_list(output, lambda: Refresher(open_store(), read_settings(), url).refresh(as_of))
