from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hearank.cli.impact_options import GPUS, HOSTLIST, job_options, refuse_options
from hearank.cli.options import DURATION, as_of_option, cluster_options, format_option, horizon_option, open_store
from hearank.cli.output import show, show_table
from hearank.cli.terms import glosses
from hearank.cli.views import exit_if_stale, simulated_label
from hearank.core import Subject, count_of, report, some_of, warn
from hearank.core.times import say_hours, say_time
from hearank.domain.hostlist import fold_hostlist
from hearank.domain.tiers import Scheduler

if TYPE_CHECKING:
    from hearank.advice.placement import Placement
    from hearank.settings import Settings
    from hearank.settings.impact import JobProfile

_MOST_GROUPS_SHOWN = 32


@click.command("place")
@click.option("--gpus", type=GPUS, help="The job's size. It gets whole hosts.")
@click.option("--candidates", type=HOSTLIST, help="Choose among these hosts.")
@click.option("--where", metavar="FIELD=VALUE", multiple=True, help="Only hosts with this metadata. Repeatable.")
@click.option("--mixed", is_flag=True, help="Let the job have hosts of several GPU models or sizes.")
@click.option(
    "--free-from", type=click.Choice(["slurm", "kubernetes"]), help="Choose among the nodes that are free now."
)
@click.option("--partition", help="Only the free nodes of this Slurm partition.")
@cluster_options
@click.option(
    "--extra-domains",
    type=click.IntRange(0, 10**6),
    default=0,
    help="Let the job span this many more racks or switches than it must.",
)
@click.option("--max-racks", type=click.IntRange(1, 10**6), help="Keep within this many racks, wherever they are.")
@click.option("--anywhere", is_flag=True, help="Ignore the topology.")
@click.option("--repair", type=DURATION, help="How long a failed host is away, for the spares.  [default: 1d]")
@click.option(
    "--groups",
    type=click.IntRange(3, 5000),
    help="Also split the hosts into this many groups for SPARe (see `impact spare`).",
)
@click.option(
    "--redundancy",
    type=click.IntRange(2, 64),
    default=2,
    show_default=True,
    help="For SPARe, how many groups hold each shard.",
)
@job_options
@horizon_option
@as_of_option
@format_option("hostlist", "sbatch", "pod")
def command(
    gpus: int | None,
    settings: "Settings",
    job: "JobProfile",
    where: tuple[str, ...],
    repair: timedelta | None,
    slurm_conf: Path | None,
    kubeconfig: Path | None,
    as_of: datetime | None,
    output: str,
    **wishes: Any,
) -> None:
    """Choose the safest available hosts for a job, and show what that might save. Nothing is reserved.

    They have one model and number of GPUs. With a topology, they are the safest among the sets that span the fewest
    domains. The random placement beside them has the same kind of host, from as many domains, and may draw slow hosts.
    With --extra-domains or --max-racks, a placement is found whenever one exists, but not always the best.

    A host that is pinned as safe counts as of no risk, and one that is pinned as normal, or is a control, as of median
    risk. The formats hostlist, sbatch and pod use the scheduler's names for hosts, and JSON and CSV the list's.

    \b
    Examples:
      hearank place --gpus 1024 --horizon 6h --where gpu_model=H100
      sbatch $(hearank place --gpus 512 --free-from slurm --format sbatch) train.sh
      hearank place --gpus 64 --free-from kubernetes --format pod
    """
    from hearank.core.results import as_document
    from hearank.domain.pools import parse_selector
    from hearank.queries.placing import place

    if (gpus := gpus or job.gpus) is None:
        raise click.UsageError("Give the job's size with --gpus.")
    _check_options(wishes)
    store, settings = open_store(), settings.with_clusters(slurm_conf, kubeconfig)
    job = job if repair is None else job.with_values(repair=repair)
    placed = place(store, settings, job, gpus, as_of=as_of, where=parse_selector(where), **wishes)
    placement, risks = placed.placement, placed.risks
    if unknown := placement.left_out["unknown"]:
        message = f"Left out, since the list or the pool lacks them: {some_of(unknown)}."
        warn("place.unknown-hosts", Subject("hosts", *unknown), message)
    if output == "table":
        _show_placement(placement)
    elif output in ("json", "csv"):
        rows = [{"host": host} for host in placement.hosts]
        show(output, rows, {}, document=as_document(placed))
    else:
        scheduler: Scheduler = "kubernetes" if output == "pod" else "slurm"
        click.echo(_FOR_SCHEDULERS[output](placed.nodes(store, settings, placement.hosts, scheduler)))
    if output != "json":
        report(*placement.diagnostics)
    exit_if_stale(risks.as_of, risks.expires, as_of)


def _check_options(wishes: dict[str, Any]) -> None:
    if wishes["free_from"] != "slurm":
        refuse_options("without --free-from slurm", ["partition", "slurm_conf"])
    if wishes["free_from"] != "kubernetes":
        refuse_options("without --free-from kubernetes", ["kubeconfig"])
    if wishes["groups"] is None:
        refuse_options("without --groups", ["redundancy"])
    if wishes["anywhere"]:
        refuse_options("with --anywhere", ["max_racks", "extra_domains"])


def _pod_spec(nodes: Sequence[str]) -> str:
    import yaml

    from hearank.schedulers.kubernetes.placing import pod_affinity

    note = "# Kueue's topology-aware scheduling honours this from 0.13.10, 0.14.5 and 0.15.\n"
    return note + yaml.safe_dump(pod_affinity(nodes), default_flow_style=None).rstrip()


_FOR_SCHEDULERS: dict[str, Callable[[Sequence[str]], str]] = {
    "hostlist": fold_hostlist,
    "sbatch": lambda nodes: f"--nodes={len(nodes)} --nodelist={fold_hostlist(nodes)}",
    "pod": _pod_spec,
}


def _show_placement(placed: "Placement") -> None:
    from hearank.advice.placement import CAVEAT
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
    title = (
        f"{simulated_label(placed.simulated)}{len(placed.hosts):,} of "
        f"{count_of(placed.available_hosts, 'available host')} for {count_of(placed.gpus, 'GPU')}, "
        f"as of {placed.as_of}"
    )
    notes = [
        "",
        *glosses(*rows[0]),
        "",
        f"Hosts: {fold_hostlist(placed.hosts)}",
        *([f"Racks: {', '.join(placed.racks)}"] if placed.racks else []),
        *(f"By {level} ({len(names):,}): {some_of(names, separator='; ')}" for level, names in placed.domains.items()),
        f"The chance that a host fails within {say_horizon(placed.horizon_days)} is {placed.chance_of_stop:.1%}, "
        f"against {placed.random_chance_of_stop:.1%} on random hosts under the same limits.",
        *_say_slowness(placed),
        f"For example, such a job would lose {placed.monthly_saving:,.0f} {placed.currency} less a month.",
        *_say_one_more(placed),
        *_say_reserves(placed),
        placed.basis,
        CAVEAT,
    ]
    show_table(rows, dict.fromkeys(rows[0], "") | {"TOR": ".4f", lost: ",.0f"}, title=title, notes=notes)


def _say_slowness(placed: "Placement") -> Iterator[str]:
    if placed.random.speed < 1:
        yield (
            f"Random hosts may include a slow one ({some_of(placed.random_slow_hosts, 3)}), which would hold the job "
            f"to {placed.random.speed:.1%} of its speed on average."
        )


def _say_one_more(placed: "Placement") -> Iterator[str]:
    if wider := placed.one_more_domain:
        spans = ", ".join(f"{count:,} by {level}" for level, count in wider.spans.items())
        yield (
            f"One more {next(iter(wider.spans))} ({spans}) would make that chance {wider.chance_of_stop:.1%}, and save "
            f"a further {wider.monthly_saving:,.0f} {placed.currency} a month. --extra-domains takes it."
        )


def _say_reserves(placed: "Placement") -> Iterator[str]:
    spares = placed.spares
    lacking = "" if len(spares.hosts) == spares.count else f" Hosts that can join it: {len(spares.hosts) or 'none'}."
    advice = (
        f"hold {count_of(spares.count, 'spare host')}" if spares.count else "a spare host would cost more than it saves"
    )
    named = f": {fold_hostlist(spares.hosts)}" if spares.hosts else ""
    yield (
        f"If a repair takes {say_hours(spares.repair_hours)}, {advice}{named}. "
        f"The job then waits for a repair {spares.blocked:.2%} of the time.{lacking}"
    )
    if groups := placed.groups:
        yield (
            f"SPARe: group g holds the shards g + {groups.ruler} modulo {len(groups.hosts)}. Losing every copy of a "
            f"shard is {groups.wipe_out_ratio:.2f} times as likely as with the hosts in order of name."
        )
        yield from (
            f"  {number}: {fold_hostlist(hosts)}" for number, hosts in enumerate(groups.hosts[:_MOST_GROUPS_SHOWN])
        )
        if len(groups.hosts) > _MOST_GROUPS_SHOWN:
            yield "  --format json lists every group."
