"""The week in review, on made-up fleets that are small enough to work out by hand."""

from dataclasses import replace

import polars as pl
import pytest
from markdown_it import MarkdownIt

from hearank import Workspace
from hearank.core import DAY, HOUR, Diagnostic, Subject
from hearank.core.results import as_document
from hearank.edits.answers import answer_action
from hearank.queries.week import review_week
from hearank.report.markdown import defused, name, sentence
from hearank.report.week import as_markdown
from hearank.settings import Settings
from hearank.store import evidence, moves
from tests.support import slowness
from tests.support.events import event, events
from tests.support.lists import make_list
from tests.support.liveness import at
from tests.support.track_record import HOSTS, TODAY, add_list, ago, first

SETTINGS = Settings(training={"ranker": "prior"})
LONG_AGO = ago(40)


def give(store, *failures, since=LONG_AGO, until=TODAY, hosts=HOSTS, **more):
    """Each failure is a host, a start, and how many hours it lasted, or None if it goes on."""
    fleet = Workspace(store.path)
    fleet.import_hosts(pl.DataFrame({"host": hosts}))
    rows = [
        {"host": host, "start": start, "end": None if hours is None else start + hours * HOUR} | more
        for host, start, hours in failures
    ]
    if rows:
        fleet.import_failures(pl.DataFrame(rows), covers_from=since, covers_until=until)
    return fleet


def week_of(store, as_of=TODAY):
    return review_week(store, SETTINGS, as_of)


def test_what_failed_and_for_how_long_beside_the_weeks_before(store):
    carried_over = "gpu-9", ago(8), 30
    this_week = ("gpu-1", ago(6), 2), ("gpu-1", ago(6, 1), 3), ("gpu-1", ago(3), 1), ("gpu-2", ago(1), None)
    give(store, ("gpu-5", ago(20), 5), carried_over, *this_week, since=ago(28), category="fan")
    week = week_of(store)
    assert (week.week.failures, week.week.down_hours) == (3, pytest.approx(6 + 4 + 1 + 24))
    assert [(one.failures, one.down_hours) for one in week.earlier[:3]] == [(1, 24), (1, 5), (0, 0)]
    assert (week.failures.repeats, week.failures.still_down) == ({"gpu-1": 2}, 1)
    for line in (
        "3 failures on 2 hosts: `fan` 3.",
        "Down for 35 host-hours, or 0.52% of the fleet's time. 1 host is still down.",
        "The weeks before, newest first: 1 / 1 / 0 / ? failures, and 24 / 5 / 0 / ? host-hours down.",
        "Longest: `gpu-9` 30 h (`fan`), `gpu-2` 24 h so far (`fan`), `gpu-1` 4 h (`fan`).",
        "No list stood this week",
        "No recent job is on record, so no loss or saving is stated.",
    ):
        assert line in week.text
    assert "Not seen" not in week.text


def test_an_outage_costs_time_and_is_no_hosts_failure(store):
    give(store, ("gpu-1", ago(30), 1), *((host, ago(2), 2) for host in HOSTS[:30]))
    week = week_of(store)
    assert (week.week.failures, week.week.down_hours, week.flagged.judged) == (0, 60, 0)
    assert "1 outage: 30 hosts on" in week.text


def test_only_lists_that_existed_before_a_failure_flag_it(store):
    give(store, ("gpu-30", ago(6), 1), ("gpu-31", ago(4, 2), 1), ("gpu-32", ago(2, 2), 1), ("gpu-33", ago(1, 6), 1))
    add_list(store, ago(7), first("gpu-30"), created=TODAY)  # backdated
    add_list(store, ago(5), first("gpu-31"))
    add_list(store, ago(2), first("gpu-32"), created=ago(2, 3))  # made an hour too late
    add_list(store, ago(5), first("gpu-31", "gpu-32"))  # a revision, with hindsight
    moves.add_moves(
        store, make_list({host: 1 / (place + 2) for place, host in enumerate(first("gpu-33"))}, as_of=ago(1, 5))
    )
    week = week_of(store)
    assert as_document(week.flagged) == pytest.approx(
        {"had_list": True, "judged": 3, "by_newest_list": 2, "by_daily_list": 1, "by_count": 0.15, "by_chance": 0.15}
    )
    assert "2 of 3 failures struck the top 5% of the list that stood then, and 1 that of the daily list." in week.text
    assert "No list stood before the other 1." in week.text


def test_a_quiet_week_is_told_from_an_unobserved_one(store):
    give(store)
    blind = week_of(store).text
    assert "100% of the fleet's time was unobserved: 6,720 host-hours on 40 hosts" in blind
    assert "No failure is on record." in blind
    assert "No source gives what is needed to find slow cards" in blind
    give(store, ("gpu-1", ago(30), 1), since=ago(35))
    add_list(store, ago(3))
    assert "- No host failed.\n" in (quiet := week_of(store).text)
    assert "There was no failure to flag." in quiet
    assert week_of(store, ago(30)).week.unobserved_hours == 40 * 48


def test_a_week_that_the_files_may_not_reach_is_not_called_free_of_failures(store):
    give(store, ("gpu-1", ago(30), 1), ("gpu-2", ago(9), 1), since=None, until=None)
    week = week_of(store)
    assert not week.week.unobserved_hours
    assert "- No failure is on record.\n" in week.text


def test_actions_are_opened_closed_and_due(store):
    starts = {"gpu-1": ago(9), "gpu-2": ago(9, 5), "gpu-3": ago(3), "gpu-4": ago(2)}
    give(store, ("gpu-5", ago(6), 1), xid=79)  # whose reset came and went
    worn = [event(host=host, signal="row_remap_failure", gpu="0") | {"start": start} for host, start in starts.items()]
    evidence.add_import(store, "made up", events=events(*worn))
    ids = {action.host: action.id for action in week_of(store).actions.due if action.task == "RMA"}
    answer_action(store, SETTINGS, ids["gpu-1"], done=True, reason="r", as_of=ago(5))
    answer_action(store, SETTINGS, ids["gpu-3"], done=False, reason="r", as_of=ago(1))
    week = week_of(store)
    assert "3 opened and 3 closed (1 done, 1 declined, 1 gone with no answer). Open: 2, from 2 a week ago." in week.text
    assert week.actions.overdue == [ids["gpu-2"]]
    assert f"open all week (id `{ids['gpu-2']}`)" in week.text


def test_a_job_counts_in_the_week_in_which_it_died_and_nothing_later_counts(store):
    fleet = give(store, ("gpu-1", ago(10), 100), ("gpu-2", ago(9), 1), until=ago(8))
    columns = ["job", "hosts", "start", "end", "state"]
    fleet.import_jobs(pl.DataFrame([(1, "gpu-[1-4]", ago(30), ago(10), "NODE_FAIL")], columns, orient="row"))
    add_list(store, ago(11))
    before = week_of(store, ago(8))
    assert (before.jobs.interruptions, before.flagged.by_newest_list, before.failures.still_down) == (1, 2, 1)
    assert before.jobs.money_lost == pytest.approx(fleet.measured_impact().money_lost)

    fleet.import_failures(pl.DataFrame({"host": ["gpu-2"], "start": [ago(7)]}), source="later")
    fleet.import_jobs(pl.DataFrame([(2, "gpu-[5-8]", ago(9), ago(7), "NODE_FAIL")], columns, orient="row"), source="b")
    add_list(store, ago(7), HOSTS[::-1])
    assert as_document(week_of(store, ago(8))) == as_document(before)


def test_slow_cards_and_a_bad_rollout(store):
    give(store)
    spells = ("gpu-1", -30, 0), ("gpu-2", -90, -80), ("gpu-2", -70, -70, None)
    slowness.poll(store, *(slowness.degraded(*spell) for spell in spells))
    rollout = Diagnostic("rollout.failing", "warning", Subject("fleet"), "Hosts with driver 570.86.15 fail 2.1 times.")
    add_list(store, at(-60), diagnostics=(rollout,))
    text = week_of(store, at(1)).text
    assert "2 found, 1 ended, 1 still slow." in text
    assert "held back by heat: 40% slower than its peers" in text
    assert "**Rollouts**\n- Hosts with driver `570.86.15` fail 2.1 times." in text


HOSTILE = [
    "@channel",
    "<!here>",
    "<@U012>",
    "[a](https://x.example)",
    "![a](//x.example/a.png)",
    "www.x.example",
    "#12 :fire: **b** _i_ ~~s~~",
    "` [a](b) `` <img src=x>",
    "a\n\n# b\n- c",
    "&lt;!channel&gt; \\",
    "x" * 5000,
]


@pytest.mark.parametrize("text", HOSTILE, ids=range(len(HOSTILE)))
def test_users_text_stays_text(text):
    line = defused(f"{name(text)} and {sentence(f'It says {text} and {text}.')}")
    (_, inline, _) = MarkdownIt("commonmark").enable("strikethrough").parse(line)
    assert {part.type for part in inline.children} == {"text", "code_inline"}
    assert not set("".join(part.content for part in inline.children if part.type == "text")) & set("@<#[*_~&\\/")
    assert [live for live in ("@c", "<!", "<@", "://", "www.", "&lt;") if live in line] == []
    assert len(line) < 500


def test_it_stays_short_however_bad_the_week(store):
    hosts = [f"{'long-' * 30}{number}" for number in range(400)]
    failures = [(host, ago(6) + number * DAY / 80, None) for number, host in enumerate(hosts[:300])]
    give(store, *failures, hosts=hosts, xid=79, gpu="0")
    week = week_of(store)
    assert len(week.actions.due) > 50
    many = replace(
        week, failures=replace(week.failures, repeats=dict.fromkeys(hosts, 2), by_category=dict.fromkeys(hosts, 1))
    )
    assert len(as_markdown(many)) < 3000


def test_the_command_refuses_what_it_would_ignore(hearank):
    assert "Redirect it" in hearank("report", "--week", "--out", "a.md", status=2).stderr
    assert "without --week" in hearank("report", "--format", "json", status=2).stderr


def test_failures_of_no_known_length_are_not_said_to_have_taken_no_time(store):
    give(store, ("gpu-1", ago(10), 0), ("gpu-2", ago(3), 0))
    assert "The weeks before, newest first: 1 / 0 / 0 / 0 failures.\n" in week_of(store).text
