"""The metadata fields that hold a host's other names. They join its evidence, and group nothing."""

import re

from hearank.domain.records import METADATA_PREFIX

ALIASES = "aliases"
# Beside our own field, the primary address as NetBox's exports and its API head it.
_FIELD = re.compile(rf"{ALIASES}|(primary_)?ip(v?[46])?([_.]address)?")


def holds_aliases(column: str) -> bool:
    return column.startswith(METADATA_PREFIX) and bool(_FIELD.fullmatch(column.removeprefix(METADATA_PREFIX)))
