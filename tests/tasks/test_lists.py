"""`train`, `rank`, `top`, `explain` and `run`, through the command line."""

import csv
import json
import subprocess
import sys

import pytest

from tests.support.diagnostics import codes, unwrapped
from tests.support.fleets import day, failure, fill, fill_simulated, interval

AT = day(150).date()


def read_json(hearank, *args, **options):
    return json.loads(hearank(*args, "--format", "json", **options).stdout)


def everyone(hearank, at):
    hearank("train", "--as-of", at)
    hearank("rank", "--as-of", at)
    return read_json(hearank, "top", "--percent", 100, "--as-of", at)


@pytest.fixture
def fleet(store):
    fill(store, [interval("broken")], [failure("broken", 140, open=True)])
    return fill_simulated(store, hosts=101, days=170, daily_rate=0.01, joining=0, repair_hours=0)


@pytest.fixture
def first_list(hearank, store, fleet, once):
    return once("first list", store, lambda: everyone(hearank, AT))


def test_the_top_is_rounded_up_and_published_with_down_hosts_apart(hearank, store, first_list):
    top = read_json(hearank, "top", "--as-of", AT)
    assert [host["rank"] for host in top["hosts"]] == [1, 2, 3, 4, 5, 6]
    assert "incident" in top["hosts"][0]["reason"]
    assert "nothing stands out" not in [host["reason"] for host in top["hosts"]]
    assert [(host["host"], host["probability"]) for host in top["down"]] == [("broken", None)]
    assert (top["as_of"], top["expires"]) == ("2024-05-30T00:00:00Z", "2024-05-31T12:00:00Z")
    for name in (AT, "latest"):
        published = json.loads((store.path / "published" / f"{name}.json").read_text())
        assert (published["model"], published["hosts"]) == (top["model"], top["hosts"])
    rows = list(csv.DictReader((store.path / "published/latest.csv").read_text().splitlines()))
    assert [row["status"] for row in rows] == ["ranked"] * 6 + ["down"]
    assert {(row["as_of"], row["model"], row["expires"]) for row in rows} == {
        (top["as_of"], top["model"], top["expires"])
    }


def test_each_list_is_kept_and_a_backdated_one_is_not_the_latest(hearank, store, fleet):
    later, earlier = everyone(hearank, day(160).date()), everyone(hearank, AT)
    assert read_json(hearank, "top", "--percent", 100, "--as-of", day(160).date())["hosts"] == later["hosts"]
    assert json.loads((store.path / "published/latest.json").read_text())["as_of"] == later["as_of"]
    assert read_json(hearank, "top", "--as-of", day(155).date(), status=3)["as_of"] == earlier["as_of"]
    assert "stale" in hearank("top", status=3).stderr


def test_a_list_never_comes_from_a_later_model(hearank, fleet):
    hearank("train", "--as-of", day(160).date())
    assert "hearank train --as-of 2024-05-30" in hearank("rank", "--as-of", AT, status=1).stderr
    assert "future" in hearank("rank", "--as-of", "2099-01-01", status=1).stderr


def test_explain_gives_the_odds_the_trend_the_incidents_and_the_reasons(hearank, fleet):
    everyone(hearank, day(143).date())
    first = everyone(hearank, AT)["hosts"][0]
    found = read_json(hearank, "explain", first["host"].upper(), "--as-of", AT)
    assert (found["rank"], found["probability"]) == (1, first["probability"])
    assert found["probability"] > 2 * found["fleet_probability"]
    assert [past["as_of"][:10] for past in found["trend"]] == ["2024-05-23", "2024-05-30"]
    assert len(found["incidents"]) == first["incidents"]
    assert found["reasons"][0]["cause"] == "incidents"
    assert found["reasons"][0]["reason"] in first["reason"]
    text = hearank("explain", first["host"], "--as-of", AT).stdout
    assert "Rank 1 of 101" in text
    assert f"GPU {found['incidents'][0]['gpus'][0]}" in text
    assert "Down since 2024-05-20" in hearank("explain", "broken", "--as-of", AT).stdout
    assert "Down since 2024-05-20" in hearank("explain", "Broken.example.com", "--as-of", AT).stdout
    assert "Did you mean 'broken'" in hearank("explain", "borken", status=1).stderr


def test_a_bad_lot_is_given_as_the_reason(hearank, store):
    service_intervals = [interval(f"h{number}", lot="bad" if number < 30 else "good") for number in range(120)]
    fill(store, service_intervals, [failure(f"h{number}", 3 + 5 * number) for number in range(28)])
    spared = next(host for host in everyone(hearank, AT)["hosts"] if host["host"] == "h29")
    assert spared["reason"].startswith("lot bad fails at")
    assert spared["rank"] <= 30


def test_run_trains_only_when_due(hearank, fleet, tmp_path):
    def models_after(at, *options):
        hearank("run", "--as-of", day(at).date(), *options)
        return [model["as_of"][:10] for model in read_json(hearank, "models")]

    assert models_after(150) == models_after(151) == ["2024-05-30"]
    assert models_after(157) == ["2024-06-06", "2024-05-30"]
    (tmp_path / "hearank.toml").write_text("[training]\nhorizon_days = 3\n")
    assert len(models_after(158, "--config", tmp_path / "hearank.toml")) == 3
    assert read_json(hearank, "top", "--as-of", day(158).date())["horizon_days"] == 3


def test_drift_warns_and_retrains_early(hearank, store, fleet):
    hearank("run", "--as-of", AT)
    fill(store, [interval(f"new{number}", 151, gpu_model="B200") for number in range(20)])
    assert "B200" in hearank("run", "--as-of", day(152).date()).stderr
    assert "model.drift" not in codes(hearank("run", "--as-of", day(153).date()))
    assert [model["as_of"][:10] for model in read_json(hearank, "models")] == ["2024-06-01", "2024-05-30"]


def test_reading_a_list_imports_no_learner(store, first_list):
    script = "import sys, hearank; top = hearank.Workspace(sys.argv[1]).top(); "
    script += "print(top.height, {'torch', 'lightgbm'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script, store.path], text=True) == "6 set()\n"


@pytest.mark.parametrize("command", ["train", "rank", "top", "run", "backtest", "explain x", "models show"])
def test_no_store_and_an_empty_one_say_what_to_do(hearank, tmp_path, command):
    assert "There is no store" in hearank(*command.split(), status=1).stderr
    (tmp_path / "none.csv").write_text("host\na\n")
    hearank("import", "hosts", tmp_path / "none.csv")
    hearank("import", "undo", 1)
    assert any(remedy in hearank(*command.split(), status=1).stderr for remedy in ("`hearank ", "Import or ingest"))


@pytest.mark.parametrize("ranker", ["default", "mlp", "count"])
@pytest.mark.parametrize(
    ("hosts", "failures"),
    [
        pytest.param("abc", [], id="no failures"),
        pytest.param("a", [failure("a", number) for number in range(1, 150, 2)], id="one host, always failing"),
        pytest.param("abc", [failure("c", 148)], id="shorter than the horizon"),
        pytest.param("abc", [failure("c", 100), failure("b", 20), failure("c", 140)], id="a handful"),
    ],
)
def test_a_thin_history_still_gets_a_list(hearank, store, hosts, failures, ranker):
    fill(store, [interval(host) for host in hosts], failures)
    hearank("train", "--as-of", AT, "--ranker", ranker)
    hearank("rank", "--as-of", AT)
    listed = read_json(hearank, "top", "--percent", 100, "--as-of", AT)
    assert listed["hosts"][0]["host"] == (failures[-1]["host"] if failures else "a")
    assert all(0 < host["probability"] < 1 for host in listed["hosts"])
    assert ("model.untrained" in codes(listed["diagnostics"])) == (ranker != "count")


def test_a_fleet_that_is_all_down_or_all_gone(hearank, store):
    fill(store, [interval("a", 0, 155)], [failure("a", 149, open=True)])
    listed = everyone(hearank, AT)
    assert (listed["hosts"], len(listed["down"])) == ([], 1)
    assert "Down since" in hearank("explain", "a", "--as-of", AT).stdout
    assert "No host is in service" in hearank("rank", "--as-of", day(160).date(), status=1).stderr


def test_unlisted_hosts_and_forgotten_tickets_are_named(hearank, store):
    fill(store, [interval("a"), interval("b")], [failure("a", 10, open=True), failure("b", 140), failure("stray", 145)])
    notes = " ".join(everyone(hearank, AT)["notes"])
    assert "The inventory lacks 1 host (stray)" in notes
    assert "open for over 60 days on 1 host (a)" in notes
    assert "record.long-open" in codes(hearank("doctor", "--as-of", AT))
    assert "has no rank" in hearank("explain", "stray", status=1).stderr


def test_on_a_tiny_fleet_every_incident_is_a_reason(hearank, store):
    fill(store, [interval(host) for host in "abcd"], [failure("a", 148), failure("b", 140), failure("c", 130)])
    reasons = [host["reason"][:10] for host in everyone(hearank, AT)["hosts"]]
    assert reasons == ["1 incident"] * 3 + ["nothing st"]


def test_a_mistyped_setting_does_not_displace_a_trained_model(hearank, first_list, tmp_path):
    model, config = first_list["model"], tmp_path / "c.toml"
    config.write_text("[training]\ntarget = ['dbee']\n")
    assert "Did you mean 'dbe'" in hearank("run", "--as-of", day(151).date(), "--config", config, status=1).stderr
    assert read_json(hearank, "top", "--as-of", day(151).date())["model"] == model
    config.write_text("[training]\nranker = 'defualt'\n")
    assert "Did you mean 'default'" in unwrapped(hearank("doctor", "--config", config, status=1))
    assert "Cannot read" in hearank("top", "--config", tmp_path / "absent.toml", status=1).stderr


def test_a_record_that_has_stopped_or_lacks_an_inventory_says_so(hearank, store):
    fill(store, [], [failure(f"h{number % 9}", number) for number in range(60)])
    listed = everyone(hearank, AT)
    assert not any("hardware" in host["reason"] for host in listed["hosts"])
    notes = " ".join(listed["notes"])
    assert "pass --as-of 2024-02-29" in notes
    assert "inventory.missing" in codes(listed["diagnostics"])
