import itertools

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.metrics import brier_score_loss, ndcg_score, roc_auc_score

from hearank.domain.capture import CaptureCurve
from hearank.evaluation.calibration import calibration_by_decile, calibration_summary
from hearank.evaluation.gate import lead_over
from hearank.evaluation.metrics import summarise

rankings = st.lists(st.tuples(st.integers(0, 6), st.booleans(), st.integers(1, 4)), min_size=2, max_size=60)


def columns(rows):
    score, failed, weight = map(np.array, zip(*rows, strict=True))
    assume(0 < failed.sum() < len(failed))
    return score.astype(float), failed, weight


@given(rankings)
def test_auc_and_ndcg_match_scikit_learn_with_ties(rows):
    score, failed, _ = columns(rows)
    curve = CaptureCurve.of(score, failed)
    assert curve.auc() == pytest.approx(roc_auc_score(failed, score))
    for depth in (5, 10, 20):
        assert curve.ndcg(depth) == pytest.approx(ndcg_score([failed], [score], k=depth))


@given(rankings)
def test_a_weight_is_as_good_as_repeating_the_row(rows):
    score, failed, weight = columns(rows)
    weighted, repeated = (
        CaptureCurve.of(score, failed, weight),
        CaptureCurve.of(score.repeat(weight), failed.repeat(weight)),
    )
    assert (weighted.auc(), weighted.ndcg(5), weighted.hits(20)) == pytest.approx(
        (repeated.auc(), repeated.ndcg(5), repeated.hits(20))
    )


def test_hits_are_the_mean_over_all_orders_of_ties():
    score, failed = np.array([3.0, 1, 1, 1, 1, 0]), np.array([False, True, False, False, True, True])
    found = [
        failed[sorted(order, key=lambda host: -score[host])[:2]].sum() for order in itertools.permutations(range(6))
    ]
    assert CaptureCurve.of(score, failed).hits(20) == pytest.approx(np.mean(found))


def test_hit_rates_pool_failures_and_dates_without_any_are_skipped():
    outcomes = {1: [True, False, False, False], 2: [False, True, True, True], 3: [False] * 4}
    rows = pl.DataFrame(
        [
            {"as_of": date, "score": -float(place), "failed": failed}
            for date, all_ in outcomes.items()
            for place, failed in enumerate(all_)
        ]
    )
    figures = summarise(rows)
    assert (figures["auc"], figures["hit@5%"]) == (0.5, 0.25)
    assert summarise(rows.filter(as_of=3)) == {}


def test_calibration_figures():
    random = np.random.default_rng(0)
    risk = random.random(1000)
    failed = random.random(1000) < risk
    rows = pl.DataFrame({"as_of": 1, "probability": risk, "failed": failed})
    top = np.argsort(-risk)[:50]
    assert calibration_summary(rows) == pytest.approx(
        {
            "brier": brier_score_loss(failed, risk),
            "expected": risk.sum(),
            "observed": failed.sum(),
            "expected_top": risk[top].sum(),
            "observed_top": failed[top].sum(),
        }
    )
    deciles = calibration_by_decile(rows)
    assert deciles["rows"].to_list() == [100] * 10
    assert deciles["predicted"].to_list() == pytest.approx(np.sort(risk).reshape(10, 100).mean(axis=1))


def test_a_lead_is_the_difference_in_auc_and_repeated_rows_add_no_certainty():
    random = np.random.default_rng(0)
    failed = random.random(500) < 0.1
    good, poor = (
        pl.DataFrame(
            {"as_of": 1, "host": range(500), "failed": failed, "weight": 1.0, "score": random.normal(failed * skill)}
        )
        for skill in (2, 0.2)
    )
    lead = lead_over(good, poor)
    assert lead.auc == pytest.approx(roc_auc_score(failed, good["score"]) - roc_auc_score(failed, poor["score"]))
    assert lead.is_win
    assert lead_over(poor, good).is_loss
    twice = (pl.concat([rows, rows.with_columns(pl.col("as_of") + 1)]) for rows in (good, poor))
    assert lead_over(*twice).error == pytest.approx(lead.error)
