"""How long SPARe's controller takes to decide, at every failure up to a wipe-out."""

import statistics
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.optimize import linear_sum_assignment

from benchmarks.measure import Figure, time_call
from hearank.impact import Controller, golomb_ruler

GROUPS = 1000
TARGET_MS = 100


def run() -> Iterator[Figure]:
    for redundancy in (9, 26):
        controller = Controller(GROUPS, golomb_ruler(GROUPS, redundancy))
        controller.fail(0)  # loads SciPy's matching, as a job would before it trains
        decisions, dense = [], []
        for seed in range(3):
            controller.restart()
            for group in np.random.default_rng(seed).permutation(GROUPS):
                controller.start_step()
                decisions.append(1000 * time_call(partial(controller.fail, group), repeats=1))
                if (controller.suppliers() < 0).any():
                    break
                if len(decisions) % 100 == 0:
                    dense.append(1000 * time_call(partial(_assign_densely, controller), repeats=1))
        yield Figure(
            work=f"SPARe's controller, {GROUPS:,} groups, redundancy {redundancy}, {len(decisions):,} failures",
            measured=f"median {statistics.median(decisions):.1f} ms, slowest {max(decisions):.0f} ms",
            baseline=f"a dense assignment for the last phase alone: median {statistics.median(dense):.1f} ms",
            target=f"every decision under {TARGET_MS} ms",
            met=max(decisions) < TARGET_MS,
        )


def _assign_densely(controller: Controller) -> None:
    stacks, depth = controller.stacks[controller.alive], controller.depth
    costs = np.full((GROUPS, len(stacks), depth), np.inf)
    groups = np.arange(len(stacks))[:, None]
    costs[stacks, groups] = 1
    costs[stacks[:, :depth], groups, np.arange(depth)] = 0
    linear_sum_assignment(costs.reshape(GROUPS, -1))
