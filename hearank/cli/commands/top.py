from datetime import datetime

import click

from hearank.cli.options import TIME, common_options, format_option, open_store
from hearank.cli.output import show_json
from hearank.cli.views import exit_if_stale, show_hosts


@click.command("top")
@click.option(
    "--percent", type=click.FloatRange(0, 100, min_open=True), default=5, show_default=True, help="Rounded up."
)
@click.option("--as-of", type=TIME, help="Show the list that stood at this UTC time.  [default: the newest]")
@format_option("hostlist")
@common_options
def command(percent: float, as_of: datetime | None, output: str) -> None:
    """Show the riskiest hosts.

    \b
    Examples:
      hearank top
      sbatch --exclude="$(hearank top --format hostlist)" job.sh
    """
    from hearank.core.hostlist import fold_hostlist
    from hearank.publish.exports import list_csv, list_document
    from hearank.store.lists import latest_list

    risks = latest_list(open_store(), as_of)
    top = risks.top(percent)
    if output == "table":
        show_hosts(risks, top, risks.down)
    elif output == "json":
        show_json(list_document(risks, top, risks.down))
    elif output == "csv":
        click.echo(list_csv(risks, top, risks.down.clear()), nl=False)
    else:
        click.echo(fold_hostlist(top["host"]))
    exit_if_stale(risks.as_of, risks.expires, as_of)
