"""What the server has read in a process apart. Each function gives what its command would."""

import hashlib
from dataclasses import asdict
from datetime import datetime
from typing import Any

from hearank.core import now
from hearank.core.results import as_document
from hearank.domain.risk_list import RiskList
from hearank.evaluation.kept_lists import Kind
from hearank.history.incidents.merging import merge_incidents
from hearank.queries.fleet import fleet_at
from hearank.queries.gpus import list_cards
from hearank.queries.measuring import measure_store
from hearank.queries.report import report_page
from hearank.queries.scorecard import scorecard as judge_lists
from hearank.queries.sources import list_feeds
from hearank.settings import Settings
from hearank.store import Store

_RELOADS_BETWEEN_LOOKS = 5  # the server's, for each of an open page's


def page(store: Store, settings: Settings, risks: RiskList) -> tuple[bytes, str]:
    """The page, and a digest of it."""
    follow_every = _RELOADS_BETWEEN_LOOKS * settings.serve.reload_every
    content = report_page(store, settings, risks, follow_every=follow_every).encode()
    return content, hashlib.blake2b(content, digest_size=12).hexdigest()


def scorecard(store: Store, settings: Settings, days: int | None, kind: Kind) -> dict[str, Any]:
    return as_document(judge_lists(store, settings, now(), days=days, kind=kind))


def measured(store: Store, settings: Settings, start: datetime | None, end: datetime | None) -> dict[str, Any]:
    return as_document(measure_store(store, settings, settings.impact.job(), start, end))


def cards(store: Store, settings: Settings) -> dict[str, Any]:
    fields = dict(vars(list_cards(store, settings)))
    return {"gpus": fields.pop("cards"), **fields}


def incidents(store: Store, settings: Settings) -> dict[str, Any]:
    history = fleet_at(store, settings, now())
    rows = merge_incidents(history.all_failures).reverse()
    return {"as_of": history.as_of, "simulated": history.simulated, "incidents": rows}


def sources(store: Store, settings: Settings) -> dict[str, Any]:
    history = fleet_at(store, settings, now())
    rows = [asdict(feed) for feed in list_feeds(store, settings, history)]
    return {"as_of": history.as_of, "simulated": history.simulated, "sources": rows}
