from datetime import UTC, datetime

import polars as pl
import pytest

from hearank import Workspace
from hearank.simulation.showcase import simulate_showcase
from hearank.store.evidence import read_service_intervals
from hearank.store.journal import mark_simulated
from hearank.tasks.demo import fill_with_showcase
from tests.support.clock import set_clock
from tests.support.fleets import fill, interval


@pytest.mark.parametrize("was_a_demo", [False, True])
def test_it_never_replaces_a_store_with_a_users_data(hearank, store, was_a_demo):
    if was_a_demo:
        mark_simulated(store)
    fill(store, [interval("real")])
    assert "left alone" in hearank("demo", "--out", store.path, status=1).stderr
    assert read_service_intervals(store)["host"].to_list() == ["real"]


LEAP_DAY = datetime(2028, 2, 29, tzinfo=UTC)


def test_only_its_dates_depend_on_the_day():
    other = datetime(2031, 11, 2, tzinfo=UTC)
    fleet, later = vars(simulate_showcase(LEAP_DAY)), vars(simulate_showcase(other))
    for name, frame in fleet.items():
        assert frame.with_columns(pl.selectors.datetime() + (other - LEAP_DAY)).equals(later[name]), name


def test_what_is_planted_is_found_from_the_evidence(store, monkeypatch):
    set_clock(monkeypatch, LEAP_DAY.replace(hour=23))
    fill_with_showcase(store, LEAP_DAY)
    fleet = Workspace(store.path)
    assert fleet.incidents().filter(pl.col("end").is_null())["host"].to_list() == ["gpu-0042"]
    assert fleet.slow().select("host", "slot").rows() == [("gpu-0030", "5")]
    assert fleet.gpus(host="gpu-0042")["serial"][0] == "1650000004203"
    assert (job := fleet.job(48113)).simulated
    assert job.exclude == ["gpu-0200"]
    assert [group["value"] for group in fleet.compare("lot").groups if group["verdict"] == "worse"] == ["lot-02"]
