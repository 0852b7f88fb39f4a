"""What stands before a message: a time in one of a dozen forms, and perhaps a host and a program."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from hearank.core import InputError
from hearank.sources.zones import MONTHS

_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001 (times here are as a clock on the wall shows them)
_NAME = r"[\w][\w.:-]{0,254}"
_CLOCK = r"[0-9]{2}:[0-9]{2}:[0-9]{2}(?:[.,][0-9]{1,9})?"
_WEEKDAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun) "
_DELTA = r"(?: *< *[0-9.]+ *>)?"
_PREFIX = re.compile(
    r"\W*?"  # stray bytes
    r"(?:(?P<relay>[\w.-]{1,255}): )??"  # pdsh and clush put the host first
    r"(?:<[0-9]{1,3}>(?:1 )?|[a-z]+ *:[a-z]+ *: )?"  # facility and level
    r"(?:"
    rf"(?P<iso>[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}[T ]{_CLOCK})(?P<offset>Z|[+-][0-9]{{2}}:?[0-9]{{2}})?"
    rf"|{_WEEKDAY}(?P<full>[0-9-]{{10}} {_CLOCK}) (?P<zone>[A-Za-z]+|[+-][0-9]+)"
    rf"|\[?(?:{_WEEKDAY})?(?P<month>(?i:{'|'.join(MONTHS)})) {{0,2}}(?P<day>[0-9]{{1,2}}) "
    rf"(?P<clock>{_CLOCK}|[0-9]{{2}}:[0-9]{{2}}(?=\]))(?: (?P<year>[0-9]{{4}})(?={_DELTA}\]))?{_DELTA}\]?"
    r"|(?P<epoch>[0-9]{9,10}\.[0-9]{1,9})"
    rf"|\[ *(?P<uptime>[0-9]{{1,9}}(?:\.[0-9]{{1,9}})?){_DELTA} *\]"
    r"|[0-9]+,[0-9]+,(?P<micros>[0-9]{1,15}),[^;]*;"  # /dev/kmsg
    r")"
)
_KERNEL = re.compile(
    rf"(?: +(?P<host>{_NAME}))??(?: kern\.[a-z]+)? +kernel(?:\[[0-9]*\])?(?::| - )|(?:\s|\[[^\]]*\])*$"
)
_NO_HOST = ("localhost", "localhost.localdomain")
# Days are counted roughly, with 31 to each month, since only the year is wanted of them.
_YEAR = 12 * 31
_OUT_OF_ORDER = 45  # days by which a line may be older than the one before it. Any older, and it is of the next year.
_STRAGGLING = 7  # the same across New Year, where December after January is mostly just a quiet year


class Stamp(NamedTuple):
    wall: datetime
    zone: str | None


@dataclass
class Clock:
    """Gives lines their times. Many say no year, so it follows the months through a log, and from file to file."""

    year: int | None
    boot_time: datetime | None
    _day: int | None = None  # of the latest line, counted from the year 0
    _first_day: int | None = None  # of the latest file's first line

    def begin_file(self) -> None:
        self._day = None

    def follow(self, prefix: re.Match[str]) -> int | None:
        """Note a line's date, and return its year if that has to be worked out and can be."""
        if not prefix["month"] or prefix["year"] or self.year is None:
            return None
        day = 31 * MONTHS.index(prefix["month"].lower()) + min(max(int(prefix["day"]), 1), 31) - 1
        if self._day is not None:
            back = _OUT_OF_ORDER if day <= self._day % _YEAR else _STRAGGLING
            self._day += (day - self._day + back) % _YEAR - back
        else:
            # Rotated files, and those of several hosts, may begin on either side of New Year.
            earlier = _YEAR * self.year + day if self._first_day is None else self._first_day
            step = (day - earlier + _YEAR // 2) % _YEAR - _YEAR // 2
            near = abs(step) <= _OUT_OF_ORDER
            self._day = self._first_day = earlier + step if near else earlier - earlier % _YEAR + day
        return self._day // _YEAR

    def read(self, prefix: re.Match[str], name: str) -> Stamp:
        """Raises `ValueError` for a date that no calendar has."""
        year = self.follow(prefix)
        if text := prefix["iso"] or prefix["full"]:
            return Stamp(datetime.fromisoformat(text), prefix["offset"] or prefix["zone"])
        if prefix["epoch"]:
            return Stamp(_EPOCH + timedelta(seconds=float(prefix["epoch"])), "Z")
        if prefix["month"]:
            if not (year := int(prefix["year"] or 0) or year):
                raise InputError(f"The times in {name} have no year. Give the year of its first line with --year.")
            month, day = MONTHS.index(prefix["month"].lower()) + 1, int(prefix["day"])
            if (month, day) == (2, 29) and year % 4:
                raise InputError(f"{name} has a line of 29 February, which {year} lacks. Check --year.")
            return Stamp(datetime.fromisoformat(f"{year:04}-{month:02}-{day:02}T{prefix['clock']}"), None)
        if self.boot_time is None:
            raise InputError(
                f"The times in {name} are seconds since boot. Give --boot-time (`TZ=UTC uptime -s` prints it), "
                "or import the output of `dmesg --time-format iso`."
            )
        seconds = float(prefix["uptime"] or int(prefix["micros"]) / 1e6)
        return Stamp(self.boot_time.replace(tzinfo=None) + timedelta(seconds=seconds), "Z")


def match_prefix(line: str) -> re.Match[str] | None:
    return _PREFIX.match(line[:1000])


def sender_of(prefix: re.Match[str], message_at: int) -> tuple[bool, str | None]:
    """Whether the kernel wrote the line, and not a program that quotes it; and the host, if the line names one."""
    if not (found := _KERNEL.match(prefix.string, prefix.end(), message_at)):
        return False, None
    return True, prefix["relay"] if found["host"] in (None, *_NO_HOST) else found["host"]
