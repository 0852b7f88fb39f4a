"""What is broken now, in the words of `top`, with a way from each line to its hosts."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from hearank.domain.records import METADATA_PREFIX
from hearank.domain.risk_list import RiskList
from hearank.domain.status import Status
from hearank.domain.topology import domains_at
from hearank.domain.troubles import FLEET, HOST, find_troubles, sum_up


@dataclass(frozen=True)
class Broken:
    counts: dict[Status, int]  # of each status that some host has, but `up`; gravest first
    lines: list[dict[str, Any]]  # each a `Trouble`, with its text as a `subject` and the `rest`, and its `search`
    more: str | None  # of those that have no line


def broken_now(risks: RiskList) -> Broken:
    troubles = find_troubles(risks)
    counts = dict(troubles.group_by("status").agg(pl.sum("hosts")).iter_rows())
    told, more = sum_up(troubles)
    lines = [_line(risks, trouble) for trouble in told.to_dicts()]
    return Broken({status: counts[status] for status in Status if status in counts}, lines, more)


def _line(risks: RiskList, trouble: dict[str, Any]) -> dict[str, Any]:
    text, is_lone = trouble["text"], trouble["level"] == HOST
    subject = trouble["name"] if is_lone else text.partition(f": {trouble['hosts']} of {trouble['of']} ")[0]
    search = None if is_lone else _search(risks, trouble["level"], trouble["name"])
    return trouble | {"subject": subject, "rest": text.removeprefix(subject), "search": search}


def _search(risks: RiskList, level: str, name: str) -> tuple[list[str], list[str | None]]:
    """The fields and values that find a group's hosts. A name that is a path needs the wider levels too."""
    if level == FLEET:
        return [], []
    member = risks.hosts.filter(domains_at(risks.hosts, risks.topology, level) == name).row(0, named=True)
    is_path = member[METADATA_PREFIX + level] != name
    fields = list(risks.topology[risks.topology.index(level) :]) if is_path else [level]
    return fields, [member[METADATA_PREFIX + field] for field in fields]
