"""A source that goes away is down wherever sources are shown, and one rule tells its other states."""

import re
from contextlib import ExitStack
from dataclasses import replace

import pytest
from fastapi.testclient import TestClient

from hearank.core import HOUR, SourceError, format_time
from hearank.history.loading import load_history
from hearank.queries.sources import down_sources, list_sources
from hearank.settings import Settings, load_settings
from hearank.sources.protocol import Request
from hearank.store.sources import note_outcome, read_down
from hearank.tasks.ingest import ingest
from hearank.tasks.pulling import pull_source
from hearank.web.app import create_app
from tests.support import prometheus as servers
from tests.support.clock import NOW
from tests.support.diagnostics import codes
from tests.support.fleets import day, fill, interval
from tests.support.needs import free_port
from tests.support.nights import HOSTS
from tests.support.sources import made_up_source, pull, sighting


@pytest.fixture
def prometheus(site, tmp_path, monkeypatch):
    """Its name, and how to stop and start it. It has every host's metrics from day 99.5 to 101."""
    series, port = servers.Series(day(99.5)), free_port()
    for host in HOSTS:
        series.add(servers.TEMP, host, 50, 0, 36 * servers.HOUR, 5)
    monkeypatch.setattr(servers, "free_port", lambda: port)
    with ExitStack() as running:
        url = running.enter_context(servers.prometheus(tmp_path / "server", series.write(tmp_path / "series.om")))
        site.configure(f'prometheus = {{url = "{url}", retries = 0, first_pull = "1d", telemetry = false}}')
        yield url, running.close, lambda: running.enter_context(servers.prometheus(tmp_path / "server"))


@pytest.fixture
def syslog(site, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    lines = (f"{day(number).isoformat()} {HOSTS[0]} kernel: eth0: link up\n" for number in (99.5, 99.9))
    (folder / "kern.log").write_text("".join(lines))
    site.configure(f'syslog.folder = "{folder}"')
    return f"syslog {folder}", lambda: folder.rename(tmp_path / "away"), lambda: (tmp_path / "away").rename(folder)


def shown(site, *, doctor_status=0):
    """What the server and the commands say of the one source that is pulled."""
    with TestClient(create_app(site.store.path, load_settings(site.config), None)) as client:
        sources, page, metrics = (client.get(path) for path in ("/v1/sources", "/", "/metrics"))
    return {
        "feed": sources.json()["sources"][0],
        "badge": re.search(r'when-fresh"><span[^>]*>.</span>\s*([^<]*)', page.text)[1].strip(),
        "page": re.search(r'<section id="sources".*?</section>', page.text, re.DOTALL)[0],
        "metrics": re.findall(
            r"(?m)^hearank_source_down_since_timestamp_seconds\{source=\"(.*)\"\} (.*)", metrics.text
        ),
        "doctor": site.json("doctor", status=doctor_status),
        "list": site.json("top")["diagnostics"],
    }


@pytest.mark.parametrize(("kind", "reason"), [("prometheus", "Connection refused"), ("syslog", "No such file")])
def test_a_source_that_goes_away_is_down_everywhere_until_it_is_back(site, request, kind, reason):
    name, stop, start = request.getfixturevalue(kind)
    site.night(100)
    stop()
    since = format_time(day(100.125))
    for number in (100.125, 100.5):  # at once, and when its hosts have gone unobserved
        site.set_day(number)
        refreshed = site.json("refresh", status=1)
        assert (refreshed["as_of"], refreshed["ranked"]) == (format_time(day(number)), len(HOSTS))
        assert reason in refreshed["error"]
        seen = shown(site, doctor_status=1)
        assert [seen["feed"][key] for key in ("source", "state", "since")] == [name, "down", since]
        assert seen["badge"] == "Source down"
        assert [(source, float(time)) for source, time in seen["metrics"]] == [(name, day(100.125).timestamp())]
        assert all(part in text for part in (since, reason) for text in (seen["feed"]["problem"], seen["page"]))
        for said in (refreshed["diagnostics"], seen["doctor"], seen["list"]):
            (down,) = (str(one) for one in said if one["code"].startswith(("source.", "hosts.")))
            assert all(part in down for part in ("source.down", since, reason))
        assert "exporter" not in seen["page"]
        listed = site.json("top", "--percent", 100)["hosts"]
        assert seen["feed"]["unobserved_hosts"] == sum(host["unobserved_source"] == name for host in listed)
    assert seen["feed"]["unobserved_hosts"] == len(HOSTS) * (kind == "prometheus")  # the files vouch beside a log

    start()
    site.set_day(100.51)
    assert "source.down" not in codes(site.json("refresh")["diagnostics"])
    site("ingest")
    site("refresh")
    seen = shown(site)
    assert (seen["feed"]["state"], seen["badge"], seen["metrics"]) == ("ok", "Fresh", [])
    assert not [one for one in seen["doctor"] + seen["list"] if one["code"].startswith(("source.", "hosts."))]


def test_ingest_and_run_print_what_they_made_though_a_source_is_down(site, syslog):
    name, stop, _ = syslog
    site.configure(site.config.read_text().splitlines()[-1], 'sacctmgr = {clusters = ["a"], command = ["false"]}')
    site.set_day(100)
    read, failed = site.json("ingest", status=1)
    assert (read["server"], read["read"], read["error"]) == (name, 2, None)
    assert failed["error"].startswith("sacctmgr a failed")

    stop()
    made = site.json("run", status=1)
    assert (made["as_of"], made["ranked"]) == (site.latest()["as_of"], len(HOSTS))
    assert made["error"].startswith("Ingest failed")
    down = [one["subject"]["names"] for one in made["diagnostics"] if one["code"] == "source.down"]
    assert down == [["sacctmgr a"], [name]]


@pytest.mark.parametrize("command", ["rank", "run"])
def test_a_list_that_cannot_be_published_is_still_shown(site, command):
    site("train")
    site.configure(f'lists.directory = "{site.config}/below-a-file"')
    made = site.json(command, status=1)
    assert (made["as_of"], "below-a-file" in made["error"]) == (site.json("top")["as_of"], True)


@pytest.mark.parametrize(
    ("reporting", "read_until", "state", "since", "unobserved", "silent", "code"),
    [
        (20, 10, "ok", None, 0, 0, None),
        (19, 10, "ok", None, 0, 1, None),
        (15, 10, "partial", day(5), 0, 5, "source.partial"),
        (5, 10, "partial", day(5), 15, 0, "hosts.unobserved"),
        (0, 10, "silent", day(5), 20, 0, "source.silent"),
        (20, 9.75, "ok", None, 0, 0, None),
        (20, 9.5, "behind", day(9.5), 20, 0, "source.behind"),
        (19, 9.5, "behind", day(9.5), 19, 1, "source.behind"),
    ],
)
def test_each_state_has_one_diagnostic_at_most(store, reporting, read_until, state, since, unobserved, silent, code):
    hosts = HOSTS[:20]
    fill(store, [interval(host) for host in hosts])
    sightings = [sighting(host, 0, 10 if number < reporting else 5) for number, host in enumerate(hosts)]
    pull(store, [made_up_source("east", sightings)], 0, read_until)
    found = list_sources(store, Settings(), load_history(store, Settings(), day(10)))
    (feed,) = found.sources
    assert (feed.state, feed.since, feed.hosts, feed.unobserved_hosts) == (state, since, 20, unobserved)
    assert feed.silent_hosts == silent
    assert (found.unobserved_hosts, codes(found.diagnostics)) == (unobserved, [code] if code else [])


def test_a_silent_host_does_not_leave_the_list_without_a_word(store):
    pull(store, [made_up_source("east", [sighting("lost", 0, 5), *(sighting(host, 0, 40) for host in HOSTS)])], 0, 40)
    before, after, later = (
        list_sources(store, Settings(), load_history(store, Settings(), day(n))) for n in (18, 20, 27)
    )
    assert (before.sources[0].silent_hosts, before.diagnostics, later.diagnostics) == (1, (), ())
    assert [(one.code, "(lost)" in one.message) for one in after.diagnostics] == [("hosts.retired", True)]


def test_only_a_source_in_use_is_down_and_only_from_its_failure_on(store):
    here, elsewhere = (Settings(prometheus={"url": f"http://127.0.0.1:{port}"}) for port in (1, 2))
    note_outcome(store, "http://127.0.0.1:1", day(1), "Cannot reach it.")
    assert down_sources(store, here, day(9))
    assert not down_sources(store, here, day(1) - HOUR)
    assert not down_sources(store, elsewhere, day(1))
    # Without settings, it is in use for as long as someone goes on trying it.
    assert [bool(down_sources(store, Settings(), day(number))) for number in (2, 3)] == [True, False]
    note_outcome(store, "http://127.0.0.1:1", day(3), "Cannot reach it.")
    assert down_sources(store, Settings(), day(3))["http://127.0.0.1:1"].since == day(1)


@pytest.mark.parametrize("polls_fail", [False, True])
def test_a_source_is_down_until_the_kind_of_pull_that_failed_works(store, polls_fail):
    source = made_up_source("east", [sighting("a", 0, 30)])
    pull(store, [source], 0, 1)

    def is_down_after(*, is_poll, works):
        request = Request(day(1), NOW, signals=frozenset()) if is_poll else Request(day(1), day(2))
        pull_source(store, Settings(), replace(source, readable=works), request)
        return "east" in down_sources(store, Settings(), NOW)

    assert is_down_after(is_poll=polls_fail, works=False)
    assert is_down_after(is_poll=not polls_fail, works=True)
    assert not is_down_after(is_poll=polls_fail, works=True)


def test_a_poll_that_no_one_tries_any_more_keeps_no_source_down(store):
    note_outcome(store, "east", day(1), "Timed out.", is_poll=True)
    note_outcome(store, "east", day(1) + HOUR, "Too many samples.")
    assert read_down(store) == {"east": (day(1), day(1) + HOUR, "Too many samples.")}
    note_outcome(store, "east", day(2), None)
    assert not read_down(store)


def test_a_mistyped_address_leaves_no_source_down(store):
    with pytest.raises(SourceError):
        ingest(store, Settings(prometheus={"retries": 0}), url=f"http://127.0.0.1:{free_port()}")
    assert not down_sources(store, Settings(), NOW)


@pytest.mark.parametrize("error", [None, "Cannot reach it."])
def test_an_outcome_that_is_no_news_writes_nothing(store, error):
    note_outcome(store, "east", day(1), error)
    before = store.version()
    note_outcome(store, "east", day(1) + HOUR / 60, error)
    assert store.version() == before
