"""Judging the store's past lists."""

from dataclasses import replace
from datetime import datetime

import polars as pl

from hearank.core import now
from hearank.evaluation.as_seen import Warned, judge_as_seen
from hearank.evaluation.kept_lists import KeptLists, Kind, score_kept
from hearank.evaluation.scorecard import PUBLISHED_WITHIN, Scorecard, was_published
from hearank.evaluation.warned import failures_to_warn_of
from hearank.history.fleet import History
from hearank.history.observation.gaps import covered_until
from hearank.queries.fleet import fleet_at
from hearank.settings import Settings
from hearank.store import Store, lists, models, moves


def scorecard(
    store: Store, settings: Settings, as_of: datetime | None = None, days: int | None = None, kind: Kind = "auto"
) -> Scorecard:
    """Judge the newest `days` of the lists whose horizon had passed at `as_of`."""
    history = fleet_at(store, settings, as_of or now())
    card = score_fleet(store, settings, history, days=days, kind=kind)
    return replace(card, warned=_warned(store, _kept(store, settings, history), history, card))


def score_fleet(
    store: Store, settings: Settings, history: History, *, days: int | None = None, kind: Kind = "auto"
) -> Scorecard:
    return score_kept(_kept(store, settings, history), history, days or settings.report.days, kind)


def _warned(store: Store, kept: KeptLists, history: History, card: Scorecard) -> Warned | None:
    """From the card's first list to the newest of any kind, since a warning needs no horizon to pass."""
    since, end = card.outcomes[0].as_of, covered_until(history)
    kinds = {outcome.published for outcome in card.outcomes}
    failures = failures_to_warn_of(history, since, end, kept.target_of(lists.past_list(store, history.as_of)))
    moved = moves.read_moves(store, since, end, failures["host"].unique().to_list()).filter(pl.col("time") <= end)
    if kinds == {True}:  # nothing that was backdated
        moved = moved.filter((pl.col("created") - pl.col("time") <= PUBLISHED_WITHIN).fill_null(True))
    times = [time for time in kept.times if since <= time <= end]
    daily = (risks for risks in kept.read(times) if was_published(risks) in kinds)
    return judge_as_seen(daily, moved, failures, max([*times, *moved["time"].tail(1)]))


def _kept(store: Store, settings: Settings, history: History) -> KeptLists:
    targets = {info.id: info.settings["target"] for info in models.list_models(store)}
    return KeptLists(
        times=lists.list_times(store),
        horizon_days=int(lists.past_list(store, history.as_of).horizon_days),
        read=lambda times: lists.first_revisions(store, times),
        target_of=lambda risks: targets.get(risks.model, settings.training.target),
    )
