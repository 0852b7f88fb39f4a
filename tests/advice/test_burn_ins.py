"""A burn-in is listed only where it is expected to pay for its hours."""

import itertools
import json
import math
import re
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from hearank.advice.actions.burn_in import burn_ins, candidates
from hearank.advice.actions.stakes import Stake, failure_stake
from hearank.domain.attempts import ATTEMPTS
from hearank.domain.records import conform
from hearank.history.loading import load_history
from hearank.queries.actions import list_actions
from hearank.settings import Settings
from hearank.simulation.cards import CardScenario, simulate_cards
from tests.support.cards import Fleet, card, import_tables
from tests.support.fleets import day

TODAY = day(200)
DEAR = Stake(1e9, "a test")
HOSTS = pl.DataFrame({"probability": [0.02] * 1000, "gpus": 8})
HOURLY = {"interval": "1h", "restart": "30m"}  # so a failure costs each host of a long job an hour


def profile(**job):
    return Settings.model_validate({"impact": {"jobs": {"ours": job}}})


def jobs(count, hosts, hours, every_hours=1):
    starts = [TODAY - timedelta(hours=hours + every_hours * number) for number in range(count)]
    rows = {"hosts": hosts, "start": starts, "end": [start + timedelta(hours=hours) for start in starts]}
    return pl.DataFrame(rows).with_columns(job=pl.int_range(count).cast(str) + hosts[-2], state=pl.lit("COMPLETED"))


def stake(settings, *attempts):
    return failure_stake(None, settings, HOSTS, 7, conform(pl.concat(attempts or [jobs(1, "h[1-9]", 1)]), ATTEMPTS))


def test_on_2000_hosts_only_the_burn_ins_that_pay_are_listed_with_their_sums(tmp_path, store):
    fleet = simulate_cards(CardScenario(hosts=2000, days=200, seed=1), TODAY)
    workspace = import_tables(tmp_path, hosts=fleet.hosts, failures=fleet.failures)

    def listed():
        work = list_actions(store, Settings(), TODAY)
        (note,) = (one.message for one in work.diagnostics if one.code == "burn-in.worth")
        left_out = int(re.search(r"none is listed for (\d+) hosts", note)[1])
        return [one for one in work.actions if one.hours], left_out, note

    few, left_out, note = listed()
    assert "an example job of 512 GPUs" in note
    assert len(few) <= 3 < 50 < left_out

    names = fleet.hosts["host"].sort()
    workspace.import_jobs(jobs(30, ",".join(names[:500]), 12, 12))
    more, others, note = listed()
    assert "the 29 jobs that ran here" in note
    assert len(few) < len(more) == len(few) + left_out - others < 20
    for action in more:
        hours, failures, each, saved, spent = map(float, re.findall(r"[\d.]*\d", action.why.split(". ", 1)[1]))
        assert hours == spent == 4 < action.hours_saved == pytest.approx(saved, rel=0.05)
        assert failures * each == pytest.approx(saved, rel=0.1)


def test_a_failure_costs_what_the_job_that_it_likely_strikes_would_lose():
    assert stake(profile(gpus=80, **HOURLY)) == Stake(10, "the job profile 'ours'")
    assert stake(profile(gpus=80, queue="1h", slow_recovery="2h", **HOURLY)).host_hours == 30
    assert stake(profile(gpus=80, pool="misspelt", **HOURLY)).host_hours == 10
    assert stake(profile(gpus=10**6, **HOURLY)).host_hours == 1000
    # 64 hosts that save for a minute, as often as Young and Daly advise, and take 10 minutes to restart.
    interval = math.sqrt(2 * 60 * 7 * 86400 / (64 * -math.log(0.98)))
    assert stake(Settings()).host_hours == pytest.approx(64 * (interval / 2 + 600) / 3600, rel=0.01)

    large, small = jobs(10, "h[1-100]", 10), jobs(1000, "h7", 10)  # the same host-hours
    assert stake(profile(**HOURLY), large, small).host_hours == pytest.approx((100 + 1) / 2)
    assert stake(profile(**HOURLY), jobs(50, "h[1-4]", 0.2)).host_hours == pytest.approx(4 * (0.1 + 0.5))
    # Ten hosts are always busy with each kind, but only the last tenth of the small jobs was read.
    large, small = jobs(100, "h[1-10]", 10, 10), jobs(10_000, "h7", 0.1, 0.01)
    assert stake(profile(**HOURLY), large, small).host_hours == pytest.approx((10 + 0.55) / 2, rel=0.01)


def test_a_budget_is_spent_on_hosts_that_are_just_back_and_a_done_burn_in_ends_probation(tmp_path, hearank):
    def run(budget, *more):
        return hearank("actions", "--as-of", TODAY, "--budget", budget, "--config", tmp_path / "site.toml", *more)

    def listed(budget):
        return json.loads(run(budget, "--format", "json").stdout)

    fleet = Fleet()
    fleet.fail("h0", 1, 199.9)
    fleet.fail("h1", 1, 199)
    fleet.fail("h2", 1, 199.95, xid=169, hours=24)
    workspace = fleet.store_in(tmp_path)
    (tmp_path / "site.toml").write_text('impact.jobs.ours = {gpus = 800, interval = "1d"}')
    small, large = listed(2), listed(10_000)
    assert [(one["host"], one["hours"]) for one in small] == [("h0", 2)]
    assert all(one["hours_saved"] > one["hours"] for one in large)
    assert {"h0", "h1"} <= {one["host"] for one in large}
    assert "h2" not in {one["host"] for one in large}  # it is still down
    assert f"So {10_000 - sum(one['hours'] for one in large):,} hours of the budget would not" in run(10_000).stderr
    assert listed(0) == []
    hearank("actions", "--as-of", TODAY, "done", small[0]["id"], "--reason", "Passed")
    assert "h0" not in {one["host"] for one in listed(100)}
    workspace.train(TODAY)
    assert workspace.rank(TODAY).hosts.filter(host="h0")["probation_until"].to_list() == [None]


def test_a_burn_in_after_a_swap_gives_the_swap_as_its_reason(tmp_path, store):
    fleet = Fleet(hosts=2, background=0)
    fleet.fail("h0", 1, 199)
    fleet.put(card("h0", 1, 1), "h0", 1, 199.5)
    fleet.fail("h1", 1, 199)
    fleet.store_in(tmp_path)
    listed = pl.DataFrame({"host": ["h0", "h1"], "rank": [1, 2], "probability": 0.1, "probation_until": day(201)})
    hosts = candidates(load_history(store, Settings()).until(TODAY), listed, [], None)
    reasons = [one.why.partition(" at ")[0] for one in burn_ins(hosts, 7, DEAR, 4, None)]
    assert reasons == ["It had a card swapped", "It had trouble"]


def test_no_other_division_of_a_budget_avoids_more():
    shares = {"fading.0.04": [0.3, 0.0, 0.1], "fading.2": [0.1, 0.9, 0.4]}
    hosts = pl.DataFrame({"host": list("abc"), "probability": [0.1, 0.3, 0.2], **shares})
    hosts = hosts.with_columns(evidence=TODAY)
    alone = [{one.host: one.failures_avoided for one in burn_ins(hosts, 7, DEAR, hours, None)} for hours in range(7)]
    plans = (plan for plan in itertools.product(range(7), repeat=3) if sum(plan) == 6)
    best = max(sum(alone[hours].get(host, 0) for host, hours in zip("abc", plan, strict=True)) for plan in plans)
    assert sum(one.failures_avoided for one in burn_ins(hosts, 7, DEAR, 4, 6)) == pytest.approx(best)
    assert alone[6]["b"] == pytest.approx(-np.log(0.7) * 0.9 * (1 - 0.5 ** (0.25 / 2)) / (1 - 0.5 ** (7 / 2)))


def test_a_burn_in_is_left_out_once_its_relapse_has_faded_or_if_it_can_catch_none():
    hosts = pl.DataFrame({"host": ["a", "b"], "probability": 0.1, "fading.0.25": [1.0, 0.0], "evidence": TODAY})
    caught = -math.log(0.9) * (1 - 0.5 ** (4 / 6))

    def chosen(host_hours, age_days=0):
        return [one.host for one in burn_ins(hosts, 7, Stake(host_hours, ""), 4, None, age_days)]

    assert [chosen(1e9), chosen(4.01 / caught), chosen(3.99 / caught)] == [["a"], ["a"], []]
    assert [chosen(8.01 / caught, 0.25), chosen(7.99 / caught, 0.25)] == [["a"], []]
