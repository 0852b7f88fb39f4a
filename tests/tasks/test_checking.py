"""The check before publishing, `confirm`, and revisions, through the command line."""

from dataclasses import replace

import polars as pl
import pytest

from hearank.core import DAY, format_time
from hearank.evaluation.list_check import find_doubts, likely_causes
from hearank.store import lists
from tests.support.diagnostics import codes
from tests.support.fleets import day, failure, fill, interval
from tests.support.lists import make_list
from tests.support.nights import HOSTS, SYNCING


def import_the_wrong_tickets(site):
    site.set_day(100.5)
    fill(
        site.store,
        [],
        [failure(host, start + turn) for turn, host in enumerate(HOSTS[30:]) for start in range(0, 88, 11)],
    )


def list_findings(site):
    return [(one["status"], one["message"]) for one in site.json("doctor") if one["check"] == "list"]


def test_a_list_that_turned_over_is_held_until_it_is_confirmed(site, tmp_path):
    site.configure(SYNCING, f'sync.textfile = "{tmp_path}/hearank.prom"')
    site.night(100)
    import_the_wrong_tickets(site)
    said = site.night(101, status=1)
    assert "10 of the top 10 have left it. Likely cause: import 2 (test)." in said
    assert (site.latest()["check"], site.latest()["hosts"][0]["host"]) == ("held", HOSTS[30])
    assert "list.held" in codes(site("top"))
    assert "hearank_list_held 1.0" in (tmp_path / "hearank.prom").read_text()
    ((status, message),) = list_findings(site)
    assert (status, "is held" in message) == ("warning", True)
    assert site.json("sync", "slurm")["held"]
    assert "was not applied" in site("sync", "slurm", "--apply", status=1).stderr
    site("sync", "slurm", "--undo", "--apply")

    assert site.json("confirm", "--author", "on-call", "--reason", "they are right")["confirmed"]
    assert not site.json("confirm")["confirmed"]
    site("rank")
    assert site.latest()["check"] == "confirmed"
    assert "hearank_list_held 0.0" in (tmp_path / "hearank.prom").read_text()
    site("sync", "slurm", "--apply")
    record = site.json("sync", "audit")
    assert [entry["action"] for entry in record] == ["sync", "undo", "confirm", "sync"]
    assert (record[2]["author"], record[2]["detail"][-14:]) == ("on-call", "they are right")
    assert "held" not in site.night(102)


@pytest.mark.parametrize(("struck", "is_held"), [(7, False), (11, True)])
def test_fresh_failures_hold_a_list_only_if_they_outnumber_its_top(struck, is_held):
    before = {host: 0.3 / (1 + place) for place, host in enumerate(HOSTS)}
    trusted, failed = make_list(before, as_of=day(100)), HOSTS[-struck:]
    risks = make_list(before | dict.fromkeys(failed, 0.5), as_of=day(100.5))
    assert any(find_doubts(risks, trusted, DAY))  # with no failure to explain it
    hosts = risks.hosts.with_columns(last_failure=pl.when(pl.col("host").is_in(failed)).then(day(100.2)))
    assert any(find_doubts(replace(risks, hosts=hosts), trusted, DAY)) == is_held


def test_neither_running_again_nor_retention_releases_a_list_but_mending_it_does(site):
    site.configure('retention.lists = "1d"')
    site.night(100)
    import_the_wrong_tickets(site)
    for night in (101, 102, 103, 900):  # no sync is due, so each exits with 0
        assert f"is held. Against the list of {format_time(day(100))}" in site.night(night)
    site("import", "undo", 2)
    assert "held" not in site.night(901)


def test_a_changed_fleet_is_held_with_its_cause(site):
    site.night(100)
    gone, new = (
        [interval(host, 0, 100.5) for host in HOSTS[20:]],
        [interval(f"new-{host}", 100.5) for host in HOSTS[20:]],
    )
    outage = [failure(host, 100.5, open=True) for host in HOSTS[25:]]
    outage += [failure(host, 100.5, 100.6) for host in HOSTS[15:25]]
    for number, (service_intervals, failures, doubt, cause) in enumerate(
        [
            (gone, [], "no longer ranks 20 of 40", "left the inventory"),
            (new, [], "adds 20 hosts", "known by a second name"),
            (gone + new, [], "adds 20 hosts", "hosts were renamed"),
            ([], outage, "no longer ranks 15", "an outage of fleet"),
        ],
        start=2,
    ):
        fill(site.store, service_intervals, failures)
        site.set_day(101)
        assert site.json("rank")["check"] == "held"
        assert doubt in site.latest()["warning"]
        assert cause in site.latest()["warning"]
        site("import", "undo", number)


@pytest.mark.parametrize(("cause", "is_held"), [("drained: firmware update", False), ("GPU 3 is lost (Xid 79)", True)])
def test_maintenance_of_the_whole_fleet_holds_no_list(cause, is_held):
    trusted = make_list({host: 0.3 / (1 + place) for place, host in enumerate(HOSTS)})
    risks = make_list({}, down=HOSTS)
    risks = replace(risks, hosts=risks.hosts.with_columns(status_cause=pl.lit(cause)))
    assert any(find_doubts(risks, trusted, DAY)) == is_held


def test_a_source_that_went_unread_is_a_likely_cause():
    trusted = make_list(dict.fromkeys(HOSTS, 0.1))
    silent = trusted.hosts.with_columns(unobserved_since=day(1), unobserved_source=pl.lit("west"))
    (cause,) = likely_causes(replace(trusted, hosts=silent), trusted)
    assert cause.startswith("west went unread for 40 hosts")


def test_a_list_that_went_flat_is_asked_about_once(site):
    site.night(100)
    site("import", "undo", 1)
    fill(site.store, [interval(host) for host in HOSTS])
    said = site.night(101)
    assert "it is flat" in said
    assert "an undone import, a correction or a new policy took incidents from 10 hosts" in said
    site("confirm")
    assert "flat" not in site.night(102)


@pytest.mark.long
def test_a_first_list_is_never_held_and_nor_is_the_first_after_an_upgrade(site):
    site.configure(SYNCING)
    site("import", "undo", 1)
    fill(site.store, [interval(host) for host in HOSTS])
    assert "This list is flat" in site.night(100)
    lists.save_list(site.store, make_list({"old": 0.1}, as_of=day(101)))  # unchecked, as in release 0.1
    site.night(102)
    assert site.latest()["check"] == "passed"


def test_ranking_again_keeps_what_was_published_and_the_scorecard_judges_that(site, tmp_path):
    site.night(100)
    published = site.files("lists/*")
    site.set_day(110)
    fill(site.store, [], [failure(HOSTS[0], 103), failure(HOSTS[1], 109)])
    site("rank", "--as-of", day(100))
    assert site.files("lists/*") == published
    card = site.json("scorecard")

    fill(site.store, [], [failure(HOSTS[39], start) for start in range(5, 99, 10)])
    assert "list.revised" in codes(site("rank", "--as-of", day(100)))
    assert site.json("top", "--as-of", day(100))["hosts"] == site.latest()["hosts"]
    assert site.latest()["hosts"][0]["host"] == HOSTS[39]
    assert published.items() < site.files("lists/*").items()
    judged = site.json("scorecard")  # whose baselines do count the new rows
    assert (judged["published"], judged["rankers"][0]) == (1, card["rankers"][0])

    revised = lists.list_path(site.store, day(100))
    revised.write_text("damaged")
    site("rank", "--as-of", day(100))
    mended = lists.list_path(site.store, day(100))
    site("backup", tmp_path / "backup")
    assert {path.name for path in (tmp_path / "backup/lists").iterdir()} == {mended.name, min(published).name}
    site("doctor")
    min(published).write_text("damaged")
    assert min(published).name in site("doctor", status=1).stdout

    site.configure('retention.lists = "1d"')
    for night in (111, 112):
        site.night(night)
    assert list(lists.list_files(site.store)) == [day(111), day(112)]
