"""Choosing the kept lists that can be judged, and judging them."""

import logging
import math
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby
from typing import Literal

from hearank.core.errors import NotEnoughDataError, StoreError
from hearank.core.text import count_of
from hearank.core.times import DAY
from hearank.domain.risk_list import RiskList
from hearank.evaluation.scorecard import BIAS, Outcome, Scorecard, judge_lists, score_lists, was_published
from hearank.features.index import Index
from hearank.history.fleet import History
from hearank.history.observation import record_end
from hearank.jobs.runs import fleet_at
from hearank.settings import Settings
from hearank.store import Store, lists, models

log = logging.getLogger(__name__)
# `auto` is the published lists, or the backdated ones if no published list can be judged.
Kind = Literal["auto", "published", "backdated", "all"]
_BACKDATED = "Backdated lists were made afterwards with `--as-of`. No one could act on them, so they are a backtest."


def scorecard(
    store: Store, settings: Settings, as_of: datetime, *, days: int | None = None, kind: Kind = "auto"
) -> Scorecard:
    """Judge the newest `days` of the lists whose horizon had passed at `as_of`."""
    return score_fleet(store, settings, fleet_at(store, settings, as_of), days=days, kind=kind)


def score_fleet(
    store: Store,
    settings: Settings,
    history: History,
    *,
    days: int | None = None,
    kind: Kind = "auto",
    max_lists: int | None = None,
) -> Scorecard:
    """With `max_lists`, days are skipped evenly to keep within it."""
    end, horizon = _covered_until(history), lists.latest_list(store, history.as_of).horizon_days
    ripe = [time for time in lists.list_times(store) if time + horizon * DAY <= end]
    recent = [time for time in ripe if (ripe[-1].date() - time.date()).days < (days or settings.report.days)]
    daily = [list(day) for _, day in groupby(recent, datetime.date)]
    step = max(math.ceil(len(daily) / max_lists), 1) if max_lists else 1
    targets = {info.id: info.settings["target"] for info in models.list_models(store)}
    kept = _one_a_day(store, daily[(len(daily) - 1) % step :: step], kind)
    passed = (risks for risks in kept if risks.as_of + risks.horizon_days * DAY <= end)
    judged = list(
        judge_lists(passed, Index.of(history), lambda risks: targets.get(risks.model, settings.training.target))
    )
    if not judged:
        raise NotEnoughDataError(
            f"No list can be judged yet: the record, which runs to {end.date()}, must cover the "
            f"{count_of(horizon, 'day')} after it. Meanwhile, `hearank backtest` shows how lists would have done."
        )
    chosen, notes = _of_kind(judged, kind)
    if not any(outcome.failed.height for outcome in chosen):
        raise NotEnoughDataError(
            f"No listed host failed within the horizon of the {count_of(len(chosen), 'list')} that can be judged, "
            "so there was nothing to catch."
        )
    if step > 1:
        notes.append(f"To stay quick, this judges one list in {step}. `hearank scorecard` judges them all.")
    return score_lists(chosen, history, notes)


def _covered_until(history: History) -> datetime:
    """Days that monitoring has not been read for would pass as days without a failure."""
    end = record_end(history)
    if history.monitored_until is None:
        return end
    return min(end, max([history.monitored_until, *history.failures["start"].top_k(1)]))


def _one_a_day(store: Store, days: Sequence[Sequence[datetime]], kind: Kind) -> Iterator[RiskList]:
    """Each day's first list of the kind that is wanted most, or else its first."""
    for times in days:
        chosen = None
        for time in times:
            try:
                risks = lists.read_list(store, time)
            except StoreError as error:
                log.warning("%s", error)
                continue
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
