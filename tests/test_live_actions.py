"""Wherever the work list is shown, it follows the evidence within a refresh."""

import json
import re
from threading import Event

import pytest
import requests
from fastapi.testclient import TestClient

from hearank.core import HearankError, now
from hearank.settings import load_settings
from hearank.store import current
from hearank.tasks import textfile
from hearank.tasks.refresh import Refresher
from hearank.web import subprocesses
from hearank.web.app import create_app
from tests.support.clock import set_clock
from tests.support.daemons import wait_for
from tests.support.gateway import gateway
from tests.support.monitoring import SHIPPED
from tests.support.needs import free_port
from tests.support.page import data_of
from tests.support.prometheus import HOUR, TEMP, Series, at, module_server, prometheus
from tests.support.serving import serving

CONFIG = 'training.ranker = "prior"\nreport.after_run = false\nsync.textfile = "hearank.prom"\n'
NIGHT, END = 3 * HOUR, 5 * HOUR
RISES, FALLS = NIGHT + 10, NIGHT + 30
# Each host's metric, its value before and after, and the action that this calls for.
STORIES = {
    "remap": ("ROW_REMAP_FAILURE", 0, 1, "return"),
    "sram": ("THRESHOLD_SRM", 0, 1, "return"),
    "pages": ("RETIRED_SBE", 62, 63, "return"),
    "pending": ("ROW_REMAP_PENDING", 0, 1, "reset"),
}
DUE = {(action, host) for host, (*_, action) in STORIES.items()}


def series():
    made = Series()
    for host, (metric, before, after, _) in STORIES.items():
        made.add(TEMP, host, 60, 0, END)
        made.add(f"DCGM_FI_DEV_{metric}", host, before, 0, RISES)
        made.add(f"DCGM_FI_DEV_{metric}", host, after, RISES, END)
    made.add("DCGM_FI_DEV_ROW_REMAP_PENDING", "pending", 0, FALLS, END)
    made.xids("gsp", {0: 0, RISES: 119}, END)
    return made


url = module_server(series)


@pytest.fixture
def config(url, store, hearank, tmp_path, monkeypatch, once):
    """Of a site that has had its night's run."""
    (path := tmp_path / "site.toml").write_text(f'{CONFIG}prometheus.url = "{url}"\nserve.reload_every = "1h"\n')
    monkeypatch.setenv("HEARANK_CONFIG", str(path))
    set_clock(monkeypatch, at(NIGHT))
    once("night", store, lambda: (hearank("ingest", "--from", at(0)), hearank("run")))
    return path


def ids_in(metrics):
    return sorted(re.findall(r'^hearank_action\{.*\bid="(\w+)"', metrics, re.MULTILINE))


def test_every_view_follows_a_refresh(config, store, hearank, tmp_path, monkeypatch):
    def after_a_refresh(minute):
        set_clock(monkeypatch, at(minute))
        hearank("refresh")
        client.app.state.watcher.refresh()
        client.app.state.actions.refresh()
        actions = json.loads(hearank("actions", "--format", "json").stdout)
        assert client.get("/v1/actions").json()["actions"] == data_of(client.get("/").text)["actions"] == actions
        for metrics in (client.get("/metrics").text, (tmp_path / "hearank.prom").read_text()):
            assert ids_in(metrics) == sorted(one["id"] for one in actions)
            assert (
                f'hearank_actions{{action="return"}} {sum(one["action"] == "return" for one in actions)}.0' in metrics
            )
        return {(one["action"], one["host"]) for one in actions if one["action"] != "burn-in"}

    with TestClient(create_app(store.path, load_settings(config))) as client:
        assert after_a_refresh(RISES - 2) == set()
        assert after_a_refresh(RISES + 1) == DUE | {("reset", "gsp")}
        hearank("correct", "dismiss", "remap", "--at", at(RISES), "--reason", "A test of the alert")
        assert after_a_refresh(FALLS + 1) == {("return", "sram"), ("return", "pages"), ("reset", "gsp")}


def test_a_scrape_does_not_wait_for_the_work_list(config, store, monkeypatch):
    monkeypatch.setattr(subprocesses, "_run", None)
    with TestClient(create_app(store.path, load_settings(config))) as client:
        assert "hearank_host_rank" in client.get("/metrics").text


def test_a_refresh_in_a_process_that_stays_does_not_wait_for_it_either(config, store, tmp_path, monkeypatch):
    may_go_on, began, list_actions = Event(), [], textfile.list_actions

    def slowly(*args):
        began.append(now())
        assert may_go_on.wait(60)
        return list_actions(*args)

    monkeypatch.setattr(textfile, "list_actions", slowly)
    refresher = Refresher(store, load_settings(config), None, textfile.BackgroundTextfile())
    for minute in (RISES + 1, RISES + 2):
        set_clock(monkeypatch, at(minute))
        refresher.refresh()
        assert current.newest_list(store).as_of == at(minute)
    may_go_on.set()
    wait_for(lambda: (path := tmp_path / "hearank.prom").exists() and 'action="return",' in path.read_text())
    assert len(began) == 1


def test_a_work_list_that_cannot_be_made_is_told_of_and_costs_nothing_else(config, store, tmp_path, monkeypatch):
    (rules := tmp_path / "rules.toml").write_text("")
    config.write_text(f'{config.read_text()}actions.rules = "rules.toml"')
    set_clock(monkeypatch, at(RISES + 1))
    (refresher := Refresher(store, load_settings(config))).refresh()
    with TestClient(create_app(store.path, load_settings(config))) as client:
        client.app.state.actions.refresh()
        before = ids_in(client.get("/metrics").text)

        rules.write_text("[rules.no-such-rule]\noff = true")
        set_clock(monkeypatch, at(RISES + 2))
        with pytest.raises(HearankError, match="no-such-rule"):
            refresher.refresh()
        client.app.state.actions.refresh()
        served = client.get("/metrics").text
        assert "no-such-rule" in client.get("/").text
    assert current.newest_list(store).as_of == at(RISES + 2)
    assert ids_in(served) == before != []
    for metrics in (served, (tmp_path / "hearank.prom").read_text()):
        assert 'hearank_task_failing{task="actions"} 1.0' in metrics
        assert "hearank_host_rank{" in metrics


@pytest.mark.real_clock
def test_the_alert_fires_when_a_remap_fails_and_ends_when_that_is_dismissed(store, hearank, tmp_path):
    """By the shipped rules as they are, with their waits."""
    flags, port = dict.fromkeys("abc", 0), free_port()

    def export(exchange):
        lines = (
            f'{metric}{{Hostname="{host}",gpu="0",UUID="GPU-{host}"}} {value}\n'
            for host, flag in flags.items()
            for metric, value in ((TEMP, 50), ("DCGM_FI_DEV_ROW_REMAP_FAILURE", flag))
        )
        exchange.reply(200, "".join(sorted(lines)).encode(), Content_Type="text/plain; version=0.0.4")

    def query(expression):
        return requests.get(f"{url}/api/v1/query", {"query": expression}, timeout=60).json()["data"]["result"]

    def fires():
        return query('ALERTS{alertname="HearankActionsOpen",alertstate="firing",action="return"}')

    with gateway(respond=export) as exporter:
        targets = [exporter.url.removeprefix("http://"), f"127.0.0.1:{port}"]
        watching = {
            "global": {"scrape_interval": "500ms", "evaluation_interval": "200ms"},
            "rule_files": [str(SHIPPED / "alerts.yaml")],
            "scrape_configs": [{"job_name": "all", "static_configs": [{"targets": targets}]}],
        }
        quick = "--scrape.discovery-reload-interval=100ms"
        with (
            prometheus(tmp_path / "prometheus", None, quick, config=json.dumps(watching)) as url,
            serving(store.path, tmp_path, f'{CONFIG}prometheus.url = "{url}"\nserve.reload_every = "100ms"', port),
        ):
            site = "--config", tmp_path / "serve.toml"
            wait_for(lambda: query(f"{TEMP} offset 2s"))
            hearank("run", *site)
            wait_for(lambda: query('hearank_actions{action="return"} == 0'))
            assert not fires()

            flags["b"] = 1
            wait_for(lambda: query("DCGM_FI_DEV_ROW_REMAP_FAILURE offset 1s == 1"))
            hearank("refresh", *site)
            wait_for(fires)
            (incident,) = json.loads(hearank("incidents", "--format", "json", *site).stdout)
            hearank("correct", "dismiss", "b", "--at", incident["start"], "--reason", "A drill", *site)
            wait_for(lambda: not fires())
            assert query('hearank_actions{action="return"} == 0')
