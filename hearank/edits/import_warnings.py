"""Telling a user what an import did that follows its rules, but may not be what they meant."""

import polars as pl

from hearank.core import EARLIEST, Subject, count_of, format_time, warn
from hearank.domain.evidence.kind import ARRIVED
from hearank.domain.evidence.receipt import Difference, Receipt
from hearank.domain.records import Records
from hearank.domain.spelling import host_keys
from hearank.history.diagnostics.caveats import hosts_in, named_hosts
from hearank.history.loading import load_events
from hearank.settings import Settings
from hearank.store import Store

_APART = "undo it, and give each its own --source."


def warn_of_events(
    receipt: Receipt, events: Difference, records: Records, *, replacing: bool, correcting: bool
) -> None:
    if receipt.corrected_events and not (replacing or correcting):
        message = f"This import replaced {count_of(receipt.corrected_events, 'earlier event')}."
        warn("import.replaced", Subject("input"), message, f"If the files are unrelated, {_APART}")
    if not replacing and (absent := _absent_open_events(events, records)).height:
        warn(
            "import.open-rows-absent",
            hosts_in(absent),
            f"Absent from this file: {count_of(absent.height, 'earlier open row')} of its source, on "
            f"{named_hosts(absent)}, the first from {format_time(absent['start'].sort()[0])}. "
            "An open failure keeps its host down.",
            "If the file is the whole truth, import it again with --replace. If the files come from different "
            "systems, give each its own --source.",
        )


def warn_of_newcomers(intervals: Difference, table: pl.DataFrame) -> None:
    if ARRIVED not in table:
        return
    added = intervals.paired.filter(change="added")
    if (dated := added.join(table, left_on="in_service_from", right_on=ARRIVED, how="semi")).height:
        warn(
            "import.newcomers-dated",
            hosts_in(dated),
            f"This table adds {named_hosts(dated)} with no in_service_from. They count as in service from now, or "
            "from when they were first seen or first failed.",
            "If they began earlier, import a table with their host and in_service_from.",
        )


def warn_of_service_intervals(
    store: Store, settings: Settings, receipt: Receipt, intervals: Difference, *, replacing: bool
) -> None:
    before, after = intervals.before, intervals.after
    if before.is_empty():
        return
    if replacing and receipt.removed_hosts:
        message = f"This import took {count_of(receipt.removed_hosts, 'host')} out of service."
        warn("import.hosts-removed", Subject("input"), message, f"If the tables list different fleets, {_APART}")
    since, until = pl.col("in_service_from"), pl.col("in_service_until")
    if (strangers := after.filter(since.is_null(), until.is_not_null()).join(before, on="host", how="anti")).height:
        warn(
            "import.unknown-hosts-removed",
            hosts_in(strangers),
            f"This table removes {named_hosts(strangers)} that the inventory never had, which now seem to have "
            "served until then.",
            "If a name is misspelt, undo this import.",
        )
    old, new = (rows.group_by("host").agg(since.fill_null(EARLIEST).min()) for rows in (before, after))
    moved = new.join(old.rename({"in_service_from": "was"}), on="host").filter(since > pl.col("was"))
    if moved.is_empty():
        return
    failures = load_events(store, settings).filter(verdict="failure").join(moved, on="host")
    if (orphans := failures.filter(pl.col("start").is_between("was", since, closed="left"))).height:
        warn(
            "import.start-after-failures",
            hosts_in(orphans),
            f"This table moves in_service_from of {named_hosts(orphans)} to after failures of theirs.",
            "If their hardware was swapped then, undo this import, and repeat it with --on-conflict add.",
        )


def _absent_open_events(events: Difference, records: Records) -> pl.DataFrame:
    """The open ones of a source's earlier events, which its new file leaves standing though it should know of them."""
    is_given, scope = pl.col("import") == events.number, pl.col("scope")
    left_open = events.after.filter("open", ~is_given, scope == scope.filter(is_given).first())
    file = records.events
    if not file["ticket"].count():
        return left_open
    # An export with ids may hold only what has changed, so its silence on another host's older ticket means nothing.
    keys = host_keys(pl.concat([left_open["host"], file["host"]]))
    named = keys.head(left_open.height).is_in(keys.tail(file.height).implode())
    unwanted = left_open["ticket"].is_in(list(records.unwanted_ids))  # under other conditions than brought it in
    return left_open.filter(named | unwanted | (left_open["start"] >= file["start"].min()))
