"""What needs no cluster. tests/publish runs the syncs themselves."""

import json

import pytest

from hearank.core.errors import HearankError, SettingsError
from hearank.core.times import DAY, now
from hearank.settings import Settings, load_settings
from hearank.store.lists import save_list
from hearank.store.overrides import read_overrides
from hearank.tasks.sync import after_run
from tests.support.lists import make_list
from tests.support.needs import ROOT

RISKS = make_list({"gpu1": 0.1, "gpu2": 0.2, "gpu3": 0.3})


@pytest.fixture(autouse=True)
def _listed(store):
    save_list(store, RISKS)


def test_pins_are_listed_audited_and_expire(hearank, store):
    hearank("sync", "pin", "gpu[1-2]", "--reason", "ticket 7", "--for", "1d", "--author", "on-call")
    hearank("sync", "exempt", "GPU3.example.org", "--reason", "burn-in", "--until", "2099-01-01")
    hearank("sync", "clear", "gpu2")
    pins = json.loads(hearank("sync", "pins", "--format", "json").stdout)
    assert [(pin["host"], pin["tier"]) for pin in pins] == [("gpu1", "risky"), ("gpu3", "exempt")]
    assert list(read_overrides(store, now() + DAY)) == ["gpu3"]
    record = json.loads(hearank("sync", "audit", "--format", "json").stdout)
    assert [entry["action"] for entry in record] == ["pin", "exempt", "clear"]
    assert (record[0]["author"], record[0]["detail"][-8:]) == ("on-call", "ticket 7")


@pytest.mark.parametrize(
    ("args", "status", "complaint"),
    [
        (["gpu1", "--reason", "x"], 2, "expires"),
        (["gpu1", "--reason", " ", "--for", "1d"], 1, "The reason must be one line"),
        (["gpu1", "--reason", "x", "--until", "2020-01-01"], 1, "has passed"),
        (["gpu1", "gpu33", "--reason", "x", "--for", "1d"], 1, "Did you mean 'gpu3'"),
        (["", "--reason", "x", "--for", "1d"], 1, "No host"),
    ],
)
def test_a_bad_pin_changes_nothing(hearank, store, args, status, complaint):
    assert complaint in hearank("sync", "pin", *args, status=status).stderr
    assert read_overrides(store, now()) == {}


def test_missing_slurm_commands_are_explained(hearank, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "PATH" in hearank("sync", "slurm", status=1).stderr


def test_the_nightly_step_does_nothing_unless_configured(store):
    before = {path: path.stat().st_mtime_ns for path in store.path.rglob("*")}
    after_run(store, Settings(), RISKS, now())
    assert {path: path.stat().st_mtime_ns for path in store.path.rglob("*")} == before


def test_a_failed_sync_still_reaches_the_textfile(store, tmp_path):
    sync = {"textfile": tmp_path / "hearank.prom", "slurm": {"after_run": True, "conf": tmp_path / "missing.conf"}}
    with pytest.raises(HearankError, match="sync to slurm failed"):
        after_run(store, Settings.model_validate({"sync": sync}), RISKS, now())
    text = (tmp_path / "hearank.prom").read_text()
    assert 'hearank_task_failing{task="sync_slurm"} 1.0' in text
    assert 'hearank_last_success_timestamp_seconds{task="run"}' not in text


def test_the_example_configuration_shows_the_defaults():
    settings = load_settings(ROOT / "configs/schedulers.toml")
    assert (settings.serve, settings.sync) == (Settings().serve, Settings().sync)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("sync.risky_percent = 60", "add up to 100"),
        ("sync.slurm.include_file = 'a'", "together"),
        ("sync.slurm = {include_file = 'a', nodes_file = './a'}", "another file"),
        ("serve.client_ca_file = 'a'", "needs HTTPS"),
        ("serve.extender.preemptible_priority = 1000", "must be below"),
        ("serve.reload_every = '0s'", "reload_every"),
    ],
)
def test_settings_that_contradict_are_refused(tmp_path, text, complaint):
    (tmp_path / "hearank.toml").write_text(text)
    with pytest.raises(SettingsError, match=complaint):
        load_settings(tmp_path / "hearank.toml")
