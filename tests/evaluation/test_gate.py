"""The gate, on rows whose true log-odds are known. `python -m benchmarks.gate` does the same with real models."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from hearank.core import DAY_SECONDS
from hearank.evaluation.gate import judge, lead_over
from hearank.evaluation.held_out import Trial
from hearank.features.spec import FeatureSpec
from hearank.model.fitting import TrainingSet, calibrate
from hearank.settings.ranking import TrainingSettings

SETTINGS = TrainingSettings(query_step_days=7)
WEEK = pl.col("now") // (7 * DAY_SECONDS)
TRUTH = pl.col("truth")
BLURRED = TRUTH + 0.5 * pl.col("noise")


def weeks(seed=0, hosts=600):
    """Twenty weeks to learn from, and six held out."""
    random, (week, host) = np.random.default_rng(seed), np.indices((26, hosts)).reshape(2, -1)
    truth = random.normal(-3.5, 1.2, len(week))
    columns = {
        "truth": truth,
        "noise": random.normal(size=len(week)),
        "failed": random.random(len(week)) < expit(truth),
    }
    rows = pl.DataFrame({"as_of": week, "now": week * 7 * DAY_SECONDS, "host": host, "weight": 1.0, **columns})
    return TrainingSet(FeatureSpec(()), rows.filter(WEEK < 20), rows.filter(WEEK >= 20), 0, rows.clear())


def trial(training, score, ranker="default"):
    return Trial.of(ranker, lambda rows: rows.select(score).to_series().to_numpy(), training, SETTINGS)


def test_a_model_with_a_poor_top_is_rejected_although_its_auc_is_better():
    training, is_top = weeks(), TRUTH.rank(descending=True).over("now") <= 20
    model = trial(training, pl.when(is_top).then(-1.9).otherwise(TRUTH))
    rival = trial(training, TRUTH.clip(lower_bound=-2.5), "prior")
    assert model.quality()["auc"] > rival.quality()["auc"]
    assert judge(model, {"prior": rival}).instead == "prior"


def test_a_top_that_trailed_all_year_is_rejected_although_the_last_weeks_cannot_show_it():
    training, place = weeks(), TRUTH.rank(descending=True).over("now")
    model = trial(training, pl.when(place <= 30, place % 3 > 0).then(-2.3).otherwise(TRUTH))
    rival = trial(training, TRUTH.clip(lower_bound=-2), "prior")
    assert lead_over(model.held_out, rival.held_out).is_win  # by its AUC
    assert "over the past year" in judge(model, {"prior": rival}).text


def test_the_stand_in_is_the_first_rival_that_no_other_beats():
    training = weeks()
    scores = {"prior": TRUTH + 3 * pl.col("noise"), "decayed-count": TRUTH, "count": TRUTH}
    rivals = {name: trial(training, score, name) for name, score in scores.items()}
    assert judge(trial(training, -TRUTH), rivals).instead == "decayed-count"


def test_a_near_tie_leaves_whichever_serves_in_place():
    training = weeks()
    model, rivals = trial(training, TRUTH + 0.3 * pl.col("noise")), {"prior": trial(training, TRUTH, "prior")}
    assert judge(model, rivals).instead is None
    assert judge(model, rivals, standing_in="prior").instead == "prior"
    assert judge(trial(training, TRUTH), rivals, standing_in="prior").instead is None


def test_an_equal_model_is_seldom_rejected():
    verdicts = []
    for training in (weeks(seed, hosts=200) for seed in range(12)):
        rival = trial(training, TRUTH - 0.5 * pl.col("noise"), "logistic")
        verdicts.append(judge(trial(training, BLURRED), {"logistic": rival}).instead)
    assert verdicts.count(None) >= 11


def test_odds_that_are_far_off_are_mended_and_odds_that_drift_are_rejected():
    training = weeks()
    rows, rivals = training.held_out, {"prior": trial(training, TRUTH, "prior")}
    scores = rows["truth"].to_numpy() - 4
    expected = calibrate("mlp", scores, rows, SETTINGS).probability(scores).sum()
    assert expected == pytest.approx(rows["failed"].sum(), rel=0.05)
    assert judge(trial(training, TRUTH - 4), rivals).instead is None
    assert "it expected" in judge(trial(training, TRUTH - 0.5 * (WEEK - 20)), rivals).text


def test_a_few_failures_too_many_hardly_move_sound_odds():
    rows = weeks(hosts=30).held_out.with_columns(failed=pl.col("host") < 2)
    scores = np.full(rows.height, -3.4)
    assert rows["failed"].sum() > 2 * expit(scores).sum()
    assert calibrate("default", scores, rows, SETTINGS).probability(scores).sum() < 1.35 * expit(scores).sum()


def test_no_figure_of_calibration_has_seen_its_own_outcomes():
    training = weeks()
    wave = training.held_out.with_columns(failed=pl.col("failed") | ((WEEK == 25) & (pl.col("host") < 100)))
    calm, struck = (
        trial(replace(training, held_out=rows), TRUTH, "count").quality() for rows in (training.held_out, wave)
    )
    assert struck["expected"] == pytest.approx(calm["expected"])
    assert struck["observed"] > calm["observed"] + 80
