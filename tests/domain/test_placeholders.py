"""A placeholder names no host, card or domain: not when it is read, and not when a store already holds it."""

import polars as pl
import pytest

from hearank.core import parse_time
from hearank.domain.cards import INVENTORY_RECORDS
from hearank.domain.placeholders import is_placeholder, real_domain, real_name, real_serial
from hearank.domain.records import as_service_intervals, conform
from hearank.history.diagnostics.caveats import record_caveats
from hearank.history.loading import load_history
from hearank.settings import Settings
from hearank.settings.prometheus import ServerSettings
from hearank.sources.inputs import InMemory
from hearank.sources.prometheus.naming import Naming
from hearank.sources.tables.cards import read_gpus
from hearank.sources.tables.fleet import as_reported, read_failures
from hearank.store.evidence import add_import

ZEROS = "00000000-0000-0000-0000-000000000000"
CARD = "GPU-5c1d7e90-1111-4222-8333-944455566677"
PLACEHOLDERS = [
    *["", " ", "-", "--", "\u2014", "?", "N/A", "[N/A]", "n.a.", "NULL", "(null)", "<none>", "(none)", "<nil>", "TBD"],
    "(blank)",
    *["unknown", "UNKNOWN", "<unknown>", "no-topology", "None assigned", "<no value>", "Not Specified", "<<<NULL>>>"],
    *["[Not Supported]", "[Unknown Error]", "[GPU requires reset]", "[Insufficient Permissions]", "ERR!", "(empty)"],
    *["To Be Filled By O.E.M.", ZEROS, f"GPU-{ZEROS}", f"{ZEROS}.0", f"{ZEROS}.32766"],
]
NAMES = ["unknown-01", "none1", "nan3", "na-east", "gpu7.unknown", "0", "default", "[fe80::1]", "[1-4]", CARD, "無"]
NAMES += ["nil", "empty", "Missing", "unset"]


def test_a_text_and_a_column_agree():
    texts = pl.Series("name", [*PLACEHOLDERS, *NAMES])
    assert [text for text in texts if not is_placeholder(text)] == NAMES
    assert real_name(texts).drop_nulls().to_list() == NAMES
    assert texts.to_frame().select(real_name(pl.col("name"))).drop_nulls()["name"].to_list() == NAMES


def test_serials_and_domains_have_their_own_as_well():
    assert real_serial(pl.Series(["0", "0000000", "0123456789", "Empty", "0320"])).drop_nulls().to_list() == ["0320"]
    domains = pl.Series(["0", "ib1.unknown", "train:inactive", "NA", "inactive-rack", None])
    assert real_domain(domains).to_list() == ["0", None, None, None, "inactive-rack", None]
    assert real_domain(pl.Series(["NA", "EMEA", "n/a"])).to_list() == ["NA", "EMEA", None]
    assert real_domain(pl.Series(["Unknown_Switch", "no-rack", "no-rack-2"])).to_list() == [None, None, "no-rack-2"]
    assert real_domain(pl.Series(["NA", "NB"])).to_list() == ["NA", "NB"]


def test_a_table_names_no_host_by_one():
    rows = 'host,start\nUnknown,2025-01-01\n[N/A],2025-01-02\n"n1, TBD",2025-01-03\nunknown-2,2025-01-04\n'
    assert read_failures(InMemory("f.csv", rows.encode())).events["host"].to_list() == ["n1", "unknown-2"]
    cards = read_gpus(InMemory("g.csv", f"uuid, hostname\n{CARD}, [N/A]\nGPU-{ZEROS}, n2\n".encode()), host="n1")
    assert cards.records.select("uuid", "host").rows() == [(CARD, "n1")]


def test_a_label_that_holds_one_gives_way_to_the_next():
    labels = {"Hostname": "unknown", "node": "n1", "UUID": f"GPU-{ZEROS}", "gpu": "3"}
    series = [{"metric": labels}, {"metric": {"Hostname": "[N/A]", "instance": "<nil>:9400", "UUID": CARD}}]
    named = Naming(ServerSettings(url="http://localhost:9090"), set(labels), None).describe(series, [])
    assert named.select("host", "gpu").rows() == [("n1", "3"), (None, CARD)]


@pytest.mark.parametrize(("aliases", "failed"), [({}, set()), ({"unknown": "n1"}, {"n1"})])
def test_those_in_a_store_are_left_out_unless_an_alias_says_what_they_meant(store, aliases, failed):
    hosts = as_service_intervals(pl.DataFrame({"host": ["n1", "n2", "[N/A]"], "meta.rack": ["r1", "TBD", "r1"]}))
    events = as_reported(pl.DataFrame({"host": ["unknown"], "start": [parse_time("2025-01-01")]}))
    cards = pl.DataFrame({"host": ["[N/A]", "n1", "n2"], "uuid": ["GPU-lone", f"GPU-{ZEROS}", CARD]})
    add_import(
        store, "old", events=events, service_intervals=hosts, inventory_records=conform(cards, INVENTORY_RECORDS)
    )
    history = load_history(store, Settings(fleet={"aliases": aliases}))
    assert history.service_intervals.select("host", "meta.rack").rows() == [("n1", "r1"), ("n2", None)]
    assert history.cards.select("host", "gpu").rows() == [("n2", CARD)]
    assert set(history.all_failures["host"]) == failed
    (told,) = (one for one in record_caveats(history) if one.code == "record.no-host")
    assert told.severity == "warning"
    assert ("2 stored records" if aliases else "3 stored records") in told.message
    assert told.message.endswith("('[N/A]')." if aliases else "('[N/A]', 'unknown').")
