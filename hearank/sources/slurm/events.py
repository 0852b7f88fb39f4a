"""Slurm's record of nodes that were down or drained, as `sacctmgr show event` prints it."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from hearank.core import InputError, count_of
from hearank.core.encodings import decode
from hearank.domain.placeholders import real_name
from hearank.domain.records import as_events
from hearank.sources.inputs import ZIP_START, name_of, read_whole
from hearank.sources.slurm.parsable import Parsable
from hearank.sources.tables import Layout, Table, TableOptions, parse_times
from hearank.sources.tables.delimited import split_lines
from hearank.sources.tables.fleet import MAX_DETAIL, XID_IN_TEXT
from hearank.sources.tables.grids import to_columns
from hearank.sources.tables.hosts import host_names, with_ranges_expanded
from hearank.sources.tables.reading import PARQUET_START, MissingColumnError, parse_table, trimmed
from hearank.sources.tables.table import MAX_COLUMNS, check_size
from hearank.sources.wrapping import unwrap_one

log = logging.getLogger(__name__)

EXPORT = (
    "SLURM_TIME_FORMAT=%s sacctmgr -P show event Event=Node Start=2020-01-01 "
    "format=NodeName,TimeStart,TimeEnd,State,User,Reason"
)
_LAYOUT = Layout(
    ["NodeName", "TimeStart", "TimeEnd", "Reason"],
    ["State"],
    {"NodeName": ["Node"], "TimeStart": ["Start"], "TimeEnd": ["End"]},
)
_IN_ORDER = r"(?i)^(idle|futr|future|cloud|pow)"
_TIME = r"(?:[0-9]{9,10}|[0-9]{4}-[0-9-]{5}[T ][0-9:]{8}[^|]*|Unknown|None)"
# Without a header (-n), the first line must show which columns were asked for.
_HEADERLESS = {
    rf"[^|]*\|[^|]*\|{_TIME}\|{_TIME}\|[^|]*\|.*\|": "Cluster|NodeName|TimeStart|TimeEnd|State|Reason|User",
    rf"[^|]*\|{_TIME}\|{_TIME}\|[^|]*\|.*\|[^|\s]+\([0-9]+\)\|?$": "NodeName|TimeStart|TimeEnd|State|Reason|User",
    rf"[^|]*\|{_TIME}\|{_TIME}\|[^|]*\|[^|]*\|": "NodeName|TimeStart|TimeEnd|State|User|Reason",
    rf"[^|]*\|{_TIME}\|{_TIME}\|[^|]*\|": "NodeName|TimeStart|TimeEnd|State|Reason",
}


def read_slurm_events(path: Path, timezone: str = "UTC") -> pl.DataFrame:
    events, table = parse_slurm_events(read_whole(path), name_of(path), timezone)
    log.info("Read %s of %s. %s", count_of(events.height, "node event"), table.name, table.tally())
    return events


def parse_slurm_events(content: bytes, name: str, timezone: str = "UTC") -> tuple[pl.DataFrame, Table]:
    """An event for each row, with its reason as the detail. Which reasons are failures is the policy's to say."""
    table = _read_table(content, name, TableOptions(timezone=timezone))
    nodes = real_name(table.text("NodeName"))
    is_of_node, reason = nodes.is_not_null(), table.text("Reason")
    if not is_of_node.any():  # the others are the cluster's own events, and a healthy one has only those
        is_foreign = reason.is_not_null() & ~reason.str.starts_with("Cluster ")
        table.refuse("Reason", is_foreign, f"is of no node, and no row names one. Use: {EXPORT}")
    table = with_ranges_expanded(table.with_column("host", nodes).only(is_of_node))
    hosts, (start, end) = host_names(table), parse_times(table, "TimeStart", "TimeEnd")
    table.refuse("TimeStart", start.is_null(), "gives no time. Export the events again.")
    table.refuse("TimeEnd", end < start, "is before the event's start. Export the events again.")
    events = pl.DataFrame(
        {"host": hosts, "start": start, "end": end, "detail": table.text("Reason"), "state": table.text("State")}
    )
    events = events.with_columns(
        pl.col("detail").str.head(MAX_DETAIL),
        open=pl.col("end").is_null(),
        source=pl.lit("slurm"),
        signal=_signal(pl.col("state")),
        xid=pl.col("detail").str.extract(XID_IN_TEXT),
    )
    return as_events(events), table


def _signal(state: pl.Expr) -> pl.Expr:
    """A state's suffix `$` is a maintenance reservation. Those of power saving and reboots change nothing."""
    return (
        pl.when(state.str.contains("(?i)maint"))
        .then(pl.lit("slurm_maintenance"))
        .when(state.str.contains(_IN_ORDER) & ~state.str.contains(r"(?i)\+(down|drain|fail)"))
        .then(pl.lit("slurm_idle"))
        .when(state.str.contains("$", literal=True))
        .then(pl.lit("slurm_reserved"))
        .otherwise(pl.lit("slurm_reason"))
    )


def _read_table(content: bytes, name: str, options: TableOptions) -> Table:
    if content.startswith((ZIP_START, PARQUET_START)):
        return _read_resaved(content, name, options)
    part, peel = unwrap_one(text := decode(content, name), name, _begins)
    lines = [line.strip() for line in split_lines(part.text, name)]
    first = next(filter(None, lines), "")
    header = next((names for shape, names in _HEADERLESS.items() if re.match(shape, first[:2000])), first)
    headings = (header or "|".join(_LAYOUT.required)).removesuffix("|").split("|")
    found = _LAYOUT.candidates(headings[:MAX_COLUMNS], {})
    if '"' in header or any(column not in found for column in _LAYOUT.required):
        return _read_resaved(text.encode(), name, options)
    peel.report()
    check_size(name, 0, len(headings))
    is_closed = first.endswith("|") and first.count("|") >= len(headings)
    form, reason_at = Parsable([*headings, *[""] * is_closed], found["Reason"][:1]), found["Reason"][0]
    numbers = part.lines[: len(lines)]

    def rows() -> Iterator[list[str]]:
        for number, cells in zip(numbers, form.rows(lines), strict=True):
            if cells and len(cells) < len(headings):
                shown = "|".join(cells)[:80]
                raise InputError(f"{name}, row {number} has too few columns: {shown!r}. Export it again: {EXPORT}")
            if cells and cells[: len(headings)] != headings:
                # In a row that has no known shape, the columns on each side of the reason are counted off.
                cells = cells[:-1] if is_closed and not cells[-1] and len(cells) > len(headings) else cells
                after = len(cells) - len(headings) + reason_at + 1
                yield [*cells[:reason_at], "|".join(cells[reason_at:after]).replace("\n", " "), *cells[after:]]
            else:
                yield []

    columns = [trimmed(column) for column in to_columns(name, rows(), len(headings))]
    if form.stray_lines:
        log.info("%s: took %s for more of the reason above.", name, count_of(form.stray_lines, "line"))
    named = {column: columns[positions[0]].alias(column) for column, positions in found.items()}
    filled = pl.select(pl.any_horizontal(cells.is_not_null() for cells in columns)).to_series()
    return Table(name, pl.Series(numbers, dtype=pl.Int64), named, [], options, int(filled.sum()))


def _begins(line: str) -> bool:
    line = line[:2000].strip()
    signs = r"\b(time ?)?start\b", r"\b(reason|nodename)\b", "[|,;\t]"  # one that lacks a column is no banner
    is_header = all(re.search(sign, line, re.I) for sign in signs)
    return is_header or any(re.match(shape, line) for shape in _HEADERLESS)


def _read_resaved(content: bytes, name: str, options: TableOptions) -> Table:
    """Lined up for people, or as a spreadsheet saved it."""
    try:
        table = parse_table(content, name, _LAYOUT, options)
    except MissingColumnError:
        begins = content[:80].partition(b"\n")[0].decode(errors="replace")
        raise InputError(f"{name} begins {begins!r}, and lists no Slurm events. Use: {EXPORT}") from None
    if re.search(rb"(?m)^-+ -+[ -]*\r?$", content[:100_000]):
        for column in ("NodeName", "Reason"):
            table.refuse(column, table.text(column).str.ends_with("+"), f"was cut short. Use: {EXPORT}")
    return table
