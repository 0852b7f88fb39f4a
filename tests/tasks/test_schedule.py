"""`schedule` as a real process. Where the timetable is the subject, its jobs are a script that logs and sleeps."""

import logging
import os
import signal
import sys
from datetime import UTC, datetime, timedelta
from logging.handlers import BufferingHandler

import pytest

from hearank.core.errors import SettingsError
from hearank.core.times import DAY, now
from hearank.settings import Settings, load_settings
from hearank.settings.operations import ScheduleSettings
from hearank.simulation.fleet import Scenario, simulate
from hearank.store import evidence, journal, lists
from hearank.tasks.schedule import _Tasks, nightly_is_owed, run_schedule
from tests.support.daemons import daemon, wait_for
from tests.support.faults import finish, start
from tests.support.lists import make_list
from tests.support.needs import free_port


def record_night(store, as_of):
    lists.save_list(store, make_list({"gpu1": 0.1}, as_of=as_of))
    journal.record_run(store, journal.Run("run", as_of, as_of, ok=True))


@pytest.mark.real_clock
def test_it_makes_up_a_missed_night_then_ingests_and_stops_on_sigterm(store, hearank, tmp_path):
    fleet = simulate(Scenario(hosts=20, days=60, daily_rate=0.02), now())
    evidence.add_import(
        store, "simulation", events=fleet.events, service_intervals=fleet.service_intervals, simulated=True
    )
    config, log = tmp_path / "hearank.toml", tmp_path / "schedule.log"
    config.write_text(f"""training.ranker = "count"
prometheus = {{url = "http://127.0.0.1:{free_port()}", retries = 0}}
schedule = {{nightly_at = "{now() + DAY / 2:%H:%M}", ingest_every = "1s", stop_within = "0s", refresh_every = "0s"}}""")
    with daemon(log, sys.executable, "-m", "hearank", "schedule", "--store", store.path, "--config", config) as process:
        wait_for(lambda: "ingest failed with status 1" in log.read_text(), 240)
        assert "schedule.lock" in hearank("schedule", status=1).stderr
        process.terminate()
        assert process.wait(90) == 0
    assert len(lists.list_times(store)) == log.read_text().count("run started") == 1
    assert "Traceback" not in log.read_text()


@pytest.fixture
def scheduled(store, tmp_path):
    """Start a schedule whose jobs take some seconds. Returns it, and a function that gives their log."""
    log, started = tmp_path / "jobs.log", []
    log.touch()

    def begin(seconds, **timetable):
        job = [
            "sh",
            "-c",
            'echo "+$2" >>"$0"; for _ in $(seq $1); do sleep 1; done; echo "-$2" >>"$0"',
            log,
            str(seconds),
        ]
        settings = Settings.model_validate({"schedule": {"refresh_every": "0s"} | timetable})
        started.append(start(run_schedule, store, settings, job, "http://127.0.0.1:1"))
        return started[-1], lambda: log.read_text().split()

    yield begin
    for process in started:
        process.kill()


@pytest.mark.real_clock
def test_jobs_never_overlap_and_a_running_one_may_finish(store, scheduled):
    record_night(store, now())
    process, jobs = scheduled(2, nightly_at=f"{now() + DAY / 2:%H:%M}", ingest_every="1s", stop_within="1h")
    wait_for(lambda: len(jobs()) >= 3)
    process.terminate()
    assert finish(process) == 0
    assert jobs() == ["+ingest", "-ingest"] * (len(jobs()) // 2)


@pytest.mark.real_clock
def test_the_nightly_job_starts_at_its_time(store, scheduled):
    finish(start(int))  # so that the seconds below do not go on starting the fork server
    record_night(store, now())
    turn = now() + timedelta(seconds=3)
    _, jobs = scheduled(0, nightly_at=f"{turn:%H:%M:%S}")
    wait_for(lambda: "+run" in jobs())
    assert now() >= turn


@pytest.mark.real_clock
def test_refreshes_run_beside_the_nightly_job_and_start_again_if_they_end(store, scheduled):
    process, jobs = scheduled(1, refresh_every="500ms", stop_within="0s")
    wait_for(lambda: jobs().count("+refresh") == 2)
    assert set(jobs()[:2]) == {"+run", "+refresh"}
    process.terminate()
    assert finish(process) == 0


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.real_clock
def test_a_job_that_outlasts_the_grace_is_ended(scheduled, stop):
    process, jobs = scheduled(3600, stop_within="0s")
    wait_for(jobs)
    os.kill(process.pid, stop)
    assert (finish(process), jobs()) == (0, ["+run"])


def test_a_night_is_owed_until_a_run_since_its_turn_has_made_a_list(store):
    turn, minute = datetime(2025, 3, 3, 2, 30, tzinfo=UTC), timedelta(minutes=1)

    def owed(present):
        return nightly_is_owed(store, ScheduleSettings(), present)

    assert owed(turn - minute)
    record_night(store, turn - DAY)
    assert [owed(time) for time in (turn - minute, turn, turn + 9 * DAY)] == [False, True, True]
    lists.save_list(store, make_list({"gpu1": 0.1}, as_of=turn))  # and killed before its sync
    assert owed(turn + minute)
    journal.record_run(store, journal.Run("run", turn, turn, ok=False))
    assert not owed(turn + minute)
    journal.record_run(store, journal.Run("run", turn + DAY, turn + DAY, ok=False))  # with no list
    assert owed(turn + DAY + minute)


@pytest.mark.parametrize("written", ["2", '"25:00"', '"02:30+01:00"', '"2pm"'])
def test_a_doubtful_time_of_day_is_refused(tmp_path, written):
    (tmp_path / "hearank.toml").write_text(f"schedule.nightly_at = {written}")
    with pytest.raises(SettingsError, match=r"schedule\.nightly_at: .* Write it as"):
        load_settings(tmp_path / "hearank.toml")


def test_a_job_that_works_again_is_logged_once(store, tmp_path, monkeypatch):
    said, mended = BufferingHandler(100), tmp_path / "mended"
    monkeypatch.setattr(logging.getLogger("hearank"), "handlers", [said])
    jobs = _Tasks(store, ScheduleSettings(), ["sh", "-c", 'test -e "$0"', str(mended)], [], ingests=True)
    for turn in range(4):
        if turn == 2:
            mended.touch()
        jobs.do_what_is_due()
    warnings = [str(record.diagnostic).split("Z ")[1] for record in said.buffer if record.levelno == logging.WARNING]
    assert warnings == [*["run failed with status 1."] * 2, "run works again, after 2 failed runs."]
