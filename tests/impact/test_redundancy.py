import math

import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st

from hearank import impact
from hearank.core.errors import InputError
from hearank.impact import Training


@pytest.mark.parametrize(
    ("groups", "redundancy", "failures", "overhead"),
    [
        (200, 2, 12.5, 2.029),
        (200, 9, 105.1, 2.425),
        (200, 12, 123.2, 2.589),
        (600, 3, 63.5, 2.056),
        (600, 8, 254.0, 2.297),
        (600, 20, 424.2, 2.799),
    ],
)
def test_reference_values_and_random_failure_orders(groups, redundancy, failures, overhead):
    assert impact.endurable_failures(groups, redundancy) == pytest.approx(failures, abs=0.05)
    assert impact.overhead(groups, redundancy) == pytest.approx(overhead, abs=5e-4)
    holders = np.subtract.outer(np.arange(groups), impact.golomb_ruler(groups, redundancy)) % groups
    random = np.random.default_rng(0)
    fatal = [random.permutation(groups)[holders].max(axis=1).min() + 1 for _ in range(1500)]
    assert np.mean(fatal) == pytest.approx(failures, rel=0.02, abs=1.5)


@pytest.mark.parametrize(
    ("groups", "redundancy", "spare", "replication", "best"),
    [(200, 9, 2.86, 4.60, (6, 2.79)), (600, 8, 2.50, 3.84, (5, 2.44)), (1000, 9, 2.45, 3.62, (5, 2.34))],
)
def test_closed_form_time_to_train(groups, redundancy, spare, replication, best):
    training = Training(groups)
    assert round(impact.plan(training, "spare", redundancy).time_to_train, 2) == spare
    assert round(impact.plan(training, "replication", 3).time_to_train, 2) == replication
    quickest = impact.best_plan(training, "spare")
    assert (quickest.redundancy, round(quickest.time_to_train, 2)) == best
    assert impact.best_plan(training, "replication").redundancy == 2


def test_the_period_is_where_a_numerical_search_ends():
    training = Training(200)
    plan = impact.plan(training, "spare", 9)
    lifetime = plan.endurable_failures * training.mtbf
    found = scipy.optimize.minimize_scalar(lambda t: -impact.availability(lifetime, t, training), bounds=(60, 1e5))
    assert plan.period == pytest.approx(found.x, rel=1e-4)


def test_the_simulation_repeats_and_orders_the_schemes_as_the_formulas_do():
    training = Training(100, steps=600)
    plans = [impact.plan(training, *choice) for choice in (("spare", 6), ("replication", 3), ("checkpointing",))]
    times = [impact.simulate_training(training, plan, seed=1) for plan in plans]
    assert times == sorted(times)
    assert times == pytest.approx([plan.time_to_train for plan in plans], rel=0.25)
    assert impact.simulate_training(training, plans[1], seed=1) == times[1]
    assert impact.simulate_training(training, plans[1], seed=2) != times[1]


def test_simulated_checkpointing_matches_the_exact_formula():
    training = Training(3, mtbf=3000, restart=600, stack=10, all_reduce=0, steps=200_000, weibull_shape=1)
    plan = impact.plan(training, "checkpointing")
    assert impact.simulate_training(training, plan) == pytest.approx(plan.time_to_train, rel=0.03)


def test_without_failures_only_replication_costs_more():
    training = Training(20, mtbf=1e15, all_reduce=0, steps=10)
    assert impact.simulate_training(training, impact.plan(training, "spare", 3)) == 1
    assert impact.simulate_training(training, impact.plan(training, "replication", 3)) == 3


def test_a_hopeless_simulation_is_refused():
    training = Training(20, mtbf=0.001)
    with pytest.raises(InputError, match="Simulate fewer steps"):
        impact.simulate_training(training, impact.plan(training, "checkpointing"))


TIMES = st.sampled_from([1e-15, 1, 1e15])


@given(st.sampled_from([3, 100_000]), TIMES, TIMES | st.just(0), TIMES | st.just(0))
def test_extremes_stay_in_range(groups, mtbf, restart, save):
    for choice in (("spare", 2), ("replication", 2), ("checkpointing",)):
        plan = impact.plan(Training(groups, mtbf, restart, save), *choice)
        assert 0 <= plan.availability <= 1 <= plan.time_to_train
        assert math.isfinite(plan.period)
