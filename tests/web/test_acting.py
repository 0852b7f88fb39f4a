"""Changes by HTTP."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import polars as pl
import pytest

from hearank import Workspace
from hearank.core import DAY, format_time, now
from hearank.domain.actions import OF_A_CARD, action_id
from hearank.edits import requests
from hearank.store.corrections import read_corrections
from hearank.web import acting, subprocesses
from tests.support.clock import set_clock
from tests.support.lists import make_list
from tests.support.page import data_of, rows_of
from tests.support.replies import ask
from tests.support.track_record import TAG, TODAY, ago

READ, WRITE = "r" * 32, "w" * 32
CARD = "GPU-0000000a-0000-4000-8000-000000000000"
SIGNED = {"author": "tickets", "reason": "INC-1"}
PIN = SIGNED | {"host": "a", "for": "7d"}


@pytest.fixture
def client(store, client_for, once, monkeypatch):
    """With the token for writing. Host `a` has a card to take out."""

    def fill():
        Workspace(store.path).import_hosts(pl.DataFrame({"host": ["a", "b", "c"]}))
        Workspace(store.path).import_gpus(
            pl.DataFrame({"gpu": [CARD], "host": "a", "slot": 0, "in_service_from": ago(90)})
        )
        failures = [{"host": "a", "start": ago(n), "end": ago(n, 1), "xid": 48, "gpu": "0"} for n in (22, 12, 3)]
        Workspace(store.path).import_failures(pl.DataFrame(failures), covers_from=ago(60), covers_until=now())

    once("a card to take out", store, fill)
    monkeypatch.setattr(subprocesses, "_run", lambda work, arguments: work(*arguments))
    proxy = {"addresses": ["192.0.2.1"], "user_header": "X-Forwarded-User"}
    client = client_for(make_list({"a": 0.3, "b": 0.2, "c": 0.1}, as_of=TODAY), READ, write_token=WRITE, proxy=proxy)
    client.headers["Authorization"] = f"Bearer {WRITE}"
    return client


def post(client, route, body=SIGNED, status=200, **headers):
    reply = client.post(f"/v1/{route}", json=body, headers=headers)
    assert reply.status_code == status, reply.text
    return reply.json()


def returns(client):
    return [one["id"] for one in client.get("/v1/actions").json()["actions"] if one["action"] in OF_A_CARD]


def test_without_the_right_to_write_no_route_changes_anything(client, client_for, store, monkeypatch):
    (action,) = returns(client)
    number = post(client, "incidents/dismiss", SIGNED | {"host": "a", "at": format_time(ago(3))})["correction"]
    bodies = {"/v1/pin": PIN, "/v1/unpin": SIGNED | {"host": "a"}}
    del client.headers["Authorization"]

    def session(token):
        cookie = client.post("/", data={"token": token, "name": "ana"}).cookies["hearank"]
        client.cookies.clear()
        return f"hearank={cookie}"

    expired = session(WRITE)
    set_clock(monkeypatch, now() + timedelta(hours=12))
    reads, writes, before = session(READ), session(WRITE), store.version()
    callers = [
        ({}, 401),
        ({"Cookie": "hearank=nonsense"}, 401),
        ({"Cookie": f"{reads.rpartition('.')[0]}.{writes.rpartition('.')[2]}"}, 401),
        ({"Cookie": expired}, 401),
        ({"Authorization": "Bearer wrong"}, 401),
        ({"X-Forwarded-User": "ana"}, 401),
        ({"Authorization": f"Bearer {READ}"}, 403),
        ({"Cookie": reads}, 403),
        ({"Cookie": writes, "Sec-Fetch-Site": "same-site"}, 403),
        ({"Cookie": writes, "Origin": "http://testserver:81"}, 403),
        ({"Cookie": writes, "Origin": "null"}, 403),
        ({"Authorization": f"Bearer {WRITE}", "Sec-Fetch-Site": "cross-site"}, 403),  # a proxy may add the token
        ({"Cookie": writes, "Content-Type": "text/plain"}, 415),
    ]
    read_only, wide_open = client_for(token=READ), client_for()
    for route in acting.router.routes:
        path, body = route.path.format(id=action, number=number), bodies.get(route.path, SIGNED)
        for headers, status in callers:
            assert client.post(path, json=body, headers=headers).status_code == status, (path, headers)
        for other in (read_only, wide_open):
            assert "Acting is off" in other.post(path, json=body, headers={"Cookie": reads}).json()["detail"]
    assert store.version() == before
    assert post(client, "pin", PIN, Cookie=writes, Origin="http://testserver")["author"] == "ana"


def test_a_ticket_system_answers_an_action_once_however_often_it_calls(client, store, hearank, monkeypatch):
    (action,) = returns(client)
    client.app.state.actions.refresh()
    assert action in client.get("/metrics").text
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda _: post(client, f"actions/{action}/done", SIGNED | {"reason": "a\r\nb"}), "12"))
    assert sorted((one["changed"], one["correction"], one["reason"]) for one in replies) == [
        (False, 1, "a b"),
        (True, 1, "a b"),
    ]
    assert (returns(client), action in client.get("/metrics").text) == ([], False)
    set_clock(monkeypatch, now() + timedelta(minutes=5))
    assert not post(client, f"actions/{action}/done")["changed"]
    assert "undo correction 1" in post(client, f"actions/{action}/decline", status=409)["detail"]
    (kept,) = json.loads(hearank("correct", "list", "--format", "json").stdout)
    assert (kept["author"], kept["kind"]) == ("tickets", "done")

    assert [post(client, "corrections/1/undo")["changed"] for _ in "12"] == [True, False]
    assert returns(client) == [action]
    assert "tickets" in hearank("correct", "list", "--undone").stdout
    for route in ("actions/nonsense/done", "corrections/9/undo"):
        post(client, route, status=404)


def test_names_and_tickets_comments_are_taken_in_any_script(client):
    name, coder = "\u0639\u0644\u06cc\u200c\u0631\u0636\u0627", "\U0001f469\u200d\U0001f4bb"
    assert client.post("/", data={"name": name, "token": WRITE}).status_code == 204
    reply = post(client, "pin", PIN | {"reason": f"\u200eINC\u200b-1:\u00a0fixed\x00{coder}"})
    assert (reply["author"], reply["reason"]) == (name, f"INC-1: fixed {coder}")


def test_a_late_retry_with_its_key_does_not_overrule_an_undoing(client):
    (action,), key = returns(client), {"Idempotency-Key": "INC-1 closed"}
    first = post(client, f"actions/{action}/decline", **key)
    post(client, f"corrections/{first['correction']}/undo")
    assert post(client, f"actions/{action}/decline", **key) == first | {"changed": False}
    assert returns(client) == [action]
    post(client, "pin", PIN, 409, **key)


def test_a_burn_in_is_not_recorded_twice(client, store, monkeypatch):
    for _ in "12":
        post(client, f"actions/{action_id('burn-in', 'a', '')}/done")
        set_clock(monkeypatch, now() + timedelta(seconds=1))
    assert read_corrections(store)["kind"].to_list() == ["burn-in"]


def test_a_pin_holds_at_once_and_replaces_no_one_elses(client, monkeypatch):
    assert ask(client, "/v1/pin", body=PIN | {"host": "C"})["changed"]
    assert client.get("/v1/hosts/c").json()["override"]["expires"] == format_time(now() + 7 * DAY)
    set_clock(monkeypatch, now() + timedelta(seconds=1))
    assert not post(client, "pin", PIN | {"host": "c"})["changed"]
    assert "Unpin it first" in post(client, "pin", PIN | {"host": "c", "author": "ana"}, 409)["detail"]
    assert [post(client, "unpin", SIGNED | {"host": "c"})["changed"] for _ in "12"] == [True, False]
    assert not client.get("/v1/hosts/c").json().get("override")


def test_an_incident_is_dismissed_once_and_a_refresh_is_asked_for(client, store):
    body = SIGNED | {"host": "a", "at": format_time(ago(3) + timedelta(minutes=30))}
    assert [post(client, "incidents/dismiss", body)["changed"] for _ in "12"] == [True, False]
    assert len(client.get("/v1/incidents").json()["incidents"]) == 2
    assert (store.path / "prompts/refresh").exists()
    post(client, "incidents/dismiss", body | {"at": format_time(ago(2))}, 404)


def test_a_dismissal_and_its_undoing_change_the_hosts_status_at_once(client, store, hearank, monkeypatch):
    def status():
        return client.get("/v1/hosts/b").json()["status"], client.get("/readyz").json()["as_of"]

    Workspace(store.path).import_failures(pl.DataFrame({"host": ["b"], "start": ago(1), "end": None}), source="open")
    hearank("train", "--ranker", "prior")
    hearank("rank")
    client.refresh()
    assert status() == ("down", ranked := format_time(now()))
    set_clock(monkeypatch, now() + timedelta(hours=1))
    number = post(client, "incidents/dismiss", SIGNED | {"host": "b", "at": format_time(ago(1))})["correction"]
    assert status() == ("up", ranked)  # and it passes for no fresher than it is
    post(client, f"corrections/{number}/undo")
    assert status() == ("down", ranked)


def test_changes_show_on_the_timelines_of_the_host_and_the_card(client, hearank):
    (action,), signed = returns(client), {"author": TAG, "reason": "why"}
    post(client, f"actions/{action}/decline", signed)
    hearank("correct", "undo", 1, "--author", "bo", "--reason", "a slip")
    hearank("actions", "done", action, "--author", "bo", "--reason", "sent")
    post(client, "pin", PIN)
    post(client, "incidents/dismiss", signed | {"host": "a", "at": format_time(ago(3))})
    events = {one["kind"]: one for one in rows_of(data_of(client.get("/").text)["events"]) if one["host"] == "a"}
    assert {kind: (one["by"], one["gpu"], one["undo"]) for kind, one in events.items() if one["by"]} == {
        "Undone": ("bo", CARD, None),
        "Action done": ("bo", CARD, 2),
        "Pinned": ("tickets", None, None),
        "Dismissed": (TAG, CARD, 3),
    }
    assert events["Undone"]["text"].endswith("a slip")


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        ({"author": None}, 422, "Give `author`"),
        ({"author": "a\x1bb"}, 422, "author must be one line"),
        ({"reason": " "}, 422, "reason must be one line"),
        ({"for": None}, 422, "every pin expires"),
        ({"for": "1000y", "tear": "safe"}, 422, "unknown field `tear`"),
        ({"host": "d"}, 404, "Not in the newest list"),
    ],
)
def test_a_request_that_cannot_be_met_says_why(client, change, status, words):
    assert words in post(client, "pin", PIN | change, status)["detail"]


def test_a_busy_or_read_only_store_is_explained(client, store, monkeypatch):
    monkeypatch.setattr(requests, "_WAIT_SECONDS", 0.01)
    connect = sqlite3.connect
    with closing(connect(store.path / "hearank.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        reply = client.post("/v1/pin", json=PIN)
    assert (reply.status_code, reply.headers["retry-after"], "Try again" in reply.text) == (503, "10", True)
    monkeypatch.setattr(
        sqlite3, "connect", lambda path, *more, **named: connect(f"file:{path}?mode=ro", *more, **named, uri=True)
    )
    assert "is read-only here" in post(client, "pin", PIN, 503)["detail"]
