"""Safe retraining, and the `models` command."""

import json

import pytest

from hearank.model.learning.rates import Rates
from hearank.rankers.logistic import Logistic
from hearank.rankers.prior import PriorRates
from hearank.settings import Settings
from hearank.store.models import damaged_models, list_models
from hearank.tasks.nightly import run_nightly
from tests.support.diagnostics import codes
from tests.support.fleets import day, fill_simulated


@pytest.fixture
def train(hearank, store):
    fill_simulated(store, hosts=200, days=170, daily_rate=0.01, host_variance=2)
    return lambda at, *more: json.loads(hearank("train", "--as-of", day(at).date(), *more, "--format", "json").stdout)


@pytest.fixture
def two_models(train, store, once):
    return once("two models", store, lambda: (train(140), train(150)))


@pytest.fixture
def served(hearank):
    return lambda: json.loads(hearank("rank", "--as-of", day(165).date(), "--format", "json").stdout)["model"]


@pytest.fixture
def backwards(monkeypatch):
    score = Logistic.score
    monkeypatch.setattr(Logistic, "score", lambda *args: -score(*args))


def test_a_version_records_what_it_was_made_from(hearank, train):
    model = train(150)
    assert (model["accepted"], model["data_until"]) == (True, "2024-05-23T00:00:00Z")
    assert model["settings"]["horizon_days"] == 7
    assert "cohorts.field.lot" in model["features"]
    assert model["metrics"]["model"]["auc"] > 0.7
    assert model["metrics"]["model"]["observed"] == model["metrics"]["count"]["observed"]
    assert "cohorts.field.lot" in hearank("models", "show", model["id"]).stdout
    assert train(150)["id"] == model["id"]
    assert len(json.loads(hearank("models", "--format", "json").stdout)) == 1


@pytest.mark.usefixtures("backwards")
def test_a_worse_model_is_kept_but_not_served_unless_pinned(hearank, train, served):
    good, bad = train(150), train(160, "--ranker", "logistic")
    assert not bad["accepted"]
    assert set(bad["metrics"]) == {"model", "count", "current"}
    assert served() == good["id"]
    assert "model.newer-rejected" in codes(hearank("top", "--as-of", day(165).date()))
    hearank("models", "pin", bad["id"])
    assert served() == bad["id"]


@pytest.mark.usefixtures("backwards")
def test_counting_stands_in_if_the_first_model_loses_to_it(train, served, monkeypatch):
    monkeypatch.setattr(PriorRates, "score", lambda self, rows: -Rates.score(self, rows))
    assert not train(150, "--ranker", "logistic")["accepted"]
    assert "-count-" in served()


def test_a_stand_in_is_announced_and_renewed_weekly_until_the_model_is_sound(hearank, store, monkeypatch):
    fill_simulated(store, hosts=200, days=170, daily_rate=0.01, host_variance=2)

    def run(at):
        return run_nightly(store, Settings(training={"ranker": "logistic"}), day(at))

    with monkeypatch.context() as patch:
        patch.setattr(Logistic, "score", lambda self, rows: -rows["recurrence.count"].to_numpy().astype(float))
        first, next_day, next_week = run(150), run(151), run(157)
    assert "-prior-" in first.model == next_day.model != next_week.model
    assert "ranked by prior, since logistic did worse" in " ".join(next_week.notes)
    assert [info.stands_in_for for info in list_models(store)] == [None, "logistic"] * 2
    assert "Rejected in favour of prior" in hearank("models").stdout
    assert "decayed-count" in hearank("models", "show").stdout
    assert "-logistic-" in run(164).model


def test_matching_the_count_is_not_enough_to_replace_a_better_recipe(hearank, store, served):
    fill_simulated(store, hosts=400, days=170, daily_rate=0.005, host_variance=0, lot_variance=2)
    good, counting = (
        json.loads(hearank("train", "--as-of", day(at).date(), "--ranker", ranker, "--format", "json").stdout)
        for at, ranker in ((150, "default"), (160, "count"))
    )
    assert counting["verdict"].startswith("Rejected")
    assert counting["metrics"]["count"] == counting["metrics"]["model"]
    assert served() == good["id"]


def test_a_rollback_holds_until_unpinned(hearank, two_models, served):
    old, new = two_models
    hearank("models", "rollback")
    hearank("run", "--as-of", day(165).date())
    assert served() == old["id"]
    assert "task.model-pinned" in codes(hearank("doctor"))
    assert "No accepted model is older" in hearank("models", "rollback", status=1).stderr
    hearank("models", "unpin")
    assert served() == new["id"]
    assert "There is no model" in hearank("models", "pin", "../x", status=1).stderr


@pytest.mark.parametrize("name", ["network.safetensors", "manifest.json"])
def test_the_last_good_model_serves_when_the_newest_is_damaged(hearank, store, two_models, served, name):
    old, new = two_models
    path = store.path / "models" / new["id"] / name
    path.write_bytes(path.read_bytes()[:-9])
    assert served() == old["id"]
    assert ("damaged" in hearank("models").stdout) == (name != "manifest.json")  # without one, there is no row
    (problem,) = damaged_models(store)
    assert str(path) in problem
