"""Training Overhead Ratio (arXiv 2408.07482): the time that the kept work ideally takes, over the time it took."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from hearank.core import InputError
from hearank.impact._checks import require_between, require_zero_or_more

# Each loss of `TimeSpent`, and the change that would halve it.
_HALVINGS = {
    "slow_recovery": "Reach full speed twice as soon after a restart",
    "saving": "Save checkpoints twice as fast",
    "rolled_back": "Lose half as much work to failures",
    "degraded": "Find and remove stragglers twice as soon",
    "repair": "Restart twice as soon after a failure",
    "stalled": "Halve the pauses",
}
LOSSES = tuple(_HALVINGS)


@dataclass(frozen=True)
class TimeSpent:
    """Where a job's time went. A slow hour at speed 0.4 is 24 useful minutes and 36 lost ones."""

    useful: float = 0
    slow_recovery: float = 0
    saving: float = 0
    rolled_back: float = 0
    degraded: float = 0
    repair: float = 0  # from a failure until work resumes: detection, queueing and restart
    stalled: float = 0  # a pause whose cause the record does not give

    @property
    def total(self) -> float:
        return math.fsum(vars(self).values())

    @property
    def tor(self) -> float:
        if not self.total:
            raise InputError("No time passed, so there is no ratio. Give at least one stage a duration.")
        return self.useful / self.total

    def at_speed(self, speed: float) -> "TimeSpent":
        """The same time, if a straggler holds the job to a share of its speed throughout."""
        require_between(0, 1, speed=speed)
        return replace(self, useful=self.useful * speed, degraded=self.degraded + self.useful * (1 - speed))


@dataclass(frozen=True)
class Improvement:
    change: str
    seconds_won: float
    tor: float


def fail_stop(
    *,
    healthy: float,
    saving: float = 0,
    rolled_back: float = 0,
    repair: float = 0,
    slow_recovery: float = 0,
    recovery_speed: float = 0.5,
) -> TimeSpent:
    """One cycle that ends in a crash. `saving` is the time of all its saves together."""
    require_zero_or_more(
        healthy_time=healthy, saving_time=saving, rollback=rolled_back, repair_time=repair, slow_recovery=slow_recovery
    )
    require_between(0, 1, recovery_speed=recovery_speed)
    return TimeSpent(
        useful=healthy + slow_recovery * recovery_speed,
        slow_recovery=slow_recovery * (1 - recovery_speed),
        saving=saving,
        rolled_back=rolled_back,
        repair=repair,
    )


def fail_slow(
    *,
    healthy: float,
    degraded: float,
    degraded_speed: float,
    saving: float = 0,
    repair: float = 0,
    slow_recovery: float = 0,
    recovery_speed: float = 0.5,
) -> TimeSpent:
    """One cycle that ends in a slow run and an orderly restart, so that nothing is rolled back."""
    require_zero_or_more(degraded_time=degraded)
    require_between(0, 1, degraded_speed=degraded_speed)
    cycle = fail_stop(
        healthy=healthy, saving=saving, repair=repair, slow_recovery=slow_recovery, recovery_speed=recovery_speed
    )
    return replace(cycle, useful=cycle.useful + degraded * degraded_speed, degraded=degraded * (1 - degraded_speed))


def mixed(cycles: Iterable[tuple[float, TimeSpent]]) -> TimeSpent:
    """So many cycles of each kind. Their times add up; a mean of their ratios would be wrong."""
    stages = []
    for count, cycle in cycles:
        require_zero_or_more(number_of_cycles=count)
        stages.append([count * seconds for seconds in vars(cycle).values()])
    return TimeSpent(*map(math.fsum, zip(*stages, strict=True)))


def improvements(spent: TimeSpent) -> list[Improvement]:
    """What each change alone would win back, the best first."""
    won = {change: getattr(spent, loss) / 2 for loss, change in _HALVINGS.items()}
    if spent.saving and spent.rolled_back:
        # An interval k times as long costs saving / k + rolled_back * k, which is least where the two are equal.
        saving, rolled_back = math.sqrt(spent.saving), math.sqrt(spent.rolled_back)
        won[f"Checkpoint {rolled_back / saving:.2g} times as often"] = (saving - rolled_back) ** 2
    return [
        Improvement(change, seconds, spent.useful and spent.useful / max(spent.total - seconds, spent.useful))
        for change, seconds in sorted(won.items(), key=lambda item: -item[1])
        if seconds > spent.total * 1e-6
    ]
