"""What is broken now, in the words of `top`, and what to do first, with a way from each line to its hosts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from hearank.domain.actions import Action
from hearank.domain.hostlist import fold_hostlist
from hearank.domain.plain_names import split_plain
from hearank.domain.records import METADATA_PREFIX, metadata_columns
from hearank.domain.risk_list import RiskList
from hearank.domain.status import Status, has_status, is_planned
from hearank.domain.topology import domains_at
from hearank.domain.troubles import FLEET, HOST, sum_up, troubles_with_members

Search = tuple[list[str], list[str | None]]  # fields, and the value of each
_MOST_TOGETHER = 2


@dataclass(frozen=True)
class Broken:
    counts: dict[Status, int]  # of each status that some host has, but `up`; gravest first
    lines: list[dict[str, Any]]  # each a `Trouble`, with its text as a `subject` and the `rest`, and its `search`
    more: str | None  # of those that have no line

    @property
    def together(self) -> list[dict[str, Any]]:
        """The largest groups that broke as one. The work list has no action for a first outage."""
        groups = (one for one in self.lines if one["level"] != HOST and one["status"] != Status.UNOBSERVED)
        return [one for one in groups if not one["planned"]][:_MOST_TOGETHER]


def broken_now(risks: RiskList) -> Broken:
    troubles = troubles_with_members(risks)
    counts = dict(troubles.group_by("status").agg(pl.sum("hosts")).iter_rows())
    told, more = sum_up(troubles)
    lines = [_line(risks, one) for one in told.with_columns(planned=is_planned(pl.col("cause"))).to_dicts()]
    return Broken({status: counts[status] for status in Status if status in counts}, lines, more)


def most_urgent(actions: Sequence[Action], risks: RiskList) -> list[Action]:
    """Those on hosts that are down or slow cost something now, so they go before the rest."""
    down, slow = (set(risks.hosts.filter(has_status(one))["host"]) for one in (Status.DOWN, Status.SLOW))
    return sorted(actions, key=lambda action: (action.host not in down, action.host not in slow))


def groups_to_inspect(actions: Sequence[Action], risks: RiskList) -> dict[str, tuple[Search, list[str]]]:
    """By the id of each action on a rack or the like: what finds its hosts, and their names."""
    found: dict[str, tuple[Search, list[str]]] = {}
    for action in (one for one in actions if one.host is None and one.slot):
        for column in metadata_columns(risks.hosts):
            field = column.removeprefix(METADATA_PREFIX)
            value = str(action.slot).removeprefix(f"{field} ")
            if value != action.slot and (hosts := risks.hosts.filter(pl.col(column) == value)["host"].to_list()):
                found[action.id] = ([field], [value]), hosts
    return found


def _line(risks: RiskList, trouble: dict[str, Any]) -> dict[str, Any]:
    text, is_lone = trouble["text"], trouble["level"] == HOST
    subject = trouble["name"] if is_lone else text.partition(f": {trouble['hosts']} of {trouble['of']} ")[0]
    search = None if is_lone and trouble["hosts"] == 1 else _search(risks, trouble)
    return trouble | {"subject": subject, "rest": text.removeprefix(subject), "search": search}


def _search(risks: RiskList, trouble: dict[str, Any]) -> Search:
    """Among the hosts of its status: its group, unless some of that are told of in another line. Else their names."""
    fields, values = _of_group(risks, trouble["level"], trouble["name"])
    in_group = (pl.col(METADATA_PREFIX + field).eq_missing(value) for field, value in zip(fields, values, strict=True))
    if risks.hosts.filter(has_status(Status(trouble["status"])), *in_group).height == trouble["hosts"]:
        return fields, values
    plain, odd = split_plain(trouble["members"])
    names = [*re.findall(r"(?:\[.*?\]|[^,])+", fold_hostlist(plain)), *odd]
    return [HOST] * len(names), names


def _of_group(risks: RiskList, level: str, name: str) -> Search:
    """A name that is a path needs the wider levels too."""
    if level in (FLEET, HOST):
        return [], []
    member = risks.hosts.filter(domains_at(risks.hosts, risks.topology, level) == name).row(0, named=True)
    is_path = member[METADATA_PREFIX + level] != name
    fields = list(risks.topology[risks.topology.index(level) :]) if is_path else [level]
    return fields, [member[METADATA_PREFIX + field] for field in fields]
