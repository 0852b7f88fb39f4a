"""The routes that read the history. tests/test_one_answer.py compares their answers with the commands'."""

import pytest
from fastapi.testclient import TestClient

from hearank.settings import Settings
from hearank.store import Store
from hearank.web.app import create_app
from tests.support.busy_site import BAD_CARD, HOSTS, add_busy_site
from tests.support.track_record import TODAY, add_list


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    add_busy_site(store := Store.open(tmp_path_factory.mktemp("busy"), create=True))
    with TestClient(create_app(store.path, Settings(), "sesame"), headers={"Authorization": "Bearer sesame"}) as client:
        yield client


def test_cards_and_incidents_by_host_and_by_page(client):
    cards = client.get("/v1/gpus?host=N090").json()
    assert [(card["gpu"], card["incidents"]) for card in cards["gpus"]] == [(BAD_CARD, 5)]
    incidents = client.get("/v1/incidents", params={"host": HOSTS[0], "offset": 1, "limit": 2}).json()
    assert (incidents["total"], len(incidents["incidents"]), incidents["simulated"]) == (6, 2, True)
    assert client.get("/v1/incidents?host=n125").json()["total"] == 0
    assert client.get("/v1/gpus?host=nowhere").status_code == 404
    assert client.get("/v1/gpus", headers={"Authorization": ""}).status_code == 401
    assert client.get("/docs", headers={"Authorization": ""}).status_code == 200


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/v1/explain/nowhere", 404),
        ("/v1/explain/GPU-0000000f-0000-4000-8000-000000000000", 404),
        ("/v1/explain/n[125-126]", 404),
        ("/v1/explain/n[1-2000]", 422),
        ("/v1/incidents?host=n[125-126]", 404),
        ("/v1/incidents?from=2026-02-01&to=2026-01-01", 422),
        ("/v1/explain/n090?horizon=soon", 422),
        ("/v1/impact/jobs?from=2026-02-01&to=2026-01-01", 422),
    ],
)
def test_a_name_that_nothing_has_is_not_found_and_a_wrong_parameter_is_refused(client, path, status):
    assert client.get(path).status_code == status


def test_what_there_is_none_of_yet_says_how_to_get_it(client_for, store):
    reply = client_for(add_list(store, TODAY)).get("/v1/impact/jobs")
    assert (reply.status_code, "hearank import jobs" in reply.json()["detail"]) == (404, True)


def test_an_empty_folder_is_not_taken_for_damage_and_is_left_empty(tmp_path):
    with TestClient(create_app(tmp_path, Settings())) as client:
        assert "no store yet" in client.get("/v1/sources").json()["detail"]
    assert list(tmp_path.iterdir()) == []


def test_an_error_names_the_routes_parameters(client):
    assert client.get("/v1/slow?from=2099-01-01").json()["detail"].endswith("Give an earlier `from=`.")
