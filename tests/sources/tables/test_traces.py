import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from hearank.core.errors import InputError
from hearank.domain.records import as_service_intervals
from hearank.sources.tables.fleet import read_failures, read_hosts
from hearank.sources.tables.traces import TRACES, read_infinitehbd, read_titan
from tests.support.needs import shared_file


@pytest.mark.parametrize(("name", "published"), [("infinitehbd", "fault_trace.json"), ("titan", "gc_full.csv")])
def test_a_published_trace_equals_its_tables(name, published):
    folder = shared_file(f"data/{name}")
    trace = TRACES[name](folder / published)
    assert_frame_equal(
        trace.service_intervals, as_service_intervals(read_hosts(folder / "hosts.csv")), check_row_order=False
    )
    assert_frame_equal(trace.events, read_failures(folder / "failures.csv").events, check_row_order=False)


def test_an_end_closes_the_oldest_fault_of_its_kind(tmp_path):
    marks = [(4, "end", "GPU Lost"), (0, "end", "Noise"), (1, "start", "GPU Lost"), (2, "start", "GPU Lost")]
    records = [
        {"node_id": "a", "event_time": day, "event_type": f"fault_{edge}"}
        | {"fault_type": {"Level": "Hardware Failure", "Class": "Power Supply", "Desc": text}}
        for day, edge, text in [*marks, (0.5, "start", "Noise")]
    ]
    (tmp_path / "trace.json").write_text(json.dumps(records))
    trace = read_infinitehbd(tmp_path / "trace.json")
    lasted = (pl.col("end") - pl.col("start")).dt.total_days()
    assert trace.events.select("category", lasted, "open").rows() == [
        ("power_supply", None, True),
        ("gpu_lost", 3, False),
        ("gpu_lost", None, True),
    ]
    assert trace.service_intervals["host"].n_unique() == 400


def test_titan_stays_are_service_intervals_and_events_happen_at_removal(tmp_path):
    (tmp_path / "gc.csv").write_text(
        "SN,location,insert,remove,duration,out,event\n"
        "0320199000001,c1-2c0s3n1,2015-01-01 00:00:00,2016-01-01 00:00:00,1,TRUE,OTB\n"
        "0320199000001,c1-2c0s3n1,,2015-06-01 00:00:00,,,DBE\n"
        "0320299000002,c1-2c0s3n1,2016-01-02 00:00:00,2018-01-01 00:00:00,1,FALSE,\n"
    )
    trace = read_titan(tmp_path / "gc.csv")
    service_intervals = trace.service_intervals.select(
        "meta.gpu_lot", "meta.rack", pl.col("in_service_until").dt.year()
    )
    assert service_intervals.rows() == [("lot-0199", "c1-2", 2016), ("lot-0299", "c1-2", None)]
    assert trace.events.select("category", pl.col("start").dt.month()).rows() == [("gpu_lost", 1), ("dbe", 6)]


@pytest.mark.parametrize("name", TRACES)
def test_another_file_is_refused(tmp_path, name):
    (tmp_path / "other.csv").write_text("host,start\na,2025-01-01\n")
    with pytest.raises(InputError, match="Give the trace's own"):
        TRACES[name](tmp_path / "other.csv")
