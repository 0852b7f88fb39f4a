"""The fair test on simulated jobs. `-m long -s` prints the manual's figures."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from hearank.advice.control import draw_control
from hearank.advice.measured import measure_jobs
from hearank.history.loading import load_history
from hearank.impact import Recovery
from hearank.settings import Settings
from hearank.settings.control import ControlSettings
from hearank.simulation.jobs import Workload
from hearank.store.evidence import add_import
from tests.support.fleets import day
from tests.support.steering import Site, fair_tests

LONG_TRIALS = {
    "640 hosts in 40 racks, 26 weeks": (Site(), Workload(days=182)),
    "the same, 6 weeks": (Site(), Workload(days=42)),
    "the same, 26 weeks, racks five times as varied": (Site(), Workload(days=182, domain_variance=0.5)),
    "256 hosts in 16 racks, 13 weeks": (Site(racks=16), Workload(days=91)),
}


def covered(tests, truth):
    return np.mean([test.ratio.side_of(truth) == 0 for test in tests if test.ratio])


@pytest.mark.parametrize("effect", [1, 0.5])
def test_the_interval_covers_the_truth(store, effect):
    tests = list(fair_tests(store, Site(), Workload(days=60, effect=effect), range(20)))
    assert covered(tests, effect) >= 0.85
    assert np.median([test.ratio.value for test in tests]) == pytest.approx(effect, rel=0.2)


@pytest.mark.long
@pytest.mark.parametrize("effect", [1, 0.6])
@pytest.mark.parametrize("name", LONG_TRIALS)
def test_the_interval_covers_the_truth_in_about_95_of_100_seeds(store, name, effect):
    site, workload = LONG_TRIALS[name]
    tests = list(fair_tests(store, site, replace(workload, effect=effect), range(3000, 3400)))
    found = np.mean([bool(test.ratio) and test.ratio.side_of(1) < 0 for test in tests])
    print(f"{name}, a ratio of {effect}: covered in {covered(tests, effect):.1%}, called a fall in {found:.1%}")
    assert 0.92 <= covered(tests, effect) <= 0.99


def test_idle_hosts_are_not_taken_for_safer_ones(store):
    workload = Workload(days=200, daily_rate=0.02, host_variance=0, domain_variance=0, idle_days=(0.1, 3))
    (test,) = fair_tests(store, Site(), workload, [0])
    a_domain = [side.interruptions / side.domains for side in (test.steered, test.control)]
    assert a_domain[0] < 0.6 * a_domain[1]
    assert test.ratio.side_of(1) == 0


def test_the_days_that_it_asks_for_are_about_enough(store):
    alike = Workload(days=28, effect=0.75, daily_rate=0.02, host_variance=0, domain_variance=0, relapse=0)
    asked = [test.more_days for test in fair_tests(store, Site(), alike, range(10)) if not test.decided]
    enough = replace(alike, days=28 + round(np.median(asked)))
    assert sum(test.ratio.side_of(1) < 0 for test in fair_tests(store, Site(), enough, range(10, 20))) >= 5


def test_it_says_when_no_time_will_do(store):
    (test,) = fair_tests(store, Site(racks=16), Workload(days=300, daily_rate=0.02, domain_variance=1), [0])
    assert (test.decided, test.more_days) == (False, None)
    assert "Raise control.percent" in test.verdict


def test_the_command_gives_the_verdict(hearank, store, tmp_path):
    site, config = Site(), tmp_path / "hearank.toml"
    add_import(store, "hosts", service_intervals=site.service_intervals())
    add_import(store, "jobs", attempts=site.jobs(Workload(days=60, effect=0.2), 0), simulated=True)
    config.write_text(f'[control]\npercent = 25\nsince = {day(0).date()}\nlevel = "rack"')
    printed = hearank("impact", "jobs", "--config", config).stdout
    assert "less often where steered" in printed
    assert "simulated" in printed.lower()
    early = json.loads(hearank("impact", "jobs", "--config", config, "--to", day(0.9), "--format", "json").stdout)
    assert not early["fair_test"]["decided"]
    assert json.loads(hearank("impact", "jobs", "--format", "json").stdout)["fair_test"] is None


def test_the_control_is_whole_domains_and_stays_put_as_the_fleet_grows():
    control = ControlSettings(percent=20, since=day(0).date())
    small, large = (draw_control(Site(racks).service_intervals(), ["rack"], control) for racks in (100, 500))
    assert small.equals(large.head(small.height).with_columns(host=small["host"]))
    assert large.group_by("domain").agg(pl.n_unique("control"))["control"].max() == 1
    assert large["control"].mean() == pytest.approx(0.2, abs=0.05)


@pytest.mark.parametrize(
    ("control", "cause"), [({"percent": 0.01}, "Raise control.percent"), ({"since": day(999).date()}, "No job of 2")]
)
def test_with_nothing_to_compare_it_names_the_cause(store, control, cause):
    site = Site()
    history = replace(load_history(store, Settings()), service_intervals=site.service_intervals(), has_inventory=True)
    settings = site.settings(0).with_values(control=control)
    assert (
        cause
        in measure_jobs(site.jobs(Workload(days=7), 0), history, [], settings, Recovery(60, 600)).fair_test.verdict
    )
