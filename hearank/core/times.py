"""Times and durations as people type them. Every time is UTC."""

import math
import re
from datetime import UTC, datetime, timedelta

from hearank.core.errors import InputError

HOUR = timedelta(hours=1)
DAY = timedelta(days=1)
HOUR_SECONDS = 3600
DAY_SECONDS = 86_400
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
EARLIEST = datetime(1971, 1, 1, tzinfo=UTC)
LATEST = datetime(2100, 1, 1, tzinfo=UTC)
LONGEST = timedelta(days=365_000)
TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800, "y": 31_536_000}
_TERM = re.compile(r"([0-9]{1,20}(?:\.[0-9]{1,20})?|\.[0-9]{1,20})\s*(ms|min|[smhdwy])\s*")


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def parse_time(value: str | datetime) -> datetime:
    """Read an ISO 8601 time, to the second. Without a zone it is UTC, and a bare date means its 00:00."""
    try:
        time = datetime.fromisoformat(value.strip().upper()) if isinstance(value, str) else value
        time = time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise InputError(f"{value!r} is not a time. Write it as 2025-01-15 or 2025-01-15T06:30:00Z.") from None
    if not EARLIEST <= time < LATEST:
        raise InputError(f"{value!s} is out of range. Give a time from {EARLIEST.year} to {LATEST.year - 1}.")
    return time.replace(microsecond=0)


def format_time(time: datetime) -> str:
    return time.astimezone(UTC).strftime(TIME_FORMAT)


def parse_duration(text: str) -> timedelta:
    """Read a duration such as `90s`, `1.5h` or `1h30m`. A unit is required: a bare number is ambiguous."""
    terms = text.strip()
    if not terms or len(terms) > 100 or _TERM.sub("", terms):
        raise InputError(
            f"{text[:100]!r} is not a duration. Give a number of zero or more with a unit "
            "(ms, s, m, h, d, w or y), such as 90s or 1h30m."
        )
    seconds = sum(float(number) * _UNIT_SECONDS[unit] for number, unit in _TERM.findall(terms))
    if seconds > LONGEST.total_seconds():
        raise InputError(f"{text!r} is too long. The longest duration is 1000y.")
    return timedelta(seconds=seconds)


def format_duration(duration: timedelta) -> str:
    """Say a duration in its most readable unit, such as `45 s`, `1.8 h` or `12 days`."""
    seconds = duration.total_seconds()
    for unit, size, least in (("days", 86_400, 2), ("h", 3600, 1), ("min", 60, 1)):
        if abs(seconds) >= least * size:
            amount = seconds / size
            return f"{amount:,.0f} {unit}" if abs(amount) >= 10 else f"{amount:.2g} {unit}"
    return f"{seconds:.3g} s"


def say_time(seconds: float) -> str:
    if seconds < 1e11:
        return format_duration(timedelta(seconds=seconds))
    return "over 3,000 years" if math.isfinite(seconds) else "never"


def say_hours(hours: float) -> str:
    return say_time(hours * HOUR_SECONDS)


def floor_hour(time: datetime) -> datetime:
    return time.replace(minute=0, second=0, microsecond=0)


def to_micros(time: datetime) -> int:
    return (time - EPOCH) // timedelta.resolution


def from_micros(micros: int) -> datetime:
    return EPOCH + micros * timedelta.resolution
