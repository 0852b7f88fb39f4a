"""Busy made-up hosts that a live Prometheus scrapes. Each has a stand-in dcgm-exporter and a real node-exporter."""

import json
import os
import random
import time
from contextlib import ExitStack, contextmanager

from tests.support.daemons import daemon
from tests.support.gateway import gateway
from tests.support.needs import free_port, program
from tests.support.prometheus import TEMP, XID, prometheus

SCRAPE_SECONDS, GPUS = 30, 2
_PAST_SECONDS = 3 * 3600
# The least and the most of each. The count that stands above 0 is old, and comes again with each new exporter.
_READINGS = {
    TEMP: (62, 74),
    "DCGM_FI_DEV_GPU_UTIL": (92, 100),
    "DCGM_FI_DEV_POWER_USAGE": (560, 690),
    "DCGM_FI_DEV_SM_CLOCK": (1935, 1980),
    "DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS": (1, 1),
    "DCGM_FI_DEV_ROW_REMAP_FAILURE": (0, 0),
    XID: (0, 0),
}
THROTTLED = {TEMP: (86, 89), "DCGM_FI_DEV_POWER_USAGE": (330, 400), "DCGM_FI_DEV_SM_CLOCK": (1050, 1200)}
IDLE = {
    TEMP: (30, 36),
    "DCGM_FI_DEV_GPU_UTIL": (0, 0),
    "DCGM_FI_DEV_POWER_USAGE": (65, 75),
    "DCGM_FI_DEV_SM_CLOCK": (345, 345),
}


class Host:
    def __init__(self, name, address, folder):
        self.name, self.address, self._folder = name, address, folder / name
        self.booted, self.is_exporting = int(time.time()) - 30 * 86400, False
        self._pods, self._running, self._random = 0, ExitStack(), random.Random(name)
        self.cards = {}  # by index, the readings of each that differ from a busy, sound card's
        self._folder.mkdir()

    def start(self):
        (self._folder / "stat").write_text(f"cpu 0 0 0 0 0 0 0 0 0 0\nbtime {self.booted}\n")
        options = "--collector.disable-defaults", "--collector.stat", "--web.disable-exporter-metrics"
        own = f"--path.procfs={self._folder}", f"--web.listen-address={self.address}"
        command = program("prometheus-node-exporter"), *options, *own
        self._running.enter_context(daemon(self._folder / "log", *command, env=os.environ | {"GOMAXPROCS": "1"}))
        self.start_exporter()

    def stop(self):
        self.stop_exporter()
        self._running.close()

    def boot(self):
        self.booted = int(time.time())
        self.start()

    def start_exporter(self):
        """As on Kubernetes it is a new pod, so all of its series are new."""
        self._pods, self.is_exporting = self._pods + 1, True

    def stop_exporter(self):
        self.is_exporting = False

    def gpu_samples(self):
        own = f'Hostname="{self.name}",modelName="NVIDIA H100",pod="dcgm-exporter-{self.name}-{self._pods}"'
        for metric, ends in _READINGS.items():
            for gpu in range(GPUS):
                value = self._random.randint(*self.cards.get(gpu, {}).get(metric, ends))
                yield metric, f'{own},gpu="{gpu}",UUID="GPU-{self.name}-{gpu}"', value


@contextmanager
def scraped_fleet(folder, names):
    """Yield the server's address, and the hosts by name. It already holds their last three hours."""
    # Each has a loopback address to itself, so that no other program takes its port while it is stopped.
    port = free_port()
    hosts = {name: Host(name, f"127.0.7.{number}:{port}", folder) for number, name in enumerate(names, 1)}

    def export(exchange):
        if (host := hosts[exchange.path.removeprefix("/")]).is_exporting:  # or else the connection is dropped
            text = "".join(f"{metric}{{{labels}}} {value}\n" for metric, labels, value in host.gpu_samples())
            exchange.reply(200, text.encode(), Content_Type="text/plain; version=0.0.4")

    with ExitStack() as stack:
        exporters = stack.enter_context(gateway(respond=export)).url.removeprefix("http://")
        for host in hosts.values():
            stack.callback(host.stop)
            host.start()
        targets = {
            "dcgm": [_target(exporters, instance=f"{name}:9400", __metrics_path__=f"/{name}") for name in hosts],
            "node": [_target(host.address, instance=f"{name}:9100") for name, host in hosts.items()],
        }
        config = {
            "global": {"scrape_interval": f"{SCRAPE_SECONDS}s"},
            "scrape_configs": [{"job_name": job, "static_configs": own} for job, own in targets.items()],
        }
        (past := folder / "past.om").write_text("".join(_past(hosts.values())) + "# EOF\n")
        yield stack.enter_context(prometheus(folder / "prometheus", past, config=json.dumps(config))), hosts


def _target(address, **labels):
    return {"targets": [address], "labels": labels}


def _past(hosts):
    end = int(time.time())
    for at in range(end - _PAST_SECONDS, end + 1, SCRAPE_SECONDS):
        for host in hosts:
            dcgm, node = f'job="dcgm",instance="{host.name}:9400"', f'job="node",instance="{host.name}:9100"'
            yield from (f"{metric}{{{dcgm},{labels}}} {value} {at}\n" for metric, labels, value in host.gpu_samples())
            yield from (f"up{{{target}}} 1 {at}\n" for target in (dcgm, node))
            yield f"node_boot_time_seconds{{{node}}} {host.booted} {at}\n"
