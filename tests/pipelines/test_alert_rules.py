"""When each alert fires and when it stays quiet, by promtool's own clock, which starts at 0."""

import json
import re
import subprocess

import yaml

from hearank.core import parse_duration
from hearank.settings import Settings
from tests.support.helm import Helm
from tests.support.monitoring import ALERTS, RULES, SHIPPED, promtool
from tests.support.needs import ROOT, program

HOUR, DAY = 3600, 86400
AS_OF, DATA_UNTIL = "list_as_of_timestamp_seconds", "list_data_until_timestamp_seconds"
EXPIRY, INGEST = "list_expiry_timestamp_seconds", 'task_failing{task="ingest"}'
RUN, REFRESH = (f'last_success_timestamp_seconds{{task="{task}"}}' for task in ("run", "refresh"))
STEPS = 18  # of 5 minutes
LONE = 'trouble_hosts{level="host",planned="false",status="silent"}'
RACK = 'trouble_hosts{{level="rack",name="r7",planned="false",status="{}"}}'.format
LISTED, PAGE = "actions_listed_timestamp_seconds", 'page_info{url="https://rank.example"}'
OPEN, ROLLOUT = 'action_listed_timestamp_seconds{id="3f"}', 'rollout_failure_ratio{field="driver",value="570 b&c"}'
SAID = 'action_alert_timestamp_seconds{{id="3f",action="return",summary="{}",link="https://rank.example#gpu=7"}}'.format


def ago(seconds):
    """A time that keeps this far behind the clock."""
    return f"{-seconds}+300x{STEPS}"


# Each figure is just inside its rule's limit.
HEALTHY = {
    AS_OF: ago(0),
    DATA_UNTIL: ago(4 * HOUR),
    EXPIRY: ago(-60),
    RUN: ago(26 * HOUR),
    REFRESH: ago(600),
    INGEST: 0,
    "list_load_failing": 0,
    "list_held": 0,
    'list_hosts{state="ranked"}': 1000,
    'list_hosts{state="unobserved"}': 50,
    LONE: 50,
    'trouble_hosts{level="host",planned="true",status="silent"}': 100,
    'trouble_hosts{level="host",planned="false",status="down"}': 100,
    'trouble_hosts{level="rack",name="r1",planned="true",status="down"}': 16,
    'trouble_hosts{level="cluster",name="east",planned="false",status="unobserved"}': 19,
    'source_unobserved_hosts{source="east"}': 19,
    'source_unobserved_hosts{source=""}': 31,
    "list_probation_hosts": 250,
    'actions{action="return"}': 0,
    'actions{action="burn-in"}': 3,
    'actions_cut{action="reset"}': 0,
    LISTED: 2,
    'model_quality{metric="auc"}': 0.55,
    'model_quality{metric="hit@5%"}': 0.1,
}
NONE_LOST = {'list_hosts{state="unobserved"}': 0, "list_probation_hosts": 0}
AT_ONCE = "ActionDue", "ActionsCut", "ActionsOpen", "BadRollout", "GroupDark", "GroupSlow"
# What differs from that, where None is no series, and the alert that it raises.
CASES = {
    "healthy": ({}, None),
    "nothing is exported": (dict.fromkeys(HEALTHY), "ListMissing"),
    "expired": ({EXPIRY: ago(1)}, "ListStale"),
    "damaged": ({"list_load_failing": 1}, "ListUnreadable"),
    "held": ({"list_held": 1}, "ListHeld"),
    "fresh lists from data that has stopped": ({DATA_UNTIL: -4 * HOUR}, "DataStopped"),
    "a nightly list ages with its data": ({AS_OF: -20 * HOUR, DATA_UNTIL: -21 * HOUR}, None),
    "files, in a quiet fortnight": ({INGEST: None, DATA_UNTIL: ago(14 * DAY)}, None),
    "files that no one imports any more": ({INGEST: None, DATA_UNTIL: -14 * DAY}, "DataStopped"),
    "refreshes fail": ({'task_failing{task="refresh"}': 1}, "TaskFailing"),
    "syncs fail": ({'task_failing{task="sync_slurm"}': 1}, "TaskFailing"),
    "a refresh fails now and then": ({'task_failing{task="refresh"}': "1 0 " * (STEPS // 2) + "1"}, None),
    "a night was missed": ({RUN: -26 * HOUR}, "RunOverdue"),
    "refreshes have stopped": ({REFRESH: -600}, "RefreshOverdue"),
    "one refresh by hand, yesterday": ({REFRESH: -DAY}, None),
    "a rack is dark": ({RACK("silent"): 16, 'list_hosts{state="silent"}': 66}, "GroupDark"),
    "a rack is slow": ({RACK("slow"): 16}, "GroupSlow"),
    "a host is slow": ({LONE.replace("silent", "slow"): 1}, "HostsSlow"),
    "many hosts have stopped, each alone": ({LONE: 51}, "HostsSilent"),
    "two hosts of a small fleet have": ({LONE: 2, 'list_hosts{state="ranked"}': 8} | NONE_LOST, None),
    "many hosts are unobserved": ({'list_hosts{state="unobserved"}': 51}, "HostsUnobserved"),
    "a server is down": ({'source_down_since_timestamp_seconds{source="east"}': 0}, "SourceDown"),
    "a small cluster is dark": ({'source_unobserved_hosts{source="east"}': 20}, "SourceLost"),
    "many are on probation": ({"list_probation_hosts": 251}, "ProbationWidespread"),
    "a card is to go back": ({'actions{action="return"}': 1}, "ActionsOpen"),
    "it has been answered": ({'actions{action="return"}': f"0+0x{STEPS - 2} 1 0"}, None),
    "an action is due": ({OPEN: 2, SAID("RMA"): 2}, "ActionDue"),
    "a newer work list lacks it": ({OPEN: 1, SAID("RMA"): 1}, None),
    "it waits for its turn": ({OPEN: 2, 'actions_cut{action="reset"}': 1}, "ActionsCut"),
    "a driver fails more": ({ROLLOUT: 2.1}, "BadRollout"),
    "the model is weak": ({'model_quality{metric="auc"}': 0.54}, "ModelWeak"),
}


def series(samples, job, instance="one"):
    for name, values in samples.items():
        metric, labels = re.fullmatch(r"(\w+)\{?(.*?)\}?", name).groups()
        if values is not None:
            values = values if isinstance(values, str) else f"{values}+0x{STEPS}"
            yield {"series": f'hearank_{metric}{{job="{job}",instance="{instance}",{labels}}}', "values": values}


def check_cases(folder, rules, job, beside=()):
    def firing(minute, alert):
        samples = [{"labels": f'{{alertname="Hearank{alert}"}}', "value": 1}] if alert else []
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        return {"expr": query, "eval_time": f"{minute}m", "exp_samples": samples}

    # None fires over a blip. An action is no blip, nor is a silence that hearank has already waited out.
    tests = [
        {
            "name": name,
            "interval": "5m",
            "input_series": [*series(HEALTHY | changes, job), *beside],
            "promql_expr_test": [firing(4, alert if alert in AT_ONCE else None), firing(5 * STEPS, alert)],
        }
        for name, (changes, alert) in CASES.items()
    ]
    check(folder, rules, "5m", tests)


def check(folder, rules, every, tests):
    cases = {"rule_files": [str(rules)], "evaluation_interval": every, "tests": tests}
    (folder / "cases.json").write_text(json.dumps(cases))
    assert "SUCCESS" in promtool("test", "rules", folder / "cases.json")


def test_each_rule_fires_and_stays_quiet(tmp_path):
    assert {f"Hearank{alert}" for _, alert in CASES.values() if alert} == ALERTS
    check_cases(tmp_path, SHIPPED / "alerts.yaml", "hearank")


def check_story(folder, alert, replicas, labels, annotations_at):
    """`annotations_at` gives each minute's, or None where nothing fires. Any other label would be another alert."""
    (rule,) = (one for one in RULES if one["alert"] == alert)
    labels = {"job": "hearank", "severity": rule["labels"]["severity"], **labels}
    looks = [
        {
            "eval_time": f"{minute}m",
            "alertname": alert,
            "exp_alerts": [{"exp_labels": labels, "exp_annotations": rule["annotations"] | said}] if said else [],
        }
        for minute, said in annotations_at.items()
    ]
    given = [one for name, samples in enumerate(replicas) for one in series(samples | {PAGE: 1}, "hearank", name)]
    check(folder, SHIPPED / "alerts.yaml", "1m", [{"interval": "1m", "input_series": given, "alert_rule_test": looks}])


def test_a_dark_rack_raises_one_alert_from_its_silence_to_its_return(tmp_path):
    """It is silent from minute 2, the server is away from 5 to 7, its outage opens at 10, and it is back at 15."""
    samples = {RACK("silent"): "_x2 16x2 stale _x2 16x1 stale", RACK("down"): "_x10 16x4 stale"}
    said = {"summary": "rack r7: 16 hosts are silent or down.", "link": "https://rank.example#q=rack%3Dr7"}
    story = {minute: said if 2 <= minute < 20 else None for minute in (*range(19), 20)}
    labels = {"id": "dark/rack/r7", "level": "rack", "name": "r7"}
    check_story(tmp_path, "HearankGroupDark", [samples, samples], labels, story)


def test_a_bad_rollout_stays_one_alert_as_its_ratio_moves(tmp_path):
    summary = "Hosts with driver 570 b&c fail {} times as often as their peers did in the same weeks.".format
    ratios = {0: 2.1, 5: 2.1, 20: 2.8}
    link = "https://rank.example#compare=driver&q=driver%3D570+b%26c"
    story = {minute: {"summary": summary(ratio), "link": link} for minute, ratio in ratios.items()} | {81: None}
    labels = {"id": "rollout/driver/570 b&c", "field": "driver", "value": "570 b&c"}
    check_story(tmp_path, "HearankBadRollout", [{ROLLOUT: "2.14 stale"}, {ROLLOUT: "_x20 2.8 stale"}], labels, story)


def test_an_action_is_one_alert_until_any_replica_has_its_answer(tmp_path):
    """It opens at minute 1 and is reworded at 3. No server answers from 5 to 64. Then it is cut, and at 67 answered."""
    first = {
        LISTED: "0 1 2 3 4 stale",
        OPEN: "_ 1 2 3 4 stale",
        SAID("Once."): "_ 1 2 stale",
        SAID("Twice {{ $value }}."): "_x3 3 4 stale",
    }
    behind = {LISTED: "0 0 1 2 2 stale _x59 65x4", OPEN: "_ _ 1 2 2 stale _x59 65x4", SAID("Once."): "_ _ 1 2 2 stale"}
    restarted = {LISTED: "_x65 65 66 67 68 69", OPEN: "_x65 65 66 stale"}
    answer = "Answer it with `hearank actions done 3f --reason TEXT`, or the same with `decline`."
    same = {"description": answer, "link": "https://rank.example#gpu=7"}
    story = {minute: same | {"summary": "Once." if minute < 3 else "Twice {{ $value }}."} for minute in range(1, 67)}
    story |= dict.fromkeys((0, 67, 68, 69, 80))
    check_story(tmp_path, "HearankActionDue", [first, behind, restarted], {"id": "3f", "action": "return"}, story)


def test_the_routes_send_each_alert_where_the_manual_says():
    def amtool(*args):
        return subprocess.run([program("amtool"), *args], capture_output=True, text=True, check=True).stdout.strip()

    routes = SHIPPED / "alertmanager.yaml"
    assert "SUCCESS" in amtool("check-config", routes)
    receivers = {"chat": "hearank-chat", "tickets": "hearank-tickets", "your receiver": "people"}
    rows = re.findall(r"^\| (`[A-Z].*?) \| .* \| (.*) \|$", (ROOT / "docs/how-to/alerts.md").read_text(), re.MULTILINE)
    said = {
        f"Hearank{name}": ",".join(receivers[one] for one in goes_to.split(" and "))
        for names, goes_to in rows
        for name in re.findall(r"\w+", names)
    }
    test = "config", "routes", "test", f"--config.file={routes}"
    assert said == {rule["alert"]: amtool(*test, f"alertname={rule['alert']}") for rule in RULES}


def test_a_releases_rules_go_by_that_release_alone(tmp_path):
    objects = Helm(tmp_path).render({"monitoring": {"prometheusOperator": True}}, namespace="ops")
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(objects["PrometheusRule", "hearank"]["spec"]))
    (endpoint,) = objects["ServiceMonitor", "hearank"]["spec"]["endpoints"]
    (relabelling,), (group,) = endpoint["relabelings"], objects["PrometheusRule", "hearank"]["spec"]["groups"]
    # One refresh finds an action, and its alert is out before the next.
    waits = Settings().serve.reload_every + parse_duration(endpoint["interval"]) + parse_duration(group["interval"])
    assert waits < Settings().schedule.refresh_every
    faults = {name: value for changes, _ in CASES.values() for name, value in changes.items() if value is not None}
    check_cases(tmp_path, tmp_path / "rules.yaml", relabelling["replacement"], list(series(HEALTHY | faults, "other")))
