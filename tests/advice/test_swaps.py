"""Which hosts a running job should give up, on made-up lists."""

import polars as pl
import pytest

from hearank.advice.placement.swaps import plan_swaps
from hearank.domain.tiers import Override, Tier
from hearank.settings import Settings
from hearank.settings.impact import JobProfile
from tests.support.lists import make_list

HOSTS = [f"{rack}{number}" for rack in "abc" for number in range(4)]
RACKS = {host: host[0] for host in HOSTS}


def plan(job, risks=(), overrides=(), restart="10m", **listed):
    made = make_list(dict.fromkeys(HOSTS, 0.01) | dict(risks), **listed)
    hosts = made.hosts.filter(pl.col("host").is_in(job)).select("host", ailment="status_cause", unfit=False)
    free, profile = ~pl.col("host").is_in(job), JobProfile(restart=restart)
    found, swaps = plan_swaps(made, Settings(), profile, 0, hosts, free, dict(overrides))
    return found, {swap["host"]: swap["spare"] for swap in swaps}


def test_the_chance_of_a_stop_and_the_interval_are_those_of_its_own_hosts():
    found, swaps = plan(["a0", "a1"], {"a0": 0.02})
    assert (found.present.chance_of_stop, swaps) == (pytest.approx(1 - 0.98 * 0.99), {})
    young = (2 * 60 * found.present.long_run.mttf_hours * 3600) ** 0.5
    assert found.present.best_interval_seconds == pytest.approx(young, rel=0.01)


def test_a_risky_host_goes_only_if_the_failures_that_it_would_cause_cost_more_than_a_restart():
    found, swaps = plan(["a0", "a1"], {"a0": 0.5, "a1": 0.025})
    assert (list(swaps), found.seconds_won > 0) == (["a0"], True)
    assert found.after_swaps.chance_of_stop == pytest.approx(1 - 0.99 * 0.975)
    # It would fail 0.7 times, and each failure costs a restart and little more.
    assert plan(["a0", "a1"], {"a0": 0.5}, restart="1d")[1] == {}


def test_a_risky_host_with_no_spare_is_still_told_of():
    found, swaps = plan(HOSTS, {"a0": 0.9, "a1": 0.04})
    assert (swaps, [(host["host"], host["spare"]) for host in found.kept]) == ({}, [("a0", None)])


def test_two_slow_hosts_go_together_or_not_at_all():
    assert set(plan(["a0", "a1"], slow=["a0", "a1"])[1]) == {"a0", "a1"}
    found, swaps = plan(HOSTS[:-1], slow=["a0", "a1"])
    assert (swaps, [host["spare"] for host in found.kept]) == ({}, ["c3", None])


def test_a_spare_is_of_its_hosts_kind_and_nvlink_domain():
    job, nvlink = ["a0", "a1", "a2", "b0"], {"metadata": {"nvlink_domain": RACKS}, "topology": ("nvlink_domain",)}
    assert plan(job, {"a3": 0.3}, slow=["a0"], **nvlink)[1] == {"a0": "a3"}
    assert plan([*job, "a3"], slow=["a0"], **nvlink)[1] == {}
    models = {host: "H100" if host in ("a0", "c2") else "A100" for host in HOSTS}
    assert plan(job, slow=["a0"], metadata={"gpu_model": models})[1] == {"a0": "c2"}


def test_where_its_own_rack_has_none_a_spare_comes_from_another_of_the_jobs():
    job = ["a0", "a1", "a2", "a3", "c0", "c1", "c2"]
    assert plan(job, {"b0": 0.001}, slow=["a0"], metadata={"rack": RACKS}, topology=("rack",))[1] == {"a0": "c3"}


@pytest.mark.parametrize("state", ["slow", "silent", "unobserved", "probation", "pinned"])
def test_a_host_that_is_not_trusted_is_no_spare(state):
    pins = {"c3": Override("c3", Tier.RISKY, "", "", None)} if state == "pinned" else {}
    listed = {"slow": ["a0"]}
    listed |= {} if pins else {state: [*listed.get(state, []), "c3"]}
    assert plan(HOSTS[:-1], overrides=pins, **listed)[1] == {}
    assert plan(HOSTS[:-1], slow=["a0"])[1] == {"a0": "c3"}
