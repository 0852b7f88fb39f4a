import itertools

import numpy as np
import pytest

from hearank.core import DAY_SECONDS
from hearank.impact import Cluster, Strategy, arrange_groups, assess, best_spares, golomb_ruler, wipe_out_risk


@pytest.mark.parametrize("mtbf_days", [20, 150, 1000])
def test_spares_are_those_of_the_sparing_model(mtbf_days):
    spares, blocked = best_spares(256, 256 / (mtbf_days * DAY_SECONDS), DAY_SECONDS)
    free_restarts = {"interval": 1e-6, "save": 0, "detection": 0, "restart": 0}
    zone = Cluster(1, 8 * (256 + spares), 8, 8, mtbf_days * DAY_SECONDS, 1e15, DAY_SECONDS, **free_restarts)
    model = assess(zone, Strategy("hosts", 8))
    assert (spares, blocked) == (model.spare_blocks, pytest.approx(model.blocked))
    assert spares > 0


def test_hosts_that_never_fail_need_no_spare():
    assert best_spares(64, 0, DAY_SECONDS) == (0, 0)


def test_the_arrangement_is_close_to_the_best_of_all():
    ruler, chance = golomb_ruler(7, 2), np.random.default_rng(0)
    for _ in range(5):
        rates = chance.lognormal(0, 1.5, 7)
        risks = [wipe_out_risk(rates[[0, *rest]], ruler) for rest in itertools.permutations(range(1, 7))]
        assert wipe_out_risk(rates[arrange_groups(rates, ruler)], ruler) <= np.quantile(risks, 0.1)


def test_an_arranged_job_lasts_longer_before_a_shard_is_lost():
    chance, ruler = np.random.default_rng(1), golomb_ruler(60, 3)
    rates = np.where(np.arange(60) % 6 == 0, 30.0, 1.0)

    def mean_life(in_place):
        deaths = chance.exponential(1 / in_place, (2000, 60))
        return np.max([np.roll(deaths, mark, axis=1) for mark in ruler], axis=0).min(axis=1).mean()

    arranged = arrange_groups(rates, ruler)
    assert sorted(arranged) == list(range(60))
    assert mean_life(rates[arranged]) > 1.3 * np.mean([mean_life(chance.permutation(rates)) for _ in range(10)])
