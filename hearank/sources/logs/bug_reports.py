"""What nvidia-bug-report.sh writes: several logs in one file, with no years, and the latest boot first."""

import re
from dataclasses import dataclass
from datetime import datetime

from dateutil import parser

SIGN = b"Start of NVIDIA bug report log file"
_HEADING = re.compile(rb"^(?:_{20,}| *(journalctl -b -?[0-9]+|/var/log/\S+):)[ \r]*$", re.MULTILINE)
_DATE = re.compile(r"^Date: (.{8,80}?)\s*$", re.MULTILINE)
_HOST = re.compile(r"^uname: \S+ (?!localhost\b)(\w[\w.-]{0,254}) ", re.MULTILINE)
_ZONE = re.compile(r" ([A-Z]{3,5}|[+-][0-9]{2,4})(?: |$)")
_NO_YEAR = datetime(1, 12, 28)  # noqa: DTZ001 (the report's clock is the one on the wall, like that of its lines)


@dataclass(frozen=True)
class Section:
    content: bytes
    is_boot: bool  # one of the journal's, each of which ended before the one above it began


@dataclass(frozen=True)
class BugReport:
    host: str | None
    made: datetime | None  # on the host's clock. None if it is in a language that cannot be read
    zone: str | None
    sections: list[Section]


def parse_bug_report(content: bytes) -> BugReport:
    head = content[:4096].decode(errors="replace")
    host, date = _HOST.search(head), _DATE.search(head)
    zone = date and _ZONE.search(date[1])
    parts = _HEADING.split(content)[1:]
    sections = [
        Section(text, (heading or b"").startswith(b"journalctl"))
        for heading, text in zip(parts[::2], parts[1::2], strict=True)
    ]
    return BugReport(host[1] if host else None, _date(date[1]) if date else None, zone[1] if zone else None, sections)


def _date(text: str) -> datetime | None:
    try:
        made = parser.parse(text, default=_NO_YEAR, fuzzy=True, ignoretz=True)
    except (ValueError, OverflowError):
        return None
    return made if made.year != _NO_YEAR.year else None
