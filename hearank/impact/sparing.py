"""How many spare trays and blocks to hold ("Sparing Strategies to Minimize Reliability Impact", MLSys 2026).

A cluster has zones, a zone has blocks, and a block has trays. A spare tray can stand in only within its block,
and a spare block only within its zone. Times are in seconds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from hearank.core import InputError
from hearank.core.arrays import Floats, Integers
from hearank.impact._checks import require_between, require_positive, require_zero_or_more

MAX_ZONES = 1000
MAX_ZONE_GPUS = 1_000_000


@dataclass(frozen=True)
class Cluster:
    zones: int
    zone_gpus: int
    tray_gpus: int
    group_gpus: int  # the job grows by placement groups of this size, each within a zone
    tray_mtbf: float
    rack_mtbf: float
    mttr: float
    interval: float  # work between checkpoints
    save: float
    detection: float
    restart: float

    def __post_init__(self) -> None:
        require_between(1, MAX_ZONES, number_of_zones=self.zones)
        require_between(1, MAX_ZONE_GPUS, GPUs_in_a_zone=self.zone_gpus)
        require_between(1, self.zone_gpus, GPUs_in_a_tray=self.tray_gpus, GPUs_in_a_placement_group=self.group_gpus)
        require_positive(
            tray_MTBF=self.tray_mtbf, rack_MTBF=self.rack_mtbf, MTTR=self.mttr, checkpoint_interval=self.interval
        )
        require_zero_or_more(save_time=self.save, detection_time=self.detection, restart_time=self.restart)


@dataclass(frozen=True)
class Strategy:
    name: str
    block_gpus: int
    spare_gpus: int = 0  # of each block
    hardware_speed: float = 1  # the throughput gained from the power that idle trays leave
    model_speed: float = 1  # the model's relative throughput on blocks of this size

    def __post_init__(self) -> None:
        require_between(1, MAX_ZONE_GPUS, GPUs_in_a_block=self.block_gpus)
        require_between(0, self.block_gpus - 1, spare_GPUs_in_a_block=self.spare_gpus)
        require_positive(hardware_speed=self.hardware_speed, model_speed=self.model_speed)


@dataclass(frozen=True)
class Shape:
    """A strategy's counts, with the paper's letters."""

    trays: int  # K, in a block
    spare_trays: int  # I
    blocks: int  # L, in a zone
    group_blocks: int  # P

    @classmethod
    def of(cls, cluster: Cluster, strategy: Strategy) -> "Shape":
        def times(whole: str, gpus: int, parts: str, size: int) -> int:
            if gpus % size:
                raise InputError(
                    f"Strategy '{strategy.name}': {whole} ({gpus:,} GPUs) must be a whole number of {parts} "
                    f"({size:,} GPUs). Change one of the two sizes."
                )
            return gpus // size

        working = strategy.block_gpus - strategy.spare_gpus
        shape = cls(
            times("a block", strategy.block_gpus, "trays", cluster.tray_gpus),
            times("a block's spare", strategy.spare_gpus, "trays", cluster.tray_gpus),
            times("a zone", cluster.zone_gpus, "blocks", strategy.block_gpus),
            times("a placement group", cluster.group_gpus, "blocks less their spares", working),
        )
        if shape.group_blocks > shape.blocks:
            raise InputError(f"Strategy '{strategy.name}' leaves a zone too few GPUs for one group. Hold fewer spares.")
        return shape

    @property
    def working_trays(self) -> int:
        return self.trays - self.spare_trays


@dataclass(frozen=True)
class Assessment:
    name: str
    block_mtbf: float
    spare_blocks_needed: int  # in a zone, were the job free to take any number of blocks
    spare_blocks: int  # in a zone, once the job is made of whole placement groups
    job_gpus: int
    # Shares of the cluster's GPUs that stand idle.
    intra_block_spare: float
    inter_block_spare: float
    stranded: float
    blocked: float  # the share of time in which some zone is out of spare blocks
    checkpoint_waste: float  # the share of the job's time in saves, lost work, detection and restarts
    cett: float  # cluster effective training time: the share of all GPU time that is kept work
    hardware_speed: float
    model_speed: float
    goodput: float  # the cluster's GPUs, times `cett` and both speeds


def block_mtbf(cluster: Cluster, shape: Shape) -> float:
    """The mean time until a block's rack fails, or it has lost more trays than it has spares."""
    exhaustion = 0.0
    for lost in range(shape.spare_trays + 1):
        next_loss = cluster.tray_mtbf / (shape.trays - lost)
        # A repair may come before the next loss, and then the block starts over.
        exhaustion = exhaustion * (1 + next_loss / cluster.mttr) + next_loss
    return 1 / (1 / exhaustion + 1 / cluster.rack_mtbf)


def assess(cluster: Cluster, strategy: Strategy) -> Assessment:
    """A strategy with the number of spare blocks that suits it best."""
    shape = Shape.of(cluster, strategy)
    mtbf, working_share = block_mtbf(cluster, shape), shape.working_trays / shape.trays
    spares = np.arange(shape.blocks)
    working = shape.blocks - spares
    unblocked = scipy.special.bdtr(spares, shape.blocks, cluster.mttr / (mtbf + cluster.mttr)) ** cluster.zones
    kept = _share_kept(cluster, shape, working)
    cett = working / shape.blocks * working_share * unblocked * kept

    needed = int(cett.argmax())
    whole_groups = spares[working % shape.group_blocks == 0]
    used = int(whole_groups[cett[whole_groups].argmax()])
    speed = strategy.hardware_speed * strategy.model_speed
    return Assessment(
        name=strategy.name,
        block_mtbf=mtbf,
        spare_blocks_needed=needed,
        spare_blocks=used,
        job_gpus=cluster.zones * (shape.blocks - used) * shape.working_trays * cluster.tray_gpus,
        intra_block_spare=1 - working_share,
        inter_block_spare=min(needed, used) / shape.blocks * working_share,
        stranded=max(used - needed, 0) / shape.blocks * working_share,
        blocked=1 - float(unblocked[used]),
        checkpoint_waste=1 - float(kept[used]),
        cett=float(cett[used]),
        hardware_speed=strategy.hardware_speed,
        model_speed=strategy.model_speed,
        goodput=cluster.zones * cluster.zone_gpus * float(cett[used]) * speed,
    )


def best_strategy(cluster: Cluster, strategies: Sequence[Strategy]) -> Assessment:
    if not strategies:
        raise InputError("There is no strategy to choose from. Give at least one.")
    return max((assess(cluster, strategy) for strategy in strategies), key=lambda result: result.goodput)


def winner_map(
    cluster: Cluster, strategies: Sequence[Strategy], tray_mtbfs: Sequence[float], mttrs: Sequence[float]
) -> dict[tuple[float, float], Assessment]:
    """The best strategy at each pair of a tray MTBF and an MTTR."""
    return {
        (mtbf, mttr): best_strategy(replace(cluster, tray_mtbf=mtbf, mttr=mttr), strategies)
        for mtbf in tray_mtbfs
        for mttr in mttrs
    }


def _share_kept(cluster: Cluster, shape: Shape, working_blocks: Integers) -> Floats:
    # Any fault in working hardware stops the job, even one that a spare tray then covers.
    rate = cluster.zones * working_blocks * (shape.working_trays / cluster.tray_mtbf + 1 / cluster.rack_mtbf)
    with np.errstate(over="ignore"):  # an interval that takes forever keeps nothing
        attempts = cluster.interval * scipy.special.exprel(rate * cluster.interval)
        spent = attempts * (1 + rate * (cluster.detection + cluster.restart)) + cluster.save
    return np.asarray(np.minimum(cluster.interval / spent, 1))
