import math
from datetime import datetime, timedelta
from functools import partial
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
from hearank.cli.views import exit_if_stale, show_hosts, show_troubles, simulated_label
from hearank.core import Diagnostic, Subject, count_of, report

if TYPE_CHECKING:
    from hearank.queries.changes import TopChanges
    from hearank.queries.domains import Domains
    from hearank.queries.top import Overview, Top

_USUAL_PERCENT = 5
_FEWEST_DOMAINS = 10
_ALL_BUT_CERTAIN = 0.99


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
    help="Only hosts with this metadata, or in host=LIST. Repeat it for more values or fields.",
)
@click.option("--pool", metavar="NAME", shell_complete=complete_pool, help="Only this pool from `fleet.pools`.")
@click.option("--by", "level", metavar="LEVEL", help="Rank racks, switches, lots or other groups, and not hosts.")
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
    """Show which hosts are not up, and the riskiest.

    A percentage is of the hosts that match, and they keep their ranks in the whole fleet. A hostlist is for excluding:
    it has every host that is not up, and the top without its ties.

    \b
    Examples:
      hearank top
      hearank top --count 10 --where rack=r13 --where rack=r14
      hearank top --by switch --horizon 6h
      hearank top --pool training --changes
      sbatch --exclude="$(hearank top --format hostlist)" job.sh
    """
    from hearank.core.results import as_document
    from hearank.queries.lists import list_at
    from hearank.queries.top import riskiest_hosts, select

    if percent and count:
        raise click.UsageError("Give --percent or --count, not both.")
    if percent and math.isnan(percent):
        raise click.BadParameter("nan is not a percentage.", param_hint="--percent")
    if level is not None and (changes or since):
        raise click.UsageError("--by cannot be used with --changes or --since.")
    # Settings are slow to load. A mistake in a named file must not go unnoticed, though.
    settings = read_settings() if config_path() or pool else None
    conditions, store, changes = read_conditions(where), open_store(), changes or bool(since)
    risks = list_at(store, settings, as_of, horizon, daily=changes)
    selection = select(risks, percent or _USUAL_PERCENT, count, conditions, pool, settings)
    notes = [f"Only hosts that match: {selection.scope}. Ranks are in the whole fleet."] if selection.scope else []

    found: Domains | Top
    if level is not None:
        from hearank.queries.domains import riskiest_domains

        fewest = 0 if percent or count or output == "hostlist" else _FEWEST_DOMAINS
        rack_field = settings.impact.rack_field if settings else "rack"
        found = domains = riskiest_domains(risks, level, selection, rack_field, as_of, fewest)
        show_rows = partial(_show_domains, domains)
    elif changes:
        from hearank.queries.changes import top_changes

        in_service = list_at(store, settings, as_of, horizon)
        found = moved = top_changes(store, risks, in_service, selection, as_of, since, horizon)
        show_rows = partial(_show_changes, moved)
    else:
        found = top = riskiest_hosts(risks, selection, as_of)
        show_rows = partial(_show_top, top)
        if "host" in conditions and not (percent or count) and top.hosts.height < top.total:
            notes.append(f"These are the top {_USUAL_PERCENT}% of them. Add --percent 100 to see all {top.total:,}.")

    if output == "json":
        show_json(as_document(found))
    elif output == "hostlist":
        from hearank.queries.naming import slurm_hostlist

        hosts = moved.entered() if changes else found.exclude
        click.echo(slurm_hostlist(store, settings.fleet.aliases if settings else {}, risks.hosts, hosts))
    else:
        _lead_with_status(found, output)
        show_rows(output, notes)
    if output != "json":
        report(*found.risks.diagnostics)
    exit_if_stale(risks.as_of, risks.expires, as_of)


def _lead_with_status(found: "Overview", output: str) -> None:
    from hearank.domain.troubles import say_troubles

    if output == "table":
        show_troubles(found.troubles, found.risks.simulated)
    elif lines := say_troubles(found.troubles):  # CSV has no room for them
        report(Diagnostic("hosts.not-up", "info", Subject("fleet"), f"Not up: {'; '.join(lines)}."))


def _show_top(top: "Top", output: str, notes: list[str]) -> None:
    from hearank.publish.exports import list_csv

    if output == "csv":
        click.echo(list_csv(top.risks, top.hosts, top.hosts.clear()), nl=False)
    else:
        show_hosts(top.risks, top.hosts, notes)


def _show_domains(found: "Domains", output: str, notes: list[str]) -> None:
    from hearank.domain.risk_list import say_horizon

    risks = found.risks
    if found.unplaced:
        notes = [*notes, f"Left out: {count_of(found.unplaced, 'host')} with no {found.level}."]
    title = (
        f"{simulated_label(risks.simulated)}The {found.domains.height:,} riskiest of {count_of(found.total, 'domain')} "
        f"by {found.level}, as of {risks.as_of:%Y-%m-%d %H:%M} UTC"
    )
    horizon, figures, meanings = say_horizon(risks.horizon_days), {}, []
    is_certain = (found.domains["probability"] > _ALL_BUT_CERTAIN).any()
    if not is_certain:
        figures["probability"] = ".1%"
        meanings.append(f"Probability that a job filling the domain is stopped within {horizon}.")
    if is_certain or not found.is_place:
        figures |= {"mean_probability": ".2%", "relative_risk": ".2f", "expected_failures": ",.1f"}
        meanings += [
            f"Mean probability that one of its hosts fails within {horizon}. Relative risk is that over the others'.",
            f"This is a forecast. `hearank compare --by {found.level}` says whether their failures really differ.",
        ]
    counts = ["hosts", "down", *(one for one in ("silent", "slow", "unobserved") if found.domains[one].sum())]
    columns = {"rank": "d", "domain": "", **figures, **dict.fromkeys(counts, ","), "riskiest_host": ""}
    show(output, found.domains.to_dicts(), columns, title=title, notes=["", *meanings, *notes])


def _show_changes(found: "TopChanges", output: str, notes: list[str]) -> None:
    risks, changes = found.risks, found.changes
    moves = {"entered": changes.entered, "left": changes.left} if changes else {}
    rows = [{"change": change} | row for change, hosts in moves.items() for row in hosts.to_dicts()]
    title = "This is the first list, so there is none to compare it with."
    if changes:
        title = (
            f"{count_of(changes.entered.height, 'host')} entered the top {found.hosts.height:,} and "
            f"{changes.left.height:,} left it, from {changes.since:%Y-%m-%d %H:%M} to {risks.as_of:%Y-%m-%d %H:%M} UTC"
        )
        if changes.new_model:
            notes = [*notes, "The model is new, which also moves hosts."]
    columns = {"change": "", "host": "", "rank": "d", "previous_rank": "d", "probability": ".1%", "reason": ""}
    show(output, rows, columns, title=simulated_label(risks.simulated) + title, notes=notes)
