"""A check on the sparing model that uses none of its formulas: faults and repairs, one event at a time."""

import heapq
import random
from dataclasses import dataclass

from hearank.impact._checks import require_between
from hearank.impact.sparing import Cluster, Shape, Strategy

MAX_BLOCKS = 1_000_000


def simulate_cett(
    cluster: Cluster, strategy: Strategy, spare_blocks: int, events: int = 200_000, seed: int = 0
) -> float:
    """The share of all GPU time that ends in a checkpoint, with `spare_blocks` idle in each zone."""
    shape = Shape.of(cluster, strategy)
    require_between(0, shape.blocks - 1, number_of_spare_blocks=spare_blocks)
    require_between(1, MAX_BLOCKS, number_of_simulated_blocks=cluster.zones * shape.blocks)
    require_between(1, 100_000_000, number_of_events=events)
    hardware, job = _Hardware(cluster, shape, spare_blocks, random.Random(seed)), _Job(cluster)
    clock = 0.0
    for _ in range(events):
        time = hardware.next_event_time
        if not hardware.missing_blocks:
            job.run(time - clock)
        clock = time
        if hardware.next_event_stops_job():
            job.stop()
    working_share = (1 - spare_blocks / shape.blocks) * shape.working_trays / shape.trays
    return working_share * min(job.kept / clock, 1)


@dataclass
class _Job:
    cluster: Cluster
    kept: float = 0
    unsaved: float = 0  # time since the last checkpoint; below zero while recovering

    def run(self, seconds: float) -> None:
        self.unsaved += seconds
        if self.unsaved > 0:
            checkpoints, self.unsaved = divmod(self.unsaved, self.cluster.interval + self.cluster.save)
            self.kept += checkpoints * self.cluster.interval

    def stop(self) -> None:
        if self.unsaved >= 0:  # as the paper assumes, a recovery under way also deals with any further fault
            self.unsaved = -(self.cluster.detection + self.cluster.restart)


class _Hardware:
    """Each block has one pending event: the first of a tray fault, a rack fault and a repair."""

    def __init__(self, cluster: Cluster, shape: Shape, spare_blocks: int, chance: random.Random) -> None:
        self._cluster, self._shape, self._chance = cluster, shape, chance
        blocks = range(cluster.zones * shape.blocks)
        self._lost_trays = [0 for _ in blocks]  # above the spare trays, the block is down
        self._idle = [
            dict.fromkeys(range(zone * shape.blocks, zone * shape.blocks + spare_blocks))
            for zone in range(cluster.zones)
        ]
        self._missing = [0] * cluster.zones
        self.missing_blocks = 0
        self._pending = sorted(self._draw(block, 0) for block in blocks)

    @property
    def next_event_time(self) -> float:
        return self._pending[0][0]

    def next_event_stops_job(self) -> bool:
        time, block, event = self._pending[0]
        zone, lost, spares = block // self._shape.blocks, self._lost_trays[block], self._shape.spare_trays
        stops = event in ("working tray", "rack") and block not in self._idle[zone]
        self._lost_trays[block] = {"repair": 0, "rack": spares + 1}.get(event, lost + 1)
        if self._lost_trays[block] > spares:
            self._take_out(zone, block)
        elif lost > spares:
            self._put_back(zone, block)
        heapq.heapreplace(self._pending, self._draw(block, time))
        return stops

    def _draw(self, block: int, now: float) -> tuple[float, int, str]:
        cluster, lost = self._cluster, self._lost_trays[block]
        spares_left = self._shape.spare_trays - lost
        means = {"repair": cluster.mttr} if lost else {}
        if spares_left >= 0:
            means |= {"rack": cluster.rack_mtbf, "working tray": cluster.tray_mtbf / self._shape.working_trays}
        if spares_left > 0:
            means["spare tray"] = cluster.tray_mtbf / spares_left
        return min((now + self._chance.expovariate(1 / mean), block, event) for event, mean in means.items())

    def _take_out(self, zone: int, block: int) -> None:
        if block in self._idle[zone]:
            del self._idle[zone][block]
        elif self._idle[zone]:
            self._idle[zone].popitem()
        else:
            self._missing[zone] += 1
            self.missing_blocks += 1

    def _put_back(self, zone: int, block: int) -> None:
        if self._missing[zone]:
            self._missing[zone] -= 1
            self.missing_blocks -= 1
        else:
            self._idle[zone][block] = None
