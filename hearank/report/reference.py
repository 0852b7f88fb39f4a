"""The API's reference, from its OpenAPI schema. Swagger's page would load its scripts from another site."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from hearank.report.templating import fill

Schema = dict[str, Any]


class Key(NamedTuple):
    name: str  # with its path, as in `hosts[].rank`
    kind: str
    description: str


def render_reference(api: Schema) -> str:
    def body_keys(part: Schema) -> list[Key]:
        return list(keys_of(part.get("content", {}).get("application/json", {}).get("schema", {})))

    routes = [
        {
            "name": f"{method.upper()} {path}",
            "description": route.get("description", ""),
            "parts": {
                "Parameters": [
                    Key(one["name"], _kind(one["schema"]), one.get("description", ""))
                    for one in route.get("parameters", [])
                ],
                "Body": body_keys(route.get("requestBody", {})),
                "Reply": body_keys(route["responses"]["200"]),
            },
            "statuses": {status: reply["description"] for status, reply in sorted(route["responses"].items())},
        }
        for path, methods in sorted(api["paths"].items(), key=lambda entry: not entry[0].startswith("/v1"))
        for method, route in methods.items()
    ]
    return fill("reference.html", version=api["info"]["version"], routes=routes)


def keys_of(schema: Schema, path: str = "") -> Iterator[Key]:
    for option in _options(schema):
        if "items" in option:
            yield from keys_of(option["items"], f"{path}[]")
        for name, inner in option.get("properties", {}).items():
            whole = f"{path}.{name}" if path else name
            yield Key(whole, _kind(inner), inner.get("description", ""))
            yield from keys_of(inner, whole)


def _options(schema: Schema) -> list[Schema]:
    options: list[Schema] = schema.get("anyOf", [schema])
    return options


def _kind(schema: Schema) -> str:
    def said(option: Schema) -> str:
        if "enum" in option:
            return ", ".join(option["enum"])
        return "time" if option.get("format") == "date-time" else option.get("type", "anything")

    default = "" if schema.get("default") is None else f"; {str(schema['default']).lower()} by default"
    return " or ".join(map(said, _options(schema))) + default
