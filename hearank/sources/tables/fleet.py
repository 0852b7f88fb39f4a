"""The tables that describe a fleet: its hosts, its failures, and its own health scores."""

import logging
from pathlib import Path

import polars as pl

from hearank.core import InputError, count_of
from hearank.domain.hostlist import MAX_NAME
from hearank.domain.records import METADATA_PREFIX, Records, as_events, as_spells, field_name
from hearank.sources.tables import Layout, Table, TableOptions, parse_counts, parse_numbers, parse_times, read_table

log = logging.getLogger(__name__)

_HOST = {"host": ["hostname", "node", "node name", "server", "machine"]}
_TIME = ["time", "timestamp", "date", "datetime"]
HOSTS = Layout(
    ["host"],
    ["in_service_from", "in_service_until", "gpus"],
    _HOST | {"in_service_from": ["in service since"], "in_service_until": ["in service to"], "gpus": ["gpu count"]},
)
FAILURES = Layout(
    ["host", "start"],
    ["end", "category", "xid", "gpu", "detail", "simulated", "id"],
    _HOST
    | {
        "start": ["start time", "start date", "started", "started at", "opened", "opened at", "created", *_TIME],
        "end": ["end time", "end date", "ended", "ended at", "closed", "closed at", "resolved", "resolved at"],
        "detail": ["details"],
        "id": ["issue key", "ticket", "ticket id", "ticket number", "key", "number"],
    },
    ranked=["id"],
)
SCORES = Layout(["host", "time", "score"], (), _HOST | {"time": [*_TIME, "as of"], "score": ["health", "health score"]})

_OWN_CATEGORY = r"(?i)^(dbe|gpu[ _-]lost|nvlink|gsp|row[ _-]remap|other)$"
MAX_DETAIL = 1000


def read_hosts(path: Path, options: TableOptions | None = None) -> pl.DataFrame:
    table = read_table(path, HOSTS, options)
    hosts, (since, until) = host_names(table), parse_times(table, "in_service_from", "in_service_until")
    table.refuse("in_service_until", until < since, "is before the spell's start. Correct one of them.")
    spells = pl.DataFrame([hosts, since, until, parse_counts(table, "gpus").alias("gpus"), *_metadata(table)])
    key = pl.struct("host", "in_service_from")
    table.refuse(
        "host",
        spells.select(pl.struct(pl.all()).is_first_distinct() & ~key.is_first_distinct()).to_series(),
        "is in an earlier row with the same in_service_from and other values. Keep one row for each spell.",
    )
    _report(table, "Kept as metadata")
    return as_spells(spells)


def read_failures(path: Path, options: TableOptions | None = None) -> Records:
    table = read_table(path, FAILURES, options)
    hosts, (start, end) = host_names(table), parse_times(table, "start", "end")
    table.refuse("start", start.is_null(), "gives no time. Every failure needs its start.")
    table.refuse("end", end < start, "is before the failure's start. Correct one of them.")
    category = pl.col("category")
    failures = pl.DataFrame(
        {
            "host": hosts,
            "start": start,
            "end": end,
            "open": end.is_null() & ("end" in table.columns),
            "xid": parse_counts(table, "xid", label="xid"),
            "category": table.text("category"),
            "gpu": table.text("gpu").str.replace(r"^([0-9]+)\.0+$", "$1"),  # a column with gaps is saved as 3.0
            "detail": table.text("detail").str.head(MAX_DETAIL),
            "ticket": table.text("id").str.replace(r"^([0-9]+)\.0+$", "$1").str.head(MAX_DETAIL),
        }
    ).with_columns(
        pl.when(category.str.contains(_OWN_CATEGORY))
        .then(category.str.to_lowercase().str.replace("[ -]", "_"))
        .otherwise(category)
    )
    _report(table, "Not used")
    return Records(as_reported(failures), simulated=table.text("simulated").str.contains("(?i)^(true|yes|1)$").any())


def read_site_scores(path: Path, options: TableOptions | None = None) -> pl.DataFrame:
    """`host`, `time` and `score`, as the table gives them. A row without a score is left out."""
    table = read_table(path, SCORES, options)
    hosts, (time,) = host_names(table), parse_times(table, "time")
    table.refuse("time", time.is_null(), "gives no time. Every score needs one.")
    scores = pl.DataFrame({"host": hosts, "time": time, "score": parse_numbers(table, "score")})
    _report(table, "Not used")
    return scores.drop_nulls()


def as_reported(failures: pl.DataFrame) -> pl.DataFrame:
    """Events for rows that a table calls failures."""
    return as_events(failures.with_columns(source=pl.lit("table"), signal=pl.lit("reported")))


def host_names(table: Table, column: str = "host") -> pl.Series:
    hosts = table.text(column).alias("host")
    table.refuse(column, hosts.is_null(), "names no host. Fill it in, or remove the row.")
    table.refuse(column, hosts.str.len_chars() > MAX_NAME, f"is over the limit of {MAX_NAME} characters for a host.")
    table.refuse(column, hosts.str.contains(r"\p{Cc}|^#.*[!?]$"), "is not a host's name. Give one host a row.")
    return hosts


def _metadata(table: Table) -> list[pl.Series]:
    fields: dict[str, pl.Series] = {}
    for column in table.extra:
        name = METADATA_PREFIX + field_name(column.name)
        if name in fields:
            raise InputError(f"{table.name} has two columns headed {column.name!r}. Rename one.")
        fields[name] = column.alias(name)
    return list(fields.values())


def _report(table: Table, fate_of_others: str) -> None:
    used = [
        name if name == cells.name.lower() else f"{name} from {cells.name!r}" for name, cells in table.columns.items()
    ]
    others = f" {fate_of_others}: {', '.join(cells.name for cells in table.extra)}." if table.extra else ""
    log.info("Read %s of %s: %s.%s", count_of(table.rows.len(), "row"), table.name, ", ".join(used), others)
