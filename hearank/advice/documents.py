"""A typed result as the dict that JSON and CSV show."""

import math
from dataclasses import fields, is_dataclass
from typing import Any

INLINE = {"inline": True}  # the metadata of a field whose own fields take its place


def as_document(result: Any) -> dict[str, Any]:
    """The fields in order. JSON has no infinity, so "never" is null."""
    document: dict[str, Any] = {}
    for field in fields(result):
        value = getattr(result, field.name)
        if is_dataclass(value):
            value = as_document(value)
        elif isinstance(value, float) and not math.isfinite(value):
            value = None
        document |= value if field.metadata == INLINE else {field.name: value}
    return document
