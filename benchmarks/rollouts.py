"""How soon a bad rollout is noticed on simulated fleets, and how often a harmless one is accused.

python -m benchmarks.rollouts [FLEETS] [FIRST_SEED]
"""

import sys
from dataclasses import replace

import numpy as np

from hearank.model.rollouts.watch import watch_rollouts
from tests.support.rollouts import Plan, rolled_out

_FIRST_SEED = 28_000  # the constants were chosen on seeds below 1,000
_PLANS = {
    "Half of the hosts": Plan(),
    "The same, with a kernel and a VBIOS rolled out beside it": Plan(others=("kernel", "vbios")),
    "The same, with a bad week, a failing rack and a reboot at each change": Plan(troubled=True),
    "The half that is truly worst": Plan(first="worst"),
    "The half that has failed most": Plan(first="failed"),
    "All of a model that fails twice as often": Plan(first="model"),
    "Every host, over four weeks": Plan(share=1, over=28),
    "One host in twenty": Plan(share=0.05),
}


def main(fleets: int = 100, first_seed: int = _FIRST_SEED) -> None:
    print("| Given to | Harmless, and accused | Doubling, and noticed | Median delay (quartiles) |")
    print("|---" * 4 + "|")
    for title, plan in _PLANS.items():
        seeds = range(first_seed, first_seed := first_seed + fleets)
        harmless = [_delay(plan, seed) for seed in seeds]
        doubling = np.array([_delay(replace(plan, ratio=2), seed, "meta.driver") for seed in seeds[: fleets // 2]])
        days = np.quantile(doubling, [0.5, 0.25, 0.75], method="inverted_cdf")
        median, low, high = (f"{one:.0f}" if np.isfinite(one) else "never" for one in days)
        accused, noticed = np.isfinite(harmless).sum(), np.isfinite(doubling).sum()
        print(f"| {title} | {accused} of {fleets} | {noticed} of {len(doubling)} | {median} ({low} to {high}) |")


def _delay(plan: Plan, seed: int, field: str | None = None) -> float:
    """The days from the rollout's start to the first alert."""
    watches = [one for one in watch_rollouts(rolled_out(plan, seed)) if field in (None, one.field)]
    return min(
        (plan.days - len(one.is_bad) + one.is_bad.argmax() + 1 for one in watches if one.is_bad.any()), default=np.inf
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
