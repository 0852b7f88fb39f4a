"""Tables of GPUs, from the command line to the records that the store gives."""

import json
import sqlite3
import tarfile
from contextlib import closing

import openpyxl
import polars as pl
import pytest

from hearank import Workspace
from hearank.core import parse_time
from hearank.domain.cards import INVENTORY_RECORDS
from hearank.history.loading import load_history
from hearank.settings import Settings
from hearank.sources.tables.traces import read_titan
from hearank.store import Store
from hearank.store.backup import copy_store
from hearank.store.cards import read_inventory_records
from hearank.store.evidence import add_import, list_imports, read_events, read_service_intervals
from hearank.store.integrity import find_damage
from tests.fixtures.make_store import HERE
from tests.support.clock import set_clock
from tests.support.diagnostics import codes

A, B = (f"GPU-0a1b2c3d-0000-4000-8000-00000000{tail}" for tail in ("beef", "cafe"))
DATED = "gpu,host,slot,in_service_from,in_service_until\n"
SMI = f"0, Tesla T4, 0320000000001, {A}, 00000000:3B:00.0, 15360 MiB\n1, Tesla T4, [N/A], {B}, 00000000:AF:00.0, 1\n"


@pytest.fixture
def gpus(hearank, monkeypatch):
    def run(text, *args, month=12, status=0):
        set_clock(monkeypatch, parse_time(f"2025-{month:02}-01"))
        return hearank("import", "gpus", "-", *args, stdin=text, status=status)

    return run


@pytest.fixture
def inventory_records(store):
    def rows(*columns):
        """Times are given as their months."""
        found = read_inventory_records(store)
        assert found.schema == INVENTORY_RECORDS
        return found.with_columns(pl.col(pl.Datetime).dt.month()).select(columns).sort(pl.all()).rows()

    return rows


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        (f"{A.upper()},,GPU 3", (A, None, "3", None)),
        (f"{A[4:]},0320000000001,00000000:3B:00.0", (A, "0320000000001", None, "0000:3b:00")),
        ("GPU-0007,N/A,SXM1", ("GPU-0007", None, "SXM1", None)),
        ("0000000000001,,3.0", (None, "0000000000001", "3", None)),
        ("'0320000000001,0320000000001,", (None, "0320000000001", None, None)),
        ("card-7,0320000000001,", ("card-7", "0320000000001", None, None)),
        ("0,0320000000001,", (None, "0320000000001", "0", None)),
        ("S1,,\N{FULLWIDTH DIGIT THREE}", (None, "S1", "3", None)),
        (",0320000000001,[N/A]", (None, "0320000000001", None, None)),
    ],
)
def test_each_name_goes_where_it_belongs(gpus, inventory_records, cells, names):
    gpus(f"host,gpu,serial,slot\nh1,{cells}\n")
    assert inventory_records("uuid", "serial", "index", "address") == [names]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("header", ["index, name, serial, uuid, pci.bus_id, memory.total [MiB]\n", ""])
def test_nvidia_smi_is_read_with_or_without_its_header(gpus, inventory_records, header, encoding):
    assert "give --host" in gpus(header + SMI, status=1).output
    gpus((header + SMI).encode(encoding), "--host", "h1", "--at", "2025-03-01")
    assert inventory_records(*INVENTORY_RECORDS) == [
        (A, "0320000000001", "h1", "0", "0000:3b:00", None, None, 3),
        (B, None, "h1", "1", "0000:af:00", None, None, 3),
    ]


def test_an_odd_line_hides_no_column_of_output_without_a_header(gpus, inventory_records):
    gpus(f"0, \x1b[1m{A}\x1b[0m, 0320000000001\n,,\n1, [GPU is lost], 0320000000002\n", "--host", "h1")
    assert inventory_records("index", "uuid", "serial") == [("0", A, "0320000000001"), ("1", None, "0320000000002")]


@pytest.mark.parametrize("form", ["csv", "json", "ndjson", "parquet", "xlsx"])
def test_a_serial_keeps_its_zero_in_every_form_of_both_tables(hearank, store, inventory_records, tmp_path, form):
    rows, path = pl.DataFrame({"host": "h1", "gpu": "0320000000001", "start": "2025-01-01"}), tmp_path / "table"
    if form == "xlsx":
        book = openpyxl.Workbook()
        book.active.append(rows.columns)
        book.active.append(["h1", 320000000001, "2025-01-01"])
        book.active["B2"].number_format = "0" * 13
        book.save(path)
    else:
        getattr(rows, f"write_{form}")(path)
    hearank("import", "gpus", path)
    hearank("import", "failures", path)
    assert inventory_records("serial") == read_events(store).select("gpu").rows() == [("0320000000001",)]


def test_mangled_serials_are_told_of(gpus, hearank, store):
    assert "row 2, column 'gpu': '3.2E+11' is a serial that" in gpus("gpu,host\n3.2E+11,h1\n", status=1).output
    assert "import.short-serials" in codes(gpus("gpu,host\n320000000001,h1\n"))
    failures = "host,start,gpu\nh1,2025-01-01,3.2E+11\nh1,2025-01-02,320000000001\n"
    warnings = hearank("import", "failures", "-", stdin=failures).stderr
    assert "turned into a number (row 2)" in warnings
    assert "12 digits (row 3)" in warnings
    assert read_events(store).sort("start")["gpu"].to_list() == [None, "320000000001"]


@pytest.mark.parametrize("header", [DATED, "gpu,host,slot,in_service_from,comment\n"])
def test_a_row_that_no_one_closed_lasts_until_the_next_of_its_card_or_slot(gpus, store, header):
    gpus(header + "S1,h1,0,,\nS1,h2,0,2025-02-01,\nS2,h3,0,,\nS3,H3,0,2025-03-01,\nS4,h1,1,,")
    installations = load_history(store, Settings()).cards.with_columns(pl.col(pl.Datetime).dt.month())
    assert sorted(installations.select("gpu", pl.col("host").str.to_lowercase(), "since", "until").rows()) == [
        ("S1", "h1", None, 2),
        ("S1", "h2", 2, None),
        ("S2", "h3", None, 3),
        ("S3", "h3", 3, None),
        ("S4", "h1", None, None),
    ]


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [
        ("S1,h1,0,,2025-03-01\nS1,h2,0,2025-02-01,", "row 3, column 'gpu': 'S1' is also in row 2"),
        ("S1,h1,0,,2025-03-01\nS2,H1,gpu0,2025-02-01,", "row 3, column 'gpu': 'S2' is in the slot that row 2"),
        ("S1,h1,3B:00.0,,\nS2,h1,0000:3b:00,,", "is at the address that row 2"),
        ("S1,h1,0,2025-03-01,2025-02-01", "row 2, column 'in_service_until'"),
        ("3,h1,,,", "is a slot, and names no card"),
        ("N/A,h1,,,", "names no card, and no row does"),
    ],
)
def test_a_contradiction_is_refused_and_nothing_is_kept(gpus, store, rows, complaint):
    assert complaint in gpus(DATED + rows, status=1).output
    assert list_imports(store).is_empty()


def test_boards_moves_and_repeated_rows_are_no_contradictions(gpus, inventory_records):
    gpus(f"gpu,serial,host,slot\n{A},S1,h1,0\n{B},S1,h1,1\n{B},S1,h1,1\n")
    gpus(DATED + "S2,h2,0,,2025-02-01\nS3,h2,0,2025-02-01,\nS2,h3,0,2025-02-01,\n")
    gpus("gpu,host,in_service_from\nS4,h4,2025-01-01\nS4,h5,2025-02-01\n")
    assert [host for (host,) in inventory_records("host")] == ["h1", "h1", "h2", "h2", "h3", "h4", "h5"]


def test_a_later_row_revises_a_stay_until_it_is_undone(gpus, hearank, inventory_records):
    gpus(DATED + "S1,h1,0,2025-01-01,\n", month=2)
    gpus(f"gpu,serial,host,in_service_from,in_service_until\n{A},S1,H1,2025-01-01,2025-03-01\n", month=4)
    gpus("gpu,host,in_service_from\nS1,h1,2025-01-01\n", month=5)
    assert inventory_records("uuid", "serial", "index", "since", "until", "noted") == [(A, "S1", "0", 1, 3, None)]
    assert [row["cards"] for row in json.loads(hearank("import", "list", "--format", "json").stdout)] == [1, 1, 1]
    hearank("import", "undo", 2)
    assert inventory_records("uuid", "until") == [(None, None)]


def test_an_undated_card_keeps_its_first_time_unless_it_was_away(gpus, inventory_records):
    home = "gpu,host,slot\nS1,h1,0\nS2,h1,1\nS3,h1,2\nS4,h1,3\n"
    gpus(home, month=1)
    assert "Nothing changed" in gpus(home, month=2).stdout
    gpus("gpu,host,slot\nS1,h2,0\nS9,h1,1\nS3,h1,2\nS4,h1,7\n", month=3)
    assert "4 GPU rows (3 new)" in gpus(home, month=4).stdout
    assert inventory_records("serial", "noted", "host", "index") == [
        *[("S1", 1, "h1", "0"), ("S1", 3, "h2", "0"), ("S1", 4, "h1", "0")],
        *[("S2", 1, "h1", "1"), ("S2", 4, "h1", "1"), ("S3", 1, "h1", "2")],
        *[("S4", 1, "h1", "3"), ("S4", 3, "h1", "7"), ("S4", 4, "h1", "3"), ("S9", 3, "h1", "1")],
    ]


def test_old_tables_may_come_in_any_order(gpus, inventory_records):
    for month, host in [(3, "h1"), (1, "h1"), (2, "h2"), (4, "h1")]:
        gpus(f"gpu,host\nS1,{host}\n", "--at", f"2025-{month:02}-01")
    assert inventory_records("noted", "host") == [(1, "h1"), (2, "h2"), (3, "h1")]


def test_dates_that_come_later_settle_an_undated_stay(gpus, inventory_records):
    gpus("gpu,host,slot\nS1,h1,0\nS2,h1,1\n", month=6)
    dated = DATED + "S1,h1,0,,2025-03-01\nS1,h2,0,2025-03-01,\nS2,h1,1,2025-02-01,\n"
    gpus(dated, month=7)
    assert "Nothing changed" in gpus(dated, month=8).stdout
    assert inventory_records("serial", "host", "since", "until") == [
        ("S1", "h1", None, 3),
        ("S1", "h2", 3, None),
        ("S2", "h1", 2, None),
    ]


def test_replace_drops_dated_stays_and_ends_undated_ones(gpus, inventory_records):
    gpus(DATED + "S1,h1,0,,\nS2,h1,1,,\nS3,h1,2,2025-01-01,\n", month=2)
    gpus("gpu,host\nS4,h2\n", "--source", "other", month=2)
    gpus("gpu,host,slot\nS1,h1,0\n", "--replace", month=3)
    assert "Nothing changed" in gpus("gpu,host,slot\nS1,h1,0\n", "--replace", month=4).stdout
    gpus("gpu,host,slot\nS2,h1,1\n", month=5)
    assert inventory_records("serial", "noted", "until") == [
        ("S1", 2, None),
        ("S2", 2, 3),
        ("S2", 5, None),
        ("S4", 2, None),
    ]


def test_replace_with_a_host_leaves_the_others_alone(gpus, inventory_records):
    for month, (host, card) in enumerate([("h1", "S1"), ("h2", "S2"), ("h1", "S3")], 1):
        gpus(f"serial\n{card}\n", "--host", host, "--replace", month=month)
    assert inventory_records("serial", "until") == [("S1", 3), ("S2", None), ("S3", None)]


def test_an_export_is_read_with_the_usual_options(gpus, hearank, store, inventory_records):
    hearank("import", "hosts", "-", stdin="host\nr1-4\n")
    export = "Tag;Rack;Slot;Kind;In service from\nS1;r1;4;GPU;2025-02-01 00:30\nS2;r1;5;GPU;\nS3;r1;4;NIC;\n"
    options = "--column", "gpu=Tag", "--host-from", "{rack}-{slot}", "--where", "Kind=GPU", "--timezone", "+01:00"
    assert "gives 2 GPU rows" in gpus(export, *options, "--dry-run").output
    assert read_inventory_records(store).is_empty()
    assert "The inventory lacks 1 host (r1-5)" in gpus(export, *options).stderr
    assert inventory_records("serial", "host", "index", "since") == [
        ("S1", "r1-4", None, 1),
        ("S2", "r1-5", None, None),
    ]


def test_a_host_that_is_given_again_is_a_repeat_and_another_host_is_not(store, tmp_path):
    (tmp_path / "smi.csv").write_text(SMI)
    assert Workspace(store.path).import_gpus(tmp_path / "smi.csv", host="h1", at="2025-01-01").new_cards == 2
    assert Workspace(store.path).import_gpus(tmp_path / "smi.csv", host="h1", at="2025-01-01").repeated
    Workspace(store.path).import_gpus(tmp_path / "smi.csv", host="h2")
    assert read_inventory_records(store).height == 4


def test_a_mapping_reads_a_table_with_bare_returns_and_a_backup_keeps_it(hearank, store, tmp_path):
    (config := tmp_path / "site.toml").write_text('[imports.cmdb]\ncolumns = { gpu = "Tag" }\n')
    table = f"host,Tag\rh1,{A}\r"
    hearank("--config", config, "import", "gpus", "-", "--mapping", "cmdb", stdin=table.encode())
    copy_store(store, tmp_path / "copy")
    assert read_inventory_records(Store.open(tmp_path / "copy")).select("uuid", "host").rows() == [(A, "h1")]


def test_an_older_store_that_was_not_migrated_has_no_claims(tmp_path):
    with tarfile.open(HERE / "store-3.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert read_inventory_records(Store(tmp_path / "store")).equals(INVENTORY_RECORDS.to_frame())


def test_damage_is_found_and_its_remedy_works(gpus, hearank, store, inventory_records):
    gpus("gpu,host\nS1,h1\n")
    gpus("gpu,host\nS2,h1\n")
    with closing(sqlite3.connect(store.path / "hearank.db")) as database, database:
        database.execute("UPDATE given SET parquet = x'00' WHERE import = 1")
        database.execute("UPDATE standing SET parquet = x'00'")
    assert ["import undo 1" in message for message in find_damage(store)] == [True, False]
    assert inventory_records("serial") == [("S1",), ("S2",)]
    hearank("import", "undo", 1)
    assert (find_damage(store), inventory_records("serial")) == ([], [("S2",)])


def test_titan_adds_its_cards_to_an_import_that_lacks_them(hearank, store, inventory_records, tmp_path):
    (path := tmp_path / "gc.csv").write_text(
        "SN,location,insert,remove,event\n"
        "0320199000001,c1-2c0s3n1,2015-01-01 00:00:00,2016-03-01 00:00:00,OTB\n"
        "0320199000001,c1-2c0s3n2,2016-02-01 00:00:00,2018-01-01 00:00:00,\n"
    )
    trace = read_titan(path)
    add_import(store, "trace titan gc.csv", events=trace.events, service_intervals=trace.service_intervals)
    service_intervals = read_service_intervals(store)
    assert "2 GPU rows (2 new)" in hearank("import", "trace", "titan", path).stdout
    assert "Nothing changed" in hearank("import", "trace", "titan", path).stdout
    assert list_imports(store).select("id", "cards").rows() == [(1, 0), (2, 2)]
    assert read_service_intervals(store).equals(service_intervals)
    assert inventory_records("serial", "index", "since", "until") == [
        ("0320199000001", "0", 1, 3),
        ("0320199000001", "0", 2, None),
    ]
    hearank("import", "undo", 2)
    assert read_inventory_records(store).is_empty()
