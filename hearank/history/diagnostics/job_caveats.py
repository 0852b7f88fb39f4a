"""What is doubtful about jobs that are being imported."""

from collections.abc import Iterator, Mapping

import polars as pl

from hearank.core import Diagnostic, Subject, some_of
from hearank.domain.attempts import with_each_host
from hearank.domain.components import RAW_ID
from hearank.history.names.matching import match_names

_IDENTITY = "job", "start", "hosts"
_HOSTLISTS_TRIED = 1000
_UNDO = "Both now count. If they are the same, undo this import."
_INPUT = Subject("input")


def attempt_caveats(
    attempts: pl.DataFrame, stored: pl.DataFrame, inventory: pl.DataFrame, aliases: Mapping[str, str]
) -> Iterator[Diagnostic]:
    """`stored` are the store's attempts of about that time."""
    stored = stored.join(attempts, on=_IDENTITY, how="anti")
    raw, stored = (rows.with_columns(job=RAW_ID) for rows in (attempts, stored))
    others = stored.join(raw, on=_IDENTITY, how="anti")
    new, old = (rows.with_columns(length=pl.col("end") - pl.col("start")) for rows in (raw, others))
    if shifted := new.join(old, on=["job", "hosts", "length"], how="semi").height:
        message = f"The store has {shifted:,} of these attempts at another time too. Is --timezone right?"
        yield Diagnostic("import.jobs-shifted", "warning", _INPUT, message, _UNDO)
    if renamed := new.join(old, on=["hosts", "start", "end"], how="semi").height:
        message = f"The store has {renamed:,} of these attempts under another id too, as JobID and JobIDRaw give."
        yield Diagnostic("import.jobs-renamed", "warning", _INPUT, message, _UNDO)

    host, failed = (pl.col(name).str.to_lowercase().str.split(".").list.first() for name in ("host", "failed_host"))
    blaming = with_each_host(attempts.drop_nulls("failed_host")).group_by("job", "start").agg((host == failed).any())
    if strangers := blaming.filter(~pl.col("host"))["job"].unique().sort().to_list():
        message = f"The failed host of job {some_of(strangers, 5)} is none of its hosts, and still gets the blame."
        yield Diagnostic("import.blamed-stranger", "warning", _INPUT, message)

    hosts = with_each_host(attempts.select("hosts").unique().head(_HOSTLISTS_TRIED))["host"].unique().sort().to_list()
    if inventory.height and not match_names(hosts, inventory["host"].to_list(), aliases):
        message = f"The inventory has none of these jobs' hosts ({some_of(hosts, 3)})."
        yield Diagnostic("import.unknown-hosts", "warning", _INPUT, message, "Map their names in fleet.aliases.")
