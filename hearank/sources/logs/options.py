"""What a user says of a log."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal


@dataclass(frozen=True)
class LogOptions:
    """What some logs leave out. Each is used only for the lines that need it."""

    host: str | None = None
    year: int | None = None  # of the first line
    timezone: str = "UTC"
    boot_time: datetime | None = None
    date_order: Literal["day-first", "month-first"] | None = None  # of a BMC's dates
    unfiltered: bool = False  # no line of `dmesg -H` was left out
