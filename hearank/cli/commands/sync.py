import sys
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hearank.cli.options import (
    DURATION,
    TIME,
    Exit,
    author_option,
    format_option,
    kubeconfig_option,
    open_store,
    read_settings,
    slurm_conf_option,
    stacked,
    undo_reason_option,
)
from hearank.cli.output import show, show_frame
from hearank.core import Subject, count_of, diagnostics, format_time, now, some_of, warn
from hearank.domain.hostlist import expand_hostlist
from hearank.domain.tiers import Override, Scheduler, Tier

if TYPE_CHECKING:
    from hearank.schedulers.planning import SyncReport

_MOST_ROWS = 50
_apply_option = click.option("--apply", is_flag=True, help="Make the changes, instead of only printing them.")
_by_option = click.option(
    "--by", "tier_by", metavar="LEVEL", help="One tier for each whole switch, rack or other domain."
)
_undo_option = click.option("--undo", is_flag=True, help="Take all of hearank's marks off. This too needs --apply.")


@click.group("sync")
def command() -> None:
    """Mark a cluster's nodes with their tier of risk: safe, normal or risky. Nothing changes without --apply.

    \b
    Examples:
      hearank sync kubernetes
      hearank sync slurm --apply
      hearank sync pin gpu017 --reason "ticket 4211" --for 14d
    """


@command.command()
@kubeconfig_option
@click.option("--context", help="The kubeconfig's context.")
@click.option("--taint/--no-taint", default=None, help="Give risky nodes a PreferNoSchedule taint.")
@_by_option
@_apply_option
@_undo_option
@format_option()
def kubernetes(apply: bool, undo: bool, output: str, **chosen: Any) -> None:
    """Label Kubernetes nodes with their tier and percentile.

    \b
    Examples:
      hearank sync kubernetes --context training
      hearank sync kubernetes --undo --apply
    """
    _sync("kubernetes", chosen, output, apply=apply, undo=undo)


@command.command()
@slurm_conf_option
@click.option("--weights/--no-weights", default=None, help="Raise the weights of riskier nodes.")
@click.option("--not-risky/--no-not-risky", default=None, help="Add hearank_not_risky to every node that is not risky.")
@click.option("--force", is_flag=True, help="Undo even though waiting jobs ask for hearank's features.")
@_by_option
@_apply_option
@_undo_option
@format_option()
def slurm(slurm_conf: Path | None, apply: bool, undo: bool, force: bool, output: str, **chosen: Any) -> None:
    """Give Slurm nodes a feature for their tier.

    \b
    Examples:
      hearank sync slurm --apply
      hearank sync slurm --by switch --not-risky --apply
      sbatch --constraint=hearank_safe train.sh
    """
    if force and not undo:
        raise click.UsageError("--force goes with --undo. Nothing forces a sync past its guard rails.")
    _sync("slurm", chosen | {"conf": slurm_conf}, output, apply=apply, undo=undo, force=force)


def _sync(
    scheduler: Scheduler, chosen: dict[str, Any], output: str, *, apply: bool, undo: bool, force: bool = False
) -> None:
    from hearank.store.current import newest_list
    from hearank.tasks import sync as task

    store, settings, time = open_store(), read_settings(), now()
    given = {name: value for name, value in chosen.items() if value is not None}
    tier_by = given.pop("tier_by", settings.sync.tier_by)
    settings = settings.with_values(sync={scheduler: given, "tier_by": tier_by})
    if undo:
        _show_report(task.undo(store, settings, scheduler, time, apply=apply, force=force), output, apply, {})
        return
    risks = newest_list(store)
    report = task.sync(store, settings, scheduler, risks, time, apply=apply)
    _show_report(report, output, apply, {"as_of": risks.as_of, "stale": risks.is_stale(time), "held": risks.held})
    if risks.doubt:
        warn(
            "list.held",
            Subject("list"),
            f"--apply would go only by status, and fail. {risks.doubt}",
        )
    if risks.is_stale(time):
        warn(
            "list.stale",
            Subject("list"),
            f"The list as of {format_time(risks.as_of)} is stale, so --apply would go only by status, and fail.",
        )
        sys.exit(Exit.STALE)


def _show_report(report: "SyncReport", output: str, applied: bool, about_list: dict[str, Any]) -> None:
    plan = report.plan
    diagnostics.report(*report.diagnostics())
    rows: list[dict[str, Any]] = [change._asdict() for change in plan.changes]
    document = {name: value for name, value in vars(report).items() if name != "plan"} | about_list
    document |= {"applied": applied, "changes": rows, "refreshed": plan.refreshed, "files": plan.files}
    document |= {"notes": report.notes, "diagnostics": [one.document() for one in report.diagnostics()]}
    columns = ["node", "old_tier", "new_tier", "detail"]
    verb = "Changed" if applied else "Would change"
    figures = f", and only the risk figures on {plan.refreshed:,} more" if plan.refreshed else ""
    summary = [f"{verb} {count_of(len(rows), 'node')}{figures}.", *(f"{verb} {file}" for file in plan.files)]
    if output == "table" and len(rows) > _MOST_ROWS:
        alike = defaultdict(list)
        for node, *change in plan.changes:
            alike[tuple(change)].append(node)
        rows = [dict(zip(columns, (some_of(nodes), *change), strict=True)) for change, nodes in alike.items()]
        summary.append("--format csv lists every node.")
    if not applied:
        summary.append("Nothing was changed. Add --apply to do it.")
    show(output, rows, dict.fromkeys(columns, ""), document=document, title=report.cluster, notes=summary)


_override_options = stacked(
    click.argument("hosts", nargs=-1, required=True),
    click.option("--reason", required=True, help="Why, for the audit record."),
    click.option("--for", "length", type=DURATION, help="How long it lasts, such as 14d."),
    click.option("--until", type=TIME, help="When it expires, in UTC."),
    author_option,
    format_option(),
)


@command.command()
@click.option(
    "--tier",
    type=click.Choice(["risky", "normal", "safe"]),
    default="risky",
    show_default=True,
    help="The tier to hold them in.",
)
@_override_options
def pin(tier: str, **options: Any) -> None:
    """Hold hosts in a tier, whatever the list says, from the next sync on.

    \b
    Example:
      hearank sync pin 'gpu[017-019]' --reason "ticket 4211" --for 14d
    """
    _override(Tier(tier), **options)


@command.command()
@_override_options
def exempt(**options: Any) -> None:
    """Keep all of hearank's marks off hosts, from the next sync on.

    \b
    Example:
      hearank sync exempt gpu002 --reason "burn-in" --until 2030-01-15
    """
    _override(None, **options)


def _override(
    tier: Tier | None,
    hosts: tuple[str, ...],
    reason: str,
    length: timedelta | None,
    until: datetime | None,
    author: str | None,
    output: str,
) -> None:
    from hearank.edits.overrides import override_hosts

    if (length is None) == (until is None):
        raise click.UsageError("Give either --for or --until: every pin and exemption expires.")
    time, names = now(), expand_hostlist(",".join(hosts))
    expires = until or time + (length or timedelta())
    store, settings = open_store(), read_settings()
    made = override_hosts(store, settings, names, tier, reason=reason, author=author, expires=expires, now=time)
    _show_overrides(made, output, "The next sync applies this. A running server follows within seconds.")


@command.command()
@click.argument("hosts", nargs=-1, required=True)
@undo_reason_option
@author_option
@format_option()
def clear(hosts: tuple[str, ...], reason: str | None, author: str | None, output: str) -> None:
    """End the pins or exemptions of hosts early.

    \b
    Example:
      hearank sync clear gpu017
    """
    from hearank.edits.overrides import clear_overrides

    names = expand_hostlist(",".join(hosts))
    cleared = clear_overrides(open_store(), read_settings(), names, now(), reason, author)
    _show_overrides(cleared, output, "These have ended.")


@command.command()
@format_option()
def pins(output: str) -> None:
    """List the pins and exemptions in force."""
    from hearank.store.overrides import read_overrides

    current = read_overrides(open_store(), now())
    _show_overrides(current.values(), output, f"{count_of(len(current), 'host')} pinned or exempt.")


def _show_overrides(overrides: Iterable[Override], output: str, note: str) -> None:
    rows = [vars(override) | {"tier": override.tier or "exempt"} for override in overrides]
    show(output, rows, dict.fromkeys(["host", "tier", "expires", "author", "reason"], ""), notes=[note])


@command.command()
@click.option("--last", type=DURATION, default="7d", show_default=True, help="How far back to look.")
@click.option("--node", help="Only the changes to this node.")
@click.option("--nodes", "each_node", is_flag=True, help="A row for each node changed, instead of each action.")
@format_option()
def audit(last: timedelta, node: str | None, each_node: bool, output: str) -> None:
    """Show who changed marks, pins and exemptions, and who confirmed a list.

    \b
    Example:
      hearank sync audit --node gpu017 --last 90d
    """
    from hearank.store.audit import read_changes, read_entries

    store, since = open_store(), now() - last
    rows = read_changes(store, since, node) if node or each_node else read_entries(store, since)
    show_frame(output, rows, "Nothing on record.")
