"""The OpenAPI schema of what routes return, from the same types and keys as their JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from datetime import datetime
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin, is_typeddict

import msgspec

from hearank.core.results import INLINE, OPTIONAL, keys_of

Responses = dict[int | str, dict[str, Any]]
UNCHANGED: Responses = {304: {"description": "The caller's ETag is still current."}}
# The HTTP server gives this itself, before any route is reached.
UNREADABLE: Responses = {400: {"description": "The address or the headers are over 64 KiB, or are not HTTP."}}


@dataclass(frozen=True)
class Problem:
    detail: Annotated[str, "What is wrong, and the remedy."]


def gives(result: Any, *errors: int) -> Responses:
    """A route's `responses`: the type that it returns, and the statuses of its errors."""
    return {200: _content(result)} | problems(*errors)


def problems(*statuses: int) -> Responses:
    return {status: _content(Problem) for status in statuses}


def schema_of(kind: Any) -> dict[str, Any]:
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return {"anyOf": list(map(schema_of, parts))}
    if origin in (list, tuple, Sequence):
        return {"type": "array", "items": schema_of(parts[0])}
    if origin in (dict, Mapping):
        return {"type": "object", "additionalProperties": schema_of(parts[1])}
    if is_dataclass(kind) or is_typeddict(kind):
        return _object(kind)
    if kind is datetime:
        return {"type": "string", "format": "date-time"}
    schema = msgspec.json.schema(kind)
    return next(iter(schema.get("$defs", {}).values()), schema)  # an enum is defined apart


def _object(kind: Any) -> dict[str, Any]:
    properties: dict[str, Any] = {}
    required: list[str] = []
    for key in keys_of(kind):
        schema = schema_of(key.kind)
        if INLINE in key.marks:
            properties |= schema["properties"]
            required += schema["required"]
        else:
            properties[key.name] = schema | {"description": key.description}
            required += [] if OPTIONAL in key.marks else [key.name]
    return {"title": kind.__name__, "type": "object", "properties": properties, "required": required}


def _content(kind: Any) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema_of(kind)}}}
