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
from hearank.impact.measuring import from_phases, from_steps, from_throughput
from hearank.impact.packing import tightest_hosts
from hearank.impact.placement import (
    random_rate,
    random_rate_as_tight,
    random_speed,
    random_speed_as_tight,
    safest_hosts,
    safest_hosts_in_racks,
)
from hearank.impact.redundancy import (
    Plan,
    Training,
    availability,
    best_plan,
    endurable_failures,
    overhead,
    plan,
    simulate_training,
)
from hearank.impact.reordering import Controller, Decision
from hearank.impact.replay import Record, Run, replay_job
from hearank.impact.rulers import golomb_ruler, is_ruler
from hearank.impact.sparing import Assessment, Cluster, Strategy, assess, best_strategy, winner_map
from hearank.impact.sparing_simulation import simulate_cett
from hearank.impact.standby import arrange_groups, best_spares, wipe_out_risk
from hearank.impact.tor import Improvement, TimeSpent, fail_slow, fail_stop, improvements, mixed

__all__ = [
    "Assessment",
    "Cluster",
    "Controller",
    "Decision",
    "Improvement",
    "Plan",
    "Record",
    "Recovery",
    "Run",
    "Strategy",
    "TimeSpent",
    "Training",
    "arrange_groups",
    "assess",
    "availability",
    "best_interval",
    "best_plan",
    "best_spares",
    "best_strategy",
    "endurable_failures",
    "exact_ettr",
    "expected_time",
    "fail_slow",
    "fail_stop",
    "failure_rates",
    "from_phases",
    "from_steps",
    "from_throughput",
    "full_ettr",
    "golomb_ruler",
    "improvements",
    "is_ruler",
    "mixed",
    "mttf",
    "overhead",
    "plan",
    "random_rate",
    "random_rate_as_tight",
    "random_speed",
    "random_speed_as_tight",
    "replay_job",
    "safest_hosts",
    "safest_hosts_in_racks",
    "simple_ettr",
    "simulate_cett",
    "simulate_ettr",
    "simulate_training",
    "tightest_hosts",
    "wall_time",
    "winner_map",
    "wipe_out_risk",
    "young_daly_interval",
]
