"""The tables that describe a fleet: its hosts, its failures, and its own health scores."""

import logging
from dataclasses import replace

import polars as pl

from hearank.core import InputError, Subject, count_of, some_of, warn
from hearank.core.wording import for_caller
from hearank.domain.aliases import ALIASES
from hearank.domain.hostlist import MAX_HOSTS
from hearank.domain.records import METADATA_PREFIX, Records, as_events, as_service_intervals, field_name
from hearank.sources.inputs import Input, name_of, read_whole
from hearank.sources.tables import (
    Layout,
    Table,
    TableOptions,
    parse_counts,
    parse_numbers,
    parse_span,
    parse_times,
    read_table,
)
from hearank.sources.tables.conditions import marks
from hearank.sources.tables.hosts import (
    OWN_WORDS,
    Inventory,
    build_hosts,
    host_names,
    one_host_a_row,
    skip_hostless,
    some_rows,
    template_headings,
    with_ranges_expanded,
)
from hearank.sources.tables.reading import Content, parse_table
from hearank.sources.tables.serials import warn_of_lost_zeros, without_rounded
from hearank.sources.tables.table import find_heading, join_cells

log = logging.getLogger(__name__)

_HOST = {"host": ["hostname", "node", "node name", "server", "machine"]}
_TIME = ["time", "timestamp", "date", "datetime"]
_TICKET_HOST = ["cmdb ci", "configuration item", *(f"custom field ({name})" for name in ("host", "hostname", "node"))]
_SINFO_HOST = ["nodelist", "hostnames"]
_SUMMARY = ["summary", "short description", "title", "subject"]
HOSTS = Layout(
    ["host"],
    ["in_service_from", "in_service_until", "gpus"],
    _HOST | {"in_service_from": ["in service since"], "in_service_until": ["in service to"], "gpus": ["gpu count"]},
    last_resorts={"host": [["name"], _SINFO_HOST]},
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
    last_resorts={"host": [_TICKET_HOST, *([heading] for heading in _SUMMARY), _SINFO_HOST]},
    repeatable=["host", "category", "gpu", "detail"],
    takes_back=True,
)
SCORES = Layout(["host", "time", "score"], (), _HOST | {"time": [*_TIME, "as of"], "score": ["health", "health score"]})

_OWN_CATEGORY = r"(?i)^(dbe|gpu[ _-]lost|nvlink|gsp|row[ _-]remap|other)$"
_CLOSED = r"(?i)^(closed|done|resolved|complete|cancel|reject)"
MAX_DETAIL = 1000
XID_IN_TEXT = r"(?i)\bxid(?: \(PCI[^)]*\))?[ :=_#-]*([0-9]{1,3})\b"
# A comma parts codes only after the plural, since "Xid 13, 2 times" names one.
_XIDS_IN_TEXT = rf"{XID_IN_TEXT}(?:/[0-9]{{1,3}}\b)*|(?i)\bxids[ :]+[0-9]{{1,3}}\b(?:(?:[/,&+ ]|and)+[0-9]{{1,3}}\b)*"


def read_hosts(path: Input, options: TableOptions | None = None) -> pl.DataFrame:
    table = with_ranges_expanded(skip_hostless(_read_export(path, HOSTS, options or TableOptions())))
    hosts, (since, until) = host_names(table), parse_span(table, "in_service_from", "in_service_until")
    table.refuse("in_service_until", until < since, "is before in_service_from. Correct one of them.")
    table = _with_aliases(table)
    service_intervals = pl.DataFrame(
        [hosts, since, until, parse_counts(table, "gpus").alias("gpus"), *_metadata(table)]
    )
    key = pl.struct("host", "in_service_from")
    table.refuse(
        "host",
        service_intervals.select(pl.struct(pl.all()).is_first_distinct() & ~key.is_first_distinct()).to_series(),
        "is in an earlier row with the same in_service_from and other values. Keep one of the two rows.",
    )
    report_columns(table, "Kept as metadata")
    # An empty end means "still in service", but a table with no such column says nothing of ends.
    return as_service_intervals(service_intervals).drop(
        [] if "in_service_until" in table.columns else ["in_service_until"]
    )


def read_failures(path: Input, options: TableOptions | None = None, inventory: Inventory = lambda _: {}) -> Records:
    export = _read_export(path, FAILURES, options or TableOptions())
    table, texts = _with_texts(export)
    table = _last_of_each_ticket(_find_hosts(table, texts, inventory))
    hosts, (start, end) = host_names(table), parse_span(table, "start", "end")
    table.refuse("start", start.is_null(), "gives no time. Every failure needs its start.")
    table.refuse("end", end < start, "is before the failure's start. Correct one of them.")
    category = pl.col("category")
    failures = pl.DataFrame(
        {
            "host": hosts,
            "start": start,
            "end": end,
            "open": _still_open(table, end.is_null() & ("end" in table.columns)),
            "xid": parse_counts(table, "xid", label="xid"),
            "category": table.text("category"),
            "gpu": without_rounded(table, "gpu").str.replace(r"^([0-9]+)\.0+$", "$1"),  # 3.0 in a column with gaps
            "detail": table.text("detail").str.head(MAX_DETAIL),
            "ticket": _ids(table),
            "row": table.rows,
        }
    ).with_columns(
        pl.when(category.str.contains(_OWN_CATEGORY))
        .then(category.str.to_lowercase().str.replace("[ -]", "_"))
        .otherwise(category)
    )
    warn_of_lost_zeros(table, failures["gpu"])
    if texts:
        failures = _with_named_xids(failures, table.text(OWN_WORDS).fill_null(table.text("detail")))
    report_columns(table, "Not kept")
    if "detail" not in table.columns and (summary := _summary_among([cells.name for cells in table.extra])):
        log.info("%s", for_caller(f"To find Xids and categories in {summary!r}, add --text-from {summary!r}."))
    simulated = table.text("simulated").str.contains("(?i)^(true|yes|1)$").any()
    records = Records(as_reported(failures), simulated=simulated, unmet=table.unmet)
    return _with_marks(records, failures["row"], export.rows, table.unfiltered) if table.unfiltered else records


def read_site_scores(path: Input, options: TableOptions | None = None) -> pl.DataFrame:
    """`host`, `time` and `score`, as the table gives them. A row without a score is left out."""
    table = with_ranges_expanded(skip_hostless(read_table(path, SCORES, options)))
    hosts, (time,) = host_names(table), parse_times(table, "time")
    table.refuse("time", time.is_null(), "gives no time. Every score needs one.")
    scores = pl.DataFrame({"host": hosts, "time": time, "score": parse_numbers(table, "score")})
    if scores.height and not scores["score"].count():
        table.refuse(
            "score", scores["score"].is_null(), "is no score, and no row has one. Check --column score=HEADING."
        )
    report_columns(table.only(scores["score"].is_not_null()), "Not kept")
    return scores.drop_nulls()


def as_reported(failures: pl.DataFrame) -> pl.DataFrame:
    """Events for rows that a table calls failures."""
    return as_events(failures.with_columns(source=pl.lit("table"), signal=pl.lit("reported")))


def _ids(table: Table) -> pl.Series:
    return table.text("id").str.replace(r"^([0-9]+)\.0+$", "$1").str.head(MAX_DETAIL)


def _with_marks(records: Records, rows: pl.Series, met: pl.Series, table: Table) -> Records:
    """Mark each event by its row of the unfiltered `table`, so that a later export can take it back.

    The rows that are not among those `met` may hold anything, so a mark is made of text. An id that is a plain number
    may be only that of its row.
    """
    options, ids = table.options, _ids(table)
    headings = template_headings(options.host_from) if options.host_from else options.text_from
    places = [table.text("host"), table.text("category"), *(table.joined([heading]) for heading in headings)]
    place = pl.concat_str([pl.lit(cells) for cells in places], separator="\n", ignore_nulls=True).str.to_lowercase()
    name = pl.when(~ids.str.contains("^[0-9]+$")).then(ids)
    identity = pl.coalesce(name, pl.coalesce(ids, place) + "\n" + pl.lit(table.text("start")).fill_null(""))
    marked = marks(table, pl.select(identity).to_series())
    is_left_out = ~table.rows.is_in(met.implode())
    return replace(
        records,
        events=records.events.with_columns(marked.gather(table.rows.search_sorted(rows))),
        left_out=marked.filter(is_left_out),
        unwanted_ids=list(set(ids.filter(is_left_out).drop_nulls()) - set(records.events["ticket"])),
    )


def _read_export(path: Input, layout: Layout, options: TableOptions) -> Table:
    return parse_export(read_whole(path), name_of(path), layout, options)


def parse_export(content: Content, name: str, layout: Layout, options: TableOptions) -> Table:
    """A table that needs no column of hosts if the options say where else they are."""
    template = options.host_from
    if template and "host" in options.columns:
        raise InputError("--host-from and --column host=HEADING both say where the host is. Give one of them.")
    if headings := [*(template_headings(template) if template else []), *options.text_from]:
        required = [column for column in layout.required if column != "host"]
        layout = replace(layout, required=required, optional=["host", *layout.optional], headings=headings)
    if not template:
        return parse_table(content, name, layout, options)
    # In `{rack}-{node}`, the node is a part of the name and stays a column of its own.
    resorts = {**layout.last_resorts, "host": []}
    layout = replace(layout, synonyms={**layout.synonyms, "host": []}, last_resorts=resorts)
    table = parse_table(content, name, layout, options)
    return table.with_column("host", build_hosts(table, template))


def _with_aliases(table: Table) -> Table:
    if not (headings := table.options.alias_from):
        return table
    taken = {cells.name for heading in headings for cells in table.headed(heading)}
    extra = [cells for cells in table.extra if cells.name not in taken]
    return replace(table, extra=[*extra, table.joined(headings).alias(ALIASES)])


def _with_texts(table: Table) -> tuple[Table, list[pl.Series]]:
    """The columns in which to find hosts and Xids, and the table with them as its detail.

    Unasked, only a summary that stands in for a column of hosts is read. Were any read beside such a column, a file
    that release 0.1 imported would now give other events, and both sets would count.
    """
    headings, columns = table.options.text_from, dict(table.columns)
    if "host" in columns and "host" not in table.options.columns and _summary_among([columns["host"].name]):
        headings = headings or [columns["host"].name]
        table = replace(table, extra=[columns.pop("host"), *table.extra], columns=columns)
    if not headings:
        if table.options.host_pattern:
            raise InputError("--host-pattern needs the text to look in. Name its column with --text-from.")
        return table, []
    texts = [table.joined([heading]) for heading in headings]
    details = {cells.name: cells for cells in (*texts, columns.get("detail", texts[0]))}
    table = replace(table, extra=[cells for cells in table.extra if cells.name not in details])
    return table.with_column("detail", join_cells(list(details.values()), "; ").alias(" + ".join(details))), texts


def _summary_among(headings: list[str]) -> str | None:
    return next((headings[at] for summary in _SUMMARY for at in find_heading(summary, headings)), None)


def _find_hosts(table: Table, texts: list[pl.Series], inventory: Inventory) -> Table:
    if table.options.host_from:
        return skip_hostless(table, "Check the columns in --host-from.")
    if "host" not in table.columns:
        table = table.with_column("host", table.text("host").alias(texts[0].name))
    remedy = "Name their column with --column host=HEADING."
    if texts:
        remedy += f" To find them in {texts[0].name!r}, import the hosts first, or give a --host-pattern that fits."
    return skip_hostless(one_host_a_row(table, texts, inventory), remedy)


def _with_named_xids(failures: pl.DataFrame, text: pl.Series) -> pl.DataFrame:
    """A row with no Xid of its own gets an event for each that its text names. The policy says which matter."""
    text = text.str.replace_all(r"[^ -~]", " ")  # Chinese and Japanese put no blank around it
    mentions = text.str.extract_all(_XIDS_IN_TEXT).list.join(" ").str.replace_all(r"\([^)]*\)", "")
    named = mentions.str.extract_all("[0-9]+").cast(pl.List(pl.Int64)).list.unique(maintain_order=True)
    xids = pl.when(pl.col("xid").is_null()).then(named).otherwise(pl.concat_list("xid"))
    failures = failures.with_columns(xid=xids)
    if failures["xid"].list.len().sum() - failures.height > MAX_HOSTS:
        raise InputError(f"The texts' lists of Xids add over {MAX_HOSTS:,} failures, the limit. Import it in parts.")
    return failures.explode("xid", empty_as_null=True)


def _still_open(table: Table, is_open: pl.Series) -> pl.Series:
    """Of the rows with no end, one whose status says closed is over all the same."""
    for status in (cells for cells in table.extra if field_name(cells.name) in ("status", "state")):
        is_closed = is_open & status.str.contains(_CLOSED).fill_null(False)
        is_open &= ~is_closed
        if (rows := table.rows.filter(is_closed).unique(maintain_order=True)).len():
            warn(
                "import.closed-without-end",
                Subject("input", table.name),
                f"{table.name} has {some_rows(rows, f'whose {status.name!r} says closed')} with an empty "
                f"{table.columns['end'].name!r}. Such a failure counts, but has no length.",
                "If another column has its end, give --column end=HEADING.",
            )
    return is_open


def _last_of_each_ticket(table: Table) -> Table:
    """An export of tickets' histories has a row for each change, and the last says how things stand on a host."""
    if "id" not in table.columns:
        return table
    names = pl.DataFrame({"id": table.text("id"), "host": table.text("host").str.to_lowercase()})
    is_last = names["id"].is_null() | names.to_struct().is_last_distinct()
    rows = pl.DataFrame(table.columns)
    if skipped := rows.n_unique() - rows.filter(is_last).n_unique():
        warn(
            "import.rows-skipped",
            Subject("input", table.name),
            f"{table.name}: skipped {count_of(skipped, 'row')} that a later row with the same id and host replaces.",
            f"If {table.columns['id'].name!r} does not hold the ids of failures, rename that column.",
        )
    return table.only(is_last)


def _metadata(table: Table) -> list[pl.Series]:
    fields: dict[str, pl.Series] = {}
    for column in table.extra:
        name = METADATA_PREFIX + field_name(column.name)
        if name in fields:
            raise InputError(f"{table.name} has two columns headed {column.name!r}. Rename one.")
        fields[name] = column.alias(name)
    return list(fields.values())


def report_columns(table: Table, fate_of_others: str) -> None:
    used = [
        name if name == cells.name.lower() else f"{name} from {cells.name!r}"
        for name, cells in table.columns.items()
        if name != OWN_WORDS
    ]
    unused = list(dict.fromkeys(cells.name for cells in table.extra))
    others = f" {fate_of_others}: {some_of(unused, 30)}." if unused else ""
    rows = count_of(table.rows.n_unique(), "row")
    log.info("Read %s of %s: %s.%s %s", rows, table.name, ", ".join(used), others, table.tally())
