from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hearank.cli import impact_options as shared
from hearank.cli.impact_options import GPUS, POSITIVE_SECONDS, SECONDS, SHARE, RateChoice, number, say_time
from hearank.cli.options import TIME, common_options, format_option
from hearank.cli.output import show, show_table
from hearank.cli.table_options import FILE, table_options
from hearank.core.times import DAY, now

if TYPE_CHECKING:
    from hearank.impact import TimeSpent
    from hearank.settings import Settings
    from hearank.settings.impact import JobProfile
    from hearank.sources.tables import TableOptions
    from hearank.sources.tables.job_records import Quantity

_CYCLE = ("saving", "rolled_back", "repair", "degraded", "degraded_speed", "stops", "slowdowns")
_TABLE = ("columns", "timezone", "date_order", "encoding", "sheet")
_QUERY = ("url", "start", "end")
# Each source of a TOR, and the other options that it reads.
_SOURCES = {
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
@click.option("--from", "start", type=TIME, help="[default: a day before --to]")
@click.option("--to", "end", type=TIME, help="[default: now]")
@click.option("--step-time", type=POSITIVE_SECONDS, help="A step's time at full speed.  [default: from the record]")
@click.option("--ideal", type=number(1e-9, 1e15), help="The throughput at full speed.  [default: from the record]")
@click.option("--gpus", type=GPUS, help="Predict a month of a job of this size from a failure rate.")
@shared.rate_options
@shared.job_options
@format_option()
@common_options
def command(
    settings: "Settings", job: "JobProfile", choice: RateChoice, options: "TableOptions", output: str, **given: Any
) -> None:
    """Training Overhead Ratio: the share of a job's time that was useful, and where the rest went.

    Describe a failure cycle (--healthy), give a real job's record (--phases, --steps, --throughput or a query),
    or predict it from a failure rate (--gpus).

    \b
    Examples:
      hearank impact tor --healthy 9h --saving 18m --rolled-back 12m --repair 20m
      hearank impact tor --steps steps.csv
      hearank impact tor --steps-query 'max(train_step{job="llm"})' --from 2025-03-01
    """
    from hearank import impact
    from hearank.advice.costs import tor_report
    from hearank.advice.outlook import HOURS_A_MONTH
    from hearank.core.times import HOUR_SECONDS
    from hearank.sources.tables.job_records import read_phases

    source, rate, notes = _chosen_source(given), None, []
    if source == "healthy":
        spent = _cycles(job, **{name: given[name] for name in ("healthy", *_CYCLE)})
    elif source == "phases":
        spent = impact.from_phases(read_phases(given["phases"], options))
    elif source == "gpus":
        rate = choice.read(settings, job.pool)
        second = impact.expected_time(rate.of_job(given["gpus"]), shared.read_recovery(settings, job, choice.as_of))
        spent, notes = impact.mixed([(HOURS_A_MONTH * HOUR_SECONDS, second)]), [rate.describe()]
    else:
        spent, notes = _measure(source, given, options, settings)
    _show_report(tor_report(spent) | {"notes": notes}, output)
    choice.exit_if_stale(rate)


def _chosen_source(given: dict[str, Any]) -> str:
    sources = [name for name in _SOURCES if given[name] is not None]
    if len(sources) != 1:
        raise click.UsageError(f"Give exactly one of {', '.join('--' + name.replace('_', '-') for name in _SOURCES)}.")
    others = {"price"}.union(*_SOURCES.values()) - set(_SOURCES[sources[0]])
    shared.refuse_options(f"with {shared.given_options(sources)[0]}", others)
    return sources[0]


def _cycles(
    job: "JobProfile",
    rolled_back: float | None,
    degraded: float | None,
    degraded_speed: float | None,
    stops: float | None,
    slowdowns: float | None,
    **stages: float,
) -> "TimeSpent":
    from hearank.impact import fail_slow, fail_stop, mixed

    slow_recovery = job.slow_recovery.total_seconds() if shared.given_options(["slow_recovery"]) else 0
    stages |= {"slow_recovery": slow_recovery, "recovery_speed": job.recovery_speed}
    stop = fail_stop(**stages, rolled_back=rolled_back or 0)
    if degraded is None:
        shared.refuse_options("without --degraded", ["degraded_speed", "slowdowns"])
        return mixed([(1 if stops is None else stops, stop)])
    if degraded_speed is None:
        raise click.UsageError("--degraded needs --degraded-speed, such as 0.4.")
    if (rolled_back is not None or stops is not None) and None in (stops, slowdowns):
        raise click.UsageError("A mix of crashes and slowdowns needs both --stops and --slowdowns.")
    slow = fail_slow(**stages, degraded=degraded, degraded_speed=degraded_speed)
    return mixed([(stops or 0, stop), (1 if slowdowns is None else slowdowns, slow)])


def _measure(
    source: str, given: dict[str, Any], options: "TableOptions", settings: "Settings"
) -> tuple["TimeSpent", list[str]]:
    from hearank.impact import from_steps, from_throughput
    from hearank.sources.tables.job_records import query_series, read_series

    quantity: Quantity = "step" if source.startswith("steps") else "throughput"
    if isinstance(given[source], Path):
        series = read_series(given[source], quantity, options)
    else:
        end = given["end"] or now()
        series = query_series(settings.prometheus, given["url"], given[source], given["start"] or end - DAY, end)
    if quantity == "step":
        spent, ideal = from_steps(series["seconds"], series["value"], given["step_time"] and 1 / given["step_time"])
        guessed = ideal and not given["step_time"]
        return spent, [
            f"Full speed was taken to be {1 / ideal:.4g} s a step. Set it with --step-time."
        ] if guessed else []
    spent, ideal = from_throughput(series["seconds"], series["value"], given["ideal"])
    notes = [] if given["ideal"] else [f"Full speed was taken to be {ideal:,.6g}. Set it with --ideal."]
    return spent, [*notes, "Throughput cannot show rolled-back work, so this is an upper bound. A step counter can."]


def _show_report(report: dict[str, Any], output: str) -> None:
    if output != "table":
        row = {"tor": report["tor"]} | {f"{part['went_to']}_seconds": part["seconds"] for part in report["time"]}
        show(output, [row], {}, document=report)
        return
    parts = [
        part | {"went_to": part["went_to"].replace("_", " "), "time": say_time(part["seconds"])}
        for part in report["time"]
        if part["seconds"]
    ]
    title = f"TOR {report['tor']:.4f} over {say_time(report['observed_seconds'])}"
    show_table(parts, {"went_to": "", "time": "", "share": ".1%"}, title=title, notes=[""])
    changes = [change | {"wins_back": say_time(change["seconds_won"])} for change in report["improvements"]]
    notes = ["", *report["notes"]] if report["notes"] else []
    show_table(changes, {"change": "", "wins_back": "", "tor": ".4f"}, notes=notes)
