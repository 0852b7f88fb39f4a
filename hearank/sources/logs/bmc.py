"""A BMC's list of events, as ipmitool, FreeIPMI, Dell's racadm and Redfish give it. Each entry becomes a dated line."""

import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import NamedTuple

from hearank.core import InputError, Subject, warn
from hearank.sources.wrapping import split_prefix
from hearank.sources.zones import MONTHS

OPENING = "BMC event: "  # of each message, by which the policy knows it
_UNSET = "1970-01-01 00:00:00"
_LAST_UNSET_YEAR = 2000  # a clock that lost its power starts from 1970 or from 2000

_FREEIPMIS_DATE = r"[A-Z][a-z]{2}-[0-9]{2}-[0-9]{4}"
_DATE = rf"[0-9]{{1,4}}[/.-][0-9]{{1,2}}[/.-][0-9]{{1,4}}|{_FREEIPMIS_DATE}"
_CLOCK = r"([0-9]{1,2}):([0-9]{2}:[0-9]{2})(?:\.[0-9]+)?(?: ?([AP])M)?(?: ?([A-Z]{1,5}|[+-][0-9:]{2,5}))?"
_TIME = re.compile(rf"({_DATE})[ T|]+{_CLOCK}")
_EITHER_WAY = re.compile(
    r"(?P<date>(?P<first>[0-9]{1,2})(?P<mark>[/-])(?P<second>[0-9]{1,2})[/-](?P<year>[0-9]{1,4}))[ |]+[0-9:.]++"
    r" ?(?P<half>[AP]M)? ?(?P<zone>[A-Z+-])?"
)
_UNDATED = r"Pre-Init|PostInit|Unspecified|N/A|S\+ ?[0-9/]+"
_NO_TIME = rf"(?:{_UNDATED}) *\|[^|]*+"
_ID = r" *[0-9a-fA-F]{1,5}"
_ROW = re.compile(rf"{_ID} +\| +(?P<time>(?:{_DATE})[ |]+{_CLOCK}|{_NO_TIME}) *+\|(?P<words>.*)")
# A row as `ipmitool -c` or `ipmi-sel --comma-separated-output` writes it, or as a spreadsheet saves it.
_DELIMITED = rf'"?{_ID}[ "]*+(?P<mark>[|,;\t])[ "]*+(?:{_DATE}|{_UNDATED})'
_RECORD = r" ?(?:Record|SEL Record ID|SeqNumber) *[:=] +[0-9a-f]+ *$"
_FIELD = re.compile(r" ?([A-Z][\w /]{2,30}?) *[:=] +(.*)")
_TIMES, _WORDS = ("Date/Time", "Timestamp"), ("Sensor Type", "Description", "Message", "Event Direction")
_NO_ENTRY = re.compile(r'SEL has no entries|"?ID\W+Date\W|[ |-]*$')
_SIGN = re.compile(
    rf"(?m)^(?:\S+: )?(?:{_ID} +\| +(?:(?:{_DATE})[ |]+{_CLOCK}|{_NO_TIME}) *+\||{_DELIMITED}.*(?:A|Dea)sserted"
    rf"|\"?{_ID}[ \"]*+[,;\t][ \"]*+{_FREEIPMIS_DATE}|{_RECORD}|SEL has no entries)"
    r"|#LogEntry(?:Collection)?\.|/LogServices/\w+/Entries.?\""
)


class _Entry(NamedTuple):
    time: str
    words: Sequence[str]


def is_event_list(head: str) -> bool:
    return bool(_SIGN.search(head))


def event_lines(text: str, name: str, date_order: str | None = None) -> list[str]:
    """Lines that are no part of an entry stay as they are, and so does the host that a parallel shell put in front."""
    said = defaultdict(list)
    for line in text.split("\n"):
        host, rest = split_prefix(line)
        if rest.count('"') % 2 and re.match(_DELIMITED, rest) and re.search(r'[,;\t]"[^"]*$', rest):
            raise InputError(f"{name} has a line break in a cell, after {rest[:120]!r}. Put that entry on one line.")
        said[f"{host}: " if host else ""].append(rest)
    outputs: dict[str, list[_Entry | str]] = {
        prefix: list(_from_redfish(lines, name) if '"Members"' in "".join(lines) else _from_text(lines))
        for prefix, lines in said.items()
    }
    return [
        prefix + (entry if isinstance(entry, str) else _line(entry, day_first))
        for prefix, day_first in _days_first(outputs, name, date_order).items()
        for entry in outputs[prefix]
    ]


def _from_text(lines: Sequence[str]) -> Iterator[_Entry | str]:
    fields: dict[str, str] | None = None  # of a record that has a line for each
    for line in map(_with_pipes, [*lines, "Record: 0"]):
        if re.match(_RECORD, line):
            if fields:
                time = next((fields[key] for key in _TIMES if key in fields), "")
                yield _Entry(time, [fields.get(key, "") for key in _WORDS])
            fields = {}
        elif row := _ROW.match(line):
            yield _Entry(row["time"], row["words"].split("|"))
        elif re.match(rf"{_ID} +\| ", line):
            yield _Entry("", line.split("|")[1:])
        elif fields is not None and (field := _FIELD.match(line)):
            fields[field[1]] = field[2]
        elif not _NO_ENTRY.match(line):
            yield line


def _with_pipes(line: str) -> str:
    row = re.match(_DELIMITED, line)
    return " | ".join(cell.strip('" \r') for cell in line.split(row["mark"])) if row else line


def _from_redfish(lines: Sequence[str], name: str) -> Iterator[_Entry]:
    """One page of entries, or several in a row."""
    text, position, decoder = "\n".join(lines), 0, json.JSONDecoder(strict=False)
    count = total = 0
    try:
        while (start := text.find("{", position)) >= 0:
            page, position = decoder.raw_decode(text, start)
            count, total = count + len(page["Members"]), int(page.get("Members@odata.count") or 0)
            for entry in page["Members"]:
                if entry.keys() == {"@odata.id"}:
                    raise InputError(f"{name} has only links to its entries. Ask for them with ?$expand=.")
                words = [str(entry.get(key) or "") for key in ("SensorType", "Message", "EntryCode")]
                yield _Entry(str(entry.get("EventTimestamp") or entry.get("Created") or "N/A |"), words)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{name} is not a whole list of Redfish's log entries ({error}). Export it again.") from None
    if count < total:
        message = f"{name} has only {count:,} of a BMC's {total:,} entries, as Redfish gives them in pages."
        warn("log-lines.left-out", Subject("input", name), message, "Follow `Members@odata.nextLink` for the rest.")


def _form(time: re.Match[str]) -> tuple[object, ...]:
    return time["mark"], len(time["year"]), bool(time["half"]), bool(time["zone"])


def _shown_order(times: Sequence[re.Match[str]]) -> bool | None:
    """Whether the day is first, if a number over 12 shows it."""
    day_first, month_first = (any(int(time[at]) > 12 for time in times) for at in ("first", "second"))
    return day_first if day_first != month_first else None


def _usual_order(time: re.Match[str]) -> bool | None:
    """Whether the day is first in the programs that write this form, unless they differ.

    Up to 1.8.18, ipmitool wrote 03/04/2026 with the month first and no zone, as racadm does. Since then it adds the
    zone and follows the locale. Of those with all of the year, the American has AM and PM, and nearly all with 24
    hours have the day first. But 03/04/26 is March in the C locale, and April in the British.
    """
    if time["mark"] == "-":
        return True
    return bool(time["zone"] and not time["half"]) if len(time["year"]) == 4 else None


def _days_first(outputs: Mapping[str, Sequence[_Entry | str]], name: str, date_order: str | None) -> dict[str, bool]:
    """For each host, the first that tells: its own dates, the user, other hosts' dates of the same form, that form."""
    dates = {
        host: [time for entry in entries if isinstance(entry, _Entry) and (time := _EITHER_WAY.match(entry.time))]
        for host, entries in outputs.items()
    }
    alike = defaultdict(list)
    for time in itertools.chain(*dates.values()):
        alike[_form(time)].append(time)
    pooled = {form: _shown_order(times) for form, times in alike.items()}
    stated = date_order == "day-first" if date_order else None
    orders = dict.fromkeys(outputs, False)
    for host, times in dates.items():
        if telling := list(filter(_order_matters, times)):
            signs = _shown_order(telling), stated, pooled[_form(telling[0])], _usual_order(telling[0])
            if (order := next((sign for sign in signs if sign is not None), None)) is None:
                raise InputError(
                    f"{name}: {telling[0]['date']!r} is ambiguous: no date shows whether the day or the month "
                    "comes first. Give --date-order day-first or --date-order month-first."
                )
            orders[host] = order
    return orders


def _order_matters(time: re.Match[str]) -> bool:
    is_usable = _TIME.fullmatch(time.string.strip()) and _year(time["year"]) > _LAST_UNSET_YEAR
    return bool(is_usable) and int(time["first"]) != int(time["second"])


def _year(digits: str) -> int:
    return int(digits) + (0 if len(digits) > 2 else 2000 if int(digits) < 69 else 1900)


def _line(entry: _Entry, day_first: bool) -> str:
    words = " | ".join(filter(None, (" ".join(word.split()) for word in entry.words)))
    return f"{_stamp(entry.time.strip(), day_first)} {OPENING}{words}".encode(errors="replace").decode()


def _stamp(time: str, day_first: bool) -> str:
    """In a form that `prefixes` knows, unless it cannot be read."""
    if not (found := _TIME.fullmatch(time)):
        return _UNSET if re.match(rf"{_UNDATED}|<?System Boot", time) else time
    written, hour, rest, half, zone = found.groups()
    first, second, year = re.split(r"[/.-]", written)
    if len(first) == 4:
        year, month, day = first, second, year
    else:
        month, day = (second, first) if "." in written or (day_first and first.isdecimal()) else (first, second)
    if (number := _year(year)) <= _LAST_UNSET_YEAR:
        return _UNSET
    try:
        when = date(number, int(month) if month.isdecimal() else MONTHS.index(month.lower()) + 1, int(day))
    except ValueError:
        return time
    wall = f"{when} {int(hour) % 12 + 12 * (half == 'P') if half else int(hour):02}:{rest}"
    return f"{when.ctime()[:3]} {wall} {zone.replace(':', '')}" if zone else wall
