"""A hold freezes the order, never a host's status. And a list that stands in for a damaged one is not called fresh."""

import json
import shutil
from dataclasses import replace

import httpx2
import polars as pl
import pytest
from fastapi.testclient import TestClient

from hearank.api import Workspace
from hearank.core import DAY, format_time, now
from hearank.domain.holding import status_over_order, with_departed
from hearank.domain.hostlist import expand_hostlist
from hearank.settings import Settings
from hearank.store import Store, current
from hearank.store.integrity import find_damage
from hearank.store.lists import list_path, save_list
from hearank.store.manifest import read_manifest
from hearank.store.models import list_models
from hearank.web.app import create_app
from tests.support.clock import set_clock
from tests.support.diagnostics import codes
from tests.support.fleets import day, failure, fill, interval
from tests.support.lists import make_list
from tests.support.nights import HOSTS
from tests.support.serving import serving

OLD, NEW = [f"gpu-{number:04}" for number in range(100)], [f"new-{number:04}" for number in range(30)]
RISKS = {host: 0.3 / (1 + place) for place, host in enumerate(OLD)}
SAFEST = OLD[-1]


def serve(store):
    settings = Settings(serve={"reload_every": "1h", "extender": {"filter": True}})
    return TestClient(create_app(store.path, settings, None))


def advice(store, hosts=OLD):
    """For each extender, the scores of an important pod's nodes, and those that it refuses."""
    args = {"Pod": {"spec": {"priority": 1000}}, "NodeNames": hosts}
    task = {"Priority": 1000, "Pod": {"metadata": {"creationTimestamp": format_time(now())}}}
    with serve(store) as client:

        def ask(route, body):
            return client.post(route, json=body).raise_for_status().json()

        scores = {one["Host"]: one["Score"] for one in ask("/kubernetes/prioritize", args)}
        refused = set(hosts) - set(ask("/kubernetes/filter", args)["NodeNames"])
        volcano = ask("/volcano/prioritize", {"task": task, "nodes": [{"Name": host} for host in hosts]})["nodeScore"]
        last = ask("/volcano/predicate", {"task": task, "node": {"Name": hosts[-1]}})
    assert sorted(hosts, key=volcano.get) == sorted(hosts, key=scores.get)
    assert bool(last["status"]) == (hosts[-1] in refused)
    return scores, refused


def test_an_xid_79_on_the_safest_host_is_acted_on_while_30_new_hosts_hold_the_list(site):
    fill(site.store, [interval(host) for host in OLD[len(HOSTS) :]])
    site("train", "--ranker", "prior")
    site("models", "pin", next(info.id for info in list_models(site.store) if info.ranker == "prior"))
    site.night(100)
    safest = current.newest_list(site.store).ranked["host"][-1]
    hosts = [*(host for host in OLD if host != safest), safest]
    assert advice(site.store, hosts)[0][safest] == 10

    fill(site.store, [interval(host, 100.1) for host in NEW], [failure(safest, 100.2, category=None) | {"xid": 79}])
    site.set_day(100.21)
    assert site.json("refresh")["check"] == "held"
    scores, refused = advice(site.store, hosts)
    assert (scores[safest], safest in refused) == (0, True)
    assert safest in expand_hostlist(site("top", "--format", "hostlist").stdout.strip())
    assert safest not in site.json("place", "--gpus", 120 * 8)["hosts"]

    site("confirm")
    assert safest in advice(site.store, hosts)[1]


def in_trouble(trouble, risks, host=SAFEST, **header):
    """A list in which `host` has this trouble, and all other risks are as given."""
    if trouble == "down":
        return make_list({name: risk for name, risk in risks.items() if name != host}, down=[host], **header)
    if trouble in ("silent", "unobserved"):
        return make_list(risks, **{trouble: [host]}, **header)
    # At the edge, it is among the riskiest 5% of 130 hosts, but would not be among those of the first 100.
    risk = {"relapsing": 0.6, "at the edge": 0.055, "mending": 0.001}[trouble]
    return make_list(risks | {host: risk}, probation=[host], **header)


TROUBLES = {
    "down": True,
    "silent": False,
    "unobserved": False,
    "relapsing": True,
    "at the edge": True,
    "mending": False,
}


@pytest.mark.parametrize("age", [0.5, 3], ids=["order stands", "order has expired"])
@pytest.mark.parametrize(("trouble", "is_refused"), TROUBLES.items())
def test_status_counts_during_a_hold_as_it_would_without(
    store, hearank, tmp_path, monkeypatch, trouble, is_refused, age
):
    set_clock(monkeypatch, day(100))
    save_list(store, make_list(RISKS, as_of=day(100 - age), check="passed"))
    unheld, grown = Store(shutil.copytree(store.path, tmp_path / "unheld")), RISKS | dict.fromkeys(NEW, 0.004)
    save_list(store, in_trouble(trouble, grown, check="held"))
    save_list(unheld, in_trouble(trouble, grown, check="passed"))

    scores, refused = advice(store)
    assert scores[SAFEST] <= (0 if trouble in ("down", "silent") else 5 if trouble == "unobserved" else 4)
    assert (SAFEST in refused, SAFEST in advice(unheld)[1]) == (is_refused, is_refused)
    assert SAFEST not in json.loads(hearank("place", "--gpus", 129 * 8, "--format", "json").stdout)["hosts"]


def test_every_way_of_asking_gets_the_order_that_stands(store, hearank):
    save_list(store, make_list(RISKS, as_of=now() - DAY, check="passed"))
    upturned = dict(zip(OLD, reversed(RISKS.values()), strict=True))
    save_list(store, make_list(upturned, silent=[SAFEST], check="held"))
    scores, refused = advice(store)
    top = json.loads(hearank("top", "--format", "json").stdout)
    assert [host["host"] for host in top["hosts"]] == OLD[:5] == sorted(refused)
    assert "list.order-frozen" in codes(top["diagnostics"])
    assert json.loads(hearank("place", "--gpus", 8, "--format", "json").stdout)["hosts"] == [OLD[-2]]
    assert (scores[OLD[-2]], scores[SAFEST]) == (10, 0)
    assert Workspace(store.path).top()["host"].to_list() == OLD[:5]
    with serve(store) as client:
        assert client.get("/v1/top").json() == top
        assert client.post("/v1/placement", json={"gpus": 8}).json()["hosts"] == [OLD[-2]]


def test_a_hold_keeps_the_order_of_before_but_not_its_hosts_or_their_status():
    order = make_list({"a": 0.4, "b": 0.3, "gone": 0.2, "c": 0.1}, down=["back"], probation=["a", "b"], as_of=day(0))
    risks = {"a": 0.01, "b": 0.02, "c": 0.9, "back": 0.15, "new": 0.5}
    held = make_list(risks, down=["new-down"], probation=["b"], as_of=day(1), check="held")
    steering = status_over_order(held, order)
    assert steering.hosts.select("rank", "host", "probability", pl.col("probation_until").is_not_null()).rows() == [
        (1, "a", 0.4, False),
        (2, "b", 0.3, True),
        (3, "back", 0.25, False),
        (4, "new", 0.25, False),
        (5, "c", 0.1, False),
        (None, "new-down", None, False),
    ]
    assert with_departed(steering, order).hosts["host"].to_list() == ["a", "b", "back", "new", "gone", "c", "new-down"]


def test_a_hold_freezes_no_reason_that_tells_of_a_status():
    def telling(silent, **header):
        risks = make_list({"a": 0.3, "b": 0.2, "c": 0.1}, silent=[silent], **header)
        return replace(risks, hosts=risks.hosts.with_columns(reason=pl.col("status") + f" on {risks.as_of.day}"))

    served = status_over_order(telling("a", as_of=day(1), check="held"), telling("b", as_of=day(0)))
    assert served.hosts["reason"].to_list() == ["silent on 2", "up on 2", "up on 1"]


@pytest.mark.parametrize("kind", ["daily", "refreshed"])
def test_everything_says_that_the_newest_list_is_damaged(site, tmp_path, kind):
    site.night(100)
    site.set_day(100.5)
    site("rank" if kind == "daily" else "refresh")
    with serve(site.store) as running:
        assert "Fresh</p>" in running.get("/").text
        (site.store.path / read_manifest(site.store).newest.file).write_text("damaged")
        running.app.state.watcher.refresh()
        assert "list.damaged" in codes(running.get("/v1/top").json()["diagnostics"])

    with serve(site.store) as client:
        assert "list.damaged" in codes(client.get("/v1/top").json()["diagnostics"])
        assert "hearank_list_load_failing 1.0" in client.get("/metrics").text
        pages = [client.get("/").text]
    if kind == "daily":
        site("report", "--out", tmp_path / "report.html")
        pages.append((tmp_path / "report.html").read_text())
    for page in pages:
        assert ("is damaged" in page, "Fresh</p>" in page) == (True, False)
    for command in (["top"], ["top", "--format", "hostlist"], ["explain", HOSTS[0]], ["place", "--gpus", 8]):
        assert "list.damaged" in codes(site(*command)), command
    assert "list.damaged" in codes(json.loads(site("top", "--format", "json").stdout)["diagnostics"])
    assert "list.damaged" in codes(Workspace(site.store.path, site.config).risk_list().diagnostics)
    assert "was not applied" in site("sync", "slurm", "--apply", status=1).stderr

    site.configure(f'sync.textfile = "{tmp_path}/hearank.prom"')
    site("confirm")
    assert "hearank_list_load_failing 1.0" in (tmp_path / "hearank.prom").read_text()
    site("rank")
    assert "list.damaged" not in codes(site("top"))
    assert list_path(site.store, day(100.5)).exists()


@pytest.mark.parametrize("loss", ["damaged", "deleted"])
@pytest.mark.parametrize("as_of", [100, 99.5], ids=["rebuilt", "backdated"])
def test_losing_the_trusted_list_and_ranking_again_releases_no_hold(site, loss, as_of):
    site("train")
    site.night(100)
    fill(site.store, [interval(host) for host in NEW])
    site.set_day(100.1)
    assert site.json("refresh")["check"] == "held"
    trusted = list_path(site.store, day(100))
    trusted.write_text("damaged") if loss == "damaged" else trusted.unlink()

    assert site.json("rank", "--as-of", day(as_of))["check"] == "held"
    site.set_day(100.2)
    assert site.json("refresh")["check"] == "held"
    assert site.json("confirm")["confirmed"]
    assert [entry["action"] for entry in site.json("sync", "audit")] == ["confirm"]
    site.set_day(100.3)
    assert site.json("refresh")["check"] == "passed"


@pytest.mark.parametrize("loss", ["damaged", "deleted", "rebuilt"])
def test_an_older_list_does_not_stand_in_for_a_lost_trusted_one_during_a_hold(site, loss):
    site.night(100)
    fill(site.store, [interval(host) for host in NEW])
    site.night(101)
    site("confirm")
    site("import", "undo", 2)
    site.set_day(101.1)
    assert site.json("refresh")["check"] == "held"
    trusted = list_path(site.store, day(101))
    trusted.write_text("damaged") if loss == "damaged" else trusted.unlink()
    if loss == "rebuilt":
        site("rank", "--as-of", day(101))
    for later in (101.2, 101.3):
        site.set_day(later)
        assert site.json("refresh")["check"] == "held"
    site("confirm")
    site.set_day(101.4)
    assert site.json("refresh")["check"] == "passed"
    assert len(find_damage(site.store)) == (loss == "damaged")


def test_a_backdated_list_does_not_halve_a_step_that_is_held(site):
    site.night(100)
    fill(site.store, [interval(host, 100.2) for host in NEW[:6]] + [interval(host, 100.6) for host in NEW[6:12]])
    site.set_day(100.7)
    assert site.json("refresh")["check"] == "held"
    assert site.json("rank", "--as-of", day(100.4))["check"] == "none"
    site.set_day(100.8)
    assert site.json("refresh")["check"] == "held"


def test_without_a_hold_a_damaged_list_is_simply_rebuilt(site):
    site.night(100)
    list_path(site.store, day(100)).write_text("damaged")
    assert site.json("rank", "--as-of", day(100))["check"] == "passed"


def test_several_damaged_lists_are_told_of_once(site, tmp_path):
    for night in (100, 101):
        site.night(night)
    site.set_day(101.1)
    site("refresh")
    for entry in read_manifest(site.store).entries[1:]:
        (site.store.path / entry.file).write_text("damaged")
    for command in (["top"], ["explain", HOSTS[0]], ["report", "--out", tmp_path / "report.html"]):
        assert codes(site(*command)).count("list.damaged") == 1, command


@pytest.mark.real_clock
def test_the_server_logs_a_damaged_list_once_whichever_process_comes_upon_it(store, tmp_path):
    fill(store, [interval(host) for host in HOSTS], [failure(HOSTS[0], 1)])
    for age in (0.2, 0.1):
        save_list(store, make_list(RISKS, as_of=now().replace(microsecond=0) - age * DAY, check="passed"))
    (store.path / read_manifest(store).newest.file).write_text("damaged")
    with serving(store.path, tmp_path) as port:
        for route in ("gpus", "actions"):
            httpx2.get(f"http://127.0.0.1:{port}/v1/{route}", timeout=60, trust_env=False).raise_for_status()
    logged = (tmp_path / "serve.log").read_text()
    assert (codes(logged).count("list.damaged"), logged.count("Warning: ")) == (1, len(codes(logged)))
