"""A week's slow parts, its actions, and what its jobs lost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated

import polars as pl

from hearank.advice.actions.identity import ids_of
from hearank.advice.actions.rules import Rule, ruled_actions
from hearank.advice.measured import MeasuredImpact
from hearank.advice.measured.savings import Saving
from hearank.advice.week.failures import MOST_NAMED, WEEK
from hearank.core import HOUR_SECONDS
from hearank.core.results import rows_of
from hearank.domain.actions import SLOW_PARTS, Action, action_id
from hearank.domain.slowdowns import IS_OPEN, Slowdown, worst_first
from hearank.history.fleet import History


@dataclass(frozen=True)
class SlowParts:
    found: Annotated[int, "The slowdowns that were found in the week."]
    ended: Annotated[int, "Those that ended in it."]
    lasting: Annotated[int, "Those that go on."]
    worst: Annotated[list[Slowdown], "The three slowest that reach into it, with those that go on first."]


def slow_parts(history: History, start: datetime) -> SlowParts:
    spells = worst_first(history.slowdowns.filter(IS_OPEN | (pl.col("end") > start)))
    found, lasting = (spells.filter(which).height for which in (pl.col("found") > start, IS_OPEN))
    worst = spells.sort(~IS_OPEN, maintain_order=True).head(MOST_NAMED)
    return SlowParts(found, spells.height - lasting, lasting, rows_of(worst, Slowdown))


@dataclass(frozen=True)
class Work:
    """The counts leave out burn-ins, which come and go with each list."""

    before: Annotated[int, "The actions that were open when the week began."]
    opened: Annotated[int, "In the week. One that lapsed and came back counts once."]
    done: Annotated[int, "Marked so in it."]
    declined: Annotated[int, "Marked so in it."]
    lapsed: Annotated[int, "Gone with no answer, as when a host is back, or a card recovers."]
    burn_ins_passed: Annotated[int, "In the week."]
    due: Annotated[list[Action], "What is open at its end, burn-ins too: the gravest first."]
    overdue: Annotated[list[str], "The ids of those that have been open all week."]


def work_done(
    history: History, start: datetime, before: Sequence[Action], due: Sequence[Action], rules: dict[str, Rule]
) -> Work:
    """Actions are derived and not stored, so the week's are told from the evidence and the answers."""
    answers = history.answers.filter(pl.col("time") > start, pl.col("action") != "burn-in")
    subjects = answers.select("action", pl.col("host", "gpu").fill_null(""))
    answered = {one for kind, host, part in subjects.iter_rows() for one in ids_of(kind, host, part, history)}
    was, now = ({action.id for action in some if action.action != "burn-in"} for some in (before, due))
    # Two kinds often come and go between the week's ends: a slow host's inspection, and a reset.
    slow = {
        action_id("inspect", host, SLOW_PARTS) for host in history.slowdowns.filter(pl.col("found") > start)["host"]
    }
    reset = {action.host for action in (*before, *due) if action.action == "reset"}
    reset |= set(answers.filter(action="reset")["host"])
    brief = len(slow - was - now - answered) + len(_asked_to_reset(history, rules) - reset)
    return Work(
        before=len(was),
        opened=len(now - (was - answered)) + answers.height - len(was & answered) + brief,
        done=answers.filter(kind="done").height,
        declined=answers.filter(kind="declined").height,
        lapsed=len(was - now - answered) + brief,
        burn_ins_passed=history.burn_ins.filter(pl.col("time") > start).height,
        due=list(due),
        overdue=[action.id for action in due if action.id in was and action.id not in answered],
    )


def _asked_to_reset(history: History, rules: dict[str, Rule]) -> set[str | None]:
    """The hosts that the week's evidence would ask it of, had nothing been repaired since."""
    unended = {"lasts": WEEK, "cleared_by": ()}
    resets = {name: rule.model_copy(update=unended) for name, rule in rules.items() if rule.action == "reset"}
    failures, outages = (rows.with_columns(end="start") for rows in (history.failures, history.outages))
    unrepaired = replace(
        history, failures=failures, outages=outages, swaps=history.swaps.clear(), burn_ins=history.burn_ins.clear()
    )
    return {action.host for action in ruled_actions(unrepaired, resets) if action.evidence_at >= history.as_of - WEEK}


@dataclass(frozen=True)
class Jobs:
    jobs: Annotated[int, "Those with an attempt that ended in the week. The next figures are of those attempts."]
    interruptions: Annotated[int, "The attempts that a host's failure ended."]
    gpu_hours_lost: Annotated[float, "To rolled-back work and restarts."]
    gpu_hours_slowed: Annotated[float, "Lost, beside those, in waiting for slow GPUs."]
    money_lost: Annotated[float, "What both cost."]
    currency: Annotated[str, "Of that sum."]
    savings: Annotated[list[Saving], "What the lists are worth, over `report.days`: one week is too short to tell."]
    no_saving: Annotated[str | None, "Why there is none."]
    assumed: Annotated[dict[str, str], "What the records do not say, by name. Its counts are over `report.days`."]


def jobs_losses(measured: MeasuredImpact, start: datetime, price: float) -> Jobs:
    ended = measured.attempts.filter(pl.col("end") >= start)
    lost, slowed = (float(ended[name].sum()) / HOUR_SECONDS for name in ("lost", "slowed"))
    return Jobs(
        jobs=ended["job_number"].n_unique(),
        interruptions=int(ended["stops"].sum()),
        gpu_hours_lost=lost,
        gpu_hours_slowed=slowed,
        money_lost=(lost + slowed) * price,
        currency=measured.currency,
        savings=measured.savings,
        no_saving=measured.no_saving,
        assumed=measured.assumed,
    )
