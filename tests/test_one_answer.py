"""Every question has one answer, whether the command, a route, Python or the page gives it. The site is simulated.

Each reply is also held to the route's schema. The last test fails if a question is added and not compared here.
"""

import csv
import io
import json
import math
import pkgutil
import re
import shlex
from html import unescape

import polars as pl
import pytest
from click.testing import CliRunner
from fastapi.testclient import TestClient

from hearank import Workspace, queries
from hearank.api.edge import arguments_of
from hearank.cli import main
from hearank.core import format_time, parse_time
from hearank.core.results import as_document, as_records
from hearank.core.wording import reword
from hearank.domain.hostlist import expand_hostlist
from hearank.domain.liveness import ANSWERS
from hearank.domain.risk_list import host_records
from hearank.publish.webhook import changes_message
from hearank.settings import load_settings
from hearank.store import Store
from hearank.web import acting
from hearank.web.app import create_app
from tests.support import slowness
from tests.support.busy_site import BAD_CARD, CONFIG, HOSTS, ODD_CARD, add_busy_site
from tests.support.clock import set_clock
from tests.support.liveness import Watched, at, back, lost
from tests.support.page import data_of, millionths, rows_of, words
from tests.support.replies import ask
from tests.support.slowness import degraded
from tests.support.track_record import TAG, ago

# Whatever one way in might forget: a pool, an alias, and a job that has its own pool and waits for repairs.
SETTINGS = f"""{CONFIG}
[fleet]
aliases = {{ "10.0.0.9" = "{HOSTS[0]}" }}
pools = {{ a100 = {{ model = ["A100"] }} }}
[lists]
percent = 20
[impact.jobs.patient]
pool = "a100"
wait_for_repair = true
[impact.jobs.hasty]
restart = "1m"
"""
FLOAT = re.compile(r"-?\d+(\.\d+(e[-+]\d+)?|e[-+]\d+)")
COMPARED = {"modules": set(), "routes": set(), "methods": set()}


def compares(module, route, method):
    for kind, name in zip(COMPARED, (module, route, method), strict=True):
        COMPARED[kind].add(name)
    return lambda test: test


class Figure(float):
    """Equal but for its last digits, which depend on the order in which threads add."""

    def __eq__(self, other):
        return isinstance(other, int | float) and math.isclose(self, other, rel_tol=1e-11)

    def __ne__(self, other):
        return not self == other


class Site:
    def __init__(self, path, client):
        self.path, self.client = path, client
        self.python = Workspace(path, path / "hearank.toml")
        page = client.get("/").text
        self.data, self.words = data_of(page), unescape(words(page))

    def printed(self, command, output):
        where = ["--store", str(self.path), "--config", str(self.path / "hearank.toml")]
        result = CliRunner().invoke(main, [*shlex.split(command), *where, "--format", output], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    def json(self, command):
        return json.loads(self.printed(command, "json"), parse_float=Figure)

    def csv(self, command):
        rows = csv.DictReader(io.StringIO(self.printed(command, "csv")))
        return [{name: Figure(cell) if FLOAT.fullmatch(cell) else cell for name, cell in row.items()} for row in rows]

    def get(self, route, name=None, body=None, **parameters):
        return json.loads(json.dumps(ask(self.client, route, name, body, **parameters)), parse_float=Figure)


def as_cells(records):
    """As CSV has them."""

    def cell(value):
        if isinstance(value, float):
            return value
        text = " ".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value)
        return f"'{text}" if isinstance(value, str | list) and text.startswith(("=", "+", "-", "@")) else text

    return [{name: cell(value) for name, value in record.items()} for record in records]


def for_python(value):
    """Its notes name arguments where the others name flags."""
    if isinstance(value, dict):
        return {name: for_python(one) for name, one in value.items()}
    if isinstance(value, list):
        return list(map(for_python, value))
    return reword(value, arguments_of(Workspace)) if isinstance(value, str) else value


def only(records, *names):
    return [{name: record[name] for name in names} for record in records]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    store = Store.open(tmp_path_factory.mktemp("busy"), create=True)
    add_busy_site(store)
    (config := store.path / "hearank.toml").write_text(SETTINGS)
    fleet = Workspace(store.path, config)
    fleet.train(ranker="count")
    fleet.rank()
    # After the list was made: the network is rewired, and a failure comes in that is said to end tomorrow.
    (conf := store.path / "topology.conf").write_text(
        "SwitchName=s0 Nodes=n[090-099]\nSwitchName=s1 Nodes=n[100-111]\nSwitchName=s2 Nodes=n[112-125]\n"
        "SwitchName=top Switches=s[0-2]"
    )
    fleet.import_topology(conf)
    fleet.import_failures(pl.DataFrame({"host": [HOSTS[7]], "start": [ago(0, 9)], "end": [ago(-1)]}), source="late")
    with TestClient(create_app(store.path, load_settings(config))) as client:
        client.get("/v1/actions")  # or the server may make and keep them while another test has moved the clock
        yield Site(store.path, client)


FILTERS = [
    ("--percent 20", {"percent": 20}, {"percent": 20}),
    (
        "-n 3 --where switch=s1 --where switch=s2",
        {"count": 3, "where": ["switch=s1", "switch=s2"]},
        {"count": 3, "where": {"switch": ["s1", "s2"]}},
    ),
    ("--percent 50 --pool a100 --horizon 6h", *[{"percent": 50, "pool": "a100", "horizon": "6h"}] * 2),
]


@compares("top", "/v1/top", "top")
@pytest.mark.parametrize(("flags", "parameters", "arguments"), FILTERS)
def test_top(site, flags, parameters, arguments):
    top = site.get("/v1/top", **parameters)
    assert len(top["hosts"]) >= 3
    assert site.json(f"top {flags}") == top
    assert host_records(site.python.top(**arguments)) == top["hosts"]
    rows = [host | {f"meta.{name}": value for name, value in host["metadata"].items()} for host in top["hosts"]]
    for printed, row in zip(site.csv(f"top {flags}"), as_cells(rows), strict=True):
        printed["status"] = printed["host_status"]
        assert only([printed], *row.keys() - {"metadata"}) == only([row], *row.keys() - {"metadata"})


@compares("top", "/v1/top", "troubles")
@compares("top", "/v1/top", "hostlist")
def test_status(site):
    top = site.get("/v1/top", percent=20)
    (trouble,) = top["troubles"]
    assert as_records(site.python.troubles()) == [trouble] == site.get("/v1/domains", by="switch")["troubles"]
    for flags in ("", "--by switch", "--changes"):
        assert trouble["text"] in site.printed(f"top {flags}", "table").splitlines()[0]
    hostlist = site.printed("top --percent 20", "hostlist").strip()
    assert site.python.hostlist(20) == hostlist
    assert trouble["name"] == TAG in top["exclude"]
    assert {f"{node}.dc.example" for node in expand_hostlist(hostlist)} == set(top["exclude"]) - {TAG}


def test_a_dark_rack_and_a_crash_read_alike_in_every_place(tmp_path, monkeypatch):
    watched = Watched(tmp_path, hosts=48)
    (crashed, alone), rack = watched.hosts[:2], watched.hosts[32:]
    watched.poll(
        lost(crashed, at(-600)),
        back(crashed, at(-510), rebooted=True),
        lost(alone, at(-3), detail=ANSWERS),
        *(lost(host, at(5)) for host in rack),
    )
    set_clock(monkeypatch, at(21))
    (config := (path := watched.store.path) / "hearank.toml").write_text('training.ranker = "prior"')
    Workspace(path, config).run()
    with TestClient(create_app(path, load_settings(config))) as client:
        site = Site(path, client)
        top, metrics, incidents = site.get("/v1/top"), client.get("/metrics").text, site.get("/v1/incidents")
    published = json.loads((path / "published/latest.json").read_text())

    lines = [
        "rack r2: 16 of 16 silent since 12:05 (its GPU exporter and node-exporter both stopped)",
        f"{alone}: silent since 11:57 (its GPU exporter alone)",
    ]
    assert [trouble["text"] for trouble in top["troubles"]] == site.printed("top", "table").splitlines()[:2] == lines
    posted = changes_message(site.python.risk_list(), None, 5)
    assert top["troubles"] == published["troubles"] == posted["troubles"] == as_records(site.python.troubles())
    assert all(line in site.words.replace(" :", ":") and line in posted["text"] for line in lines)
    assert 'hearank_trouble_hosts{level="rack",name="r2",planned="false",status="silent"} 16.0' in metrics

    assert top["not_up"] == published["not_up"]
    assert sorted(host["host"] for host in top["not_up"]) == [alone, *rack]
    for host in top["not_up"]:
        name, status, cause = host["host"], host["status"], host["status_cause"]
        row, since = site.data["host"].index(name), parse_time(host["status_since"]).timestamp()
        on_the_page = [(coded := site.data[key])["values"][coded["codes"][row]] for key in ("status", "statusCause")]
        assert (on_the_page, site.data["statusSince"][str(row)]) == ([status, cause], since)
        assert f'_seconds{{cause="{cause}",host="{name}",status="{status}"}} {since}' in metrics

    (crash,) = incidents["incidents"]
    assert (crash["host"], crash["start"], crash["end"]) == (crashed, format_time(at(-600)), format_time(at(-510)))
    events = {(event["host"], event["kind"], event["seconds"]) for event in rows_of(site.data["events"])}
    assert events == {(crashed, "Crash", 90 * 60), *((host, "No samples", None) for host in (alone, *rack))}


@compares("slow", "/v1/slow", "slow")
def test_a_slow_card_reads_alike_in_every_place(tmp_path, monkeypatch):
    watched = Watched(tmp_path, hosts=8)
    hot, mended = watched.hosts[:2]
    slowness.poll(watched.store, degraded(hot, -30, 0), degraded(mended, -90, -80), degraded(mended, -70, -70, None))
    set_clock(monkeypatch, at(1))
    (config := (path := watched.store.path) / "hearank.toml").write_text('training.ranker = "prior"')
    Workspace(path, config).run()
    with TestClient(create_app(path, load_settings(config))) as client:
        site, since = Site(path, client), format_time(at(-600))
        now, ranged = site.get("/v1/slow"), site.get("/v1/slow", **{"from": since})
        top, told, metrics = site.get("/v1/top"), site.get("/v1/explain/{name}", hot), client.get("/metrics").text
        assert client.get("/v1/slow").headers["X-Hearank-Unjudged"] == "true"

    assert ([one["host"] for one in now], [one["host"] for one in ranged]) == ([hot], [mended, hot])
    assert now == site.json("slow") == as_records(site.python.slow()) == only(told["slowdowns"], *now[0])
    assert ranged == site.json(f"slow --from {since}") == as_records(site.python.slow(since))
    assert site.csv(f"slow --from {since}") == as_cells(ranged)
    assert only(top["not_up"], "host", "status", "speed") == [{"host": hot, "status": "slow", "speed": now[0]["speed"]}]
    assert (top["exclude"], site.python.place(7).left_out["slow"]) == ([hot], [hot])
    assert f'hearank_host_speed{{host="{hot}"}} 0.6' in metrics
    words = "GPU 0 has been held back by heat: 40% slower than its peers for 40 min, at up to 90 C."
    assert words in site.words
    assert words in site.printed(f"explain {hot}", "table")
    assert site.data["actions"][0]["why"].startswith(words)


@compares("top", "/v1/scores", "risk_list")
def test_every_host(site):
    scores, top = site.get("/v1/scores"), site.json("top --percent 100")
    assert (scores["hosts"], len(top["down"])) == (top["hosts"] + top["down"], 1)
    risks = site.python.risk_list()
    assert host_records(risks.hosts) == scores["hosts"]
    assert as_document(risks).items() <= for_python(scores).items()
    on_the_page = zip(site.data["host"], site.data["rank"], site.data["trend"][-1]["risk"], strict=True)
    assert list(on_the_page) == [(one["host"], one["rank"], millionths(one["probability"])) for one in scores["hosts"]]


@compares("host", "/v1/hosts/{host}", "risk_list")
def test_one_host(site):
    host = site.get("/v1/hosts/{host}", "10.0.0.9")
    (listed,) = site.json(f"top --where host={HOSTS[0]}")["hosts"]
    assert listed.items() <= host.items()
    (pin,) = site.data["pins"]
    assert pin == host["override"] | {"expires": parse_time(host["override"]["expires"]).timestamp()}


@compares("changes", "/v1/changes", "changes")
@pytest.mark.parametrize(("flags", "parameters", "arguments"), FILTERS)
def test_changes(site, flags, parameters, arguments):
    since = format_time(ago(1))
    found = site.get("/v1/changes", since=since, **parameters)
    changes = found["changes"]
    assert changes["entered"]
    assert site.json(f"top --since {since} {flags}") == site.json(f"top --changes {flags}") == found
    assert as_document(site.python.changes(**arguments)) == changes
    rows = [{"change": change} | row for change in ("entered", "left") for row in changes[change]]
    assert site.csv(f"top --changes {flags}") == as_cells(rows)
    if parameters == {"percent": 20}:
        assert site.data["entered"] == [host["host"] for host in changes["entered"]]


@compares("domains", "/v1/domains", "domains")
@pytest.mark.parametrize("level", ["rack", "switch"])
def test_domains(site, level):
    found = site.get("/v1/domains", by=level)
    assert len(domains := found["domains"]) >= 3
    assert site.json(f"top --by {level}") == found
    assert site.csv(f"top --by {level}") == as_cells(domains)
    assert as_records(site.python.domains(level)) == domains
    (tiles,) = [rows_of(one["tiles"]) for one in site.data["maps"] if one["level"] == level]
    shown = "domain", "rank", "hosts", "down", "silent", "risk"
    assert only(tiles, *shown) == only([one | {"risk": millionths(one["probability"])} for one in domains], *shown)

    of_pool = site.get("/v1/domains", by=level, pool="a100", horizon="1d")
    assert site.json(f"top --by {level} --pool a100 --horizon 1d") == of_pool != found
    assert as_records(site.python.domains(level, pool="a100", horizon="1d")) == of_pool["domains"]


@compares("compare", "/v1/compare", "compare")
def test_comparing_groups(site):
    found = site.get("/v1/compare", by="rack")
    groups = found["groups"]
    assert len(groups) >= 3
    assert site.json("compare --by rack") == as_document(site.python.compare("rack")) == found
    rows, plain = site.csv("compare --by rack"), groups[0].keys() - {"categories"}
    assert only(rows, *plain) == as_cells(only(groups, *plain))
    for row, group in zip(rows, groups, strict=True):
        assert {cause: int(row[f"failures_{cause}"]) for cause in group["categories"]} == group["categories"]
    start, end = format_time(ago(12)), format_time(ago(3))
    part = site.get("/v1/compare", by="rack", **{"from": start, "to": end})
    assert site.json(f"compare --by rack --from {start} --to {end}") == part != found
    assert as_document(site.python.compare("rack", start, end)) == part
    stocked = site.get("/v1/compare", by="rack", lead_time="6w", service_level=0.9)
    assert stocked["stock"]["service_level"] == 0.9
    assert site.json("compare --by rack --lead-time 6w --service-level 0.9") == stocked
    assert as_document(site.python.compare("rack", lead_time="6w", service_level=0.9)) == for_python(stocked)


@compares("explain", "/v1/explain/{name}", "explain")
@pytest.mark.parametrize("host", [HOSTS[0], TAG], ids=["up", "down"])
def test_explaining_a_host(site, host):
    found, command = site.get("/v1/explain/{name}", host), f"explain {shlex.quote(host)}"
    assert site.json(command) == found
    assert as_document(site.python.explain(host)) == for_python(found) != found
    assert site.csv(command) == as_cells(found["reasons"])
    listed = site.get("/v1/hosts/{host}", host)
    shared = found.keys() & listed.keys() - {"gpus", "incidents", "notes", "diagnostics"}  # those are lists here
    assert only([found], *shared) == only([listed], *shared)
    assert found["gpus"] == site.get("/v1/gpus", host=host)["gpus"] != []
    incidents = site.get("/v1/incidents", host=host)["incidents"][::-1]
    assert only(found["incidents"], *incidents[0]) == incidents


@compares("card", "/v1/explain/{name}", "explain")
@pytest.mark.parametrize("gpu", [BAD_CARD, ODD_CARD], ids=["moved", "in a host that is down"])
def test_explaining_a_card(site, gpu):
    found, command = site.get("/v1/explain/{name}", gpu), f"explain {shlex.quote(gpu)}"
    assert site.json(command) == as_document(site.python.explain(gpu)) == found
    assert site.csv(command) == as_cells(found["incidents"]) != []
    card = site.get("/v1/gpus")["gpus"][found["rank"] - 1]
    shared = "gpu", "serial", "host", "slot", "probability", "share"
    assert only([found], *shared) == only([card], *shared)
    row = site.data["cards"]["gpu"].index(gpu)
    places = [place for place in rows_of(site.data["installations"]) if place["card"] == row]
    assert only(places, "host", "slot") == only(found["places"], "host", "slot")


@compares("gpus", "/v1/gpus", "gpus")
def test_cards(site):
    cards = site.get("/v1/gpus")["gpus"]
    assert len(cards) == 3
    assert site.json("gpus") == as_records(site.python.gpus()) == cards
    assert site.csv("gpus") == as_cells(cards)
    on_the_page = {(card["gpu"], card["incidents"], card["risk"]) for card in rows_of(site.data["cards"])}
    assert on_the_page == {(card["gpu"], card["incidents"], millionths(card["probability"])) for card in cards}
    of_one = site.get("/v1/gpus", host="10.0.0.9")["gpus"]
    assert site.json("gpus --host 10.0.0.9") == as_records(site.python.gpus(host="10.0.0.9")) == of_one != []


@compares("job", "/v1/job", "job")
def test_a_job(site):
    dead = site.get("/v1/job", id="1")
    assert site.json("job 1") == as_document(site.python.job(1)) == dead
    assert [row["host"] for row in site.csv("job 1") if row["exclude"] == "True"] == dead["exclude"] == [HOSTS[0]]
    assert site.printed("job 1", "hostlist").strip() == dead["hostlist"] == "n090"

    asked = {"hosts": "n[090-093]", "horizon": "30d", "candidates": "n[094-110]", "profile": "hasty"}
    running = site.get("/v1/job", **asked)
    flags = " ".join(f"--{name} {value}" for name, value in asked.items())
    assert site.json(f"job {flags}") == as_document(site.python.job(**asked)) == running
    assert running["swaps"]


@compares("actions", "/v1/actions", "actions")
def test_actions(site):
    actions = site.get("/v1/actions")["actions"]
    assert len(actions) >= 2
    assert site.json("actions") == list(map(as_document, site.python.actions())) == actions == site.data["actions"]
    assert site.csv("actions") == as_cells(actions)


@compares("incidents", "/v1/incidents", "incidents")
def test_incidents(site):
    incidents = site.get("/v1/incidents")["incidents"][::-1]  # the route's pages begin with the newest
    assert site.json("incidents") == as_records(site.python.incidents()) == incidents
    assert site.csv("incidents") == as_cells(incidents)
    events = [
        event for event in rows_of(site.data["events"]) if event["kind"] in ("Incident", "Crash", "Ticket", "Outage")
    ]
    assert {(event["host"], event["start"], event["seconds"] is None) for event in events} == {
        (one["host"], parse_time(one["start"]).timestamp(), one["end"] is None) for one in incidents
    }
    of_one = site.get("/v1/incidents", host="10.0.0.9")["incidents"][::-1]
    assert site.json("incidents --host 10.0.0.9") == as_records(site.python.incidents("10.0.0.9")) == of_one != []


def test_a_host_list_and_a_time_range(site):
    typed, hosts = "n[090-092],n120", {f"n{number}.dc.example" for number in ("090", "091", "092", "120")}
    explained = site.get("/v1/explain/{name}", typed)
    assert site.json(f"explain {typed}") == explained
    assert as_document(site.python.explain(typed)) == for_python(explained)
    assert explained["hosts"][0] == site.json(f"explain {explained['hosts'][0]['host']}")
    assert {row["host"] for row in site.csv(f"explain {typed}")} <= hosts == {one["host"] for one in explained["hosts"]}

    listed = site.get("/v1/hosts/{host}", typed)["hosts"]
    assert [one["host"] for one in listed] == [one["host"] for one in explained["hosts"]]
    assert site.json(f"top --percent 100 --where host={typed}")["hosts"] == listed
    assert host_records(site.python.top(100, where={"host": typed})) == listed
    placed = site.get("/v1/placement", body={"gpus": 8, "candidates": typed, "profile": "hasty"})["hosts"]
    assert placed == site.python.place(8, where={"host": typed}, profile="hasty").hosts
    assert {*placed} < hosts

    start, end = format_time(ago(12, 6)), format_time(ago(5, 6))  # an incident begins at each
    incidents = site.get("/v1/incidents", host=typed, **{"from": start, "to": end})["incidents"][::-1]
    assert [one["start"] for one in incidents] == [format_time(ago(days, 6)) for days in (12, 9)]
    assert site.json(f"incidents --host {typed} --from {start} --to {end}") == incidents
    assert as_records(site.python.incidents(typed, start=start, end=end)) == incidents


@compares("scorecard", "/v1/scorecard", "scorecard")
def test_the_scorecard(site):
    card = site.get("/v1/scorecard")
    assert site.json("scorecard") == as_document(site.python.scorecard()) == card
    assert site.csv("scorecard") == as_cells(card["lists"])
    assert site.json("scorecard --missed") == card["missed"] != []
    assert card["verdict"] in site.words
    for ranker in card["rankers"]:
        assert f"{ranker['label']} {ranker['hit@5%']['value']:.0%} {ranker['hit@20%']['value']:.0%}" in site.words
    recent = site.get("/v1/scorecard", days=1, lists="all")
    assert site.json("scorecard --days 1 --lists all") == as_document(site.python.scorecard(days=1, lists="all"))
    assert site.json("scorecard --days 1 --lists all") == recent != card


@compares("sources", "/v1/sources", "sources")
def test_sources(site):
    found = site.get("/v1/sources")
    assert as_document(site.python.sources()) == found
    (files,) = found["sources"]
    assert f"Hosts observed {files['hosts'] - files['unobserved_hosts']} of {files['hosts']}" in site.words


@compares("placing", "/v1/placement", "place")
@pytest.mark.parametrize(
    ("flags", "wishes"),
    [
        ("", {}),
        ("--profile hasty --groups 7 --horizon 6h", {"profile": "hasty", "groups": 7, "horizon": "6h"}),
        ("--profile hasty --pool a100 --max-racks 3", {"profile": "hasty", "pool": "a100", "max_racks": 3}),
    ],
)
def test_placement(site, flags, wishes):
    placed = site.get("/v1/placement", body={"gpus": 56} | wishes)
    assert site.json(f"place --gpus 56 {flags}") == placed
    assert as_document(site.python.place(56, **wishes)) | {"stale": False} == for_python(placed)
    assert site.csv(f"place --gpus 56 {flags}") == as_cells({"host": host} for host in placed["hosts"])


@compares("measuring", "/v1/impact/jobs", "measured_impact")
def test_measured_impact(site):
    found = site.get("/v1/impact/jobs")
    assert site.json("impact jobs") == as_document(site.python.measured_impact()) == found
    whole, *groups = site.csv("impact jobs")
    figures = whole.keys() - {"by", "group"}
    rows = [found, *found["by_size"], *found["by_month"], *found["by_tier"]]
    assert only([whole, *groups], *figures) == as_cells(only(rows, *figures))
    assert f"{found['interruptions']} interruption of {found['jobs']} jobs" in site.words
    assert found["fair_test"]["verdict"] in site.words
    end = format_time(ago(12, 3))
    earlier = site.get("/v1/impact/jobs", to=end)
    assert site.json(f"impact jobs --to {end}") == as_document(site.python.measured_impact(end=end)) == earlier != found


@compares("week", "/v1/week", "week")
def test_the_week(site):
    week, end = site.get("/v1/week"), format_time(ago(8))
    assert site.json("report --week") == as_document(site.python.week()) == week
    assert site.printed("report --week", "markdown") == week["text"]
    assert week["actions"]["due"] == site.get("/v1/actions")["actions"]
    lines = [line[2:] for line in week["text"].splitlines() if line.startswith("- ")]
    on_the_page = site.words.replace(" ", "")
    assert [line for line in lines if re.sub("[ `\u200b]", "", line) not in on_the_page] == [] != lines
    earlier = site.get("/v1/week", to=end)
    assert site.json(f"report --week --as-of {end}") == earlier != week
    assert earlier["jobs"]["interruptions"] == 1


def test_no_question_is_left_out(site):
    parts = {"fleet", "lists", "naming", "risks", "suspects", "topology"}  # of other queries
    parts |= {"answers"}  # `job` and `compare` as the page shows them, which tests/report/test_asking.py compares
    unserved = {"doctor", "evidence", "impact", "records", "replay"}  # tests/api compares these
    research = {"backtest", "studies"}  # the command prints what Python gets, and neither is served
    modules = {module.name for module in pkgutil.iter_modules(queries.__path__)}
    assert modules - parts - unserved - research - {"report"} == COMPARED["modules"]

    changes = {route.path for route in acting.router.routes} | {"/v1/alerts"}
    assert {path for path in site.client.app.openapi()["paths"] if path.startswith("/v1")} - changes == COMPARED[
        "routes"
    ]

    methods = {name for name in dir(Workspace) if not name.startswith(("_", "import", "impact_"))}
    methods -= {"audit", "corrections", "doctor", "evidence", "model", "models", "pins", "report", "uncounted"}
    assert methods - {"ingest", "train", "rank", "run", "refresh", "backtest", "study"} == COMPARED["methods"]
