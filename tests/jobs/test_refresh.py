"""The current list: who reads it, what guards it, and what it leaves alone."""

import pytest

from hearank.api import Workspace
from hearank.core import format_time
from hearank.settings import Settings
from hearank.store import current, lists
from hearank.web.watcher import Watcher
from tests.jobs.test_checking import import_the_wrong_tickets
from tests.support.fleets import day, failure, fill
from tests.support.nights import HOSTS

SAFEST = HOSTS[-1]


@pytest.fixture
def ranked(site):
    site.night(100)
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
    assert "is newer" in ranked("refresh", "--as-of", format_time(day(100.4))).stderr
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
    path = current.path_of(ranked.store)
    path.write_bytes(damage(path.read_bytes()))
    assert f"{path} is damaged" in ranked("top").stderr
    assert ranked.json("top")["as_of"] == format_time(day(100))
    assert f"{path} is damaged" in ranked("doctor", status=1).stdout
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
        assert served(ranked).snapshot.trusted.as_of == day(100.3)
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
    assert any("Check that `hearank run` runs nightly" in note for note in ranked.json("top")["notes"])


def test_a_backup_holds_the_current_list(ranked, tmp_path):
    as_of = refresh(ranked, 100.3)["as_of"]
    ranked("backup", tmp_path / "copy")
    assert ranked.json("top", "--store", tmp_path / "copy")["as_of"] == as_of
