"""Hosts stop and return under `schedule` and `serve`, with a live Prometheus, the real kube-scheduler and Slurm.

One story of a quarter of an hour is played by the real clock, under default settings, and each test reads its record.
Neither scheduler learns by itself that a host has stopped, so whatever keeps work off one is hearank's doing.
`pytest -m long -s` prints the record as it grows.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import pytest
import requests
import yaml

from hearank.core import DAY, now, parse_time
from hearank.domain.hostlist import fold_hostlist
from hearank.store import Store, journal
from tests.support.daemons import daemon, wait_for
from tests.support.fleets import failure, fill, interval
from tests.support.kubernetes import control_plane
from tests.support.needs import ROOT
from tests.support.page import words
from tests.support.scraped_fleet import GPUS, SCRAPE_SECONDS, scraped_fleet
from tests.support.serving import serving
from tests.support.slurm import slurm_cluster

pytestmark = [pytest.mark.long, pytest.mark.real_clock]

RACKS = {f"gpu{number + 1:02}": f"r{number % 6 + 1}" for number in range(48)}  # Slurm has the first 8
LONE, RACK = {"gpu01"}, {host for host, rack in RACKS.items() if rack == "r2"}
OTHERS = set(RACKS) - LONE - RACK
# In seconds. The exporters stay away for longer than it takes to call a host silent.
LONE_STOPS, RACK_STOPS, LONE_RETURNS, EXPORTERS_STOP, ALL_RETURN = 20, 60, 400, 510, 790
# At worst a return waits for a scrape, the end of that minute, a refresh and the server's reload, and then their work.
END = ALL_RETURN + SCRAPE_SECONDS + 60 + 60 + 10 + 20
STORY = {
    LONE_STOPS: ("stop", LONE),
    RACK_STOPS: ("stop", RACK),
    LONE_RETURNS: ("boot", LONE),
    EXPORTERS_STOP: ("stop_exporter", OTHERS | LONE),
    ALL_RETURN - 10: ("start_exporter", OTHERS | LONE),
    ALL_RETURN: ("boot", RACK),
}
ALLOWED, LOOK_EVERY = 360, 10
IMPORTANT_POD = {
    "metadata": {},
    "spec": {
        "priorityClassName": "important-training",
        "containers": [{"name": "job", "image": "job", "resources": {"limits": {"nvidia.com/gpu": GPUS}}}],
    },
}


@dataclass(frozen=True)
class Look:
    hosts: dict[str, dict]  # from /v1/scores
    safe: dict[str, set[str]]  # by scheduler
    given: dict[str, str | None]  # the host to which each then gave an important job

    def having(self, status):
        return {name for name, host in self.hosts.items() if host["status"] == status}

    def on_probation(self):
        return {name for name, host in self.hosts.items() if host["probation_until"]}

    def __str__(self):
        found = {status: self.having(status) for status in ("silent", "down", "unobserved")}
        found |= {"probation": self.on_probation()} | {f"safe in {name}": hosts for name, hosts in self.safe.items()}
        return "; ".join(f"{name} {fold_hostlist(hosts)}" for name, hosts in found.items() if hosts)


@dataclass
class Record:
    looks: dict[float, Look] = field(default_factory=dict)  # by the second at which each was complete
    told: dict[str, str] = field(default_factory=dict)  # what people were shown of the dark rack
    incidents: list[dict] = field(default_factory=list)  # that began in the story, with the outages
    failing_tasks: list[str] = field(default_factory=list)

    def between(self, start, end):
        looks = [look for second, look in self.looks.items() if start <= second <= end]
        assert looks
        return looks

    def delay(self, what, start, end, holds):
        """The seconds from `start` to the first look from which something held until `end`."""
        looks = {second: holds(look) for second, look in self.looks.items() if start <= second <= end}
        last_miss = max((second for second, held in looks.items() if not held), default=start)
        delay = min((second - start for second in looks if second > last_miss), default=float("inf"))
        print(f"{what}: {delay:.0f} s")
        return delay


class Site:
    def __init__(self, folder, stack):
        self.store, self._config = Store.open(folder / "store", create=True), folder / "serve.toml"
        _add_history(self.store)
        (folder / "kubernetes").mkdir()
        self._kubernetes = stack.enter_context(control_plane(folder / "kubernetes"))
        self._kubernetes.kubectl("apply", "-f", ROOT / "pipelines/kubernetes/examples/priority-classes.yaml")
        for host in RACKS:
            self._kubernetes.add_node(host, GPUS)
        self._slurm = stack.enter_context(slurm_cluster())
        url, self.hosts = stack.enter_context(scraped_fleet(folder, RACKS))
        settings = f"""prometheus.url = "{url}"
sync.kubernetes = {{kubeconfig = "{self._kubernetes.admin_config}", after_refresh = true}}
sync.slurm = {{conf = "{self._slurm.conf}", after_refresh = true}}"""
        self._url = f"http://127.0.0.1:{stack.enter_context(serving(self.store.path, folder, settings))}"
        stack.enter_context(self._kubernetes.scheduler(_scheduler_config(self._url)))
        self._environment = os.environ | {"SLURM_CONF": str(self._slurm.conf)}
        stack.enter_context(self._schedule(folder / "schedule.log"))

    def _command(self, *args):
        return [sys.executable, "-m", "hearank", *args, "--store", self.store.path, "--config", self._config]

    @contextmanager
    def _schedule(self, log):
        with daemon(log, *self._command("schedule"), env=self._environment) as process:
            try:
                wait_for(lambda: "run finished" in log.read_text() or "run failed" in log.read_text(), 400)
                assert "run finished" in log.read_text()
                wait_for(lambda: journal.last_run(self.store, "refresh", only_ok=True), 200)
                wait_for(lambda: requests.get(f"{self._url}/readyz", timeout=120).ok, 120)
                yield
            finally:
                process.terminate()  # so that it ends its tasks
                process.wait(90)

    def hearank(self, *args):
        return subprocess.run(self._command(*args), env=self._environment, capture_output=True, text=True, check=True)

    def get(self, route):
        reply = requests.get(self._url + route, timeout=120)
        reply.raise_for_status()
        return reply

    def look(self):
        hosts = {host["host"]: host for host in self.get("/v1/scores").json()["hosts"]}
        labels = {name: node["metadata"]["labels"] for name, node in self._kubernetes.nodes().items()}
        safe = {
            "Kubernetes": {name for name, own in labels.items() if own.get("hearank/tier") == "safe"},
            "Slurm": {name for name, (_, features, _) in self._slurm.nodes().items() if "hearank_safe" in features},
        }
        return Look(hosts, safe, {"Kubernetes": self._kubernetes.place(IMPORTANT_POD), "Slurm": self._safe_job()})

    def _safe_job(self):
        try:
            return self._slurm.nodes_of(self._slurm.submit("--constraint=hearank_safe"))[0]
        except subprocess.CalledProcessError:  # refused, as no node is safe
            return None


def _add_history(store):
    """The hosts that will stop have never failed, and all others have, so both schedulers like those best."""
    hosts = [interval(host, rack=rack) | {"in_service_from": now() - 200 * DAY} for host, rack in RACKS.items()]
    failures = [
        failure(host, 0) | {"start": now() - (20 + 43 * turn + place) * DAY}
        for place, host in enumerate(sorted(OTHERS))
        for turn in range(2 + place % 3)
    ]
    fill(store, hosts, failures)


def _scheduler_config(url):
    config = yaml.safe_load((ROOT / "pipelines/kubernetes/scheduler/kube-scheduler.yaml").read_text())
    (extender,) = config["extenders"]
    del extender["tlsConfig"]
    extender |= {"urlPrefix": f"{url}/kubernetes", "enableHTTPS": False, "httpTimeout": "30s"}  # for a busy machine
    return config


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    record = Record()
    with ExitStack() as stack:
        site = Site(tmp_path_factory.mktemp("site"), stack)
        began, origin = now(), time.monotonic()
        for second in range(0, END + 1, LOOK_EVERY):
            time.sleep(max(0, origin + second - time.monotonic()))
            if second in STORY:
                action, hosts = STORY[second]
                print(f"{time.monotonic() - origin:4.0f} s: {action} {fold_hostlist(hosts)}")
                for host in hosts:
                    getattr(site.hosts[host], action)()
            elif second == RACK_STOPS + ALLOWED + LOOK_EVERY:
                record.told = {"top": site.hearank("top").stdout, "page": words(site.get("/").text)}
                record.told["metrics"] = site.get("/metrics").text
            elif time.monotonic() < origin + second + LOOK_EVERY / 2:  # a busy machine skips looks, to keep time
                look = site.look()
                record.looks[time.monotonic() - origin] = look
                print(f"{time.monotonic() - origin:4.0f} s: {look}; jobs to {look.given}")
        site.hearank("ingest")  # the hourly one reads it all again
        incidents = json.loads(site.hearank("incidents", "--format", "json").stdout)
        record.incidents = [one for one in incidents if one["start"] >= f"{began - DAY:%Y-%m-%d}"]
        record.failing_tasks = [task for task, one in journal.task_statuses(site.store).items() if one.failing]
    return record


def test_at_first_all_are_up_and_important_jobs_go_to_the_hosts_that_will_stop(record):
    first = next(iter(record.looks.values()))
    assert first.having("up") == set(RACKS)
    assert first.safe["Kubernetes"] >= LONE | RACK
    assert first.safe["Slurm"] >= {"gpu01", "gpu02", "gpu08"}
    assert set(first.given.values()) <= LONE | RACK


@pytest.mark.parametrize(
    ("hosts", "stop", "back"),
    [(LONE, LONE_STOPS, LONE_RETURNS), (RACK, RACK_STOPS, EXPORTERS_STOP)],
    ids=["one", "rack"],
)
def test_hosts_that_stop_are_silent_within_five_minutes(record, hosts, stop, back):
    assert record.delay("Silent", stop, back, lambda look: hosts <= look.having("silent")) <= 300 + LOOK_EVERY


@pytest.mark.parametrize("scheduler", ["Kubernetes", "Slurm"])
@pytest.mark.parametrize(("hosts", "stop"), [(LONE, LONE_STOPS), (RACK, RACK_STOPS)], ids=["one", "rack"])
def test_they_leave_the_safe_tier_within_six_minutes_and_get_no_important_job(record, hosts, stop, scheduler):
    """That lasts to the end: through the exporters' restart, and from silence into probation."""

    def is_avoided(look):
        return not hosts & {*look.safe[scheduler], look.given[scheduler]}

    assert record.delay(f"Avoided by {scheduler}", stop, END + LOOK_EVERY, is_avoided) <= ALLOWED


def test_a_rack_is_told_as_a_rack(record):
    assert "rack r2: 8 of 8 silent since" in record.told["top"]
    assert "rack r2 : 8 of 8 silent since" in record.told["page"]  # where its name is a link
    assert 'hearank_trouble_hosts{level="rack",name="r2",planned="false",status="silent"} 8.0' in record.told["metrics"]


@pytest.mark.parametrize(("hosts", "back"), [(LONE, LONE_RETURNS), (RACK, ALL_RETURN)], ids=["one", "rack"])
def test_hosts_that_return_go_on_probation(record, hosts, back):
    def is_back(look):
        return hosts <= look.on_probation() - look.having("silent") - look.having("down")

    assert record.delay("On probation", back, END + LOOK_EVERY, is_back) <= END - ALL_RETURN + LOOK_EVERY


def test_the_record_has_one_outage_and_one_crash_that_lasts_as_long_as_its_silence(record):
    assert {one["host"]: one["outage"][:7] for one in record.incidents if one["outage"]} == dict.fromkeys(
        RACK, "rack r2"
    )
    (incident,) = (one for one in record.incidents if not one["outage"])
    assert ({incident["host"]}, incident["category"]) == (LONE, "crash")
    lasted = (parse_time(incident["end"]) - parse_time(incident["start"])).total_seconds()
    assert lasted == pytest.approx(LONE_RETURNS - LONE_STOPS + SCRAPE_SECONDS, abs=SCRAPE_SECONDS + LOOK_EVERY)


def test_scheduling_goes_on_while_the_exporter_restarts_everywhere(record):
    before = record.between(0, EXPORTERS_STOP)[-1]
    for look in record.between(EXPORTERS_STOP, END):
        assert not OTHERS & (look.having("silent") | look.having("down") | look.on_probation()), str(look)
        for scheduler, safe in before.safe.items():
            assert look.given[scheduler] in look.safe[scheduler]
            # If an hourly survey falls in this time, the crash raises its rack, and other hosts take those places.
            assert {RACKS[host] for host in safe - look.safe[scheduler]} <= {RACKS[host] for host in LONE}
            assert len(look.safe[scheduler]) >= len(safe)
    assert record.between(0, END + LOOK_EVERY)[-1].having("up") == set(RACKS)
    assert not record.failing_tasks
