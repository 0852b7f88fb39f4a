"""Made-up dcgm-exporter series, and real servers on loopback that hold them."""

import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import requests

from tests.support.daemons import daemon, wait_for
from tests.support.needs import free_port, program

START = datetime(2025, 3, 3, tzinfo=UTC)  # a Monday
HOUR, DAY = 60, 1440  # in minutes, which is how these series count time
TEMP, XID = "DCGM_FI_DEV_GPU_TEMP", "DCGM_FI_DEV_XID_ERRORS"


def at(minutes):
    return START + timedelta(minutes=minutes)


class Series:
    def __init__(self, start=START):
        self.samples, self.start = {}, start

    def add(self, metric, host, value, start, end, step=1, gpu=0, **labels):
        """Samples from minute `start` up to `end`. A list of values is cycled, and a label of None is left out."""
        labels = {"Hostname": host, "gpu": gpu, "UUID": f"GPU-{host}-{gpu}", "modelName": "NVIDIA H100"} | labels
        text = ",".join(f'{name}="{label}"' for name, label in labels.items() if label is not None)
        values = value if isinstance(value, list) else [value]
        own = self.samples.setdefault(f"{metric}{{{text}}}", {})
        own |= {minute: values[i % len(values)] for i, minute in enumerate(np.arange(start, end, step).tolist())}

    def node(self, metric, value, start, end, step=1, **labels):
        """The same for another exporter's series, which has only these labels."""
        self.add(metric, None, value, start, end, step, None, **{"UUID": None, "modelName": None} | labels)

    def xids(self, host, codes, end, step=1, **labels):
        """The last-code gauge. `codes` maps each minute at which it changes to its code, or to None for no series."""
        for (start, code), stop in zip(codes.items(), [*list(codes)[1:], end], strict=True):
            if code is not None:
                self.add(XID, host, code, start, stop, step, err_code=code, **labels)

    def lines(self, per_second=1):
        origin = int(self.start.timestamp())
        for name, samples in sorted(self.samples.items()):
            yield from (f"{name} {samples[m]} {round(origin + 60 * m) * per_second}\n" for m in sorted(samples))

    def write(self, path):
        path.write_text("".join(self.lines()) + "# EOF\n")
        return path


@contextmanager
def prometheus(folder, openmetrics=None, *flags, config="global: {}"):
    """Backfill a Prometheus from an OpenMetrics file, start it, and yield its address."""
    folder.mkdir(parents=True, exist_ok=True)
    data, address = folder / "data", f"127.0.0.1:{free_port()}"
    if openmetrics:
        backfill = ["tsdb", "create-blocks-from", "openmetrics", "-q", "--max-block-duration=9000h"]
        subprocess.run([program("promtool"), *backfill, openmetrics, data], check=True, capture_output=True)
    (folder / "prometheus.yml").write_text(config)
    options = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={data}", *flags]
    command = [program("prometheus"), *options, "--storage.tsdb.retention.time=20y", f"--web.listen-address={address}"]
    with daemon(folder / "server.log", *command):
        wait_for(lambda: requests.get(f"http://{address}/-/ready", timeout=5).ok, ignoring=requests.RequestException)
        yield f"http://{address}"


def module_server(make_series):
    """A fixture that gives the address of a Prometheus holding these series, for all of a module's tests."""

    @pytest.fixture(scope="module")
    def address(tmp_path_factory):
        folder = tmp_path_factory.mktemp("prometheus")
        with prometheus(folder, make_series().write(folder / "series.om")) as url:
            yield url

    return address


@contextmanager
def victoria_metrics(folder, series):
    address = f"127.0.0.1:{free_port()}"
    url = f"http://{address}"
    options = [f"-storageDataPath={folder}/data", "-retentionPeriod=20y", f"-httpListenAddr={address}"]

    def holds_all():
        requests.get(f"{url}/internal/force_flush", timeout=30)
        query = {"query": 'sum(count_over_time({__name__!=""}[90d]))', "time": at(60 * DAY).timestamp(), "nocache": 1}
        found = requests.get(f"{url}/api/v1/query", query, timeout=30).json()["data"]["result"]
        return found and float(found[0]["value"][1]) == len(lines)

    with daemon(folder / "server.log", program("victoria-metrics"), *options):
        wait_for(lambda: requests.get(f"{url}/health", timeout=5).ok, ignoring=requests.RequestException)
        lines = [line for line in series.lines(1000) if " NaN " not in line]  # which it would drop
        requests.post(f"{url}/api/v1/import/prometheus", "".join(lines), timeout=60).raise_for_status()
        wait_for(holds_all)
        yield url
