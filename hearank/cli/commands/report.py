from datetime import datetime
from pathlib import Path

import click

from hearank.cli.impact_options import refuse_options
from hearank.cli.options import TIME, open_store, read_settings
from hearank.cli.output import show_json
from hearank.cli.views import exit_if_stale
from hearank.core import printable


@click.command("report")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    default="report.html",
    show_default=True,
    help="The file to write.",
)
@click.option("--week", is_flag=True, help="Print the last seven days in review, for a chat or a ticket.")
@click.option(
    "--format",
    "output",
    type=click.Choice(["markdown", "json"]),
    default="markdown",
    show_default=True,
    help="Of the week.",
)
@click.option("--as-of", type=TIME, help="Report as of this UTC time.  [default: now]")
def command(out: Path, week: bool, output: str, as_of: datetime | None) -> None:
    """Write the page as one HTML file that works offline, or print the week in review.

    \b
    Examples:
      hearank report --out /srv/www/gpu-risk.html
      hearank report --as-of 2025-01-15 --out january.html
      hearank report --week > week.md
    """
    if week:
        refuse_options("with --week, which prints. Redirect it to a file", ["out"])
        _show_week(output, as_of)
        return
    refuse_options("without --week", ["output"])

    from hearank.queries.report import write_report

    risks = write_report(open_store(), read_settings(), out, as_of)
    click.echo(printable(str(out)))
    exit_if_stale(risks.as_of, risks.expires, as_of)


def _show_week(output: str, as_of: datetime | None) -> None:
    from hearank.core.results import as_document
    from hearank.queries.week import review_week

    week = review_week(open_store(), read_settings(), as_of)
    if output == "json":
        show_json(as_document(week))
    else:
        click.echo(week.text, nl=False)
