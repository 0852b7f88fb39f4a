"""The routes that read the history, and the schema against what every route really gives."""

import json
from dataclasses import replace

import polars as pl
import pytest
from fastapi.testclient import TestClient

from hearank.advice.list_impact import list_impact
from hearank.core.results import as_document
from hearank.history.loading import load_history
from hearank.report.reference import keys_of
from hearank.settings import Settings, load_settings
from hearank.store import Store
from hearank.store.lists import save_list
from hearank.web.app import create_app
from tests.support.busy_site import BAD_CARD, CONFIG, HOSTS, add_busy_site
from tests.support.lists import make_list
from tests.support.track_record import TODAY, add_list

BODIES = {
    "/v1/placement": {"gpus": 56, "groups": 7},
    "/v1/alerts": {"status": "resolved"},
    "/kubernetes/prioritize": {"Pod": {}, "NodeNames": ["n090"]},
    "/kubernetes/filter": {"Pod": {}, "NodeNames": ["n090"]},
    "/volcano/prioritize": {"task": {}, "nodes": [{"Name": "n090"}]},
    "/volcano/predicate": {"task": {}, "node": {"Name": "n090"}},
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    store = Store.open(tmp_path_factory.mktemp("busy"), create=True)
    risks = add_busy_site(store)
    (store.path / "hearank.toml").write_text(CONFIG)
    settings = load_settings(store.path / "hearank.toml")
    risks.impact.extend(map(as_document, list_impact(risks, load_history(store, settings, TODAY), settings)))
    down = make_list({}, as_of=TODAY, down=["n126.dc.example"]).hosts
    save_list(store, replace(risks, hosts=pl.concat([risks.hosts, down], how="diagonal")))
    with TestClient(create_app(store.path, settings, "sesame"), headers={"Authorization": "Bearer sesame"}) as client:
        yield store, client


def paths_in(value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from paths_in(item, f"{path}[]")
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield (whole := f"{path}.{name}" if path else name)
            yield from paths_in(inner, whole)


def test_the_schema_describes_every_key_of_every_reply_and_no_other(site):
    _, client = site
    api = client.get("/openapi.json").json()
    for path, methods in api["paths"].items():
        ((method, route),) = methods.items()
        if not (content := route["responses"]["200"]["content"].get("application/json")):
            continue
        reply = client.request(method, path.format(host="n090"), params={"by": "rack"}, json=BODIES.get(path))
        assert reply.status_code == 200, (path, reply.text)
        keys = list(keys_of(content["schema"], api["components"]["schemas"]))
        assert [key.name for key in keys if not key.description] == [], path
        assert all(parameter.get("description") for parameter in route.get("parameters", [])), path
        # The keys of a mapping, such as a host's metadata, are the user's own.
        described, given = {key.name for key in keys}, set(paths_in(reply.json()))
        parents = {name.rpartition(".")[0] for name in described}
        own = {
            name
            for name in given
            if name.rpartition(".")[0] not in parents or (name.startswith("lists[].") and "@" in name)
        }
        assert given - own - described == set(), path
        assert described - given <= {name for name in described if name.startswith(("one_more_domain.", "Nodes."))}, (
            path
        )


@pytest.mark.parametrize(
    ("path", "command", "key"),
    [
        ("/v1/scorecard", ["scorecard"], None),
        ("/v1/impact/jobs", ["impact", "jobs"], None),
        ("/v1/domains?by=switch", ["top", "--by", "switch"], "domains"),
    ],
)
def test_a_route_gives_what_its_command_does(site, hearank, path, command, key):
    store, client = site
    printed = hearank(*command, "--store", store.path, "--config", store.path / "hearank.toml", "--format", "json")
    replied, printed = client.get(path).json(), json.loads(printed.stdout)
    assert (replied[key] == printed[key]) if key else (replied == printed)


def test_cards_and_incidents_by_host_and_by_page(site):
    _, client = site
    cards = client.get("/v1/gpus?host=N090").json()
    assert [(card["gpu"], card["incidents"]) for card in cards["gpus"]] == [(BAD_CARD, 5)]
    incidents = client.get("/v1/incidents", params={"host": HOSTS[0], "offset": 1, "limit": 2}).json()
    assert (incidents["total"], len(incidents["incidents"]), incidents["simulated"]) == (6, 2, True)
    assert client.get("/v1/incidents?host=n125").json()["total"] == 0
    assert client.get("/v1/gpus?host=nowhere").status_code == 404
    assert client.get("/v1/gpus", headers={"Authorization": ""}).status_code == 401
    assert client.get("/docs", headers={"Authorization": ""}).status_code == 200


def test_what_there_is_none_of_yet_says_how_to_get_it(client_for, store):
    reply = client_for(add_list(store, TODAY)).get("/v1/impact/jobs")
    assert (reply.status_code, "hearank import jobs" in reply.json()["detail"]) == (404, True)


def test_an_empty_folder_is_not_taken_for_damage_and_is_left_empty(tmp_path):
    with TestClient(create_app(tmp_path, Settings())) as client:
        assert "no store yet" in client.get("/v1/sources").json()["detail"]
    assert list(tmp_path.iterdir()) == []
