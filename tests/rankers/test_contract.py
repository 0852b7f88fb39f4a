"""What every ranker promises."""

import functools
import json

import polars as pl
import pytest
import safetensors.numpy

from hearank.core.errors import StoreError
from hearank.features.index import Index
from hearank.features.labels import add_labels
from hearank.features.table import add_features
from hearank.model.fitting import Model, TrainingSet, fit_model, groups_for
from hearank.model.learning.tuning import mean_auc
from hearank.rankers.registry import RANKERS
from hearank.settings.ranking import TrainingSettings
from tests.support.fleets import day, simulated, simulated_history

SETTINGS = TrainingSettings(max_negatives=2000)


@functools.cache
def data():
    """Training rows, heavily sampled, and every row of some later dates."""
    history = simulated_history(simulated(hosts=300, days=280, daily_rate=0.005, host_variance=2))
    training = TrainingSet.build(history.until(day(220)), SETTINGS, groups_for(list(RANKERS), SETTINGS))
    fleet = Index.of(history)
    queries = add_labels(fleet, fleet.queries([day(number) for number in range(220, 273, 7)]), 7)
    return training, add_features(fleet, queries, training.spec).with_columns(weight=1.0)


@pytest.fixture(scope="module", params=RANKERS)
def model(request):
    if request.param == "forest":
        pytest.importorskip("sksurv", reason="the survival-gpl extra is not installed")
    fitted = fit_model(request.param, data()[0], SETTINGS)
    assert fitted.name == request.param
    return fitted


@pytest.fixture
def rows():
    return data()[1]


def test_it_beats_chance_on_later_dates(model, rows):
    assert mean_auc(rows, model.predict(rows)["score"].to_numpy()) > 0.55


def test_probabilities_keep_the_order_and_add_up_despite_sampling(model, rows):
    predicted = model.predict(rows).sort("score")
    assert predicted["probability"].is_sorted()
    assert predicted["probability"].is_between(0, 1, "none").all()
    # Healthy rows were thinned about tenfold, and only some forty hosts fail on these dates.
    assert 0.5 < predicted["probability"].sum() / rows["failed"].sum() < 2


def test_the_same_data_gives_the_same_model(model):
    assert fit_model(model.name, data()[0], SETTINGS).dump() == model.dump()


def test_a_score_depends_on_its_row_alone(model, rows):
    scored = model.predict(rows).with_row_index()
    for some in (scored.sample(333, shuffle=True, seed=0), scored.head(1), scored.clear()):
        assert model.predict(some.drop("score"))["score"].to_list() == some["score"].to_list()


def test_saving_loses_nothing_and_pickles_nothing(model, rows):
    readers = {"json": json.loads, "safetensors": safetensors.numpy.load, "txt": bytes.decode}
    for name, content in model.dump().items():
        readers[name.rpartition(".")[2]](content)
    assert Model.load(model.dump()).predict(rows).equals(model.predict(rows))


def test_unseen_and_missing_metadata_still_get_a_score(model, rows):
    strange = rows.with_columns(
        pl.lit("lot-99").cast(pl.Categorical).alias("metadata.field.lot"),
        pl.lit(None, pl.Categorical).alias("metadata.field.rack"),
        pl.lit(None, pl.Float32).alias("metadata.age_days"),
    )
    assert model.predict(strange)["score"].is_finite().all()


def test_a_missing_feature_is_refused_by_name(model, rows):
    with pytest.raises(StoreError, match=model.features[0]):
        model.predict(rows.drop(model.features[0]))
