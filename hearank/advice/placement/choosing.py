"""Which hosts a job gets: by their cost, within few racks, or within the fewest domains of a topology."""

from collections.abc import Mapping, Sequence, Set

import polars as pl

from hearank.advice.outlook import speed_at_random
from hearank.advice.placement.limits import Limits
from hearank.core import InputError
from hearank.core.arrays import Integers
from hearank.domain.tiers import Override, Tier
from hearank.domain.topology import domain_names
from hearank.impact import (
    random_rate,
    random_rate_as_tight,
    random_speed_as_tight,
    safest_hosts,
    safest_hosts_in_racks,
    tightest_hosts,
)

_HOST, _RATE = pl.col("host"), pl.col("rate")
# A column for each level, with the number of the host's domain.
_NUMBER = "domain."


def with_costs(hosts: pl.DataFrame, overrides: Mapping[str, Override], control: Set[str]) -> pl.DataFrame:
    """Add the `cost` by which hosts are chosen, and whether each is `untrusted` or `pinned_risky`.

    Either costs more than all others together, so it is taken only where they do not suffice.
    """
    safe, normal, risky = (
        _HOST.is_in([host for host, override in overrides.items() if override.tier is tier])
        for tier in (Tier.SAFE, Tier.NORMAL, Tier.RISKY)
    )
    neutral = normal | _HOST.is_in(list(control))
    rate = pl.when(safe).then(0).when(neutral).then((_RATE / pl.col("gpus")).median() * pl.col("gpus")).otherwise(_RATE)
    untrusted = pl.col("probation_until").is_not_null() & ~(safe | neutral | risky)
    cost = rate + (untrusted + 2 * risky) * (_RATE.sum() * pl.col("gpus"))
    return hosts.with_columns(cost=cost, untrusted=untrusted, pinned_risky=risky, pinned_safe=safe)


def with_domain_numbers(hosts: pl.DataFrame, topology: Sequence[str]) -> pl.DataFrame:
    """A host with no domain at some level shares that level only with those that it shares the one below with."""
    names, below = domain_names(hosts, topology), pl.int_range(hosts.height, eager=True)
    for level in names:
        below = level.rank("dense").cast(pl.Int64).fill_null(-1 - below.rank("dense").cast(pl.Int64))
        hosts = hosts.with_columns(below.alias(_NUMBER + level.name))
    return hosts


def spans(hosts: pl.DataFrame, topology: Sequence[str]) -> dict[str, int]:
    return {level: hosts[_NUMBER + level].n_unique() for level in topology}


def choose(hosts: pl.DataFrame, gpus: int, limits: Limits) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The placement, and the one with a further domain."""
    options, refusals = [], []
    for group in limits.groups(hosts, gpus):
        try:
            options.append((group, _best_among(group, gpus, limits)))
        except InputError as refusal:
            refusals.append(refusal)
    if not options:
        raise refusals[0]
    group, best = min(options, key=lambda option: _drawbacks(option[1], limits))
    if not limits.topology:
        return best, best
    extra = limits.extra_domains
    chosen = _widened(group, best, gpus, limits.topology, extra) if extra else best
    return chosen, _widened(group, best, gpus, limits.topology, extra + 1)


def slow_among(hosts: pl.DataFrame, chosen: pl.DataFrame, limits: Limits) -> list[str]:
    """Those that could hold back a random choice of the same hardware, the slowest first."""
    slow = hosts.filter(pl.col("speed") < 1, *(_shared(column, chosen) for column in limits.hardware))
    return slow.sort("speed", "host")["host"].to_list()


def at_random(hosts: pl.DataFrame, chosen: pl.DataFrame, gpus: int, limits: Limits) -> tuple[float, float]:
    """The job's failure rate and speed under a scheduler that keeps the same limits, and knows nothing of either."""
    hosts = hosts.filter(True, *(_shared(column, chosen) for column in limits.hardware))
    rates, sizes = hosts["rate"].to_numpy(), hosts["gpus"].to_numpy()
    places = [limits.rack] if limits.rack else [_NUMBER + level for level in limits.topology]
    if not (levels := [*places, *limits.networks]):
        return random_rate(rates, sizes, gpus), speed_at_random(hosts, gpus)
    taken = hosts.select(_shared("host", chosen)).to_series().to_numpy()
    domains, speeds = [_numbered(hosts[level]) for level in levels], hosts["speed"].fill_null(1).to_numpy()
    return random_rate_as_tight(rates, sizes, domains, taken), random_speed_as_tight(speeds, domains[0], taken)


def nearest_others(hosts: pl.DataFrame, chosen: pl.DataFrame, limits: Limits, count: int) -> list[str]:
    """The hosts that could stand in for chosen ones: the nearest first, and of those the cheapest."""
    others = hosts.filter(
        ~_shared("host", chosen),
        ~pl.col("pinned_risky"),
        pl.col("gpus") >= chosen["gpus"].min(),
        *(_shared(column, chosen) for column in limits.shared_with_spares(chosen)),
    )
    distances = [~_shared(_NUMBER + level, chosen) for level in reversed(limits.topology)]
    return others.sort(*distances, "cost", maintain_order=True)["host"].head(count).to_list()


def _best_among(hosts: pl.DataFrame, gpus: int, limits: Limits) -> pl.DataFrame:
    if limits.topology:
        return _tightest(hosts, gpus, limits.topology)
    if limits.rack and limits.max_racks is not None:
        return _within_racks(hosts, gpus, limits.rack, limits.max_racks)
    return hosts[safest_hosts(hosts["cost"].to_numpy(), hosts["gpus"].to_numpy(), gpus)]


def _drawbacks(chosen: pl.DataFrame, limits: Limits) -> tuple[float, ...]:
    """Gravest first. Hosts whose model is unknown may be of several."""
    widths = reversed(spans(chosen, limits.topology).values())
    return chosen["pinned_risky"].any(), limits.lacks_model(chosen), *widths, float(chosen["cost"].sum())


def _within_racks(hosts: pl.DataFrame, gpus: int, column: str, most: int) -> pl.DataFrame:
    racks = _numbered(hosts[column])
    return hosts[safest_hosts_in_racks(hosts["cost"].to_numpy(), hosts["gpus"].to_numpy(), racks, gpus, most)]


def _tightest(hosts: pl.DataFrame, gpus: int, topology: Sequence[str]) -> pl.DataFrame:
    """A pin to the risky tier counts for more than a domain, unless the job cannot do without those hosts."""
    unpinned = hosts.filter(~pl.col("pinned_risky"))
    offered = unpinned if unpinned["gpus"].sum() >= gpus else hosts
    domains = [offered[_NUMBER + level].to_numpy() for level in topology]
    return offered[tightest_hosts(offered["cost"].to_numpy(), offered["gpus"].to_numpy(), domains, gpus)]


def _widened(hosts: pl.DataFrame, chosen: pl.DataFrame, gpus: int, topology: Sequence[str], extra: int) -> pl.DataFrame:
    """A placement that may use `extra` more domains of the narrowest level, from as near to `chosen` as they are."""
    leaf, usable = _NUMBER + topology[0], hosts.filter(~pl.col("pinned_risky") | _shared("host", chosen))
    most = chosen[leaf].n_unique() + extra
    for level in (*topology[1:], None):
        near = usable.filter(_shared(_NUMBER + level, chosen)) if level else usable
        if near[leaf].n_unique() >= most:
            break
    wider = _within_racks(near, gpus, leaf, most)
    # The same costs, added in another order, differ in their last digits.
    return wider if float(wider["cost"].sum()) < float(chosen["cost"].sum()) * (1 - 1e-9) else chosen


def _shared(column: str, chosen: pl.DataFrame) -> pl.Expr:
    return pl.col(column).is_in(chosen[column].unique().implode(), nulls_equal=True)


def _numbered(domains: pl.Series) -> Integers:
    return domains.rank("dense").fill_null(0).cast(pl.Int64).to_numpy()
