import contextlib
import csv
import gzip
import io
import json
import tracemalloc
import zipfile
from datetime import UTC, datetime

import openpyxl
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hearank.core.errors import InputError
from hearank.sources import inputs
from hearank.sources.tables import Layout, TableOptions, read_table
from hearank.sources.tables.fleet import FAILURES, read_failures

ROWS = [
    {"host": "a", "start": datetime(2025, 1, 3, 4, 5, 6, tzinfo=UTC), "xid": 48, "detail": 'Café, "hot"'},
    {"host": "b", "start": datetime(2025, 2, 20, tzinfo=UTC), "xid": None, "detail": None},
]
CSV = 'host,start,xid,detail\na,2025-01-03T04:05:06Z,48,"Café, ""hot"""\nb,2025-02-20,,\n'
RECORDS = json.dumps(ROWS, default=str)
REUSING_FIXTURES = [HealthCheck.function_scoped_fixture]


def separated(separator):
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows(csv.reader(io.StringIO(CSV)))
    return out.getvalue()


def workbook(*sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Notes"])
    for title in sheets:
        sheet = book.create_sheet(title)
        for row in [["Tickets"], [], ROWS[0], *(row.values() for row in ROWS)]:
            sheet.append([None, *(cell.replace(tzinfo=None) if isinstance(cell, datetime) else cell for cell in row)])
    book.save(out)
    return out.getvalue()


def parquet(frame):
    out = io.BytesIO()
    frame.write_parquet(out)
    return out.getvalue()


SAVED = {
    "semicolons": separated(";"),
    "pipes": separated("|"),
    "excel-unicode-text": separated("\t").encode("utf-16"),
    "utf-16-unmarked": CSV.encode("utf-16-le"),
    "windows-1252": CSV.encode("cp1252"),
    "byte-order-mark": CSV.encode("utf-8-sig"),
    "decomposed-accents": CSV.replace("é", "e\u0301"),
    "old-mac": CSV.replace("\n", "\r"),
    "titles": "sep=,\nHost,all\n\n" + CSV + ",,,\n \nTotal,2\n",
    "fenced": f"```csv\n{CSV}```\n",
    "headings": CSV.replace("host,start,xid", " Host Name , Start (UTC),XID"),
    "two-exports-joined": CSV.replace("\nb,", "\nhost,start,xid,detail\nb,"),
    "short-rows": CSV.replace(",,\n", ""),
    "closing-separators": CSV.replace("\n", ",\n"),
    "no-values": CSV.replace(",,\n", ",n/a,NULL\n"),
    "labelled-xid": CSV.replace(",48,", ",Xid 48.0,"),
    "gzip": gzip.compress(CSV.encode()),
    "json": "// exported\n" + RECORDS,
    "json-wrapped": f'{{"count": 2, "results": {RECORDS}}}',
    "json-lines": "\n".join(json.dumps({key: row[key] for key in row if row[key]}, default=str) for row in ROWS[::-1]),
    "parquet": parquet(pl.DataFrame(ROWS).with_columns(pl.col("start").dt.convert_time_zone("Asia/Tokyo"), tags=[1])),
    "xlsx": workbook("March"),
}


@pytest.fixture
def save(tmp_path):
    def save(content):
        (tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "table"

    return save


@pytest.mark.parametrize("way", SAVED)
def test_however_it_was_saved(save, way):
    assert read_failures(save(SAVED[way])).events.sort("host").select(*ROWS[0]).to_dicts() == ROWS


@pytest.mark.parametrize(("separator", "cell"), [(",", '5" fan'), ("\t", '"Dead" says the vendor')])
def test_a_stray_quote_swallows_no_rows(save, separator, cell):
    text = f"host,start,detail\na,2025-01-01,{cell}\nb,2025-01-01,{cell}\n".replace(",", separator)
    assert read_failures(save(text)).events["detail"].to_list() == [cell, cell]


def test_rows_are_numbered_as_in_a_spreadsheet(save):
    table = read_table(save('Title\n\nhost,^.*$\na,"two\nlines"\n\nb,\n'), Layout(["host"]))
    assert table.rows.to_list() == [4, 6]
    assert [(column.name, column.to_list()) for column in table.extra] == [("^.*$", ["two\nlines", None])]


def test_options_settle_what_the_file_cannot(save):
    text = "Узел;Host;Opened;Created\nу1;x;2025-01-01;2025-01-02\n".encode("cp1251")  # noqa: RUF001
    options = TableOptions({"host": "узел", "start": "created"}, encoding="cp1251")
    assert read_failures(save(text), options).events.select("host", pl.col("start").dt.day()).row(0) == ("у1", 2)  # noqa: RUF001
    assert read_failures(save(workbook("March", "April")), TableOptions(sheet="april")).events.height == 2


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("asset,start\na,2025-01-01", {}, "no column 'host'.*'asset', 'start'.*--column host=HEADING"),
        ("host,opened,created\n", {}, "several columns that could be 'start'"),
        (CSV, {"columns": {"end": "Fixed"}}, "no column 'Fixed'"),
        (CSV, {"columns": {"strat": "start"}}, "Did you mean 'start'"),
        (CSV, {"encoding": "klingon"}, "not an encoding"),
        (CSV, {"encoding": "ascii"}, "cannot be read as text"),
        (CSV + "c,2025-01-01,,hot, very\n", {}, "row 4: there are more cells"),
        (CSV + 'c,2025-01-01,,"hot\nd,2025-01-01,,\n', {}, "not closed"),
        (RECORDS[:-9], {}, "line 1: this is not valid JSON"),
        ('[["a"]]', {}, "each row must be an object"),
        ('{"host": "\\ud800"}', {}, "half of a character"),
        ("[" * 5000, {}, "nested too deeply"),
        (SAVED["parquet"][:-20], {}, "not a sound Parquet"),
        (SAVED["xlsx"][:-20], {}, "not a sound xlsx"),
        (SAVED["xlsx"], {"sheet": "May"}, "Its sheets are: 'Sheet', 'March'"),
        (workbook("March", "April"), {}, "Choose one with --sheet"),
        (b"\xd0\xcf\x11\xe0", {}, "old .xls"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(save, content, options, message):
    with pytest.raises(InputError, match=message):
        read_table(save(content), FAILURES, TableOptions(**options))


def test_a_missing_file_and_a_folder(tmp_path):
    for path in (tmp_path / "missing", tmp_path):
        with pytest.raises(InputError, match="Cannot read"):
            read_table(path, FAILURES)


def workbook_with_sheet(*pieces):
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(SAVED["xlsx"])) as sound, zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as made:
        for name in sound.namelist():
            with made.open(name, "w") as member:
                member.writelines(pieces if name.endswith("sheet2.xml") else [sound.read(name)])
    return out.getvalue()


OVERSIZED = {
    "gzip bomb": (lambda: gzip.compress(b"a" * 2**24) * 600, "unpacks to over 500 times"),
    "xlsx bomb": (lambda: workbook_with_sheet(*[b"<row/>" * 2**18] * 20), "limit for a workbook"),
    "parquet of nulls": (lambda: parquet(pl.select(host=pl.repeat(None, 5_000_001))), "5,000,000 rows"),
    "parquet of one text": (lambda: parquet(pl.select(host=pl.repeat("x" * 10**4, 30_000))), "256 MiB as text"),
    "rows": (lambda: "host,start" + "\n" * 5_000_001, "5,000,000 rows"),
    "columns": (lambda: "host,start\n" + "," * 1000, "1,000 columns"),
    "cells": (lambda: "host,start" + ",x" * 998 + "\n" * 50_000, "40,000,000 cells"),
    "line": (lambda: "," * 2**21, "line over the limit"),
    "json keys": (lambda: "".join(f'{{"{key}": 1}}' for key in range(1001)), "1,000 columns"),
    "json values": (lambda: "[" + "[]," * 11_000_000, "5,000,000 rows"),
}


@pytest.mark.parametrize("kind", OVERSIZED)
def test_past_a_limit_is_refused_in_bounded_memory(save, kind):
    make, message = OVERSIZED[kind]
    path = save(make())
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            read_table(path, FAILURES)
        assert tracemalloc.get_traced_memory()[1] < 100 * 2**20
    finally:
        tracemalloc.stop()


def test_the_limit_on_size_is_of_the_unpacked_file(save, monkeypatch):
    monkeypatch.setattr(inputs, "MAX_BYTES", 2**20)
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read_table(save(gzip.compress(CSV.encode() * 20_000)), FAILURES)


@settings(max_examples=200, suppress_health_check=REUSING_FIXTURES)
@given(
    st.sampled_from([way for way in SAVED if way != "xlsx"]),  # a damaged archive only fails its checksum
    st.lists(st.tuples(st.integers(0, 3000), st.integers(0, 5), st.binary(max_size=2) | st.sampled_from([b",", b'"']))),
)
def test_a_damaged_table_gives_rows_or_a_clear_error(save, way, edits):
    content = bytearray(save(SAVED[way]).read_bytes())
    for position, length, replacement in edits[:3]:
        position %= len(content)
        content[position : position + length] = replacement
    with contextlib.suppress(InputError):
        assert read_failures(save(bytes(content))).events.select("host", "start").null_count().row(0) == (0, 0)


@settings(suppress_health_check=REUSING_FIXTURES)
@given(st.lists(st.text("ab,;\t|\"'\n é{#").map("x{}x".format), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_any_text_survives_any_separator(save, details, separator):
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows([["host", "detail"], *(["a", detail] for detail in details)])
    assert read_table(save(out.getvalue()), Layout(["host", "detail"])).text("detail").to_list() == details
