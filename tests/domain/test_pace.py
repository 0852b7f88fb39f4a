"""Folding a host's hours into runs."""

import numpy as np
import pytest

from hearank.domain.pace import folded


def runs_of(hours, runs=()):
    return folded(runs, [(hour, hour) for hour in hours])


def test_hours_give_the_same_runs_in_batches_that_overlap_as_at_once():
    hours = [*range(100), *range(200, 400, 2), *range(1000, 1050)]
    whole, runs = runs_of(hours), []
    for first in range(0, len(hours), 7):
        runs = runs_of(hours[max(first - 3, 0) : first + 7], runs)
    assert [(run.first, run.last) for run in whole] == [(0, 99), (200, 398), (1000, 1049)]
    assert runs == whole == runs_of(hours, whole)


@pytest.mark.parametrize(
    ("every", "heard", "overdue_after"), [(1, 8, None), (1, 720, 5), (24, 4, None), (24, 90, 100), (168, 52, 829)]
)
def test_a_host_is_overdue_by_its_own_pace_once_it_has_shown_one(every, heard, overdue_after):
    (run,) = runs_of(range(0, every * heard, every))
    assert (run.due and run.due - run.last) == overdue_after


def test_a_host_that_has_slowed_down_is_soon_left_alone():
    assert len(runs_of([*range(500), *range(668, 10_000, 168)])) <= 5


@pytest.mark.parametrize("mean_hours", [2, 24, 168])
def test_hosts_that_log_at_random_are_hardly_ever_overdue(mean_hours):
    steps = np.random.default_rng(0).geometric(1 / mean_hours, (200, 100))
    assert sum(len(runs_of(own.cumsum().tolist())) - 1 for own in steps) <= 1
