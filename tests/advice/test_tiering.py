from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hearank.advice.tiering import EarlierMarks, assign_tiers
from hearank.core.times import now
from hearank.domain.tiers import Override, Tier
from hearank.history.names.matching import match_names
from hearank.settings import Settings
from tests.support.lists import make_list

FLEET = {f"h{rank}": 1 / (rank + 1) for rank in range(1, 101)}  # h1 is the riskiest
UNMARKED = dict.fromkeys(FLEET)


def tiering(risks=None, earlier=None, pins=None, pools=None, **sync):
    settings = Settings.model_validate({"sync": sync, "fleet": {"pools": pools or {}}})
    overrides = {host: Override(host, tier, "why", "who", now()) for host, tier in (pins or {}).items()}
    return assign_tiers((risks or make_list(FLEET)).hosts, settings, overrides, earlier or EarlierMarks(UNMARKED))


def within(result, tier=Tier.RISKY):
    return [host for host, mark in result.marks.items() if mark.tier is tier]


def test_the_risky_tier_is_the_top_of_the_list():
    result = tiering()
    assert within(result) == make_list(FLEET).top(5)["host"].to_list()
    assert Counter(mark.tier for mark in result.marks.values()) == {"risky": 5, "normal": 45, "safe": 50}
    assert [result.marks[host].percentile for host in ("h1", "h100")] == [99, 0]


def test_hosts_that_tie_with_the_safe_ones_are_never_risky():
    result = tiering(make_list(dict.fromkeys(FLEET, 0.01) | {"h7": 0.3}))
    assert (within(result), len(within(result, Tier.SAFE))) == (["h7"], 99)


@pytest.mark.parametrize("status", ["silent", "slow", "unobserved"])
def test_a_host_that_is_not_up_is_unknown_unless_it_is_risky(status):
    risks = make_list(FLEET, down=["broken"], **{status: ["h1", "h100"]})
    result = tiering(risks)
    assert within(result, Tier.UNKNOWN) == ["h100", "broken"]
    assert result.marks["h100"].percentile is None
    assert "h1" in within(result)
    assert within(tiering(risks, max_hosts=0), Tier.UNKNOWN) == ["h1", "h100", "broken"]


@pytest.mark.parametrize("tier_by", [None, "rack"])
def test_nothing_keeps_a_third_of_the_fleet_safe_once_it_is_down_or_silent(tier_by):
    down, silent = list(FLEET)[66:80], list(FLEET)[80:]
    racks = {host: f"r{place // 8}" for place, host in enumerate(FLEET)}
    up = {host: risk for host, risk in FLEET.items() if host not in down}
    risks = make_list(up, down=down, silent=silent, metadata={"rack": racks})
    settings = Settings(sync={"tier_by": tier_by, "hysteresis_percent": 20, "max_daily_percent": 0})
    pins = {host: Override(host, Tier.SAFE, "why", "who", now()) for host in (down[0], silent[0])}
    earlier = EarlierMarks(dict.fromkeys(FLEET, Tier.SAFE))
    result = assign_tiers(risks.comparable_hosts, settings, pins, earlier, control={down[1], silent[1]})
    assert set(within(result, Tier.UNKNOWN)) == {*down, *silent}


def test_a_pin_vouches_for_a_host_whose_source_cannot_be_read():
    assert "h60" in within(tiering(make_list(FLEET, unobserved=["h60"]), pins={"h60": Tier.SAFE}), Tier.SAFE)


def test_a_host_near_a_boundary_keeps_its_tier():
    earlier = {"h8": Tier.RISKY, "h9": Tier.RISKY, "h48": Tier.SAFE, "h47": Tier.SAFE}
    marks = tiering(earlier=EarlierMarks(UNMARKED | earlier)).marks
    assert [marks[host].tier for host in earlier] == ["risky", "normal", "safe", "normal"]


@pytest.mark.parametrize("cap", ["max_hosts", "max_percent", "max_daily_percent"])
def test_a_cap_keeps_the_riskiest(cap):
    result = tiering(**{cap: 3})
    assert (within(result), result.held_back) == (["h1", "h2", "h3"], dict.fromkeys(["h4", "h5"], f"sync.{cap}"))


def test_no_pool_loses_more_than_its_share():
    result = tiering(pools={"small": {"host": ["h1", "h2", "h3", "h4"]}})
    assert within(result) == ["h1", "h5"]


def test_hosts_counted_today_are_not_counted_twice():
    assert within(tiering(earlier=EarlierMarks(UNMARKED, {"h2", "h4", "h70", "h71"}))) == ["h1", "h2", "h4"]


def test_pins_come_first_but_cannot_break_the_size_caps():
    pins = {"h100": Tier.RISKY, "h1": Tier.SAFE, "h2": None}
    result = tiering(pins=pins, max_hosts=2)
    assert within(result) == ["h3", "h100"]
    assert (result.marks["h1"].tier, "h2" in result.marks) == (Tier.SAFE, False)
    assert len(within(tiering(pins=dict.fromkeys(FLEET, Tier.RISKY)))) == 10


@given(st.sets(st.sampled_from(sorted(FLEET))), st.integers(0, 12), st.integers(0, 6))
def test_caps_hold_and_never_block_a_release(marked, most, daily):
    earlier = EarlierMarks(UNMARKED | dict.fromkeys(marked, Tier.RISKY))
    risky = set(within(tiering(earlier=earlier, max_hosts=most, max_daily_percent=daily)))
    assert len(risky) <= most
    assert len(risky - marked) <= daily
    assert risky <= set(list(FLEET)[:8])


def test_names_match_by_alias_case_and_domain_but_never_by_guess():
    hosts = ["a", "b.example.org", "c.east.org", "c.west.org", "d"]
    matched = match_names(["A.example.org", "b", "c", "ip-7", "e"], hosts, {"ip-7": "d"})
    assert matched == {"A.example.org": "a", "b": "b.example.org", "ip-7": "d"}
