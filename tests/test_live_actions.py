"""Wherever the work list is shown, it follows the evidence within a refresh."""

import json
import re
from contextlib import ExitStack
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
from tests.support.monitoring import alerting
from tests.support.needs import free_port
from tests.support.page import data_of
from tests.support.prometheus import HOUR, TEMP, Series, at, module_server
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


def test_an_answer_is_in_the_textfile_at_once(config, hearank, tmp_path, monkeypatch):
    def made_at():
        return float(re.search(r"^hearank_actions_listed_\w+ (.*)", path.read_text(), re.MULTILINE)[1])

    set_clock(monkeypatch, at(RISES + 1))
    hearank("refresh")
    (answered, *others), before = ids_in((path := tmp_path / "hearank.prom").read_text()), made_at()
    hearank("actions", "decline", answered, "--reason", "Not now")
    assert (ids_in(path.read_text()), answered in path.read_text(), made_at() > before) == (others, False, True)


@pytest.mark.real_clock
@pytest.mark.parametrize("replicas", [1, pytest.param(2, marks=pytest.mark.long)])
def test_an_action_reaches_chat_and_tickets_once_and_ends_with_its_answer(store, hearank, tmp_path, replicas):
    """From a card's exporter, by the shipped rules and routes. The second replica comes late, and the first leaves."""
    flags, ports = dict.fromkeys("abc", 0), [free_port() for _ in range(replicas)]
    rule = 'action = "return"\nsignals = ["row_remap_failure"]\nwhy = "R&D <!channel> @here {{ 1 }}"\nsource = "Us"'
    (tmp_path / "rules.toml").write_text(f"[rules.row-remap-failure]\n{rule}")

    def exported():
        lines = (
            f'{metric}{{Hostname="{host}",gpu="0",UUID="GPU-{number}"}} {value}\n'
            for number, (host, flag) in enumerate(flags.items())
            for metric, value in ((TEMP, 50), ("DCGM_FI_DEV_ROW_REMAP_FAILURE", flag))
        )
        return "".join(sorted(lines))

    def query(expression):
        return requests.get(f"{url}/api/v1/query", {"query": expression}, timeout=60).json()["data"]["result"]

    def told():
        return [alert["status"] for alert in site.tickets], len(site.chat)

    def after_more_scrapes():
        """Long enough for Prometheus to send its alerts again."""
        began = float(query("vector(time())")[0]["value"][1])
        wait_for(lambda: query(f"timestamp(hearank_actions_listed_timestamp_seconds) > {began + 1.5}"))
        return told()

    with alerting(tmp_path, ports) as (site, addresses), ExitStack() as first, ExitStack() as second:
        site.exported, url = exported, f"http://{addresses['prometheus']}"
        settings = (
            f'{CONFIG}prometheus.url = "{url}"\nserve.reload_every = "100ms"\nreport.url = "https://rank.example"'
        )
        settings += '\nactions.rules = "rules.toml"'
        first.enter_context(serving(store.path, tmp_path, settings, ports[0]))
        own = "--config", tmp_path / "serve.toml"
        wait_for(lambda: query(f"{TEMP} offset 2s"))
        hearank("run", *own)
        wait_for(lambda: query('hearank_actions{action="return"} == 0'))
        assert told() == ([], 0)

        flags["b"] = 1
        wait_for(lambda: query("DCGM_FI_DEV_ROW_REMAP_FAILURE offset 1s == 1"))
        hearank("refresh", *own)
        wait_for(lambda: told() == (["firing"], 1))
        (action,) = json.loads(hearank("actions", "--format", "json", *own).stdout)
        (ticket,), (message,) = site.tickets, site.chat
        about = {"alertname": "HearankActionDue", "job": "hearank", "severity": "info"}
        assert ticket["labels"] == about | {"id": action["id"], "action": "return"}
        assert ticket["annotations"]["summary"] == f"RMA b, slot 0, GPU-1: {action['why']}"
        assert ticket["annotations"]["link"] == message["title_link"] == "https://rank.example#gpu=GPU-1"
        assert message["text"].startswith("RMA b, slot 0, GPU-1: R&amp;D &lt;!channel&gt; @\u200bhere {{ 1 }} (")
        wait_for(lambda: "HearankActionsOpen" in site.firing())

        hearank("refresh", *own)
        if replicas == 2:
            second.enter_context(serving(store.path, tmp_path, settings.replace("rank.example", "b.example"), ports[1]))
            wait_for(lambda: len(query("hearank_action")) == 2)
            first.close()
        assert after_more_scrapes() == (["firing"], 1)

        hearank(*re.search("`hearank (.*?)`", ticket["annotations"]["description"])[1].split(), *own)
        wait_for(lambda: told() == (["firing", "resolved"], 2))
        assert site.tickets[1]["fingerprint"] == ticket["fingerprint"]
        assert after_more_scrapes() == (["firing", "resolved"], 2)
