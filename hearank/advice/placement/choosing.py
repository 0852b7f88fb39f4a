"""Which hosts a job gets: by their cost, within few racks, or within the fewest domains of a topology."""

from collections.abc import Mapping, Sequence, Set

import polars as pl

from hearank.core import InputError, count_of
from hearank.core.arrays import Integers
from hearank.domain.tiers import Override, Tier
from hearank.domain.topology import FABRIC, domain_names
from hearank.impact import safest_hosts, safest_hosts_in_racks, tightest_hosts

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


def cheapest(hosts: pl.DataFrame, gpus: int) -> pl.DataFrame:
    return hosts[safest_hosts(hosts["cost"].to_numpy(), hosts["gpus"].to_numpy(), gpus)]


def within_racks(hosts: pl.DataFrame, gpus: int, column: str, most: int) -> pl.DataFrame:
    racks: Integers = hosts[column].rank("dense").cast(pl.Int64).to_numpy() - 1
    return hosts[safest_hosts_in_racks(hosts["cost"].to_numpy(), hosts["gpus"].to_numpy(), racks, gpus, most)]


def tightest(hosts: pl.DataFrame, gpus: int, topology: Sequence[str]) -> pl.DataFrame:
    """A pin to the risky tier counts for more than a domain, unless the job cannot do without those hosts."""
    for offered in (hosts.filter(~pl.col("pinned_risky")), hosts):
        if _room(offered, topology) >= gpus:
            break
    else:
        if hosts["gpus"].sum() >= gpus:
            raise InputError(
                f"No switch joins hosts with {count_of(gpus, 'GPU')}: the largest network has "
                f"{_room(hosts, topology):,} available. Ask for fewer, or use --anywhere."
            )
    domains = [offered[_NUMBER + level].to_numpy() for level in topology]
    return offered[tightest_hosts(offered["cost"].to_numpy(), offered["gpus"].to_numpy(), domains, gpus)]


def widened(hosts: pl.DataFrame, chosen: pl.DataFrame, gpus: int, topology: Sequence[str], extra: int) -> pl.DataFrame:
    """A placement that may use `extra` more domains of the narrowest level, from as near to `chosen` as they are."""
    leaf, usable = _NUMBER + topology[0], hosts.filter(~pl.col("pinned_risky") | _shared("host", chosen))
    most = chosen[leaf].n_unique() + extra
    for level in (*topology[1:], None):
        near = usable.filter(_shared(_NUMBER + level, chosen)) if level else usable
        if level == FABRIC or near[leaf].n_unique() >= most:
            break
    wider = within_racks(near, gpus, leaf, most)
    # The same costs, added in another order, differ in their last digits.
    return wider if float(wider["cost"].sum()) < float(chosen["cost"].sum()) * (1 - 1e-9) else chosen


def nearest_others(hosts: pl.DataFrame, chosen: pl.DataFrame, topology: Sequence[str], count: int) -> list[str]:
    """The hosts that could stand in for chosen ones: the nearest first, and of those the cheapest."""
    others = hosts.filter(~_shared("host", chosen), ~pl.col("pinned_risky"), pl.col("gpus") >= chosen["gpus"].min())
    if FABRIC in topology:
        others = others.filter(_shared(_NUMBER + FABRIC, chosen))
    distances = [~_shared(_NUMBER + level, chosen) for level in reversed(topology)]
    return others.sort(*distances, "cost", maintain_order=True)["host"].head(count).to_list()


def _shared(column: str, chosen: pl.DataFrame) -> pl.Expr:
    return pl.col(column).is_in(chosen[column].unique().implode())


def _room(hosts: pl.DataFrame, topology: Sequence[str]) -> int:
    """The most GPUs that one job can have."""
    networks = hosts.group_by(_NUMBER + FABRIC if FABRIC in topology else pl.lit(0)).agg(pl.sum("gpus"))
    return max(networks["gpus"], default=0)
