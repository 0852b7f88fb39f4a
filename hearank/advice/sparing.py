"""Comparing the sparing strategies of a file."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from hearank import impact
from hearank.advice.rates import HostRate
from hearank.core.errors import InputError
from hearank.core.progress import track
from hearank.core.times import HOUR_SECONDS
from hearank.impact import Cluster, Strategy
from hearank.settings.loading import load_toml
from hearank.settings.sparing import SparingFile

_MTBF_FACTORS = (1 / 16, 1 / 4, 1 / 2, 1, 2, 4, 16)
_MTTR_FACTORS = (1 / 24, 1 / 4, 1, 3, 7)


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


def at_rate(cluster: Cluster, rate: HostRate) -> Cluster:
    """The cluster with trays that fail as often, GPU for GPU, as the hosts do."""
    if not rate.per_second:
        raise InputError("A failure rate of zero gives no MTBF. State a rate above zero.")
    return replace(cluster, tray_mtbf=rate.gpus_per_host / cluster.tray_gpus / rate.per_second)


def compare_strategies(cluster: Cluster, strategies: Sequence[Strategy], seed: int | None = None) -> dict[str, Any]:
    """Each strategy and the best, ready for JSON. With a `seed`, each is also simulated."""
    rows = []
    for strategy in strategies if seed is None else track(strategies, "Simulating faults and repairs"):
        result = impact.assess(cluster, strategy)
        row = asdict(result)
        row["block_mtbf_hours"] = row.pop("block_mtbf") / HOUR_SECONDS
        if seed is not None:
            row["simulated_cett"] = impact.simulate_cett(cluster, strategy, result.spare_blocks, seed=seed)
        rows.append(row)
    return {
        "cluster_gpus": cluster.zones * cluster.zone_gpus,
        "tray_mtbf_hours": cluster.tray_mtbf / HOUR_SECONDS,
        "mttr_hours": cluster.mttr / HOUR_SECONDS,
        "best": impact.best_strategy(cluster, strategies).name,
        "strategies": rows,
    }


def map_winners(
    cluster: Cluster, strategies: Sequence[Strategy], tray_mtbfs: Sequence[float], mttrs: Sequence[float]
) -> list[dict[str, Any]]:
    """The winner over a grid. An axis that is not given spreads around the cluster's own value."""
    winners = impact.winner_map(
        cluster,
        strategies,
        tray_mtbfs or [cluster.tray_mtbf * factor for factor in _MTBF_FACTORS],
        mttrs or [cluster.mttr * factor for factor in _MTTR_FACTORS],
    )
    return [
        {
            "tray_mtbf_hours": mtbf / HOUR_SECONDS,
            "mttr_hours": mttr / HOUR_SECONDS,
            "best": best.name,
            "goodput": best.goodput,
        }
        for (mtbf, mttr), best in winners.items()
    ]
