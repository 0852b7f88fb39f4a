from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hearank.core.errors import InputError
from hearank.impact import TimeSpent, from_phases, from_steps, from_throughput


def counter(step_time, every):
    """Work for 4 h, crash and lose 30 min of it, restart for 20 min, work for 2 h, pause 10 min, and work for 2 h."""
    clock = np.cumsum([0, 240, 1e-9, 20, 120, 10, 120]) * 60
    progress = np.array([0, 240, 210, 210, 330, 330, 450]) * 60
    times = np.arange(0, clock[-1], every)
    return times, 5000 + np.interp(times, clock, progress) // step_time


@pytest.mark.parametrize(("step_time", "every"), [(2, 15), (64, 15), (10, 60)])
def test_a_counter_that_falls_back_is_rolled_back_work(step_time, every):
    spent, ideal = from_steps(*counter(step_time, every))
    assert ideal == pytest.approx(1 / step_time, rel=0.01)
    assert spent.tor == pytest.approx(450 / 510, abs=0.01)
    assert (spent.rolled_back, spent.repair, spent.stalled) == pytest.approx((1800, 1200, 600), abs=90)


@pytest.mark.parametrize("reading", ["zero", "missing"])
def test_what_a_restarting_job_reports_does_not_matter(reading):
    times, steps = counter(2, 15)
    restarting = (times > 240 * 60) & (times < 260 * 60)
    series = (times, steps * ~restarting) if reading == "zero" else (times[~restarting], steps[~restarting])
    spent, _ = from_steps(*series, ideal=0.5)
    assert astuple(spent) == pytest.approx(
        astuple(TimeSpent(27_000, rolled_back=1800, repair=1200, stalled=600)), abs=45
    )


def test_a_slow_stretch_of_steps_is_degraded_time():
    spent, _ = from_steps(np.arange(101), np.cumsum([0] + [10] * 40 + [4] * 60))
    assert (spent.useful, spent.degraded) == pytest.approx((64, 36))


def test_throughput_counts_slow_time_pauses_and_gaps():
    spent, ideal = from_throughput([0, 10, 20, 30, 40, 100, 110], [100, 100, 40, 0, 100, 100, 100])
    assert (spent, ideal) == (TimeSpent(useful=44, degraded=6, stalled=60), 100)


def test_phases_give_the_closed_form():
    phases = [
        ("slow_recovery", 10, 0.5),
        ("healthy", 540, 1),
        ("saving", 18, 0),
        ("rolled_back", 12, 0),
        ("repair", 20, 0),
    ]
    assert from_phases(phases).tor == pytest.approx(545 / 600)


@settings(max_examples=100)
@given(st.lists(st.tuples(st.sampled_from([1e-3, 15, 1e9]), st.sampled_from([0, 5e-324, 1, 2, 50, 1e15])), min_size=2))
@pytest.mark.filterwarnings("error")
def test_any_series_accounts_for_all_its_time(samples):
    waits, readings = zip(*samples, strict=True)
    times = np.cumsum(waits)
    for measure in (from_steps, from_throughput):
        spent, _ = measure(times, readings)
        assert min(astuple(spent)) >= 0
        assert spent.total == pytest.approx(times[-1] - times[0])


@pytest.mark.parametrize("measure", [from_steps, from_throughput])
@pytest.mark.parametrize(
    ("series", "message"),
    [
        (([0], [1]), "at least two"),
        (([0, 0], [1, 2]), "must rise"),
        (([0, 1], [1, np.nan]), "reading must be from 0"),
        (([0, 1, 2], [10, 20, 30], 1), "above the ideal of 1"),
    ],
)
def test_impossible_series_are_refused(measure, series, message):
    with pytest.raises(InputError, match=message):
        measure(*series)
