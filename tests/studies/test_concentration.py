from dataclasses import replace

import pytest
from scipy.stats import chisquare

from hearank.core.errors import NotEnoughDataError
from hearank.settings.ranking import TrainingSettings
from hearank.studies import concentration
from hearank.studies.question import Question
from tests.support.fleets import day, failure, history_of, interval, simulated, simulated_history

ALIKE = {"host_variance": 0, "lot_variance": 0, "rack_variance": 0, "burst": 0}


def study(history, settings=None, **options):
    return concentration.study(Question(history, settings or TrainingSettings(), **options))


def history_with(counts):
    failures = [failure(f"h{host}", 1 + 2 * n) for host, count in enumerate(counts) for n in range(count)]
    return history_of([interval(f"h{host}") for host in range(len(counts))], failures)


def test_the_figures_match_a_worked_example_and_scipy():
    counts = [17, 14, 12, 11, 10, 10, 9, 7, 6, 4]
    whole, expected = study(history_with(counts)).tables[0].rows[-1], chisquare(counts)
    assert (whole["hosts"], whole["failures"], whole["top_share"]) == (10, 100, 0.17)
    assert whole["chi_squared"] == pytest.approx(expected.statistic)
    assert whole["p"] == pytest.approx(expected.pvalue, abs=0.05)


def test_fragile_hosts_are_found():
    found = study(simulated_history(simulated(hosts=300, days=300, daily_rate=0.006)))
    assert "failures do concentrate" in found.finding
    assert [row["period"] for row in found.tables[0].rows] == ["2024 Q1", "2024 Q2", "2024 Q3", "all"]
    assert all(row["top_share"] > row["if_alike"].high for table in found.tables for row in table.rows)


def test_hosts_that_differ_only_in_their_time_in_service_are_alike():
    fleets = (simulated(hosts=300, days=80, daily_rate=0.02, joining=0.6, seed=seed, **ALIKE) for seed in range(10))
    findings = [study(simulated_history(fleet)).finding for fleet in fleets]
    assert sum("can't be told from chance" in finding for finding in findings) >= 8


def test_failures_that_end_their_hosts_service_are_not_concentration():
    service_intervals = [interval(f"h{host}", until=1 + host if host < 12 else None) for host in range(1000)]
    found = study(
        history_of(service_intervals, [failure(f"h{host}", 1 + host) for host in range(1, 12)] + [failure("h99", 80)])
    )
    assert found.tables[0].rows[-1]["p"] == 1


def test_a_quarter_without_failures_is_left_out():
    failures = [failure(f"h{host}", when + host) for host in range(10) for when in (1, 230)]
    found = study(history_of([interval(f"h{host}") for host in range(10)], failures))
    assert [row["period"] for row in found.tables[0].rows] == ["2024 Q1", "2024 Q3", "all"]


def test_too_little_is_refused():
    history = history_with([6, 6, 0])
    with pytest.raises(NotEnoughDataError, match="under 10 failures"):
        study(history, start=day(6))
    with pytest.raises(NotEnoughDataError, match="under 10 failures"):
        study(history, start=day(600))
    with pytest.raises(NotEnoughDataError, match=r"training.target \(gsp\)"):
        study(history, TrainingSettings(target=["gsp"]))
    with pytest.raises(NotEnoughDataError, match="import hosts"):
        study(replace(history, has_inventory=False))
