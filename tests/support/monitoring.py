"""The real server, a real Prometheus and a real Alertmanager on loopback, with the shipped rules and routing."""

import json
import subprocess
import threading
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http.server import ThreadingHTTPServer

import httpx2
import yaml

from tests.support.daemons import daemon
from tests.support.gateway import Exchange
from tests.support.needs import ROOT, free_port, program
from tests.support.prometheus import XID, prometheus
from tests.support.serving import serving

SHIPPED = ROOT / "pipelines/monitoring"
RULES = yaml.safe_load((SHIPPED / "alerts.yaml").read_text())["groups"][0]["rules"]
ALERTS = {rule["alert"] for rule in RULES}
_SITE_RULE = {"alert": "GpuXidError", "expr": f"{XID} > 0"}
_TOKEN = "secret"


def promtool(*args, stdin=None):
    done = subprocess.run([program("promtool"), *args], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Site(ThreadingHTTPServer):
    """Stands for a site's GPU exporter, which shows `xid`, and for its pager, its tickets and its chat."""

    class Handler(Exchange):
        def do_GET(self):
            self.reply(200, self.server.exported().encode(), Content_Type="text/plain; version=0.0.4")

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.server.chat += body.get("attachments", [])
            for alert in body.get("alerts", []):
                self.server.paged[alert["labels"]["alertname"]] = self.server.each[alert["fingerprint"]] = alert
            if self.path == "/alert":
                self.server.tickets += body["alerts"]
            self.reply(200, b"ok")

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.xid, self.more = 0, ""
        self.paged, self.each, self.tickets, self.chat = {}, {}, [], []

    def exported(self):
        return f"{XID} {self.xid}\n{self.more}"

    def firing(self):
        return {one["labels"]["alertname"] for one in self.each.copy().values() if one["status"] == "firing"}


@dataclass
class Monitoring:
    site: Site
    addresses: dict[str, str]
    client: httpx2.Client
    stop_hearank: Callable[[], None]

    def ask(self, server, path, **params):
        return self.client.get(f"http://{self.addresses[server]}{path}", params=params).raise_for_status()


@contextmanager
def monitoring(store_path, folder):
    port = free_port()
    with alerting(folder, [port]) as (site, addresses), ExitStack() as stack, ExitStack() as server:
        settings = 'serve.reload_every = "100ms"\nserve.token_file = "hearank-token"'
        server.enter_context(serving(store_path, folder, settings, port))
        client = httpx2.Client(headers={"Authorization": f"Bearer {_TOKEN}"}, trust_env=False, timeout=60)
        yield Monitoring(site, addresses, stack.enter_context(client), server.close)


@contextmanager
def alerting(folder, ports):
    """All but hearank, whose replicas are scraped at `ports`. Of the shipped files, only addresses and waits change."""
    (folder / "hearank-token").write_text(f"{_TOKEN}\n")
    with ExitStack() as stack:
        site = stack.enter_context(Site())
        threading.Thread(target=site.serve_forever, args=[0.02], daemon=True).start()
        stack.callback(site.shutdown)
        replicas = [f"127.0.0.1:{port}" for port in ports]
        addresses = {"hearank": replicas[0], "site": f"127.0.0.1:{site.server_port}"}
        addresses["alertmanager"] = stack.enter_context(_alertmanager(folder, addresses))
        addresses["prometheus"] = stack.enter_context(_prometheus(folder, addresses, replicas)).removeprefix("http://")
        yield site, addresses


def _prometheus(folder, addresses, replicas):
    def at(name):
        return {"static_configs": [{"targets": [addresses[name]]}]}

    rules = [rule | {"for": "0s"} for rule in (*RULES, _SITE_RULE)]
    (folder / "rules.json").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    config = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "100ms"},
        "rule_files": ["rules.json"],
        "alerting": {"alertmanagers": [at("alertmanager")]},
        "scrape_configs": [
            {
                "job_name": "hearank",
                "authorization": {"credentials": _TOKEN},
                "static_configs": [{"targets": replicas}],
            },
            {"job_name": "dcgm"} | at("site"),
        ],
    }
    waits = "--rules.alert.resend-delay=1s", "--scrape.discovery-reload-interval=100ms"
    return prometheus(folder, None, *waits, config=json.dumps(config))


@contextmanager
def _alertmanager(folder, addresses):
    shipped = (SHIPPED / "alertmanager.yaml").read_text().replace("group_interval: 30s", "group_interval: 100ms")
    shipped = shipped.replace("/etc/alertmanager", str(folder))
    config = yaml.safe_load(
        shipped.replace("127.0.0.1:8080", addresses["hearank"]).replace("127.0.0.1:9097", addresses["site"])
    )
    config["route"] |= {"group_wait": "0s", "group_interval": "100ms"}
    (folder / "chat-webhook").write_text(f"http://{addresses['site']}/chat\n")
    (people,) = (one for one in config["receivers"] if one["name"] == "people")
    people["webhook_configs"] = [{"url": f"http://{addresses['site']}"}]
    address, path = f"127.0.0.1:{free_port()}", folder / "alertmanager.yaml"
    path.write_text(json.dumps(config))
    options = f"--config.file={path}", f"--storage.path={folder}/alerts", f"--web.listen-address={address}"
    with daemon(folder / "alertmanager.log", program("prometheus-alertmanager"), *options, "--cluster.listen-address="):
        yield address
