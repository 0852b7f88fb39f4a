"""Where on the page each diagnostic stands: once, beside its subject."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal, get_args

import polars as pl

from hearank.core import Diagnostic
from hearank.report.content import Report

Place = Literal["banners", "held", "summary", "hosts", "actions", "record", "sources"]
_PLACES: Mapping[str, Place] = {"hosts": "hosts", "model": "record", "source": "sources"}
_OF_CODES: Mapping[str, Place] = {
    **dict.fromkeys(("list.held", "list.order-frozen", "list.order-lost"), "held"),
    **dict.fromkeys(("list.corrected", "list.damaged", "list.stale"), "banners"),
}
_UNOBSERVED = "hosts.unobserved", "hosts.never-observed"


def placed_notices(report: Report) -> Mapping[Place, list[Diagnostic]]:
    places: dict[Place, list[Diagnostic]] = {place: [] for place in get_args(Place)}
    for place, one in _placed(report):
        places[place].append(one)
    return places


def host_notices(notices: Mapping[Place, list[Diagnostic]], shown: pl.DataFrame) -> list[dict[str, Any]]:
    """Those that name hosts, with their rows, for each host's own view."""
    return [
        {"text": str(one), "rows": shown["host"].is_in(one.subject.names).arg_true().to_list()}
        for one in (*notices["hosts"], *notices["actions"])
        if one.subject.kind == "hosts"
    ]


def _placed(report: Report) -> Iterator[tuple[Place, Diagnostic]]:
    """Sources are judged as of the page, so their own cards say what is wrong with them now."""
    troubled = {feed.source: feed.problem for feed in report.sources.sources if feed.problem}
    yield from (("sources", one) for one in report.sources.diagnostics if str(one) not in troubled.values())
    for one in report.risks.diagnostics:
        if one.code in ("source.down", "source.behind", "source.silent", "source.partial"):
            if one.subject.names[0] not in troubled:
                yield "sources", replace(one, message=f"When the list was made: {one.message}", remedy="")
        elif one.code in _OF_CODES:
            yield _OF_CODES[one.code], one
        elif one.code not in _UNOBSERVED:
            yield _PLACES.get(one.subject.kind, "hosts" if one.severity == "info" else "summary"), one
    if not isinstance(report.work, str):
        said = {one.code for one in (*report.risks.diagnostics, *report.sources.diagnostics)}
        yield from (("actions", one) for one in report.work.diagnostics if one.code not in said)
