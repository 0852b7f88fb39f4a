import pytest

from hearank.advice.reliability import measure_fleet
from hearank.core.errors import NotEnoughDataError
from hearank.history.loading import load_history
from hearank.settings import Settings
from tests.support.outages import day, record_fleet

DAY = 86_400


def measure(store, as_of):
    return measure_fleet(load_history(store, Settings(), day(as_of)), Settings())


def test_time_under_repair_is_not_running_time_and_later_repairs_are_unknown(store):
    record_fleet(store, "abc", [("a", 1, 2), ("a", 4, 7), ("b", 8, 30), ("c", 11, 12)])
    measured = measure(store, 10)
    assert (measured.failures, measured.gpus_per_host) == (3, 8)
    assert measured.host_rate * DAY == pytest.approx(3 / (30 - 1 - 3 - 2))
    assert measured.mean_repair() == 2 * DAY


def test_only_recent_history_counts(store):
    record_fleet(store, "ab", [("a", 1, 2), ("b", 150, 150)])
    measured = measure(store, 200)
    assert measured.host_rate * DAY == pytest.approx(1 / 180)
    with pytest.raises(NotEnoughDataError, match="no repair times"):
        measured.mean_repair()
    with pytest.raises(NotEnoughDataError, match="no failures in the 90 days before"):
        measure(store, 300)


def test_hosts_known_only_by_their_failures_give_no_rate(store):
    record_fleet(store, "", [("a", 1, 2)])
    with pytest.raises(NotEnoughDataError, match="only hosts that failed"):
        measure(store, 10)
