"""Writing a first configuration file, with a comment on each choice."""

from collections.abc import Mapping
from typing import Any

import tomlkit
from pydantic_core import to_jsonable_python

from hearank.core import printable
from hearank.settings.root import Settings


def settings_text(values: Mapping[str, Mapping[str, Any]], remarks: Mapping[str, list[str]]) -> str:
    """Each section's values under the settings' own descriptions, and after them that section's remarks."""
    lines = ["# Written by `hearank init`. Every other setting has a default: see docs/reference/settings.md."]
    defaults = Settings()
    for name, section in values.items():
        lines += ["", f"[{name}]"]
        fields = type(getattr(defaults, name)).model_fields
        for key, value in section.items():
            lines += [f"# {fields[key].description}", assignment(key, value)]
        if name in remarks:
            lines += ["", *(f"# {printable(remark)}".rstrip() for remark in remarks[name])]
    return "\n".join([*lines, ""])


def assignment(key: str, value: Any) -> str:
    if isinstance(value := to_jsonable_python(value), dict):
        table = tomlkit.inline_table()
        table.update(value)
        value = table
    return tomlkit.dumps({key: value}).strip()
