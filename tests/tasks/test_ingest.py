"""Ingest and doctor from end to end, against real Prometheus servers."""

import json
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import polars as pl
import pytest
import requests

from hearank.core.errors import SourceError
from hearank.core.times import now
from hearank.domain.records import METADATA_PREFIX
from hearank.history.loading import load_events, load_history
from hearank.queries.doctor import diagnose
from hearank.settings import Settings
from hearank.store import Store, evidence, lists
from hearank.store.monitoring import read_gaps, read_spans
from hearank.tasks.ingest import ingest
from tests.support.clock import NOW, set_clock
from tests.support.daemons import wait_for
from tests.support.diagnostics import codes
from tests.support.gateway import Exchange, gateway
from tests.support.lists import make_list
from tests.support.needs import free_port, shared_file
from tests.support.prometheus import DAY, HOUR, START, TEMP, XID, Series, at, module_server, prometheus

END = 30 * DAY
PLANTED = [("sticky", at(HOUR), "dbe"), ("boundary", at(16 * DAY), "gpu_lost")]


def month():
    """Every host is silent for 20 minutes on day 4."""
    series = Series()
    series.xids("sticky", {0: 0, HOUR: 48}, END, 5, site="a")
    series.xids("boundary", {0: 0, 16 * DAY: 79}, END, site="a")
    for pod, start, end in (("dcgm-exporter-aaaaa", 0, DAY), ("dcgm-exporter-bbbbb", DAY, 2 * DAY)):
        series.add(TEMP, pod, 50, start, end, 5, UUID="GPU-same", node="node-07", site="k8s")
    series.add(TEMP, "sticky", 70, 0, DAY, 5, UUID="GPU-elsewhere", site="b", job="twin")
    series.add("site_health", "sticky", [90, 80], 0, 3 * DAY, DAY)
    for samples in series.samples.values():
        for minute in range(4 * DAY, 4 * DAY + 20):
            samples.pop(minute, None)
    return series


url = module_server(month)


def configured(**settings):
    return Settings(prometheus={"match": {"site": "a"}, "retries": 0} | settings)


def failures(store):
    return load_history(store, Settings()).failures.sort("start").select("host", "start", "category").rows()


def findings(store, settings, minute, url=None):
    found = diagnose(store, settings, at(minute), url)
    return "\n".join(f"{one.severity}: {one} {' '.join(one.lines)}" for one in found)


def test_a_sticky_code_and_one_on_a_window_boundary_are_each_one_incident(url, store):
    settings = configured(url=url, window="1d")
    (pull,) = ingest(store, settings, end=at(END))
    assert failures(store) == PLANTED
    assert "error-metrics.repeats-invisible" in codes(pull.diagnostics)
    assert ingest(store, settings, end=at(END))[0].changes == 0

    report = findings(store, settings, END)
    found = codes(diagnose(store, settings, at(END)))
    assert "gaps.no-host-reported" in found
    assert "about 20 minutes" in report
    assert "missing-gpus.silent" not in found
    assert "DCGM_EXP_XID_ERRORS_COUNT, gauge," in report
    assert "Only 2 incidents" in report


def test_a_later_start_dates_nothing_until_the_earlier_time_is_read(url, store):
    ingest(store, configured(), url=url, start=at(2 * DAY), end=at(3 * DAY))
    assert load_events(store, Settings()).select("xid", "verdict").rows() == [(48, "undated")]
    ingest(store, configured(), url=url, start=at(0), end=at(DAY))
    assert load_events(store, Settings()).select("start", "verdict").rows() == [(at(HOUR), "failure")]
    assert "1 unread span" in findings(store, configured(), 3 * DAY)
    ingest(store, configured(), url=url, end=at(3 * DAY))
    assert list(read_spans(store).values()) == [[(at(0), at(3 * DAY))]]


def test_the_store_remembers_what_the_server_has_lost(url, store, tmp_path):
    ingest(store, configured(), url=url, end=at(DAY))
    later = Series()
    later.xids("sticky", {DAY: 48}, 2 * DAY, 5, site="a")
    later.xids("boundary", {DAY: 74}, 2 * DAY, 5, site="a")
    with prometheus(tmp_path / "later", later.write(tmp_path / "later.om")) as address:
        ingest(store, configured(), url=address, end=at(2 * DAY))
    assert failures(store) == [PLANTED[0], ("boundary", at(DAY), "nvlink")]


def hiding(since, until):
    """Thanos with the store that holds some minutes down: each query of them succeeds, and has nothing."""

    def respond(exchange):
        query = parse_qs(urlsplit(exchange.path).query)
        (time,) = query.get("end") or query.get("time") or [0]
        document = exchange.upstream().json()
        if at(since).timestamp() < float(time) <= at(until).timestamp() + 1:
            document["data"] = [] if "/label" in exchange.path else document["data"] | {"result": []}
        exchange.reply(200, json.dumps(document).encode())

    return respond


def test_an_empty_success_is_read_again_for_some_days(url, store, monkeypatch):
    with gateway(url, hiding(15 * DAY, 16 * DAY)) as thanos:
        settings = configured(url=thanos.url, window="1d", telemetry=False)

        def pull(days_later):
            set_clock(monkeypatch, NOW + timedelta(days=days_later))
            return ingest(store, settings, start=at(15 * DAY - HOUR), end=at(16 * DAY + 2 * HOUR))[0]

        ingest(store, settings, start=at(15 * DAY - HOUR), end=at(15 * DAY))
        pull(0)
        assert read_gaps(store, settings.prometheus.key).height == 24
        assert pull(6).start == at(15 * DAY)
        assert pull(8).start == at(16 * DAY + HOUR)

        thanos.respond = Exchange.forward
        mended = pull(1)
    assert (mended.read, mended.used, mended.skipped, mended.unit) == (50, 50, 0, "GPU hour")
    assert read_gaps(store, settings.prometheus.key).is_empty()
    assert failures(store) == PLANTED[1:]


def test_pod_names_are_noticed_and_by_default_the_node_label_mends_them(url, store, tmp_path):
    by_pod = configured(url=url, match={"site": "k8s"}, host_label="Hostname")
    assert "host-label.gpus-changed-host" in codes(ingest(store, by_pod, end=at(2 * DAY))[0].diagnostics)
    assert "host-label.pods" in codes(diagnose(store, by_pod, at(2 * DAY)))

    mended = Store.open(tmp_path / "mended", create=True)
    ingest(mended, configured(url=url, match={"site": "k8s"}), end=at(2 * DAY))
    assert load_history(mended, Settings()).service_intervals["host"].to_list() == ["node-07"]


def test_a_host_label_that_no_series_has_is_an_error(url, store):
    settings = configured(url=url, host_label="machine")
    with pytest.raises(SourceError, match="no host label"):
        ingest(store, settings, end=at(DAY))
    assert not read_spans(store)
    assert "The series have: Hostname, UUID" in findings(store, settings, DAY)


def test_replicas_double_nothing_and_one_may_be_down(url, store):
    down = f"http://127.0.0.1:{free_port()}"
    with gateway(url) as replica:
        servers = [{"url": address, "cluster": "east"} for address in (url, replica.url, down)]
        ingest(store, configured(servers=servers, match={"Hostname": "sticky"}), end=at(DAY))
    history = load_history(store, Settings())
    assert failures(store) == PLANTED[:1]
    assert history.service_intervals.select("host", "meta.cluster").rows() == [("sticky", "east")]
    assert history.telemetry.collect().height == 24
    with pytest.raises(SourceError, match="Cannot reach"):
        ingest(store, configured(servers=[{"url": down, "cluster": "west"}, servers[0]]), end=at(2 * DAY))
    assert load_history(store, Settings()).monitored_until == at(2 * DAY)


def test_clusters_that_share_host_names_are_told_apart(url, store, tmp_path):
    shared = {"url": url, "match": {"Hostname": "sticky"}, "cluster_label": "site"}
    assert "host-label.shared-by-clusters" in codes(ingest(store, configured(**shared), end=at(DAY))[0].diagnostics)
    apart = Store.open(tmp_path / "apart", create=True)
    ingest(apart, configured(**shared, qualify_hosts=True), end=at(DAY))
    assert load_history(apart, Settings()).service_intervals["host"].to_list() == ["a/sticky", "b/sticky"]


def test_the_hosts_table_and_the_labels_describe_a_host_together(url, store):
    table = {"host": ["STICKY.example.com", "spare"], "meta.rack": ["r1", "r2"], "meta.site": ["mine", None]}
    evidence.add_import(store, "hosts.csv", service_intervals=pl.DataFrame(table))
    settings = configured(url=url, metadata={"site": "site", "gpu_model": "modelName"})
    ingest(store, settings, end=at(DAY))
    described = load_history(store, settings).service_intervals.select(
        "host", pl.selectors.starts_with(METADATA_PREFIX)
    )
    assert described.rows() == [
        ("STICKY.example.com", "NVIDIA H100", "r1", "mine"),
        ("boundary", "NVIDIA H100", None, "a"),
        ("spare", None, "r2", None),
    ]
    report = findings(store, settings, DAY)
    assert "1 host (boundary) that monitoring sees" in report
    assert "never heard from 1 host (spare)" in report


def test_the_sites_health_score_is_kept_with_higher_as_riskier(url, store):
    ingest(store, configured(url=url, health_query="site_health", health_higher_is="healthier"), end=at(DAY))
    assert load_history(store, Settings()).site_scores.rows() == [("sticky", at(0), -90), ("sticky", at(DAY), -80)]
    with pytest.raises(SourceError, match="no host label"):
        ingest(store, configured(url=url, health_query="sum(site_health)"), end=at(2 * DAY))


def test_doctor_names_damaged_files_and_ingest_mends_telemetry(url, store, hearank):
    ingest(store, Settings(), url=url, end=at(DAY))
    lists.save_list(store, make_list({"sticky": 0.5}, as_of=at(DAY)))
    assert "store.damaged" not in codes(hearank("doctor"))
    day, listed = store.path / "telemetry/2025-03-03.parquet", lists.list_path(store, at(DAY))
    for path in (day, listed):
        path.write_bytes(path.read_bytes()[:200])
    report = hearank("doctor", status=1).stdout
    assert str(day) in report
    assert str(listed) in report
    hearank("ingest", "--url", url, "--again", "--from", "2025-03-03", "--to", "2025-03-04")
    assert str(day) not in hearank("doctor", status=1).stdout


def test_doctor_needs_no_store_and_reports_a_server_that_is_down(url, hearank):
    assert "retention.unread" in codes(hearank("doctor", "--url", url, "--as-of", "2025-03-10"))
    assert "connection.failed" in codes(hearank("doctor", "--url", f"http://127.0.0.1:{free_port()}", status=1))


def test_run_gets_the_planted_incidents_back_and_a_list_out(url, hearank):
    hearank("run", "--url", url, "--as-of", at(END).isoformat())
    found = json.loads(hearank("incidents", "--format", "json").stdout)
    assert sorted((one["host"], one["category"]) for one in found) == [("boundary", "gpu_lost"), ("sticky", "dbe")]
    top = json.loads(hearank("top", "--percent", 100, "--as-of", at(END).isoformat(), "--format", "json").stdout)
    assert {one["host"] for one in top["hosts"]} == {"boundary", "sticky", "node-07"}
    assert [(one["host"], one["status"]) for one in top["not_up"]] == [
        ("node-07", "silent")
    ]  # however long ago it died


def test_an_exporter_without_temperatures_is_judged_by_what_it_has(store, tmp_path):
    series = Series()
    for host in ("quiet", "failing"):
        series.add("DCGM_FI_DEV_POWER_USAGE", host, 300, 0, 3 * HOUR)
    series.xids("failing", {100: 79}, 3 * HOUR)
    with prometheus(tmp_path / "power", series.write(tmp_path / "power.om")) as address:
        ingest(store, Settings(), url=address, end=at(3 * HOUR))
    assert failures(store) == [("failing", at(100), "gpu_lost")]
    assert load_history(store, Settings()).service_intervals["host"].to_list() == ["failing", "quiet"]


@pytest.mark.real_clock
def test_a_live_exporter_whose_series_end_as_they_vanish(store, tmp_path):
    codes = {"node-1": None, "node-2": 48}

    def expose(exchange):
        lines = []
        for host, code in codes.items():
            labels = f'Hostname="{host}",gpu="0",UUID="GPU-{host}"'
            lines += [f"{TEMP}{{{labels}}} 50", *([f'{XID}{{{labels},err_code="{code}"}} {code}'] if code else [])]
        exchange.reply(200, "\n".join([*lines, ""]).encode(), Content_Type="text/plain; version=0.0.4")

    with gateway(respond=expose) as exporter:
        job = {"job_name": "dcgm", "static_configs": [{"targets": [exporter.url.removeprefix("http://")]}]}
        config = json.dumps({"global": {"scrape_interval": "200ms"}, "scrape_configs": [job]})
        with prometheus(tmp_path / "live", config=config) as address:
            for code, query in ((None, TEMP), (79, f"{XID} == 79"), (45, f"{XID} == 45")):
                codes["node-1"] = code
                wait_for(lambda q=query: requests.get(f"{address}/api/v1/query", {"query": q}).json()["data"]["result"])
            scraped = now()
            wait_for(lambda: now() > scraped)
            ingest(store, Settings(), url=address)
    assert load_events(store, Settings()).select("host", "xid", "verdict").sort("xid").rows() == [
        ("node-1", 45, "application"),
        ("node-2", 48, "undated"),
        ("node-1", 79, "failure"),
    ]
    assert load_history(store, Settings(), now()).service_intervals["host"].to_list() == ["node-1", "node-2"]


@pytest.mark.long
def test_infinitehbd_gpu_faults_replayed_as_series(hearank, tmp_path):
    """Each fault sets the gauge for half an hour. Between faults, hosts are sampled once a day."""
    codes = {"dbe": 48, "gpu_lost": 79}
    faults = pl.read_csv(shared_file("data/infinitehbd/failures.csv"), try_parse_dates=True)
    faults = faults.filter(pl.col("category").is_in(list(codes))).sort("start")
    faults = faults.with_columns(minute=(pl.col("start") - START).dt.total_seconds() // 60)
    first, last = -338 * DAY, 11 * DAY
    series = Series()
    for host in pl.read_csv(shared_file("data/infinitehbd/hosts.csv"))["host"]:
        series.add(XID, host, 0, first, last, DAY, gpu=0)
    expected = {}
    for host, minute, category in faults.select("host", "minute", "category").rows():
        if not any(host == other and minute - earlier <= 2 * HOUR for other, earlier in expected):
            expected[host, minute] = category
            series.add(XID, host, [0, *[codes[category]] * 6, 0], minute - 5, minute + 35, 5)
    with prometheus(tmp_path / "replay", series.write(tmp_path / "replay.om")) as address:
        hearank("run", "--url", address, "--as-of", at(last).isoformat())
    found = json.loads(hearank("incidents", "--format", "json").stdout)
    assert {(one["host"], one["start"]): one["category"] for one in found} == {
        (host, f"{at(minute):%FT%TZ}"): category for (host, minute), category in expected.items()
    }
    assert len(expected) > 50
    top = json.loads(hearank("top", "--as-of", at(last).isoformat(), "--format", "json").stdout)
    assert len(top["hosts"]) == 20
