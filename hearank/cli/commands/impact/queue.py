from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hearank.cli import impact_options as shared
from hearank.cli.options import TIME, format_option, open_store
from hearank.cli.output import show, show_table
from hearank.cli.views import simulated_label
from hearank.core import count_of

if TYPE_CHECKING:
    from hearank.advice.queue_replay import QueueReplay
    from hearank.settings import Settings
    from hearank.settings.impact import JobProfile

_DAYS = click.IntRange(1, 3650)
_HEADINGS = {"large_job_stops": "stops_of_large_jobs", "gpu_hours_lost": "GPU-hours_lost", "wait_hours": "wait_(h)"}


@click.command("queue")
@click.option(
    "--by",
    "level",
    metavar="LEVEL",
    help="What jobs are packed into, such as rack.  [default: the topology's narrowest]",
)
@click.option("--use", type=shared.number(0.05, 0.98), default=0.9, show_default=True, help="How busy the fleet is.")
@click.option("--steer-small/--no-steer-small", default=True, help="Small jobs take the riskiest hosts, or any.")
@click.option("--from", "start", type=TIME, help="When the queue opens.  [default: halfway through the record]")
@click.option("--to", "end", type=TIME, help="When the last list is made.  [default: as late as the record allows]")
@click.option("--step-days", type=_DAYS, default=7, show_default=True, help="Days between lists.")
@click.option("--retrain-days", type=_DAYS, default=28, show_default=True, help="Days between trainings of the ranker.")
@click.option("--ranker", help="The ranker that places the jobs.  [default: default]")
@click.option(
    "--scores", type=click.Path(path_type=Path), metavar="FILE", help="Reuse the scores that `backtest --scores` wrote."
)
@click.option("--draws", type=click.IntRange(1, 100), default=3, show_default=True, help="Sets of jobs to average.")
@shared.job_options
@shared.seed_option
@format_option()
def command(scores: Path | None, settings: "Settings", job: "JobProfile", output: str, **options: Any) -> None:
    """Run a busy queue through the recorded failures, to see what ranking adds to placing by topology.

    The jobs are made up, of six sizes. Each gets the fewest domains that the free hosts allow.

    \b
    Examples:
      hearank impact queue --by rack
      hearank impact queue --scores scores.parquet --use 0.7 --no-steer-small
    """
    from hearank.queries.replay import replay_store_queue

    shared.refuse_options("for a queue, which makes its own waits", ["queue", "wait_for_repair"])
    shared.refuse_options("for a queue", ["slow_recovery", "recovery_speed", "price"])
    if scores:
        shared.refuse_options("with --scores", ["step_days", "retrain_days"])
    replay = replay_store_queue(open_store(), settings, job, scores_file=scores, **options)
    if output == "table":
        _show_tables(replay)
    else:
        document = replay.document()
        show(output, document["policies"], {}, document=document)


def _show_tables(replay: "QueueReplay") -> None:
    title = (
        f"{simulated_label(replay.simulated)}{count_of(replay.jobs, 'made-up job')} on {replay.hosts:,} hosts, "
        f"{replay.start.date()} to {replay.end.date()}, with 95% intervals"
    )
    spanned, (topology, count, ranker) = f"{replay.level}_span", replay.policies
    rows = [
        {"policy": row.policy, spanned: row.large_job_domains, "use": row.use} | _headed(row.figures)
        for row in replay.policies
    ]
    columns = {"policy": ""} | dict(zip(_HEADINGS.values(), (",.0f", ",.0f", ".1f"), strict=True))
    show_table(rows, columns | {spanned: ".1f", "use": ".0%"}, title=title, notes=[""])
    changes = [
        {"change": f"{row.policy} against {other.policy}"} | _headed(change)
        for row, other, change in (
            (count, topology, count.against_topology),
            (ranker, topology, ranker.against_topology),
            (ranker, count, ranker.against_count),
        )
    ]
    note = (
        f"Large jobs have {count_of(replay.large_from_hosts, 'host')} or more. "
        "The span is how many domains one of them is spread over. "
        f"Figures are the means of {count_of(replay.draws, 'set')} of jobs."
    )
    show_table(changes, {"change": ""} | dict.fromkeys(_HEADINGS.values(), "+z.0%"), notes=["", note])


def _headed(figures: dict[str, Any]) -> dict[str, Any]:
    return {heading: figures[name] for name, heading in _HEADINGS.items()}
