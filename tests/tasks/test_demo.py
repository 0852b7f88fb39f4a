import pytest

from hearank.store.evidence import read_service_intervals
from hearank.store.journal import mark_simulated
from tests.support.fleets import fill, interval


@pytest.mark.parametrize("was_a_demo", [False, True])
def test_it_never_replaces_a_store_with_a_users_data(hearank, store, was_a_demo):
    if was_a_demo:
        mark_simulated(store)
    fill(store, [interval("real")])
    assert "left alone" in hearank("demo", "--out", store.path, status=1).stderr
    assert read_service_intervals(store)["host"].to_list() == ["real"]
