"""Comparing the ways to hold spare trays and blocks that a file describes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from hearank.advice.reliability import HostRate
from hearank.core import InputError, track
from hearank.core.display import Displayed
from hearank.core.tables import as_frame
from hearank.impact import Assessment, Cluster, Strategy, assess, best_strategy, simulate_cett, winner_map
from hearank.settings.loading import load_toml
from hearank.settings.sparing import SparingFile

_MTBF_FACTORS = (1 / 16, 1 / 4, 1 / 2, 1, 2, 4, 16)
_MTTR_FACTORS = (1 / 24, 1 / 4, 1, 3, 7)


@dataclass(frozen=True)
class Strategies(Displayed):
    assessments: list[Assessment]
    best: Assessment
    simulated_cett: dict[str, float]  # by name; empty unless simulated

    def to_polars(self) -> pl.DataFrame:
        return as_frame(vars(one) | {"simulated_cett": self.simulated_cett.get(one.name)} for one in self.assessments)


def read_sparing(path: Path) -> tuple[Cluster, list[Strategy]]:
    file = load_toml(path, SparingFile)
    hardware, job = file.cluster, file.job
    try:
        cluster = Cluster(
            zones=hardware.zones,
            zone_gpus=hardware.racks_per_zone * hardware.gpus_per_rack,
            tray_gpus=hardware.gpus_per_tray,
            group_gpus=job.group_gpus,
            **{name: getattr(hardware, name).total_seconds() for name in ("tray_mtbf", "rack_mtbf", "mttr")},
            **{name: getattr(job, name).total_seconds() for name in ("interval", "save", "detection", "restart")},
        )
        strategies = [
            Strategy(name=row.name or f"{row.block_gpus}/{row.spare_gpus}", **row.model_dump(exclude={"name"}))
            for row in file.strategies
        ]
        if len({strategy.name for strategy in strategies}) < len(strategies):
            raise InputError("Two strategies have the same name. Give each a `name` of its own.")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return cluster, strategies


def cluster_at_rate(cluster: Cluster, rate: HostRate) -> Cluster:
    """The cluster with trays that fail as often, GPU for GPU, as the hosts do."""
    if not rate.per_second:
        raise InputError("A failure rate of zero gives no time between failures. State a rate above zero.")
    return replace(cluster, tray_mtbf=rate.gpus_per_host / cluster.tray_gpus / rate.per_second)


def compare_strategies(cluster: Cluster, strategies: Sequence[Strategy], seed: int | None = None) -> Strategies:
    """With a `seed`, each is also simulated."""
    assessments, simulated = [assess(cluster, strategy) for strategy in strategies], {}
    if seed is not None:
        for strategy, result in zip(track(strategies, "Simulating faults and repairs"), assessments, strict=True):
            simulated[strategy.name] = simulate_cett(cluster, strategy, result.spare_blocks, seed=seed)
    return Strategies(assessments, best_strategy(cluster, strategies), simulated)


def map_winners(
    cluster: Cluster, strategies: Sequence[Strategy], tray_mtbfs: Sequence[float], mttrs: Sequence[float]
) -> dict[tuple[float, float], Assessment]:
    """Like `winner_map`. An axis that is not given spreads around the cluster's own value."""
    tray_mtbfs = tray_mtbfs or [cluster.tray_mtbf * factor for factor in _MTBF_FACTORS]
    return winner_map(cluster, strategies, tray_mtbfs, mttrs or [cluster.mttr * factor for factor in _MTTR_FACTORS])
