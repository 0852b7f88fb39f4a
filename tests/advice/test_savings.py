"""A saving is stated only where it was measured or replayed on the site's own jobs. All data is simulated."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from hearank import Workspace
from hearank.advice.measured import measure_jobs
from hearank.advice.outlook import HOURS_A_MONTH
from hearank.core import HOUR
from hearank.domain.attempts import ATTEMPTS
from hearank.domain.records import as_service_intervals, conform
from hearank.history.loading import load_history
from hearank.impact import Recovery
from hearank.queries.report import report_page
from hearank.settings import Settings
from hearank.simulation.jobs import Workload
from tests.support.lists import make_list
from tests.support.page import words
from tests.support.steering import Site
from tests.support.track_record import TODAY, add_list, ago

HOSTS = [f"n{number:03}" for number in range(200)]  # riskiest first, so ten are the top 5%
JOB = Recovery(save=60, restart=600, interval=3600)
STOP = 8 * (0.5 + 1 / 6) * 2  # USD for each host of a job: half an interval and a restart
A_MONTH = HOURS_A_MONTH / 24 / 28


def attempts_of(rows):
    """Each row is a day-long job's first day, its hosts, and the one that killed it, if any did."""
    records = [
        {"job": str(number), "hosts": ",".join(hosts), "start": ago(days), "end": ago(days - 1), "failed_host": killer}
        | {"cluster": "c", "state": "NODE_FAIL" if killer else "COMPLETED"}
        for number, (days, hosts, killer) in enumerate(rows)
    ]
    return conform(pl.DataFrame(records, schema_overrides={"failed_host": pl.String}), ATTEMPTS).sort("start")


@pytest.fixture
def measure(store):
    fleet = as_service_intervals(pl.DataFrame({"host": HOSTS, "gpus": 8}))
    history = replace(load_history(store, Settings()), service_intervals=fleet, has_inventory=True)
    risks = {host: 0.4 / (place + 1) for place, host in enumerate(HOSTS)}
    lists = [make_list(risks, as_of=ago(100), horizon_days=100)]
    return lambda rows, job=JOB: measure_jobs(attempts_of(rows), history, lists, Settings(), job)


def daily(hosts, killer=None, days=28):
    return [(day, hosts, killer) for day in range(days, 0, -1)]


def test_a_job_is_spared_the_stops_of_its_hosts_at_the_top(measure):
    found = measure(daily(HOSTS[:64], HOSTS[0]))
    (saving,) = found.savings
    assert saving.monthly == pytest.approx(28 * 64 * STOP * A_MONTH) == found.money_lost * A_MONTH
    assert (saving.basis, saving.includes_zero) == ("replayed", False)
    slowly = measure(daily(HOSTS[:64], HOSTS[0]), replace(JOB, slow_recovery=4800, recovery_speed=0.5))
    assert slowly.savings[0].monthly == pytest.approx(2 * saving.monthly)


def test_a_list_that_is_wrong_gives_a_loss(measure):
    (saving,) = measure(daily(HOSTS[:20], HOSTS[15])).savings
    assert saving.monthly == pytest.approx(-28 * 20 * STOP * A_MONTH)  # ten more hosts like the ten that fail
    assert "that is a loss" in str(saving)


def test_a_job_that_fills_the_fleet_saves_nothing(measure):
    (saving,) = measure(daily(HOSTS, HOSTS[0])).savings
    assert (saving.monthly, saving.includes_zero) == (pytest.approx(0, abs=1e-6), True)


def test_in_a_full_fleet_the_small_jobs_pay_for_the_top(measure):
    (saving,) = measure([*daily(HOSTS[:180], HOSTS[0]), *daily(HOSTS[180:])]).savings
    assert saving.monthly == pytest.approx(28 * (180 - 20) * STOP * A_MONTH)


@pytest.mark.parametrize(
    ("rows", "why"),
    [
        (daily(HOSTS[:64], HOSTS[0], days=13), "two weeks"),
        (daily(HOSTS[10:74], HOSTS[10]), "no job ran on the top 5%"),
        (daily(HOSTS[:64]), "no job was interrupted"),
    ],
)
def test_it_says_why_there_is_no_figure(measure, rows, why):
    found = measure(rows)
    assert (found.savings, why in found.no_saving) == ([], True)


@pytest.mark.long
@pytest.mark.parametrize("days", [28, 91])
@pytest.mark.parametrize("times", [1, 3, 10])
def test_the_interval_covers_the_truth(measure, days, times):
    """Two jobs of 64 hosts a day, on random hosts. Those at the top fail `times` as often, and some weeks are bad."""
    found = []
    for seed in range(200):
        chance, rows = np.random.default_rng(seed), []
        weeks = chance.gamma(1 / 0.3, 0.3, days // 7)
        for day in range(days, 0, -1):
            for hosts in chance.permutation(200)[:128].reshape(2, 64):
                rates = 0.002 * np.where(hosts < 10, times, 1)
                killed = chance.random() < rates.sum() * weeks[(day - 1) // 7]
                killer = HOSTS[chance.choice(hosts, p=rates / rates.sum())] if killed else None
                rows.append((day, [HOSTS[host] for host in hosts], killer))
        found += measure(rows).savings
    expected = 2 * 3.2 * 0.002 * (times - 1) * 64 * STOP * HOURS_A_MONTH / 24
    covered = np.mean([one.low <= expected <= one.high for one in found])
    mean, shown = np.mean([one.monthly for one in found]), np.mean([one.low > 0 for one in found])
    print(f"{days} days, {times}x: {mean:.0f} of {expected:.0f}, covered in {covered:.1%}, shown in {shown:.1%}")
    assert covered >= 0.92


def test_the_fair_test_is_made_into_money(store):
    site = Site()
    history = replace(load_history(store, Settings()), service_intervals=site.service_intervals(), has_inventory=True)
    helped, idle = (
        measure_jobs(site.jobs(Workload(days=60, effect=effect), 0), history, [], site.settings(0), JOB)
        for effect in (0.2, 1)
    )
    saving, ratio = helped.savings[0], helped.fair_test.ratio
    assert (saving.basis, saving.includes_zero) == ("measured", False)
    assert saving.low / saving.monthly == pytest.approx((1 / ratio.high - 1) / (1 / ratio.value - 1))
    a_stop = helped.money_lost / helped.interruptions
    spared = helped.fair_test.steered.interruptions * (1 / ratio.value - 1)
    assert saving.monthly == pytest.approx(spared * a_stop * HOURS_A_MONTH / ((helped.end - helped.start) / HOUR), 0.1)
    assert "includes zero" in str(idle.savings[0])


def stake(store, **impact):
    page = report_page(store, Settings(impact=impact), add_list(store, TODAY, HOSTS, dict.fromkeys(HOSTS, "r")))
    return words(page[page.index('<section id="stake"') :].split("</section>")[0])


def test_the_page_gives_what_the_sites_own_jobs_would_save(store):
    """A new site: jobs of 512 GPUs, and no list before today's."""
    fleet = Workspace(store.path)
    fleet.import_hosts(pl.DataFrame({"host": HOSTS, "gpus": 8}))
    fleet.import_failures(pl.DataFrame({"host": [HOSTS[0]], "start": [ago(60)]}))
    rows = [(day, HOSTS[:64], HOSTS[0] if day in (20, 9) else None) for day in range(29, 1, -1)]
    fleet.import_jobs(attempts_of(rows).select("job", "hosts", "start", "end", "state", "failed_host"))
    (saving,) = (found := fleet.measured_impact()).savings
    assert saving.low < 0 < saving.monthly == pytest.approx(found.money_lost * A_MONTH)
    text = stake(store)
    assert f"{saving.figure} Its 95% interval includes zero" in text
    assert "Replayed on 28 jobs over 28 days" in text
    assert "a count of recent failures" in text
    assert all(part in text for part in ("slow recovery: none", "pool: any host", "price: 2 USD"))
    assert "half-fleet" not in text


def test_with_no_jobs_money_is_an_example_with_all_that_it_assumes(store):
    Workspace(store.path).import_hosts(pl.DataFrame({"host": HOSTS, "gpus": 8}))
    text = stake(store, jobs={"big": {"gpus": 512, "slow_recovery": "2h", "interval": "30m", "queue": "5m"}})
    said = "Example: big an imagined job of 512 GPUs", "an example, not a measurement", "a pool of the whole fleet"
    said += (
        "2.00 USD a GPU-hour",
        "every 30 min",
        "takes 1 min",
        "waits 5 min",
        "restarts in 10 min",
        "2 h at 50% speed",
    )
    assert [part for part in said if part not in text] == []
