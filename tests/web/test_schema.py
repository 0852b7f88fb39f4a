"""The OpenAPI schema. tests/test_one_answer.py holds the replies to questions to it."""

import html
import json
import shlex

import jsonschema
import pytest
from fastapi.openapi.models import OpenAPI

from hearank.report.reference import example_call, keys_of
from tests.support.lists import make_list
from tests.support.page import words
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


def test_the_reference_marks_what_is_required_and_its_examples_are_whole_calls(client_for):
    client = client_for(make_list({"gpu-07": 0.1, "gpu-08": 0.2}, metadata={"rack": {"gpu-07": "r1"}}), "t")
    page = words(client.get("/docs").text)
    assert ("by string required" in page, "gpus integer required" in page, "percent number required" in page) == (
        True,
        True,
        False,
    )
    for path, methods in client.app.openapi()["paths"].items():
        ((method, route),) = methods.items()
        call = shlex.split(example_call(method, path, route))
        address = next(word for word in call if word.startswith("$HEARANK"))
        assert address in html.unescape(page)
        required = [one["name"] for one in route.get("parameters", []) if one["required"] and one["in"] == "query"]
        assert [name for name in required if f"{name}=" not in address] == [], path
        if method == "post":
            jsonschema.validate(json.loads(call[-1]), route["requestBody"]["content"]["application/json"]["schema"])
