"""The OpenAPI schema. tests/test_one_answer.py holds the replies to questions to it."""

import pytest
from fastapi.openapi.models import OpenAPI

from hearank.report.reference import keys_of
from tests.support.lists import make_list
from tests.support.replies import ask

BODIES = {
    "/healthz": None,
    "/readyz": None,
    "/v1/alerts": {"status": "resolved"},
    "/kubernetes/prioritize": {"Pod": {}, "NodeNames": ["a"]},
    "/kubernetes/filter": {"Pod": {}, "NodeNames": ["a"]},
    "/volcano/prioritize": {"task": {}, "nodes": [{"Name": "a"}]},
    "/volcano/predicate": {"task": {}, "node": {"Name": "a"}},
}


@pytest.fixture
def client(client_for):
    client = client_for(make_list({"a": 0.1}), token="sesame")
    client.headers["Authorization"] = "Bearer sesame"
    return client


def test_every_key_and_parameter_is_described(client):
    api = client.get("/openapi.json").json()
    OpenAPI.model_validate(api)
    for path, methods in api["paths"].items():
        (route,) = methods.values()
        assert all(parameter.get("description") for parameter in route.get("parameters", [])), path
        if content := route["responses"]["200"]["content"].get("application/json"):
            keys = list(keys_of(content["schema"]))
            assert keys, path
            assert [key.name for key in keys if not key.description] == [], path


def test_the_routes_that_are_no_questions_keep_to_it_too(client):
    paths = client.get("/openapi.json").json()["paths"]
    assert {path for path in paths if not path.startswith("/v1")} - {"/metrics"} <= BODIES.keys()
    for path, body in BODIES.items():
        assert ask(client, path, body=body) is not None
