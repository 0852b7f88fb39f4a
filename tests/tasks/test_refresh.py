"""The current list: who reads it, what guards it, and what it leaves alone."""

import logging
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from logging.handlers import BufferingHandler
from unittest.mock import Mock

import pytest

from hearank.api import Workspace
from hearank.cli import allocator
from hearank.core import DAY, HearankError, SettingsError, Subject, format_time, warn
from hearank.settings import Settings, load_settings
from hearank.store import current, journal, lists
from hearank.store.manifest import read_manifest
from hearank.tasks import live
from hearank.tasks.live import Pause
from hearank.tasks.refresh import Refresher
from hearank.tasks.runs import Steps
from hearank.web.watcher import Watcher
from tests.released.recording import HOST
from tests.support.diagnostics import codes, unwrapped
from tests.support.fleets import day, failure, fill
from tests.support.needs import free_port
from tests.support.nights import HOSTS
from tests.tasks.test_checking import import_the_wrong_tickets

SAFEST = HOSTS[-1]


@pytest.fixture
def ranked(site, once):
    once("first night", site.store, lambda: site.night(100))
    site.set_day(100)
    return site


def refresh(site, number, **options):
    site.set_day(number)
    return site.json("refresh", **options)


def served(site):
    watcher = Watcher(site.store.path, Settings())
    watcher.refresh()
    return watcher


def test_readers_see_a_refresh_and_the_daily_lists_stay(ranked):
    daily = ranked.files("lists/*") | ranked.files("published/*") | ranked.files("models/*/*")
    fill(ranked.store, [], [failure(SAFEST, 100.2, open=True)])
    as_of = refresh(ranked, 100.3)["as_of"]

    assert [host["host"] for host in ranked.json("top")["down"]] == [SAFEST]
    assert ranked.json("explain", SAFEST)["down_since"] == format_time(day(100.2))
    assert SAFEST not in ranked.json("place", "--gpus", 39 * 8)["hosts"]
    assert ranked.json("sync", "slurm")["as_of"] == as_of
    assert served(ranked).snapshot.risks.as_of == day(100.3)
    for past in (["--as-of", format_time(day(100.25))], ["--changes"]):
        assert ranked.json("top", *past)["as_of"] == format_time(day(100))
    assert ranked.files("lists/*") | ranked.files("published/*") | ranked.files("models/*/*") == daily

    ranked.night(101)
    assert ranked.json("top")["as_of"] == format_time(day(101))
    assert served(ranked).snapshot.risks.as_of == day(101)


def test_a_refresh_equals_a_rank_and_of_two_at_one_time_the_later_stands(ranked):
    workspace = Workspace(ranked.store.path, ranked.config)
    ranked.set_day(100.3)
    assert workspace.refresh().says_the_same_as(workspace.rank())
    for incidents, job in enumerate([workspace.refresh, workspace.rank], 1):
        fill(ranked.store, [], [failure(SAFEST, 90 + 3 * incidents)])
        job()
        assert workspace.risk_list().hosts.filter(host=SAFEST)["incidents"].item() == incidents


def test_an_older_time_displaces_nothing_and_a_future_one_is_refused(ranked):
    newest = refresh(ranked, 100.5)["as_of"]
    assert "list.backdated" in codes(ranked("refresh", "--as-of", format_time(day(100.4))))
    assert "in the future" in ranked("refresh", "--as-of", format_time(day(101)), status=1).stderr
    assert ranked.json("top")["as_of"] == newest


def test_a_refresh_needs_a_model_but_no_daily_list(site):
    assert "hearank train" in site("refresh", status=1).stderr
    site("train")
    refresh(site, 100)
    assert site.json("explain", SAFEST)["trend"] == []
    import_the_wrong_tickets(site)
    assert refresh(site, 100.6)["check"] == "held"


@pytest.mark.parametrize("damage", [lambda content: content[:-20], lambda content: bytes(200) + content[200:]])
def test_a_damaged_current_list_falls_back_to_the_daily_one(ranked, damage):
    refresh(ranked, 100.3)
    path = ranked.store.path / read_manifest(ranked.store).newest.file
    path.write_bytes(damage(path.read_bytes()))
    assert f"{path} is damaged" in ranked("top").stderr
    assert ranked.json("top")["as_of"] == format_time(day(100))
    assert f"{path} is damaged" in unwrapped(ranked("doctor", status=1))
    watcher = served(ranked)
    assert (watcher.snapshot.risks.as_of, watcher.load_failing) == (day(100), True)

    refresh(ranked, 100.4)
    watcher.refresh()
    assert (watcher.snapshot.risks.as_of, watcher.load_failing) == (day(100.4), False)


def test_a_doubtful_refresh_is_held_however_often_and_late_until_it_is_confirmed(ranked):
    refresh(ranked, 100.3)
    import_the_wrong_tickets(ranked)
    for number in (100.6, 100.7, 900):
        assert refresh(ranked, number)["check"] == "held"
        assert current.ListReader(ranked.store).serving().frozen.risks.as_of == day(100.3)
    assert "was not applied" in ranked("sync", "slurm", "--apply", status=1).stderr

    assert ranked.json("confirm")["confirmed"]
    assert (ranked.json("top")["check"], lists.list_times(ranked.store)) == ("confirmed", [day(100)])
    assert refresh(ranked, 900.1)["check"] == "passed"
    assert "held" not in ranked.night(901)


def test_refreshing_does_not_release_a_held_daily_list_and_one_confirmation_does_for_both(ranked):
    import_the_wrong_tickets(ranked)
    ranked.night(101)
    assert refresh(ranked, 101.1)["check"] == "held"
    ranked("confirm")
    assert ranked.latest()["check"] == "confirmed"
    assert refresh(ranked, 101.2)["check"] == "passed"


def test_a_refresh_does_not_hide_that_the_nightly_job_has_stopped(ranked):
    refresh(ranked, 103)
    assert "task.nightly-missed" in codes(ranked.json("top")["diagnostics"])


def test_a_backup_holds_the_current_list(ranked, tmp_path):
    as_of = refresh(ranked, 100.3)["as_of"]
    ranked("backup", tmp_path / "copy")
    assert ranked.json("top", "--store", tmp_path / "copy")["as_of"] == as_of


def test_a_source_that_cannot_be_read_costs_no_list_and_is_not_hidden(ranked):
    url = f"http://127.0.0.1:{free_port()}"
    for number in (100.3, 100.4):
        ranked.set_day(number)
        assert f"Cannot reach {url}" in ranked("refresh", "--url", url, status=1).stderr
    top = ranked.json("top")
    assert (top["as_of"], top["data_until"]) == (format_time(day(100.4)), ranked.latest()["data_until"])
    assert [one["subject"]["names"] for one in top["diagnostics"] if one["code"] == "source.down"] == [[url]]
    assert journal.task_statuses(ranked.store)["refresh"].failing
    with ranked.store.reading() as connection:
        assert connection.execute("SELECT count(*) FROM runs WHERE job = 'refresh'").fetchone() == (1,)


def test_a_refresh_and_the_other_jobs_need_no_lock_of_each_other(ranked):
    workspace = Workspace(ranked.store.path, ranked.config)
    with ThreadPoolExecutor(1) as other:  # in one thread, a lock would be re-entered
        with ranked.store.lock(), ranked.store.lock("ingest"):
            assert other.submit(workspace.refresh).result().as_of == day(100)
        ranked.set_day(101)
        with ranked.store.lock("refresh"):
            assert other.submit(workspace.run).result().as_of == day(101)


def test_a_sync_follows_changes_of_tier_alone_and_backs_off_from_a_refusal(ranked, tmp_path):
    calls, real = tmp_path / "calls", (tmp_path / "scontrol").read_text()
    (tmp_path / "scontrol").write_text(f'{real}echo "$1" >>{calls}\n[ "$1" != update ] || [ ! -e {tmp_path}/refuse ]\n')
    ranked.configure("sync.slurm.after_refresh = true", f'sync.textfile = "{tmp_path}/hearank.prom"')
    refresher = Refresher(ranked.store, load_settings(ranked.config))

    def entries_after(*minutes):
        for minute in minutes:
            ranked.set_day(100 + minute / 1440)
            with suppress(HearankError):
                refresher.refresh()
        return [entry["outcome"][:4] for entry in ranked.json("sync", "audit")]

    assert entries_after(1) == ["done"]
    calls.unlink()
    assert (entries_after(2, 3), calls.exists()) == (["done"], False)
    assert 'hearank_task_failing{task="refresh"} 0.0' in (tmp_path / "hearank.prom").read_text()

    (tmp_path / "refuse").touch()
    fill(ranked.store, [], [failure(HOST, 100, open=True)])
    assert entries_after(4, 5, 6, 7, 8, 10) == ["done", "fail", "fail", "fail"]
    (tmp_path / "refuse").unlink()
    assert entries_after(12)[-1] == "done"


def test_retention_takes_the_moves_with_their_daily_lists(ranked):
    ranked.configure('retention.lists = "2d"')
    for number in (100, 101, 102):
        refresh(ranked, number + 0.5)
        ranked.night(number + 1)
    assert sorted(path.stem for path in ranked.files("moves/*")) == [str(day(number).date()) for number in (101, 102)]


@pytest.mark.parametrize(
    ("took", "present", "prompted", "over"),
    [(1, 59, False, False), (1, 60, False, True), (1, 5, True, False), (1, 6, True, True), (20, 39, True, False)],
)
def test_a_prompt_shortens_the_pause_but_a_storm_leaves_time_to_rest(took, present, prompted, over):
    assert Pause(0, took, period=60).is_over(present, prompted=prompted) == over


def test_the_loop_outlasts_failures_takes_up_new_settings_and_ends_with_its_parent(ranked, monkeypatch):
    good = load_settings(ranked.config)
    turns = [good.with_values(lists={"valid_for": 9 * DAY}), *[SettingsError(f"Line {n} is wrong.") for n in (1, 2)]]
    read_settings, said = Mock(side_effect=[good, *turns]), BufferingHandler(100)
    monkeypatch.setattr(logging.getLogger("hearank"), "handlers", [said])
    monkeypatch.setattr(live, "listen_for_stop", lambda: lambda _: False)
    monkeypatch.setattr(os, "getppid", lambda: 1 if read_settings.call_count > len(turns) else 77)
    live.keep_refreshing(ranked.store, read_settings, timedelta.resolution, None, parent=77)
    assert current.read(ranked.store).expires == day(109)
    errors = [str(record.diagnostic) for record in said.buffer if record.levelno == logging.ERROR]
    assert errors == ["The settings stay as they were. Line 1 is wrong."]


def test_the_loop_tells_repeats_apart_by_their_subjects_and_not_by_their_words(store, monkeypatch):
    def turn():
        for name in ("prom-1", "prom-2"):
            warn("source.down", Subject("source", name), f"Down {'very ' * refresh.call_count}long.")
        with Steps() as steps:
            for scheduler in ["slurm", "slurm", "kubernetes"][: refresh.call_count]:
                with steps.attempt(f"{scheduler}: "):
                    raise HearankError("!" * refresh.call_count)

    refresh, said = Mock(side_effect=turn), BufferingHandler(100)
    monkeypatch.setattr(Refresher, "refresh", refresh)
    monkeypatch.setattr(logging.getLogger("hearank"), "handlers", [said])
    monkeypatch.setattr(live, "listen_for_stop", lambda: lambda _: refresh.call_count == 3)
    live.keep_refreshing(store, Settings, timedelta.resolution, None)
    assert [str(record.diagnostic) for record in said.buffer] == [
        *["Down very long."] * 2,
        "slurm: !",
        "kubernetes: !!!",
    ]


def test_the_loop_says_when_it_works_again_and_when_it_fails_anew(store, monkeypatch):
    down = HearankError("The server is down.")
    turns = [down, down, None, None, down, None]
    refresh, said = Mock(side_effect=turns), BufferingHandler(100)
    monkeypatch.setattr(Refresher, "refresh", refresh)
    monkeypatch.setattr(logging.getLogger("hearank"), "handlers", [said])
    monkeypatch.setattr(live, "listen_for_stop", lambda: lambda _: refresh.call_count == len(turns))
    live.keep_refreshing(store, Settings, timedelta.resolution, None)
    assert [str(record.diagnostic).split("Z ")[-1] for record in said.buffer] == [
        "The server is down.",
        "refresh works again, after 2 failed runs.",
        "The server is down.",
        "refresh works again, after 1 failed run.",
    ]


def test_a_process_that_stays_tells_polars_to_keep_its_memory_before_polars_starts(tmp_path):
    script = "import atexit, os; from hearank.cli import main; "
    script += f"atexit.register(lambda: print(os.environ[{allocator.VARIABLE!r}])); main()"
    command = [sys.executable, "-c", script, "--store", tmp_path / "none", "refresh", "--every", "1m"]
    from_schedule = os.environ | {allocator.VARIABLE: allocator.BETWEEN_STEPS}
    told = subprocess.run(command, env=from_schedule, capture_output=True, text=True).stdout.strip()
    assert told.endswith(f",{allocator.BETWEEN_REFRESHES}")  # after Polars's own, which it puts first on import
