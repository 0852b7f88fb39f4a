import polars as pl
import pytest

from hearank.features.index import Index
from hearank.features.training import training_dates, training_queries
from hearank.history.observation.gaps import record_end
from hearank.settings.ranking import TrainingSettings
from tests.support.fleets import day, failure, history_of, interval, simulated, simulated_history


def test_dates_follow_the_first_failure_and_end_a_horizon_early():
    history = history_of([interval("a", -500)], [failure("a", 10.5), failure("a", 25)])
    assert training_dates(history.until(day(30.4)), TrainingSettings()) == [day(11), day(14), day(17), day(20), day(23)]
    assert training_dates(history.until(day(30)), TrainingSettings(horizon_days=14, query_step_days=5)) == [
        day(11),
        day(16),
    ]
    assert training_dates(history.until(day(15)), TrainingSettings()) == []


def test_a_record_that_stops_is_not_taken_for_health():
    history = history_of([interval("a")], [failure("a", number) for number in range(1, 100)])
    assert record_end(history.until(day(105))) == day(105)
    assert record_end(history.until(day(400))).date() == day(99).date()
    assert training_dates(history.until(day(400)), TrainingSettings())[-1] == day(92)


def test_a_hole_in_the_record_is_not_taken_for_health():
    history = history_of([interval("a")], [failure("a", number + 0.5) for number in (*range(50), *range(200, 230))])
    dates = training_dates(history.until(day(230)), TrainingSettings(query_step_days=1))
    assert dates == [day(number) for number in (*range(1, 43), *range(201, 224))]


def test_sampling_keeps_every_failure_and_its_weights_restore_the_fleet():
    history = simulated_history(simulated(hosts=1500, days=200))
    fleet, dates = Index.of(history), training_dates(history.until(day(200)), TrainingSettings())
    whole, sample = (training_queries(fleet, dates, TrainingSettings(max_negatives=most)) for most in (10**6, 10_000))
    assert whole["weight"].unique().to_list() == [1]
    assert sample.height < whole.height / 5
    assert sample["failed"].sum() == whole["failed"].sum()
    assert sample["weight"].sum() == pytest.approx(whole.height, rel=0.03)
    assert (
        sample.filter(~pl.col("failed")).select((pl.col("odds_offset").exp() - pl.col("weight")).abs().max()).item()
        < 1e-9
    )
