"""Files damaged on disk, and stores that this version must not touch."""

import json
import sqlite3
from contextlib import closing

import pytest

from hearank.store import FORMAT_VERSION
from tests.support.diagnostics import unwrapped
from tests.support.faults import fresh_copy, invoke
from tests.support.small_fleet import TODAY, YESTERDAY
from tests.support.trials import RUN

DAMAGE = {
    "emptied": lambda content: b"",
    "cut short": lambda content: content[: len(content) // 2],
    "zeroed within": lambda content: content[:4] + bytes(len(content) // 4) + content[4 + len(content) // 4 :],
}


@pytest.fixture(scope="module")
def two_nights(fleet, tmp_path_factory):
    path = fresh_copy(fleet.store, tmp_path_factory.mktemp("damage") / "store")
    for job in ("ingest --to {today}", "train --as-of {today}", "rank --as-of {today}"):
        assert invoke(path, *fleet.args(job)).exit_code == 0
    return path


@pytest.fixture
def damage(two_nights, tmp_path, hearank):
    """Damage the last file that matches, and check that `doctor` names it."""

    def do(pattern, how):
        path = max(fresh_copy(two_nights, tmp_path / "store").glob(pattern))
        path.write_bytes(DAMAGE[how](path.read_bytes()))
        findings = json.loads(hearank("doctor", "--as-of", TODAY, "--format", "json", status=1).stdout)
        assert any(str(path) in finding["message"] for finding in findings if finding["status"] == "error")
        return path

    return do


@pytest.mark.parametrize(("name", "how"), [("manifest.json", "cut short"), ("model.json", "zeroed within")])
def test_the_last_good_model_serves_until_the_nightly_job_replaces_a_damaged_one(damage, hearank, fleet, name, how):
    path = damage(f"models/*/{name}", how)
    ranked = hearank(*fleet.args("rank --as-of {today} --format json"))
    assert str(path) in ranked.stderr
    assert json.loads(ranked.stdout)["model"] == min(path.parents[1].iterdir()).name != path.parent.name
    hearank(*fleet.args(RUN))
    assert json.loads(hearank("top", "--as-of", TODAY, "--format", "json").stdout)["model"] == path.parent.name


@pytest.mark.parametrize("how", DAMAGE)
def test_the_list_before_a_damaged_one_is_shown_as_stale(damage, hearank, how):
    path = damage("lists/*", how)
    shown = hearank("top", "--as-of", TODAY, "--format", "json", status=3)
    assert str(path) in shown.stderr
    assert json.loads(shown.stdout)["as_of"] == YESTERDAY


@pytest.mark.parametrize("how", ["cut short", "zeroed within"])
@pytest.mark.parametrize("pattern", ["telemetry/*-05.parquet", "health/*"])
def test_damaged_telemetry_or_scores_cost_no_list(damage, fleet, tmp_path, pattern, how):
    path = damage(pattern, how)
    config = tmp_path / "hearank.toml"
    config.write_text('training = {ranker = "logistic", telemetry = true}\nreport.after_run = false')
    done = invoke(tmp_path / "store", "--config", config, "run", "--as-of", "2025-03-06T02:00")
    assert done.exit_code == 0, done.stderr
    assert str(path) in done.stderr


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_database_is_named_and_never_started_afresh(two_nights, tmp_path, hearank, fleet, how):
    path = fresh_copy(two_nights, tmp_path / "store") / "hearank.db"
    path.write_bytes(damaged := DAMAGE[how](path.read_bytes()))
    for args in (["doctor"], fleet.args(RUN), ["backup", tmp_path / "backup"]):
        assert str(path) in hearank(*args, status=1).output
    assert path.read_bytes() == damaged


def test_a_store_from_a_newer_version_is_refused_untouched(fleet, used, hearank, tmp_path):
    with closing(sqlite3.connect(used / "hearank.db")) as database:
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    (used / "models/20250101-default-0123abcd").mkdir()  # which this version would sweep away

    def everything():
        return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in used.rglob("*")}

    before = everything()
    jobs = ["run", "schedule", "ingest", "train", "rank", "top", "doctor", f"backup {tmp_path}/backup"]
    for line in [*jobs, "import hosts {folder}/hosts.csv"]:
        assert "Upgrade hearank" in unwrapped(hearank(*fleet.args(line), status=1))
    assert everything() == before
