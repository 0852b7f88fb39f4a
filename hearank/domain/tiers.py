"""The few classes of risk that schedulers see, and operators' say over them."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Literal

Scheduler = Literal["kubernetes", "slurm"]


class Tier(StrEnum):
    """From the most trusted to the least."""

    SAFE = "safe"
    NORMAL = "normal"
    UNKNOWN = "unknown"  # down or not reporting, so nothing vouches for it
    RISKY = "risky"


@dataclass(frozen=True)
class Override:
    """A pin, which holds a host in a tier, or an exemption, which keeps all marks off it."""

    host: str
    tier: Tier | None  # None for an exemption
    reason: str
    author: str
    expires: datetime
