"""What failures cost a training job. Plain maths: times are in seconds, and rates are failures a second."""

from hearank.impact.ettr import (
    Recovery,
    best_interval,
    exact_ettr,
    expected_time,
    failure_rates,
    full_ettr,
    mttf,
    simple_ettr,
    simulate_ettr,
    wall_time,
    young_daly_interval,
)
from hearank.impact.placement import random_rate, safest_hosts, safest_hosts_in_racks
from hearank.impact.tor import Improvement, TimeSpent, fail_slow, fail_stop, improvements, mixed

__all__ = [
    "Improvement",
    "Recovery",
    "TimeSpent",
    "best_interval",
    "exact_ettr",
    "expected_time",
    "fail_slow",
    "fail_stop",
    "failure_rates",
    "full_ettr",
    "improvements",
    "mixed",
    "mttf",
    "random_rate",
    "safest_hosts",
    "safest_hosts_in_racks",
    "simple_ettr",
    "simulate_ettr",
    "wall_time",
    "young_daly_interval",
]
