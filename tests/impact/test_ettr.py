import math
from dataclasses import astuple, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hearank import impact
from hearank.core.errors import InputError
from hearank.impact import Recovery

DAY = 86_400


def rate_of(gpus, per_1000_node_days=6.5):
    return gpus / 8 * per_1000_node_days / 1000 / DAY


def young_daly_job(rate, queue=0):
    return Recovery(save=300, restart=300, queue=queue, interval=impact.young_daly_interval(rate, 300))


def test_projected_mttf():
    assert impact.mttf(rate_of(16_384)) / 3600 == pytest.approx(1.8029, abs=1e-4)
    assert impact.mttf(rate_of(131_072)) / 3600 == pytest.approx(0.22536, abs=1e-5)


@pytest.mark.parametrize(
    ("rate", "interval", "simple", "exact"),
    [
        (rate_of(16_000), 3600, 0.6840, 0.7202),
        (rate_of(16_000), 300, 0.9323, 0.9345),
        (rate_of(2048), None, 0.8925, 0.8911),
        (rate_of(4096), None, 0.8480, 0.8456),
        (rate_of(12_000, 1), None, 0.8979, 0.8966),
        (rate_of(100_000), 420, 0.5204, 0.6150),
        (rate_of(100_000, 2.34), 1260, 0.6852, 0.7244),
    ],
)
def test_reference_values_and_the_simulation(rate, interval, simple, exact):
    job = Recovery(save=0, restart=300, interval=interval) if interval else young_daly_job(rate)
    assert impact.simple_ettr(rate, job) == pytest.approx(simple, abs=1e-4)
    assert impact.exact_ettr(rate, job) == pytest.approx(exact, abs=1e-4)
    assert impact.simulate_ettr(rate, job) == pytest.approx(exact, rel=0.003)


def test_with_a_queue():
    rate = rate_of(16_384)
    job = young_daly_job(rate, queue=600)
    assert impact.full_ettr(rate, job, 30 * DAY) == pytest.approx(0.6369, abs=1e-4)
    assert impact.exact_ettr(rate, job) == pytest.approx(0.6336, abs=1e-4)
    assert impact.simulate_ettr(rate, job) == pytest.approx(0.6336, rel=0.003)


def test_best_interval():
    rate = rate_of(16_384)
    assert impact.young_daly_interval(rate, 300) == pytest.approx(1973.4, abs=0.1)
    assert impact.best_interval(rate, 300) == pytest.approx(1778.7, abs=0.1)
    job = Recovery(save=300, restart=300, queue=600)
    assert all(impact.exact_ettr(rate, job) > impact.exact_ettr(rate, replace(job, interval=t)) for t in (1770, 1790))


def test_wall_time_agrees_with_running_short_jobs():
    rate, job, random = 1 / 5000, Recovery(save=100, restart=400, queue=700, interval=2000), np.random.default_rng(0)

    def run():
        clock, left = 0, [500, 2000, 2000]
        while left:
            life, used = random.exponential(1 / rate), job.restart
            while left and used + left[-1] + job.save <= life:
                used += left.pop() + job.save
            clock += job.queue + (life if left else used)
        return clock

    assert impact.wall_time(rate, job, 4500) == pytest.approx(np.mean([run() for _ in range(40_000)]), rel=0.01)


def test_slow_recovery_lowers_tor_and_not_ettr():
    rate, job = 1e-5, Recovery(save=60, restart=300)
    slow = replace(job, slow_recovery=1000, recovery_speed=0.25)
    assert impact.exact_ettr(rate, slow) == impact.expected_time(rate, job).tor
    assert impact.expected_time(rate, slow).tor == pytest.approx(impact.exact_ettr(rate, job) * (1 - 750e-5), abs=1e-4)


def test_a_risk_becomes_the_rate_that_gives_it():
    none, some, certain = impact.failure_rates([0, 0.2, 1], 7 * DAY)
    assert none == 0
    assert 1 - math.exp(-some * 7 * DAY) == pytest.approx(0.2)
    assert some < certain < math.inf


ANY_SIZE = st.sampled_from([1e-15, 1e-6, 1, 300, 1e9, 1e15])
OR_ZERO = ANY_SIZE | st.sampled_from([0, 5e-324]) | st.floats(0, 1e15)


@settings(max_examples=400)
@given(OR_ZERO, st.builds(Recovery, OR_ZERO, OR_ZERO, OR_ZERO, st.none() | ANY_SIZE, OR_ZERO), ANY_SIZE)
def test_extremes_stay_in_range(rate, job, work):
    spent = impact.expected_time(rate, job)
    ratios = impact.exact_ettr(rate, job), impact.simple_ettr(rate, job), impact.full_ettr(rate, job, work)
    better = [change.tor for change in impact.improvements(spent)]
    assert all(0 <= ratio <= 1 for ratio in (*ratios, *astuple(spent), *better))
    assert spent.total == pytest.approx(1)
    assert impact.wall_time(rate, job, work) >= work * (1 - 1e-9)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Recovery(save=-1, restart=0), "save time must be from 0"),
        (lambda: Recovery(save=1, restart=0, interval=0), "checkpoint interval must be above zero"),
        (lambda: impact.exact_ettr(math.inf, Recovery(1, 1, interval=1)), "failure rate"),
        (lambda: impact.failure_rates([math.nan], DAY), "probability"),
    ],
)
def test_impossible_inputs_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()
