"""The hosts that are not up, summed up as a person would tell it: a rack as a rack, and a lone host by name."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Annotated, TypedDict

import polars as pl

from hearank.core import count_of
from hearank.core.results import rows_of
from hearank.domain.aliases import holds_aliases
from hearank.domain.hostlist import fold_hostlist
from hearank.domain.placeholders import real_domain
from hearank.domain.plain_names import is_plain
from hearank.domain.records import METADATA_PREFIX, metadata_columns
from hearank.domain.risk_list import RiskList
from hearank.domain.status import Status, has_status, is_planned
from hearank.domain.topology import domain_names

HOST, FLEET, _RACK = "host", "fleet", "rack"
# A group is told as one if this many of its hosts share a status, and they are half of a rack or nearly all of another.
_FEWEST, _OF_A_RACK, _OF_ANOTHER = 3, 0.5, 0.8
_AT_ONCE = timedelta(minutes=2)  # the last samples of one moment lie a scrape or two apart
_IN_TURN = timedelta(minutes=5)  # a group whose hosts came further apart has no one time
_MOST_LINES = 7
_LONGEST_HOSTLIST, _NAMED = 60, 3  # past so many characters, only so many hosts are named
_CAUSE = pl.col("cause")
_MEMBERS = pl.col("^members$")  # where there is such a column


class Trouble(TypedDict):
    status: Annotated[Status, "That these hosts share."]
    level: Annotated[str, "`host`, `fleet`, or a metadata field such as `rack`."]
    name: Annotated[str | None, "Of the host or the group. Null for the fleet."]
    hosts: Annotated[int, "How many hosts it stands for. No host is counted twice."]
    of: Annotated[int, "How many the group has."]
    since: Annotated[datetime, "By when most of them had this status, or the first did if they came in turn."]
    cause: Annotated[str | None, "The commonest."]
    text: Annotated[str, "The same in words, such as `rack r7: 16 of 16 silent since 06:25 (cordoned first)`."]


def find_troubles(risks: RiskList, among: pl.Series | None = None) -> pl.DataFrame:
    """A row of `Trouble` for each group and lone host: the largest first, and then the newest.

    With `among`, only those hosts are told of. Groups keep their sizes in the whole list.
    """
    is_wanted = True if among is None else pl.col("host").is_in(among.implode())
    return _troubles(risks, ~has_status(Status.UP) & is_wanted).select(*Trouble.__annotations__)


def troubles_with_members(risks: RiskList) -> pl.DataFrame:
    """The same for all hosts, each with the names of its `members`. `sum_up` keeps those."""
    return _troubles(risks, ~has_status(Status.UP))


def trouble_of(risks: RiskList, host: str) -> Trouble | None:
    """The one that a host is part of, if it is not up."""
    troubles = troubles_with_members(risks).filter(pl.col("members").list.contains(host))
    return next(iter(rows_of(troubles, Trouble)), None)


def say_troubles(troubles: pl.DataFrame) -> list[str]:
    lines, more = sum_up(troubles)
    return [*lines["text"], *filter(None, [more])]


def sum_up(troubles: pl.DataFrame) -> tuple[pl.DataFrame, str | None]:
    """A few lines, each a `Trouble` that may be of several lone hosts, and a count of the hosts that have none."""
    if troubles.is_empty():
        return troubles, None
    keys = is_planned(_CAUSE), "hosts", "since"
    lines = _folded(troubles).sort(keys, descending=[False, True, True], nulls_last=True, maintain_order=True)
    # Faults have lines of their own, so that neither they nor a dark rack crowd out the other.
    has_room = pl.int_range(pl.len()).over(_is_fault(_CAUSE)) < _MOST_LINES
    if (rest := lines.filter(~has_room)).height <= 1:
        return _with_hostlists(lines), None
    left = dict(rest.group_by("status").agg(pl.sum("hosts")).iter_rows())
    counts = ", ".join(f"{left[status]:,} {status}" for status in Status if status in left)
    return _with_hostlists(lines.filter(has_room)), f"and {count_of(sum(left.values()), 'more host')}: {counts}"


def _is_fault(cause: pl.Expr) -> pl.Expr:
    return has_status(Status.DOWN) & ~is_planned(cause)


def _slow_by(cause: pl.Expr) -> pl.Expr:
    """Slow hosts stay slow for days, so neighbours are often slow together by chance. They must share a cause too."""
    return pl.when(has_status(Status.SLOW)).then(cause).alias("slow_by")


def _folded(troubles: pl.DataFrame) -> pl.DataFrame:
    """One row, with their `names`, for the lone hosts of one status, one cause and nearly one time."""
    is_lone, alike = (pl.col("level") == HOST) & is_plain(pl.col("name")), ("lone", "status", "cause")
    begins = ~pl.col("lone") | (pl.col("since").diff() > _AT_ONCE).fill_null(False)
    return (
        troubles.with_row_index()
        .with_columns(lone=is_lone)
        .sort("since", "index")
        .with_columns(run=begins.cum_sum().over(alike))
        .group_by(*alike, "run")
        .agg(
            pl.col("level", "name", "of", "since", "text").get(pl.len() // 2),
            pl.sum("hosts"),
            pl.min("index"),
            _MEMBERS.explode(empty_as_null=False),
            names=pl.col("name").sort(),
        )
        .sort("index")
    )


def _with_hostlists(lines: pl.DataFrame) -> pl.DataFrame:
    rows = lines.to_dicts()
    for row in rows:
        if len(names := row["names"]) > 1:
            state, hostlist = row["text"].removeprefix(f"{row['name']}: "), fold_hostlist(names)
            if len(hostlist) > _LONGEST_HOSTLIST and len(names) > _NAMED:
                hostlist = f"{fold_hostlist(names[:_NAMED])} and {len(names) - _NAMED:,} more"
            row |= {"name": hostlist, "text": f"{hostlist}: {len(names):,} hosts {state}"}
    return pl.DataFrame(rows, lines.select(*Trouble.__annotations__, _MEMBERS).schema)


def _troubles(risks: RiskList, is_told: pl.Expr) -> pl.DataFrame:
    told = risks.hosts.filter(is_told).select("host", "status", since="status_since", cause="status_cause")
    alone = told.select("host", level=pl.lit(HOST), name="host", of=pl.lit(1, pl.UInt32), struck=pl.lit(1, pl.UInt32))
    groups = _struck_groups(risks, is_told) if told.height >= _FEWEST else ()
    # Each host goes with the group that takes in the most, and of those that take in as many, with the first.
    chosen = pl.concat([*groups, alone]).sort("struck", descending=True, maintain_order=True)
    in_turn = pl.max("since") - pl.min("since") > _IN_TURN
    troubles = (
        told.join(chosen.unique("host", keep="first"), on="host")
        .group_by("status", "level", "name", "of", planned=is_planned(_CAUSE), slow_by=_slow_by(_CAUSE))
        .agg(
            members="host",
            hosts=pl.len(),
            since=pl.col("since").sort().get(pl.when(in_turn).then(0).otherwise(pl.len() // 2)),
            cause=_CAUSE.mode().min(),
            alike=_CAUSE.unique_counts().max(),
            in_turn=in_turn,
        )
        .sort(
            "hosts",
            "since",
            "name",
            "status",
            "planned",
            "slow_by",
            descending=[True, True, False, False, False, False],
            nulls_last=True,
        )
    )
    return troubles.with_columns(text=_in_words(risks.as_of))


def _struck_groups(risks: RiskList, is_told: pl.Expr) -> Iterator[pl.DataFrame]:
    hosts = risks.hosts
    fields = [name.removeprefix(METADATA_PREFIX) for name in metadata_columns(hosts) if not holds_aliases(name)]
    network = domain_names(hosts, [level for level in risks.topology if level in fields])
    levels = sorted(fields, key=lambda level: (level != _RACK, level not in network))
    groups = [
        (level, network[level] if level in network else real_domain(hosts[METADATA_PREFIX + level])) for level in levels
    ]
    whole = FLEET, pl.repeat(FLEET, hosts.height, eager=True)
    # A field that all hosts share says no more than the fleet does.
    for level, names in (*groups[: _RACK in levels], whole, *groups[_RACK in levels :]):
        placed = hosts.select("host", "status", "status_cause", name=names).with_columns(of=pl.len().over("name"))
        # A fault or a death must not hide in a rack that is drained.
        alike = "name", "status", is_planned(pl.col("status_cause")), _slow_by(pl.col("status_cause"))
        struck = placed.filter(is_told).drop_nulls("name").with_columns(struck=pl.len().over(alike))
        share = _OF_A_RACK if level == _RACK else _OF_ANOTHER
        yield struck.filter(pl.col("struck") >= _FEWEST, pl.col("struck") >= share * pl.col("of")).select(
            "host", level=pl.lit(level), name=pl.when(level != FLEET).then("name"), of="of", struck="struck"
        )


def _in_words(as_of: datetime) -> pl.Expr:
    since, level, name, hosts, alike = map(pl.col, ("since", "level", "name", "hosts", "alike"))
    time = pl.when(since.dt.date() == as_of.date()).then(since.dt.strftime("%H:%M"))
    group = pl.when(name.str.starts_with(level)).then(name).when(level == FLEET).then(pl.lit("the fleet"))
    counted = pl.format("{}: {} of {} ", group.otherwise(level + " " + name), "hosts", "of")
    return pl.concat_str(
        pl.when(level == HOST).then(name + ": ").otherwise(counted),
        "status",
        pl.when("planned", level != HOST).then(pl.lit(" as planned")),
        pl.when("in_turn").then(pl.lit(", the first")),
        " since " + time.otherwise(since.dt.strftime("%Y-%m-%d %H:%M")),
        pl.when(alike == hosts).then(" (" + _CAUSE + ")").when(2 * alike > hosts).then(" (mostly: " + _CAUSE + ")"),
        ignore_nulls=True,
    )
