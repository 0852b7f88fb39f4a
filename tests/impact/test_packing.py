import itertools

import numpy as np
import pytest

from hearank.core import InputError
from hearank.impact import packing, tightest_hosts


def random_tree(chance, hosts, levels):
    """Each host's domain at each level, narrowest first. Domains differ in size."""
    domains, below = [], np.arange(hosts)
    for _ in range(levels):
        below = chance.integers(chance.integers(1, len(set(below)) + 1), size=hosts)[below]
        domains.append(below)
    return domains


def merit(hosts, costs, domains):
    return *(len(set(level[hosts])) for level in reversed(domains)), round(float(costs[hosts].sum()), 9)


@pytest.mark.parametrize("sizes", [[8], [4, 8], [1, 3, 8]], ids=["alike", "two sizes", "odd sizes"])
def test_it_equals_brute_force_on_small_random_trees(sizes):
    chance = np.random.default_rng(len(sizes))
    for _ in range(60):
        count = int(chance.integers(1, 11))
        gpus, domains = chance.choice(sizes, count), random_tree(chance, count, int(chance.integers(1, 5)))
        costs = chance.lognormal(0, 2, count).round(int(chance.integers(4)))  # so that some tie, and some are free
        subsets = [list(hosts) for size in range(1, count + 1) for hosts in itertools.combinations(range(count), size)]
        merits = [(gpus[hosts].sum(), merit(hosts, costs, domains)) for hosts in subsets]
        for needed in chance.integers(1, gpus.sum() + 1, 4):
            chosen = tightest_hosts(costs, gpus, domains, int(needed))
            assert len(set(chosen)) == len(chosen)
            assert gpus[chosen].sum() >= needed
            assert merit(chosen, costs, domains) == min(found for room, found in merits if room >= needed)


def test_on_a_large_even_tree_it_takes_the_best_whole_switches_under_the_best_spine():
    hosts = np.arange(20_480)
    costs = np.random.default_rng(0).lognormal(-16, 1, len(hosts))
    switches = costs.reshape(-1, 64, 32).sum(axis=2)
    chosen = tightest_hosts(costs, np.full(len(hosts), 8), [hosts // 32, hosts // 2048], 8 * 1024)
    assert len(chosen) == 1024
    assert costs[chosen].sum() == pytest.approx(np.sort(switches)[:, :32].sum(axis=1).min(), rel=1e-9)


def test_hosts_that_cost_nothing_are_not_taken_for_nothing():
    assert len(tightest_hosts(np.zeros(12), np.full(12, 8), [np.arange(12) // 4], 41)) == 6


def test_a_job_too_large_to_fit_exactly_is_refused(monkeypatch):
    monkeypatch.setattr(packing, "MAX_CELLS", 100)
    with pytest.raises(InputError, match=r"over the limit.*--anywhere"):
        tightest_hosts(np.ones(100), np.ones(100, int), [np.arange(100) // 2], 50)
