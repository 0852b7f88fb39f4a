"""The night's list: keeping and publishing it."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from hearank.core import Diagnostic, HearankError, StoreError, Subject, count_of, format_time, report, warn
from hearank.domain.risk_list import RiskList
from hearank.history.fleet import History
from hearank.history.state import FleetState
from hearank.publish.exports import export_list
from hearank.settings import Settings
from hearank.store import Store, lists
from hearank.store.current import ListReader
from hearank.store.manifest import changing_lists
from hearank.tasks.checking import check_list
from hearank.tasks.runs import check_clock, exclusive_task
from hearank.tasks.scoring import build_list
from hearank.tasks.surveying import Surveyor, fleet_for_task

log = logging.getLogger(__name__)
REPORT_FILE = "report.html"


def rank(store: Store, settings: Settings, as_of: datetime) -> RiskList:
    with exclusive_task(store, "rank"):
        check_clock(store, as_of)
        return rank_fleet(store, settings, fleet_for_task(store, settings, as_of))


def rank_fleet(store: Store, settings: Settings, state: FleetState, notes: Sequence[Diagnostic] = ()) -> RiskList:
    risks = _keep(store, build_list(Surveyor(store, settings), state, notes), state.recent)
    try:
        publish(store, settings, risks)
    except HearankError as error:
        error.result = risks  # which is kept, and in service
        raise
    log.info(
        "Ranked %s as of %s with %s.", count_of(risks.ranked.height, "host"), format_time(risks.as_of), risks.model
    )
    report(*risks.own_diagnostics())
    return risks


def publish(store: Store, settings: Settings, risks: RiskList) -> None:
    later = [time for time in lists.list_times(store) if time > risks.as_of]
    export_list(risks, published_directory(store, settings), settings.lists.percent, later)


def published_directory(store: Store, settings: Settings) -> Path:
    return settings.lists.directory or store.path / "published"


def _keep(store: Store, risks: RiskList, history: History) -> RiskList:
    """Check and save the list, unless the store has it already, and no refresh of the same time says otherwise."""
    with changing_lists(store):
        reader = ListReader(store)
        with suppress(StoreError):  # there is none of this time, or it is damaged
            kept, standing = lists.read_list(store, risks.as_of), reader.serving(risks.as_of).newest.risks
            if standing and kept.says_the_same_as(risks) and standing.says_the_same_as(risks):
                return kept
        risks = check_list(reader, risks, history)
        revision = lists.save_list(store, risks)
    if revision > 1:
        warn(
            "list.revised",
            Subject("list"),
            f"This is revision {revision} of the list as of {format_time(risks.as_of)}. "
            "The first is kept, and the scorecard goes on judging it.",
        )
    return risks
