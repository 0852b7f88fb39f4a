"""What a check by `hearank doctor` found."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "warning", "error"]
    message: str
    lines: tuple[str, ...] = ()  # to copy into a file, as they are
