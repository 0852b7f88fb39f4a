"""Risk over any horizon, against a fleet whose hazard is known at every moment."""

import json
import math
from dataclasses import asdict
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from hearank.domain.hazard import over_horizon
from hearank.features.index import Index
from hearank.features.returns import return_queries
from hearank.features.table import STANDARD_GROUPS, add_features
from hearank.model.fitting import TrainingSet, fit_model
from hearank.model.learning.rates import Rates
from hearank.settings.ranking import TrainingSettings
from hearank.store.migrations.models import MODEL_FORMAT, upgrade_files
from tests.support.diagnostics import codes
from tests.support.fleets import day, failure, history_of, interval
from tests.support.lists import make_list

SETTINGS = TrainingSettings(max_negatives=20_000)
STEADY = 0.01
RELAPSES = {0.04: 0.3, 2: 0.2}  # for each half-life in days, the failures that a return brings on


def true_chance(since_back, days):
    fading = sum(size * 0.5 ** (since_back / life) * (1 - 0.5 ** (days / life)) for life, size in RELAPSES.items())
    return -math.expm1(-STEADY * days - fading)


def next_failure(random):
    """The first of the steady hazard's failure and the relapses."""
    relapses = (random.exponential(life / math.log(2), random.poisson(size)) for life, size in RELAPSES.items())
    return min(random.exponential(1 / STEADY), *np.concatenate([[np.inf], *relapses]))


@pytest.fixture(scope="module")
def fitted():
    random, failures = np.random.default_rng(0), [failure("fresh", 299.5, 299.99)]
    for host in range(400):
        time = random.exponential(1 / STEADY)
        while time < 300:
            failures.append(failure(f"h{host}", time, time + 0.2))
            time += 0.2 + next_failure(random)
    history = history_of([interval(host) for host in ("fresh", "clean", *(f"h{n}" for n in range(400)))], failures)
    index = Index.of(history.until(day(300)))
    model = fit_model("default", TrainingSet.build(index.history, SETTINGS, STANDARD_GROUPS), SETTINGS)
    rows = model.predict(add_features(index, index.current_queries(), model.spec))
    return rows.with_columns(model.fading_shares(rows))


@pytest.mark.parametrize("days", [1 / 24, 0.25, 1, 7, 30])
def test_chances_follow_the_true_hazard_from_an_hour_to_a_month(fitted, days):
    chances = dict(over_horizon(fitted, 7, days).select("host", "probability").rows())
    assert chances["fresh"] == pytest.approx(true_chance(0.01, days), rel=0.3)
    assert chances["clean"] == pytest.approx(true_chance(math.inf, days), rel=0.3)


def test_a_short_horizon_puts_a_fresh_return_above_a_steady_risk():
    risks = make_list({"frail": 0.3, "fresh": 0.2}, down=["gone"])
    risks.hosts.insert_column(0, pl.Series("fading.0.25", [0, 0.5, None], pl.Float32))
    short = risks.over(timedelta(hours=6))
    assert short.hosts.select("host", "rank").rows() == [("fresh", 1), ("frail", 2), ("gone", None)]
    # Half of its risk is steady, and of the other half, half is spent within one half-life.
    assert short.hosts["probability"][0] == pytest.approx(1 - 0.8 ** (0.5 / 28 + 0.25))
    assert (short.horizon_days, short.notes) == (0.25, ())
    assert short.over(timedelta(days=7)).ranked["probability"].to_list() == pytest.approx([0.3, 0.2])


def test_a_list_with_no_shape_is_taken_for_steady_and_says_so():
    longer = make_list({"a": 0.5}).over(timedelta(days=14))
    assert longer.hosts["probability"].to_list() == [pytest.approx(0.75)]
    assert codes(longer.diagnostics) == ["list.steady-risk"]
    assert make_list({"a": 0.5}).over(timedelta(days=3650)).hosts["probability"][0] < 1


@pytest.mark.parametrize("horizon_days", [1, 7, 30])
def test_a_stored_model_of_the_first_release_scores_as_it_did(horizon_days):
    stored = {"horizon_days": horizon_days, "slow": {}, "fading": {"decay.count_8d": math.log(0.03)}, "traits": {}}
    rows = pl.DataFrame({"decay.count_8d": [2.0], "cohorts.rate": [math.log(0.002)]})
    expected = 0.002 * horizon_days + 0.03 * math.log(3) * math.sqrt(horizon_days / 7)
    loaded = Rates.load(upgrade_files({"Rates.json": json.dumps(stored).encode()}, 1))
    later = json.dumps(asdict(loaded) | {"continuous": True}).encode()  # as stores of formats 2 to 5 may have it
    for files in (upgrade_files(loaded.dump(), MODEL_FORMAT), upgrade_files({"Rates.json": later}, 1)):
        rates = Rates.load(files)
        assert rates.score(rows)[0] == pytest.approx(math.log(math.expm1(expected)))


def test_a_return_is_the_end_of_a_repair_or_of_a_failures_echoes():
    failures = [
        *(failure("repaired", 5, 6), failure("repaired", 5.5, 7)),
        *(failure("stormy", 5), failure("stormy", 5.01)),
        *(failure("still-down", 5, open=True), failure("retired", 5, 9), failure("early", 1)),
    ]
    service_intervals = [*map(interval, ("repaired", "stormy", "still-down", "early")), interval("retired", until=8)]
    index = Index.of(history_of(service_intervals, failures).until(day(20)))
    returns = return_queries(index, [int(day(at).timestamp()) for at in (3, 6)])
    second = timedelta(seconds=1)
    assert returns.select(*index.names(), "surveyed").rows() == [
        (day(7) + second, "repaired", day(6).timestamp()),
        (day(5.01) + timedelta(hours=1) + second, "stormy", day(3).timestamp()),
    ]
