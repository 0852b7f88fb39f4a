"""Laying the newest topology over a list, which may be older than it."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from hearank.core import StoreError
from hearank.domain.risk_list import RiskList
from hearank.history.topology import with_domains
from hearank.settings import Settings
from hearank.store import Store, current
from hearank.store.topology import read_topologies


def located_list(store: Store, settings: Settings, at: datetime | None = None) -> RiskList:
    """The newest list as of `at`, on today's network."""
    return located(store, settings, current.newest_list(store, at))


def located(store: Store, settings: Settings, risks: RiskList) -> RiskList:
    with suppress(StoreError):  # without the database, the list's own topology stands
        hosts, levels = with_domains(risks.hosts, read_topologies(store), settings.fleet)
        return replace(risks, hosts=hosts, topology=levels)
    return risks
