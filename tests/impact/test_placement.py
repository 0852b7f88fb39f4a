from itertools import combinations

import numpy as np
import pytest

from hearank.core.errors import InputError
from hearank.impact import random_rate, safest_hosts, safest_hosts_in_racks


def test_hosts_are_judged_by_risk_a_gpu_and_none_is_needless():
    rates, gpus = np.array([0.1, 1.0, 0.9]), np.array([1, 8, 4])
    assert safest_hosts(rates, gpus, 9).tolist() == [0, 1]
    assert safest_hosts(rates, gpus, 8).tolist() == [1]


def test_random_rate_is_the_mean_over_all_placements():
    rates = np.array([1.0, 2, 4, 8, 16])
    assert random_rate(rates, np.full(5, 8), 17) == pytest.approx(np.mean([sum(c) for c in combinations(rates, 3)]))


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
