"""`run` as cron sees it."""

import json
import os
import subprocess
import sys

import pytest

from hearank.core.times import DAY, format_time, now, parse_time
from hearank.store import journal, monitoring
from hearank.tasks import nightly
from tests.support.clock import clock_variables, set_clock
from tests.support.diagnostics import codes
from tests.support.needs import free_port
from tests.support.small_fleet import TODAY, YESTERDAY
from tests.support.trials import RUN


def newest_list(hearank):
    return json.loads(hearank("top", "--as-of", TODAY, "--format", "json").stdout)["as_of"]


def test_a_good_night_prints_nothing(fleet, used, hearank, tmp_path):
    """In a real process with cron's bare environment, so that a library's own chatter would show too."""
    config = tmp_path / "hearank.toml"
    config.write_text(f'training.ranker = "prior"\nprometheus.url = "{fleet.url}"')
    environment = {"PATH": os.defpath, "HEARANK_STORE": str(used), "HEARANK_CONFIG": str(config)}
    command = [sys.executable, "-m", "hearank", "run", "--as-of", TODAY]
    done = subprocess.run(command, env=environment | clock_variables(), cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert newest_list(hearank) == TODAY
    assert "Ranked" in hearank("run", "--config", config, "--as-of", TODAY, "--verbose").stderr


def test_with_prometheus_down_it_still_ranks_and_says_how_old_the_data_is(fleet, used, store, hearank):
    failed = hearank(*fleet.args(RUN), "--url", f"http://127.0.0.1:{free_port()}", status=1)
    assert "Cannot reach" in failed.stderr
    assert f"data ends at {YESTERDAY}, and is 2.1 days old" in failed.stderr
    assert newest_list(hearank) == TODAY
    outcomes = {job: journal.last_run(store, job).ok for job in ("run", "ingest", "rank")}
    assert outcomes == {"run": False, "ingest": False, "rank": True}


def test_training_that_runs_out_of_memory_costs_no_list(fleet, used, hearank, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr(nightly, "train_on", exhausted)
    assert "Training failed" in hearank(*fleet.args(RUN), status=1).stderr
    assert newest_list(hearank) == TODAY


def test_mistakes_have_their_own_statuses(hearank, tmp_path):
    assert "not a time" in hearank("run", "--as-of", "tonight", status=2).stderr
    assert "no store" in hearank("run", status=1).stderr
    assert "--url" in hearank("run", "--url", "prometheus", status=1).stderr
    assert not (tmp_path / "store").exists()


@pytest.mark.real_clock
def test_a_night_with_the_clock_far_ahead_spoils_no_later_one(fleet, used, store, hearank, monkeypatch, tmp_path):
    config = tmp_path / "hearank.toml"
    config.write_text('training.ranker = "count"\nreport.after_run = false')
    present = now()
    with monkeypatch.context() as wrong:
        set_clock(wrong, present + 400 * DAY)
        ingested = hearank("ingest", "--url", fleet.url, "--from", format_time(present - DAY))
        hearank("run", "--config", config)
    assert "clock.source-behind" in codes(ingested)
    assert max(end for _, end in monitoring.read_spans(store)[fleet.url]) <= now()
    hearank("run", "--config", config)
    shown = json.loads(hearank("top", "--format", "json").stdout)
    assert parse_time(shown["as_of"]) <= now()
    of_the_moment = "created", "stale", "total", "exclude"  # which a published file leaves out
    published = json.loads((used / "published/latest.json").read_text())
    assert published == {key: value for key, value in shown.items() if key not in of_the_moment}
    assert journal.last_run(store, "run").finished <= now()
