from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hearank.cli import impact_options as shared
from hearank.cli.impact_options import GPUS, number
from hearank.cli.options import TIME, common_options, format_option, open_store
from hearank.cli.output import show, show_table
from hearank.cli.views import simulated_label
from hearank.core.text import count_of
from hearank.core.times import DAY

if TYPE_CHECKING:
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
@click.option("--scores", type=click.Path(path_type=Path), metavar="FILE", help="Reuse those of `backtest --scores`.")
@shared.job_options
@shared.seed_option
@format_option()
@common_options
def command(
    gpus: int | None,
    share: float | None,
    start: datetime | None,
    end: datetime | None,
    job_days: int,
    retrain_days: int,
    ranker: str | None,
    scores: Path | None,
    settings: "Settings",
    job: "JobProfile",
    seed: int,
    output: str,
) -> None:
    """Run jobs through the recorded failures, to see what placing them by the rankings would have saved.

    Each job is placed by what was known when it started, and beside it by failure counts and at random.

    \b
    Examples:
      hearank impact replay --share 0.5 --restart 15m
      hearank impact replay --scores scores.parquet --gpus 1024
    """
    from hearank.jobs.replay import replay_store

    if gpus is not None:
        shared.refuse_options("with --gpus", ["share"])
        job = job.model_copy(update={"gpus": gpus})
    elif share is not None:
        job = job.model_copy(update={"gpus": None, "share": share})
    if scores:
        shared.refuse_options("with --scores", ["retrain_days"])
    report = replay_store(
        open_store(),
        settings,
        job,
        job_days * DAY,
        start=start,
        end=end,
        ranker=ranker,
        retrain_days=retrain_days,
        scores_file=scores,
        seed=seed,
    )
    if output == "table":
        _show_report(report)
    else:
        show(output, report["placements"], {}, document=report)


def _show_report(report: dict[str, Any]) -> None:
    def with_interval(row: dict[str, Any], name: str, spec: str) -> str:
        if row[name] is None:
            return ""
        low, high = row[f"{name}_low"], row[f"{name}_high"]
        return f"{row[name]:{spec}}" + ("" if low is None else f" ({low:{spec}} to {high:{spec}})")

    placements, money = report["placements"], f"{report['currency']} saved a month"
    title = (
        f"{simulated_label(report['simulated'])}{count_of(report['jobs'], 'job')} "
        f"of {count_of(report['gpus'], 'GPU')}, {report['from'].date()} to {report['to'].date()}"
    )
    columns = {"placement": "", "stops": ",.1f", "predicted_stops": ",.1f"}
    columns |= dict.fromkeys(["tor", "predicted_tor", "tor_at_observed_rate"], ".4f")
    show_table(placements, columns, title=title, notes=[""])
    savings = [
        {
            "placement": row["placement"],
            "fewer_stops": with_interval(row, "fewer_stops", ".0%"),
            money: with_interval(row, "monthly_saving", ",.0f"),
        }
        for row in placements
        if row["placement"] != "random"
    ]
    over_count = with_interval(placements[0], "monthly_saving_over_count", ",.0f")
    notes = [
        "",
        f"Against count, {report['ranker']} saved {over_count} {report['currency']} a month.",
        *report["notes"],
    ]
    show_table(
        savings, dict.fromkeys(savings[0], ""), title="Against random placement, with 95% intervals", notes=notes
    )
