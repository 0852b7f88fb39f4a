"""Lists of earlier formats. They are brought up to date as they are read, since a list's file never changes."""

from pathlib import Path

import polars as pl

from hearank.core import EARLIEST
from hearank.domain.manifest import Entry
from hearank.domain.risk_list import LISTED_HOSTS

# Up to format 5, refreshed lists were named by their role. Each stood after any daily list of the same time.
_ROLES = {"baseline.parquet": 1001, "trusted.parquet": 1002, "first-held.parquet": 1003, "list.parquet": 1004}
_ADDED_COLUMNS = ("unobserved_source", "probation_until")


def role_entries(folder: Path, others: list[Entry]) -> list[Entry]:
    """They enter the manifest where they lie, and go like any other. One whose header is damaged counts as newest."""
    as_of = max((entry.as_of for entry in others), default=EARLIEST)
    kept = {name: revision for name, revision in _ROLES.items() if (folder / name).exists()}
    return [Entry(as_of, revision, f"{folder.name}/{name}", False, None) for name, revision in kept.items()]


def upgrade_hosts(hosts: pl.DataFrame) -> pl.DataFrame:
    lacking = [name for name in _ADDED_COLUMNS if name not in hosts]
    return hosts.with_columns(pl.lit(None, LISTED_HOSTS[name]).alias(name) for name in lacking)
