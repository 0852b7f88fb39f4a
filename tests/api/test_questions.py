"""The questions that tests/test_one_answer.py does not compare, since they have no route."""

import json
import logging
import shutil
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest

from hearank import InputError, Workspace
from hearank.core import format_time
from hearank.core.results import as_document, as_records
from hearank.store import Store
from tests.support.busy_site import BAD_CARD, HOSTS, PLAIN, add_busy_site
from tests.support.track_record import TODAY, ago

SPARING = Path(__file__).parents[2] / "configs/sparing.toml"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    add_busy_site(store := Store.open(tmp_path_factory.mktemp("busy"), create=True))
    return store.path


@pytest.fixture
def fleet(path):
    return Workspace(path)


@pytest.fixture
def ask(hearank, path):
    return lambda *words: json.loads(hearank(*words, "--store", path, "--format", "json").stdout)


def test_the_stores_own_lists_are_the_commands(fleet, ask, hearank, path):
    fleet.train(ranker="prior")
    for words, rows in {
        "import list": fleet.imports(),
        "correct list": fleet.corrections(),
        "models": fleet.models(),
        "sync pins": fleet.pins(),
        "sync audit": fleet.audit(),
    }.items():
        assert rows.height, words
        assert as_records(rows) == ask(*words.split()), words
    assert as_records(fleet.uncounted()) == ask("incidents", "--uncounted")
    assert fleet.model().id == ask("models", "show")["id"]
    assert fleet.evidence(BAD_CARD) == hearank("evidence", BAD_CARD, "--out", "-", "--store", path).stdout
    assert [one.code for one in fleet.doctor()] == [one["code"] for one in ask("doctor")]
    assert HOSTS[0] in fleet.report()


def test_costs_are_the_commands(fleet, ask, tmp_path):
    estimate = fleet.impact_ettr(hosts=PLAIN[:4], restart="20m", work=timedelta(days=30), price=3)
    flags = "--hosts", ",".join(PLAIN[:4]), "--restart", "20m", "--work", "30d", "--price", 3
    assert as_document(estimate) == ask("impact", "ettr", *flags)
    assert (
        fleet.impact_tor(64, rates="measured").parts()
        == ask("impact", "tor", "--gpus", 64, "--rates", "measured")["time"]
    )
    steps = pl.DataFrame({"elapsed": [0, 100, 200, 300], "step": [0, 10, 5, 15]})
    steps.write_csv(file := tmp_path / "steps.csv")
    assert (account := fleet.impact_tor(steps=steps)).tor == ask("impact", "tor", "--steps", file)["tor"] == 0.5
    assert account.notes[0].endswith("Set it with `step_time=`.")
    schemes = fleet.impact_spare(20, group_gpus=512, failures_per_1000_node_days=5)
    said = ask("impact", "spare", "--groups", 20, "--group-gpus", 512, "--failures-per-1000-node-days", 5)
    assert schemes.to_pandas()["time_to_train"].tolist() == [one["time_to_train"] for one in said["schemes"]]
    strategies = fleet.impact_sparing(SPARING, rates="risks").to_pandas()
    said = ask("impact", "sparing", SPARING, "--rates", "risks")
    assert strategies["cett"].tolist() == [one["cett"] for one in said["strategies"]]


def test_replays_are_the_commands(fleet, ask, tmp_path):
    (backtest := fleet.backtest(ago(30), rankers="decayed-count")).write_scores(scores := tmp_path / "scores.parquet")
    assert backtest.to_pandas()["ranker"].tolist() == backtest.table["ranker"].to_list()
    replay = fleet.impact_replay(scores=scores, share=0.25, restart="1h").to_polars()
    said = ask("impact", "replay", "--scores", scores, "--share", 0.25, "--restart", "1h")
    assert as_records(replay) == said["placements"]
    queue = fleet.impact_queue(scores=scores, by="rack", draws=1, use=0.5).to_polars()
    said = ask("impact", "queue", "--scores", scores, "--by", "rack", "--draws", 1, "--use", 0.5)
    assert queue["gpu_hours_lost"].to_list() == [one["gpu_hours_lost"] for one in said["policies"]]


def test_every_result_but_text_has_a_table(path, tmp_path):
    fleet = Workspace(shutil.copytree(path, tmp_path / "copy"))
    (backtest := fleet.backtest(ago(30), rankers="decayed-count")).write_scores(scores := tmp_path / "scores.parquet")
    receipt = fleet.import_failures(pl.DataFrame({"host": PLAIN[:10], "start": [ago(day) for day in range(5, 15)]}))
    model = fleet.train(ranker="prior")
    results = [backtest, receipt, model, fleet.rank(), fleet.explain(BAD_CARD), fleet.explain(PLAIN[:2])]
    needs = {
        "compare": {"by": "rack"},
        "domains": {"by": "rack"},
        "explain": {"host": HOSTS[0]},
        "impact_ettr": {"gpus": 64},
        "impact_queue": {"scores": scores, "draws": 1, "use": 0.2},
        "impact_replay": {"scores": scores, "share": 0.25},
        "impact_spare": {"training": 20},
        "impact_sparing": {"path": SPARING},
        "impact_tor": {"gpus": 64},
        "job": {"hosts": PLAIN[:4], "at": ago(1)},
        "place": {"gpus": 16},
        "study": {"name": "concentration"},
    }
    texts, writing = ("evidence", "hostlist", "report"), ("import_", "ingest", "rank", "refresh", "run", "train")
    for name in dir(Workspace):
        if not name.startswith(("_", "backtest", *texts, *writing)):
            results.append(getattr(fleet, name)(**needs.get(name, {})))
    for result in results:
        assert len(result.to_pandas().columns), type(result)
    week = fleet.week()
    assert week.to_pandas()["failures"].tolist() == [one.failures for one in (week.week, *week.earlier)]
    assert model.to_pandas()["id"].tolist() == [model.id]


def test_hosts_and_conditions_may_be_given_either_way(fleet):
    hosts = [HOSTS[0], PLAIN[0]]
    for question in (fleet.incidents, fleet.uncounted, fleet.slow, fleet.gpus):
        assert question(host=pl.Series(hosts)).equals(question(host=",".join(hosts)))
    assert set(fleet.incidents(HOSTS[1:2])["host"]) == {HOSTS[1]}  # a name with spaces
    rack = fleet.top()["meta.rack"][0]
    for where in (f"rack={rack}", [f"rack={rack}"], {"rack": pl.Series([rack])}):
        assert fleet.top(100, where=where).equals(fleet.top(100, where={"rack": rack}))


def test_results_become_pandas_frames(fleet):
    assert fleet.top(count=3).to_pandas()["rank"].tolist() == [1, 2, 3]
    assert str(fleet.incidents().to_pandas()["start"].dt.tz) == "UTC"
    risks, actions, placed = fleet.risk_list(), fleet.actions(), fleet.place(16)
    assert risks.to_pandas()["host"].tolist() == risks.hosts["host"].to_list()
    assert actions.to_pandas()["id"].tolist() == [one.id for one in actions] != []
    assert str(actions.to_pandas()["evidence_at"].dt.tz) == "UTC"
    assert {"id", "action", "host"} <= set(type(actions)().to_pandas())
    assert placed.to_pandas()["host"].tolist() == placed.hosts
    comparison = fleet.compare("rack")
    assert comparison.to_pandas()["value"].tolist() == [group["value"] for group in comparison.groups]
    assert "probability" in fleet.job(hosts=PLAIN[:4], at=ago(1)).to_pandas()
    assert fleet.doctor().to_pandas()["code"][0] == "settings.ok"


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda fleet: fleet.slow("2099-01-01"), "Give an earlier `start=`."),
        (lambda fleet: fleet.compare("rack", service_level=0.9), "Give `lead_time=`, such as 6w."),
        (lambda fleet: fleet.impact_ettr(8, model="full"), 'such as `work="30d"`.'),
        (lambda fleet: fleet.impact_ettr(8, hosts="a"), "Give exactly one of `gpus=`, `hosts=`."),
        (lambda fleet: fleet.impact_ettr(8, restart="soon"), "`restart=`: 'soon' is not a duration."),
        (lambda fleet: fleet.measured_impact(pool="a"), "`pool=` cannot be used for jobs that really ran."),
        (lambda fleet: fleet.place(8, partition="a"), '`partition=` cannot be used without `free_from="slurm"`.'),
        (lambda fleet: fleet.incidents([]), "`host=` names no host."),
        (lambda fleet: fleet.top(where={"rack": 999}), "No host has rack '999'."),
        (lambda fleet: fleet.place(0), "`gpus=` must be from 1 to"),
        (lambda fleet: fleet.scorecard(lists="best"), "`lists=` must be auto or "),
        (lambda fleet: fleet.import_hosts(pl.DataFrame({"a": [1]})), '`columns={"host": "HEADING"}`'),
        (lambda fleet: fleet.import_hosts(pl.DataFrame({"host": ["a"]}), where="host=b c"), "`where='host=b c'`"),
        (lambda fleet: fleet.import_hosts("my --dry-run export.csv"), "my --dry-run export.csv"),
    ],
)
def test_errors_name_arguments(fleet, call, said):
    with pytest.raises(InputError) as raised:
        call(fleet)
    assert said in str(raised.value)


def test_a_mistyped_value_of_a_job_is_not_ignored(fleet):
    with pytest.raises(TypeError, match="restrat"):
        fleet.place(8, restrat="1h")


def test_warnings_name_arguments_but_the_published_list_keeps_its_flags(store, caplog):
    caplog.set_level(logging.INFO, "hearank")
    fleet = Workspace(store.path)
    fleet.import_hosts(pl.DataFrame({"host": ["a", "b"], "in_service_from": ago(400)}))
    fleet.import_failures(pl.DataFrame({"host": "a", "start": [ago(day) for day in range(200, 210)]}))
    fleet.train(ranker="prior")
    assert "`covers_until=`" in " ".join(fleet.rank().notes)
    assert "`covers_until=`" in " ".join((both := fleet.explain("a,b")).hosts[0].notes)
    assert both.to_pandas()["host"].tolist() == ["a", "b"]
    assert "`covers_until=`" in caplog.text
    assert "--covers-until" not in caplog.text
    assert "--covers-until" in (store.path / "published/latest.json").read_text()


def test_the_options_that_errors_advise_mend_them(store, tmp_path):
    fleet, file = Workspace(store.path), tmp_path / "failures.csv"
    file.write_text("host,start,detail\na,03/04/2025,отказ\n", encoding="cp1251")
    with pytest.raises(InputError, match='`date_order="day-first"`'):
        fleet.import_failures(file, encoding="cp1251")
    receipt = fleet.import_failures(file, encoding="cp1251", date_order="day-first")
    assert format_time(fleet.incidents()["start"].item()) == "2025-04-03T00:00:00Z"
    fleet.import_undo(receipt.import_id)
    assert fleet.imports().is_empty()

    file.write_text("Mar  4 10:00:00 kernel: NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.\n")
    assert fleet.import_log(file, host="a", year=2025).new_events == 1
    with pytest.raises(InputError, match="several hosts"):
        fleet.import_log([file], host="a[1-2]")
    file.write_text("NodeName|TimeStart|TimeEnd|State|User|Reason\nb|1740000000|1740003600|DOWN|root|GPU failure\n")
    assert fleet.import_slurm(file).new_events == 1
    scores = pl.DataFrame({"host": ["a"], "time": TODAY, "score": 0.5})
    assert fleet.import_health(scores, higher_is="healthier").new_scores == 1
