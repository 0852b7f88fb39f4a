"""The learned baselines at their full strength, since a weak one would flatter the default."""

import numpy as np
import polars as pl
import pytest

from hearank.features.index import Index
from hearank.features.labels import add_labels
from hearank.features.table import add_features
from hearank.model.fitting import TrainingSet, fit_model, groups_for
from hearank.model.learning.matching import draw_matched
from hearank.model.learning.tuning import clearly_best, mean_auc
from hearank.rankers.cox import Cox
from hearank.rankers.logistic import Logistic
from hearank.rankers.mlp import PaperNetwork
from hearank.settings.ranking import TrainingSettings
from tests.support.fleets import day, simulated, simulated_history

SETTINGS = TrainingSettings()


def labelled(chance, **features):
    """Rows of hosts that fail by `chance`, which has a line for every third day and a column for every host."""
    date, host = np.indices(chance.shape).reshape(2, -1)
    failed = np.random.default_rng(0).random(chance.size) < chance.ravel()
    columns = {name: np.broadcast_to(values, chance.shape).ravel() for name, values in features.items()}
    rows = pl.DataFrame({"now": date * 3 * 86_400, "host": host, "failed": failed, **columns})
    return rows.with_columns(pl.col(pl.String).cast(pl.Categorical), weight=1.0, odds_offset=0.0)


@pytest.mark.parametrize("seed", [2, pytest.param(3, marks=pytest.mark.long)])
def test_on_sixty_hosts_they_beat_chance(seed):
    history = simulated_history(simulated(hosts=60, days=700, seed=seed, host_variance=2))
    training = TrainingSet.build(history.until(day(300)), SETTINGS, groups_for(["mlp", "logistic"], SETTINGS))
    fleet = Index.of(history)
    queries = add_labels(fleet, fleet.queries([day(number) for number in range(300, 690, 7)]), 7)
    later = add_features(fleet, queries, training.spec).with_columns(weight=1.0)
    for name in ("mlp", "logistic"):
        model = fit_model(name, training, SETTINGS)
        assert model.name == name
        assert mean_auc(later, model.score(later)) > 0.65


def test_the_network_follows_a_lot_that_turned_bad_in_the_newest_fifth_of_failures():
    lot, chance = np.arange(200) % 5, np.full((200, 200), 0.005)
    chance[:165, lot == 0] = chance[165:, lot == 1] = 0.05
    rows = labelled(chance, **{"metadata.field.lot": lot.astype(str)})
    scores = PaperNetwork.fit(rows, SETTINGS).score(rows.head(5))
    assert scores[1] > scores[2:].max() + 0.7


def test_the_network_does_not_take_a_lasting_change_for_a_season():
    date, replaced = np.arange(60)[:, None], np.arange(200) % 2
    chance = np.where((date < 30) == replaced, 0.08, 0.01)
    features = {"calendar.year_cos": np.cos(date * np.pi / 60), "metadata.hardware_changes": 1.0 * replaced}
    rows = labelled(chance, **features)
    old, new = PaperNetwork.fit(rows, SETTINGS).score(rows.head(2))  # the first date's season comes round again
    assert new < old


def test_a_linear_ranker_does_not_blame_bad_months_on_what_grows_with_time():
    date, older = np.arange(100)[:, None], np.arange(300) % 2
    chance = np.where(date < 50, 0.02, 0.2) * np.where(older, 0.7, 1)
    rows = labelled(chance, **{"metadata.age_days": 100.0 + 3 * date + 30 * older})
    young, old = Logistic.fit(rows, SETTINGS).score(rows.head(2))
    assert young > old


def test_a_failure_never_makes_a_host_look_safer_to_a_linear_ranker():
    count = np.arange(300.0) % 2
    rows = labelled(np.tile(np.where(count, 0.02, 0.04), (20, 1)), **{"recurrence.count_7d": count})
    assert Logistic.fit(rows, SETTINGS).coefficients == [0]


def test_cox_converges_where_a_rare_feature_is_strong():
    rare = np.arange(4000) < 20
    rows = labelled(np.where(rare, 0.6, 0.01)[None]).with_columns(days=pl.when("failed").then(3.0).otherwise(7.0))
    numbers = 24.0 * rare[:, None]
    assert Cox.solve(numbers, rows, 100) == pytest.approx(Logistic.solve(numbers, rows, 100), rel=0.25)


def test_controls_share_their_failures_date_and_offsets_undo_both_samplings():
    rows = labelled(np.full((5, 400), 0.1)).sample(fraction=1, shuffle=True, seed=0)
    rows = rows.with_columns(weight=pl.when("failed").then(1.0).otherwise(10.0), odds_offset=np.log(10))
    drawn, offset = draw_matched(rows, (rows["now"] > 0).cast(pl.Float64).to_numpy(), 100, seed=0)
    dates, failed = rows["now"].to_numpy()[drawn], rows["failed"].to_numpy()[drawn]
    assert (failed == [True, False, False, False]).all()
    assert (dates == dates[:, :1]).all()
    assert dates.min() > 0
    assert offset == pytest.approx(np.log(1 / 3))


@pytest.mark.parametrize("chances", [(1, 0, 0), (0, 1, 0), (0, 0, 1)])
def test_a_date_on_which_every_host_failed_borrows_controls(chances):
    rows = labelled(np.repeat(chances, 4).reshape(3, 4))
    drawn, offset = draw_matched(rows, np.ones(rows.height), 10, seed=0)
    assert not rows["failed"].to_numpy()[drawn[:, 1:]].any()
    assert np.isfinite(offset).all()


@pytest.mark.parametrize(("hosts", "dates", "chosen"), [(30, 1, "other"), (3, 1, "usual"), (1, 30, "usual")])
def test_tuning_leaves_the_usual_choice_only_for_a_lead_on_many_hosts(hosts, dates, chosen):
    rows = labelled(np.tile(np.arange(100) < hosts, (dates, 1)))
    scores = {"usual": np.zeros(rows.height), "other": rows["failed"].cast(pl.Float64).to_numpy()}
    assert clearly_best(rows, scores) == chosen
