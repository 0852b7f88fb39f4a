"""One server's view of one span of time: which metrics and labels it has, and queries that name hosts and GPUs."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, timedelta

import polars as pl

from hearank.core import HOUR, Span
from hearank.sources.connection import TooLargeError
from hearank.sources.prometheus.catalogue import HEARTBEATS, KNOWN_NAMES, XID_GAUGE
from hearank.sources.prometheus.client import Client, Series, label_frame, point_frame

HOST_LABELS = ("Hostname", "hostname", "node", "kubernetes_node", "instance")
UUID_LABELS = ("UUID", "uuid", "gpu_uuid")
# Stands in a query for the matchers of `match` and of the shard.
FILTER = "{$filter}"

# Each of these halves a fleet by one digit of its host names, counted from the end.
_HALVINGS = [
    f".*[{digits}](?:[^0-9]*[0-9]){{{place}}}[^0-9]*"
    for pair in (("02468", "01234"), ("0156", "27"))
    for place in range(6)
    for digits in pair
]
_HOURS_A_BATCH = 1000  # of one GPU's raw samples
_NAMES_A_BATCH = 100  # which keeps an address under the 8 KiB that proxies allow


def ranged(function: str, metric: str, length: timedelta, before: timedelta = timedelta(0)) -> str:
    """A function of the samples up to, but not at, the query's time.

    Prometheus 2 includes both ends of a range and others only the later one. The odd millisecond makes them agree.
    """
    offset = round(before.total_seconds() * 1000) + 1
    return f"{function}_over_time({metric}{FILTER}[{length.total_seconds():.0f}s] offset {offset}ms)"


class Scope:
    def __init__(self, client: Client, span: Span, halvings: int = 0) -> None:
        """`halvings` splits each query that has several rows for every host, to bound the size of one answer."""
        self.client, self.server, self.halvings = client, client.server, halvings
        self.metrics = set(client.metric_names(span)).intersection(KNOWN_NAMES)
        self.labels = set(client.label_names(span)) if self.metrics else set()
        chosen = self.server.host_label
        spellings = HOST_LABELS[:2] if chosen in HOST_LABELS[:2] else [chosen] if chosen else HOST_LABELS
        self.host_labels = list(spellings)
        self.heartbeats = self.having([*HEARTBEATS, *XID_GAUGE.names] if self.having(HEARTBEATS) else KNOWN_NAMES)

    def having(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name in self.metrics]

    def by_host(self, *more: str) -> str:
        cluster = [self.server.cluster_label] if self.server.cluster_label else []
        return f"({','.join(dict.fromkeys([*self.host_labels, *cluster, *more]))})"

    def by_gpu(self, *more: str) -> str:
        """Grouping that leaves out the labels of pods, jobs, MIG slices and replicas."""
        return self.by_host(*UUID_LABELS, "gpu", *more)

    def at(self, query: str, time: datetime, labels: Sequence[str] = (), *, halvings: int = 0) -> pl.DataFrame:
        return self._sharded(lambda text: self.client.instant(text, time), query, labels, halvings)

    def hourly(self, query: str, span: Span, labels: Sequence[str] = (), *, halvings: int = 0) -> pl.DataFrame:
        """The query's value at the end of each hour of the span."""
        return self._sharded(
            lambda text: self.client.steps(text, span[0] + HOUR, span[1], HOUR), query, labels, halvings
        )

    def samples(self, metrics: Iterable[str], among: str, span: Span, labels: Sequence[str] = ()) -> pl.DataFrame:
        """The raw samples of the series that the matcher `among` selects."""
        selectors = [self.filtered(metric + FILTER, [among]) for metric in metrics]
        return self.frame([one for selector in selectors for one in self.client.samples(selector, *span)], labels)

    def matchers(self, found: pl.DataFrame, hours: float, *, whole_hosts: bool = False) -> Iterator[str]:
        """Matchers that between them select the GPUs or hosts in `found`, few enough in each for `hours` of samples."""
        size = max(1, min(_NAMES_A_BATCH, int(_HOURS_A_BATCH / hours / (8 if whole_hosts else 1))))
        for label in [*([] if whole_hosts else UUID_LABELS), *self.host_labels]:
            column = pl.col(f"label.{label}")
            usable = (column if label in UUID_LABELS else _host_name(label)).is_not_null()
            values = found.filter(usable).select(column.unique().sort()).to_series().to_list()
            found = found.filter(~usable)
            for at in range(0, len(values), size):
                yield _matcher(label, "=~", "|".join(map(_literal, values[at : at + size])))

    def frame(self, series: Series, labels: Sequence[str] = ()) -> pl.DataFrame:
        """Points with `host`, `cluster`, `gpu` and `index`, and each label that was read as `label.NAME`."""
        cluster_label = self.server.cluster_label
        names = list(dict.fromkeys([*self.host_labels, *UUID_LABELS, "gpu", *filter(None, [cluster_label]), *labels]))
        named = label_frame(series, names)
        host = pl.coalesce(map(_host_name, self.host_labels))
        cluster = pl.lit(self.server.cluster or "")
        if cluster_label:
            cluster = pl.coalesce(f"label.{cluster_label}", cluster)
        if self.server.qualify_hosts:
            host = pl.when(cluster != "").then(pl.concat_str(cluster, pl.lit("/"), host)).otherwise(host)
        index = pl.col("label.gpu").fill_null("")
        gpu = pl.coalesce(*(f"label.{label}" for label in UUID_LABELS), index)
        named = named.with_columns(host=host, cluster=cluster, gpu=gpu, index=index)
        return point_frame(series).join(named, on="series", maintain_order="left").drop("series")

    def _sharded(self, ask: Callable[[str], Series], query: str, labels: Sequence[str], halvings: int) -> pl.DataFrame:
        """Ask for all hosts at once, or for halves of halves of them until the server's limits allow it."""
        present = [label for label in self.host_labels if label in self.labels][:2]
        # With both spellings of the host label in use, the series that lack one must be halved by the other.
        if present != list(HOST_LABELS[:2]):
            present = present[:1]
        splits = [(label, pattern) for pattern in _HALVINGS for label in present]

        def read(shard: list[str]) -> pl.DataFrame:
            last = len(shard) == len(splits)
            if last or len(shard) >= halvings:
                try:
                    return self.frame(ask(self.filtered(query, shard)), labels)
                except TooLargeError:
                    if last:
                        raise
            label, pattern = splits[len(shard)]
            return pl.concat(read([*shard, _matcher(label, operator, pattern)]) for operator in ("=~", "!~"))

        return read([])

    def filtered(self, query: str, matchers: Sequence[str] = ()) -> str:
        always = [_matcher(label, "=", value) for label, value in self.server.match.items()]
        return query.replace(FILTER, "{" + ",".join([*always, *matchers]) + "}")


def _host_name(label: str) -> pl.Expr:
    name = pl.col(f"label.{label}")
    if label == "instance":
        return name.str.replace(r":[0-9]+$", "")
    # An exporter that reads a separate DCGM process calls every host this.
    return pl.when(~name.str.contains(r"^(localhost|127\.0\.0\.1)(:[0-9]+)?$")).then(name)


def _matcher(label: str, operator: str, value: str) -> str:
    return f"{label}{operator}{json.dumps(value, ensure_ascii=False)}"


def _literal(text: str) -> str:
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)
