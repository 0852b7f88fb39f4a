"""The files that a simulated fleet would leave: tables, dcgm-exporter series and kernel logs."""

import uuid
from collections.abc import Iterator, Mapping
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

from hearank.core import InputError, atomic_path, write_atomically
from hearank.domain.records import METADATA_PREFIX
from hearank.simulation.fleet import GPUS
from hearank.simulation.paperwork import Paperwork

MAX_SAMPLES = 30_000_000
SCRAPE_INTERVAL = timedelta(minutes=5)
_TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"
_XID = "DCGM_FI_DEV_XID_ERRORS"
# The mean and deviation of each reading. They are noise: nothing in them foretells a failure.
_READINGS = {"DCGM_FI_DEV_GPU_TEMP": (62, 5), "DCGM_FI_DEV_POWER_USAGE": (380, 40)}


def write_tables(tables: Mapping[str, pl.DataFrame], directory: Path) -> None:
    for name, table in tables.items():
        write_atomically(directory / name, table.write_csv(datetime_format=_TIME_FORMAT))


def write_kernel_log(papers: Paperwork, path: Path) -> None:
    """Every Xid of the fleet, as a central rsyslog would file them."""
    xids = papers.xids.select(pl.col("host").replace(papers.addresses), "start", "gpu", "xid")
    lines = (
        f"{start.isoformat(timespec='microseconds')} {host} kernel: NVRM: Xid (PCI:0000:{_bus(int(gpu))}:00): "
        f"{xid}, pid=4410, name=train, simulated\n"
        for host, start, gpu, xid in xids.iter_rows()
    )
    write_atomically(path, "".join(lines))


def write_series(papers: Paperwork, path: Path, days: int) -> None:
    """The last `days` as OpenMetrics, for `promtool tsdb create-blocks-from openmetrics`."""
    fleet = papers.fleet
    first = max(fleet.start, fleet.end - timedelta(days=days))
    times = np.arange(int(first.timestamp()), int(fleet.end.timestamp()), SCRAPE_INTERVAL.seconds)
    if (samples := len(times) * len(fleet.hosts) * GPUS * (len(_READINGS) + 1)) > MAX_SAMPLES:
        raise InputError(
            f"That is {samples:,} samples, over the limit of {MAX_SAMPLES:,}. Lower --hosts or --series-days."
        )
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        for lines in _series(papers, pl.DataFrame({"time": times})):
            lines.write_csv(file, include_header=False, quote_style="never")
        file.write(b"# EOF\n")


def _series(papers: Paperwork, scrapes: pl.DataFrame) -> Iterator[pl.DataFrame]:
    fleet, random, time = papers.fleet, np.random.default_rng(0), pl.col("time")
    events = papers.xids.partition_by("host", as_dict=True)
    for interval in fleet.service_intervals.iter_rows(named=True):
        host, since, until = interval["host"], interval["in_service_from"], interval["in_service_until"] or fleet.end
        served = scrapes.filter(time.is_between(since.timestamp(), until.timestamp(), "left"))
        own = events.get((host,), fleet.events.clear()).filter(pl.col("start") >= since)
        named = f'instance="{papers.addresses[host]}:9400"' if papers.addresses else f'Hostname="{host}"'
        for gpu in range(GPUS if served.height else 0):
            labels = (
                f'gpu="{gpu}",UUID="GPU-{uuid.uuid5(uuid.NAMESPACE_OID, f"{host} {since} {gpu}")}",'
                f'pci_bus_id="00000000:{_bus(gpu).upper()}:00.0",modelName="{interval[METADATA_PREFIX + "gpu_model"]}",'
                f"{named}"
            )
            values = {
                name: pl.Series(random.normal(*shape, served.height).round()) for name, shape in _READINGS.items()
            }
            for name, series in {**values, _XID: _last_code(served, own, gpu)}.items():
                yield served.select(pl.concat_str(pl.lit(f"{name}{{{labels}}}"), series, time, separator=" "))


def _last_code(scrapes: pl.DataFrame, events: pl.DataFrame, gpu: int) -> pl.Series:
    """The gauge holds a GPU's last Xid until the host is back from a repair, which restarts the exporter."""
    raised = events.filter(gpu=str(gpu)).select("xid", time=pl.col("start").dt.epoch("s"))
    cleared = events.select(xid=pl.lit(0, pl.Int64), time=pl.col("end").dt.epoch("s")).drop_nulls()
    return scrapes.join_asof(pl.concat([raised, cleared]).sort("time"), on="time")["xid"].fill_null(0)


def _bus(gpu: int) -> str:
    return f"{0x18 + 0x10 * gpu:02x}"
