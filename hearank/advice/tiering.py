"""Which tier each host belongs in: by its risk, steadied by hysteresis, overruled by people, and capped."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from statistics import mode

import polars as pl

from hearank.core import InputError, Subject, warn
from hearank.domain.pools import select_hosts
from hearank.domain.risk_list import share_of
from hearank.domain.status import TREATMENTS, Status, has_status
from hearank.domain.tiers import Override, Tier
from hearank.domain.topology import domain_names, domains_at, find_level
from hearank.settings import Settings
from hearank.settings.schedulers import SyncSettings


@dataclass(frozen=True)
class Mark:
    tier: Tier
    percentile: int | None  # the share of hosts that are safer, from 0 to 99
    probability: float | None  # where tiers go by domain, the mean of the host's domain
    pinned: bool = False
    on_probation: bool = False
    status: Status = Status.UP

    @property
    def trusted(self) -> bool:
        return TREATMENTS[self.status].trusted

    @property
    def barred(self) -> bool:
        return TREATMENTS[self.status].barred


_UNSTEERED = Mark(Tier.NORMAL, 50, None)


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
    hosts: pl.DataFrame,
    settings: Settings,
    overrides: Mapping[str, Override],
    earlier: EarlierMarks,
    topology: Sequence[str] = (),
    control: Set[str] = frozenset(),
) -> Tiering:
    """Tier some rows of a list. Shares are of these rows, so each cluster has safe and risky hosts of its own."""
    policy, is_control = settings.sync, pl.col("host").is_in(list(control))
    units = _units(hosts, topology, policy.tier_by).filter(~is_control)
    marks = dict(_marks_by_risk(units, policy, earlier))
    marks |= dict.fromkeys(hosts.filter(is_control)["host"], _UNSTEERED)
    for host in overrides.keys() & marks.keys():
        if tier := overrides[host].tier:
            marks[host] = replace(marks[host], tier=tier, pinned=True)
        else:
            del marks[host]

    risky = [host for host, mark in marks.items() if mark.tier is Tier.RISKY]
    unit_of = dict(units.filter(pl.col("host").is_in(risky)).select("host", "unit").iter_rows())
    together = defaultdict(list)
    for host in sorted(risky, key=lambda host: not marks[host].pinned):
        together[host if marks[host].pinned else unit_of[host]].append(host)
    caps = [*_caps(hosts, settings, overrides, earlier), *_domain_caps(hosts, topology, policy, risky)]
    held_back = _over_caps(together.values(), caps, set(risky))
    marks |= {host: replace(marks[host], tier=Tier.NORMAL, pinned=False) for host in held_back}
    # Status comes last, so that nothing above can overrule it.
    statuses = hosts.filter(~has_status(Status.UP)).select("host", "status").iter_rows()
    marks |= {
        host: _by_status(replace(marks[host], status=Status(status))) for host, status in statuses if host in marks
    }
    return Tiering(marks, held_back)


def _by_status(mark: Mark) -> Mark:
    """A risky host stays so, since that tier is trusted still less."""
    stands = mark.trusted or mark.tier is Tier.RISKY or (mark.pinned and not mark.barred)
    return mark if stands else replace(mark, tier=Tier.UNKNOWN, percentile=None, pinned=False)


def _units(hosts: pl.DataFrame, topology: Sequence[str], level: str | None) -> pl.DataFrame:
    """The hosts, riskiest first, with the number of the `unit` that gets one tier: the host, or its whole domain."""
    if level is None:
        return hosts.with_row_index("unit")
    risk, domain = pl.col("probability"), pl.col("domain")
    # Probation raises a domain's mean like any risk, and takes no host out of it.
    pooled = hosts.with_columns(domain=domains_at(hosts, topology, level)).with_columns(
        probability=pl.when(risk.is_not_null(), domain.is_not_null()).then(risk.mean().over(domain)).otherwise(risk),
        probation_until=pl.when(domain.is_null()).then("probation_until"),
    )
    ordered = pooled.sort(risk, domain, descending=[True, False], nulls_last=True, maintain_order=True)
    return ordered.with_columns(unit=(domain != domain.shift()).fill_null(True).cum_sum())


def _marks_by_risk(units: pl.DataFrame, policy: SyncSettings, earlier: EarlierMarks) -> Iterator[tuple[str, Mark]]:
    ascending = units["probability"].drop_nulls().sort().to_list()
    total = len(ascending)
    were = _earlier_tiers(units, earlier) if policy.tier_by else earlier.tiers
    flag = pl.col("probation_until").is_not_null()
    rows = units.select("host", "probability", flag, riskier=pl.col("unit").rank("min") - 1).iter_rows()
    for host, probability, on_probation, riskier in rows:
        if probability is None:
            yield host, Mark(Tier.UNKNOWN, None, None)
            continue
        # Hosts that tie have the same number below them, so the safe tier never splits them by name.
        safer = bisect_left(ascending, probability)
        was = were.get(host)
        risky_percent = policy.risky_percent + (policy.hysteresis_percent if was is Tier.RISKY else 0)
        safe_percent = policy.safe_percent + (policy.hysteresis_percent if was is Tier.SAFE else 0)
        among_safest = safer < share_of(total, policy.safe_percent)
        if not among_safest and riskier < share_of(total, risky_percent):
            tier = Tier.RISKY
        elif safer < share_of(total, safe_percent) and not on_probation:
            tier = Tier.SAFE
        else:
            tier = Tier.NORMAL
        yield host, Mark(tier, 100 * safer // total, probability, on_probation=on_probation)


def _earlier_tiers(units: pl.DataFrame, earlier: EarlierMarks) -> dict[str, Tier | None]:
    """A domain had the tier of most of its hosts, or hysteresis would split it."""
    were: dict[str, Tier | None] = {}
    for members in units.group_by("unit").agg("host")["host"].to_list():
        were |= dict.fromkeys(members, mode(map(earlier.tiers.get, members)))
    return were


def _over_caps(units: Iterable[list[str]], caps: Sequence[_Cap], risky: Set[str]) -> dict[str, str]:
    """Caps only ever keep a whole unit out of the risky tier, so they cannot block a release."""
    caps_of, held_back = defaultdict(list), dict[str, str]()
    for number, cap in enumerate(caps):
        for host in risky & cap.hosts:
            caps_of[host].append(number)
    for members in units:
        uses = Counter(number for host in members for number in caps_of[host])
        if full := next((caps[number] for number, count in uses.items() if caps[number].room < count), None):
            held_back |= dict.fromkeys(members, full.setting)
        else:
            for number, count in uses.items():
                caps[number].room -= count
    return held_back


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


def _domain_caps(
    hosts: pl.DataFrame, topology: Sequence[str], policy: SyncSettings, risky: list[str]
) -> Iterator[_Cap]:
    """For the levels above the one that tiers go by."""
    if policy.tier_by:
        level = find_level(hosts, policy.tier_by)
        topology = topology[topology.index(level) + 1 :] if level in topology else ()
    for names in domain_names(hosts, topology) if topology else ():
        host = pl.col("host")
        domains = hosts.select("host", domain=names).drop_nulls().group_by("domain")
        for name, size, members in domains.agg(pl.len(), host.filter(host.is_in(risky))).iter_rows():
            if len(members) > (room := share_of(size, policy.max_domain_percent)):
                yield _Cap(f"sync.max_domain_percent of {names.name} {name}", room, set(members))


def _pools(hosts: pl.DataFrame, settings: Settings) -> Iterator[tuple[str, set[str]]]:
    for name, selector in settings.fleet.pools.items():
        try:
            yield name, set(select_hosts(hosts, selector)["host"])
        except InputError as error:  # it must not keep a list out of service, or block releases
            warn(
                "sync.pool-uncapped",
                Subject("settings", f"fleet.pools.{name}"),
                f"The pool '{name}' has no cap.",
                f"{error}",
            )
