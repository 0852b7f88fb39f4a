"""`hearank job`, on a watched fleet of 64 hosts in racks of 16."""

import shlex
import shutil
import subprocess

import polars as pl
import pytest

from hearank import Workspace
from hearank.core import InputError
from hearank.domain.hostlist import expand_hostlist
from hearank.domain.liveness import ANSWERS
from tests.support.clock import set_clock
from tests.support.diagnostics import codes
from tests.support.liveness import Watched, at, lost
from tests.support.slowness import degraded, poll

DAYS = 24 * 60
CONFIG = 'fleet.topology = ["rack"]\ntraining.ranker = "prior"\n'


def node(number):
    return f"node-{number:04}"


def nodes(ranges):
    return f"node-[{ranges}]"


JOBS = [
    ("ok", nodes("0000-0003"), -300, -200, "COMPLETED"),
    ("xid", nodes("0000-0007"), -190, -100, "FAILED"),
    ("hung", nodes("0004-0006"), -190, -90, "CANCELLED"),
    ("late", nodes("0060-0063"), -900, -100, "TIMEOUT"),
    ("bug", nodes("0056-0059"), -100, -99, "FAILED"),
    ("7", nodes("0008-0011"), -400, -300, "NODE_FAIL"),
    ("7", nodes("0012-0015"), -290, -200, "COMPLETED"),
    *((f"9_{task}", node(48 + task), -60, -50 + task, "FAILED" if task == 1 else "COMPLETED") for task in range(3)),
    ("other", nodes("0024-0029"), -30, -1, "COMPLETED"),
    *((f"tie{turn}", nodes("0032-0047"), -turn * 500 - 90, -turn * 500 - 20, "NODE_FAIL") for turn in range(8)),
]


def add_jobs(fleet, jobs):
    rows = [(job, hosts, at(start), at(end), state) for job, hosts, start, end, state in jobs]
    fleet.import_jobs(pl.DataFrame(rows, ["job", "hosts", "start", "end", "state"], orient="row"))


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    watched = Watched(tmp_path_factory.mktemp("watched"), hosts=64)
    fault = {"source": "table", "signal": "reported", "open": False}
    watched.file(
        fault | {"host": node(5), "start": at(-105), "xid": 79, "open": True},
        fault | {"host": node(9), "start": at(-301), "end": at(-250), "xid": 48},
        *(fault | {"host": node(2), "start": at(minute), "xid": 63} for minute in (-3 * DAYS, -130, -110)),
    )
    watched.poll(lost(node(54), at(-15)), lost(node(55), at(-500), detail=ANSWERS))
    poll(watched.store, degraded(node(17), -120, -5, speed=0.5))
    return watched


@pytest.fixture
def fleet(watched, store, once, monkeypatch):
    def fill():
        shutil.copytree(watched.store.path, store.path, dirs_exist_ok=True)
        config.write_text(CONFIG)
        add_jobs(fleet := Workspace(store.path, config), JOBS)
        fleet.train()
        fleet.rank()

    set_clock(monkeypatch, at(0))
    monkeypatch.setenv("HEARANK_CONFIG", str(config := store.path / "hearank.toml"))
    once("jobs", store, fill)
    return Workspace(store.path, config)


def swapped(answer):
    return {swap["host"]: swap["spare"] for swap in answer.swaps}


def test_a_failure_at_the_end_names_the_host_first_and_excludes_it(fleet, hearank):
    first, *rest = hearank("job", "xid").stdout.splitlines()
    assert first.startswith("node-0005 killed job xid")
    assert "  --exclude=node-0005" in rest
    found = fleet.job("xid")
    assert [(one["host"], one["probability"]) for one in found.suspects] == [(node(5), 1)]
    assert [(one["host"], one["kind"]) for one in found.events] == [(node(2), "sign"), (node(5), "failure")]
    assert "2 times" in found.events[0]["detail"]


@pytest.mark.parametrize(("job", "culprits"), [("ok", []), ("late", []), ("hung", [node(5)])])
def test_a_job_that_did_not_fail_has_suspects_only_if_a_host_stopped_it(fleet, job, culprits):
    found = fleet.job(job)
    assert [one["host"] for one in found.suspects] == found.exclude == culprits
    assert (found.death is not None, found.outlook) == (bool(culprits), None)


def test_a_failure_long_before_the_end_is_told_as_a_possible_hang(fleet, hearank):
    add_jobs(fleet, [("stalled", nodes("0008-0010"), -330, -121, "TIMEOUT")])
    assert f"{node(9)} failed 3 h before its end" in hearank("job", "stalled").stdout


def test_hosts_are_said_to_have_stopped_only_if_that_is_on_record(hearank, store):
    Workspace(store.path).import_jobs(
        pl.DataFrame([{"job": 1, "hosts": "a,b", "start": at(-60), "end": at(0), "state": "NODE_FAIL"}])
    )
    assert hearank("job", "1").stdout.startswith("One of a and b likely killed")


def test_a_death_in_the_first_minute_is_no_hosts(fleet, hearank):
    found = fleet.job("bug")
    assert (found.death.no_host > 0.9, found.exclude) == (True, [])
    assert hearank("job", "bug").stdout.startswith("Most likely no host")


def test_a_requeued_job_tells_of_the_attempt_that_died(fleet):
    found = fleet.job("7.batch")
    assert (found.job, found.state, found.hosts[0]) == ("7", "COMPLETED", node(12))
    assert (found.death.attempt, found.suspects[0]["host"]) == (found.attempts[0], node(9))
    assert fleet.job("7", at=at(-295)).state == "NODE_FAIL"


def test_an_array_is_answered_by_its_task_that_died(fleet):
    found = fleet.job("9")
    assert (found.job, "job.several" in codes(found.diagnostics)) == ("9_1", True)
    assert fleet.job("9_2").state == "COMPLETED"


def test_a_heterogeneous_job_is_answered_whole_by_any_of_its_ids(fleet):
    add_jobs(fleet, [("12+0", node(4), -150, -100, "CANCELLED"), ("12+1", nodes("0005-0006"), -150, -100, "FAILED")])
    for found in map(fleet.job, ("12", "12+0", "12+1.0")):
        assert (found.job, found.state, found.hosts) == ("12", "FAILED", expand_hostlist(nodes("0004-0006")))
        assert (found.suspects[0]["host"], codes(found.diagnostics)) == (node(5), codes(()))


def test_a_job_that_ran_out_of_memory_is_not_put_down_to_hosts_that_are_only_suspected(fleet):
    add_jobs(fleet, [("big", nodes("0032-0047"), -15, -9, "OUT_OF_MEMORY")])
    add_jobs(fleet, [("stuck", nodes("0032-0047"), -8, -1, "TIMEOUT")])
    assert [fleet.job(job).death is None for job in ("big", "stuck")] == [True, False]


def test_hosts_that_always_ran_together_are_split_in_two(fleet, hearank):
    found = fleet.job("tie0")
    assert found.split == [expand_hostlist(nodes("0032-0039")), expand_hostlist(nodes("0040-0047"))]
    assert found.exclude == found.split[0]
    (line,) = [line for line in hearank("job", "tie0").stdout.splitlines() if "--exclude" in line]
    assert line.strip() == "--exclude='node-[0032-0039]'"


def test_a_later_ticket_is_a_repair_only_if_it_tells_of_a_swap(fleet):
    ticket = {"host": node(9), "start": at(-200), "end": at(-150)}
    fleet.import_failures(pl.DataFrame([ticket | {"detail": "Failed again, rebooted"}]))
    assert fleet.job("7").exclude == [node(9)]
    fleet.import_failures(pl.DataFrame([ticket | {"start": at(-100), "end": at(-50), "detail": "Replaced GPU 3"}]))
    found = fleet.job("7")
    assert (found.exclude, found.repaired) == ([], [node(9)])


def test_with_no_record_of_the_job_its_hosts_and_its_time_do(fleet):
    found = fleet.job(hosts="NODE-00[52-55].example.org", at=at(-5))
    assert (found.job, [one["host"] for one in found.suspects]) == (None, [node(54)])
    assert found.exclude == [node(54), node(55)]
    assert set(swapped(found)) == {node(54), node(55)}


def test_a_job_that_is_on_record_after_all_does_not_die_twice(fleet):
    told = fleet.job(hosts=[f"{node(number)}.example.org" for number in range(32, 48)], at=at(-25))
    assert (told.attempts[0]["end"], told.suspects) == (at(-20), fleet.job("tie0").suspects)


def test_a_slow_host_is_swapped_within_its_rack_when_that_pays(fleet):
    found = fleet.job(hosts=nodes("0016-0023,0000"), horizon="1d")
    now, after = found.outlook.present, found.outlook.after_swaps
    (swap,) = found.swaps
    assert (swap["host"], swap["within"]) == (node(17), "rack")
    assert swap["spare"] in expand_hostlist(nodes("0024-0031"))
    assert (now.long_run.speed, now.slow_gpu_hours_a_day, after.long_run.speed) == (0.5, found.outlook.gpus * 12, 1)
    assert found.outlook.seconds_won == pytest.approx(12 * 3600 - 600, rel=0.02)
    assert [event["kind"] for event in found.events] == ["slow"]
    assert "job.spares-unchecked" in codes(found.diagnostics)

    # Half of 15 minutes is less than a restart.
    soon_over = fleet.job(hosts=nodes("0016-0023"), horizon="15m")
    (kept,) = soon_over.outlook.kept
    assert (soon_over.swaps, kept["host"], kept["spare"]) == ([], node(17), swap["spare"])


@pytest.mark.long
def test_a_store_with_no_model_advises_from_the_priors(watched, monkeypatch):
    set_clock(monkeypatch, at(0))
    fleet = Workspace(watched.store.path)
    assert list(swapped(fleet.job(hosts=nodes("0016-0023")))) == [node(17)]
    assert fleet.job(hosts=nodes("0000-0007"), at=at(-100)).suspects[0]["host"] == node(5)


def test_a_list_that_has_expired_is_answered_from_and_said_to_be(fleet, hearank, monkeypatch):
    set_clock(monkeypatch, at(3 * DAYS))
    result = hearank("job", "--hosts", nodes("0016-0023"), status=3)
    assert ("swap node-0017" in result.stdout, "list.stale" in codes(result)) == (True, True)


@pytest.mark.long
def test_a_spare_is_up_and_no_other_job_holds_it(fleet):
    found = fleet.job(hosts=nodes("0016-0023"), candidates=nodes("0005,0054,0055"))
    assert (found.swaps, found.outlook.kept[0]["spare"]) == ([], None)
    assert swapped(fleet.job(hosts=nodes("0016-0023,0031"), as_of=at(-10))) == {node(17): node(30)}


def test_a_job_that_was_running_then_gets_advice_and_none_of_what_came_after(fleet):
    found = fleet.job("xid", as_of=at(-120))
    assert (found.state, found.death, found.exclude) == ("RUNNING", None, [])
    assert [event["start"] for event in found.events] == [at(-130)]
    assert 0 < found.outlook.present.chance_of_stop < 1


def test_a_host_that_is_down_must_go_but_one_that_lost_its_exporter_may_stay(fleet):
    found = fleet.job(hosts=nodes("0005-0006"), horizon="5m")
    assert list(swapped(found)) == found.outlook.unfit == [node(5)]
    assert fleet.job(hosts=nodes("0055-0056")).swaps == []


@pytest.mark.parametrize(
    ("arguments", "status", "remedy"),
    [
        ("404", 1, "hearank import jobs"),
        ("404", 1, "skips jobs that still run"),
        ("404_1", 1, "JobIDRaw"),
        ("xid --at 2025-01-01", 1, "later time"),
        ("--hosts nowhere", 1, "No source names"),
        ("--hosts node-0001 --at 2030-01-01", 1, "future"),
        ("xid --hosts node-0001", 2, "either"),
    ],
)
def test_mistakes_are_explained(fleet, hearank, arguments, status, remedy):
    assert remedy in hearank("job", *shlex.split(arguments), status=status).stderr


def test_a_store_with_nothing_but_jobs_answers_and_its_exclude_is_safe_in_a_shell(hearank, store, tmp_path):
    rows = [{"job": 1, "hosts": "a1,$(date)", "failed_host": "$(date)"}, {"job": 2, "hosts": "a1", "failed_host": "a1"}]
    times = {"start": at(-90), "end": at(0), "state": "NODE_FAIL"}
    Workspace(store.path).import_jobs(pl.DataFrame([row | times for row in rows]))
    result = hearank("job", "1", "--format", "hostlist")
    assert ("date" in result.stdout, "hosts.name-withheld" in codes(result)) == (False, True)
    assert hearank("job", "2", "--format", "hostlist").stdout == "a1\n"


def test_slurm_is_never_asked_about_what_is_no_id_and_its_silence_leaves_the_store(fleet, store, monkeypatch):
    (config := store.path / "hearank.toml").write_text(CONFIG + '[sacct]\nclusters = ["test"]\ncommand = ["false"]')
    asking, commands, run = Workspace(store.path, config), [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda command, **how: commands.append(command) or run(command, **how))
    for typed in ("0", "1,2", "--help", "7; date"):
        with pytest.raises(InputError):
            asking.job(typed)
    assert commands == []
    found = asking.job("7")
    assert (found.suspects[0]["host"], "job.scheduler-silent" in codes(found.diagnostics)) == (node(9), True)


def test_neither_host_of_a_tie_is_accused_alone(fleet, hearank):
    add_jobs(
        fleet,
        [(f"pair{turn}", nodes("0030-0031"), -turn * 99 - 990, -turn * 99 - 950, "NODE_FAIL") for turn in range(6)],
    )
    assert hearank("job", "pair0").stdout.startswith(f"One of {node(30)} and {node(31)} likely killed")


def test_top_says_when_it_leaves_out_hosts_that_were_named(fleet, hearank):
    named = "--where", f"host={nodes('0056-0063')}"
    assert "--percent 100" in hearank("top", *named).stdout
    assert "--percent 100" not in hearank("top", *named, "--count", "2").stdout
