"""Attributes: the metadata that changes while the hardware stays, such as a driver. A field's name tells which."""

import re

import polars as pl

from hearank.domain.records import METADATA_PREFIX, TIME, metadata_columns

# From `since` on, a host's `field`, named as its column is, has this `value`. Each field's first row is since
# `EARLIEST`, and may have no value.
ATTRIBUTES = pl.Schema(
    {
        "host": pl.String(),
        "field": pl.String(),
        "since": TIME,
        "value": pl.String(),
        "known": TIME,  # later than `since` only where monitoring first saw the field, which is no change
    }
)

# A `value` that a row of the hosts table had `until` a later import gave that row another.
OVERWRITTEN = pl.Schema(
    {"host": pl.String(), "in_service_from": TIME, "field": pl.String(), "value": pl.String(), "until": TIME}
)

_SOFTWARE = re.compile(
    r"driver|firmware|kernel|bios|microcode|cuda|rocm|nccl|ofed|version|^(bmc|gsp)$"
    r"|(?<![a-z])(fw|os|image|release|ver|software|config)(?![a-z])"
)
_HARDWARE = re.compile(r"(?<![a-z])(hardware|hw|serial|uuid|mac|ip|cores|date)(?![a-z])|board.(ver|rev)")
_REMARK = re.compile(
    r"(?<![a-z])(notes?|comments?|remarks?|description|reason|ticket|change|changed|status|state|updated|wave|by)(?![a-z])"
)


def is_attribute(column: str) -> bool:
    name = column.removeprefix(METADATA_PREFIX).lower()
    return bool(_SOFTWARE.search(name)) and not _HARDWARE.search(name)


def attribute_columns(frame: pl.DataFrame) -> list[str]:
    return list(filter(is_attribute, metadata_columns(frame)))


def hardware_columns(frame: pl.DataFrame) -> list[str]:
    """Those in which another value may mean other hardware."""
    return ["gpus", *(name for name in metadata_columns(frame) if not (is_attribute(name) or _REMARK.search(name)))]
