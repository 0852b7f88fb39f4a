from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from hearank.advice.actions.killers import killer_actions
from hearank.model.blame.inference import infer
from hearank.model.blame.verdicts import suspected_hosts, suspects_of
from hearank.sources.slurm.jobs import read_jobs
from tests.support.deaths import HOSTS, KILLER, NOW, attempts_of, ran, story
from tests.support.fleets import day, failure, history_of, interval
from tests.support.needs import shared_file

INTERVALS = [interval(host) for host in HOSTS]
FLEET = history_of(INTERVALS)
QUIET = [row for row in story() if row["state"] == "COMPLETED"]


def suspected(rows, history=FLEET, now=NOW):
    return suspected_hosts(infer(attempts_of(*rows), history, now, None, {}), 7)


def named(rows):
    return [action.host or action.slot for action in killer_actions(suspected(rows), 0.05)]


def suspects(rows, history=FLEET, hazards=None):
    attempts = attempts_of(*rows)
    return suspects_of(attempts.tail(1), attempts, history, NOW, hazards, {})


def test_hosts_that_always_run_together_share_the_blame_and_one_action():
    rows = story(common=HOSTS[4:8])
    tied = suspects(rows).hosts.head(4)
    assert (tied["host"].to_list(), tied["alike"].to_list()) == (HOSTS[4:8], [1] * 4)
    assert tied["probability"].to_list() == pytest.approx([0.25] * 4, abs=0.02)
    assert named(rows) == ["n[0004-0007]"]


def test_two_killers_are_named_and_not_the_host_that_ran_beside_both():
    random = np.random.default_rng(0)
    rows = [
        ran(
            [HOSTS[turn % 2], *HOSTS[2 : 2 + (turn > 7)], *random.choice(HOSTS[3:], 8, False)],
            90 - 4 * turn,
            1,
            "NODE_FAIL",
        )
        for turn in range(20)
    ]
    assert sorted(named([*rows, ran(HOSTS[2:9], 35, 4)])) == HOSTS[:2]


@pytest.mark.parametrize("who", [{}, {"user": "ada", "name": "train"}], ids=["nameless", "named"])
def test_a_bug_that_is_run_again_and_again_raises_no_host(who):
    bug = [ran(HOSTS[:2], 40 - 2 * turn, 1, "FAILED", **who) for turn in range(20)]
    assert suspected([*QUIET, *bug]).is_empty()
    assert suspects([*QUIET, *bug]).no_host > 0.9


def test_pods_that_go_unseen_accuse_a_host_that_they_all_had_but_not_those_of_a_job_that_is_applied_again():
    again = [*QUIET, *(ran(HOSTS[:2], 40 - 2 * turn, 1, "POD_GONE", user="ada", name="train") for turn in range(20))]
    assert suspected(again).is_empty()
    assert suspects(again).no_host > 0.9
    assert "deletion" in suspects(again).why_no_host
    gone = [row | {"state": "POD_GONE"} if row["state"] == "FAILED" else row for row in story()]
    assert suspected(gone)["host"].to_list() == [KILLER]


def tries(places, hours=None, **who):
    """A job dies on each of these in a row, after `QUIET`."""
    random = np.random.default_rng(1)
    dead = [
        ran(hosts, 40 - 3 * turn, hours or random.uniform(1, 2.9), "FAILED", **who) for turn, hosts in enumerate(places)
    ]
    return [*(row | {"ago": row["ago"] + 50} for row in QUIET), *dead]


def scattered(common, count=8):
    random, others = np.random.default_rng(2), sorted(set(HOSTS[:400]) - set(common))
    return [[*common, *random.choice(others, 64 - len(common), replace=False)] for _ in range(count)]


def blocks(*starts):
    return [HOSTS[start : start + 64] for start in starts]


ADA = {"user": "ada", "name": "train"}


@pytest.mark.parametrize("who", [{}, ADA], ids=["nameless", "named"])
@pytest.mark.parametrize(
    "rows",
    [
        lambda who: tries(scattered([KILLER]), **who),
        lambda who: tries(scattered([KILLER]), 2, **who),
        lambda who: tries(blocks(214, 277, 231, 261, 221, 271, 241, 251), **who),
    ],
    ids=["scattered", "at one age", "blocks"],
)
def test_the_one_host_in_every_try_is_suspected_but_may_be_one_that_a_bug_asks_for(rows, who):
    first = (found := suspects(rows(who))).hosts.row(0, named=True)
    assert (first["host"], 0.3 < first["probability"] < 0.5 < found.no_host) == (KILLER, True)
    assert first["why"] == "in 8 of 8 jobs that died, though one program's bug may explain that"
    assert (suspected(rows(who))["host"].to_list(), named(rows(who))) == ([KILLER], [])


def test_other_users_deaths_on_that_host_settle_it():
    others = [ran(hosts, 12 - 3 * turn, 1, "FAILED", user=str(turn)) for turn, hosts in enumerate(blocks(214, 277))]
    assert named([*tries(scattered([KILLER]), **ADA), *others]) == [KILLER]


@pytest.mark.parametrize(
    "who",
    [lambda number: ADA, lambda number: {"user": "ada" if number else "bob", "name": "x" * (number + 1)}],
    ids=["one name", "one user"],
)
def test_namesakes_that_live_between_the_tries_make_it_likely_but_accuse_no_host(who):
    first = suspects(rows := story(named=who)).hosts.row(0, named=True)
    assert (first["host"], first["probability"]) == (KILLER, pytest.approx(0.8, abs=0.05))
    assert (suspected(rows)["host"].to_list(), named(rows)) == ([KILLER], [])


def test_pauses_between_one_users_tries_do_not_hide_the_host_that_was_in_all():
    starts = [200, 194, 188, 140, 134, 128, 60, 54]
    dead = [ran(hosts, ago, 0.5, "FAILED", **ADA) for hosts, ago in zip(scattered([KILLER]), starts, strict=True)]
    lived = [row | {"ago": 7 * turn + 20, **ADA} for turn, row in enumerate(QUIET)]
    assert suspected([*lived, *dead])["host"].to_list() == [KILLER]


def test_a_few_deaths_of_one_user_on_the_same_hosts_leave_no_doubt_among_many():
    again = [ran(blocks(250)[0], 9 - 3 * turn, 1, "FAILED", **ADA) for turn in range(2)]
    assert named([*story(named=lambda number: {"user": str(number)}), *again]) == [KILLER]


def test_the_only_users_different_programs_settle_it():
    assert named(story(named=lambda number: {"user": "robot", "name": "x" * (number + 1)})) == [KILLER]


def test_one_programs_deaths_beside_other_users_jobs_accuse_no_host():
    only_deaths = story(named=lambda number: ADA if number % 4 == 3 else {"user": str(number)})
    assert (suspected(only_deaths)["host"].to_list(), named(only_deaths)) == ([KILLER], [])


@pytest.mark.parametrize(("user", "whose"), [("ada", "its user's"), (None, "the")])
def test_a_bug_is_said_to_be_a_users_only_if_users_are_known(user, whose):
    bug = [ran(HOSTS[:2], 40 - 10 * turn, 1, "FAILED", user=user, name="train") for turn in range(3)]
    assert f"3 of {whose} 3 jobs of that name" in suspects([*QUIET, *bug]).why_no_host


def test_tries_that_are_days_apart_are_still_one_jobs():
    rows = [row | {"ago": 4 * row["ago"]} for row in story(named=lambda number: {"user": str(number % 4)})]
    assert (suspected(rows)["host"].to_list(), named(rows)) == ([KILLER], [])


def test_namesakes_that_live_do_not_clear_a_job_that_is_tried_again_at_once():
    dead = [
        ran(hosts, 40 - 2 * turn, 1.2 + turn / 20, "FAILED", **ADA)
        for turn, hosts in enumerate(scattered([KILLER], 12))
    ]
    assert named([*dead, *(ran(HOSTS[500:564], 39 - 2 * turn, **ADA) for turn in range(12))]) == []


@pytest.mark.parametrize("who", [{}, {"user": "ada"}, ADA], ids=["nameless", "a user", "named"])
def test_weeks_of_a_bug_on_a_reserved_host_do_not_raise_it(who):
    before = [ran([KILLER], 700 - 3 * turn, **who) for turn in range(100)]
    bug = [ran([KILLER], 390 - 26 * turn, 0.5 + turn / 7, "FAILED", **who) for turn in range(15)]
    assert suspected([*QUIET, *before, *bug]).is_empty()


def sweep(is_bad):
    """Eight hosts work through one array. A task that `is_bad` dies at once, and leaves its host to the next."""
    random, free = np.random.default_rng(0), np.full(8, 30.0)
    for task in range(600):
        host = free.argmax()
        hours, state = (0.01, "FAILED") if is_bad(task, host) else (random.uniform(0.1, 0.3), "COMPLETED")
        yield ran([HOSTS[host]], free[host], hours, state, **ADA)
        free[host] -= hours + 0.002


def test_a_host_that_eats_an_array_is_suspected_but_not_one_that_was_handed_its_bad_tasks():
    rows = [*sweep(lambda task, host: host == 5)]
    assert (suspected(rows)["host"].to_list(), named(rows)) == ([HOSTS[5]], [])
    assert suspected([*sweep(lambda task, host: task % 100 < 30)]).is_empty()


@pytest.mark.parametrize(
    ("places", "hours"),
    [
        (blocks(*range(214, 278, 9)), None),
        (blocks(*[214, 277] * 4), None),
        (scattered([], 12), None),
        (scattered(HOSTS[272:280], 12), None),
        (scattered(QUIET[0]["hosts"][:1], 12), 0.3),
    ],
    ids=["drifting", "back and forth", "anywhere", "keeping a rack", "at one age beside a sound host"],
)
@pytest.mark.parametrize("who", [{}, ADA], ids=["nameless", "named"])
def test_a_bug_that_moves_raises_no_host(places, hours, who):
    assert suspected(tries(places, hours, **who)).is_empty()


def test_a_host_that_was_not_in_all_deaths_is_told_of_by_its_own_jobs():
    rows = story()
    rows.insert(0, ran(HOSTS[:8], 20, 1, "FAILED"))
    assert suspects(rows).hosts["why"][0] == "its last 8 jobs died"


def test_a_bad_day_is_named_and_raises_no_host():
    day = [
        ran(blocks(64 * (turn % 6))[0], 20 - turn // 6 * 2, 0.5 + turn / 30, "FAILED", user=str(turn))
        for turn in range(36)
    ]
    rows = [*tries([]), *day]
    assert suspected(rows).is_empty()
    assert "bad day" in suspects(rows).why_no_host
    assert "bad day" not in suspects(tries(scattered([], 12), **ADA)).why_no_host


@pytest.mark.parametrize("state", ["FAILED", "NODE_FAIL"])
def test_a_few_large_jobs_that_die_at_once_are_taken_for_an_outage(state):
    def dead(places, apart):
        return [*QUIET, *(ran(hosts, 20, 12 + turn * apart, state) for turn, hosts in enumerate(places))]

    found = suspects(dead(apart := blocks(0, 64, 128, 192), 0.01))
    assert (found.no_host > 0.7, found.why_no_host[:21]) == (True, "3 jobs on other hosts")
    assert "outage" not in suspects(dead(apart, 1)).why_no_host
    assert "outage" not in suspects(dead([[KILLER]] * 4, 0.01)).why_no_host


def busy_hosts(rough=0.1):
    """Twelve hosts run 50 users' jobs until 6 hours ago. One in ten fails, but on the first host."""
    random = np.random.default_rng(0)
    for turn in range(6000):
        dies, who = random.random() < (0.1 if turn % 12 else rough), str(random.integers(50))
        hours, state = (random.uniform(0, 1) ** 4, "FAILED") if dies else (1, "COMPLETED")
        yield ran([HOSTS[turn % 12]], 7 + turn / 12, hours, state, user=who, name=who)


@pytest.mark.parametrize(("hours", "deaths"), [(0.5, 10), (0.005, 200)], ids=["after a while", "at once"])
def test_a_host_that_kills_everyones_jobs_is_named_once_jobs_live_elsewhere_meanwhile(hours, deaths):
    users = (str(turn % 50) for turn in range(deaths))
    rows = [
        ran(HOSTS[:1], 6 - 5 * turn / deaths, hours, "FAILED", user=who, name=who) for turn, who in enumerate(users)
    ]
    doubted = suspected(rows := [*busy_hosts(), *rows])
    assert (doubted["host"].to_list(), list(killer_actions(doubted, 0.05))) == (HOSTS[:1], [])
    assert doubted["why"].item().endswith("though an outage may explain that")
    assert named([*rows, ran(HOSTS[1:2], 3.7, 1, user="7", name="7")]) == HOSTS[:1]


def test_the_first_free_host_in_an_outage_is_not():
    hosts = (HOSTS[0 if turn % 40 else 1 + turn // 40] for turn in range(200))
    rows = [ran([host], 6 - turn / 40, 0.02, "FAILED", user=str(turn % 50)) for turn, host in enumerate(hosts)]
    assert suspected(rows := [*busy_hosts(), *rows]).is_empty()
    assert "outage" in suspects(rows).why_no_host


def test_one_that_has_always_had_rougher_work_is_not():
    assert named([*busy_hosts(rough=0.3)]) == []


@pytest.mark.parametrize(("user", "hours_apart"), [("ada", 0.5), (None, 0.02)], ids=["one user", "one day"])
def test_deaths_all_over_the_fleet_raise_no_host(user, hours_apart):
    random = np.random.default_rng(0)
    places = (random.choice(HOSTS, 16, replace=False) for _ in range(400))
    rows = [ran(hosts, 3 + hours_apart * turn, 1, "FAILED", user=user) for turn, hosts in enumerate(places)]
    assert suspected([*QUIET, *rows]).is_empty()


def test_a_death_in_the_first_minutes_says_less_of_hosts():
    early, late = (suspects([*QUIET, ran(HOSTS[:64], 9, hours, "FAILED")]).no_host for hours in (0.01, 8))
    assert early > 0.95 > 0.7 > late


def test_a_failure_on_record_explains_a_death():
    rows = story()
    dead = attempts_of(*rows).filter(state="FAILED")
    others = [next(host for host in row["hosts"] if host != KILLER) for row in rows if row["state"] == "FAILED"]
    failures = [failure(host, 0) | {"start": end} for host, end in zip(others, dead["end"], strict=True)]
    history = history_of(INTERVALS, failures)
    assert suspected(rows, history).is_empty()
    assert suspects(rows, history).hosts.select("host", "probability").row(0) == (others[-1], 1)


def test_suspicion_fades_and_clean_jobs_or_a_repair_clear_it():
    assert suspected(story(), now=day(114))["now"].item() == pytest.approx(0.5, abs=0.1)
    assert suspected([*story(), ran([KILLER], -1, 48)], now=day(102.1)).is_empty()
    repairs = pl.DataFrame({"host": KILLER, "time": day(99.99), "reason": ""})
    assert suspected(story(), replace(FLEET, repairs=repairs)).is_empty()


def test_a_lone_death_goes_by_the_hosts_hazards():
    hazards = pl.DataFrame({"host": HOSTS[:3], "hazard": [1e-4, 3e-4, 1e-4]})
    found = suspects([ran(HOSTS[:3], 3, 2, "NODE_FAIL")], hazards=hazards)
    assert found.hosts["host"][0] == HOSTS[1]
    assert found.hosts["probability"][0] > 0.5
    assert found.hosts["probability"].sum() + found.no_host == pytest.approx(1)


@pytest.mark.long
def test_no_host_is_accused_of_real_users_failures():
    attempts = read_jobs(shared_file("data/xdmod/jobs.csv"))
    assert (attempts["state"] == "FAILED").sum() == 2724
    for now in pl.datetime_range(attempts["end"].min(), attempts["end"].max() + (day(0.25) - day(0)), "6h", eager=True)[
        1:
    ]:
        assert suspected_hosts(infer(attempts.filter(pl.col("end") < now), FLEET, now, None, {}), 7).is_empty(), now
