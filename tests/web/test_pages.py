import multiprocessing
import os
import subprocess
import sys

import pytest

from hearank.core import StoreError
from hearank.core.executors import in_background
from hearank.web import subprocesses
from tests.support.track_record import TODAY, add_fleet, add_list, ago, first


def test_the_page_needs_the_token_as_the_api_does(store, client_for):
    client = client_for(add_list(store, TODAY), token="sesame")
    assert client.get("/").status_code == 401
    reply = client.get("/", headers={"Authorization": "Bearer sesame"})
    assert reply.headers["content-type"] == "text/html; charset=utf-8"
    assert reply.headers["content-security-policy"].startswith("default-src 'none'")


def test_it_follows_the_list_and_is_built_once_for_each(store, client_for, monkeypatch):
    built, run = [], subprocesses._run
    monkeypatch.setattr(subprocesses, "_run", lambda *args: built.append(args) or run(*args))
    client = client_for()
    add_list(store, ago(1))
    client.refresh()
    assert "First list" in client.get("/").text
    assert client.get("/", headers={"If-None-Match": client.get("/").headers["etag"]}).status_code == 304
    add_list(store, TODAY, first("gpu-9"))
    client.refresh()
    assert "1 in, 1 out" in client.get("/").text
    assert len(built) == 2


def test_it_writes_nothing_and_imports_no_learner(store):
    add_fleet(store, [("gpu-1", ago(8))], until_today=True)
    for days in (10, 0):
        add_list(store, ago(days))
    before = {path: path.stat().st_mtime_ns for path in (store.path, *store.path.rglob("*"))}
    script = """
import pathlib, sys
from fastapi.testclient import TestClient
from hearank.settings import Settings
from hearank.web.app import create_app
with TestClient(create_app(pathlib.Path(sys.argv[1]), Settings())) as client:
    assert "100% caught" in client.get("/").text
assert not {"torch", "lightgbm"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, store.path], check=True)
    assert {path: path.stat().st_mtime_ns for path in (store.path, *store.path.rglob("*"))} == before


def test_the_server_itself_never_holds_a_history(store, client_for, monkeypatch):
    """Memory that a history takes is not given back, so only a process that ends may load one."""
    add_fleet(store, [("gpu-1", ago(8))])
    client = client_for(add_list(store, TODAY))
    monkeypatch.setattr("hearank.history.deriving.load_evidence", None)
    for path in ("/", "/v1/incidents", "/v1/sources"):
        assert client.get(path).status_code == 200
    assert not multiprocessing.active_children()


def test_a_reader_that_dies_is_explained_and_the_next_one_works():
    reader = subprocesses.Subprocesses()
    with pytest.raises(StoreError, match="more memory"):
        reader.result(1, os._exit, 1)
    assert reader.result(1, os.getpid) != os.getpid()


def test_a_kept_result_does_not_wait_for_other_work(monkeypatch):
    """The work list is made after every change, and may take seconds."""
    monkeypatch.setattr(subprocesses, "_run", lambda work, arguments: work(*arguments))
    reader = subprocesses.Subprocesses()

    def ask_meanwhile():
        return in_background(reader.result, 1, os.getpid).result(timeout=30)

    assert reader.result(1, os.getpid) == reader.result(1, ask_meanwhile)
