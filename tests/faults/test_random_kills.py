"""kill -9 at any moment, and so also between the writes that `test_kills.py` steps through."""

import random
import time

import pytest

from tests.support.faults import KILLED, command, finish, killed_after, start
from tests.support.trials import IMPORT_HEALTH, IMPORT_LOG, INGEST, RANK, REFRESH, RUN, TRAIN, Trial


@pytest.mark.parametrize("kills", [1, pytest.param(200, marks=pytest.mark.long)])
def test_kills_at_random_moments(fleet, tmp_path, kills):
    lines = [RUN] if kills < 10 else [RUN, RUN, INGEST, TRAIN, RANK, REFRESH, IMPORT_LOG, IMPORT_HEALTH]
    trials = {line: Trial(fleet, line, tmp_path / "store") for line in lines}
    seconds = {}
    for line, trial in trials.items():
        process, began = start(command, trial.reset(), trial.args), time.monotonic()
        assert finish(process) == 0
        seconds[line] = time.monotonic() - began
    chance = random.Random(0)
    while kills:
        trial = trials[line := chance.choice(lines)]
        status = finish(start(killed_after, chance.uniform(0, seconds[line]), trial.reset(), trial.args))
        assert status in (0, KILLED)
        if status == KILLED:
            kills -= 1
            trial.check_what_is_left()
