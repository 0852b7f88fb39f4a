"""Which tier each host belongs in: by its risk, steadied by hysteresis, overruled by people, and capped."""

import logging
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field

import polars as pl

from hearank.core import InputError
from hearank.domain.pools import select_hosts
from hearank.domain.risk_list import share_of
from hearank.domain.tiers import Override, Tier
from hearank.settings import Settings
from hearank.settings.schedulers import SyncSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Mark:
    tier: Tier
    percentile: int | None  # the share of hosts that are safer, from 0 to 99
    probability: float | None
    pinned: bool = False


@dataclass(frozen=True)
class Tiering:
    marks: dict[str, Mark]  # by host; an exempt host has none
    held_back: dict[str, str]  # hosts that would be risky, each with the setting whose cap stopped it


@dataclass(frozen=True)
class EarlierMarks:
    """What earlier syncs did to a cluster."""

    tiers: Mapping[str, Tier | None] = field(default_factory=dict)  # of each of its hosts
    newly_risky: Set[str] = frozenset()  # in the last 24 hours


@dataclass
class _Cap:
    setting: str
    room: int
    hosts: Set[str]  # those that use up its room


def assign_tiers(
    hosts: pl.DataFrame, settings: Settings, overrides: Mapping[str, Override], earlier: EarlierMarks
) -> Tiering:
    """Tier some rows of a list. Shares are of these rows, so each cluster has safe and risky hosts of its own."""
    marks = {}
    for host, mark in _marks_by_risk(hosts, settings.sync, earlier):
        if host not in overrides:
            marks[host] = mark
        elif tier := overrides[host].tier:
            marks[host] = Mark(tier, mark.percentile, mark.probability, pinned=True)

    caps, held_back = _caps(hosts, settings, overrides, earlier), {}
    # Caps only ever keep a host out of the risky tier, so they cannot block a release.
    risky = [host for host, mark in marks.items() if mark.tier is Tier.RISKY]
    for host in sorted(risky, key=lambda host: not marks[host].pinned):
        applying = [cap for cap in caps if host in cap.hosts]
        if full := next((cap for cap in applying if cap.room <= 0), None):
            held_back[host] = full.setting
            marks[host] = Mark(Tier.NORMAL, marks[host].percentile, marks[host].probability)
        else:
            for cap in applying:
                cap.room -= 1
    return Tiering(marks, held_back)


def _marks_by_risk(hosts: pl.DataFrame, policy: SyncSettings, earlier: EarlierMarks) -> Iterator[tuple[str, Mark]]:
    ascending = hosts["probability"].drop_nulls().sort().to_list()
    total = len(ascending)
    rows = hosts.select("host", "probability", pl.col("unobserved_since", "probation_until").is_not_null()).iter_rows()
    for riskier, (host, probability, unobserved, on_probation) in enumerate(rows):
        if probability is None:
            yield host, Mark(Tier.UNKNOWN, None, None)
            continue
        # Hosts that tie have the same number below them, so the safe tier never splits them by name.
        safer = bisect_left(ascending, probability)
        was = earlier.tiers.get(host)
        risky_percent = policy.risky_percent + (policy.hysteresis_percent if was is Tier.RISKY else 0)
        safe_percent = policy.safe_percent + (policy.hysteresis_percent if was is Tier.SAFE else 0)
        among_safest = safer < share_of(total, policy.safe_percent)
        if not among_safest and riskier < share_of(total, risky_percent):
            tier = Tier.RISKY
        elif unobserved:
            yield host, Mark(Tier.UNKNOWN, None, probability)
            continue
        elif safer < share_of(total, safe_percent) and not on_probation:
            tier = Tier.SAFE
        else:
            tier = Tier.NORMAL
        yield host, Mark(tier, 100 * safer // total, probability)


def _caps(
    hosts: pl.DataFrame, settings: Settings, overrides: Mapping[str, Override], earlier: EarlierMarks
) -> list[_Cap]:
    policy, everyone = settings.sync, set(hosts["host"])
    # A host that was counted today is not counted again, so a killed sync can be finished.
    newcomers = {host for host, tier in earlier.tiers.items() if tier is not Tier.RISKY}
    daily_room = share_of(len(everyone), policy.max_daily_percent) - len(earlier.newly_risky)
    return [
        _Cap("sync.max_hosts", policy.max_hosts, everyone),
        _Cap("sync.max_percent", share_of(len(everyone), policy.max_percent), everyone),
        _Cap("sync.max_daily_percent", daily_room, newcomers - set(earlier.newly_risky) - set(overrides)),
        *(
            _Cap(f"sync.max_pool_percent of {name}", share_of(len(pool), policy.max_pool_percent), pool)
            for name, pool in _pools(hosts, settings)
        ),
    ]


def _pools(hosts: pl.DataFrame, settings: Settings) -> Iterator[tuple[str, set[str]]]:
    for name, selector in settings.fleet.pools.items():
        try:
            yield name, set(select_hosts(hosts, selector)["host"])
        except InputError as error:  # it must not keep a list out of service, or block releases
            log.warning("The pool '%s' has no cap. %s", name, error)
