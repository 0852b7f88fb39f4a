"""Telling a user what an import did to the earlier ones, and what it could not do unasked."""

import logging

import polars as pl

from hearank.core import count_of, format_time
from hearank.domain.revisions import absent_open_events
from hearank.history.caveats import named_hosts
from hearank.store import Store
from hearank.store.evidence import Receipt, read_events_left_open

log = logging.getLogger(__name__)


def warn_of_revisions(store: Store, receipt: Receipt, events: pl.DataFrame, *, replacing: bool) -> None:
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
    if events.is_empty() or replacing:
        return
    if (absent := absent_open_events(read_events_left_open(store, receipt.import_id), events)).height:
        log.warning(
            "Absent from this file: %s of its source, on %s, the first from %s. An open failure keeps its host down. "
            "If the file is the whole truth, import it again with --replace. If the files come from different "
            "systems, give each its own --source.",
            count_of(absent.height, "earlier open row"),
            named_hosts(absent),
            format_time(absent["start"].sort()[0]),
        )
