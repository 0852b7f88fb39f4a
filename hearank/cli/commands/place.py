import logging
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

import click

from hearank.cli.impact_options import GPUS, HOSTLIST, job_options, say_hours, say_time
from hearank.cli.options import as_of_option, format_option, horizon_option, open_store, store_path
from hearank.cli.output import show, show_table
from hearank.cli.views import exit_if_stale, simulated_label
from hearank.core import InputError, count_of, now, some_of
from hearank.domain.hostlist import fold_hostlist

if TYPE_CHECKING:
    from hearank.advice.placement import Placement
    from hearank.settings import Settings
    from hearank.settings.impact import JobProfile

log = logging.getLogger(__name__)


@click.command("place")
@click.option("--gpus", type=GPUS, help="The job's size. It gets whole hosts.")
@click.option("--candidates", type=HOSTLIST, help="Choose among these hosts, such as the idle ones.")
@click.option("--max-racks", type=click.IntRange(1, 10**6), help="Keep the job within this many racks.")
@job_options
@horizon_option
@as_of_option
@format_option("hostlist")
def command(
    gpus: int | None,
    candidates: list[str] | None,
    max_racks: int | None,
    settings: "Settings",
    job: "JobProfile",
    horizon: timedelta | None,
    as_of: datetime | None,
    output: str,
) -> None:
    """Choose the safest available hosts for a job, and show what that saves. Nothing is reserved.

    \b
    Examples:
      hearank place --gpus 1024 --max-racks 8 --horizon 6h
      hearank place --gpus 512 --candidates "$(sinfo -h -t idle -o %N)" --format hostlist
    """
    from hearank.advice.documents import as_document
    from hearank.advice.placement import place_job
    from hearank.jobs.impact import RateSource
    from hearank.store.current import newest_list

    if (gpus := gpus or job.gpus) is None:
        raise click.UsageError("Give the job's size with --gpus.")
    risks = newest_list(open_store(), as_of).over(horizon)
    recovery = RateSource(store_path(), as_of).recovery(settings, job)
    placed = place_job(
        risks, settings, gpus, candidates=candidates, pool=job.pool, max_racks=max_racks, recovery=recovery
    )
    if unknown := placed.left_out["unknown"]:
        log.warning("Left out, since the list or the pool lacks them: %s.", some_of(unknown))
    if output == "hostlist":
        click.echo(fold_hostlist(placed.hosts))
    elif output == "table":
        _show_placement(placed)
    else:
        rows = [{"host": host} for host in placed.hosts]
        show(output, rows, {}, document=as_document(placed) | {"stale": risks.is_stale(as_of or now())})
    exit_if_stale(risks.as_of, risks.expires, as_of)


def _show_placement(placed: "Placement") -> None:
    from hearank.domain.risk_list import say_horizon

    lost = f"{placed.currency} lost a month"
    rows = [
        {
            "placement": name,
            "MTTF": say_hours(outlook.mttf_hours),
            "TOR": outlook.tor,
            "checkpoint_interval": say_time(outlook.interval_seconds),
            lost: outlook.monthly_lost_money,
        }
        for name, outlook in (("safest", placed.safest), ("random", placed.random))
    ]
    try:
        hosts = fold_hostlist(placed.hosts)
    except InputError:
        hosts = ", ".join(placed.hosts)
    title = (
        f"{simulated_label(placed.simulated)}{len(placed.hosts):,} of "
        f"{count_of(placed.available_hosts, 'available host')} for {count_of(placed.gpus, 'GPU')}, "
        f"as of {placed.as_of}"
    )
    notes = [
        "",
        f"Hosts: {hosts}",
        *([f"Racks: {', '.join(placed.racks)}"] if placed.racks else []),
        f"The chance that a host fails within {say_horizon(placed.horizon_days)} is {placed.chance_of_stop:.1%}, "
        f"against {placed.random_chance_of_stop:.1%} on random hosts.",
        f"Expected saving: {placed.monthly_saving:,.0f} {placed.currency} a month.",
        *placed.notes,
    ]
    show_table(rows, dict.fromkeys(rows[0], "") | {"TOR": ".4f", lost: ",.0f"}, title=title, notes=notes)
