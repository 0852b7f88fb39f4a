"""A host that kills jobs and logs nothing, from the jobs' import to the list, the work list and a job's suspects."""

import json

import pytest

from hearank.core import HOUR
from hearank.history.loading import load_history
from hearank.queries.suspects import job_suspects
from hearank.settings import Settings
from hearank.store.current import newest_list
from tests.support.clock import set_clock
from tests.support.deaths import HOSTS, KILLER, NOW, attempts_of, story
from tests.support.fleets import fill, interval


@pytest.fixture
def ask(hearank, store, monkeypatch):
    set_clock(monkeypatch, NOW)
    fill(store, [interval(host) for host in HOSTS])
    return lambda *words: json.loads(hearank(*words, "--format", "json").stdout)


@pytest.mark.parametrize("state", ["FAILED", "NODE_FAIL"])
def test_the_host_of_eight_dead_jobs_comes_first_until_it_is_repaired(ask, hearank, store, monkeypatch, state):
    attempts = attempts_of(*story(state))
    hearank("import", "jobs", "-", stdin=attempts.write_csv())
    hearank("train", "--ranker", "prior")
    hearank("rank")
    first, second = ask("top")["hosts"][:2]
    assert (first["host"], first["incidents"], first["status"]) == (KILLER, 0, "up")
    assert first["reason"].startswith("in 8 of 8 jobs that died")
    assert first["probability"] > 0.9 > 0.05 > second["probability"]
    history = load_history(store, Settings(), NOW)
    suspect = job_suspects(store, Settings(), history, attempts.tail(1), newest_list(store)).hosts.row(0, named=True)
    assert (suspect["host"], suspect["probability"] > 0.9) == (KILLER, True)
    if state == "NODE_FAIL":
        return

    assert ask("explain", KILLER)["reasons"][0]["reason"] == "in 8 of 8 jobs that died"
    (action,) = ask("actions")
    assert (action["action"], action["host"], action["rule"]) == ("inspect", KILLER, "kills-jobs")
    assert ask("job", "32")["exclude"] == [KILLER]
    set_clock(monkeypatch, NOW + HOUR / 6)
    hearank("actions", "done", action["id"], "--reason", "new cable")
    hearank("refresh")
    assert ask("explain", KILLER)["probability"] < 0.05
    set_clock(monkeypatch, NOW + HOUR / 3)
    after = ask("job", "32")
    assert (after["suspects"][0]["host"], after["exclude"]) == (KILLER, [])
