"""Tables of GPUs: a row for each installation of a card in a host, or what nvidia-smi prints."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from hearank.core import EARLIEST, InputError, Subject, warn
from hearank.core.encodings import decode
from hearank.domain.cards import ADDRESS, INVENTORY_RECORDS, UUID, card_key, plain_name
from hearank.domain.placeholders import real_host, real_name, real_serial
from hearank.domain.spelling import host_keys
from hearank.sources.inputs import Input, name_of, read_whole
from hearank.sources.tables import Layout, Table, TableOptions, parse_span
from hearank.sources.tables.fleet import HOSTS, parse_export, report_columns
from hearank.sources.tables.hosts import has_range, host_names, skip_hostless, some_rows, template_headings
from hearank.sources.tables.nvidia_smi import (
    LOST,
    as_output,
    as_printed,
    begins_output,
    lacks_its_header,
    read_outputs,
    refuse_failed,
    warn_of_lost,
)
from hearank.sources.tables.pasted import as_part, unwrap_table
from hearank.sources.tables.reading import (
    BINARY_STARTS,
    Content,
    MissingColumnError,
    begins_table,
)
from hearank.sources.tables.serials import ROUNDED, ROUNDED_REMEDY, as_typed, warn_of_lost_zeros
from hearank.sources.tables.table import find_heading

_UUIDS, _SERIALS = ["uuid", "gpu uuid"], ["serial", "serial number", "serial no", "gpu serial", "sn"]
GPUS = Layout(
    ["gpu", "host"],
    ["slot", "serial", "in_service_from", "in_service_until", "uuid", "index", "pci_bus_id"],
    {
        **HOSTS.synonyms,
        "serial": _SERIALS,
        "uuid": _UUIDS,
        "index": ["gpu index"],
        "pci_bus_id": ["gpu bus id", "bus id", "pci address"],
    },
    last_resorts={"gpu": [_UUIDS, _SERIALS]},
)
MAX_NAME = 100  # characters, of a card or a slot
_ANY_HOST = replace(GPUS, required=["gpu"], optional=["host", *GPUS.optional])
_GIVE_HOST = "If all of it is one host's, give --host."
_ONE_AT_A_TIME = {
    ("card",): "is also in row {} at that time. A card is in one place at once: correct a name, or give the dates.",
    ("host", "address"): "is at the address that row {} gives to another card at that time. Give the dates.",
    ("host", "index"): "is in the slot that row {} gives to another card at that time. Give the dates.",
}


class Cards(NamedTuple):
    records: pl.DataFrame  # `INVENTORY_RECORDS` without `noted`, and without `until` if the table lacks it
    is_partial: bool  # a host or a GPU did not answer, so a card that it lacks may still be there


def read_gpus(path: Input, options: TableOptions | None = None, host: str | None = None) -> Cards:
    """`host` is for rows with none."""
    whole, is_partial = _read(path, options or TableOptions(), host)
    whole = _with_hosts(whole, host)
    whole.refuse("host", has_range(whole), "names several hosts, but a card is in one. Give each card its own host.")
    table, has_lost = _with_cards_only(whole)
    since, until = parse_span(table, "in_service_from", "in_service_until")
    table.refuse("in_service_until", until < since, "is before in_service_from. Correct one of them.")
    inventory_records = (
        _names(table)
        .with_columns(host=host_names(table), since=since, until=until)
        .select(list(INVENTORY_RECORDS)[:-1])
    )
    _refuse_overlaps(table, inventory_records)
    report_columns(table, "Not kept")
    inventory_records = _with_first_installations(inventory_records).unique(maintain_order=True)
    return Cards(
        inventory_records.drop([] if "in_service_until" in table.columns else ["until"]), is_partial or has_lost
    )


def _read(path: Input, options: TableOptions, host: str | None) -> tuple[Table, bool]:
    """The table, with the hosts that a parallel shell named, and whether it is partial."""
    if host and options.host_from:
        raise InputError("--host and --host-from both say which host it is. Give one of them.")
    content, name = read_whole(path), name_of(path)
    if content.startswith(BINARY_STARTS):
        return _parse(content, name, options, needs_hosts=not host), False
    refuse_failed(text := as_printed(decode(content, name, options.encoding)), name)
    parts, peel = unwrap_table(
        text,
        name,
        lambda line: not begins_output(line) and begins_table(line, GPUS, options),
        host,
        lambda line: begins_output(line) or begins_table(line, _ANY_HOST, options),
    )
    if len(parts) == 1 and parts[0].hosts in ((), (host,)) and lacks_its_header(parts[0], text):
        return _parse(as_part(text), name, options, needs_hosts=not host), False
    outputs = [as_output(part) for part in parts]
    peel.report()
    warn_of_lost([(at, said) for one in outputs for at in one.part.hosts or [None] for said in one.lost], name)
    if any(output.has_no_header and output.part.text.strip() and not output.part.hosts for output in outputs):
        raise InputError(
            f"{name} does not say whose cards it lists. {_GIVE_HOST} Otherwise add a header with a `host`."
        )
    is_table = len(parts) == 1 and not outputs[0].has_no_header and not parts[0].hosts[1:]
    cells = outputs[0].part if is_table else read_outputs(outputs, name)
    table = _parse(cells, name, options, needs_hosts=not any(part.hosts for part in parts))
    is_partial = bool(peel.unanswered or any(output.lost for output in outputs))
    if len(parts) == 1:
        answering = pl.repeat(next(iter(parts[0].hosts), None), table.rows.len(), dtype=pl.String, eager=True)
    else:
        hosts = {line: part.hosts[0] for part in parts if part.hosts for line in part.lines}
        answering = table.rows.replace_strict(hosts, default=None, return_dtype=pl.String)
    if answering.count() and not options.host_from:
        table = table.with_column("host", _cells(table, "host", real_host(pl.col("cell"))).fill_null(answering))
    return table, is_partial


def _parse(content: Content, name: str, options: TableOptions, *, needs_hosts: bool) -> Table:
    try:
        return parse_export(content, name, GPUS if needs_hosts else _ANY_HOST, options)
    except MissingColumnError as error:
        lacks_host = "--column host=" in str(error)
        remedy = _GIVE_HOST if lacks_host else "If it has no header, add one. From nvidia-smi, take the output of -L."
        raise InputError(f"{error} {remedy}") from None


def _lost_rows(table: Table, unnamed: pl.Series) -> pl.Series:
    """What each of these rows says, if it is a lost GPU's. Older drivers print an error in place of each value."""
    cells = [*table.columns.values(), *table.extra]
    said = pl.coalesce(column.str.extract(rf"(\[(?:{LOST})\]|^(?:{LOST})$)") for column in cells)
    return pl.select(pl.when(unnamed).then(said)).to_series()


def _with_hosts(table: Table, host: str | None) -> Table:
    if template := table.options.host_from:
        # In `{rack}-{slot}`, the slot is the host's and not the card's.
        slot = [table.text("slot").name]
        if "slot" not in table.options.columns and any(find_heading(one, slot) for one in template_headings(template)):
            table = replace(table, columns={name: cells for name, cells in table.columns.items() if name != "slot"})
    if not host:
        return skip_hostless(table)
    if (others := table.text("host").filter(table.text("host") != host)).len():
        warn(
            "import.own-host-kept",
            Subject("input", table.name),
            f"Rows that name their host, such as {others[0]}, kept it over --host.",
        )
    return table.with_column("host", table.text("host").fill_null(host))


def _with_cards_only(table: Table) -> tuple[Table, bool]:
    """And whether it lacks one that is lost."""
    for column in ("gpu", "uuid", "serial", "slot", "index"):
        cells = table.text(column)
        table.refuse(column, cells.str.len_chars() > MAX_NAME, f"is over the limit of {MAX_NAME} characters.")
        table.refuse(column, cells.str.contains(r"\p{Cc}"), "is not one name. Give one card a row.")
    for column in ("gpu", "serial"):
        table.refuse(column, _cells(table, column, as_typed(pl.col("cell")).str.contains(ROUNDED)), ROUNDED_REMEDY)
    names = _names(table)
    is_named = names["uuid"].is_not_null() | names["serial"].is_not_null()
    table.refuse(
        "gpu",
        ~is_named & _cells(table, "gpu", _is_slot(pl.col("cell"))),
        "is a slot, and names no card. Give its UUID or serial, or choose their column with --column gpu=HEADING.",
    )
    lost = pl.DataFrame({"host": table.text("host"), "said": _lost_rows(table, ~is_named)})
    warn_of_lost(lost.drop_nulls("said").rows(), table.name)
    if not is_named.any() and is_named.len():
        table.refuse("gpu", ~is_named, "names no card, and no row does. Check --column gpu=HEADING.")
    if (skipped := table.rows.filter(~is_named & lost["said"].is_null())).len():
        warn(
            "import.rows-skipped",
            Subject("input", table.name),
            f"{table.name}: skipped {some_rows(skipped, 'with no UUID or serial')}.",
        )
    warn_of_lost_zeros(table, names["serial"])
    return table.only(is_named), bool(lost["said"].count())


def _names(table: Table) -> pl.DataFrame:
    """Each row's `uuid`, `serial`, `index` and `address`, whichever columns hold them."""
    columns = ("gpu", "uuid", "serial", "slot", "index", "pci_bus_id")
    cells = pl.DataFrame({column: _cells(table, column, as_typed(pl.col("cell"))) for column in columns})
    gpu, serial = pl.col("gpu"), real_serial(pl.col("serial"))
    card = pl.when(~_is_slot(gpu)).then(real_serial(gpu))
    is_uuid = card.str.contains(f"{UUID}|^GPU-") | (card != serial)
    uuid = pl.coalesce(real_serial(pl.col("uuid")), pl.when(is_uuid).then(card))
    places = [pl.col("slot"), pl.col("pci_bus_id"), pl.col("index"), pl.when(_is_slot(gpu)).then(gpu)]
    places = [real_name(place) for place in places]
    addresses = [pl.when(place.str.contains(ADDRESS)).then(place) for place in places]
    indexes = [pl.when(~place.str.contains(ADDRESS)).then(place) for place in places]
    names = cells.select(
        uuid=uuid,
        serial=pl.coalesce(serial, pl.when(~is_uuid.fill_null(False), card.ne_missing(uuid)).then(card)),
        index=pl.coalesce(indexes),
        address=pl.coalesce(addresses),
    )
    uuid = pl.col("uuid")
    return names.with_columns(
        uuid=pl.when(uuid.str.contains(UUID)).then(plain_name(uuid)).otherwise(uuid),
        index=plain_name(pl.col("index")),
        address=plain_name(pl.col("address")),
    )


def _cells(table: Table, column: str, how: pl.Expr) -> pl.Series:
    cells = table.text(column)
    return cells.to_frame("cell").select(how.alias(cells.name)).to_series()


def _is_slot(name: pl.Expr) -> pl.Expr:
    return name.str.contains(f"^[0-9]{{1,2}}$|{ADDRESS}")


def _with_first_installations(inventory_records: pl.DataFrame) -> pl.DataFrame:
    """A row with no dates tells of today, unless another open row of its card or slot has a start and so came later."""
    since, is_open = pl.col("since"), pl.col("until").is_null()
    keyed = inventory_records.with_columns(card=card_key(), host=host_keys(inventory_records["host"]))
    followed = pl.any_horizontal(
        pl.col(key[-1]).is_not_null() & (is_open & since.is_not_null()).any().over(key) for key in _ONE_AT_A_TIME
    )
    return inventory_records.with_columns(keyed.select(since.fill_null(pl.when(is_open, followed).then(EARLIEST))))


def _refuse_overlaps(table: Table, inventory_records: pl.DataFrame) -> None:
    """An installation with no end lasts until the next begins, since people seldom go back to close a row."""
    since = pl.col("since").fill_null(EARLIEST)
    no_end = since + pl.duration(microseconds=1)
    installations = (
        inventory_records.with_columns(host=host_keys(inventory_records["host"]))
        .with_columns(card=card_key(), row=table.rows)
        .unique(inventory_records.columns, keep="first")
        .with_columns(since, pl.col("until").fill_null(no_end))
    )
    for key, problem in _ONE_AT_A_TIME.items():
        if (clashes := _clashes(installations, key)).height:
            table.refuse("gpu", table.rows.is_in(clashes["row"].implode()), problem.format(clashes["other"][0]))


def _clashes(installations: pl.DataFrame, key: Sequence[str]) -> pl.DataFrame:
    """Each `row` that begins before the `other` one with its key has ended. If any two overlap, two neighbours do."""
    ordered = (
        installations.drop_nulls(key).sort(*key, "since", "until", "row").with_columns(other=pl.col("row").shift())
    )
    same = (pl.col(name) == pl.col(name).shift() for name in key)
    return ordered.filter(*same, pl.col("since") < pl.col("until").shift()).sort("row")
