import math
import shlex
import sys
from collections.abc import Iterator, Sequence
from datetime import timedelta
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import click

from hearank.cli.impact_options import HOSTLIST, job_options, say_hours, say_time
from hearank.cli.options import DURATION, TIME, Exit, format_option, open_store, present_option
from hearank.cli.output import Row, show, show_table, show_text, show_verbatim
from hearank.cli.views import simulated_label
from hearank.core import count_of, format_duration, report, some_of
from hearank.core.results import as_document
from hearank.domain.hostlist import count_hostlist

if TYPE_CHECKING:
    from hearank.advice.placement.swaps import SwapPlan
    from hearank.queries.job.shapes import Death, Job
    from hearank.settings import Settings
    from hearank.settings.impact import JobProfile

_SUSPECTS_SHOWN, _ROWS_SHOWN = 5, 20
_WORTH_SHOWING = 0.005
_ENDS = {
    "COMPLETED": "ended well",
    "FAILED": "failed",
    "NODE_FAIL": "lost a node",
    "CANCELLED": "was cancelled",
    "TIMEOUT": "ran out of time",
    "OUT_OF_MEMORY": "ran out of memory",
    "PREEMPTED": "was preempted",
    "REQUEUED": "was requeued",
}


@click.command("job")
@click.argument("job_id", metavar="[ID]", required=False)
@click.option(
    "--hosts", type=HOSTLIST, help="In place of an id: the hosts of a job that runs, or that died --at a time."
)
@click.option("--at", type=TIME, help="When the job on --hosts died. With an id: go by the attempts begun by then.")
@click.option("--candidates", type=HOSTLIST, help="Choose spares among these hosts.")
@click.option(
    "--horizon",
    type=DURATION,
    help="How much longer it will run.  [default: to its time limit, or the model's horizon]",
)
@job_options
@present_option
@format_option("hostlist")
def command(job_id: str | None, settings: "Settings", job: "JobProfile", output: str, **asked: Any) -> None:
    """Say which host killed a job, or which to swap out of one that runs.

    A hostlist has the hosts to keep the next try off.

    \b
    Examples:
      hearank job 48113
      hearank job --hosts 'gpu-[0321-0384]' --at 2025-03-04T02:57
      hearank job --hosts 'gpu-[0321-0384]' --horizon 2d --restart 15m
      sbatch --exclude="$(hearank job 48113 --format hostlist)" train.sh
    """
    from hearank.queries.job import Question, ask_job

    if bool(job_id) == bool(asked["hosts"]):
        raise click.UsageError("Give either a job's id or --hosts.")
    found = ask_job(open_store(), settings, job, Question(job_id, **asked))
    if output == "table":
        _show_job(found)
    elif output == "hostlist":
        click.echo(found.hostlist)
    else:
        show(output, _by_host(found), {"host": ""}, document=as_document(found))
    if output != "json":
        report(*found.diagnostics)
    if found.stale:
        sys.exit(Exit.STALE)


def _by_host(found: "Job") -> list[Row]:
    suspects, spares = {one["host"]: one for one in found.suspects}, {one["host"]: one["spare"] for one in found.swaps}
    excluded = set(found.exclude)
    return [
        {"host": host, "probability": None, "why": None, **suspects.get(host, {})}
        | {"exclude": host in excluded, "spare": spares.get(host)}
        for host in dict.fromkeys([*suspects, *found.hosts])
    ]


def _show_job(found: "Job") -> None:
    """The answer first, then what to do, and then the evidence."""
    answers = [say_verdict(found, found.death)] if found.death else []
    answers += _advice(found, found.outlook) if found.outlook and found.state == "RUNNING" else []
    first, *rest = [*answers, *_story(found), *_hang(found)]
    show_table([], {}, title=simulated_label(found.simulated) + first, notes=rest)
    if found.death or found.exclude:
        _show_next_try(found)
    if found.death:
        _show_suspects(found, found.death)
    if found.outlook:
        _show_outlook(found, found.outlook)
    if found.hosts:
        _show_events(found)


def say_verdict(found: "Job", death: "Death") -> str:
    from hearank.model.blame.verdicts import ON_RECORD

    top, tied = found.suspects[:1], {host for half in found.split for host in half}
    name = "the job" if found.job is None else f"job {found.job}"
    name = name if death.attempt == found.attempts[-1] else f"an earlier attempt of {name}"
    if not top or death.no_host >= 0.5:
        return f"Most likely no host killed {name} ({_odds(death.no_host)}): {death.why_no_host}."
    host, chance, why = top[0]["host"], top[0]["probability"], top[0]["why"]
    if death.why_no_host == ON_RECORD and found.suspects[1:]:
        together = {event["host"] for event in found.events if event["kind"] == "outage"}
        hosts = some_of([one["host"] for one in found.suspects], 3)
        return f"{'An outage' if host in together else 'Several hosts'} killed {name}: {hosts} stopped just then."
    if (shared := sum(one["probability"] for one in found.suspects if one["host"] in tied)) > 0.5:
        which = " and ".join(sorted(tied)) if len(tied) == 2 else f"{len(tied):,} hosts"
        return f"One of {which} likely killed {name} ({_odds(shared)}), and nothing tells them apart yet."
    if chance > 0.5:
        return (
            f"{host} most likely killed {name} ({_odds(chance)}): {why}."
            if chance < 1
            else f"{host} killed {name}: {why}."
        )
    return (
        f"A host likely killed {name} ({_odds(1 - death.no_host)}). The likeliest is {host} ({_odds(chance)}): {why}."
    )


def _advice(found: "Job", plan: "SwapPlan") -> Iterator[str]:
    if plan.unfit:
        yield f"Check that the job still advances: it may be hanging on {some_of(plan.unfit, 3)}."
    if found.swaps:
        pairs = some_of([f"{swap['host']} for {swap['spare']}" for swap in found.swaps], 3)
        yield f"{'Now, or else at' if plan.unfit else 'At'} the next checkpoint, swap {pairs}."
    if lacking := [host["host"] for host in plan.kept if not host["spare"]]:
        yield f"No spare can stand in for {some_of(lacking, 3)}."
    elif not found.swaps:
        yield "Leave it running: no swap is known to pay for the restart."


def _hang(found: "Job") -> list[str]:
    """Where no host is blamed: the first failure during the run, since a job can hang for hours on a dead peer."""
    from hearank.queries.job import MAY_HAVE_HUNG

    if not (found.death.no_host >= 0.5 if found.death else found.state in MAY_HAVE_HUNG):
        return []
    ran = found.death.attempt if found.death else next((one for one in found.attempts[::-1] if one["hosts"]), None)
    if ran and (start := ran["start"]) and (end := ran["end"]):
        for event in found.events:
            if event["kind"] == "failure" and start <= event["start"] <= end:
                return [
                    f"But {event['host']} failed {format_duration(end - event['start'])} before its end, and the job "
                    "may have hung on it. See whether its log stops then."
                ]
    return [] if found.death else ["Nothing on record says that a host stopped it."]


def _story(found: "Job") -> Iterator[str]:
    if found.job is None:
        end = found.attempts[0]["end"]
        when = f"died at {end:%Y-%m-%d %H:%M}" if end else f"runs, as of {found.as_of:%Y-%m-%d %H:%M}"
        yield f"The job on {count_of(len(found.hosts), 'host')} {when} UTC."
        return
    shown = [
        one for one in found.attempts if one in found.attempts[-3:] or (found.death and one == found.death.attempt)
    ]
    for attempt in shown:
        number = f", attempt {found.attempts.index(attempt) + 1}," if found.attempts[1:] else ""
        start, end, state = attempt["start"], attempt["end"], attempt["state"]
        hosts = count_of(count_hostlist(attempt["hosts"] or ""), "host")
        if start is None:
            yield f"Job {found.job}{number} {'is waiting for hosts' if state == 'PENDING' else f'never ran ({state})'}."
        elif end is None:
            yield f"Job {found.job}{number} has run on {hosts} since {start:%Y-%m-%d %H:%M} UTC."
        else:
            ran = f"{end:%Y-%m-%d %H:%M} UTC, after {format_duration(end - start)} on {hosts}"
            yield f"Job {found.job}{number} {_ENDS.get(state, 'ended')} ({state}) at {ran}."


def _show_next_try(found: "Job") -> None:
    keep = "If it restarts, keep it off these:" if found.state == "RUNNING" else "Keep the next try off these:"
    show_text(["", keep if found.exclude else _why_none(found)])
    if found.hostlist:
        is_slurm = "/" not in (found.job or "")
        show_verbatim([f"  {'--exclude=' if is_slurm else ''}{shlex.quote(found.hostlist)}"])
    if not found.outlook:  # which tells of them itself
        show_text(_first([f"  {host} is {status}" for host, status in sorted(found.not_up.items())]))
    show_text(_first([f"  {host} has been repaired since" for host in found.repaired]))
    if found.split and not found.repaired and found.death and found.death.no_host < 0.5:
        size = sum(map(len, found.split))
        show_text(
            [
                "",
                f"To tell the {size:,} apart, run on one half without the other, and halve the one on which it dies. "
                f"That takes {count_of(math.ceil(math.log2(size)), 'round')}:",
            ]
        )
        show_verbatim(f"  {shlex.quote(half)}" for half in found.split_hostlists)


def _why_none(found: "Job") -> str:
    from hearank.model.blame.verdicts import NOTHING_SHOWN

    if found.repaired:
        return "No host is left to exclude."
    none = "No host is a likely enough cause to exclude."
    if found.split or not found.suspects or (first := found.suspects[0])["why"] == NOTHING_SHOWN:
        return none
    return f"{none} To rule out {first['host']} ({first['why']}), run the next try without it."


def _show_suspects(found: "Job", death: "Death") -> None:
    """The hosts of a large tie share a row."""
    tied = {host for half in found.split for host in half} if len(found.suspects) > _SUSPECTS_SHOWN else set()
    rows, others = [], [one for one in found.suspects if one["host"] not in tied]
    if tied:
        shared = sum(one["probability"] for one in found.suspects if one["host"] in tied)
        rows.append((f"one of {len(tied):,} alike", shared, found.suspects[0]["why"]))
    shown = [one for one in others[:_SUSPECTS_SHOWN] if one["probability"] >= _WORTH_SHOWING]
    rows += [(one["host"], one["probability"], one["why"]) for one in shown]
    if rest := others[len(shown) :]:
        rows.append((count_of(len(rest), "other" if rows else "host"), sum(one["probability"] for one in rest), ""))
    if death.no_host:
        rows.append(("no host", death.no_host, death.why_no_host))
    if rows[1:]:
        show_text([""])
        table = [{"suspect": name, "odds": _odds(chance), "why": why} for name, chance, why in rows]
        show_table(table, dict.fromkeys(table[0], ""))


def _show_outlook(found: "Job", plan: "SwapPlan") -> None:
    from hearank.domain.risk_list import say_horizon

    if found.swaps:
        show_text([""])
        columns = [name for name in ("host", "spare", "within", "why") if any(map(itemgetter(name), found.swaps))]
        show_table(found.swaps[:_ROWS_SHOWN], dict.fromkeys(columns, ""), notes=_left_out(found.swaps))
    kept = [
        f"{one['host']} is {one['why']}." + (f" {one['spare']} could stand in." if one["spare"] else "")
        for one in plan.kept
    ]
    horizon, lines = say_horizon(plan.horizon_days), ["", *_first(kept)]
    if (speed := plan.present.long_run.speed) < 1:
        lines.append(
            f"It runs at {speed:.0%} speed, which costs {plan.present.slow_gpu_hours_a_day:,.0f} GPU-hours, "
            f"or {plan.present.slow_money_a_day:,.0f} {plan.currency}, a day."
        )
    if plan.seconds_won > 0:
        restart = format_duration(timedelta(seconds=plan.restart_seconds))
        lines.append(f"Swapping wins {say_time(plan.seconds_won)} of work in {horizon}, after a restart of {restart}.")
    show_text([*lines, ""] if lines[1:] else lines)
    rows = [
        {
            "hosts": name,
            f"chance of a stop in {horizon}": f"{way.chance_of_stop:.1%}",
            "mean time to one": say_hours(way.long_run.mttf_hours),
            "checkpoint every": say_time(way.best_interval_seconds),
        }
        for name, way in (("as they are", plan.present), ("after swapping", plan.after_swaps))
        if way
    ]
    show_table(rows, dict.fromkeys(rows[0], ""))


def _show_events(found: "Job") -> None:
    when = "around its end" if found.death or found.state != "RUNNING" else "lately"
    if not found.events:
        show_text(["", f"No failure, sign, silence or slow card is on record for its hosts {when}."])
        return
    # Signs are many, and must not crowd out the rest.
    shown = sorted(found.events, key=lambda event: event["kind"] == "sign")[:_ROWS_SHOWN]
    rows = [
        {**event, "until": None if event["end"] == event["start"] else event["end"] or "now"}
        for event in found.events
        if event in shown
    ]
    show_text([""])
    columns = dict.fromkeys(("start", "until", "host", "kind", "detail"), "")
    show_table(rows, columns, title=f"On its hosts {when} (UTC)", notes=_left_out(found.events))


def _left_out(rows: Sequence[object]) -> list[str]:
    return [f"... and {len(rows) - _ROWS_SHOWN:,} more, which --format json lists."] if rows[_ROWS_SHOWN:] else []


def _first(lines: list[str]) -> list[str]:
    more = len(lines) - _SUSPECTS_SHOWN
    return lines[:_SUSPECTS_SHOWN] + ([f"  ... and {more:,} more."] if more > 0 else [])


def _odds(chance: float) -> str:
    return "over 99%" if 0.995 <= chance < 1 else "under 1%" if chance < 0.005 else f"{chance:.0%}"
