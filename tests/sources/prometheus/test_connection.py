"""Faults, limits and credentials, with a real Prometheus behind a proxy of the test's own."""

import json
import re
import ssl
import subprocess
import time
from datetime import timedelta
from socket import SHUT_RDWR
from urllib.parse import parse_qs, urlsplit

import polars as pl
import pytest

from hearank.core.errors import InputError, SettingsError, SourceError
from hearank.history.loading import load_history
from hearank.settings import Settings, load_settings
from hearank.sources.prometheus import query_range
from hearank.sources.prometheus.client import Client
from hearank.store import Store
from hearank.store.monitoring import read_spans
from hearank.tasks.ingest import ingest
from tests.support.gateway import Exchange, gateway
from tests.support.needs import ROOT, free_port, program
from tests.support.prometheus import DAY, HOUR, TEMP, Series, at, module_server, prometheus

FAILURES = [("node-01", at(100), 48), ("node-02", at(DAY + 100), 79)]


def fleet():
    series = Series()
    for number in range(1, 17):
        series.add(TEMP, f"node-{number:02}", [40, 60], 0, 2 * DAY, 5)
    series.xids("node-01", {0: 0, 100: 48}, 2 * DAY, 5)
    series.xids("node-02", {0: 0, DAY + 100: 79}, 2 * DAY, 5)
    return series


url = module_server(fleet)


def configured(**more):
    return Settings(prometheus={"window": "1d", "retries": 1, "backoff": "1ms"} | more)


def failures(store):
    return load_history(store, Settings()).failures.select("host", "start", "xid").rows()


def altered(**fields):
    def respond(exchange):
        document = exchange.upstream().json()
        document["data"]["result"] = document["data"]["result"][::2]
        exchange.reply(200, json.dumps(document | fields).encode())

    return respond


FAULTS = {
    "HTTP 429": lambda exchange: exchange.reply(429, b"slow down", Retry_After=0),
    "HTTP 503: query timed out": lambda exchange: exchange.reply(503, b'{"error": "query timed out"}'),
    "did not answer within": lambda _: time.sleep(3),
    "a login page": lambda exchange: exchange.reply(200, b"<html>Sign in</html>"),
    "It redirects": lambda exchange: exchange.reply(302, b"", Location="/login"),
    "Cannot reach": lambda exchange: exchange.reply(200, b'{"status": "succ', Content_Length=9999),
    "cut short": lambda exchange: exchange.reply(200, b'{"status": "succ'),
    "partial answer .isPartial": altered(isPartial=True),
    "partial answer .store 2 is down": altered(warnings=["store 2 is down"]),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_leaves_the_store_whole_and_the_next_run_fills_the_hole(url, store, message):
    def on_the_second_day(exchange):
        query = parse_qs(urlsplit(exchange.path).query)
        faulty = "query_range" in exchange.path and float(query["start"][0]) > at(DAY).timestamp()
        (FAULTS[message] if faulty else Exchange.forward)(exchange)

    with gateway(url, on_the_second_day) as proxy:
        impatient = {"timeout": "2s", "retries": 0} if "within" in message else {}
        with pytest.raises(SourceError, match=message):
            ingest(store, configured(**impatient), url=proxy.url, start=at(0), end=at(2 * DAY))
        assert read_spans(store) == {proxy.url: [(at(0), at(DAY))]}
        assert failures(store) == FAILURES[:1]

        proxy.respond = Exchange.forward
        ingest(store, configured(), url=proxy.url, end=at(2 * DAY))
    assert failures(store) == FAILURES
    assert load_history(store, Settings()).telemetry.collect().height == 16 * 48


def test_a_fault_that_is_met_while_another_is_handled_keeps_its_own_cause(url):
    def ask_after(earlier, address):
        with Client(configured(url=address, timeout="100ms").prometheus.resolve()[0]) as client:
            try:
                raise earlier
            except OSError:
                client.clock()

    with pytest.raises(SourceError, match="Connection refused"):
        ask_after(TimeoutError("timed out"), f"http://127.0.0.1:{free_port()}")
    with gateway(url, lambda _: time.sleep(1)) as proxy, pytest.raises(SourceError, match="did not answer within"):
        ask_after(TimeoutError(), proxy.url)


@pytest.mark.parametrize(
    ("status", "said"),
    [
        (503, '{"status": "error", "error": "query timed out in expression evaluation"}'),
        pytest.param(504, "<html>Gateway Time-out</html>", marks=pytest.mark.long),
        (500, '{"status": "error", "error": "grpc: received message larger than max (5000000 vs. 4194304)"}'),
        pytest.param(413, "<html>Too large</html>", marks=pytest.mark.long),
    ],
)
def test_a_range_that_is_always_too_much_is_not_asked_for_again_unchanged(url, store, status, said):
    def at_most_two_hours(exchange):
        query = parse_qs(urlsplit(exchange.path).query)
        is_long = "query_range" in exchange.path and float(query["end"][0]) - float(query["start"][0]) > 2 * 3600
        return exchange.reply(status, said.encode()) if is_long else exchange.forward()

    with gateway(url, at_most_two_hours) as proxy:
        ingest(store, configured(retries=0, telemetry=False), url=proxy.url, start=at(0), end=at(4 * HOUR))
    assert (read_spans(store), failures(store)) == ({proxy.url: [(at(0), at(4 * HOUR))]}, FAILURES[:1])


def timing_out(is_slow):
    """`is_slow` gets each query of GPUs' series, and the first and last minute of the samples that it reads."""

    def respond(exchange):
        asked = {name: values[0] for name, values in parse_qs(urlsplit(exchange.path).query).items()}
        query, end = asked.get("query", ""), float(asked.get("end", asked.get("time", 0)))
        start = float(asked.get("start", end)) - max(map(int, re.findall(r"\[([0-9]+)s", query)), default=0)
        faulty = "DCGM" in query and is_slow(query, *((time - at(0).timestamp()) / 60 for time in (start, end)))
        (FAULTS["HTTP 503: query timed out"] if faulty else Exchange.forward)(exchange)

    return respond


@pytest.mark.parametrize("window", ["1h", pytest.param(None, marks=pytest.mark.long)])
def test_an_hour_that_always_times_out_is_unobserved_until_it_can_be_read(url, store, window):
    settings = configured(retries=0, telemetry=False, window=window)
    start, bad, end = DAY - 3 * HOUR, DAY - 90, at(DAY + 3 * HOUR)
    with gateway(url, timing_out(lambda _, first, last: first <= bad <= last)) as proxy:
        for since in at(start), None:
            (pull,) = ingest(store, settings, url=proxy.url, start=since, end=end)
            (said,) = (one for one in pull.diagnostics if one.code == "source.unread")
            # The next two hours' queries look back into it.
            assert said.message.startswith("3 hours from 2025-03-03T22:00:00Z to 2025-03-04T01:00:00Z")
            assert read_spans(store) == {proxy.url: [(at(start), at(bad - 30)), (at(DAY + HOUR), end)]}
        history = load_history(store, Settings())
        assert history.failures.select("host", "start", "xid").rows() == FAILURES[1:]
        assert history.observed.filter(pl.col("since") < at(DAY + HOUR), pl.col("until") > at(bad - 30)).is_empty()
        assert history.absences.is_empty()

        proxy.respond = Exchange.forward
        ingest(store, settings, url=proxy.url, end=end)
    assert (read_spans(store), failures(store)) == ({proxy.url: [(at(start), end)]}, FAILURES[1:])


def test_an_hour_that_is_too_much_for_all_hosts_at_once_is_read_in_parts(url, store):
    with gateway(url, timing_out(lambda query, *_: "[59m:" in query and "~" not in query)) as proxy:
        ingest(store, configured(retries=0, telemetry=False), url=proxy.url, start=at(HOUR), end=at(2 * HOUR))
    assert (read_spans(store), failures(store)) == ({proxy.url: [(at(HOUR), at(2 * HOUR))]}, FAILURES[:1])


def test_a_server_that_is_too_slow_for_any_whole_hour_is_down_and_no_time_is_passed_over(url, store):
    settings = configured(retries=0, telemetry=False)
    with gateway(url, timing_out(lambda query, *_: "[59m:" in query)) as proxy, pytest.raises(SourceError, match="503"):
        ingest(store, settings, url=proxy.url, start=at(0), end=at(5 * HOUR + 5))
    assert not read_spans(store)


def test_a_passing_fault_is_retried(url):
    answers = [FAULTS["HTTP 429"], lambda exchange: exchange.connection.shutdown(SHUT_RDWR), Exchange.forward]
    with gateway(url, lambda exchange: answers.pop(0)(exchange)) as proxy:
        points = query_range(configured(url=proxy.url, retries=2).prometheus, "vector(7)", at(0), at(0), timedelta(1))
    assert points["value"].to_list() == [7]


def test_an_answer_over_the_size_limit_is_refused(url, monkeypatch):
    monkeypatch.setattr(Client, "max_bytes", 20)
    with pytest.raises(SourceError, match="over the limit"):
        query_range(configured(url=url).prometheus, "vector(1)", at(0), at(0), timedelta(1))


def test_a_range_over_the_point_limit_is_split_with_no_point_lost_or_doubled(url):
    points = query_range(configured(url=url).prometheus, "vector(1)", at(0), at(30 * DAY), timedelta(minutes=1))
    assert points["time"].to_list() == [at(minute) for minute in range(30 * DAY + 1)]


def test_queries_over_the_sample_limit_are_split_by_time_and_by_host(url, store, tmp_path):
    with prometheus(tmp_path / "tight", fleet().write(tmp_path / "fleet.om"), "--query.max-samples=100") as tight:
        ingest(store, configured(window="3h"), url=tight, end=at(3 * HOUR))
    roomy = Store.open(tmp_path / "roomy", create=True)
    ingest(roomy, configured(), url=url, end=at(3 * HOUR))
    split, whole = (load_history(one, Settings()) for one in (store, roomy))
    assert failures(store) == FAILURES[:1]
    assert split.service_intervals.equals(whole.service_intervals)
    assert split.telemetry.sort("host", "time").collect().equals(whole.telemetry.sort("host", "time").collect())


@pytest.mark.parametrize(
    ("options", "header", "expected"),
    [
        ({"bearer_token_env": "TOKEN"}, "Authorization", "Bearer hunter2"),
        ({"bearer_token_file": "secret"}, "Authorization", "Bearer hunter2"),
        ({"username": "me", "password_file": "secret"}, "Authorization", "Basic bWU6aHVudGVyMg=="),
        ({"header_files": {"X-Key": "secret"}}, "X-Key", "hunter2"),
        ({"tenant": "a|b"}, "X-Scope-OrgID", "a|b"),
    ],
)
def test_credentials_are_sent_and_never_printed(store, tmp_path, monkeypatch, options, header, expected):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOKEN", "hunter2")
    (tmp_path / "secret").write_text("hunter2\n")
    sent = []

    def refuse(exchange):
        sent.append(exchange.headers[header])
        exchange.reply(401, f"no such user: {sent[0]}".encode())

    with gateway(respond=refuse) as proxy, pytest.raises(SourceError, match="Check the credentials") as raised:
        ingest(store, configured(**options), url=proxy.url)
    assert sent == [expected]
    assert "hunter2" not in str(raised.value)
    assert "bWU6" not in str(raised.value)


def test_a_missing_secret_is_that_servers_failure(tmp_path):
    (server,) = configured(url=f"http://127.0.0.1:{free_port()}", password_file=tmp_path / "none").prometheus.resolve()
    with pytest.raises(SourceError, match="Check `password_file`"):
        Client(server)


def test_mutual_tls_with_a_private_authority(url, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    command = [program("openssl"), *make.split(), "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=cert)
    tls.load_cert_chain(cert, key)
    tls.verify_mode = ssl.CERT_REQUIRED
    with gateway(url, tls=tls) as proxy:

        def ask(**files):
            return query_range(configured(url=proxy.url, **files).prometheus, "vector(1)", at(0), at(0), timedelta(1))

        assert ask(ca_file=cert, cert_file=cert, key_file=key).height == 1
        with pytest.raises(SourceError, match="certificate verify failed"):
            ask(cert_file=cert, key_file=key)
        with pytest.raises(SourceError):
            ask(ca_file=cert)


def test_an_unreachable_server_is_a_message(hearank, tmp_path):
    (tmp_path / "quick.toml").write_text("[prometheus]\nretries = 0")
    result = hearank(
        "ingest", "--config", tmp_path / "quick.toml", "--url", f"http://127.0.0.1:{free_port()}", status=1
    )
    assert "Connection refused" in result.stderr
    assert "No Prometheus is named" in hearank("ingest", status=1).stderr


@pytest.mark.parametrize("address", ["127.0.0.1:1", "http://me:hunter2@127.0.0.1:1", "http://127.0.0.1:1/?key=hunter2"])
def test_a_bad_address_is_refused_and_not_repeated(address, tmp_path):
    (tmp_path / "bad.toml").write_text(f'[prometheus]\nurl = "{address}"')
    with pytest.raises(SettingsError) as in_file:
        load_settings(tmp_path / "bad.toml")
    with pytest.raises(InputError) as in_flag:
        Settings().prometheus.resolve(address)
    assert "hunter2" not in f"{in_file.value} {in_flag.value}"


def test_the_example_configuration_loads_and_servers_inherit():
    first, second, mimir = load_settings(ROOT / "configs/prometheus.toml").prometheus.resolve()
    assert (first.cluster, first.host_label) == (second.cluster, mimir.host_label) == ("east", "node")
    assert first.bearer_token_file
    assert mimir.bearer_token_file is None
