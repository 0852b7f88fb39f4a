"""The default ranker against fleets whose truth is known."""

import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import safetensors.torch
import torch
from scipy.optimize import approx_fprime
from scipy.stats import t as student_t

from hearank.evaluation.comparison import compare
from hearank.evaluation.metrics import summarise
from hearank.evaluation.walk_forward import walk_forward
from hearank.features.index import Index
from hearank.features.table import STANDARD_GROUPS, add_features
from hearank.model.fitting import TrainingSet, fit_model
from hearank.model.learning import rates
from hearank.model.learning.correction import MEMBERS, Member
from hearank.model.learning.networks import run
from hearank.model.learning.tuning import mean_auc
from hearank.rankers.corrected_rates import CorrectedRates
from hearank.settings.ranking import TrainingSettings
from tests.support.fleets import day, failure, fill_simulated, history_of, interval, simulated, simulated_history

SETTINGS = TrainingSettings(max_negatives=20_000)
PLAIN = {"rack_variance": 0, "burst": 0, "repair_hours": 0, "replaced": 0, "joining": 0, "signs": 0}
DATES = [day(number) for number in range(300, 494, 7)]


def backtest(fleet):
    return walk_forward(simulated_history(fleet), SETTINGS, DATES, ["default", "count"], retrain_days=1000)


def posterior_risk(fleet, at, shape=1.0):
    """Exact for gamma-Poisson hosts, and better informed than any ranker: it is told each lot's true rate."""
    counts = fleet.failures.filter(pl.col("start") < at).group_by("host").len()
    hosts = fleet.service_intervals.join(fleet.true_risk(at), on="host").join(counts, on="host", how="left")
    lot_rate = (-(1 - pl.col("risk")).log() / 7).mean().over("meta.lot")
    scale = lot_rate / (shape + lot_rate * (at - fleet.start).days)
    risk = 1 - (1 + 7 * scale) ** -(shape + pl.col("len").fill_null(0))
    return hosts.select("host", as_of=at, score=risk.cast(pl.Float64))


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.long)])
def test_it_comes_close_to_the_exact_posterior(seed):
    fleet = simulated(hosts=1500, days=500, seed=seed, **PLAIN)
    scores = backtest(fleet).filter(ranker="default")
    exact = pl.concat(posterior_risk(fleet, at) for at in DATES)
    best = summarise(scores.drop("score").join(exact, on=["host", "as_of"]))["auc"]
    assert best > 0.7
    assert (summarise(scores)["auc"] - 0.5) / (best - 0.5) >= 0.9
    assert scores["probability"].sum() == pytest.approx(scores["failed"].sum(), rel=0.15)


def test_it_comes_between_counting_and_the_truth_on_the_full_simulation():
    fleet = simulated(hosts=1500, days=500)
    scores = backtest(fleet)
    truth = pl.concat(
        fleet.true_risk(at).select("host", as_of=at, score=pl.col("risk").cast(pl.Float64)) for at in DATES
    )
    best = summarise(scores.filter(ranker="count").drop("score").join(truth, on=["host", "as_of"]))["auc"]
    result = compare(scores, 7)["default"]
    assert result.differences["auc"].low > 0
    assert result.metrics["auc"].value < best


def test_with_no_signal_it_claims_none():
    scores = backtest(simulated(hosts=1500, days=500, host_variance=0, lot_variance=0, **PLAIN))
    assert "no better than chance" in compare(scores, 7)["default"].verdict()
    risk = scores.filter(ranker="default")["probability"]
    assert risk.quantile(0.975) < 1.35 * risk.mean()


def test_the_network_learns_what_the_rates_cannot_and_otherwise_stays_out():
    history = simulated_history(simulated(hosts=500, days=400, host_variance=0, lot_variance=0, **PLAIN))
    rows = TrainingSet.build(history.until(day(400)), SETTINGS, STANDARD_GROUPS).learn
    noise = CorrectedRates.fit(rows, SETTINGS)
    assert np.abs(noise.score(rows) - noise.rates.score(rows)).max() < 0.1

    # The rates have no term for the number of GPUs.
    random = np.random.default_rng(0)
    gpus = random.choice([4.0, 16.0], rows.height)
    planted = rows.with_columns(
        pl.Series("metadata.gpus", gpus), failed=random.random(rows.height) < gpus / 200, weight=1.0, odds_offset=0.0
    )
    fitted = CorrectedRates.fit(planted, SETTINGS)
    assert mean_auc(planted, fitted.score(planted)) > mean_auc(planted, fitted.rates.score(planted)) + 0.1

    members = torch.nn.ModuleDict(
        {"members": torch.nn.ModuleList(Member(fitted.encoder.width) for _ in range(MEMBERS))}
    )
    members.load_state_dict(safetensors.torch.load(fitted.dump()["network.safetensors"]))
    by_torch = np.mean([run(member, fitted.encoder, planted) for member in members["members"]], axis=0)
    assert fitted.score(planted) - fitted.rates.score(planted) == pytest.approx(by_torch, abs=1e-8)


def test_ranking_and_explaining_with_it_import_neither_torch_nor_lightgbm(store, hearank):
    fill_simulated(store, hosts=100, days=100, daily_rate=0.02)
    assert "-default-" in hearank("train", "--as-of", day(100).date()).stdout
    script = f"""
import sys, hearank
fleet = hearank.Workspace({str(store.path)!r})
print(fleet.explain(fleet.rank("{day(100).date()}").hosts["host"][0]).model, {{"torch", "lightgbm"}} & set(sys.modules))
"""
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert re.fullmatch(r"[0-9]+-default-\w+ set\(\)\n", said)


def test_a_new_host_starts_at_its_cohorts_risk_and_climbs_after_a_failure():
    service_intervals = [interval(f"h{number}", lot="bad" if number < 50 else "good") for number in range(200)]
    service_intervals += [
        interval("new-bad", 199, lot="bad"),
        interval("new-good", 199, lot="good"),
        interval("new-lot", 199, lot="new"),
    ]
    random = np.random.default_rng(0)
    failing = [*random.integers(0, 50, 80), *random.integers(50, 200, 15)]
    failures = [failure(f"h{number}", random.uniform(0, 200)) for number in failing]
    history = history_of(service_intervals, [*failures, failure("new-good", 200.5)])
    model, fleet = (
        fit_model("default", TrainingSet.build(history.until(day(200)), SETTINGS, STANDARD_GROUPS), SETTINGS),
        Index.of(history),
    )
    before, after = (
        dict(
            model.predict(add_features(fleet, fleet.queries([day(at)]), model.spec))
            .select("host", "probability")
            .rows()
        )
        for at in (200, 201)
    )
    assert before["new-bad"] > before["new-lot"] > before["new-good"]
    assert before["new-good"] == pytest.approx(before["h199"], rel=0.3)
    assert after["new-good"] > 3 * before["new-good"]


def test_the_fit_stops_where_the_posterior_is_flat():
    random = np.random.default_rng(0)
    half_lives = np.array([0.25, 8])
    design = rates._Design(np.full(4000, -4.0), *(random.random((2, 4000)) for _ in range(3)), half_lives)
    failed, mean, deviation = random.random(4000) < 0.2, np.array([0, 0, -3, -3, 0, 0.0]), np.full(6, 0.7)
    days = np.where(failed, random.choice([0.1, 1, 5], 4000), 7)

    def loss(coefficients):
        """From the chance of lasting, as lists give it: a failure's density is that chance's slope."""

        def lasts(until):
            slow, fading = design.expected(coefficients, until)
            return np.exp(-slow - fading.sum(axis=0))

        densities = [(lasts(at - 1e-4) - lasts(at + 1e-4)) / 2e-4 for at in (0.1, 1, 5)]
        likelihood = np.select([days == 0.1, days == 1, days == 5], densities, lasts(7))
        return -np.log(likelihood).sum() - student_t.logpdf(coefficients, 4, mean, deviation).sum()

    misfit = rates._survival_loss(design, failed, days, np.ones(4000))
    found = rates._most_probable(misfit, mean, deviation, np.full(6, -np.inf))
    assert np.abs(approx_fprime(mean, loss, 1e-5)).max() > 10
    assert np.abs(approx_fprime(found, loss, 1e-5)).max() < 0.2
