"""The few classes of risk that schedulers see, and operators' say over them."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

Scheduler = Literal["kubernetes", "slurm"]


class Tier(StrEnum):
    """From the most trusted to the least."""

    SAFE = "safe"
    NORMAL = "normal"
    UNKNOWN = "unknown"  # not up, so nothing vouches for it
    RISKY = "risky"


@dataclass(frozen=True)
class Override:
    """A pin, which holds a host in a tier, or an exemption, which keeps all marks off it."""

    host: Annotated[str, "The host that it is for."]
    tier: Annotated[Tier | None, "That it is held in. Null for an exemption."]
    reason: Annotated[str, "As its author gave it."]
    author: Annotated[str, "The user who made it."]
    expires: Annotated[datetime, "When it ends."]
