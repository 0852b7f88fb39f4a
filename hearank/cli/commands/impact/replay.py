from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hearank.cli import impact_options as shared
from hearank.cli.impact_options import GPUS, number
from hearank.cli.options import TIME, format_option, open_store
from hearank.cli.output import show, show_table
from hearank.cli.terms import glosses
from hearank.cli.views import simulated_label
from hearank.core import DAY, count_of

if TYPE_CHECKING:
    from hearank.advice.replay import Replay
    from hearank.settings import Settings
    from hearank.settings.impact import JobProfile

_DAYS = click.IntRange(1, 3650)


@click.command("replay")
@click.option("--gpus", type=GPUS, help="The job's size.")
@click.option("--share", type=number(1e-6, 1), help="Or its share of the available hosts.  [default: 0.5]")
@click.option("--from", "start", type=TIME, help="When the first job starts.  [default: halfway through the record]")
@click.option("--to", "end", type=TIME, help="When the last may start.  [default: as late as the record allows]")
@click.option(
    "--job-days", type=_DAYS, default=7, show_default=True, help="Each job is placed anew, and runs this long."
)
@click.option("--retrain-days", type=_DAYS, default=28, show_default=True, help="Days between trainings of the ranker.")
@click.option("--ranker", help="The ranker that places the jobs.  [default: default]")
@click.option(
    "--scores", type=click.Path(path_type=Path), metavar="FILE", help="Reuse the scores that `backtest --scores` wrote."
)
@shared.job_options
@shared.seed_option
@format_option()
def command(
    gpus: int | None,
    share: float | None,
    job_days: int,
    scores: Path | None,
    settings: "Settings",
    job: "JobProfile",
    output: str,
    **options: Any,
) -> None:
    """Run jobs through the recorded failures, to see what placing them by the rankings would have saved.

    Each job is placed by what was known when it started, and beside it by failure counts and at random.

    \b
    Examples:
      hearank impact replay --share 0.5 --restart 15m
      hearank impact replay --scores scores.parquet --gpus 1024
    """
    from hearank.queries.replay import replay_store

    if gpus is not None:
        shared.refuse_options("with --gpus", ["share"])
    job = job.of_size(gpus, share)
    if scores:
        shared.refuse_options("with --scores", ["retrain_days"])
    replay = replay_store(open_store(), settings, job, job_days * DAY, scores_file=scores, **options)
    if output == "table":
        _show_tables(replay)
    else:
        document = replay.document()
        show(output, document["placements"], {}, document=document)


def _show_tables(replay: "Replay") -> None:
    title = (
        f"{simulated_label(replay.simulated)}{count_of(replay.jobs, 'job')} "
        f"of {count_of(replay.gpus, 'GPU')}, {replay.start.date()} to {replay.end.date()}"
    )
    columns = {"placement": "", "stops": ",.1f", "predicted_stops": ",.1f"}
    columns |= dict.fromkeys(["tor", "predicted_tor", "tor_at_observed_rate"], ".4f")
    show_table([vars(row) for row in replay.placements], columns, title=title, notes=["", *glosses(*columns), ""])
    money = f"{replay.currency} saved a month"
    savings = [vars(row) | {money: row.monthly_saving} for row in replay.placements if row.placement != "random"]
    over_count = replay.placements[0].monthly_saving_over_count
    lead = f"Against placing by failure count, {replay.ranker} saved {over_count:,.0f} {replay.currency} a month."
    against = {"random placement": replay.placements[0].monthly_saving, "failure count": over_count}
    unsure = " and ".join(name for name, saving in against.items() if saving.low is not None and not saving.side_of(0))
    doubt = [f"Against {unsure}, the interval includes zero, so no saving is shown."] if unsure else []
    notes = ["", lead, *doubt, *replay.notes]
    columns = {"placement": "", "fewer_stops": ".0%", money: ",.0f"}
    show_table(savings, columns, title="Against random placement, with 95% intervals", notes=notes)
