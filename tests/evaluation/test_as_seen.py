"""The outline that is kept of refreshed lists gives the same warned shares as the lists themselves."""

import json

import numpy as np
import polars as pl
import pytest

from hearank.core import DAY, HOUR
from hearank.evaluation.as_seen import judge_as_seen
from hearank.evaluation.warned import WARNED, places_in, warned_shares
from hearank.store import moves
from tests.support.diagnostics import codes
from tests.support.fleets import day
from tests.support.lists import make_list
from tests.support.track_record import add_fleet, add_list, ago, first


@pytest.mark.parametrize("levels", [2, 40, 10**6], ids=["all tie", "some tie", "none tie"])
def test_the_moves_judge_as_whole_lists_would(store, levels):
    random, hosts = np.random.default_rng(0), [f"h{number}" for number in range(230)]

    def shuffled(hour):
        down = hosts[hour % 7 :: 50]
        risks = {host: random.integers(1, levels + 1) / (levels + 1) for host in hosts if host not in down}
        return make_list(risks, down=down, as_of=day(0) + hour * HOUR)

    daily, refreshed = [shuffled(hour) for hour in (2, 26, 50)], [shuffled(hour) for hour in (5, 6, 23, 25, 30, 51, 60)]
    for risks in refreshed:
        moves.add_moves(store, risks)
    moves.add_moves(store, shuffled(60))  # hindsight
    starts = [day(0) + hour * HOUR / 2 for hour in range(4, 120)]
    failures = pl.DataFrame({"host": hosts[:60]}).join(pl.DataFrame({"start": starts}), how="cross")

    warned = judge_as_seen(daily, moves.read_moves(store, day(0), day(3), hosts), failures, day(2.5))
    whole = pl.concat(one.ranked.select("host", score="probability", as_of=one.as_of) for one in daily + refreshed)
    expected = warned_shares({"seen": places_in(whole, failures)}, daily[0].as_of, day(2.5), 7)
    for metric in WARNED:
        assert warned.shares["seen"][metric].value == pytest.approx(expected.figure("seen", metric).value)


def test_the_scorecard_credits_a_refresh_unless_it_was_backdated_or_is_damaged(store, hearank):
    add_fleet(store, [("gpu-30", ago(20, 6)), ("gpu-31", ago(19, 6)), ("gpu-1", ago(18, 6)), ("gpu-9", ago(1))])
    for days in (20, 19, 18, 17):
        add_list(store, ago(days))
    for host, time, created in (("gpu-30", ago(20, 5), ago(20, 5)), ("gpu-31", ago(19, 5), ago(19) + 9 * DAY)):
        risks = {one: 0.4 / place for place, one in enumerate(first(host), 1)}
        moves.add_moves(store, make_list(risks, as_of=time, created=created))

    def shares():
        warned = json.loads(hearank("scorecard", "--format", "json").stdout)["warned"]
        assert warned["failures"] == 3
        return {one["ranker"]: round(3 * one["warned@5%"]["value"], 6) for one in warned["rankers"][:2]}

    assert shares() == {"seen": 2, "daily": 1}
    assert "With refreshes" in hearank("scorecard").stdout
    (store.path / f"moves/{ago(20).date()}.parquet").write_text("damaged")
    assert shares() == {"seen": 1, "daily": 1}
    assert "store.damaged" in codes(hearank("doctor", status=1))
