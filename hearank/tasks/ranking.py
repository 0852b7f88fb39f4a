"""The night's list: keeping and publishing it."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from hearank.core import Diagnostic, StoreError, count_of, format_time, report
from hearank.domain.risk_list import RiskList
from hearank.history.fleet import History
from hearank.publish.exports import export_list
from hearank.settings import Settings
from hearank.store import Store, current, lists
from hearank.tasks.checking import check_list
from hearank.tasks.runs import check_clock, exclusive_task, fleet_for_task
from hearank.tasks.scoring import build_list

log = logging.getLogger(__name__)


def rank(store: Store, settings: Settings, as_of: datetime) -> RiskList:
    with exclusive_task(store, "rank"):
        check_clock(store, as_of)
        return rank_fleet(store, settings, fleet_for_task(store, settings, as_of))


def rank_fleet(store: Store, settings: Settings, history: History, notes: Sequence[Diagnostic] = ()) -> RiskList:
    risks = _keep(store, build_list(store, settings, history, notes), history)
    _displace_current(store, risks.as_of)
    publish(store, settings, risks)
    log.info(
        "Ranked %s as of %s with %s.", count_of(risks.ranked.height, "host"), format_time(risks.as_of), risks.model
    )
    report(*risks.diagnostics)
    return risks


def publish(store: Store, settings: Settings, risks: RiskList) -> None:
    later = [time for time in lists.list_times(store) if time > risks.as_of]
    export_list(risks, published_directory(store, settings), settings.lists.percent, later)


def published_directory(store: Store, settings: Settings) -> Path:
    return settings.lists.directory or store.path / "published"


def _keep(store: Store, risks: RiskList, history: History) -> RiskList:
    """Check and save the list, unless the store has it already."""
    with suppress(StoreError):  # there is none of this time, or it is damaged
        if (kept := lists.read_list(store, risks.as_of)).says_the_same_as(risks):
            return kept
    risks = check_list(store, risks, history)
    if (revision := lists.save_list(store, risks)) > 1:
        log.warning(
            "This is revision %d of the list as of %s. The first is kept, and the scorecard goes on judging it.",
            revision,
            format_time(risks.as_of),
        )
    return risks


def _displace_current(store: Store, as_of: datetime) -> None:
    """Of two lists of one time, the one made last is in service."""
    with suppress(StoreError):  # it is damaged, or a refresh is about to replace it
        if current.read_time(store) == as_of:
            with store.lock("refresh"):
                current.discard(store)
