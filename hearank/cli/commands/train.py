from datetime import datetime

import click

from hearank.cli.commands.models import show_model
from hearank.cli.options import as_of_option, format_option, open_store, read_settings
from hearank.core import now


@click.command("train")
@as_of_option
@click.option(
    "--ranker", metavar="NAME", help="Such as default, mlp, lightgbm, cox or count.  [default: training.ranker]"
)
@format_option()
def command(as_of: datetime | None, ranker: str | None, output: str) -> None:
    """Fit a model, and serve it unless a rival beats it.

    The rivals are prior, decayed-count, count and the recipe in service. If one is clearly better on past dates, at
    the top of the list, in AUC or in calibration, it is served instead.

    \b
    Examples:
      hearank train
      hearank train --as-of 2025-01-15 --ranker lightgbm
    """
    from hearank.jobs.training import train

    show_model(train(open_store(), read_settings(), as_of or now(), ranker), output)
