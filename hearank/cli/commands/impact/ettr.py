from typing import TYPE_CHECKING, Any

import click

from hearank.cli import impact_options as shared
from hearank.cli.impact_options import GPUS, HOSTLIST, POSITIVE_SECONDS, RateChoice, say_hours, say_time
from hearank.cli.options import common_options, format_option
from hearank.cli.output import show, show_table
from hearank.core.text import count_of

if TYPE_CHECKING:
    from hearank.settings import Settings
    from hearank.settings.impact import JobProfile


@click.command("ettr")
@click.option("--gpus", type=GPUS, help="The job's size.")
@click.option("--hosts", type=HOSTLIST, help="Or its hosts, such as gpu[001-128], each with its own risk.")
@shared.rate_options
@shared.job_options
@click.option("--work", type=POSITIVE_SECONDS, help="The productive time that the job needs, to get its wall time.")
@click.option("--cluster-gpus", type=GPUS, help="For the goodput of a cluster that is filled with such jobs.")
@click.option("--model", type=click.Choice(["exact", "simple", "full"]), default="exact", show_default=True)
@format_option()
@common_options
def command(
    gpus: int | None,
    hosts: list[str] | None,
    choice: RateChoice,
    settings: "Settings",
    job: "JobProfile",
    work: float | None,
    cluster_gpus: int | None,
    model: str,
    output: str,
) -> None:
    """A job's MTTF, effective training time, best checkpoint interval and cost.

    Unless a rate is stated, it comes from the risks in the newest list.

    \b
    Examples:
      hearank impact ettr --gpus 16000 --failures-per-1000-node-days 6.5 --interval 1h --save 0s --restart 5m
      hearank impact ettr --hosts 'gpu[001-128]' --work 30d
    """
    from hearank.advice.costs import ettr_report

    if hosts is None:
        if (gpus := gpus or job.gpus) is None:
            raise click.UsageError("Give the job's size with --gpus, or its hosts with --hosts.")
        rate = choice.read(settings, job.pool)
    else:
        shared.refuse_options("with --hosts", ["gpus", "pool", *(["rates"] if choice.rates == "measured" else [])])
        if not hosts:
            raise click.UsageError("--hosts names no host.")
        rate = choice.read(settings, hosts=hosts)
        gpus = rate.available_gpus or round(len(hosts) * rate.gpus_per_host)
    recovery, price = shared.read_recovery(settings, job, choice.as_of), settings.impact.gpu_hour_price
    report = ettr_report(rate.of_job(gpus), gpus, recovery, price, model=model, work=work, cluster_gpus=cluster_gpus)
    report |= {"failures_per_1000_node_days": rate.per_1000_days, "currency": settings.impact.currency}
    report["notes"].insert(0, rate.describe())
    if output == "table":
        rows = [{"figure": name, "value": value} for name, value in _figures(report).items()]
        title = f"A job of {count_of(gpus, 'GPU')}"
        show_table(rows, {"figure": "", "value": ""}, title=title, notes=["", *report["notes"]])
    else:
        show(output, [report], {}, document=report)
    choice.exit_if_stale(rate)


def _figures(report: dict[str, Any]) -> dict[str, str]:
    def cost(gpu_hours: float | None, money: float | None) -> str:
        if gpu_hours is None or money is None or gpu_hours > 1e15:
            return "beyond counting"
        return f"{gpu_hours:,.0f} GPU-hours, {money:,.0f} {report['currency']}"

    best = say_time(report["best_interval_seconds"])
    figures = {
        "MTTF": say_hours(report["mttf_hours"]),
        "ETTR": f"{report['ettr']:.4f}",
        "Checkpoint interval": say_time(report["interval_seconds"]),
        "Best interval": f"{best}, for an ETTR of {report['ettr_at_best_interval']:.4f}",
        "Goodput": f"{report['goodput_gpus']:,.0f} GPUs",
        "Cluster goodput": f"{report['cluster_goodput']:.1%} of {report['cluster_gpus']:,} GPUs",
        "Lost a month": cost(report["monthly_lost_gpu_hours"], report["monthly_lost_money"]),
    }
    if report["work_hours"] is not None:
        figures[f"Wall time for {say_hours(report['work_hours'])} of work"] = say_hours(report["wall_hours"])
        figures["Lost in that time"] = cost(report["lost_gpu_hours"], report["lost_money"])
    return figures
