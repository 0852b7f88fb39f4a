"""`dmesg -H` gives the time only when the minute changes, and otherwise the seconds since the line before.

So a line is of the last minute above it only if no line between them was left out. `grep` may leave no sign of that,
which is why the user has to say that the output is whole.
"""

import re

STAMPED = re.compile(
    rb"(?m)^(?P<before>(?P<host>[^\s:]++(?:: |\t))? ?(?:[a-z0-9]++ *: *[a-z]++ *: )?)"
    rb"\[(?:(?P<minute>[A-Z][a-z]{2} ?[ 0-9]?[0-9] [0-9]{2}:[0-9]{2})| *\+(?P<seconds>[0-9]{1,9}\.[0-9]+))\]"
)
# `grep -C` marks what it left out.
_STAMPED_OR_CUT = re.compile(STAMPED.pattern + rb"|^(?P<cut>[^\s:]++(?:: |\t)|) ?--$")


def spelt_out(log: bytes) -> bytes:
    """With its minute on each line, unless the log shows that lines are missing. Those keep their seconds."""
    gapped, minutes = _hosts_with_gaps(log), dict[bytes | None, bytes]()

    def with_minute(line: re.Match[bytes]) -> bytes:
        host = line["host"] or line["cut"] or None
        if not line["seconds"]:
            minutes[host] = line["minute"]
        elif minutes.get(host) and host not in gapped:
            return b"%b[%b]" % (line["before"], minutes[host])
        return line[0]

    return _STAMPED_OR_CUT.sub(with_minute, log)


def _hosts_with_gaps(log: bytes) -> set[bytes | None]:
    """Where a minute lasts over 60 seconds, the line that began the next is missing."""
    elapsed, gapped = dict[bytes | None, float](), set[bytes | None]()
    for line in STAMPED.finditer(log):
        if line["minute"]:
            elapsed[line["host"]] = 0
        elif line["host"] in elapsed:
            elapsed[line["host"]] += float(line["seconds"])
            if elapsed[line["host"]] > 60:
                gapped.add(line["host"])
    return gapped
