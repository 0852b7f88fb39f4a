"""The JSON that describes a stored list or model."""

from collections.abc import Mapping
from dataclasses import fields
from datetime import datetime
from typing import Any


def known_fields(document: Mapping[str, Any], kind: type, times: tuple[str, ...]) -> dict[str, Any]:
    """The arguments for the dataclass `kind`. A key that a later release added is passed over, and is no damage."""
    known = {field.name: document[field.name] for field in fields(kind) if field.name in document}
    return known | {name: datetime.fromisoformat(known[name]) for name in times if known.get(name)}
