"""Telling a user what an import did to the earlier ones, and what it could not do unasked."""

import logging

import polars as pl

from hearank.core import EARLIEST, count_of, format_time
from hearank.domain.records import Records
from hearank.domain.revisions import absent_open_events
from hearank.history.diagnostics.caveats import named_hosts
from hearank.history.loading import load_events
from hearank.settings import Settings
from hearank.store import Store
from hearank.store.evidence import Receipt, list_imports, read_events_left_open

log = logging.getLogger(__name__)


def warn_of_revisions(store: Store, receipt: Receipt, records: Records, *, replacing: bool) -> None:
    if receipt.import_id is None:
        return
    undo = f"run `hearank import undo {receipt.import_id}`, and give each its own --source"
    if receipt.replaced_events:
        reason = "" if replacing else " with the same id, or the same host and start"
        replaced = count_of(receipt.replaced_events, "earlier event")
        log.warning("This import replaced %s%s. If the files are unrelated, %s.", replaced, reason, undo)
    if replacing and receipt.removed_hosts:
        removed = count_of(receipt.removed_hosts, "host")
        log.warning("This import took %s out of service. If the tables list different fleets, %s.", removed, undo)
    if records.events.is_empty() or replacing:
        return
    if twin := _same_file_read_otherwise(store, receipt):
        log.warning(
            "Import %d had the same name and as many rows, yet shares none with this one, so both count. "
            "If this one corrects it, run `hearank import undo %d`.",
            twin,
            twin,
        )
    if (absent := absent_open_events(read_events_left_open(store, receipt.import_id), records)).height:
        log.warning(
            "Absent from this file: %s of its source, on %s, the first from %s. An open failure keeps its host down. "
            "If the file is the whole truth, import it again with --replace. If the files come from different "
            "systems, give each its own --source.",
            count_of(absent.height, "earlier open row"),
            named_hosts(absent),
            format_time(absent["start"].sort()[0]),
        )


def warn_of_service_intervals(store: Store, settings: Settings, before: pl.DataFrame, after: pl.DataFrame) -> None:
    """Of changes to the inventory that follow its rules, but are more likely slips."""
    if before.is_empty():
        return
    since, until = pl.col("in_service_from"), pl.col("in_service_until")
    if (strangers := after.filter(since.is_null(), until.is_not_null()).join(before, on="host", how="anti")).height:
        log.warning(
            "This table removes %s that the inventory never had, which now seem to have served until then. "
            "If a name is misspelt, undo this import.",
            named_hosts(strangers),
        )
    old, new = (
        service_intervals.group_by("host").agg(since.fill_null(EARLIEST).min()) for service_intervals in (before, after)
    )
    moved = new.join(old.rename({"in_service_from": "was"}), on="host").filter(since > pl.col("was"))
    if moved.is_empty():
        return
    failures = load_events(store, settings).filter(verdict="failure").join(moved, on="host")
    if (orphans := failures.filter(pl.col("start").is_between("was", since, closed="left"))).height:
        log.warning(
            "This table moves in_service_from of %s to after failures of theirs. If their hardware was swapped "
            "then, undo this import, and give one row for the old hardware and one for the new.",
            named_hosts(orphans),
        )


def _same_file_read_otherwise(store: Store, receipt: Receipt) -> int | None:
    """An earlier import that looks like this one with every time shifted, as by another --timezone."""
    if receipt.replaced_events or receipt.new_events < max(receipt.events, 2):
        return None
    imports = list_imports(store)
    alike = imports.join(imports.filter(id=receipt.import_id), on=["origin", "source", "events"], how="semi")
    return max(set(alike["id"]) - {receipt.import_id}, default=None)
