from typing import TYPE_CHECKING, Any

import click

from hearank.cli import impact_options as shared
from hearank.cli.impact_options import GPUS, HOSTLIST, POSITIVE_SECONDS
from hearank.cli.options import format_option
from hearank.cli.output import show, show_table
from hearank.cli.terms import glosses
from hearank.core import count_of
from hearank.core.times import say_hours, say_time

if TYPE_CHECKING:
    from hearank.advice.ettr import EttrEstimate
    from hearank.queries.impact import RateSource
    from hearank.settings import Settings
    from hearank.settings.impact import JobProfile


@click.command("ettr")
@click.option("--gpus", type=GPUS, help="The job's size.")
@click.option("--hosts", type=HOSTLIST, help="Or its hosts, such as gpu[001-128], each with its own risk.")
@shared.rate_options
@shared.job_options
@click.option("--work", type=POSITIVE_SECONDS, help="The productive time that the job needs, to get its wall time.")
@click.option("--cluster-gpus", type=GPUS, help="A cluster's size, for its useful share when filled with such jobs.")
@click.option(
    "--model",
    type=click.Choice(["exact", "simple", "full"]),
    default="exact",
    show_default=True,
    help="The formula. The other two are approximations, and `full` needs --work.",
)
@format_option()
def command(
    gpus: int | None,
    hosts: list[str] | None,
    source: "RateSource",
    settings: "Settings",
    job: "JobProfile",
    output: str,
    **question: Any,
) -> None:
    """A job's mean time to failure, effective training time ratio (ETTR), best checkpoint interval and cost.

    Unless a rate is stated, it comes from the risks in the newest list.

    \b
    Examples:
      hearank impact ettr --gpus 16000 --failures-per-1000-node-days 6.5 --interval 1h --save 0s --restart 5m
      hearank impact ettr --hosts 'gpu[001-128]' --work 30d
    """
    from hearank.core.results import as_document
    from hearank.queries.impact import ettr_of

    if hosts is None:
        if (gpus := gpus or job.gpus) is None:
            raise click.UsageError("Give the job's size with --gpus, or its hosts with --hosts.")
    else:
        shared.refuse_options("with --hosts", ["gpus", "pool", *(["rates"] if source.rates == "measured" else [])])
        if not hosts:
            raise click.UsageError("--hosts names no host.")
    estimate, rate = ettr_of(settings, job, source, gpus or hosts or [], **question)
    if output == "table":
        _show_estimate(estimate)
    else:
        show(output, [document := as_document(estimate)], {}, document=document)
    shared.exit_if_rate_is_stale(rate, source.as_of)


def _show_estimate(job: "EttrEstimate") -> None:
    def cost(gpu_hours: float | None, money: float | None) -> str:
        if gpu_hours is None or gpu_hours > 1e15:
            return "beyond counting"
        return f"{gpu_hours:,.0f} GPU-hours, {money:,.0f} {job.currency}"

    figures = {
        "MTTF": say_hours(job.mttf_hours),
        "ETTR": f"{job.ettr:.4f}",
        **({"TOR": f"{job.tor:.4f}, as slow hosts hold it to {job.speed:.1%} of its speed"} if job.speed < 1 else {}),
        "Checkpoint interval": say_time(job.interval_seconds),
        "Best interval": f"{say_time(job.best_interval_seconds)}, for an ETTR of {job.ettr_at_best_interval:.4f}",
        "Goodput": f"{job.goodput_gpus:,.0f} GPUs",
        "Cluster goodput": f"{job.cluster_goodput:.1%} of {job.cluster_gpus:,} GPUs",
        "Lost a month": cost(job.monthly_lost_gpu_hours, job.monthly_lost_money),
    }
    if job.work_hours is not None and job.wall_hours is not None:
        figures[f"Wall time for {say_hours(job.work_hours)} of work"] = say_hours(job.wall_hours)
        figures["Lost in that time"] = cost(job.lost_gpu_hours, job.lost_money)
    rows = [{"figure": name, "value": value} for name, value in figures.items()]
    notes = ["", *glosses(*figures), *job.notes]
    show_table(rows, {"figure": "", "value": ""}, title=f"A job of {count_of(job.gpus, 'GPU')}", notes=notes)
