"""Jobs beside each other, readers beside writers, and backups beside both."""

import ctypes
import itertools
import json
import os
import resource
import shutil
import signal
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from hearank.core.times import format_time
from hearank.store import Store, journal, monitoring
from tests.support.cores import on_all_cores
from tests.support.daemons import wait_for
from tests.support.faults import KILLED, command, contents, finish, invoke, killed_at_step, start
from tests.support.prometheus import HOUR, at
from tests.support.small_fleet import TODAY, YESTERDAY
from tests.support.trials import IMPORT_LOG, RUN, Trial

CAPABILITIES_VERSION = 0x20080522


@pytest.fixture(autouse=True)
def _truly_at_once():
    with on_all_cores():
        yield


def pausing(gate, store_path, args):
    """Stand still at the first rename, until the gate is taken away."""
    replace = os.replace

    def paused(*paths):
        os.replace = replace
        gate.touch()
        wait_for(lambda: not gate.exists())
        replace(*paths)

    os.replace = paused
    command(store_path, args)


def test_a_second_run_is_turned_away_and_the_first_is_unharmed(fleet, tmp_path, hearank):
    trial, gate = Trial(fleet, RUN, tmp_path / "store"), tmp_path / "gate"
    first = start(pausing, gate, trial.reset(), trial.args)
    wait_for(gate.exists)
    for job in ("run", "train", "rank", "ingest"):
        assert "Another hearank task" in hearank(*fleet.args(job), status=1).stderr
    assert json.loads(hearank("top", "--as-of", TODAY, "--format", "json", status=3).stdout)["as_of"] == YESTERDAY
    gate.unlink()
    assert finish(first) == 0
    assert contents(trial.path) == trial.after


def test_the_nightly_job_waits_for_the_hourly_ingest(fleet, used, store):
    with store.lock("ingest"):
        run = start(command, used, fleet.args(RUN))
        wait_for(lambda: f" {run.pid} " in Path("/proc/locks").read_text())
        run.join(0.5)
        assert run.is_alive()
    assert finish(run) == 0


def test_imports_that_race_to_make_a_store_all_land(fleet, tmp_path):
    lines = ["import hosts {folder}/hosts.csv", "import failures {folder}/failures.csv", IMPORT_LOG, IMPORT_LOG]
    processes = [start(command, tmp_path / "raced", fleet.args(line)) for line in lines]
    assert [finish(process) for process in processes] == [0] * len(lines)
    for line in lines:
        invoke(tmp_path / "calm", *fleet.args(line))
    raced, calm = contents(tmp_path / "raced"), contents(tmp_path / "calm")
    assert len(raced.pop("imports")) == len(calm.pop("imports")) == 3
    assert raced == calm


def test_a_long_write_does_not_hold_readers_up(used, store, hearank):
    with store.writing() as connection, ThreadPoolExecutor(1) as reader:
        connection.execute("INSERT INTO facts VALUES ('more than the page cache holds', zeroblob(20000000))")
        try:
            assert reader.submit(journal.read_fact, store, "more than the page cache holds").result(60) is None
        finally:
            connection.rollback()


def dying_within_a_commit(store_path):
    """The journal fits under this limit. The database does not, so the kernel ends us with it half written."""
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))
    journal.write_fact(Store.open(store_path), "large", "x" * 2**21)


def top_without_write_access(store_path):
    """Root heeds a file's permissions once it has given up its capabilities."""
    assert ctypes.CDLL(None).capset(struct.pack("Ii", CAPABILITIES_VERSION, 0), bytes(24)) == 0
    done = invoke(store_path, "top", "--as-of", YESTERDAY, "--format", "hostlist")
    assert (done.exit_code, done.stdout[:4]) == (0, "gpu-"), done.output


def test_a_commit_cut_in_half_is_taken_back_and_does_not_stop_top(used):
    before = contents(used)
    assert finish(start(dying_within_a_commit, used)) == -signal.SIGXFSZ
    assert (used / "hearank.db-journal").exists()
    for path in used.glob("hearank.db*"):
        path.chmod(0o444)
    assert finish(start(top_without_write_access, used)) == 0
    for path in used.glob("hearank.db*"):
        path.chmod(0o644)
    assert contents(used) == before
    assert journal.read_fact(Store.open(used), "large") is None


def night_after_night(fleet, store_path):
    for hours in range(48, 96, 24):
        done = invoke(store_path, *fleet.args(f"run --as-of {format_time(at(hours * HOUR))}"))
        assert done.exit_code == 0, done.output


def test_readers_and_backups_see_only_whole_things_while_jobs_run(fleet, used, tmp_path, hearank):
    jobs, backups = start(night_after_night, fleet, used), []
    while jobs.is_alive() or not backups:
        listed = json.loads(hearank("top", "--percent", 100, "--format", "json", status=3).stdout)
        assert len(listed["hosts"]) == listed["ranked"] > 30
        backups.append(tmp_path / f"backup-{len(backups)}")
        assert hearank("backup", backups[-1]).stderr == ""
        jobs.join(0.1)
    assert finish(jobs) == 0
    final = contents(used)
    for backup in backups[:: len(backups) // 6 + 1]:
        copied = contents(backup)
        # Whatever the copy says that it has read, it must hold.
        ((span,),) = monitoring.read_spans(Store.open(backup)).values()
        hours = [row for row in final["telemetry"] if row[1] <= span[1]]
        assert set(hours) <= set(copied["telemetry"])


def test_a_store_is_restored_from_a_backup_and_carries_on(fleet, tmp_path, hearank):
    trial = Trial(fleet, RUN, tmp_path / "store")
    trial.reset()
    hearank("backup", tmp_path / "backup")
    shutil.rmtree(trial.path)
    shutil.copytree(tmp_path / "backup", trial.path)
    assert contents(trial.path) == trial.before
    assert trial.repeat() == trial.after


def test_a_killed_backup_is_never_taken_for_a_whole_one(used, tmp_path):
    target = tmp_path / "backup"
    for step in itertools.count(0, 4):
        if (status := finish(start(killed_at_step, step, used, ["backup", target]))) != KILLED or target.exists():
            break
    assert status in (0, KILLED)
    assert step > 8
    assert contents(target) == contents(used)
