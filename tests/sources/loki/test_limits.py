"""No limit of Loki's stops a source for good, and what it refuses is unobserved."""

from datetime import timedelta

import pytest

from hearank.core import HOUR, SourceError
from hearank.history.loading import load_history
from hearank.settings import Settings
from hearank.store.log_events import read_log_events
from hearank.store.monitoring import read_spans
from hearank.tasks.ingest import ingest
from hearank.tasks.polling import poll_sources
from tests.support.diagnostics import codes
from tests.support.fleets import day
from tests.support.loki import mock_loki

XID, SECOND = "NVRM: Xid (PCI:0000:07:00): 79, pid=1, name=job", timedelta(seconds=1)
TIMES = [day(0) + number * 2 * HOUR for number in range(12)]
TIMED_OUT = 504, "request timed out, decrease the duration of the request"


@pytest.fixture
def loki():
    with mock_loki() as mock:
        for time in TIMES:
            mock.push(time, XID, job="syslog", host="a")
        yield mock


def configured(loki, **more):
    return Settings(loki={"url": loki.url, "first_pull": "1d", "backoff": "1ms", "page_size": 16} | more)


def starts(store):
    return read_log_events(store)["start"].sort().to_list()


def spans(store):
    (own,) = read_spans(store).values()
    return own


def limits(loki):
    return [int(query["limit"]) for query in loki.queries if "|~" in query["query"] and "limit" in query]


@pytest.mark.parametrize(
    "refusal", [None, (413, "response larger than the max message size"), (413, "<html>Too large</html>"), TIMED_OUT]
)
def test_a_page_that_is_too_large_is_halved_at_once_and_stays_so(loki, store, refusal):
    loki.max_message, loki.message_refusal = 5 * len(XID), refusal or loki.message_refusal
    (pull,) = ingest(store, configured(loki), end=day(1) - HOUR)
    assert (starts(store), pull.read, spans(store)) == (TIMES, 12, [(day(0), day(1) - HOUR)])
    assert [limit for limit in limits(loki) if limit > 4] == [16, 8]
    loki.queries.clear()
    assert poll_sources(store, configured(loki), None, day(1) - HOUR / 2) == ([], [])
    assert set(limits(loki)) == {4}


@pytest.mark.long
def test_a_page_that_is_never_answered_is_halved(loki, store):
    loki.max_message, loki.message_refusal = 11 * len(XID), (None, "")
    ingest(store, configured(loki, timeout="800ms"), end=day(1))
    assert (starts(store), spans(store)) == (TIMES, [(day(0), day(1))])


@pytest.mark.parametrize("refusal", [None, (400, "query too large to execute on a single querier (limit: 1 GiB)")])
def test_a_limit_on_bytes_read_shortens_the_span_and_not_the_page(loki, store, refusal):
    loki.max_bytes_read, loki.reading_refusal = 4 * len(XID), refusal or loki.reading_refusal
    (pull,) = ingest(store, configured(loki), end=day(1))
    assert (starts(store), spans(store), set(limits(loki))) == (TIMES, [(day(0), day(1))], {16})
    assert "log-lines.uncounted" not in codes(pull.diagnostics)


def test_the_limits_grow_again_after_a_flood(loki, store):
    loki.max_message = 2 * len(XID)
    ingest(store, configured(loki), end=day(1))
    loki.max_message = None
    for _ in range(2):
        loki.queries.clear()
        ingest(store, configured(loki), end=day(1), again=True)
    assert min(limits(loki)) > 2


@pytest.mark.parametrize(
    ("limit", "refusal", "longest", "setting"),
    [
        ("max_message", None, SECOND / 100, "`page_size`"),
        ("max_bytes_read", None, SECOND / 100, "max_query_bytes_read"),
        ("max_bytes_read", TIMED_OUT, 60 * SECOND, "query_timeout"),
    ],
)
def test_a_line_that_can_never_be_read_is_unobserved_until_it_can(loki, store, limit, refusal, longest, setting):
    giant, settings = day(0) + 7.3 * HOUR, configured(loki, sweep="0s")
    loki.push(giant, XID + " " * 5000, job="syslog", host="b")
    setattr(loki, limit, 4000)
    loki.reading_refusal = refusal or loki.reading_refusal
    for end in day(1) - HOUR, day(1):
        (pull,) = ingest(store, settings, end=end)
        (first, since), (until, last) = load_history(store, settings).observed.select("since", "until").rows()
        assert (starts(store), first, last) == (TIMES, day(0), end)
        assert since <= giant < until <= since + longest
        (said,) = (one for one in pull.diagnostics if one.code == "log-lines.refused")
        assert setting in str(said)
    setattr(loki, limit, None)
    ingest(store, settings, end=day(1))
    assert (starts(store), spans(store)) == (sorted([*TIMES, giant]), [(day(0), day(1))])


@pytest.mark.parametrize("minutes", [23, pytest.param(60, marks=pytest.mark.long)])
def test_a_stretch_that_always_times_out_is_passed_in_few_queries_and_takes_no_other_time_with_it(loki, store, minutes):
    began = day(0) + 8.5 * HOUR
    for minute in range(minutes):
        loki.push(began + 60 * minute * SECOND, " " * 5000, job="syslog", host="b")
    loki.push(after := began + 60 * (minutes + 1) * SECOND, XID, job="syslog", host="a")
    loki.max_bytes_read, loki.reading_refusal = 4000, TIMED_OUT
    ingest(store, configured(loki), end=day(1))
    (_, since), (until, _) = spans(store)
    assert (starts(store), len(loki.queries) < 70) == (sorted([*TIMES, after]), True)
    assert began - 60 * SECOND < since < until <= began + 60 * minutes * SECOND


@pytest.mark.parametrize("refusal", [TIMED_OUT, (413, "Too large")])
def test_a_server_that_answers_nothing_is_down_and_no_time_is_passed_over(loki, store, refusal):
    ingest(store, configured(loki), end=day(0.5))
    loki.server.respond = lambda exchange: exchange.reply(refusal[0], refusal[1].encode())
    with pytest.raises(SourceError, match=f"HTTP {refusal[0]}"):
        ingest(store, configured(loki), end=day(1))
    assert spans(store) == [(day(0), day(0.5))]


def test_a_refresh_does_not_wait_for_a_second_time_out(loki, store):
    ingest(store, configured(loki), end=day(0.5) - HOUR)
    loki.max_message, loki.message_refusal = 1, TIMED_OUT
    loki.queries.clear()
    (error,) = poll_sources(store, configured(loki), None, day(0.5) + HOUR)[1]
    assert ("HTTP 504" in error, len(loki.queries)) == (True, 1)


def test_the_pages_before_a_fault_are_kept(loki, store):
    def for_two_pages(exchange):
        return loki.respond(exchange) if len(limits(loki)) < 2 else exchange.reply(502, b"")

    loki.server.respond = for_two_pages
    with pytest.raises(SourceError, match="HTTP 502"):
        ingest(store, configured(loki, page_size=3), end=day(1))
    assert (starts(store), spans(store)) == (TIMES[:4], [(day(0), TIMES[4])])
