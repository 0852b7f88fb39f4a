import click

from hearank.cli.commands.impact import ettr, jobs, queue, replay, spare, sparing, tor


@click.group("impact", commands=[module.command for module in (tor, ettr, jobs, queue, replay, sparing, spare)])
def command() -> None:
    """Work out what failures cost in training time and money.

    \b
    Examples:
      hearank impact ettr --gpus 16000 --failures-per-1000-node-days 6.5 --interval 1h
      hearank impact replay
    """
