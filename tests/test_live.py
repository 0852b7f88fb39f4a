"""An Xid goes through a real Prometheus, `schedule` and `serve` to an extender's score and to a real Slurm."""

import json
import sys

import pytest
import requests

from hearank.core import DAY, now
from hearank.store import current, journal, monitoring
from tests.support.daemons import daemon, wait_for
from tests.support.fleets import failure, fill, interval
from tests.support.gateway import gateway
from tests.support.prometheus import TEMP, XID, prometheus
from tests.support.serving import serving
from tests.support.slurm import NODES, slurm_cluster

SAFEST = NODES[-1]


def add_history(store):
    """Each node has failed once more than the next, and the last never."""
    failures = [
        failure(node, 0) | {"start": now() - (20 + 9 * turn + place) * DAY}
        for place, node in enumerate(NODES[:-1])
        for turn in range(len(NODES) - 1 - place)
    ]
    fill(store, [interval(node) | {"in_service_from": now() - 100 * DAY} for node in NODES], failures)


@pytest.mark.parametrize("period", ["1s", pytest.param("1h", marks=pytest.mark.long)], ids=["in turn", "prompted"])
@pytest.mark.real_clock
def test_an_xid_on_the_safest_host_reaches_both_schedulers_with_the_next_refresh(store, hearank, tmp_path, period):
    add_history(store)
    lines = [f'{TEMP}{{Hostname="{node}",gpu="0",UUID="GPU-{node}"}} 50\n' for node in NODES]

    def export(exchange):
        exchange.reply(200, "".join(lines).encode(), Content_Type="text/plain; version=0.0.4")

    with gateway(respond=export) as exporter:
        targets = [{"targets": [exporter.url.removeprefix("http://")]}]
        scraping = {"scrape_configs": [{"job_name": "dcgm", "scrape_interval": "500ms", "static_configs": targets}]}
        with prometheus(tmp_path / "prometheus", config=json.dumps(scraping)) as url, slurm_cluster() as slurm:
            (tmp_path / "token").write_text("secret")
            config = f"""training.ranker = "prior"
report.after_run = false
prometheus.url = "{url}"
schedule = {{nightly_at = "{now() + DAY / 2:%H:%M}", refresh_every = "{period}"}}
serve = {{reload_every = "100ms", token_file = "token"}}
sync.slurm = {{conf = "{slurm.conf}", after_refresh = true}}"""

            def scraped(metric):
                return requests.get(f"{url}/api/v1/query", {"query": metric}, timeout=60).json()["data"]["result"]

            def post(route, body):
                headers = {"Authorization": "Bearer secret"}
                return requests.post(f"http://127.0.0.1:{port}{route}", json=body, headers=headers, timeout=60).json()

            def score():
                scores = post("/kubernetes/prioritize", {"Pod": {"spec": {"priority": 1000}}, "NodeNames": NODES})
                return scores[-1]["Score"]

            def is_safe():
                return "hearank_safe" in slurm.nodes()[SAFEST][1]

            with serving(store.path, tmp_path, config) as port:
                wait_for(lambda: scraped(f"{TEMP} offset 2s"))
                hearank("run", "--config", tmp_path / "serve.toml")
                options = "--store", store.path, "--config", tmp_path / "serve.toml"
                with daemon(
                    log := tmp_path / "schedule.log", sys.executable, "-m", "hearank", "schedule", *options
                ) as run:
                    wait_for(lambda: current.read(store) and "ingest finished" in log.read_text())
                    read = monitoring.read_spans(store)
                    wait_for(lambda: score() > 5)
                    assert is_safe()

                    lines.append(f'{XID}{{Hostname="{SAFEST}",gpu="0",UUID="GPU-{SAFEST}",err_code="79"}} 79\n')
                    wait_for(lambda: scraped(f"{XID} offset 1s"))
                    arrived = now()
                    if period == "1h":
                        assert post("/v1/alerts", {"status": "firing"}) == {"prompted": True}
                    first = wait_for(lambda: (risks := current.read(store)).as_of >= arrived and risks)
                    assert first.hosts.filter(host=SAFEST)["incidents"].item() == 1
                    wait_for(lambda: score() < 5 and not is_safe())
                    assert monitoring.read_spans(store) == read
                    run.terminate()
                    assert run.wait(90) == 0
    assert not any(status.failing for status in journal.task_statuses(store).values()), log.read_text()
    assert "refresh finished" in log.read_text()
