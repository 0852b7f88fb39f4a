"""Choosing the kept lists that can be judged, and judging them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Literal

from hearank.core import DAY, NotEnoughDataError, count_of
from hearank.domain.risk_list import RiskList
from hearank.evaluation.outcomes import WHY_LEFT_OUT
from hearank.evaluation.scorecard import BIAS, Outcome, Scorecard, judge_lists, score_lists, was_published
from hearank.features.index import Index
from hearank.history.fleet import History
from hearank.history.observation.gaps import covered_until

# `auto` is the published lists, or the backdated ones if no published list can be judged.
Kind = Literal["auto", "published", "backdated", "all"]
_BACKDATED = "Backdated lists were made afterwards with `--as-of`. No one could act on them, so they are a backtest."


@dataclass(frozen=True)
class KeptLists:
    times: Sequence[datetime]  # oldest first
    horizon_days: int  # of the newest
    read: Callable[[Iterable[datetime]], Iterator[RiskList]]  # those that are sound
    target_of: Callable[[RiskList], Sequence[str]]  # the categories that a list was to predict


def score_kept(kept: KeptLists, history: History, days: int, kind: Kind) -> Scorecard:
    """Judge the newest `days` of the lists whose horizon has passed."""
    end = covered_until(history)
    ripe = [time for time in kept.times if time + kept.horizon_days * DAY <= end]
    recent = [time for time in ripe if (ripe[-1].date() - time.date()).days < days]
    daily = [list(day) for _, day in groupby(recent, datetime.date)]
    firsts = _one_a_day(kept, daily, kind)
    passed = (risks for risks in firsts if risks.as_of + risks.horizon_days * DAY <= end)
    judged, unobserved = judge_lists(passed, Index.of(history), kept.target_of)
    left_out = f"Left out: {count_of(unobserved, 'list')} after which {WHY_LEFT_OUT}."
    if unobserved and not judged:
        raise NotEnoughDataError(f"No list can be judged. {left_out} Import or ingest the missing days.")
    if not judged:
        raise NotEnoughDataError(
            f"No list can be judged yet: the record, which runs to {end.date()}, must cover the "
            f"{count_of(kept.horizon_days, 'day')} after it. "
            + ("" if history.looked_until else "If the imported files reach further, say so with --covers-until. ")
            + "Meanwhile, `hearank backtest` shows how lists would have done."
        )
    chosen, notes = _of_kind(judged, kind)
    if not any(outcome.failed.height for outcome in chosen):
        raise NotEnoughDataError(
            f"No listed host failed within the horizon of the {count_of(len(chosen), 'list')} that can be judged, "
            "so there was nothing to catch."
        )
    if unobserved:
        notes.append(left_out)
    return score_lists(chosen, history, notes)


def _one_a_day(kept: KeptLists, days: Sequence[Sequence[datetime]], kind: Kind) -> Iterator[RiskList]:
    """Each day's first list of the kind that is wanted most, or else its first."""
    for times in days:
        chosen = None
        for risks in kept.read(times):
            if was_published(risks) == (kind != "backdated"):
                chosen = risks
                break
            chosen = chosen or risks
        if chosen:
            yield chosen


def _of_kind(judged: list[Outcome], kind: Kind) -> tuple[list[Outcome], list[str]]:
    """The outcomes to pool, and what a reader must know about them."""
    if kind == "auto":
        kind = "published" if any(outcome.published for outcome in judged) else "backdated"
    chosen = [outcome for outcome in judged if kind == "all" or outcome.published == (kind == "published")]
    if not chosen:
        raise NotEnoughDataError(f"No {kind} list can be judged yet. Pass `--lists all` to judge the others.")
    notes = [BIAS] if all(outcome.published for outcome in chosen) else [_BACKDATED, BIAS]
    if others := len(judged) - len(chosen):
        other_kind = "backdated" if kind == "published" else "published"
        notes.append(f"Left out: {count_of(others, f'{other_kind} list')}. `hearank scorecard --lists all` has both.")
    return chosen, notes
