from typing import TYPE_CHECKING, Any

import click

from hearank.cli import impact_options as shared
from hearank.cli.impact_options import GPUS, POSITIVE_SECONDS, SECONDS, SHARE, number
from hearank.cli.options import TIME, format_option
from hearank.cli.output import show, show_table
from hearank.cli.table_options import FILE, table_options
from hearank.cli.terms import glosses
from hearank.core.times import say_time

if TYPE_CHECKING:
    from hearank.advice.tor import TimeAccount
    from hearank.queries.impact import RateSource
    from hearank.settings import Settings
    from hearank.settings.impact import JobProfile
    from hearank.sources.tables import TableOptions

_CYCLE = ("saving", "rolled_back", "repair", "degraded", "degraded_speed", "stops", "slowdowns")
_TABLE = ("columns", "timezone", "date_order", "encoding", "sheet")
_QUERY = ("url", "start", "end")
# Each input that gives a TOR, and the other options that it reads.
_INPUTS = {
    "healthy": (*_CYCLE, "slow_recovery", "recovery_speed"),
    "gpus": (*shared.RATE_OPTIONS, *(name for name in shared.JOB_OPTIONS if name != "price")),
    "phases": _TABLE,
    "steps": (*_TABLE, "step_time"),
    "throughput": (*_TABLE, "ideal"),
    "steps_query": (*_QUERY, "step_time"),
    "throughput_query": (*_QUERY, "ideal"),
}


@click.command("tor")
@click.option("--healthy", type=SECONDS, help="A failure cycle's time at full speed.")
@click.option("--saving", type=SECONDS, default=0.0, help="Its time in all checkpoints together.")
@click.option("--rolled-back", type=SECONDS, help="Its work that a crash undoes (fail-stop).")
@click.option("--degraded", type=SECONDS, help="Its time slowed by a straggler (fail-slow).")
@click.option("--degraded-speed", type=SHARE, help="The speed meanwhile, from 0 to 1.")
@click.option("--repair", type=SECONDS, default=0.0, help="Its time from the failure until work resumes.")
@click.option("--stops", type=number(0, 1e9), help="In a mix, the number of fail-stop cycles.")
@click.option("--slowdowns", type=number(0, 1e9), help="In a mix, the number of fail-slow cycles.")
@click.option("--phases", type=FILE, metavar="FILE", help="A table of `phase`, `duration` and `speed`.")
@click.option("--steps", type=FILE, metavar="FILE", help="A table of `time` and `step`.")
@click.option("--throughput", type=FILE, metavar="FILE", help="A table of `time` and `throughput`.")
@table_options
@click.option("--steps-query", metavar="PROMQL", help="A query that gives the step counter as one series.")
@click.option("--throughput-query", metavar="PROMQL", help="A query that gives the throughput as one series.")
@click.option("--url", help="Prometheus.  [default: prometheus.url]")
@click.option("--from", "start", type=TIME, help="The query's start.  [default: a day before --to]")
@click.option("--to", "end", type=TIME, help="The query's end.  [default: now]")
@click.option("--step-time", type=POSITIVE_SECONDS, help="A step's time at full speed.  [default: from the record]")
@click.option("--ideal", type=number(1e-9, 1e15), help="The throughput at full speed.  [default: from the record]")
@click.option("--gpus", type=GPUS, help="Predict a month of a job of this size from a failure rate.")
@shared.rate_options
@shared.job_options
@format_option()
def command(
    settings: "Settings", job: "JobProfile", source: "RateSource", options: "TableOptions", output: str, **given: Any
) -> None:
    """Training overhead ratio (TOR): the share of a job's time that was useful, and where the rest went.

    Describe a failure cycle (--healthy), give a real job's record (--phases, --steps, --throughput or a query),
    or predict it from a failure rate (--gpus).

    A phase is healthy, saving, rolled_back, repair or stalled; or slow_recovery or degraded, which need a `speed`.
    In place of `duration`, give `seconds`, or `start` and `end`. In place of `time`, give `elapsed` seconds.

    A query is read every 15 seconds, and more coarsely beyond five weeks. Series that follow one another are joined,
    but those that overlap must be made one with `max` or `sum`.

    \b
    Examples:
      hearank impact tor --healthy 9h --saving 18m --rolled-back 12m --repair 20m
      hearank impact tor --steps steps.csv
      hearank impact tor --steps-query 'max(train_step{job="llm"})' --from 2025-03-01
    """
    from hearank.advice import tor
    from hearank.queries.impact import measure_phases, measure_series

    chosen, rate = _chosen_input(given), None
    if chosen == "healthy":
        account = tor.of_cycles(**_cycle_options(job, given))
    elif chosen == "gpus":
        rate = source.host_rate(settings, job.pool)
        account = tor.of_month(rate, given["gpus"], source.recovery(settings, job))
    elif chosen == "phases":
        account = measure_phases(given["phases"], options)
    else:
        full_speed, query = given["step_time"] or given["ideal"], {name: given[name] for name in _QUERY}
        account = measure_series(given[chosen], chosen.startswith("steps"), full_speed, options, settings, **query)
    _show_account(account, output)
    shared.exit_if_rate_is_stale(rate, source.as_of)


def _chosen_input(given: dict[str, Any]) -> str:
    chosen = [name for name in _INPUTS if given[name] is not None]
    if len(chosen) != 1:
        raise click.UsageError(f"Give exactly one of {', '.join('--' + name.replace('_', '-') for name in _INPUTS)}.")
    others = {"price"}.union(*_INPUTS.values()) - set(_INPUTS[chosen[0]])
    shared.refuse_options(f"with {shared.given_options(chosen)[0]}", others)
    return chosen[0]


def _cycle_options(job: "JobProfile", given: dict[str, Any]) -> dict[str, float]:
    cycle = {name: given[name] for name in ("healthy", *_CYCLE) if given[name] is not None}
    if "degraded" not in cycle:
        shared.refuse_options("without --degraded", ["degraded_speed", "slowdowns"])
    elif "degraded_speed" not in cycle:
        raise click.UsageError("--degraded needs --degraded-speed, such as 0.4.")
    elif ("rolled_back" in cycle or "stops" in cycle) and not ("stops" in cycle and "slowdowns" in cycle):
        raise click.UsageError("A mix of crashes and slowdowns needs both --stops and --slowdowns.")
    slow_recovery = job.slow_recovery.total_seconds() if shared.given_options(["slow_recovery"]) else 0
    return cycle | {"slow_recovery": slow_recovery, "recovery_speed": job.recovery_speed}


def _show_account(account: "TimeAccount", output: str) -> None:
    from hearank.impact import improvements

    spent, notes = account.spent, account.notes
    tor, changes = spent.tor, [vars(change) for change in improvements(spent)]
    parts = account.parts()
    if output != "table":
        row = {"tor": tor} | {f"{name}_seconds": time for name, time in vars(spent).items()}
        document = {"tor": tor, "observed_seconds": spent.total, "time": parts, "improvements": changes, "notes": notes}
        show(output, [row], {}, document=document)
        return
    rows = [
        part | {"went_to": part["went_to"].replace("_", " "), "time": say_time(part["seconds"])}
        for part in parts
        if part["seconds"]
    ]
    title = f"TOR {tor:.4f} over {say_time(spent.total)}: {tor:.1%} of the time was useful"
    show_table(rows, {"went_to": "", "time": "", "share": ".1%"}, title=title, notes=[""])
    rows = [change | {"wins_back": say_time(change["seconds_won"])} for change in changes]
    show_table(rows, {"change": "", "wins_back": "", "tor": ".4f"}, notes=["", *glosses(title), *notes])
