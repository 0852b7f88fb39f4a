"""What SPARe (arXiv 2603.00357) costs and saves, against replication and plain checkpointing. Times are in seconds."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hearank.core import InputError
from hearank.impact._checks import require_between, require_positive, require_zero_or_more
from hearank.impact.ettr import Recovery, best_interval, exact_ettr
from hearank.impact.reordering import Controller
from hearank.impact.rulers import MAX_GROUPS, find_ruler, golomb_ruler, most_marks

Scheme = Literal["spare", "replication", "checkpointing"]
MAX_STEPS = 1_000_000
# Each failure that a simulation masks costs a decision, and each decision's cost grows with the groups.
MAX_GROUP_FAILURES = 200_000_000
MAX_FAILURES = 500_000


@dataclass(frozen=True)
class Training:
    """The defaults are the paper's setting."""

    groups: int
    mtbf: float = 300  # between failures of any group
    restart: float = 3600
    save: float = 60
    # The rest matter only to the simulation.
    stack: float = 64  # to compute one shard
    all_reduce: float = 6
    steps: int = 10_000
    weibull_shape: float = 0.78

    def __post_init__(self) -> None:
        require_between(3, MAX_GROUPS, number_of_groups=self.groups)
        require_positive(MTBF=self.mtbf, shard_time=self.stack)
        require_zero_or_more(restart_time=self.restart, save_time=self.save, all_reduce_time=self.all_reduce)
        require_between(1, MAX_STEPS, number_of_steps=self.steps)
        require_between(0.2, 10, Weibull_shape=self.weibull_shape)


@dataclass(frozen=True)
class Plan:
    scheme: Scheme
    redundancy: int
    endurable_failures: float
    overhead: float  # shards that a group computes in a step
    period: float  # from one checkpoint to the next
    availability: float
    time_to_train: float  # as a multiple of the failure-free time


def endurable_failures(groups: int, redundancy: int) -> float:
    """The mean number of group failures up to the first that leaves some shard without a holder."""
    require_between(2, most_marks(groups), redundancy=redundancy)
    return math.gamma(1 + 1 / redundancy) * math.pow(groups, 1 - 1 / redundancy)


def overhead(groups: int, redundancy: int) -> float:
    """The mean stack depth until a wipe-out, plus the chance that a failure needs a patch."""
    survivors = groups - np.arange(math.floor(endurable_failures(groups, redundancy)))
    depth = np.ceil(groups / survivors)
    slots = depth * survivors
    return float(np.mean(depth + np.maximum(2 * groups - slots, 0) / slots))


def availability(lifetime: float, period: float, training: Training) -> float:
    """The share of time that makes progress, when wipe-outs come `lifetime` apart and far apart beside the period."""
    require_between(training.save, math.inf, checkpoint_period=period)
    not_saving = 1 - training.save / period if training.save else 1
    return lifetime * not_saving / (lifetime + period / 2 + training.restart)


def plan(training: Training, scheme: Scheme, redundancy: int = 1) -> Plan:
    """A scheme at its best checkpoint period, by the closed forms."""
    save = training.save
    if scheme == "checkpointing":
        # Every failure is a wipe-out, which is too often for the first-order form. None strikes during a restart.
        rate = 1 / training.mtbf
        share = exact_ettr(rate, Recovery(save, restart=0, queue=training.restart))
        return Plan(scheme, 1, 1, 1, best_interval(rate, save) + save, share, 1 / share if share else math.inf)
    failures = endurable_failures(training.groups, redundancy)
    shards = overhead(training.groups, redundancy) if scheme == "spare" else redundancy
    lifetime = failures * training.mtbf
    period = save + math.sqrt(save**2 + 2 * save * (lifetime + training.restart))
    share = availability(lifetime, period, training)
    return Plan(scheme, redundancy, failures, shards, period, share, shards / share if share else math.inf)


def best_plan(training: Training, scheme: Scheme) -> Plan:
    """The quickest redundancy, of all for which a placement is found."""
    plans = [plan(training, scheme, redundancy) for redundancy in range(2, most_marks(training.groups) + 1)]
    plans.sort(key=lambda option: option.time_to_train)
    return next(option for option in plans if find_ruler(training.groups, option.redundancy))


def simulate_training(training: Training, chosen: Plan, seed: int = 0) -> float:
    """Train step by step under the real controller. Returns the time taken as a multiple of the failure-free time."""
    ideal = training.steps * (training.stack + training.all_reduce)
    budget = (
        MAX_FAILURES if chosen.scheme == "checkpointing" else min(MAX_FAILURES, MAX_GROUP_FAILURES // training.groups)
    )
    too_long = InputError(f"Simulating {chosen.scheme} would take over {budget:,} failures. Simulate fewer steps.")
    if ideal * chosen.overhead / training.mtbf > budget:
        raise too_long
    chance = np.random.default_rng(seed)
    scale = training.mtbf / math.gamma(1 + 1 / training.weibull_shape)
    gaps = iter(scale * chance.weibull(training.weibull_shape, budget))
    ruler = golomb_ruler(training.groups, chosen.redundancy)
    controller = Controller(training.groups, ruler, replicated=chosen.scheme == "replication")

    clock = saved_at = 0.0
    done = saved = 0
    failure = next(gaps)
    while done < training.steps:
        controller.start_step()
        end = clock + controller.depth * training.stack + training.all_reduce
        if saves := end + training.save - saved_at >= chosen.period:
            end += training.save
        while failure < end:
            if (gap := next(gaps, None)) is None:
                raise too_long
            survivors = np.flatnonzero(controller.alive)
            decision = controller.fail(survivors[chance.integers(len(survivors))])
            if decision.wiped_out:
                controller.restart()
                clock = saved_at = failure + training.restart
                done, failure = saved, clock + gap
                break
            end += decision.patch_depth * training.stack
            failure += gap
        else:
            clock, done = end, done + 1
            if saves:
                saved, saved_at = done, clock
    return float(clock / ideal)
