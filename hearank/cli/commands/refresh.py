import logging
from datetime import datetime

import click

from hearank.cli.options import as_of_option, format_option, open_store, read_settings
from hearank.cli.output import show

log = logging.getLogger(__name__)


@click.command("refresh")
@as_of_option
@click.option("--url", help="The Prometheus to pull from, in place of the configured ones.")
@format_option()
def command(as_of: datetime | None, url: str | None, output: str) -> None:
    """Pull new failures, score with the model in service, and replace the current list.

    It never trains, and leaves the daily lists as they are. If a source cannot be read, it still scores from the
    store, and exits with 1. `schedule` does this every minute.

    \b
    Examples:
      hearank refresh
      hearank refresh --url http://localhost:9090
    """
    from hearank.jobs.refresh import Refresher

    risks = Refresher(open_store(), read_settings(), url).refresh(as_of)
    for note in risks.notes:
        log.warning("%s", note)
    summary = {
        "as_of": risks.as_of,
        "expires": risks.expires,
        "model": risks.model,
        "ranked": risks.ranked.height,
        "down": risks.down.height,
        "data_until": risks.data_until,
        "check": risks.check,
    }
    show(output, [summary], dict.fromkeys(summary, ""), document=summary)
