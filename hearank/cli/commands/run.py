from datetime import datetime
from functools import partial

import click

from hearank.cli.options import as_of_option, open_store, read_settings, show_progress
from hearank.cli.outcomes import show_new_list
from hearank.core import now


@click.command("run")
@as_of_option
@click.option("--url", help="The Prometheus to ingest from, in place of the configured ones.")
@click.option("-v", "--verbose", is_flag=True, help="Show progress even when not on a terminal.")
@click.option("--format", "output", type=click.Choice(["table", "json", "csv"]), help="Print a summary of the list.")
def command(as_of: datetime | None, url: str | None, verbose: bool, output: str | None) -> None:
    """Do the night's work once: ingest, train if due, rank, publish.

    Away from a terminal it prints only warnings and errors, as cron wants. If a step fails, as when Prometheus is
    down, it still ranks from the store, and exits with 1. So it does if a sync was due and the list is held.

    \b
    Examples:
      hearank run --url http://localhost:9090
      hearank run --config /etc/hearank/hearank.toml --store /var/lib/hearank
    """
    import sys

    from hearank.tasks.nightly import run_nightly

    if not verbose and not sys.stderr.isatty():
        show_progress(False)
    settings = read_settings()
    ingests = bool(url) or settings.has_sources
    if ingests:
        settings.servers(url)  # a mistaken address should not leave an empty store behind
    run = partial(run_nightly, open_store(create=ingests), settings, as_of or now(), url)
    if output:
        show_new_list(output, run)
    else:
        run()
