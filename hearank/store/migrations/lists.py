"""Lists of earlier formats. They are brought up to date as they are read, since a list's file never changes."""

from typing import Any

import polars as pl

from hearank.core import EARLIEST, Subject
from hearank.domain.manifest import Entry
from hearank.domain.risk_list import LISTED_HOSTS, RiskList
from hearank.store.migrations.notes import upgrade_notes

# Up to format 5, refreshed lists were named by their role. Each stood after any daily list of the same time.
_ROLES = {f"current/{role}.parquet": 1001 + n for n, role in enumerate(("baseline", "trusted", "first-held", "list"))}
_ADDED_COLUMNS = ("unobserved_source", "probation_until")


def role_entries(files: list[str], others: list[Entry]) -> list[Entry]:
    """They enter the manifest where they lie, and go like any other. One whose header is damaged counts as newest."""
    as_of = max((entry.as_of for entry in others), default=EARLIEST)
    return [Entry(as_of, _ROLES[file], file, False, None) for file in files if file in _ROLES]


def upgrade_list(header: dict[str, Any], rows: pl.DataFrame) -> RiskList:
    lacking = [name for name in _ADDED_COLUMNS if name not in rows]
    rows = rows.with_columns(pl.lit(None, LISTED_HOSTS[name]).alias(name) for name in lacking)
    risks = RiskList.from_stored(upgrade_notes(header, Subject("list")), rows)
    return risks if "diagnostics" in header else risks.checked(risks.check, risks.warning)  # which gives it its code
