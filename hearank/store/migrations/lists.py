"""Lists of earlier formats. They are brought up to date as they are read, since a list's file never changes."""

from typing import Any

import polars as pl

from hearank.core import EARLIEST, Subject
from hearank.domain.manifest import Entry
from hearank.domain.risk_list import LISTED_HOSTS, RiskList
from hearank.domain.status import Status, unobserved_cause
from hearank.store.migrations.notes import upgrade_notes

# Up to format 5, refreshed lists were named by their role. Each stood after any daily list of the same time.
_ROLES = {f"current/{role}.parquet": 1001 + n for n, role in enumerate(("baseline", "trusted", "first-held", "list"))}
_ADDED_COLUMNS = ("unobserved_source", "probation_until", "speed")


def role_entries(files: list[str], others: list[Entry]) -> list[Entry]:
    """They enter the manifest where they lie, and go like any other. One whose header is damaged counts as newest."""
    as_of = max((entry.as_of for entry in others), default=EARLIEST)
    return [Entry(as_of, _ROLES[file], file, False, None) for file in files if file in _ROLES]


def upgrade_list(header: dict[str, Any], rows: pl.DataFrame) -> RiskList:
    lacking = [name for name in _ADDED_COLUMNS if name not in rows]
    rows = rows.with_columns(pl.lit(None, LISTED_HOSTS[name]).alias(name) for name in lacking)
    if lacking:
        rows = (rows if "status" in rows else _with_status(rows)).select(*LISTED_HOSTS, pl.exclude(LISTED_HOSTS))
    risks = RiskList.from_stored(upgrade_notes(header, Subject("list")), rows)
    return risks if "diagnostics" in header else risks.checked(risks.check, risks.warning)  # which gives it its code


def _with_status(rows: pl.DataFrame) -> pl.DataFrame:
    """Up to format 5, a list told only who was down or unobserved."""
    down, unobserved = pl.col("rank").is_null(), pl.col("unobserved_since").is_not_null()
    status = pl.when(down).then(pl.lit(Status.DOWN.value)).when(unobserved).then(pl.lit(Status.UNOBSERVED.value))
    cause = pl.when(down).then(pl.col("reason").str.strip_prefix("down: "))
    return rows.with_columns(
        status=status.otherwise(pl.lit(Status.UP.value)),
        status_since=pl.when(down).then("down_since").otherwise("unobserved_since"),
        status_cause=cause.when(unobserved).then(unobserved_cause(pl.col("unobserved_source"))),
    )
