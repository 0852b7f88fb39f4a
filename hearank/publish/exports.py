"""A list as files for other programs: JSON and CSV, under its date and as `latest`."""

import json
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

from hearank.core import csv_text, write_atomically
from hearank.core.results import as_records
from hearank.domain.hazard import half_lives
from hearank.domain.risk_list import RiskList, host_records
from hearank.domain.troubles import find_troubles

# The newest, so that none of the others moves.
_LAST_COLUMNS = ("unobserved_source", "probation_until", "host_status", "status_since", "status_cause", "speed")


def export_list(risks: RiskList, directory: Path, percent: float, later: Sequence[datetime] = ()) -> None:
    """`later` holds the times of newer lists, whose files a backdated one must leave alone."""
    names = [] if any(time.date() == risks.as_of.date() for time in later) else [f"{risks.as_of.date()}"]
    top = risks.top(percent)
    contents = {
        "json": json.dumps(list_document(risks, top), indent=1),
        "csv": list_csv(risks, top, risks.not_up.join(top, on="host", how="anti", maintain_order="left")),
    }
    for name in names if later else [*names, "latest"]:
        for suffix, content in contents.items():
            write_atomically(directory / f"{name}.{suffix}", content)


def list_document(risks: RiskList, top: pl.DataFrame) -> dict[str, Any]:
    """The same data always gives the same document, so when it was made is left out."""
    header = {name: value for name, value in risks.header().items() if name != "created"}
    hosts = {
        name: host_records(rows) for name, rows in (("hosts", top), ("down", risks.down), ("not_up", risks.not_up))
    }
    return header | {"ranked": risks.ranked.height, **hosts, "troubles": as_records(find_troubles(risks))}


def list_csv(risks: RiskList, top: pl.DataFrame, not_up: pl.DataFrame) -> str:
    """Each row says which list it is from, and in `status` why it is there: as `ranked`, or for its host's status."""
    status = pl.when(pl.int_range(pl.len()) < top.height).then(pl.lit("ranked")).otherwise("host_status")
    header = {
        name: pl.lit(value)
        for name, value in risks.header().items()
        if name in ("as_of", "expires", "model", "simulated")
    }
    rows = pl.concat([top, not_up]).drop(half_lives(top)).rename({"status": "host_status"})
    rows = rows.with_columns(status=status, **header)
    return csv_text(rows.iter_rows(named=True), sorted(rows.columns, key=lambda name: name in _LAST_COLUMNS))
