"""Where a job's time goes: in the failure cycles described, at a failure rate, or by its own readings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from hearank import impact
from hearank.advice.outlook import HOURS_A_MONTH
from hearank.advice.reliability import HostRate
from hearank.core import HOUR_SECONDS
from hearank.core.display import Displayed
from hearank.core.tables import as_frame


@dataclass(frozen=True)
class TimeAccount(Displayed):
    spent: impact.TimeSpent
    notes: Sequence[str] = ()  # what was assumed

    @property
    def tor(self) -> float:
        return self.spent.tor

    def parts(self) -> list[dict[str, Any]]:
        total = self.spent.total
        return [{"went_to": name, "seconds": time, "share": time / total} for name, time in vars(self.spent).items()]

    def to_polars(self) -> pl.DataFrame:
        return as_frame(self.parts())


def of_cycles(stops: float | None = None, slowdowns: float = 1, rolled_back: float = 0, **stages: float) -> TimeAccount:
    """The `stages` are those of `impact.fail_slow`, or of `fail_stop` if none is degraded. By default, one cycle."""
    slowed = {name: stages.pop(name) for name in ("degraded", "degraded_speed") if name in stages}
    crash = impact.fail_stop(**stages, rolled_back=rolled_back)
    if not slowed:
        return TimeAccount(impact.mixed([(1 if stops is None else stops, crash)]))
    return TimeAccount(impact.mixed([(stops or 0, crash), (slowdowns, impact.fail_slow(**stages, **slowed))]))


def of_month(rate: HostRate, gpus: int, recovery: impact.Recovery) -> TimeAccount:
    each_second = impact.expected_time(rate.of_job(gpus), recovery).at_speed(rate.speed_of_job(gpus))
    return TimeAccount(impact.mixed([(HOURS_A_MONTH * HOUR_SECONDS, each_second)]), [rate.describe()])


def of_steps(series: pl.DataFrame, step_time: float | None) -> TimeAccount:
    spent, full_speed = impact.from_steps(series["seconds"], series["value"], step_time and 1 / step_time)
    if step_time or not full_speed:
        return TimeAccount(spent)
    return TimeAccount(spent, [f"Full speed was taken to be {1 / full_speed:.4g} s a step. Set it with --step-time."])


def of_throughput(series: pl.DataFrame, ideal: float | None) -> TimeAccount:
    spent, full_speed = impact.from_throughput(series["seconds"], series["value"], ideal)
    guess = [] if ideal else [f"Full speed was taken to be {full_speed:,.6g}. Set it with --ideal."]
    bound = "Throughput cannot show rolled-back work, so this is an upper bound. A step counter can."
    return TimeAccount(spent, [*guess, bound])
