"""What the impact commands read: the fleet's own rates, and a job's own record."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hearank.advice import reliability, sparing, tor
from hearank.advice.ettr import EttrEstimate, estimate_ettr
from hearank.advice.outlook import recovery_of
from hearank.advice.reliability import HostRate
from hearank.core import DAY, InputError, StoreError, now
from hearank.history.loading import load_history
from hearank.impact import Cluster, Recovery, Strategy, from_phases
from hearank.settings import Settings
from hearank.settings.impact import JobProfile
from hearank.store import Store, current

if TYPE_CHECKING:  # the table readers are slow to import, and `place` needs none
    from hearank.sources.inputs import Input
    from hearank.sources.tables import TableOptions


@dataclass(frozen=True)
class RateSource:
    """Where failure and repair rates come from. The store is opened only for one that is not stated."""

    store: Path
    as_of: datetime | None
    failures_per_1000_node_days: float | None = None
    gpus_per_host: int | None = None
    rates: str | None = None  # "risks" or "measured"

    def host_rate(self, settings: Settings, pool: str | None = None, hosts: Sequence[str] | None = None) -> HostRate:
        if self.gpus_per_host:
            settings = settings.with_values(fleet={"gpus_per_host": self.gpus_per_host})
        if self.failures_per_1000_node_days is not None:
            return reliability.stated_rate(self.failures_per_1000_node_days, settings)
        try:
            store = Store.open(self.store)
        except StoreError as error:
            raise StoreError(f"{error} Or state the rate with --failures-per-1000-node-days.") from error
        if self.rates == "measured":
            return reliability.measured_rate(load_history(store, settings, self.as_of or now()), settings, pool)
        return reliability.predicted_rate(current.newest_list(store, self.as_of), settings, pool, hosts)

    def mean_repair(self, settings: Settings) -> float:
        return mean_repair(Store.open(self.store), settings, self.as_of)

    def recovery(self, settings: Settings, job: JobProfile) -> Recovery:
        return recovery_of(job, self.mean_repair(settings) if job.wait_for_repair else 0)


def mean_repair(store: Store, settings: Settings, as_of: datetime | None = None) -> float:
    """In seconds."""
    return reliability.measure_fleet(load_history(store, settings, as_of or now()), settings).mean_repair()


def ettr_of(
    settings: Settings, job: JobProfile, source: RateSource, size: int | Sequence[str], **question: Any
) -> tuple[EttrEstimate, HostRate]:
    """`size` is a number of GPUs, or the job's hosts. The `question` is that of `estimate_ettr`."""
    if not size:
        raise InputError("--hosts names no host.")
    if isinstance(size, Sequence):
        rate = source.host_rate(settings, hosts=size)
        gpus = rate.available_gpus or round(len(size) * rate.gpus_per_host)
    else:
        rate, gpus = source.host_rate(settings, job.pool), size
    return estimate_ettr(rate, gpus, source.recovery(settings, job), settings.impact, **question), rate


def read_cluster(
    file: Path, settings: Settings, source: RateSource, *, measured_mttr: bool
) -> tuple[Cluster, list[Strategy], HostRate | None]:
    """A sparing file's cluster and strategies, and the rate that replaced its tray MTBF, if one was chosen."""
    (cluster, strategies), rate = sparing.read_sparing(file), None
    if source.rates or source.failures_per_1000_node_days is not None:
        rate = source.host_rate(settings)
        cluster = sparing.cluster_at_rate(cluster, rate)
    if measured_mttr:
        cluster = replace(cluster, mttr=source.mean_repair(settings))
    return cluster, strategies, rate


def measure_phases(file: "Input", options: "TableOptions") -> tor.TimeAccount:
    from hearank.sources.tables.job_records import read_phases

    return tor.TimeAccount(from_phases(read_phases(file, options)))


def measure_series(
    record: "Input | str",
    counts_steps: bool,
    full_speed: float | None,
    options: "TableOptions",
    settings: Settings,
    url: str | None,
    start: datetime | None,
    end: datetime | None,
) -> tor.TimeAccount:
    """The `record` is a file or a query, and `full_speed` a step's time or the ideal throughput."""
    from hearank.sources.tables.job_records import query_series, read_series

    if not isinstance(record, str):
        series = read_series(record, "step" if counts_steps else "throughput", options)
    else:
        end = end or now()
        series = query_series(settings.prometheus, url, record, start or end - DAY, end)
    return tor.of_steps(series, full_speed) if counts_steps else tor.of_throughput(series, full_speed)
