"""Asking a server for the samples that bear on a few faults, and for the flags that are set at a time."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from hearank.core import HOUR, Span
from hearank.domain.cards import plain_name
from hearank.domain.faults import CHECK_FAILED, REMAP_FAILED, Fault
from hearank.domain.monitoring import CHANGES, SITE_SIGNAL
from hearank.sources.prometheus import timelines
from hearank.sources.prometheus.catalogue import (
    ENERGY_COUNTERS,
    HEALTH_STATUS,
    POWER_DRAW,
    REMAP_FAILURE,
    TEMPERATURES,
    XID_GAUGE,
)
from hearank.sources.prometheus.changes import already_set, read_samples
from hearank.sources.prometheus.client import Client
from hearank.sources.prometheus.exporters import HEALTH_FAIL
from hearank.sources.prometheus.scope import Scope
from hearank.sources.prometheus.site_series import find_set
from hearank.sources.prometheus.vitals import ENERGY, FLAG, GAUGE, POWER, TEMPERATURE, Look, Sample

_ADDRESS = "pci_bus_id"
_FLAGS = {REMAP_FAILED: REMAP_FAILURE, CHECK_FAILED: HEALTH_STATUS}
_KINDS = {TEMPERATURE: TEMPERATURES.scales, POWER: POWER_DRAW.scales, ENERGY: ENERGY_COUNTERS, GAUGE: XID_GAUGE.names}
# Old exporters publish a marker, or 0, for a reading that they lack.
_HIGHEST = {TEMPERATURE: TEMPERATURES.highest, POWER: POWER_DRAW.highest, ENERGY: 2.0**62}
_VALUE = pl.col("value")


@dataclass(frozen=True)
class Samples:
    """Each list is oldest first. Hosts are looked up in lower case, since a server may change theirs."""

    of_host: dict[str, list[Sample]]
    of_gpu: dict[str, list[Sample]]
    addresses: dict[tuple[str, str], str]  # the GPU at each host's PCI address

    def around(self, fault: Fault) -> Look:
        hosts = self.of_host.get(fault.host.lower(), [])
        by_uuid = _is_uuid(fault.gpu) and not fault.is_sites
        own = self.of_gpu.get(fault.gpu, []) if by_uuid else [one for one in hosts if one.gpu == fault.gpu]
        return Look(
            [one._replace(kind=FLAG) if one.kind == fault.signal else one for one in own],
            [one for one in hosts if one.gpu != fault.gpu and one.kind in _KINDS],
        )

    def meant_by(self, error: Fault) -> tuple[list[str], bool]:
        """The GPUs that an error may be about, and whether it names just that one."""
        host = error.host.lower()
        gpus = sorted({one.gpu for one in self.of_host.get(host, []) if one.kind in _KINDS})
        gpu = self.addresses.get((host, error.gpu), error.gpu)
        return ([gpu], True) if gpu in gpus or _is_uuid(gpu) else (gpus, len(gpus) == 1)


def read(client: Client, faults: Sequence[Fault], span: Span) -> Samples:
    """What each fault's GPU showed, and its siblings' temperatures, which tell whether their host was heard."""
    scope = Scope(client, span)
    hosts, beats = {one.host for one in faults}, TEMPERATURE if scope.having(TEMPERATURES.scales) else GAUGE
    found = list(_of_hosts(scope, beats, hosts, span))
    for kind in (*_KINDS, *_FLAGS):
        wanting = [one for one in faults if kind == one.signal or (kind in _KINDS and not one.is_flag)]
        uuids = {one.gpu for one in wanting if _is_uuid(one.gpu)}
        for among in scope.labelled(
            scope.naming.uuid_labels, scope.naming.as_exported(uuids), (span[1] - span[0]) / HOUR
        ):
            found += _samples(scope, kind, among, span)
        if kind != beats:
            found += _of_hosts(scope, kind, {one.host for one in wanting if one.gpu not in uuids}, span)
    for name in client.server.series:
        if any(one.signal == SITE_SIGNAL + name for one in faults):
            found.append(_tidied(find_set(scope, name, span), SITE_SIGNAL + name, pl.col("detail")))
    return _as_samples(found)


def find_flagged(client: Client, time: datetime, series: Collection[str]) -> pl.DataFrame:
    """`CHANGES` for the flags and last codes that are set at a time, in the whole fleet."""
    scope = Scope(client, (time - HOUR, time))
    found = [already_set(scope, one, time) for one in (XID_GAUGE, *_FLAGS.values()) if scope.having(one.names)]
    for name in sorted(series):
        points = find_set(scope, name, (time, time))
        found.append(points.select("host", "gpu", "time", "detail", signal=pl.lit(SITE_SIGNAL + name), dated=False))
    return pl.concat([CHANGES.to_frame(), *found], how="diagonal_relaxed").with_columns(pl.col("xid").fill_null(0))


def _of_hosts(scope: Scope, kind: str, hosts: Collection[str], span: Span) -> Iterator[pl.DataFrame]:
    """Which label names a host is not stored, so each is tried for the hosts that the ones before it did not find."""
    names = {host.lower(): host.rpartition("/")[2] if scope.server.qualify_hosts else host for host in hosts}
    for label in dict.fromkeys(label.lower() for label in scope.naming.naming_labels):
        spellings = [one for one in scope.naming.naming_labels if one.lower() == label]
        for among in scope.labelled(spellings, set(names.values()), 8 * (span[1] - span[0]) / HOUR):
            for samples in _samples(scope, kind, among, span):
                heard = {host.lower() for host in samples["host"].unique()}
                names = {host: name for host, name in names.items() if host not in heard}
                yield samples


def _samples(scope: Scope, kind: str, among: list[str], span: Span) -> Iterator[pl.DataFrame]:
    for metric in scope.having(_FLAGS[kind].names if kind in _FLAGS else _KINDS[kind]):
        samples, name = read_samples(scope, metric, among, span, [_ADDRESS]), pl.lit(metric)
        if samples.is_empty():
            continue
        samples = _placed(scope, metric, samples, among, span)
        if kind in _HIGHEST:
            samples = samples.filter(_VALUE.is_between(0, _HIGHEST[kind], closed="right"))
        else:
            samples = timelines.plausible(_FLAGS.get(kind, XID_GAUGE), samples)
        if kind == CHECK_FAILED:
            samples, name = samples.with_columns(value=(_VALUE >= HEALTH_FAIL).cast(pl.Float64)), timelines.CHECK
        yield _tidied(samples, kind, pl.lit("") if kind == REMAP_FAILED else name)


def _placed(scope: Scope, metric: str, samples: pl.DataFrame, among: list[str], span: Span) -> pl.DataFrame:
    """With their cards' slots and addresses, where a series of its own has those."""
    if not (identity := scope.identity(metric)):
        return samples
    slot, address = scope.exporter_of[metric].slot, f"label.{_ADDRESS}"
    places = scope.samples([identity], among, span, [slot, _ADDRESS]).sort("time")
    places = places.select("time", "host", "gpu", address, index=f"label.{slot}")
    unplaced = samples.drop("index", address).sort("time")
    return unplaced.join_asof(places, on="time", by=["host", "gpu"], check_sortedness=False)


def _tidied(samples: pl.DataFrame, kind: str, name: pl.Expr) -> pl.DataFrame:
    address = pl.col(f"label.{_ADDRESS}") if f"label.{_ADDRESS}" in samples else pl.lit(None, pl.String)
    slot = pl.col("index").cast(pl.Int64, strict=False)
    return samples.drop_nulls("host").select(
        "time", "host", "gpu", slot=slot, kind=pl.lit(kind), name=name, value="value", address=address
    )


def _as_samples(found: list[pl.DataFrame]) -> Samples:
    samples = Samples(defaultdict(list), defaultdict(list), {})
    if not found:
        return samples
    rows = pl.concat(found)
    # MIG slices and jobs repeat a card's readings, though not always to the digit.
    once = rows.sort("time", "value").unique(["time", "host", "gpu", "kind", "name"], keep="last", maintain_order=True)
    for one in map(Sample._make, once.select(Sample._fields).iter_rows()):
        samples.of_host[one.host.lower()].append(one)
        samples.of_gpu[one.gpu].append(one)
    placed = rows.select("host", "address", "gpu").drop_nulls().unique(maintain_order=True)
    for host, address, gpu in placed.with_columns(plain_name(pl.col("address")).alias("address")).iter_rows():
        samples.addresses[host.lower(), address] = gpu
    return samples


def _is_uuid(gpu: str) -> bool:
    return gpu.startswith("GPU-")
