"""Situations that operators have reported, against a real Prometheus and a real VictoriaMetrics."""

import itertools
import json
import tempfile
from collections import defaultdict
from datetime import timedelta

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hearank.core import format_time
from hearank.history.incidents.merging import merge_incidents
from hearank.history.loading import load_events, load_history
from hearank.history.observation.gaps import unobserved_hosts
from hearank.settings import Settings
from hearank.store import Store
from hearank.store.journal import write_fact
from hearank.store.monitoring import read_changes, read_spans
from hearank.store.telemetry import scan_telemetry
from hearank.tasks.ingest import ingest
from hearank.tasks.polling import poll_sources
from tests.support.prometheus import DAY, HOUR, START, at, module_server, victoria_metrics
from tests.support.reported_fleet import END, INCIDENTS, NOON, reported_fleet
from tests.support.sweeps import few_or_many

DEFAULTS = Settings()
QUICK = Settings(prometheus={"telemetry": False})


url = module_server(reported_fleet)


@pytest.fixture(scope="module", params=["prometheus", "victoria-metrics"])
def ingested(request, url, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ingested")
    store = Store.open(folder / request.param, create=True)
    if request.param == "prometheus":
        ingest(store, DEFAULTS, url=url, end=at(END))
    else:
        with victoria_metrics(folder, reported_fleet()) as address:
            ingest(store, DEFAULTS, url=address, end=at(END))
    return store


def incidents(store):
    found = defaultdict(list)
    for row in merge_incidents(load_history(store, DEFAULTS).failures).to_dicts():
        found[row["host"]].append(((row["start"] - START) / timedelta(minutes=1), row["category"]))
    return found


def hours(store, host, metric):
    return scan_telemetry(store).filter(host=host, metric=metric).sort("time").collect()


def test_each_failure_is_one_incident_at_its_first_sample(ingested):
    assert incidents(ingested) == INCIDENTS


def test_evidence_that_is_no_failure_is_kept(ingested):
    events = load_events(ingested, DEFAULTS)
    assert events.filter(host="hidden").select("xid", "verdict").rows() == [(45, "application")]
    assert events.filter(host="already").select("xid", "verdict").rows() == [(48, "undated")]
    assert events.filter(host="remap", verdict="warning")["signal"].to_list() == ["row_remap_correctable"]
    assert events.filter(host="blank").is_empty()
    assert events.filter(host="no-imex")["verdict"].to_list() == ["ignored"]
    assert sorted(events.filter(host="contained")["verdict"]) == ["ignored", "warning"]


def test_slices_replicas_and_second_metrics_do_not_double_an_event(ingested):
    counts = dict(load_history(ingested, DEFAULTS).failures["host"].value_counts().rows())
    assert (counts["mig"], counts["replicas"], counts["pods"], counts["repeat"]) == (1, 1, 1, 2)


def test_only_a_gpu_whose_siblings_report_is_missing(ingested):
    missing = load_events(ingested, DEFAULTS).filter(signal="gpu_missing", host="dropped")
    assert missing.select("gpu", "start").rows() == [("GPU-dropped-3", at(NOON + HOUR))]
    assert load_events(ingested, DEFAULTS).filter(signal="gpu_missing", host="swapped").is_empty()
    assert hours(ingested, "dropped", "gpu_temp")["min"].unique().to_list() == [50]
    assert hours(ingested, "gone", "gpu_temp").height == 12


def test_service_intervals_follow_the_hardware(ingested):
    service_intervals = (history := load_history(ingested, DEFAULTS)).service_intervals

    def of(host):
        return service_intervals.filter(host=host).select("in_service_from", "in_service_until", "gpus").rows()

    assert of("swapped") == [(None, None, 2)]  # one card of two is a swap, and no new interval
    assert history.swaps.select("host", "time", "whole").rows() == [("swapped", at(DAY + HOUR), False)]
    assert of("late") == [(at(DAY + HOUR), None, 1)]
    assert of("dropped") == [(None, None, 8)]
    assert of("renamed") == of("pods") == of("mig") == of("healthy") == [(None, None, 1)]
    assert of("docker") == of("recased") == [(None, None, 1)]
    assert service_intervals["meta.gpu_model"].unique().to_list() == ["NVIDIA H100"]


def test_a_silent_host_is_unobserved_and_stays_in_service(ingested):
    impatient = Settings(prometheus={"retire_after": "1d"})
    before = load_history(ingested, impatient, at(DAY))
    assert unobserved_hosts(before).filter(host="gone")["until"].item() == at(NOON)
    assert before.service_intervals["in_service_until"].is_null().all()
    assert "gone" in load_history(ingested, impatient).serving["host"]


def test_new_names_and_units_continue_the_old(ingested):
    utilisation = hours(ingested, "renamed", "gpu_util")
    assert utilisation["mean"].to_list() == pytest.approx([85] * 48)
    assert utilisation["coverage"].to_list() == pytest.approx([1] * 48)


def test_each_gpu_weighs_the_same_however_many_series_it_has(ingested):
    assert hours(ingested, "mig", "power").select("mean", "std").rows() == [(200, 0), (150, 50)]
    assert hours(ingested, "pods", "gpu_util").select("mean", "std").row(0) == pytest.approx((25, 1875**0.5))


def test_impossible_readings_are_dropped_and_counted(ingested):
    rejected = 4 if ingested.path.name == "prometheus" else 3  # VictoriaMetrics does not store NaN
    assert hours(ingested, "garbage", "gpu_temp").select("mean", "max", "rejected").rows() == [(61, 62, rejected)]
    assert hours(ingested, "healthy", "memory_temp").select("mean", "rejected").rows() == [(None, 12)]


def test_the_future_does_not_show_in_the_past(ingested, url, store):
    ingest(store, QUICK, url=url, end=at(DAY))
    then, looking_back = load_history(store, DEFAULTS, at(DAY)), load_history(ingested, DEFAULTS, at(DAY))
    for name in ("service_intervals", "failures", "warnings"):
        assert getattr(then, name).rows() == getattr(looking_back, name).rows()
    # The source is the server's address, and the two stores need not have read the same server.
    spans = [history.observed.drop("source").sort(pl.all()).rows() for history in (then, looking_back)]
    assert spans[0] == spans[1]


def test_a_kernel_log_gives_the_cause_and_the_time(url, hearank, tmp_path):
    lines = [("hidden", 58, 62), ("hidden", 59, 45), ("log-only", 20, 79), ("log-late", 20, 79)]
    text = "2025-03-03T05:00:{1}+0000 {0} kernel: NVRM: Xid (PCI:0000:3b:00): {2}, pid=1, name=train\n"
    (tmp_path / "kern.log").write_text("".join(text.format(*line) for line in lines))
    hearank("ingest", "--url", url, "--to", at(6 * HOUR).isoformat())
    hearank("import", "log", tmp_path / "kern.log")
    for host, second, category in (("hidden", 58, "other"), ("log-only", 20, "gpu_lost"), ("log-late", 20, "gpu_lost")):
        (incident,) = json.loads(hearank("incidents", "--host", host, "--format", "json").stdout)
        assert (incident["start"], incident["category"]) == (f"2025-03-03T05:00:{second}Z", category)


@few_or_many(2, 5)
def test_any_overlapping_pulls_in_any_order_equal_one_pull(url, examples):
    @settings(max_examples=examples)
    @given(
        cuts=st.lists(
            st.integers(1, END - 1) | st.sampled_from([NOON, DAY, 300, 900]), min_size=1, max_size=4, unique=True
        ),
        data=st.data(),
    )
    def check(cuts, data):
        edges = [0, *sorted(cuts), END]
        pulls = [(max(0, start - data.draw(st.integers(0, 200))), end) for start, end in itertools.pairwise(edges)]
        with tempfile.TemporaryDirectory() as folder:
            store = Store.open(folder, create=True)
            for start, end in data.draw(st.permutations(pulls)):
                ingest(store, QUICK, url=url, start=at(start), end=at(end), again=True)
            assert incidents(store) == INCIDENTS
            undated = load_events(store, DEFAULTS).filter(pl.col("verdict") == "undated")
            assert sorted(undated["host"]) == ["already", "ecc", "next-code"]

    check()


@pytest.mark.parametrize("ingested", ["prometheus"], indirect=True)
def test_a_refresh_sees_each_failure_at_once_and_just_as_an_ingest_stores_it(ingested, url, store):
    def changes(of):
        return read_changes(of).with_columns(pl.col("host").str.to_lowercase())

    for minute in (100, 400, NOON, 900, 1000, DAY):
        write_fact(store, "glanced_until", {url: format_time(at(minute - 1))})
        assert poll_sources(store, DEFAULTS, url, at(minute) + timedelta(seconds=1)) == ([], [])
        seen = changes(store).filter(time=at(minute))["host"]
        assert set(seen) >= {host for host, own in INCIDENTS.items() if minute in dict(own)}
    assert set(changes(store).rows()) <= set(changes(ingested).rows())
    assert not read_spans(store)
