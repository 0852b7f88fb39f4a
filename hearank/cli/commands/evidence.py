from datetime import datetime
from pathlib import Path

import click

from hearank.cli.options import as_of_option, open_store, read_settings
from hearank.core import count_of, printable


@click.command("evidence")
@click.argument("gpu")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, allow_dash=True),
    required=True,
    help="The text file to write, or - to print it.",
)
@as_of_option
def command(gpu: str, out: str, as_of: datetime | None) -> None:
    """Write one card's record for its vendor. GPU is a UUID or a serial.

    \b
    Example:
      hearank evidence 1650123456789 --out 1650123456789.txt
    """
    from hearank.queries.evidence import gather_evidence, write_evidence
    from hearank.report.evidence import render_evidence

    if out == "-":
        click.echo(render_evidence(gather_evidence(open_store(), read_settings(), gpu, as_of)), nl=False)
        return
    evidence = write_evidence(open_store(), read_settings(), gpu, Path(out), as_of)
    met = "meets a" if any(action.action == "return" for action in evidence.actions) else "meets no"
    summary = f"{count_of(evidence.incidents.height, 'incident')}, and {met} criterion for an RMA"
    click.echo(printable(f"Wrote {out}. {evidence.gpu} has {summary}."))
