"""Judging the store's past lists."""

from datetime import datetime

from hearank.evaluation.kept_lists import KeptLists, Kind, score_kept
from hearank.evaluation.scorecard import Scorecard
from hearank.history.fleet import History
from hearank.jobs.runs import fleet_at
from hearank.settings import Settings
from hearank.store import Store, lists, models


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
    targets = {info.id: info.settings["target"] for info in models.list_models(store)}
    kept = KeptLists(
        times=lists.list_times(store),
        horizon_days=lists.latest_list(store, history.as_of).horizon_days,
        read=lambda times: lists.first_revisions(store, times),
        target_of=lambda risks: targets.get(risks.model, settings.training.target),
    )
    return score_kept(kept, history, days or settings.report.days, kind, max_lists)
