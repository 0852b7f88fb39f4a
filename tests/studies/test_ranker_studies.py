"""Each study that trains rankers, on a simulated fleet in which the answer is known."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from hearank.core.errors import InputError, NotEnoughDataError
from hearank.evaluation.intervals import Estimate
from hearank.evaluation.metrics import summarise
from hearank.evaluation.walk_forward import Variant, walk_forward
from hearank.rankers.logistic import Logistic
from hearank.settings.ranking import TrainingSettings
from hearank.studies import ablation, cold_start, horizon, losses, retraining
from hearank.studies.chance import sure_side
from hearank.studies.question import Question
from hearank.studies.scoreboard import TOO_FEW_DATES, try_variants
from hearank.studies.trials import Plan
from tests.support.fleets import day, failure, history_of, interval, simulated, simulated_history

ALIKE = {"host_variance": 0, "lot_variance": 0, "rack_variance": 0, "burst": 0}
BURSTS = ALIKE | {"burst": 0.7, "burst_days": 2, "replaced": 0, "repair_hours": 1, "daily_rate": 0.004}
LOTS = ALIKE | {"lot_variance": 2}
SETTINGS = TrainingSettings(max_negatives=2000)


def question(scenario, ranker="logistic", **options):
    fleet = simulated(**{"hosts": 300, "days": 300, "daily_rate": 0.01, "joining": 0} | scenario)
    defaults = {"start": day(120), "step_days": 5, "retrain_days": 400, "ranker": ranker}
    return Question(simulated_history(fleet), SETTINGS, **defaults | options)


def test_a_variant_scores_as_in_a_backtest_of_its_own(monkeypatch):
    asked = question(LOTS, step_days=20, retrain_days=100)
    plan, omitted = Plan.of(asked), ["metadata", "cohorts"]
    variants = [Variant("all", "default"), Variant("some", "logistic", without=omitted)]
    board = try_variants(asked, plan, variants)
    monkeypatch.setattr(Logistic, "groups", tuple(group for group in Logistic.groups if group not in omitted))
    alone = summarise(walk_forward(asked.history, plan.settings, plan.dates, ["logistic"], 100))
    assert {metric: board.figure("some", metric).value for metric in alone} == pytest.approx(alone)


def test_ablation_names_the_group_that_holds_the_signal():
    found = ablation.study(question(LOTS, "default"))
    assert found.finding.startswith("Without cohorts the list loses")
    assert found.tables[0].rows[-1]["features"] == "counting"


def test_ablation_finds_nothing_where_hosts_are_alike():
    assert ablation.study(question(ALIKE)).finding.startswith("No group of features stands out")


def test_short_bursts_call_for_a_short_horizon():
    found = horizon.study(question(BURSTS | {"hosts": 600}, "decayed-count", step_days=3))
    assert "set training.horizon_days = 3" in found.finding
    assert found.tables[0].frame()["lift"].is_sorted(descending=True)


def test_no_horizon_has_lift_where_hosts_are_alike():
    found = horizon.study(question(ALIKE, "count"))
    assert found.finding.startswith("At no horizon")
    assert found.tables[0].frame()["lift"].to_list() == pytest.approx([1] * 4, abs=0.5)


def test_each_loss_trains_a_network_of_its_own():
    found = losses.study(question(LOTS | {"hosts": 100, "days": 240}, None, start=day(180)))
    quality = found.tables[0].frame()
    assert quality["loss"].to_list() == ["pointwise", "pairwise", "listnet", "counting"]
    assert quality["auc"].n_unique() == 4
    assert quality["auc"].min() > 0.55


def test_a_first_failure_lifts_a_new_host_where_failures_come_in_bursts():
    found = cold_start.study(question(BURSTS | {"joining": 0.4}, "default"))
    stages = {row["stage"]: row for row in found.tables[0].rows}
    new, failed = stages["new, never failed"], stages["first failure this week"]
    assert failed["place"] < 0.1 < 0.3 < new["place"]
    assert failed["against_fleet"].low > 2
    assert found.finding.endswith(f"fails {failed['against_fleet'].value:.1f} times as often as the fleet.")


def test_cold_start_says_when_no_host_is_new_and_a_failure_means_nothing():
    finding = cold_start.study(question(ALIKE | {"replaced": 0}, "count")).finding
    assert finding.startswith("No host was new")
    assert finding.endswith("can't be told from chance.")


@pytest.mark.parametrize(("turns", "advice"), [(False, "no cause for alarm"), (True, "so retrain at least every")])
def test_a_model_goes_stale_only_if_the_fleet_changes(turns, advice):
    # Two categories of failure, of which only one recurs. If the fleet turns, they swap roles on day 300.
    random, failures = np.random.default_rng(0), []
    for when in range(450):
        recurring, harmless = ("gsp", "dbe") if turns and when >= 300 else ("dbe", "gsp")
        for host in random.choice(400, 2):
            failures += [failure(f"h{host}", when + later, category=recurring) for later in (0.5, 5.5, 10.5)]
        failures += [failure(f"h{host}", when + 0.2, category=harmless) for host in random.choice(400, 6)]
    history = history_of([interval(f"h{host}") for host in range(400)], failures)
    settings = SETTINGS.model_copy(update={"history_days": 50})
    found = retraining.study(Question(history, settings, day(350), day(430), 4, 41, "lightgbm"))
    assert advice in found.finding
    assert found.tables[0].rows[1]["model"] == "41 to 81 days old"


def test_too_few_dates_give_figures_but_no_conclusion():
    found = ablation.study(question(LOTS | {"hosts": 100}, start=day(270)))
    assert found.finding == TOO_FEW_DATES
    assert found.tables[0].frame().select(pl.col("auc_low").is_null().all() & (pl.max("auc") > 0.5)).item()


def test_too_few_failures_and_rankers_with_nothing_to_vary_are_refused():
    asked = question(ALIKE | {"hosts": 10, "daily_rate": 0.005})
    with pytest.raises(NotEnoughDataError, match="under 20 failures to learn from"):
        ablation.study(asked)
    with pytest.raises(NotEnoughDataError, match="Lower --retrain-days"):
        retraining.study(question(ALIKE | {"hosts": 50}, step_days=60))
    with pytest.raises(InputError, match="learns nothing"):
        retraining.study(replace(asked, ranker="count"))
    with pytest.raises(InputError, match="Only a network"):
        losses.study(asked)


def test_one_of_many_comparisons_must_clear_a_higher_bar():
    narrowly = Estimate(0.11, 0.01, 0.21)
    assert (sure_side(narrowly, 0), sure_side(narrowly, 0, among=10), sure_side(narrowly, 0.3)) == (1, 0, -1)
    assert sure_side(narrowly, 0, negligible=0.2) == sure_side(Estimate(0.9), 0) == 0
