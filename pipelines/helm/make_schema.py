"""Writes the chart's values.schema.json. What `config` may hold comes from hearank's own settings."""

import json
from pathlib import Path
from typing import Any

from hearank.settings import Settings

Schema = dict[str, Any]
SCHEMA = Path(__file__).parent / "hearank/values.schema.json"
TEXT, FLAG = {"type": "string"}, {"type": "boolean"}
NAME = {"type": "string", "pattern": "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"}
NAME_OR_NONE = {"type": "string", "pattern": "^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$"}
OBJECTS = {"type": "array", "items": {"type": "object"}}
TEXTS_BY_NAME = {"type": "object", "additionalProperties": TEXT}
# The chart sets these from `server`, so that they agree with its mounts, probes and Service.
SET_BY_THE_CHART = ("host", "port", "token_file", "write_token_file", "tls_cert_file", "tls_key_file", "client_ca_file")


def table(**properties: Schema) -> Schema:
    return {"type": "object", "additionalProperties": False, "properties": properties}


def shape_of(node: Schema, definitions: dict[str, Schema]) -> Schema:
    """The keys, types and choices of a pydantic schema. Ranges and formats are left to hearank, which explains them."""
    if "$ref" in node:
        return shape_of(definitions[node["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in node:
        options = [shape_of(one, definitions) for one in node["anyOf"] if one.get("type") != "null"]
        return options[0] if len(options) == 1 else {"anyOf": options}
    if "properties" in node:
        return table(**{key: or_null(shape_of(one, definitions)) for key, one in node["properties"].items()})
    inner = {key: node[key] for key in ("items", "additionalProperties") if isinstance(node.get(key), dict)}
    kept = {key: node[key] for key in ("type", "enum") if key in node}
    return kept | {key: shape_of(one, definitions) for key, one in inner.items()}


def or_null(shape: Schema) -> Schema:
    """A later values file takes a setting back with null."""
    if "enum" in shape:
        return {"enum": [*shape["enum"], None]}
    return shape | {"type": [shape["type"], "null"]} if "type" in shape else shape


def settings() -> Schema:
    whole = Settings.model_json_schema()
    shape = shape_of(whole, whole["$defs"])
    for key in SET_BY_THE_CHART:
        del shape["properties"]["serve"]["properties"][key]
    return shape


def values() -> Schema:
    names = {"type": "array", "items": NAME, "uniqueItems": True}
    amounts = {"type": "object", "additionalProperties": {"type": ["string", "number"]}}
    resources = table(requests=amounts, limits=amounts)
    file_name = {"pattern": "^[-._a-zA-Z0-9]+$", "not": {"const": "hearank.toml"}}
    return table(
        image=table(repository=TEXT | {"minLength": 1}, tag=TEXT, pullSecrets=names),
        configText=TEXT,
        files=TEXTS_BY_NAME | {"propertyNames": file_name},
        storage=table(
            existingClaim=NAME_OR_NONE,
            size=TEXT | {"pattern": "^[0-9.]+[MGTP]i?$"},
            className=NAME_OR_NONE,
            accessMode={"enum": ["ReadWriteOnce", "ReadWriteMany"]},
        ),
        jobs=table(
            mode={"enum": ["schedule", "cron"]},
            cron=table(nightly=TEXT | {"minLength": 1}, ingest=TEXT),
            secrets=names,
            volumes=OBJECTS,
            volumeMounts=OBJECTS,
            serviceAccountAnnotations=TEXTS_BY_NAME,
            resources=resources,
        ),
        server=table(
            replicas={"type": "integer", "minimum": 0},
            tokenSecret=NAME_OR_NONE,
            writeTokenSecret=NAME_OR_NONE,
            tlsSecret=NAME_OR_NONE,
            clientCertificates=FLAG,
            resources=resources,
        ),
        nodeSync={"enum": ["none", "manual", "automatic"]},
        monitoring=table(
            prometheusOperator=FLAG, labels=TEXTS_BY_NAME, clientSecret=NAME_OR_NONE, grafanaDashboard=FLAG
        ),
        nodeSelector=TEXTS_BY_NAME,
        tolerations=OBJECTS,
        podSecurityContext={"type": "object"},
        **{"global": {"type": "object"}},  # which Helm adds when this is part of another chart
        config=settings(),
    ) | {"required": ["nodeSync"]}


def text() -> str:
    about = {"$schema": "http://json-schema.org/draft-07/schema#", "$comment": "Written by ../make_schema.py."}
    return as_json(about | values()) + "\n"


def as_json(value: Any, indent: str = "") -> str:
    """A line for each setting, so that a change reads well."""
    if len(line := json.dumps(value)) <= 90 or not isinstance(value, dict):
        return line
    lines = (f'{indent}  "{key}": {as_json(one, indent + "  ")}' for key, one in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


if __name__ == "__main__":
    SCHEMA.write_text(text())
