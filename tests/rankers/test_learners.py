"""What is particular to single rankers."""

import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch

from hearank.core.errors import InputError, MissingExtraError, SettingsError
from hearank.features.table import GROUPS
from hearank.model.fitting import TrainingSet, fit_model
from hearank.model.learning.losses import LOSSES
from hearank.model.learning.tuning import mean_auc, validation_split
from hearank.rankers import forest
from hearank.rankers.cox import Cox
from hearank.rankers.decayed_count import DecayedCount
from hearank.rankers.registry import check_ranker
from hearank.rankers.site_score import SiteScore
from hearank.settings.ranking import TrainingSettings
from tests.support.fleets import day, simulated, simulated_history

SETTINGS = TrainingSettings(max_negatives=2000)


@pytest.fixture(scope="module")
def training():
    history = simulated_history(simulated(hosts=200, days=220, daily_rate=0.006, host_variance=2))
    return TrainingSet.build(history.until(day(220)), SETTINGS, list(GROUPS))


def test_weights_never_see_a_held_out_horizon(training):
    earlier, later = validation_split(training.learn, SETTINGS)
    assert (later["as_of"].min() - earlier["as_of"].max()).days >= 7
    assert (training.held_out["as_of"].min() - training.learn["as_of"].max()).days >= 7
    assert training.held_out["as_of"].max() == day(213)
    flipped = replace(training, held_out=training.held_out.with_columns(~pl.col("failed")))
    one, other = (fit_model("default", rows, SETTINGS) for rows in (training, flipped))
    assert one.ranker.dump() == other.ranker.dump()
    assert one.calibration != other.calibration


def test_the_paper_network_has_the_papers_shape_and_true_odds(training):
    model = fit_model("mlp", training, SETTINGS)
    linear = [layer.out_features for layer in model.ranker.network.modules() if isinstance(layer, torch.nn.Linear)]
    assert linear == [512, 512, 256, 1]
    rows = training.learn
    uncalibrated = 1 / (1 + np.exp(-model.ranker.score(rows)))
    assert uncalibrated @ rows["weight"].to_numpy() == pytest.approx(rows["failed"].sum(), rel=0.35)


@pytest.mark.parametrize("loss", ["pairwise", "listnet"])
def test_ranking_losses_learn_and_are_calibrated(training, loss):
    rows = fit_model("mlp", training, SETTINGS.model_copy(update={"loss": loss})).predict(training.held_out)
    assert mean_auc(rows, rows["score"].to_numpy()) > 0.6
    assert (rows["probability"] * rows["weight"]).sum() == pytest.approx(rows["failed"].sum(), rel=0.1)


def test_ranking_losses_compare_hosts_within_a_date_only():
    batch = torch.tensor([2.0, 1, 9]), torch.tensor([1.0, 0, 0]), torch.ones(3), torch.tensor([1, 1, 2])
    for name in ("pairwise", "listnet"):
        assert float(LOSSES[name](*batch)) * 3 == pytest.approx(np.log1p(np.exp(-1)), rel=1e-5)


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_a_gpu_is_used_if_asked_for_and_never_needed(training, device, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    settings = SETTINGS.model_copy(update={"device": device})
    if device == "auto":
        assert fit_model("default", training, settings).name == "default"
    else:
        with pytest.raises(SettingsError, match="finds no GPU"):
            fit_model("default", training, settings)


def test_cox_recovers_known_hazard_ratios():
    random = np.random.default_rng(0)
    numbers = random.normal(size=(20_000, 2))
    days = random.exponential(40 / np.exp(numbers @ [0.7, -0.3]))
    rows = pl.DataFrame({"days": days.clip(max=7), "failed": days < 7, "weight": 1.0})
    assert Cox.solve(numbers, rows, penalty=1) == pytest.approx([0.7, -0.3], abs=0.05)


def test_the_saved_forest_scores_as_scikit_survival_does(training):
    pytest.importorskip("sksurv", reason="the survival-gpl extra is not installed")
    ours = forest.SurvivalForest.of(training.learn, 100, seed=0)
    theirs = forest.grow(ours.encoder, training.learn, 100, seed=0)
    hazard = theirs.predict_cumulative_hazard_function(ours.encoder.numbers(training.held_out), return_array=True)
    assert np.exp(ours.score(training.held_out)) == pytest.approx(hazard[:, -1], abs=1e-5)


def test_the_forest_names_its_extra(training, monkeypatch):
    monkeypatch.setitem(sys.modules, "sksurv.ensemble", None)
    with pytest.raises(MissingExtraError, match=r"pip install '\.\[survival-gpl\]'"):
        fit_model("forest", training, SETTINGS)


@pytest.mark.parametrize(("misplaced", "half_life"), [(4, 30), (6, 8)])
def test_the_decayed_count_leaves_its_usual_half_life_only_for_a_clear_lead(misplaced, half_life):
    perfect = np.arange(1001.0)
    counts = {f"decay.count_{days}d": np.r_[perfect[:-1], 999.5 - misplaced] for days in (30, 120)}
    rows = pl.DataFrame({**counts, "decay.count_8d": perfect, "failed": perfect == 1000, "now": 0, "weight": 1.0})
    assert DecayedCount.fit(rows, TrainingSettings()).half_life_days == half_life


def test_the_sites_score_replaces_the_stand_in(training):
    rows = training.learn.head(3).with_columns(pl.Series("health.site_score", [1, None, 9], pl.Float32))
    assert SiteScore.fit(rows, SETTINGS).score(rows).tolist() == [1, 5, 9]


def test_an_unknown_ranker_suggests_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'lightgbm'"):
        check_ranker("lightgmb")
