"""How the recurring tasks are faring."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class TaskStatus:
    last_success: datetime | None
    failing: bool  # its last attempt failed
