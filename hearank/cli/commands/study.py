import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hearank.cli.options import TIME, dask_option, format_option, open_store, read_settings
from hearank.cli.output import show, show_table
from hearank.cli.terms import glosses
from hearank.cli.views import simulated_label

if TYPE_CHECKING:
    from hearank.studies.result import Study

log = logging.getLogger(__name__)
NAMES = (
    "concentration",
    "predictability",
    "ablation",
    "horizon",
    "hybrid",
    "losses",
    "cold-start",
    "retraining",
    "probation",
    "repairs",
)
_DAYS = click.IntRange(1, 36_500)


@click.command("study")
@click.argument("name", type=click.Choice(NAMES), metavar="NAME")
@click.option("--from", "start", type=TIME, help="The first time to study.  [default: for most, halfway through]")
@click.option("--to", "end", type=TIME, help="The last time to study.")
@click.option("--step-days", type=_DAYS, help="Days between lists, or between rolling windows.")
@click.option("--retrain-days", type=_DAYS, help="Days between trainings.")
@click.option("--ranker", metavar="NAME", help="The ranker to study.  [default: training.ranker; for losses, mlp]")
@click.option(
    "--figure",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Draw the figure in this .png, .svg or .pdf file.  [default: study-NAME.png]",
)
@dask_option
@format_option()
def command(name: str, figure: Path | None, dask: str | None, output: str, **options: Any) -> None:
    """Answer a question about this fleet. Most are the paper's.

    \b
    NAME is one of:
      concentration   Do failures gather on a few hosts?
      predictability  Does telemetry tell when a host will fail?
      ablation        Which groups of features matter?
      horizon         How far ahead should the list look?
      hybrid          Does telemetry improve the list?
      losses          Does a pairwise or listwise loss rank better?
      cold-start      Where do new hosts rank, and where after a first failure?
      retraining      How fast does a model go stale?
      probation       What does it buy to hold back a host after a repair?
      repairs         How often does a host fail again after each kind of repair?

    A study chooses its dates and steps so as to take minutes even on a large fleet, and says what it chose.

    \b
    Examples:
      hearank study concentration
      hearank study ablation --ranker mlp --from 2025-01-01 --figure ablation.svg
    """
    from hearank.core.executors import open_executor
    from hearank.queries.studies import run_study
    from hearank.studies.figure import check_figure_path

    figure = figure or Path(f"study-{name}.png")
    check_figure_path(figure)
    store, settings = open_store(), read_settings()
    with open_executor(dask) as executor:
        study = run_study(store, settings, name, executor=executor, **options)
    _show_study(name, study, output)
    study.save_figure(figure)
    log.info("The figure is in %s.", figure)


def _show_study(name: str, study: "Study", output: str) -> None:
    if output == "table":
        terms = glosses(study.finding, *(heading for table in study.tables for heading in table.columns))
        show_table([], {}, title=simulated_label(study.simulated) + study.title, notes=[*study.notes, *terms, ""])
        for table in study.tables:
            show_table(table.rows, table.columns, title=table.title, notes=[""])
        show_table([], {}, title=study.finding)
        return
    rows = [{"table": table.title, **row} for table in study.tables for row in table.records()]
    blank = dict.fromkeys(key for row in rows for key in row)
    show(output, [blank | row for row in rows], {}, document={"study": name} | study.document())
