"""Write configuration.md from the settings themselves: python docs/make_configuration.py"""

import json
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import get_args

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from hearank.settings import Settings

PAGE = Path(__file__).with_name("configuration.md")
INTRODUCTION = """\
# Configuration

One TOML file, named by `--config FILE` or `HEARANK_CONFIG`. Every setting has a default, so the file is optional. An
unknown key is an error that suggests the right one. [`configs/`](../configs) has commented examples.

- The store is not in the file. It is `--store DIR` or `HEARANK_STORE`, and otherwise `./hearank-store`.
- A duration is text with a unit: `"90s"`, `"1h30m"`, `"7d"`. Times are UTC.
- A relative path starts from the file's own folder. Secrets come from files or the environment.

This page is written by `python docs/make_configuration.py`.
"""


def page() -> str:
    return "\n".join([INTRODUCTION, *_sections(Settings, "", {})])


def _sections(model: type[BaseModel], path: str, listed: dict[str, str]) -> Iterator[str]:
    """`listed` maps the descriptions given so far to their sections, so that inherited settings are not repeated."""
    rows, inner, inherited = [], [], set()
    for name, field in model.model_fields.items():
        kinds = (field.annotation, *get_args(field.annotation))
        if section := next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)), None):
            default = field.get_default(call_default_factory=True)
            inner.append((section, f"{path}.{name}{'.NAME' * isinstance(default, dict)}".lstrip(".")))
            if isinstance(default, BaseModel) or not path:
                continue
        if not field.description:
            raise ValueError(f"{path}.{name} has no description")
        if path.startswith(f"{listed.setdefault(field.description, path)}.") and path.endswith("servers"):
            inherited.add(listed[field.description])
        else:
            default = None if field.is_required() or section else field.get_default(call_default_factory=True)
            rows.append(f"| `{name}` | {_as_toml(default)} | {field.description.replace('|', '&#124;')} |")
    if rows or inherited:
        yield f"## `[[{path}]]`\n" if inherited else f"## `[{path}]`\n"
        yield from (f"Each takes the connection and query settings of `[{parent}]`.\n" for parent in inherited)
    if rows:
        yield from ("| Key | Default | Meaning |", "|---|---|---|", *rows, "")
    for section, inner_path in inner:
        yield from _sections(section, inner_path, listed)


def _as_toml(value: object) -> str:
    if isinstance(value, timedelta):
        units = ("d", 86_400), ("h", 3600), ("m", 60), ("s", 1)
        value = next(
            f"{value.total_seconds() / size:g}{unit}"
            for unit, size in units
            if size == 1 or value.total_seconds() % size == 0 < value.total_seconds()
        )
    return "" if value is None else f"`{json.dumps(to_jsonable_python(value)).replace('|', '&#124;')}`"


if __name__ == "__main__":
    PAGE.write_text(page())
