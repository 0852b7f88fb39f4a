"""What a job's hosts must have in common, and so which could stand in for them or be drawn in their place."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from hearank.core import InputError, count_of, some_of
from hearank.domain.pools import field_column
from hearank.domain.records import METADATA_PREFIX, model_column
from hearank.domain.risk_list import RiskList
from hearank.domain.topology import FABRIC, NVLINK, block_level

_NETWORK = METADATA_PREFIX + FABRIC


@dataclass(frozen=True)
class Limits:
    topology: Sequence[str]  # the levels of which the job spans as few domains as it can, narrowest first
    extra_domains: int
    max_racks: int | None
    # Columns of the hosts, or None where they do not matter.
    rack: str | None
    model: str | None
    network: str | None
    mixed: bool
    anywhere: bool

    @classmethod
    def of(
        cls, risks: RiskList, rack_field: str, extra_domains: int, max_racks: int | None, *, mixed: bool, anywhere: bool
    ) -> Self:
        topology = () if anywhere or max_racks is not None else risks.topology
        if extra_domains and not topology:
            raise InputError("Extra domains need a topology, and cannot go with a limit on racks or placing anywhere.")
        if rack_field == "rack" and risks.topology and METADATA_PREFIX + rack_field not in risks.hosts:
            rack_field = risks.topology[0]
        rack = None if max_racks is None else field_column(risks.hosts, rack_field)
        network = _NETWORK if _NETWORK in risks.hosts else None
        return cls(topology, extra_domains, max_racks, rack, model_column(risks.hosts), network, mixed, anywhere)

    @property
    def hardware(self) -> list[str]:
        """The columns in which all of the job's hosts are equal."""
        return [] if self.mixed else [*filter(None, [self.model]), "gpus"]

    @property
    def networks(self) -> list[str]:
        return [self.network] if self.network and not self.anywhere else []

    @property
    def is_located(self) -> pl.Expr:
        places = [self.rack] if self.rack else [METADATA_PREFIX + level for level in self.topology]
        return pl.any_horizontal(pl.col(places).is_not_null()) if places else pl.lit(True)

    def lacks_model(self, hosts: pl.DataFrame) -> bool:
        return self.model in self.hardware and hosts[str(self.model)].has_nulls()

    def groups(self, hosts: pl.DataFrame, gpus: int) -> list[pl.DataFrame]:
        """The sets of hosts that can work together, and are enough for the job."""
        keys = [*self.hardware, *self.networks]
        if not keys or hosts["gpus"].sum() < gpus:  # choosing among them says that they are too few
            return [hosts]
        if (roomy := hosts.filter(pl.col("gpus").sum().over(keys) >= gpus)).height:
            return roomy.partition_by(keys, maintain_order=True)
        kinds = hosts.partition_by(self.hardware) if self.hardware else [hosts]
        rooms = sorted(((int(kind["gpus"].sum()), self.say_kind(kind)) for kind in kinds), reverse=True)
        if rooms[0][0] >= gpus:
            largest = hosts.group_by(keys).agg(room=pl.sum("gpus"))["room"].max()
            raise InputError(
                f"No switch joins hosts with {count_of(gpus, 'GPU')}: the largest network has {largest!s} available. "
                "Ask for fewer."
            )
        available = some_of([f"{room:,} in {kind}" for room, kind in rooms], separator="; ")
        raise InputError(
            f"No one kind of host has {count_of(gpus, 'GPU')} available: there are {available}. "
            "Ask for fewer, or if the job can run on several kinds, use --mixed."
        )

    def say_kind(self, hosts: pl.DataFrame) -> str:
        size, model = hosts["gpus"][0], hosts[self.model][0] if self.model else None
        return f"hosts of {size} {model}" if model else f"hosts of {count_of(size, 'GPU')} of no known model"

    def shared_with_spares(self, chosen: pl.DataFrame) -> Iterator[str]:
        """The columns in which a host must equal one of the job's to take its place."""
        yield from filter(None, [*self.hardware, self.model, self.network])
        if self.rack and chosen[self.rack].n_unique() == self.max_racks:
            yield self.rack
        # NVLink does not reach beyond its domain, and nothing is known to join the domains of the widest level.
        closed = NVLINK, block_level(0), *self.topology[1:][-1:]
        yield from (METADATA_PREFIX + level for level in self.topology if level in closed)
