"""How to read a site's exports, so that a timer can repeat an import."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from hearank.core import SettingsError, did_you_mean
from hearank.settings.section import Pattern, Section


class ImportMapping(Section):
    """Each key is the flag of that name."""

    columns: dict[str, str] = Field({}, description="Columns of hearank, each mapped to its heading in the file.")
    where: tuple[str, ...] = Field(
        (), description="Conditions that a row must all meet: `COLUMN=VALUE`, or with `!=`, `~REGEX` or `!~REGEX`."
    )
    host_from: str | None = Field(None, description="Builds the host's name from other columns, as `{rack}-{slot}`.")
    text_from: tuple[str, ...] = Field((), description="Failures: the columns of text in which to find hosts and Xids.")
    host_pattern: Pattern | None = Field(
        None, description="Failures: what a host's name looks like in that text. Otherwise the inventory's are sought."
    )
    alias_from: tuple[str, ...] = Field((), description="Hosts: the columns with their addresses or other names.")
    timezone: str = Field("UTC", description="The zone of times that give none: a name or an offset.")
    date_order: Literal["day-first", "month-first"] | None = Field(
        None, description="How to read dates like 03/04/2025."
    )
    encoding: str | None = Field(None, description="The file's encoding, if it is not UTF-8, UTF-16 or Windows-1252.")
    sheet: str | None = Field(None, description="The sheet of a workbook.")
    source: str | None = Field(None, description="Names where the file comes from. Ids and `replace` hold within it.")
    replace: bool = Field(False, description="The file is the whole truth, and supersedes its source's earlier rows.")
    on_conflict: Literal["correct", "add"] | None = Field(
        None, description="What a row means that may correct an earlier one, or be another. Otherwise it is refused."
    )


def apply_mapping(
    mappings: Mapping[str, ImportMapping], name: str, defaults: Mapping[str, Any], given: Mapping[str, Any]
) -> dict[str, Any]:
    """An import's arguments: those `given` beat the mapping's, which beat the `defaults`. Columns go one by one."""
    if name not in mappings:
        known = f" It has: {', '.join(mappings)}." if mappings else " Add it, and name the file with --config."
        raise SettingsError(f"The configuration has no [imports.{name}].{did_you_mean(name, mappings) or known}")
    mapped = mappings[name].model_dump(exclude_unset=True)
    if foreign := sorted(set(mapped) - set(defaults)):
        raise SettingsError(f"imports.{name}.{foreign[0]} is for another kind of table. Give each its own mapping.")
    return {**defaults, **mapped, **given, "columns": mappings[name].columns | dict(given.get("columns", {}))}
