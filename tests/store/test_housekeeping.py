import os

import pytest

from hearank.core.times import DAY, format_time
from hearank.simulation.fleet import Scenario, simulate
from hearank.store import evidence, lists, models
from tests.support.prometheus import START


@pytest.fixture
def run(store, hearank, tmp_path):
    fleet = simulate(Scenario(hosts=20, days=60, daily_rate=0.02), START)
    evidence.add_import(
        store, "simulation", events=fleet.events, service_intervals=fleet.service_intervals, simulated=True
    )

    def on_day(day, settings=""):
        quick = 'training = {ranker = "count", retrain_after = "2d"}\nreport.after_run = false'
        (tmp_path / "hearank.toml").write_text(f"{quick}\n{settings}")
        hearank("run", "--config", tmp_path / "hearank.toml", "--as-of", format_time(START + day * DAY))

    return on_day


def days(times):
    return sorted((time - START).days for time in times)


def test_a_job_clears_what_killed_ones_left_and_nothing_else(store, run):
    run(0)
    (whole,) = store.path.glob("models/*")
    kept = {*store.path.rglob("*"), store.path / "models/my-notes"}
    (store.path / "models/my-notes").mkdir()
    (half_written := store.path / "models/20250101-default-0123abcd").mkdir()
    for folder in (whole, half_written, store.path / "lists", store.path / "published"):
        (folder / ".hearank-0123.partial").touch()
        os.utime(folder / ".hearank-0123.partial", (0, 0))
    run(0)
    assert set(store.path.rglob("*")) == kept


def test_old_lists_go_on_request_with_the_models_that_only_they_used(store, run):
    for day in (0, 2, 4, 5):
        run(day)
    assert days(lists.list_times(store)) == [0, 2, 4, 5]
    models.pin_model(store, models.list_models(store)[-1].id)
    run(6, 'retention.lists = "1d"')
    assert days(lists.list_times(store)) == [5, 6]
    assert days(info.as_of for info in models.list_models(store)) == [0, 4]  # one is pinned, and day 5 used the other
    assert {path.stem for path in store.path.glob("published/*")} == {"2025-03-08", "2025-03-09", "latest", "actions"}
