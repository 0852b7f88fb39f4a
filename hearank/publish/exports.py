"""A list as files for other programs: JSON and CSV, under its date and as `latest`."""

import json
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

from hearank.core import csv_text, write_atomically
from hearank.domain.hazard import half_lives
from hearank.domain.risk_list import RiskList, host_records

# The newest, so that none of the others moves.
_LAST_COLUMNS = ("unobserved_source", "probation_until", "host_status", "status_since", "status_cause")


def export_list(risks: RiskList, directory: Path, percent: float, later: Sequence[datetime] = ()) -> None:
    """`later` holds the times of newer lists, whose files a backdated one must leave alone."""
    names = [] if any(time.date() == risks.as_of.date() for time in later) else [f"{risks.as_of.date()}"]
    top = risks.top(percent)
    contents = {
        "json": json.dumps(list_document(risks, top, risks.down), indent=1),
        "csv": list_csv(risks, top, risks.down),
    }
    for name in names if later else [*names, "latest"]:
        for suffix, content in contents.items():
            write_atomically(directory / f"{name}.{suffix}", content)


def list_document(risks: RiskList, top: pl.DataFrame, down: pl.DataFrame) -> dict[str, Any]:
    """The same data always gives the same document, so when it was made is left out."""
    header = {name: value for name, value in risks.header().items() if name != "created"}
    return header | {"ranked": risks.ranked.height, "hosts": host_records(top), "down": host_records(down)}


def list_csv(risks: RiskList, top: pl.DataFrame, down: pl.DataFrame) -> str:
    """Each row says which list it is from. Hosts that are down come last, with no rank."""
    status = pl.when(pl.col("rank").is_null()).then(pl.lit("down")).otherwise(pl.lit("ranked"))
    header = {
        name: pl.lit(value)
        for name, value in risks.header().items()
        if name in ("as_of", "expires", "model", "simulated")
    }
    rows = pl.concat([top, down]).drop(half_lives(top)).rename({"status": "host_status"})
    rows = rows.with_columns(status=status, **header)
    return csv_text(rows.iter_rows(named=True), sorted(rows.columns, key=lambda name: name in _LAST_COLUMNS))
