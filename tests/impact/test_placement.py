from itertools import combinations, permutations

import numpy as np
import pytest

from hearank.core.errors import InputError
from hearank.impact import (
    random_rate,
    random_rate_as_tight,
    random_speed,
    random_speed_as_tight,
    safest_hosts,
    safest_hosts_in_racks,
    tightest_hosts,
)


def test_hosts_are_judged_by_risk_a_gpu_and_none_is_needless():
    rates, gpus = np.array([0.1, 1.0, 0.9]), np.array([1, 8, 4])
    assert safest_hosts(rates, gpus, 9).tolist() == [0, 1]
    assert safest_hosts(rates, gpus, 8).tolist() == [1]


@pytest.mark.parametrize("taken", range(1, 7))
def test_random_speed_is_the_mean_of_the_slowest_over_all_placements(taken):
    speeds = [0.9, 0.2, 0.9, 1, 1, 1]
    assert random_speed(speeds[:3], 6, taken) == pytest.approx(np.mean([min(c) for c in combinations(speeds, taken)]))
    assert random_speed([], 6, taken) == 1


def test_slow_hosts_in_one_rack_spoil_only_the_placements_that_use_it():
    racks, hosts = np.arange(40) // 4, np.arange(40)
    assert random_speed_as_tight(np.where(racks == 9, 0.5, 1), racks, hosts < 8) == pytest.approx(1 - 0.5 * 2 / 10)
    assert random_speed_as_tight(np.where(hosts == 9, 0.5, 1), racks, hosts < 3) == pytest.approx(1 - 0.5 * 3 / 40)


def test_random_rate_is_the_mean_over_all_placements():
    rates = np.array([1.0, 2, 4, 8, 16])
    assert random_rate(rates, np.full(5, 8), 17) == pytest.approx(np.mean([sum(c) for c in combinations(rates, 3)]))


def test_a_random_placement_as_tight_is_the_mean_over_those_that_fit():
    # Two spines can give 3 hosts of one rack and 2 of another. The third cannot, though it is the safest.
    racks = np.repeat(range(7), [3, 4, 2, 3, 3, 2, 2])
    spines, rates = np.array([0, 0, 0, 1, 1, 2, 2])[racks], np.arange(19.0, 0, -1)
    taken = np.isin(range(19), [0, 1, 2, 7, 8])

    def mean_under(spine):
        fitting = [
            3 * rates[racks == first].mean() + 2 * rates[racks == second].mean()
            for first, second in permutations(np.unique(racks[spines == spine]), 2)
            if (racks == first).sum() >= 3
        ]
        return np.mean(fitting)

    found = random_rate_as_tight(rates, np.full(19, 8), [racks, spines], taken)
    assert found == pytest.approx((mean_under(0) + mean_under(1)) / 2)


def test_the_best_placement_is_never_worse_than_a_random_one_as_tight():
    for seed in range(200):
        random = np.random.default_rng(seed)
        racks = np.repeat(range(12), random.integers(1, 9, 12))
        rates, gpus = random.lognormal(size=len(racks)) * random.lognormal(size=12)[racks], np.full(len(racks), 8)
        hosts = tightest_hosts(rates, gpus, [racks, racks // 3], 8 * random.integers(1, len(racks)))
        taken = np.isin(range(len(racks)), hosts)
        assert random_rate_as_tight(rates, gpus, [racks, racks // 3], taken) >= rates[hosts].sum() - 1e-9


def test_a_rack_limit_comes_close_to_an_exhaustive_search():
    excess = []
    for seed in range(60):
        random = np.random.default_rng(seed)
        racks, rates, gpus = random.integers(8, size=60), random.lognormal(size=60), np.full(60, 8)
        options = [np.sort(rates[np.isin(racks, choice)]) for choice in combinations(range(8), 3)]
        best = min(option[:18].sum() for option in options if len(option) >= 18)
        hosts = safest_hosts_in_racks(rates, gpus, racks, 18 * 8, 3)
        assert len(set(hosts)) == 18
        assert len(set(racks[hosts])) <= 3
        excess.append(rates[hosts].sum() / best - 1)
    assert np.mean(excess) < 0.005
    assert max(excess) < 0.1


def test_the_only_rack_with_room_is_found_however_risky():
    rates, racks = np.array([0, 0, 1, 1, 1.0]), np.array([0, 1, 2, 2, 2])
    assert safest_hosts_in_racks(rates, np.full(5, 8), racks, 24, 1).tolist() == [2, 3, 4]
    with pytest.raises(InputError, match="At most 24 GPUs are available within 1 rack"):
        safest_hosts_in_racks(rates, np.full(5, 8), racks, 25, 1)
