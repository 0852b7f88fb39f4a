"""The API's reference, from its OpenAPI schema. Swagger's page would load its scripts from another site."""

import json
import shlex
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import urlencode

from hearank.report.templating import fill

Schema = dict[str, Any]


class Key(NamedTuple):
    name: str  # with its path, as in `hosts[].rank`
    kind: str
    description: str
    required: bool = False


def render_reference(api: Schema) -> str:
    routes = [
        {
            "name": f"{method.upper()} {path}",
            "tag": route["tags"][0],
            "description": route.get("description", ""),
            "example": example_call(method, path, route),
            "parts": {
                "Parameters": parameters_of(route),
                "Body": body_keys(route.get("requestBody", {})),
                "Reply": [key._replace(required=False) for key in body_keys(route["responses"]["200"])],
            },
            "statuses": {status: reply["description"] for status, reply in sorted(route["responses"].items())},
        }
        for tag in api["tags"]
        for method, path, route in routes_of(api, tag["name"])
    ]
    paragraphs = api["info"]["description"].split("\n\n")
    return fill(
        "reference.html", version=api["info"]["version"], paragraphs=paragraphs, tags=api["tags"], routes=routes
    )


def routes_of(api: Schema, tag: str) -> list[tuple[str, str, Schema]]:
    """The method, the path and the schema of each."""
    every = ((method, path, route) for path, methods in api["paths"].items() for method, route in methods.items())
    return [(method, path, route) for method, path, route in every if tag in route["tags"]]


def example_call(method: str, path: str, route: Schema) -> str:
    """A `curl` command, with each parameter and key that has an example. All that are required must have one."""
    examples = {one["name"]: (one["in"], one["schema"].get("examples")) for one in route.get("parameters", [])}
    in_path, in_query = (
        {name: of[0] for name, (where, of) in examples.items() if of and where == part} for part in ("path", "query")
    )
    address = path.format(**in_path) + (f"?{urlencode(in_query, safe=':[],=')}" if in_query else "")
    words = [f'curl {"-g " if "[" in address else ""}"$HEARANK{address}"']
    if route.get("security"):
        words.append(f'-H "Authorization: Bearer ${"WRITE_" if "acting" in route["tags"] else ""}TOKEN"')
    if method == "post":
        body = json.dumps(_example_of(_schema_of(route["requestBody"])))
        words.append(f"-H 'Content-Type: application/json' -d {shlex.quote(body)}")
    return " \\\n  ".join(words)


def body_keys(part: Schema) -> list[Key]:
    """Of a request or a reply."""
    return list(keys_of(_schema_of(part)))


def parameters_of(route: Schema) -> list[Key]:
    return [
        Key(
            one["name"] + (" (header)" if one["in"] == "header" else ""),
            _kind(one["schema"]),
            one.get("description", ""),
            one["required"],
        )
        for one in route.get("parameters", [])
    ]


def _example_of(schema: Schema) -> Any:
    if "examples" in schema:
        return schema["examples"][0]
    return {name: inner["examples"][0] for name, inner in schema["properties"].items() if "examples" in inner}


def _schema_of(part: Schema) -> Schema:
    schema: Schema = part.get("content", {}).get("application/json", {}).get("schema", {})
    return schema


def keys_of(schema: Schema, path: str = "") -> Iterator[Key]:
    for option in _options(schema):
        if "items" in option:
            yield from keys_of(option["items"], f"{path}[]")
        for name, inner in option.get("properties", {}).items():
            whole = f"{path}.{name}" if path else name
            yield Key(whole, _kind(inner), inner.get("description", ""), name in option.get("required", ()))
            yield from keys_of(inner, whole)


def _options(schema: Schema) -> list[Schema]:
    options: list[Schema] = schema.get("anyOf", [schema])
    return options


def _kind(schema: Schema) -> str:
    def said(option: Schema) -> str:
        if "enum" in option:
            return ", ".join(option["enum"])
        return "time" if option.get("format") == "date-time" else option.get("type", "anything")

    default = "" if schema.get("default") in (None, []) else f"; {str(schema['default']).lower()} by default"
    return " or ".join(map(said, _options(schema))) + default
