import click

from hearank.cli.options import common_options, format_option, open_store, read_settings
from hearank.cli.output import show


@click.command("incidents")
@click.option("--host", help="Only this host's incidents.")
@format_option()
@common_options
def command(host: str | None, output: str) -> None:
    """List failures, merged into incidents."""
    from hearank.incidents.merging import merge_incidents
    from hearank.jobs.history import load_history

    incidents = merge_incidents(load_history(open_store(), read_settings()).failures)
    if host:
        incidents = incidents.filter(host=host)
    show(output, incidents.to_dicts(), dict.fromkeys(["host", "start", "end", "category", "xids", "gpus"], ""))
