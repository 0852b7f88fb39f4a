"""kill -9: nothing acknowledged is lost, nothing half written is seen, and the next run needs no clean-up."""

import itertools

import pytest

from tests.support.faults import KILLED, finish, killed_at_step, start
from tests.support.small_fleet import YESTERDAY
from tests.support.trials import IMPORT_HEALTH, IMPORT_LOG, INGEST, RANK, REFRESH, RUN, TRAIN, Trial


def kill_at_writes(trial, steps):
    """Returns the first of the steps that the command ends before."""
    for step in steps:
        status = finish(start(killed_at_step, step, trial.reset(), trial.args))
        if status != KILLED:
            break
        trial.check_what_is_left()
    assert status == 0
    return step


@pytest.mark.parametrize(
    ("line", "new_store", "least_steps"),
    [
        ("import failures {folder}/failures.csv", True, 3),
        (IMPORT_LOG, False, 1),
        ("import undo 2", False, 1),
        (IMPORT_HEALTH, False, 1),
        pytest.param(INGEST, False, 15, marks=pytest.mark.long),
        pytest.param(TRAIN, False, 10, marks=pytest.mark.long),
        pytest.param(RANK, False, 15, marks=pytest.mark.long),
        pytest.param(REFRESH, False, 8, marks=pytest.mark.long),
        pytest.param(RUN, False, 50, marks=pytest.mark.long),
    ],
)
def test_a_kill_at_every_write(fleet, tmp_path, line, new_store, least_steps):
    trial = Trial(fleet, line, tmp_path / "store", new_store=new_store)
    assert kill_at_writes(trial, itertools.count()) >= least_steps


@pytest.mark.parametrize(("line", "stride", "least_steps"), [(INGEST, 7, 15), (TRAIN, 4, 10), (RANK, 7, 15)])
def test_a_kill_at_every_few_writes(fleet, tmp_path, line, stride, least_steps):
    """A file takes three: its flush, its renaming and its folder's flush. So the kills fall on each in turn."""
    assert kill_at_writes(Trial(fleet, line, tmp_path / "store"), itertools.count(0, stride)) >= least_steps


def test_a_refresh_that_is_killed_with_its_list_half_written_leaves_the_old_one(fleet, tmp_path):
    trial = Trial(fleet, f"refresh --as-of {YESTERDAY}", tmp_path / "store")
    for step in itertools.count(2):  # the pull's writes come first
        assert finish(start(killed_at_step, step, trial.reset(), trial.args)) == KILLED
        if any(trial.path.glob("current/*.partial")):
            break
    trial.check_what_is_left()
