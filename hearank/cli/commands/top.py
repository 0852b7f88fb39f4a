import logging
import math
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

import click

from hearank.cli.completion import complete_condition, complete_pool
from hearank.cli.options import (
    TIME,
    config_path,
    format_option,
    horizon_option,
    open_store,
    read_conditions,
    read_settings,
)
from hearank.cli.output import show, show_json
from hearank.cli.views import exit_if_stale, show_hosts, simulated_label
from hearank.core import InputError, count_of
from hearank.domain.hostlist import fold_hostlist

if TYPE_CHECKING:
    from hearank.domain.changes import Changes, Selection
    from hearank.domain.risk_list import RiskList

log = logging.getLogger(__name__)
_USUAL_PERCENT = 5
_FEWEST_DOMAINS = 10


@click.command("top")
@click.option(
    "--percent",
    type=click.FloatRange(0, 100, min_open=True),
    help="This percentage of the hosts, rounded up.  [default: 5]",
)
@click.option("-n", "--count", type=click.IntRange(1), help="This many hosts, in place of a percentage.")
@click.option(
    "--where",
    metavar="FIELD=VALUE",
    multiple=True,
    shell_complete=complete_condition,
    help="Only hosts with this metadata. Repeat it for more values or fields.",
)
@click.option("--pool", metavar="NAME", shell_complete=complete_pool, help="Only this pool from `fleet.pools`.")
@click.option("--by", "level", metavar="LEVEL", help="Rank racks, switches or other domains, and not hosts.")
@click.option("--changes", is_flag=True, help="Show who entered and left since the last day's list.")
@click.option("--since", type=TIME, help="Show the changes since the list that stood at this UTC time.")
@click.option("--as-of", type=TIME, help="Show the list that stood at this UTC time.  [default: the newest]")
@horizon_option
@format_option("hostlist")
def command(
    percent: float | None,
    count: int | None,
    where: tuple[str, ...],
    pool: str | None,
    level: str | None,
    changes: bool,
    since: datetime | None,
    as_of: datetime | None,
    horizon: timedelta | None,
    output: str,
) -> None:
    """Show the riskiest hosts.

    A percentage is of the hosts that match, and they keep their ranks in the whole fleet.

    \b
    Examples:
      hearank top
      hearank top --count 10 --where rack=r13 --where rack=r14
      hearank top --by switch --horizon 6h
      hearank top --pool training --changes
      sbatch --exclude="$(hearank top --format hostlist)" job.sh
    """
    from hearank.domain.changes import Selection, compare_lists
    from hearank.domain.pools import check_values, pool_named
    from hearank.domain.records import METADATA_PREFIX
    from hearank.publish.exports import list_csv, list_document
    from hearank.store.current import newest_list
    from hearank.store.lists import latest_list, previous_list

    if percent and count:
        raise click.UsageError("Give --percent or --count, not both.")
    if percent and math.isnan(percent):
        raise click.BadParameter("nan is not a percentage.", param_hint="--percent")
    if config_path():  # a mistake in a named file must not go unnoticed; without one, the time to load them is saved
        read_settings()
    if level is not None and (changes or since):
        raise click.UsageError("--by cannot be used with --changes or --since.")
    conditions, store = read_conditions(where), open_store()
    risks = (latest_list if changes or since else newest_list)(store, as_of).over(horizon)
    # A list knows the topology of its own time. Today's takes a while to load, so it is read only where needed.
    if pool or level is not None or any(METADATA_PREFIX + name not in risks.hosts for name in conditions):
        from hearank.queries.topology import located

        risks = located(store, read_settings(), risks)
    check_values(risks.hosts, conditions)
    selectors = [conditions] if pool is None else [conditions, pool_named(read_settings().fleet.pools, pool)]
    selection = Selection(percent or _USUAL_PERCENT, count, selectors)
    scope = ", ".join([f"pool {pool}", *where] if pool else where)
    selection.check(risks, scope)
    matching, top = selection.narrow(risks), selection.top(risks)
    notes = [f"Only hosts that match: {scope}. Ranks are in the whole fleet."] if scope else []

    if level is not None:
        _show_domains(risks, selection, level, is_usual=not (percent or count), output=output, notes=notes)
    elif changes or since:
        if since and since >= risks.as_of:
            raise InputError(f"--since must be before the list's own time, {risks.as_of:%Y-%m-%d %H:%M} UTC.")
        earlier = latest_list(store, since) if since else previous_list(store, risks)
        moved = compare_lists(risks, earlier.over(horizon), selection) if earlier else None
        if output == "json":
            show_json(list_document(matching, top, matching.down) | {"changes": moved and moved.document()})
        else:
            _show_changes(risks, top.height, moved, output, notes)
    elif output == "table":
        show_hosts(matching, top.select("rank", "host", "probability", "reason"), matching.down, notes)
    elif output == "json":
        show_json(list_document(matching, top, matching.down))
    elif output == "csv":
        click.echo(list_csv(risks, top, top.clear()), nl=False)
    else:
        _show_hostlist(risks, top["host"].to_list())
    if output in ("csv", "hostlist") or (output == "table" and (changes or since)):  # these have no room for notes
        for note in risks.notes:
            log.warning("%s", note)
    exit_if_stale(risks.as_of, risks.expires, as_of)


def _show_hostlist(risks: "RiskList", hosts: list[str]) -> None:
    from hearank.queries.naming import scheduler_names

    aliases = read_settings().fleet.aliases if config_path() else {}
    click.echo(fold_hostlist(scheduler_names(open_store(), aliases, risks.hosts, hosts, "slurm")))


def _show_domains(
    risks: "RiskList", selection: "Selection", level: str, *, is_usual: bool, output: str, notes: list[str]
) -> None:
    import polars as pl

    from hearank.advice.domains import rank_domains
    from hearank.domain.risk_list import say_horizon, share_of
    from hearank.domain.topology import domains_at

    names = domains_at(risks.hosts, risks.topology, level)
    hosts = selection.narrow(replace(risks, hosts=risks.hosts.with_columns(domain=names))).hosts
    domains = rank_domains(hosts)
    count = selection.count or share_of(domains.height, selection.percent)
    top = domains.head(max(count, _FEWEST_DOMAINS) if is_usual else count)
    if output == "hostlist":
        _show_hostlist(risks, hosts.filter(pl.col("domain").is_in(top["domain"].implode()))["host"].to_list())
        return
    if unplaced := hosts["domain"].null_count():
        notes = [*notes, f"Left out: {count_of(unplaced, 'host')} with no {names.name}."]
    title = (
        f"{simulated_label(risks.simulated)}The {top.height:,} riskiest of {count_of(domains.height, 'domain')} "
        f"by {names.name}, as of {risks.as_of:%Y-%m-%d %H:%M} UTC"
    )
    meaning = f"Probability that a job filling the domain is stopped within {say_horizon(risks.horizon_days)}."
    columns = {"rank": "d", "domain": "", "probability": ".1%", "hosts": ",", "down": ",", "riskiest_host": ""}
    document = risks.header() | {"level": names.name, "total": domains.height, "domains": top.to_dicts()}
    show(output, top.to_dicts(), columns, document=document, title=title, notes=["", meaning, *notes, *risks.notes])


def _show_changes(risks: "RiskList", size: int, changes: "Changes | None", output: str, notes: list[str]) -> None:
    moves = {"entered": changes.entered, "left": changes.left} if changes else {}
    rows = [{"change": change} | row for change, hosts in moves.items() for row in hosts.to_dicts()]
    if output == "hostlist":
        _show_hostlist(risks, changes.entered["host"].to_list() if changes else [])
        return
    title = "This is the first list, so there is none to compare it with."
    if changes:
        title = (
            f"{count_of(changes.entered.height, 'host')} entered the top {size:,} and {changes.left.height:,} left it, "
            f"from {changes.since:%Y-%m-%d %H:%M} to {risks.as_of:%Y-%m-%d %H:%M} UTC"
        )
        if changes.new_model:
            notes = [*notes, "The model is new, which also moves hosts."]
    columns = {"change": "", "host": "", "rank": "d", "previous_rank": "d", "probability": ".1%", "reason": ""}
    show(output, rows, columns, title=simulated_label(risks.simulated) + title, notes=notes)
