from datetime import datetime

import click

from hearank.cli.checks import show_checks
from hearank.cli.options import Exit, as_of_option, format_option, open_store, read_settings, store_path
from hearank.core import now


@click.command("doctor")
@click.option("--url", help="The Prometheus to check.  [default: those configured]")
@as_of_option
@format_option()
def command(url: str | None, as_of: datetime | None, output: str) -> None:
    """Say what is wrong with the sources, the store and the set-up, and how to mend it.

    It exits with 1 if it finds an error, and with 0 if it finds only warnings.

    \b
    Example:
      hearank doctor --url http://prometheus:9090
    """
    from hearank.queries.doctor import diagnose
    from hearank.store import Store

    store = open_store() if Store(store_path()).exists() else None
    found = diagnose(store, read_settings(), as_of or now(), url)
    show_checks(output, found)
    if any(diagnostic.severity == "error" for diagnostic in found):
        click.get_current_context().exit(Exit.FAILED)
