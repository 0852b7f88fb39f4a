"""Access, and the server as a real process."""

import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from threading import Event

import httpx2
import pytest

from hearank.core.errors import SettingsError
from hearank.core.times import format_time, now
from hearank.settings.schedulers import ServeSettings
from hearank.store import Store
from hearank.store.lists import save_list
from hearank.web.access import check_exposure, read_token, tls_options
from tests.support.daemons import wait_for
from tests.support.lists import make_list
from tests.support.serving import make_certificates, serving

RISKS = make_list({"a": 0.1, "b": 0.5}, down=["c"], metadata={"rack": {"a": "r1"}}, quality={"auc": 0.8})
ARGS = {"Pod": {"spec": {"priority": 1000}}, "NodeNames": ["a", "b"]}


def test_only_loopback_is_open_by_default():
    for host in (ServeSettings().host, "::1", "localhost"):
        check_exposure(ServeSettings(host=host), None)
    with pytest.raises(SettingsError, match="--allow-unauthenticated"):
        check_exposure(ServeSettings(host="0.0.0.0"), None)
    check_exposure(ServeSettings(host="0.0.0.0"), "token")
    check_exposure(ServeSettings(host="0.0.0.0", allow_unauthenticated=True), None)
    check_exposure(ServeSettings(host="0.0.0.0", tls_cert_file="a", tls_key_file="b", client_ca_file="c"), None)


def test_why_no_list_is_in_service_is_told_only_to_readers(client_for, monkeypatch):
    monkeypatch.setattr("hearank.web.watcher.Scorer", lambda risks, *_: {}["gpu-07"])
    client = client_for(RISKS, token="secret")
    assert "gpu-07" in client.get("/v1/top", headers={"Authorization": "Bearer secret"}).text
    assert ((probe := client.get("/readyz")).status_code, "gpu-07" in probe.text) == (503, False)


def test_a_token_guards_all_but_the_probes(client_for):
    client = client_for(RISKS, token="secret")
    paths = client.get("/openapi.json").json()["paths"]
    statuses = {path: client.request(method, path).status_code for path in paths for method in paths[path]}
    assert {path for path, status in statuses.items() if status != 401} == {"/healthz", "/readyz"}
    for sent, status in (("secret", 200), ("wrong", 401), ("sécret", 401)):
        assert client.get("/v1/top", headers={"Authorization": f"Bearer {sent}".encode()}).status_code == status


def test_bad_secrets_are_explained(tmp_path, monkeypatch):
    (path := tmp_path / "secret").write_bytes(b"\xef\xbb\xbfsecret\r\n")
    assert read_token(ServeSettings(token_file=path)) == "secret"
    with pytest.raises(SettingsError, match="tls_cert_file"):
        tls_options(ServeSettings(tls_cert_file=path, tls_key_file=path))
    monkeypatch.setenv("HEARANK_TOKEN", " ")
    with pytest.raises(SettingsError, match="HEARANK_TOKEN"):
        read_token(ServeSettings())


def test_a_client_certificate_is_required_and_is_enough_for_a_scheduler(store, tmp_path):
    (tmp_path / "token").write_text("secret")
    with serving(store.path, tmp_path, make_certificates(tmp_path) + 'token_file = "token"') as port:
        url, tls = f"https://127.0.0.1:{port}", ssl.create_default_context(cafile=tmp_path / "ca.crt")
        with pytest.raises(httpx2.TransportError):
            httpx2.get(f"{url}/healthz", verify=tls, trust_env=False, timeout=60)
        tls.load_cert_chain(tmp_path / "client.crt", tmp_path / "client.key")
        with httpx2.Client(base_url=url, verify=tls, trust_env=False, timeout=60) as client:
            assert client.post("/kubernetes/prioritize", json=ARGS).status_code == 200
            assert client.get("/metrics").status_code == 401


def test_a_missing_store_and_a_taken_port_are_explained(hearank, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "no store" in hearank("serve", "--port", port, status=1).stderr
        Store.open(tmp_path / "store", create=True)
        assert "Choose another" in hearank("serve", "--port", port, status=1).stderr


def test_lists_are_swapped_under_load_from_an_empty_volume_on(tmp_path):
    (volume := tmp_path / "volume").mkdir()
    done, start = Event(), now() - timedelta(hours=1)
    lists = [make_list({"a": 0.3, "b": (0.1, 0.5)[n % 2]}, as_of=start + timedelta(seconds=n)) for n in range(10)]
    best = {format_time(risks.as_of): risks.ranked["host"][-1] for risks in lists} | {None: "a"}

    def load():
        seen = set()
        while not done.is_set():
            reply = client.post("/kubernetes/prioritize", json=ARGS).raise_for_status()
            seen.add(as_of := reply.headers.get("X-Hearank-As-Of"))
            assert max(reply.json(), key=lambda entry: entry["Score"])["Host"] == best[as_of]
        return seen

    with (
        serving(volume, tmp_path, 'serve.reload_every = "10ms"') as port,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
        ThreadPoolExecutor() as pool,
    ):
        assert client.get("/readyz").status_code == 503
        callers, store = [pool.submit(load) for _ in range(3)], Store.open(volume, create=True)
        try:
            for risks in lists:
                save_list(store, risks)
                wait_for(lambda risks=risks: client.get("/readyz").json().get("as_of") == format_time(risks.as_of))
        finally:
            done.set()
        assert len(set().union(*(caller.result() for caller in callers))) > 2


def test_serving_writes_nothing_and_loads_no_learning_library(store):
    save_list(store, RISKS)
    before = {path: path.stat().st_mtime_ns for path in (store.path, *store.path.rglob("*"))}
    script = """
import pathlib, sys
from hearank.settings import Settings
from hearank.web.app import create_app
watcher = create_app(pathlib.Path(sys.argv[1]), Settings()).state.watcher
watcher.refresh()
assert watcher.snapshot and not {"torch", "lightgbm"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, store.path], check=True)
    assert {path: path.stat().st_mtime_ns for path in (store.path, *store.path.rglob("*"))} == before


@pytest.mark.parametrize("phases", ["fuzzing", pytest.param("coverage", marks=pytest.mark.long)])
def test_schemathesis_finds_no_server_error_and_no_undocumented_reply(store, tmp_path, phases):
    save_list(store, RISKS)
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = f"--checks={checks} --max-examples=15 --seed=1 --phases={phases} --suppress-health-check=all"
    with serving(store.path, tmp_path, "serve.extender.filter = true") as port:
        command = Path(sys.executable).with_name("schemathesis"), "run", f"http://127.0.0.1:{port}/openapi.json"
        done = subprocess.run([*command, *options.split()], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "Traceback" not in (tmp_path / "serve.log").read_text()
