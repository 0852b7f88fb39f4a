"""Laying the newest topology over a list, which may be older than it."""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from hearank.core import StoreError
from hearank.domain.risk_list import RiskList
from hearank.history.topology import with_domains
from hearank.store import Store
from hearank.store.topology import read_topologies

if TYPE_CHECKING:
    from hearank.settings import Settings


def located(store: Store, settings: "Settings | None", risks: RiskList) -> RiskList:
    with suppress(StoreError):  # without the database, the list's own topology stands
        hosts, levels = with_domains(risks.hosts, read_topologies(store), settings.fleet if settings else None)
        return replace(risks, hosts=hosts, topology=levels)
    return risks
