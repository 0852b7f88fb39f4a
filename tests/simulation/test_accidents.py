"""The accidents of real operations, against the same simulated fleet without them."""

import json

import polars as pl
import pytest

from hearank.evaluation.metrics import summarise
from hearank.evaluation.walk_forward import walk_forward
from hearank.history.loading import load_history
from hearank.settings import Settings
from hearank.simulation.accidents import ACCIDENTS
from hearank.store import Store
from tests.support.fleets import day

DAYS = 365
DATES = [day(number) for number in range(182, DAYS - 7, 7)]


def imported(hearank, folder, *options):
    """A store with all that `simulate` wrote, each wrong table before the right one."""
    hearank("simulate", "--end", f"{day(DAYS):%F}", "--logs", "--out", folder, *options)
    for file in (*sorted(folder.glob("hosts*")), *sorted(folder.glob("failures*"))):
        hearank("--store", folder / "store", "import", file.stem.removesuffix("-wrong"), file)
    hearank("--store", folder / "store", "import", "log", folder / "kernel.log")
    return folder / "store"


def scores(store, ranker):
    history = load_history(Store.open(store), Settings(), day(DAYS))
    return walk_forward(history, Settings().training, DATES, [ranker], retrain_days=182)


def clean_and_messy(hearank, tmp_path, seed):
    clean = imported(hearank, tmp_path / "clean", "--seed", seed)
    return clean, imported(hearank, tmp_path / "messy", "--seed", seed, "--accidents", "all")


def check_auc(stores, ranker, seed):
    clean, messy = (scores(store, ranker) for store in stores)
    # Both are judged by what really happened. A host whose ticket is still open is shown as down, and has no rank.
    judged = clean.join(messy.select("as_of", "host", messy="score"), on=["as_of", "host"], how="left")
    both, unranked = judged.drop_nulls("messy"), judged["messy"].null_count() / judged.height
    without, with_them = (summarise(both.with_columns(score=scores))["auc"] for scores in ("score", "messy"))
    if_last = summarise(judged.with_columns(score=pl.col("messy").fill_null(-1e9)))["auc"] - summarise(clean)["auc"]
    print(f"{ranker} {seed}: {without:.4f}, {with_them - without:+.4f}; {unranked:.2%} down, if last {if_last:+.4f}")
    assert without > 0.6
    assert with_them == pytest.approx(without, abs=0.01)
    assert unranked < 0.005


def test_a_fleet_with_every_accident_ranks_as_well_as_without(hearank, tmp_path):
    check_auc(clean_and_messy(hearank, tmp_path, seed=0), "default", seed=0)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(1, 9))
def test_whatever_the_seed_and_the_ranker(hearank, tmp_path, seed):
    stores = clean_and_messy(hearank, tmp_path, seed)
    for ranker in ("default", "count"):
        check_auc(stores, ranker, seed)


@pytest.mark.parametrize("accident", ACCIDENTS)
def test_each_accident_shows_in_the_files_and_the_seed_decides_how(hearank, tmp_path, accident):
    def files(name, *options):
        hearank("simulate", "--days", 100, "--logs", "--out", tmp_path / name, *options)
        return {file.name: file.read_text() for file in (tmp_path / name).iterdir()}

    assert files("clean") != files("one", "--accidents", accident) == files("again", "--accidents", accident)


def test_mistakes_that_were_corrected_leave_no_trace(hearank, tmp_path):
    found = []
    for name, accidents in (("clean", ""), ("messy", "wrong-export,wrong-inventory,addresses")):
        store = imported(hearank, tmp_path / name, "--hosts", 60, "--accidents", accidents)
        service_intervals = load_history(Store.open(store), Settings()).service_intervals.filter(
            ~pl.col("host").str.starts_with("old-")
        )
        incidents = json.loads(hearank("--store", store, "incidents", "--format", "json").stdout)
        found.append((service_intervals.select(pl.exclude("^.*ip_address$")).rows(), incidents))
    assert len(found[0][1]) > 20
    assert found[0] == found[1]


def test_a_fleet_too_small_for_its_accidents_still_gets_its_files(hearank, tmp_path):
    store = imported(hearank, tmp_path, "--hosts", 1, "--days", 1, "--accidents", "all")
    assert load_history(Store.open(store), Settings()).simulated


def test_an_unknown_accident_is_refused(hearank, tmp_path):
    assert "flapping" in hearank("simulate", "--accidents", "flood", "--out", tmp_path, status=1).stderr
