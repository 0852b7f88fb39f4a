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
    """Train a model, and put it in service unless a rival beats it.

    The rivals are three simple rankers (prior, decayed-count and count) and the settings of the model in service.
    One is used instead if on past dates it was clearly better: at the top of the list, in its order overall, or in
    its probabilities.

    `run` goes back to training.ranker, so set that to keep a ranker that you tried with --ranker.

    \b
    Examples:
      hearank train
      hearank train --as-of 2025-01-15 --ranker lightgbm
    """
    from hearank.tasks.training import train

    show_model(train(open_store(), read_settings(), as_of or now(), ranker), output)
