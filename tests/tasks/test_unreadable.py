"""A folder that we may not read is reported as that. Root may read anything, so the refusal is injected."""

import errno
import os
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest
from fastapi.testclient import TestClient

from hearank.settings import Settings
from hearank.store.lists import list_path, save_list
from hearank.web.app import create_app
from tests.support.diagnostics import codes, unwrapped
from tests.support.fleets import day
from tests.support.lists import make_list


@contextmanager
def forbidden(*paths):
    def refusing(function, needs=Path):
        def call(path, **options):
            if any(map(needs(path).is_relative_to, paths)):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
            return function(path, **options)

        return call

    with (
        mock.patch.object(os, "listdir", refusing(os.listdir)),
        mock.patch.object(Path, "read_bytes", refusing(Path.read_bytes)),
        mock.patch.object(Path, "stat", refusing(Path.stat, needs=lambda path: path.parent)),
    ):
        yield


def test_commands_and_doctor_name_it(site, tmp_path):
    site.night(100)
    root = site.store.path
    (model,), listed = root.glob("models/*"), list_path(site.store, day(100))
    folders = lists, models, telemetry, health = [root / name for name in ("lists", "models", "telemetry", "health")]
    for paths, command, status in [
        ([root], ["top"], 1),
        ([root], ["doctor"], 1),
        ([lists], ["top"], 1),
        ([lists], ["backup", tmp_path / "backup"], 1),
        ([listed], ["top"], 1),
        ([listed], ["rank"], 1),
        ([models], ["rank"], 1),
        ([model], ["rank"], 1),
        ([telemetry, health], ["run"], 0),
        (folders, ["doctor"], 1),
    ]:
        with forbidden(*paths):
            said = unwrapped(result := site(*command, status=status))
        assert all(f"Cannot read {path}" in said for path in paths), said
        assert "There is no" not in said  # an error, which has no code
        assert "list.missing" not in codes(result)


@pytest.mark.parametrize("levels_up", range(3), ids=["list", "lists", "store"])
def test_the_server_names_it_and_recovers(store, levels_up):
    save_list(store, make_list({"a": 0.1}, as_of=day(0)))
    listed = list_path(store, day(0))
    path = [listed, *listed.parents][levels_up]
    with forbidden(path), TestClient(create_app(store.path, Settings(serve={"reload_every": "1h"}), None)) as client:
        assert f"Cannot read {path}" in client.get("/v1/top").json()["detail"]
        assert "hearank_list_load_failing 1.0" in client.get("/metrics").text
    client.app.state.watcher.refresh()
    assert client.get("/v1/top").json()["hosts"]
