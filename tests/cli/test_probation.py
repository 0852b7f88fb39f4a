"""A host's way back to trust, and risk over a job's own length, from the command line."""

import csv
import json
from datetime import datetime, timedelta

import pytest

from hearank.advice.tiering import EarlierMarks, assign_tiers
from hearank.domain.status import BEST, NEUTRAL
from hearank.domain.tiers import Override, Tier
from hearank.schedulers.scoring import Preference, Scorer
from hearank.settings import Settings
from hearank.tasks.ranking import rank
from hearank.tasks.training import train
from tests.support.diagnostics import codes
from tests.support.fleets import day, failure, fill, interval
from tests.support.lists import make_list

HOSTS = [f"h{number}" for number in range(40)]


@pytest.fixture
def fleet(store):
    """h0 is back from a failure on day 100. The others fail once each, at a steady pace."""
    fill(store, [*map(interval, HOSTS)], [*(failure(f"h{n}", 3 * n) for n in range(1, 39)), failure("h0", 99, 100)])

    def listed(at, ranker="prior", **probation):
        settings = Settings.model_validate({"probation": probation})
        train(store, settings, day(at), ranker)
        return rank(store, settings, day(at))

    return listed


def on_probation(risks):
    return dict(risks.hosts.filter(host="h0").drop_nulls("probation_until").select("host", "probation_until").rows())


def test_probation_lasts_until_the_hazard_has_fallen_within_its_bounds(fleet):
    (until,) = on_probation(fleet(100.5, until_hazard=1)).values()
    assert day(102) < until < day(114)
    days = (until - day(0)) / timedelta(days=1)
    assert list(on_probation(fleet(days - 1, until_hazard=1))) == ["h0"]
    assert on_probation(fleet(days + 1, until_hazard=1)) == {}
    assert on_probation(fleet(100.5, until_hazard=0.01)) == {"h0": day(114)}
    assert on_probation(fleet(100.5, until_hazard=1000)) == {"h0": day(101)}
    assert on_probation(fleet(100.5, at_least="3d", at_most="3d")) == {"h0": day(103)}
    assert on_probation(fleet(100.5, at_most="0s")) == {}
    assert on_probation(fleet(99.5)) == {}  # still down


def test_a_ranker_with_no_hazard_holds_a_host_for_the_set_time(fleet):
    assert on_probation(fleet(100.5, "count")) == {"h0": day(101)}


@pytest.mark.parametrize(("struck", "until"), [(8, {"h0": day(111)}), (30, {})])
def test_an_outage_earns_the_set_time_unless_it_took_much_of_the_fleet(fleet, store, hearank, struck, until):
    fill(store, [], [failure(host, 110) for host in HOSTS[:struck]])
    hearank("correct", "outage", "--from", day(110).date(), "--to", day(111).date(), "--reason", "Power")
    assert on_probation(fleet(110.5, "count")) == until


def test_a_passed_burn_in_ends_probation_from_then_on_but_not_the_next_one(fleet, store, hearank):
    before = fleet(100.5)
    assert "on probation" in hearank("explain", "h0", status=3).stdout
    hearank("correct", "burn-in", "H0", "--at", day(100.25).isoformat(), "--reason", "Passed level 4")
    after = fleet(100.5)
    assert on_probation(after) == {}
    assert after.hosts["probability"].equals(before.hosts["probability"])
    assert list(on_probation(fleet(100.125))) == ["h0"]
    fill(store, [], [failure("h0", 101)])
    assert list(on_probation(fleet(101.5))) == ["h0"]
    assert "no failure" in hearank("correct", "burn-in", "h39", "--reason", "Why not", status=1).output
    assert "future" in hearank("correct", "burn-in", "h0", "--at", "2099-01-01", "--reason", "Hope", status=1).output


def test_a_burn_in_while_the_host_is_down_leaves_it_the_probation_of_its_return(fleet, hearank, tmp_path):
    (tmp_path / "site.toml").write_text('impact.jobs.ours = {share = 1, interval = "7d"}')  # so that a burn-in pays

    def burn_in(at):
        return codes(hearank("correct", "burn-in", "h0", "--at", day(at).isoformat(), "--reason", "Passed"))

    def advised():
        options = "--as-of", day(100.5).isoformat(), "--format", "json", "--config", tmp_path / "site.toml"
        actions = json.loads(hearank("actions", *options).stdout)
        return [action["action"] for action in actions if action["host"] == "h0"]

    said = burn_in(99.5)
    assert list(on_probation(fleet(100.5))) == ["h0"]
    assert advised() == ["burn-in"]
    assert "burn-in.host-down" in said
    assert "burn-in.host-down" not in burn_in(100)
    assert on_probation(fleet(100.5)) == {}
    assert advised() == []


def test_the_safest_host_is_not_safe_on_probation_unless_it_is_pinned():
    risks, settings = make_list({"a": 0.001, "b": 0.002, "c": 0.1, "d": 0.2}, probation=["a"]), Settings()
    was_safe = EarlierMarks({"a": Tier.SAFE})
    assert assign_tiers(risks.hosts, settings, {}, was_safe).marks["a"].tier is Tier.NORMAL
    assert Scorer(risks, settings, {}).scores(["a", "b", "d"], Preference.SAFE)[0] < NEUTRAL
    pin = {"a": Override("a", Tier.SAFE, "why", "who", risks.expires)}
    assert assign_tiers(risks.hosts, settings, pin, was_safe).marks["a"].tier is Tier.SAFE
    assert Scorer(risks, settings, pin).scores(["a", "b", "d"], Preference.SAFE)[0] == BEST


def test_place_takes_a_host_on_probation_last(fleet, hearank):
    fleet(100.5, "count")
    options = "--as-of", day(100.5).isoformat(), "--format", "json"
    assert "h0" not in json.loads(hearank("place", "--gpus", 39 * 8, *options).stdout)["hosts"]
    assert "on probation: h0." in " ".join(json.loads(hearank("place", "--gpus", 40 * 8, *options).stdout)["notes"])


def test_top_explain_and_place_agree_on_a_horizon(fleet, hearank):
    fleet(100.125)

    def asked(*command):
        return json.loads(hearank(*command, "--as-of", day(100.125).isoformat(), "--format", "json").stdout)

    week, hours = asked("top"), asked("top", "--horizon", "6h")
    assert (week["horizon_days"], hours["horizon_days"]) == (7, 0.25)
    assert asked("top", "--horizon", "1w") == week
    first = hours["hosts"][0]
    assert first["host"] == "h0"
    assert week["hosts"][0]["probability"] / 10 < first["probability"] < week["hosts"][0]["probability"]
    assert datetime.fromisoformat(first["probation_until"]) >= day(101)
    assert asked("explain", "h0", "--horizon", "6h")["probability"] == first["probability"]
    placed = asked("place", "--gpus", 8, "--candidates", "h0", "--horizon", "6h")
    assert placed["chance_of_stop"] == pytest.approx(first["probability"])

    at = "--as-of", day(100.125).isoformat()
    assert "within 6 h" in hearank("top", "--horizon", "6h", *at).stdout
    columns = next(csv.reader(hearank("top", "--format", "csv", *at).stdout.splitlines()))
    assert columns[-5:] == ["probation_until", "host_status", "status_since", "status_cause", "speed"]
    assert not [name for name in (*columns, *first) if name.startswith("fading")]
    for wrong in ("0s", "11y"):
        assert "from 1m to 10y" in hearank("top", "--horizon", wrong, status=1).output
