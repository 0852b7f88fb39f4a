"""Days that no one read must not pass for healthy ones. All fleets here are simulated."""

from dataclasses import replace
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import pytest

from hearank.advice.reliability import measure_fleet
from hearank.domain.observation import Coverage
from hearank.history.loading import load_history
from hearank.settings import Settings
from hearank.store import Store
from hearank.store.evidence import add_import
from hearank.tasks.ranking import rank
from hearank.tasks.training import train
from tests.support.fleets import day, simulated
from tests.support.sources import monitoring_of, pull

DAYS = 120
WHOLE = [(0, DAYS)]
# What is read, when 13 of the last 60 days are not.
READ = {
    "the last": [(0, DAYS - 13)],
    "lately": [(0, DAYS - 16), (DAYS - 3, DAYS)],
    "earlier": [(0, DAYS - 40), (DAYS - 27, DAYS)],
    "scattered": [(0, DAYS - 53), *((DAYS - last, DAYS - last + 3) for last in range(52, 4, -4)), (DAYS - 4, DAYS)],
}
SETTINGS = Settings(training={"max_negatives": 10_000})


def within(spans, column):
    return pl.any_horizontal(pl.col(column).is_between(day(since), day(until), "left") for since, until in spans)


def by_monitoring(store, fleet, spans):
    for span in spans:
        pull(store, [monitoring_of(fleet)], *span)


def by_tables(store, fleet, spans):
    for since, until in spans:
        events = fleet.events.filter(within([(since, until)], "start"))
        add_import(store, "failures", events=events, covers=Coverage(day(since), day(until)))


def as_if_healthy(store, fleet, spans):
    """The control: the same failures are missing, but every day is said to have been read."""
    source = monitoring_of(fleet)
    pull(store, [replace(source, changes=source.changes.filter(within(spans, "time")))], 0, DAYS)


def expected_failures(fleet, fill, spans):
    with TemporaryDirectory() as folder:
        store = Store.open(folder, create=True)
        add_import(store, "hosts", service_intervals=fleet.service_intervals)
        fill(store, fleet, spans)
        assert train(store, SETTINGS, day(DAYS)).ranker == "default"
        return rank(store, SETTINGS, day(DAYS)).hosts["probability"].sum()


def mean_shifts(seeds, fill, hidden):
    """For each way of hiding, the mean log ratio to the whole record's prediction, and its standard error."""
    fleets = [simulated(hosts=600, days=DAYS, seed=100 + seed, daily_rate=0.006) for seed in range(seeds)]
    whole = [expected_failures(fleet, fill, WHOLE) for fleet in fleets]
    for name, way in hidden:
        shifts = np.log([expected_failures(fleet, way, READ[name]) for fleet in fleets]) - np.log(whole)
        print(f"{way.__name__}, {name}: {np.expm1(shifts.mean()):+.1%} ± {shifts.std(ddof=1) / seeds**0.5:.1%}")
        yield shifts.mean(), shifts.std(ddof=1) / seeds**0.5


def test_unread_days_move_the_prediction_no_more_than_sampling_does():
    (shift, _), (control, _) = mean_shifts(3, by_monitoring, [("lately", by_monitoring), ("lately", as_if_healthy)])
    # Chance in the 50 or so hidden failures moves one fleet by about 12%, and so the mean of three by 7%.
    assert abs(shift) < 0.15
    assert control < -0.3


@pytest.mark.long
@pytest.mark.parametrize("fill", [by_monitoring, by_tables])
def test_wherever_they_fall_and_whatever_the_source(fill):
    # Fixed bounds, since one in standard errors would pass any bias, given noise enough. Recent days weigh most.
    bounds = {"the last": 0.05, "lately": 0.05, "earlier": 0.02, "scattered": 0.03}
    found = list(mean_shifts(12, fill, [(name, fill) for name in bounds]))
    for bound, (shift, error) in zip(bounds.values(), found, strict=True):
        assert max(abs(shift), error) < bound


def test_a_measured_rate_is_of_observed_days(store):
    fleet = simulated(hosts=100, days=20, daily_rate=0.02, joining=0, replaced=0)
    add_import(store, "hosts", service_intervals=fleet.service_intervals)
    add_import(store, "none", covers=Coverage(day(0), day(1)))
    by_monitoring(store, fleet, [(0, 5), (15, 20)])
    assert measure_fleet(load_history(store, SETTINGS, day(20)), SETTINGS).host_seconds == 100 * 10 * 86_400
