"""`dmesg -H` gives the time only when the minute changes, and otherwise the seconds since the line before.

So a line is of the last minute above it only if no line between them was left out, as `grep` leaves them.
"""

import re
from collections import defaultdict
from dataclasses import dataclass

from hearank.core import Diagnostic, Subject, report

STAMPED = re.compile(
    rb"(?m)^(?P<before>(?P<host>[^\s:]++: )?(?:[a-z0-9]++ *: *[a-z]++ *: )?)"
    rb"\[(?:(?P<minute>[A-Z][a-z]{2} ?[ 0-9]?[0-9] [0-9]{2}:[0-9]{2})| *\+(?P<seconds>[0-9]{1,9}\.[0-9]+))\]"
    rb"(?P<message>.*)"
)
_STAMPED_OR_CUT = re.compile(STAMPED.pattern + rb"|^(?P<cut>[^\s:]++: |)--$")  # as `grep -C` marks what it left out
# What people search a GPU host's log for.
_SOUGHT = re.compile(
    rb"(?i)nv|xid|gpu|cuda|pci|aer|mce|edac|ecc|mlx|infiniband|bus|hardware|memory|oom|kill|therm|thrott"
    rb"|err|fail|fault|fatal|warn|crit|panic|bug|hung|timeout|reset"
)
_ENOUGH_OTHERS, _SHARE_OF_OTHERS = 50, 0.25  # of lines with none of those words: either shows a log that is whole


@dataclass
class _Output:
    """Of one host."""

    lines: int = 0
    others: int = 0
    seconds: float | None = None  # since the last line with a minute
    overran: bool = False  # a minute lasted over 60 seconds, so the line that began the next is missing

    def note(self, line: re.Match[bytes]) -> None:
        self.lines += 1
        self.others += not _SOUGHT.search(line["message"])
        if line["minute"]:
            self.seconds = 0
        elif self.seconds is not None:
            self.seconds += float(line["seconds"])
            self.overran |= self.seconds > 60

    @property
    def is_whole(self) -> bool:
        return not self.overran and self.others >= min(_ENOUGH_OTHERS, _SHARE_OF_OTHERS * self.lines)


def spelt_out(log: bytes) -> bytes:
    """With its minute on each line for which that can be told. The others keep their seconds, and are refused."""
    outputs: dict[bytes, _Output] = defaultdict(_Output)
    for line in STAMPED.finditer(log):
        outputs[line["host"] or b""].note(line)
    minutes: dict[bytes, bytes] = {}

    def with_minute(line: re.Match[bytes]) -> bytes:
        host = line["host"] or line["cut"] or b""
        if not line["seconds"]:
            minutes[host] = line["minute"]
        elif minutes.get(host) and outputs[host].is_whole:
            return b"%b[%b]%b" % (line["before"], minutes[host], line["message"])
        return line[0]

    return _STAMPED_OR_CUT.sub(with_minute, log)


def note_assumption(name: str) -> None:
    """Not every filter leaves a sign."""
    message = f"{name} is of `dmesg -H`, whose times are right only if no line was left out."
    remedy = "If it was filtered, import the output of `dmesg --time-format iso` instead."
    report(Diagnostic("log-lines.by-minute", "info", Subject("input", name), message, remedy))
