"""The shipped example for node-problem-detector, against a real Prometheus."""

import re
from urllib.parse import unquote

import polars as pl
import pytest
from pydantic import ValidationError

from hearank.core import SourceError
from hearank.history.loading import load_events
from hearank.queries.doctor import diagnose
from hearank.queries.incidents import list_incidents
from hearank.settings import Settings, load_settings
from hearank.store.monitoring import read_changes, read_spans
from hearank.tasks.ingest import ingest
from hearank.tasks.polling import poll_sources
from tests.support.gateway import Exchange, gateway
from tests.support.needs import ROOT
from tests.support.prometheus import at
from tests.support.site import END, site_url

url = site_url
PLAIN = {"match": {"site": "plain"}, "telemetry": False}


def with_series(url, **series):
    return Settings(prometheus={"url": url, "series": series, **PLAIN})


def own_events(store, settings):
    events = load_events(store, settings).filter(pl.col("xid").is_null()).sort("host", "start")
    return events.select("host", "start", "verdict").rows()


def test_each_rise_is_one_event_though_pulls_end_at_it(url, store):
    settings = load_settings(ROOT / "configs/node-problem-detector.toml").with_values(prometheus={"url": url, **PLAIN})
    for end in (70, 125, END):
        ingest(store, settings, end=at(end))
    assert own_events(store, settings) == [
        ("gpu-2", at(70), "failure"),
        ("gpu-2", at(130), "failure"),  # it stands again after a gap in its scrapes, in the same incident
        ("gpu-3", at(0), "failure"),  # it stood when the record began, and is not new under its next pod
        ("gpu-3", at(30), "warning"),
        ("gpu-3", at(120), "warning"),
        ("gpu-4", at(65), "failure"),  # a series that exists only while it is set
        ("gpu-4", at(220), "failure"),
    ]
    (deadlock,) = list_incidents(store, settings, "gpu-2").incidents.select("category", "detail", "end").rows()
    assert deadlock == ("other", "node_condition: reason=DockerHung type=KernelDeadlock", None)

    milder = with_series(url, node_condition={"query": "problem_gauge", "outcome": "ignored"})
    assert {verdict for *_, verdict in own_events(store, milder)} == {"ignored", "unknown"}


@pytest.mark.parametrize(
    ("query", "message"),
    [("problem_gauge{", "query of .prometheus.series.mine. failed"), ("sum(problem_gauge) # all", "no host label")],
)
def test_a_query_that_cannot_serve_is_named_and_marks_nothing_as_read(url, store, query, message):
    with pytest.raises(SourceError, match=message):
        ingest(store, with_series(url, mine={"query": query}), end=at(END))
    assert not read_spans(store)


def test_doctor_says_which_series_give_nothing(url):
    settings = with_series(url, found={"query": "problem_counter"}, misspelt={"query": "problem_count"})
    findings = [finding for finding in diagnose(None, settings, at(END)) if "series." in finding.code]
    assert [finding.code for finding in findings] == ["series.ok", "series.empty"]
    assert "found covers 2 hosts" in findings[0].message


def test_one_name_cannot_have_two_outcomes():
    server = {"url": "http://127.0.0.1:1", "series": {"disk": {"query": "a", "outcome": "other"}}}
    with pytest.raises(ValidationError, match="different outcomes"):
        Settings(prometheus={"series": {"disk": {"query": "a"}}, "servers": [server]})


def test_refreshes_find_the_failures_that_an_ingest_finds_and_double_none(url, store):
    settings = load_settings(ROOT / "configs/node-problem-detector.toml").with_values(prometheus={"url": url, **PLAIN})
    ingest(store, settings, end=at(61))
    for end in (66, 70, 73):
        poll_sources(store, settings, None, at(end))
    found = [("gpu-2", at(70), "failure"), ("gpu-3", at(0), "failure"), ("gpu-4", at(65), "failure")]
    assert [event for event in own_events(store, settings) if "failure" in event] == found
    ingest(store, settings, end=at(120))
    assert [event for event in own_events(store, settings) if "failure" in event] == found


def test_a_quiet_minute_costs_a_few_short_queries_and_a_late_sample_is_still_found(url, store):
    asked = []

    def respond(exchange):
        asked.append(unquote(exchange.path))
        exchange.forward()

    with gateway(url, respond) as proxy:
        settings = with_series(proxy.url)
        ingest(store, settings, end=at(90))
        poll_sources(store, settings, None, at(91))
        asked.clear()
        poll_sources(store, settings, None, at(92))
        # For two metrics, those that are yet to appear, how far the server has got, and who missed a scrape.
        assert len(asked) == 5
        assert not any("/label" in query for query in asked)
        assert max(int(seconds) for seconds in re.findall(r"\[([0-9]+)s\]", "".join(asked))) < 7 * 60

        # The Xid of minute 100 has not arrived when minute 101 is asked for.
        proxy.respond = lambda exchange: exchange.reply(200, b'{"status": "success", "data": {"result": []}}')
        poll_sources(store, settings, None, at(101))
        assert read_changes(store).is_empty()
        proxy.respond = Exchange.forward
        poll_sources(store, settings, None, at(104))
        assert read_changes(store, [79]).select("host", "time").rows() == [("gpu-1", at(100))]
        assert read_spans(store)[settings.servers()[0].key][-1][1] == at(90)
