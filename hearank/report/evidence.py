"""One card's record as plain text, for whoever decides on its RMA."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import polars as pl

from hearank.core import count_of, format_time, printable
from hearank.domain.actions import Action
from hearank.domain.slowdowns import Plotted
from hearank.report.slowdowns import spell_lines

_MOST_PLOTS = 10
_MOST_LINES = 50  # of one incident or counter. The first and the last are kept


@dataclass(frozen=True)
class Evidence:
    gpu: str
    serial: str | None
    as_of: datetime
    simulated: bool
    metadata: dict[str, str]  # of its last host
    places: pl.DataFrame
    incidents: pl.DataFrame  # from `story.incidents_with_cards`, those that name it
    signs: pl.DataFrame  # its other events
    actions: list[Action]
    slowdowns: list[Plotted]  # newest first


def render_evidence(evidence: Evidence) -> str:
    sections = {
        "Identity": _identity(evidence),
        "Criteria that are met": _criteria(evidence.actions),
        "Places": _places(evidence.places),
        "Incidents": _incidents(evidence),
        **(
            {"Slow running": spell_lines(evidence.slowdowns, evidence.as_of, _MOST_PLOTS)} if evidence.slowdowns else {}
        ),
        "Counters and warning signs over time": _signs(evidence.signs),
    }
    label = "SIMULATED DATA. " if evidence.simulated else ""
    lines = [f"{label}The record of GPU {evidence.gpu}", f"As of {format_time(evidence.as_of)}. All times are UTC."]
    for heading, body in sections.items():
        lines += ["", heading, "-" * len(heading), *body]
    return "".join(f"{printable(line)}\n" for line in lines)


def _identity(evidence: Evidence) -> Iterator[str]:
    uuid = evidence.gpu if evidence.gpu != evidence.serial else None
    yield f"UUID: {uuid or 'not known'}"
    yield f"Serial: {evidence.serial or 'not known'}"
    fields = (f"{name} {value}" for name, value in evidence.metadata.items())
    yield "Its last host: " + ", ".join([evidence.places["host"][-1], *fields])


def _criteria(actions: list[Action]) -> Iterator[str]:
    if not any(action.action == "return" for action in actions):
        yield "None of the vendor's criteria for an RMA is met by what is on record."
    for action in actions:
        yield f"{action.task} ({action.rule}): {action.why}"
        yield f"  Source: {action.source}"
    yield "The vendor's diagnostic decides an RMA. Add the output of nvidia-bug-report.sh, run soon after a fault."


def _places(places: pl.DataFrame) -> Iterator[str]:
    for place in places.iter_rows(named=True):
        since = format_time(place["since"]) if place["since"] else "before the record"
        until = format_time(place["until"]) if place["until"] else "now"
        index = f" (index {place['index']})" if place["index"] not in (None, place["slot"]) else ""
        slot = f", slot {place['slot']}{index}" if place["slot"] else ""
        yield f"{place['host']}{slot}: from {since} until {until}"


def _incidents(evidence: Evidence) -> Iterator[str]:
    own = evidence.incidents.filter(suspect=evidence.gpu).height
    yield f"{count_of(own, 'incident')} of its own, and {evidence.incidents.height - own} shared with other GPUs."
    for incident in evidence.incidents.iter_rows(named=True):
        shared = "" if incident["suspect"] == evidence.gpu else ", not charged to this card"
        end = "still open" if incident["end"] is None else f"until {format_time(incident['end'])}"
        lasted = "" if incident["end"] == incident["start"] else f", {end}"
        yield from (
            "",
            f"{format_time(incident['start'])} on {incident['host']}: {incident['category']}{lasted}{shared}",
        )
        yield from _shortened([f"  {_line(event)}" for event in incident["lines"]])


def _signs(signs: pl.DataFrame) -> Iterator[str]:
    if signs.is_empty():
        yield "None is on record."
    for (signal, xid), events in signs.group_by("signal", "xid", maintain_order=True):
        yield f"Xid {xid}" if signal == "xid" else str(signal)
        yield from _shortened([f"  {_line(event)}" for event in events.iter_rows(named=True)])


def _line(event: dict[str, Any]) -> str:
    stated = [event["ticket"], event["xid"] and f"Xid {event['xid']}", event["gpu"] and f"GPU {event['gpu']}"]
    found = "" if event["dated"] else " (already so when the record began)"
    about = ", ".join(filter(None, [event["source"], *stated]))
    return f"{format_time(event['start'])} [{about}] {event['detail'] or event['category'] or ''}{found}".rstrip()


def _shortened(lines: list[str]) -> list[str]:
    if len(lines) <= _MOST_LINES:
        return lines
    half = _MOST_LINES // 2
    return [*lines[:half], f"  ... and {len(lines) - 2 * half:,} more ...", *lines[-half:]]
