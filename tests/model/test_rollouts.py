"""When a rollout is accused, and when that ends. The fleets are simulated."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from hearank.domain.observation import OBSERVED
from hearank.domain.rollouts import Rollout
from hearank.model.rollouts.betting import log_wealth
from hearank.model.rollouts.watch import bad_rollouts, watch_rollouts
from tests.support.fleets import day, failure, history_of, interval
from tests.support.rollouts import Plan, rolled_out

BAD = Plan(ratio=3)


def bad_days(plan):
    watch = next(one for one in watch_rollouts(rolled_out(plan)) if one.value == "570")
    return np.flatnonzero(watch.is_bad) + 1


def test_fair_bets_seldom_win_however_often_they_are_looked_at():
    random = np.random.default_rng(0)
    odds, pace = np.full((200, 1), 0.25), random.gamma(1, 10, (200, 1))
    peaks = [log_wealth(odds, random.poisson(pace * odds * 1.1), random.poisson(pace)).max() for _ in range(300)]
    assert 0 < np.mean(np.array(peaks) >= np.log(20)) <= 0.05


def test_a_bad_rollout_is_named_among_harmless_ones_on_the_day_that_the_past_would_have_shown_it():
    history = rolled_out(plan := replace(BAD, others=("kernel",), troubled=True))
    ((field, value, since, hosts, ratio, has_peers),) = bad_rollouts(history).rows()
    assert (field, value, since, hosts, has_peers) == ("driver", "570", "2024-04-30", 1000, True)
    assert 2 < ratio < 3.5
    first, *later = bad_days(plan)
    assert later == list(range(first + 1, 91))
    assert [bad_rollouts(history.until(day(120 + int(n)))).height for n in (first - 1, first)] == [0, 1]


@pytest.mark.parametrize("first", ["racks", "worst", "failed", "model"])
def test_a_harmless_one_is_not_blamed_for_the_hosts_that_it_went_to(first):
    assert not len(bad_days(Plan(first=first, troubled=True, rate=0.006)))


def test_a_model_that_has_it_whole_is_judged_by_its_past():
    assert len(bad_days(replace(BAD, first="model")))


def test_the_alert_ends_with_a_rollback_or_a_fix_or_a_month_after_the_last_peer():
    assert bad_days(replace(BAD, back_after=40))[-1] == 40
    assert 30 < bad_days(replace(BAD, mended_after=30, rate=0.01))[-1] < 90
    assert 56 <= bad_days(replace(BAD, share=1, over=28))[-1] <= 59


def test_a_value_that_every_host_got_at_once_is_only_suspected():
    plan = Plan(share=1, over=0, days=30, troubled=True)
    assert bad_rollouts(rolled_out(plan)).is_empty()
    (row,) = bad_rollouts(rolled_out(replace(plan, ratio=3, troubled=False))).rows()
    assert Rollout(*row).diagnostic().code == "rollout.suspect"
    assert 2 < Rollout(*row).ratio < 3.5


def test_one_rack_or_one_host_condemns_no_driver():
    history = rolled_out(Plan(hosts=320, share=0.1, over=0))
    rack = history.serving.filter(pl.col("meta.driver") == "570")["host"].head(16)
    for starts in ([(host, 125 + 3 * n) for n, host in enumerate(rack)], [(rack[0], n) for n in range(122, 210, 15)]):
        failures = history_of([interval("a")], [failure("a", 0), *(failure(*one) for one in starts)]).failures
        assert bad_rollouts(replace(history, failures=failures)).is_empty()


def test_peers_that_no_one_watches_are_not_taken_for_healthy():
    history = rolled_out(Plan())
    is_peer = pl.col("host").is_in(history.serving.filter(pl.col("meta.driver") == "550")["host"].implode())
    unheard = replace(history, failures=history.failures.remove(is_peer, pl.col("start") > day(125)))
    until = pl.when(is_peer).then(day(125)).otherwise(day(210))
    observed = history.serving.select(source=pl.lit("server"), host="host", since=day(0), until=until, monitored=True)
    pulled = unheard.failures.with_columns(source=pl.lit("prometheus"))
    monitored = replace(history, failures=pulled, observed=observed.cast(OBSERVED), read_until={"server": day(210)})
    assert bad_rollouts(monitored).is_empty()
    assert bad_rollouts(replace(monitored, observed=monitored.observed.with_columns(until=day(210)))).height == 1
