import json
import re
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from fastapi.testclient import TestClient

from hearank.advice.list_impact import list_impact
from hearank.core import HearankError
from hearank.core.results import as_document
from hearank.domain.observation import Coverage
from hearank.history.loading import load_history
from hearank.queries import report
from hearank.report import domains
from hearank.settings import Settings
from hearank.store import evidence, lists
from hearank.tasks.announcing import after_list
from hearank.web.app import create_app
from tests.support.cards import Fleet, card
from tests.support.fleets import day, failure, fill
from tests.support.needs import free_port
from tests.support.page import data_of, rows_of, words
from tests.support.sources import watch
from tests.support.track_record import FORMULA, HOSTS, TAG, TODAY, add_fleet, add_list, ago, first

SECRET = "T000-secret"


@pytest.fixture
def chat():
    """A webhook on loopback that keeps what it is sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.status, server.url = [], 200, f"http://127.0.0.1:{server.server_port}/{SECRET}"
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def _fleet(store):
    add_fleet(store, [("gpu-1", ago(9)), ("gpu-7", ago(3))])


def announce(store, risks, **webhook):
    settings = Settings(report={"webhook": webhook})
    after_list(store, settings, risks, load_history(store, settings))


def test_the_first_list_gets_a_report_that_claims_nothing(store):
    announce(store, add_list(store, TODAY, simulated=True))
    text = words((store.path / "published/report.html").read_text())
    assert all(part in text for part in ("Simulated data", "First list", "None yet", "No list can be judged yet"))


def test_a_list_with_every_host_down_has_a_report(store):
    add_list(store, ago(1))
    assert "Every host is down" in words(report.report_page(store, Settings(), add_list(store, TODAY, [], down=HOSTS)))


def test_monitoring_that_is_behind_is_shown_and_its_unread_days_are_not_judged(store):
    for days in (12, 8):
        add_list(store, ago(days))
    risks = add_list(store, TODAY, unobserved=["gpu-3"])
    watch(store, "server", HOSTS, ago(30), ago(2), ago(2))
    page = report.report_page(store, Settings(), risks, at=TODAY)
    # The count is that of the sources, as of the page. The list marked one.
    for part in ("2 days behind", "No data from 40 hosts", "1 host of 40 1 unobserved", "on 1 published list"):
        assert part in words(page)
    assert data_of(page)["statusSince"] == {"2": ago(0, -7).timestamp()}


def test_a_page_with_no_room_for_the_safest_hosts_keeps_those_that_are_not_up(store, monkeypatch):
    monkeypatch.setattr(domains, "MAX_TILES", 2)
    risks = add_list(store, TODAY, silent=HOSTS[30:])
    data = data_of(report.report_page(store, Settings(report={"max_hosts": 12}), risks))
    assert data["host"] == HOSTS[:12] + HOSTS[30:]
    assert [(tile["domain"], tile["state"]) for tile in rows_of(data["maps"][0]["tiles"])] == [
        ("r0", None),
        ("r3", "silent"),
    ]


def test_it_shows_groups_and_what_is_at_stake(store):
    risks = add_list(store, TODAY)
    risks.impact.extend(map(as_document, list_impact(risks, load_history(store, Settings(), risks.as_of), Settings())))
    text = words(report.report_page(store, Settings(), risks))
    assert "r0 73.6% 10 2" in text  # 1 - (1 - 0.4)(1 - 0.4/2) ... (1 - 0.4/10)
    assert f"TOR) {risks.impact[0]['anywhere']['tor']:.2%} {risks.impact[0]['avoiding_top']['tor']:.2%}" in text


def test_a_past_report_knows_nothing_later(store, hearank, tmp_path):
    evidence.add_import(store, "none", covers=Coverage(ago(9), TODAY))
    for days in (12, 4, 0):
        add_list(store, ago(days))
    hearank("report", "--as-of", ago(4), "--out", tmp_path / "past.html")
    page = (tmp_path / "past.html").read_text()
    data = data_of(page)
    assert data["events"]["host"] == ["gpu-1"]
    assert (len(data["trend"]), data["expires"]) == (2, None)
    assert "Judged on 1 published list" in words(page)


def test_a_stale_list_is_reported_as_stale(store, hearank, tmp_path):
    add_list(store, ago(5))
    hearank("report", "--out", tmp_path / "old.html", status=3)
    assert '<html lang="en" class="stale">' in (tmp_path / "old.html").read_text()


def test_its_cost_does_not_grow_with_the_lists_kept(store, monkeypatch):
    evidence.add_import(store, "none", covers=Coverage(ago(9), TODAY))
    for days in range(150, -1, -1):
        risks = add_list(store, ago(days))
    reads, read_list = [], lists.read_list
    monkeypatch.setattr(lists, "read_list", lambda *args: reads.append(args) or read_list(*args))
    judged, first_revisions = [], lists.first_revisions
    monkeypatch.setattr(lists, "first_revisions", lambda *args: judged.extend(args[1]) or first_revisions(*args))
    page = report.report_page(store, Settings(report={"max_hosts": 25, "days": 10}), risks)

    assert len(reads) <= 16 + 2
    assert len(judged) == 10 + 7 + 3  # for the scorecard, and those that may have stood in the week
    assert f"to {ago(7).date()}" in words(page)
    assert (data_of(page)["host"], data_of(page)["leftOut"]) == (HOSTS[:25], 15)


def test_the_days_changes_are_posted_once(store, chat, tmp_path):
    (tmp_path / "url").write_text(f"{chat.url}\r\n", encoding="utf-8-sig")
    add_list(store, ago(1))
    risks = add_list(store, TODAY, [TAG, FORMULA, *HOSTS[2:]], down=["gpu-1"], silent=[*HOSTS[30:], TAG])
    for _ in range(2):
        announce(store, risks, url_file=tmp_path / "url")

    (post,) = chat.posts
    assert [host["host"] for host in post["changes"]["entered"]] == [TAG, FORMULA]
    assert [host["host"] for host in post["changes"]["left"]] == ["gpu-1", "gpu-2"]
    assert "2 hosts entered the top 5% and 2 left it" in post["text"]
    assert post["text"].splitlines()[1:3] == ["Not up at 00:00 UTC:", f"• {post['troubles'][0]['text']}"]
    assert post["troubles"][0]["text"].startswith("rack r3: 10 of 10 silent since")
    assert "&lt;img" in post["text"]
    assert not re.search("<|@channel", post["text"])

    announce(store, add_list(store, ago(0, hours=1), first("gpu-9")), url=chat.url)
    assert [host["host"] for host in chat.posts[1]["changes"]["entered"]] == ["gpu-9"]


def test_a_backdated_list_is_no_news(store, chat):
    add_list(store, TODAY)
    announce(store, add_list(store, ago(3)), url=chat.url)
    assert not chat.posts
    assert not (store.path / "published").exists()


@pytest.mark.parametrize("status", [500, 307])
def test_a_refused_post_hides_the_address_and_is_sent_by_the_next_run(store, chat, monkeypatch, status):
    monkeypatch.setenv("CHAT", chat.url)
    risks, chat.status = add_list(store, TODAY), status
    with pytest.raises(HearankError, match=f"status {status}") as raised:
        announce(store, risks, url_env="CHAT")
    assert SECRET not in str(raised.value)
    assert (store.path / "published/report.html").exists()

    chat.status = 204
    announce(store, risks, url_env="CHAT")
    assert [post["changes"] for post in chat.posts] == [None, None]


def test_a_report_that_cannot_be_written_does_not_stop_the_post(store, chat):
    (store.path / "published").write_text("in the way")
    with pytest.raises(HearankError, match="The report was not written"):
        announce(store, add_list(store, TODAY), url=chat.url)
    assert len(chat.posts) == 1


@pytest.mark.parametrize(
    ("webhook", "message"),
    [
        ({"url": f"http://127.0.0.1:{free_port()}/{SECRET}"}, "could not be reached"),
        ({"url": SECRET}, "must hold one address"),
        ({"url_env": SECRET}, "must hold one address"),
        ({"url_file": "no-such-file"}, "Cannot read no-such-file"),
    ],
    ids=["closed port", "no scheme", "unset variable", "no file"],
)
def test_a_bad_address_is_explained_without_being_shown(store, webhook, message):
    with pytest.raises(HearankError, match=message) as raised:
        announce(store, add_list(store, TODAY), **webhook)
    assert SECRET not in str(raised.value)


def test_the_nightly_job_hands_its_actions_on(hearank, tmp_path, chat):
    fleet, today = Fleet(), day(200)
    fleet.fail("h0", 3, 150, 160, 170, 180)
    fleet.store_in(folder := tmp_path / "cards")
    config = folder / "site.toml"
    config.write_text(f'[report.webhook]\nurl = "{chat.url}"\n[sync]\ntextfile = "hearank.prom"')
    site = "--store", folder / "store", "--config", config
    hearank("run", "--as-of", today, *site)
    first, *_ = actions = json.loads(hearank("actions", "--as-of", today, "--format", "json", *site).stdout)
    assert (first["action"], first["gpu"]) == ("replace", card("h0", 3))
    assert chat.posts[0]["actions"] == actions
    assert f"• replace h0, slot 3, {first['gpu']}: This card failed on 4 occasions" in chat.posts[0]["text"]

    def carried():
        with TestClient(create_app(folder / "store", Settings())) as client:
            client.app.state.actions.refresh()
            served, metrics = client.get("/v1/actions").json()["actions"], client.get("/metrics").text
        assert served == json.loads((folder / "store/published/actions.json").read_text())["actions"]
        return served, metrics

    served, metrics = carried()
    assert served == actions
    for text in (metrics, (folder / "hearank.prom").read_text()):
        assert f'hearank_action{{action="replace",gpu="{first["gpu"]}",host="h0"' in text
    hearank("actions", "decline", first["id"], "--as-of", today, "--reason", "It retires soon", *site)
    served, metrics = carried()
    assert [action for action in served if action["host"] != "h0"] == actions[1:]
    assert 'hearank_actions{action="replace"} 0.0' in metrics


def test_the_page_says_how_far_the_lists_data_reaches_and_not_the_stores(site, tmp_path):
    site.night(100)
    fill(site.store, [], [failure("gpu-0020", 100.25)])
    site.set_day(100.5)
    site("report", "--out", tmp_path / "report.html")
    assert site.latest()["data_until"].startswith("2024-04-08")
    assert "The data reaches to 8 Apr 2024" in words((tmp_path / "report.html").read_text())
