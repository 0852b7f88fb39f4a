import csv
import io
import json

import pytest

from hearank.cli.commands.study import NAMES
from hearank.core.errors import InputError
from hearank.queries.studies import STUDIES, run_study
from hearank.settings import Settings
from hearank.store.journal import mark_simulated
from tests.support.fleets import fill_simulated


@pytest.fixture(autouse=True)
def _figures_installation_out_of_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def fleet(store):
    mark_simulated(store)
    return fill_simulated(store, hosts=80, days=150, daily_rate=0.025)


def test_help_describes_every_study(hearank):
    assert tuple(STUDIES) == NAMES
    text = hearank("study", "--help").stdout
    assert all(f"  {name}  " in text for name in NAMES)


def test_a_study_gives_tables_a_sentence_and_a_figure(hearank, fleet, tmp_path):
    lines = hearank("study", "concentration").stdout.splitlines()
    assert lines[0].startswith("SIMULATED DATA")
    assert any(line.startswith("2024 Q1") for line in lines)
    assert lines[-1].startswith("The top 10% of hosts hold")
    assert (tmp_path / "study-concentration.png").read_bytes().startswith(b"\x89PNG")


def test_json_and_csv_hold_the_same_figures(hearank, fleet, tmp_path):
    command = "study", "horizon", "--ranker", "count", "--step-days", 7, "--figure", "out/horizon.svg", "--format"
    document = json.loads(hearank(*command, "json").stdout)
    rows = list(csv.DictReader(io.StringIO(hearank(*command, "csv").stdout)))
    assert document["simulated"]
    assert [float(row["lift"]) for row in rows] == [row["lift"] for row in document["tables"]["Quality"]]
    assert float(rows[0]["lift_low"]) < float(rows[0]["lift"]) < float(rows[0]["lift_high"])
    assert "(simulated data)" in (tmp_path / "out/horizon.svg").read_text()


def test_dask_gives_the_local_result(hearank, fleet):
    distributed = pytest.importorskip("distributed")
    command = "study", "horizon", "--ranker", "count", "--step-days", 14, "--retrain-days", 99, "--format", "json"
    local = hearank(*command).stdout
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        assert hearank(*command, "--dask", cluster.scheduler_address).stdout == local
        assert cluster.scheduler.n_tasks == 4


@pytest.mark.parametrize("name", NAMES)
def test_an_empty_store_is_explained(hearank, store, name, tmp_path):
    expected = "needs telemetry" if name in ("predictability", "hybrid") else "import"
    assert expected in hearank("study", name, status=1).stderr.lower()
    assert not list(tmp_path.glob("*.png"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ablation", "--figure", "figure.doc"], "End its name in .png"),
        (["ablation", "--ranker", "defualt"], "Did you mean 'default'?"),
        (["concentration", "--ranker", "mlp"], "--ranker does not apply"),
        (["horizon", "--from", "2024-03-01", "--to", "2024-02-01"], "is after --to"),
        (["retraining", "--from", "2025-01-01"], "Choose --from and --to between"),
        (["hybrid"], "the store holds none"),
    ],
)
def test_bad_requests_are_explained(hearank, fleet, arguments, message):
    assert message in hearank("study", *arguments, status=1).stderr


def test_python_callers_get_the_same_checks(store):
    with pytest.raises(InputError, match="Did you mean 'cold-start'"):
        run_study(store, Settings(), "cold_start")
    with pytest.raises(InputError, match="must be 1 or more"):
        run_study(store, Settings(), "ablation", step_days=0)
