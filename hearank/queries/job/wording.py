"""A job's answer in words, for the terminal and the page alike."""

import math
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from hearank.advice.placement.swaps import SwapPlan
from hearank.advice.post_mortem import Event
from hearank.core import count_of, format_duration, some_of
from hearank.core.times import say_hours, say_time
from hearank.domain.attempts import POD_GONE
from hearank.domain.hostlist import count_hostlist
from hearank.domain.risk_list import say_horizon
from hearank.model.blame.verdicts import NOTHING_SHOWN, ON_RECORD
from hearank.queries.job import MAY_HAVE_HUNG
from hearank.queries.job.shapes import Death, Job

_SUSPECTS_SHOWN = 5
_WORTH_SHOWING = 0.005
_ENDS = {
    "COMPLETED": "ended well",
    "FAILED": "failed",
    "NODE_FAIL": "lost a node",
    POD_GONE: "had a pod fail or be deleted",
    "CANCELLED": "was cancelled",
    "TIMEOUT": "ran out of time",
    "OUT_OF_MEMORY": "ran out of memory",
    "PREEMPTED": "was preempted",
    "REQUEUED": "was requeued",
}


class Odds(NamedTuple):
    suspect: str  # a host, several, or none
    chance: float
    why: str
    is_host: bool = False

    @property
    def words(self) -> str:
        return _odds(self.chance)


@dataclass(frozen=True)
class Account:
    """The answer first, then what to do, and then the evidence. A part with nothing to say is empty."""

    found: Job

    @property
    def answers(self) -> list[str]:
        found = self.found
        verdict = [say_verdict(found, found.death)] if found.death else []
        advice = _advice(found, found.outlook) if found.outlook and found.state == "RUNNING" else []
        return [*verdict, *advice, *_story(found), *_hang(found)]

    @property
    def next_try(self) -> str:
        if not self.found.exclude:
            return _why_none(self.found) if self.found.death else ""
        is_running = self.found.state == "RUNNING"
        return "If it restarts, keep it off these:" if is_running else "Keep the next try off these:"

    @property
    def exclude(self) -> str:
        """To paste into a shell."""
        # A Kubernetes job is `NAMESPACE/NAME`, or `HASH@HASH` as the store has it.
        hostlist, is_slurm = self.found.hostlist, {"/", "@"}.isdisjoint(self.found.job or "")
        return hostlist and f"{'--exclude=' if is_slurm else ''}{shlex.quote(hostlist)}"

    @property
    def remarks(self) -> list[str]:
        """On hosts that are excluded though not suspected, or the reverse."""
        not_up = {} if self.found.outlook else self.found.not_up  # the outlook tells of them itself
        return [
            *_first([f"{host} is {status}" for host, status in sorted(not_up.items())]),
            *_first([f"{host} has been repaired since" for host in self.found.repaired]),
        ]

    @property
    def halving(self) -> str:
        found = self.found
        if not (found.split and not found.repaired and found.death and found.death.no_host < 0.5):
            return ""
        size = sum(map(len, found.split))
        rounds = count_of(math.ceil(math.log2(size)), "round")
        return (
            f"To tell the {size:,} apart, run on one of these groups without the other, and split the one on which it "
            f"dies. The groups share out the odds, so their sizes may differ. That takes about {rounds}:"
        )

    @property
    def halves(self) -> list[str]:
        return list(map(shlex.quote, self.found.split_hostlists))

    @property
    def odds(self) -> list[Odds]:
        """The hosts of a large tie share a row. One row alone would only repeat the verdict."""
        suspects, death = self.found.suspects, self.found.death
        tied = {host for half in self.found.split for host in half} if len(suspects) > _SUSPECTS_SHOWN else set()
        rows, others = [], [one for one in suspects if one["host"] not in tied]
        if tied:
            shared = sum(one["probability"] for one in suspects if one["host"] in tied)
            rows.append(Odds(f"one of {len(tied):,} alike", shared, suspects[0]["why"]))
        shown = [one for one in others[:_SUSPECTS_SHOWN] if one["probability"] >= _WORTH_SHOWING]
        shown = others if len(others) == len(shown) + 1 else shown
        rows += [Odds(one["host"], one["probability"], one["why"], is_host=True) for one in shown]
        if rest := others[len(shown) :]:
            name = count_of(len(rest), "other" if rows else "host")
            rows.append(Odds(name, sum(one["probability"] for one in rest), ""))
        if death and death.no_host:
            rows.append(Odds("no host", death.no_host, death.why_no_host))
        return rows if rows[1:] else []

    @property
    def costs(self) -> list[str]:
        """What its ailing hosts cost it, and what swapping wins."""
        if not (plan := self.found.outlook):
            return []
        lines = _first(
            [
                f"{one['host']} is {one['why']}." + (f" {one['spare']} could stand in." if one["spare"] else "")
                for one in plan.kept
            ]
        )
        if (speed := plan.present.long_run.speed) < 1:
            lines.append(
                f"It runs at {speed:.0%} speed, which costs {plan.present.slow_gpu_hours_a_day:,.0f} GPU-hours, "
                f"or {plan.present.slow_money_a_day:,.0f} {plan.currency}, a day."
            )
        if plan.seconds_won > 0:
            won, restart = say_time(plan.seconds_won), format_duration(timedelta(seconds=plan.restart_seconds))
            horizon = say_horizon(plan.horizon_days)
            lines.append(f"Swapping wins {won} of work in {horizon}, after a restart of {restart}.")
        return lines

    @property
    def prospects(self) -> list[dict[str, str]]:
        if not (plan := self.found.outlook):
            return []
        return [
            {
                "hosts": name,
                f"chance of a stop in {say_horizon(plan.horizon_days)}": f"{way.chance_of_stop:.1%}",
                "mean time to one": say_hours(way.long_run.mttf_hours),
                "checkpoint every": say_time(way.best_interval_seconds),
            }
            for name, way in (("as they are", plan.present), ("after swapping", plan.after_swaps))
            if way
        ]

    @property
    def events_title(self) -> str:
        when = "around its end" if self.found.death or self.found.state != "RUNNING" else "lately"
        if self.found.events:
            return f"On its hosts {when} (UTC)"
        return f"No failure, sign, silence or slow card is on record for its hosts {when}."

    def events(self, most: int) -> list[Event]:
        """Oldest first. Signs are many, and must not crowd out the rest."""
        shown = sorted(self.found.events, key=lambda event: event["kind"] == "sign")[:most]
        return [event for event in self.found.events if event in shown]


def say_verdict(found: Job, death: Death) -> str:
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


def _advice(found: Job, plan: SwapPlan) -> Iterator[str]:
    if plan.unfit:
        yield f"Check that the job still advances: it may be hanging on {some_of(plan.unfit, 3)}."
    if found.swaps:
        pairs = some_of([f"{swap['host']} for {swap['spare']}" for swap in found.swaps], 3)
        yield f"{'Now, or else at' if plan.unfit else 'At'} the next checkpoint, swap {pairs}."
    if lacking := [host["host"] for host in plan.kept if not host["spare"]]:
        yield f"No spare can stand in for {some_of(lacking, 3)}."
    elif not found.swaps:
        yield "Leave it running: no swap is known to pay for the restart."


def _hang(found: Job) -> list[str]:
    """Where no host is blamed: the first failure during the run, since a job can hang for hours on a dead peer."""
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


def _story(found: Job) -> Iterator[str]:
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


def _why_none(found: Job) -> str:
    if found.repaired:
        return "No host is left to exclude."
    none = "No single host is a likely enough cause to exclude."
    if found.split or not found.suspects or (first := found.suspects[0])["why"] == NOTHING_SHOWN:
        return none
    return f"{none} To rule out {first['host']} ({first['why']}), run the next try without it."


def _first(lines: list[str]) -> list[str]:
    more = len(lines) - _SUSPECTS_SHOWN
    return lines[:_SUSPECTS_SHOWN] + ([f"... and {more:,} more."] if more > 0 else [])


def _odds(chance: float) -> str:
    return "over 99%" if 0.995 <= chance < 1 else "under 1%" if chance < 0.005 else f"{chance:.0%}"
