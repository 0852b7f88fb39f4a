"""The metrics, dashboard and alerts, from the real server through a real Prometheus to a real Alertmanager."""

import json
from datetime import timedelta
from functools import partial

import polars as pl
import pytest

from hearank import Workspace
from hearank.core.times import now
from hearank.domain.rollouts import Rollout
from hearank.settings import Settings
from hearank.settings.operations import RefreshSettings
from hearank.store import journal
from hearank.store.evidence import add_import
from hearank.store.lists import list_path, save_list
from hearank.store.prompts import last_prompt
from hearank.store.sources import note_outcome
from hearank.tasks.sync import after_run
from tests.support.daemons import wait_for
from tests.support.events import event, events
from tests.support.lists import make_list
from tests.support.monitoring import ALERTS, SHIPPED, monitoring, promtool

pytestmark = pytest.mark.real_clock  # Prometheus judges the ages by its own

CARD = "GPU-0000000a-0000-4000-8000-000000000000"
ODD_NAME = 'odd "name\\\n'
FLEET = {ODD_NAME: 0.5, "a": 0.1} | {f"gpu{number}": 0.01 for number in range(42)}
RACK, SCATTERED = [f"gpu{number}" for number in range(16)], ["gpu20", "gpu21", "gpu22", ODD_NAME]
HOT = ["gpu30", "gpu31", "gpu32"]


def fleet_list(*, data_age=0, **header):
    as_of = now() - timedelta(minutes=1)
    sound = {"unobserved": ["a"], "probation": ["a"], "quality": {"auc": 0.8, "hit@5%": 0.4}}
    known = {
        "data_until": as_of - timedelta(hours=data_age),
        "metadata": {"rack": dict.fromkeys(RACK, "r7") | dict.fromkeys(HOT, "r8")},
    }
    return make_list(FLEET, as_of=as_of, down=["c"], **known, **sound | header)


def report_of_a_card(store, signal):
    said = {"host": "a", "gpu": CARD, "source": "prometheus", "signal": signal}
    add_import(store, signal, events=events(event(**said) | {"start": now() - timedelta(hours=1)}))


def record(store, task, *, hours_ago=0, ok=True):
    then = now() - timedelta(hours=hours_ago)
    journal.record_run(store, journal.Run(task, then, then, ok=ok))


def test_the_textfile_passes_promtool(store, tmp_path):
    path = tmp_path / "hearank.prom"
    after_run(store, Settings.model_validate({"sync": {"textfile": path}}), fleet_list(), now())
    promtool("check", "metrics", stdin=path.read_text())
    assert 'hearank_host_failure_probability{host="a"} 0.1' in path.read_text()
    assert 'hearank_last_success_timestamp_seconds{task="run"}' in path.read_text()
    assert path.stat().st_mode & 0o777 == 0o644


@pytest.fixture
def watched(store, tmp_path):
    save_list(store, fleet_list())
    Workspace(store.path).import_hosts(pl.DataFrame({"host": ["a"]}))
    Workspace(store.path).import_gpus(pl.DataFrame({"gpu": [CARD], "host": ["a"], "slot": [0]}))
    report_of_a_card(store, "row_remap_pending")
    for task in ("run", "ingest"):
        record(store, task)
    with monitoring(store.path, tmp_path) as watched:
        yield watched


def test_the_dashboard_shows_the_list_and_every_alert_reaches_people(watched, store):
    site, ask = watched.site, watched.ask

    def query(expression, instant=True):
        span = {} if instant else {"start": now().timestamp() - 9, "end": now().timestamp() + 1, "step": 0.5}
        path = "/api/v1/query" if instant else "/api/v1/query_range"
        return ask("prometheus", path, query=expression, **span).json()["data"]["result"]

    def muted():
        alerts = ask("alertmanager", "/api/v2/alerts").json()
        return {one["labels"]["alertname"] for one in alerts if one["status"]["inhibitedBy"]}

    promtool("check", "metrics", stdin=ask("hearank", "/metrics").text)
    (job,) = (one["metric"]["job"] for one in wait_for(lambda: query("hearank_list_info")))
    note_outcome(store, "west", now() - timedelta(hours=1), "Refused.")
    shown = {}
    for panel in json.loads((SHIPPED / "dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            found = wait_for(partial(query, target["expr"].replace("$job", job), target["instant"]))
            assert not query(target["expr"].replace("$job", "another"))
            shown.setdefault(panel["title"], found[0])
    assert shown["The 20 riskiest hosts"]["metric"]["host"] == ODD_NAME
    assert float(shown["Hosts expected to fail within the horizon"]["value"][1]) == pytest.approx(sum(FLEET.values()))
    assert float(shown["The 10 longest probations left"]["value"][1]) == pytest.approx(86400, abs=600)
    assert shown["Hosts that are not up, by group"]["metric"]["level"] == "host"
    broken = shown["Hosts that are down, silent or slow, and for how long"]
    assert broken["metric"] == {"host": "c", "status": "down", "cause": "made up"}
    assert float(broken["value"][1]) == pytest.approx(3 * 3600, abs=600)
    assert shown["The work list"]["metric"]["gpu"] == CARD
    assert float(shown["Sources that are down, and for how long"]["value"][1]) == pytest.approx(3600, abs=600)
    note_outcome(store, "west", now(), None)
    wait_for(lambda: [one["metric"].get("action") for one in query("ALERTS")] == ["reset"])  # of the pending remap

    all_wrong = {
        "unobserved": list(FLEET),
        "silent": RACK + SCATTERED,
        "slow": [*HOT, "gpu40"],
        "probation": FLEET,
        "expires": now(),
        "quality": {"auc": 0.5},
        "check": "held",
        "rollouts": (Rollout("driver", "570", "2026-11-01", 20, 2.14, True),),
    }
    save_list(store, fleet_list(**all_wrong))
    list_path(store, now()).write_text("damaged")
    report_of_a_card(store, "row_remap_failure")
    note_outcome(store, "west", now(), "Refused.")
    record(store, "sync_slurm", ok=False)
    record(store, "refresh", hours_ago=1)
    record(store, "run", hours_ago=27)
    site.more = 'hearank_actions_cut{action="return"} 7\n'  # which would take a larger fleet
    wait_for(lambda: site.firing() >= ALERTS - {"HearankListMissing", "HearankDataStopped"})
    assert site.paged["HearankSourceLost"]["annotations"]["summary"] == "east no longer observes 20 of its hosts."
    assert site.paged["HearankGroupDark"]["annotations"]["summary"] == "rack r7: 16 hosts are silent or down."
    assert len(query('ALERTS{alertname="HearankGroupDark"}')) == 1
    assert site.paged["HearankActionsCut"]["annotations"]["summary"].startswith("7 more RMA actions are open")
    assert site.paged["HearankBadRollout"]["labels"]["id"] == "rollout/driver/570"
    (dark,) = wait_for(lambda: [one for one in site.chat if one["title"] == "GroupDark"])
    assert dark["title_link"] == f"http://{watched.addresses['hearank']}/#q=rack%3Dr7"
    assert muted() == set()
    note_outcome(store, "east", now(), "Refused.")
    wait_for(lambda: muted() == {"HearankSourceLost"})
    note_outcome(store, "east", now(), None)

    save_list(store, fleet_list(data_age=7, **all_wrong))
    wait_for(lambda: "HearankDataStopped" in site.firing())
    assert "stopped 7h 0m 0s earlier" in site.paged["HearankDataStopped"]["annotations"]["summary"]
    wait_for(lambda: muted() == {"HearankHostsUnobserved", "HearankSourceLost"})

    assert last_prompt(store, RefreshSettings()) is None  # none of hearank's own alerts prompts it
    site.xid = 79
    wait_for(lambda: last_prompt(store, RefreshSettings()) and "GpuXidError" in site.firing())

    wait_for(lambda: "HearankListMissing" not in site.firing())  # as it may have, before the first scrape
    watched.stop_hearank()
    wait_for(lambda: "HearankListMissing" in site.firing())
    assert not [alert for alert in site.paged.values() if "<" in str(alert["annotations"])]  # as in <no value>
