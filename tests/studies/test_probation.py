import pytest

from hearank.core.errors import NotEnoughDataError
from hearank.settings.ranking import ProbationSettings, TrainingSettings
from hearank.studies import probation
from hearank.studies.question import Question
from tests.support.fleets import day, failure, history_of, interval, simulated, simulated_history


def study(history, end, ranker="prior", **rule):
    settings = TrainingSettings(ranker=ranker)
    return probation.study(Question(history.until(day(end)), settings, probation=ProbationSettings(**rule)))


def test_the_figures_match_a_worked_example():
    # Each of 20 hosts is down for a day, relapses 2 hours after it is back, and is then down for a day again.
    failures = [failure(f"h{n}", 4 * n + late, 4 * n + late + 1) for n in range(20) for late in (0, 1 + 2 / 24)]
    history = history_of([interval(f"h{n}") for n in range(100)], failures)
    rows = {row["probation"]: row for row in study(history, 80, at_least="6h", at_most="6h").tables[0].rows}
    assert [rows[name]["failures_covered"].value for name in ("1 h", "6 h", "30 days")] == [0, 0.5, 0.5]
    up_hours = (100 * 80 - 40) * 24
    assert rows["1 h"]["capacity_held"] == pytest.approx(40 / up_hours, rel=1e-3)
    assert rows["6 h"]["capacity_held"] == pytest.approx(20 * (2 + 6) / up_hours, rel=1e-3)
    assert rows["as configured"] == rows["6 h"] | {"probation": "as configured"}


def test_it_finds_bursts_and_claims_none_where_there_are_none():
    alike = {"hosts": 200, "days": 200, "daily_rate": 0.01, "host_variance": 0, "lot_variance": 0, "rack_variance": 0}
    bursty, even = (study(simulated_history(simulated(burst=burst, **alike)), 200) for burst in (0.4, 0))
    assert bursty.tables[0].rows[-1]["lift"] > 2
    assert bursty.finding.startswith("As configured")
    assert "may buy nothing" in even.finding


def test_too_few_failures_are_refused():
    with pytest.raises(NotEnoughDataError, match="too few"):
        study(history_of([interval("a")], [failure("a", 1)]), 10)
