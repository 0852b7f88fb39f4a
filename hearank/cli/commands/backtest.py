from pathlib import Path
from typing import Any

import click

from hearank.cli.options import DURATION, TIME, dask_option, format_option, horizon_option, open_store, read_settings
from hearank.cli.views import show_backtest


@click.command("backtest")
@click.option("--from", "start", type=TIME, help="The first as-of time.  [default: halfway through the record]")
@click.option("--to", "end", type=TIME, help="The last as-of time.  [default: the last whose horizon is on record]")
@click.option("--step", type=DURATION, help="The time between lists, such as 1h or 2d.  [default: 7d]")
@click.option(
    "--retrain-days", type=click.IntRange(1, 36_500), default=91, show_default=True, help="Days between trainings."
)
@click.option(
    "--rankers",
    metavar="A,B",
    help="Names with commas. `count` is always added.  [default: default,mlp,lightgbm,cox,count]",
)
@click.option(
    "--scores", type=click.Path(dir_okay=False, path_type=Path), help="Write every score to this Parquet file."
)
@horizon_option
@dask_option
@format_option()
def command(rankers: str | None, scores: Path | None, dask: str | None, output: str, **dates: Any) -> None:
    """Compare rankers on the past, each knowing only what came before.

    Here `default` stands for whichever ranker training.ranker names.

    \b
    Examples:
      hearank backtest --rankers default,decayed-count
      hearank backtest --from 2024-08-01 --to 2025-03-06 --step 1h --retrain-days 28
    """
    from hearank.core.executors import open_executor
    from hearank.queries.backtest import USUAL_RANKERS, backtest

    store, settings = open_store(), read_settings()
    names = [name.strip() for name in (rankers or "").split(",") if name.strip()] or USUAL_RANKERS
    with open_executor(dask) as executor:
        result = backtest(store, settings, rankers=names, executor=executor, **dates)
    try:
        if scores:
            result.write_scores(scores)  # first, since a closed pipe ends the printing and all that follows it
    finally:
        show_backtest(result, output)
