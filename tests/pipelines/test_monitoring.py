"""The metrics, alert rules and dashboard, against a real Prometheus."""

import json
import subprocess
from datetime import timedelta

import httpx2
import pytest
import yaml

from hearank.core.times import now
from hearank.jobs.sync import after_run
from hearank.settings import Settings
from hearank.store import journal
from hearank.store.lists import list_path, save_list
from tests.support.daemons import daemon, wait_for
from tests.support.lists import make_list
from tests.support.needs import ROOT, free_port, program
from tests.support.serving import serving

SHIPPED = ROOT / "pipelines/monitoring"
ODD_NAME = 'odd "name\\\n'
RISKS = make_list({"a": 0.1, ODD_NAME: 0.5}, down=["c"], quality={"auc": 0.8, "hit@5%": 0.4}, data_until=now())
RULES = yaml.safe_load((SHIPPED / "alerts.yaml").read_text())["groups"][0]["rules"]


def promtool(*args, stdin=None):
    done = subprocess.run([program("promtool"), *args], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_textfile_passes_promtool(store, tmp_path):
    path = tmp_path / "hearank.prom"
    after_run(store, Settings.model_validate({"sync": {"textfile": path}}), RISKS, now())
    promtool("check", "metrics", stdin=path.read_text())
    assert 'hearank_host_failure_probability{host="a"} 0.1' in path.read_text()
    assert 'hearank_last_success_timestamp_seconds{task="run"}' in path.read_text()
    assert path.stat().st_mode & 0o777 == 0o644


@pytest.fixture
def scraped(store, tmp_path):
    """The server's metrics, and a function that queries a Prometheus which scrapes them."""
    save_list(store, RISKS)
    journal.record_run(store, journal.Run("run", now(), now(), ok=True))
    address = f"127.0.0.1:{free_port()}"

    def query(expression):
        return client.get("/api/v1/query", params={"query": expression}).raise_for_status().json()["data"]["result"]

    with (
        serving(store.path, tmp_path, 'serve.reload_every = "100ms"') as port,
        httpx2.Client(base_url=f"http://{address}", trust_env=False, timeout=60) as client,
    ):
        scrape = {
            "job_name": "hearank",
            "scrape_interval": "1s",
            "static_configs": [{"targets": [f"127.0.0.1:{port}"]}],
        }
        config = {"rule_files": [str(SHIPPED / "alerts.yaml")], "scrape_configs": [scrape]}
        (tmp_path / "prometheus.yml").write_text(json.dumps(config))
        options = "--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"
        with daemon(tmp_path / "prometheus.log", program("prometheus"), *options, cwd=tmp_path):
            wait_for(lambda: query("hearank_list_loaded"), ignoring=httpx2.HTTPError)
            yield client.get(f"http://127.0.0.1:{port}/metrics").text, query


def test_prometheus_scrapes_and_the_dashboard_and_alerts_work(scraped, store):
    text, query = scraped
    promtool("check", "metrics", stdin=text)
    promtool("check", "rules", SHIPPED / "alerts.yaml")
    assert query("topk(1, hearank_host_failure_probability)")[0]["metric"]["host"] == ODD_NAME
    panels = json.loads((SHIPPED / "dashboard.json").read_text())["panels"]
    for expression in ["hearank_list_age_seconds", *(target["expr"] for one in panels for target in one["targets"])]:
        wait_for(lambda expression=expression: query(expression))

    def firing():
        return {rule["alert"] for rule in RULES if query(rule["expr"])}

    wait_for(lambda: not firing())
    bad = make_list({"a": 0.1}, expires=now(), quality={"auc": 0.5}, check="held")
    bad.hosts[0, "unobserved_since"] = now()
    save_list(store, bad)
    list_path(store, now() + timedelta(minutes=1)).write_text("damaged")
    for ok in (True, False):
        journal.record_run(store, journal.Run("rank", now(), now(), ok=ok))
    journal.record_run(store, journal.Run("refresh", now() - timedelta(hours=1), now() - timedelta(hours=1), ok=True))
    with store.writing() as connection:
        connection.execute("UPDATE runs SET finished = 0 WHERE job = 'run'")
    wait_for(lambda: firing() == {rule["alert"] for rule in RULES} - {"HearankListMissing"})
