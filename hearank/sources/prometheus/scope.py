"""One server's view of one span of time: which metrics and labels it has, and queries that name hosts and GPUs."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

import polars as pl

from hearank.core import HOUR, Span
from hearank.sources.connection import TooLargeError
from hearank.sources.prometheus.catalogue import HEARTBEATS, XID_GAUGE
from hearank.sources.prometheus.client import Client, Series, point_frame
from hearank.sources.prometheus.exporters import (
    DCGM,
    INFINIBAND,
    NVIDIA_SMI,
    Exporter,
    Row,
    Signal,
    exporters_among,
    is_known,
)
from hearank.sources.prometheus.liveness.catalogue import NODE_METRICS
from hearank.sources.prometheus.naming import Naming, usual_uuid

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
_SLOWEST = timedelta(minutes=20)  # of scrape intervals
_TARGET = "label.instance"
_NAMES_A_BATCH = 100  # which keeps an address under the 8 KiB that proxies allow
# Labels that tell one exporter from another. A `match` on these is meant for the GPUs' alone.
_OF_AN_EXPORTER = {"job", "instance", "namespace", "service", "endpoint", "container", "pod", "app", "component"}


def ranged(function: str, metric: str, length: timedelta, before: timedelta = timedelta(0)) -> str:
    """A function of the samples up to, but not at, the query's time.

    Prometheus 2 includes both ends of a range and others only the later one. The odd millisecond makes them agree.
    """
    offset = round(before.total_seconds() * 1000) + 1
    return f"{function}_over_time({metric}{FILTER}[{length.total_seconds():.0f}s] offset {offset}ms)"


class Names(NamedTuple):
    """What a server's index holds."""

    metrics: list[str]  # only those of the table of exporters
    labels: list[str]
    beside: tuple[str, ...] = ()  # of node-exporter and kube-state-metrics

    @classmethod
    def of(cls, client: Client, span: Span) -> "Names":
        names = sorted(client.metric_names(span))
        metrics = list(filter(is_known, names)) if exporters_among(names) else []
        beside = {name.lower() for name in names}.intersection([*NODE_METRICS, *INFINIBAND.values()])
        return cls(metrics, client.label_names(span) if metrics else [], tuple(sorted(beside)))


class Scope:
    def __init__(self, client: Client, span: Span, halvings: int = 0, names: Names | None = None) -> None:
        """`halvings` splits each query that has several rows for every host, to bound the size of one answer."""
        self.client, self.server, self.halvings = client, client.server, halvings
        self._span = span
        self.names = names or Names.of(client, span)
        self.exporters = exporters_among(self.names.metrics)
        spellings = defaultdict(list)
        for name in self.names.metrics:
            spellings[name.lower()].append(name)
        self._rows = [
            (exporter, row, replace(row, name=spelt))
            for exporter in self.exporters
            for row in exporter.rows
            for spelt in spellings.get(row.name.lower(), ())
        ]
        # Each metric's selector as the server spells it, and as the table does.
        self.metrics = {spelt.selector: row.selector for _, row, spelt in self._rows}
        self.exporter_of = {spelt.selector: exporter for exporter, _, spelt in self._rows}
        self._by_selector = {spelt.selector: spelt for _, _, spelt in self._rows}
        self._changes_case = any(spelt != known for spelt, known in self.metrics.items())
        self.labels = set(self.names.labels)
        self.naming = Naming(self.server, self.labels, self.server.host_label, self.exporters)
        self.host_labels, self.by_host, self.by_gpu = self.naming.host_labels, self.naming.by_host, self.naming.by_gpu
        self.by_card = self.by_gpu(*self.naming.model_labels)
        self.by_model = f"({','.join(self.naming.model_labels)})"
        # Matchers for one card of each host, or for all where an exporter's series have no slot.
        zero = '="0"' if self.exporters == [DCGM] else '=~"0|"'
        self.first_cards = [label + zero for label in self.naming.slot_labels]
        self.heartbeats = [name for exporter in self.exporters for name in self._heartbeats(exporter)]

    def _heartbeats(self, exporter: Exporter) -> list[str]:
        def own(names: Iterable[str]) -> list[str]:
            return [name for name in self.having(names) if self.exporter_of[name] is exporter]

        of_cards = dict.fromkeys(row.selector for _, row, _ in self._rows if not row.check)
        return own([*HEARTBEATS, *XID_GAUGE.names] if own(HEARTBEATS) else of_cards)

    def having(self, names: Iterable[str]) -> list[str]:
        """Those of the table's selectors that the server has, as it spells them."""
        return [spelt for name in names for spelt, known in self.metrics.items() if known == name]

    def lacking(self, names: Iterable[str]) -> list[str]:
        """Those of the table's selectors that the server has not, though it has their exporter."""
        possible = {row.selector for exporter in self.exporters for row in exporter.rows}
        return [name for name in names if name in possible and not self.having([name])]

    def rows(self, signal: Signal) -> list[Row]:
        """The table's rows for a signal that the server has, as it spells them."""
        return [spelt for _, row, spelt in self._rows if row.signal is signal]

    def row(self, metric: str) -> Row:
        return self._by_selector[metric]

    def identity(self, metric: str) -> str | None:
        """The metric that has the slot and model of a metric's cards, if their own series lack those."""
        alike = (row.name for row in self.rows(Signal.IDENTITY))
        return next((name for name in alike if self.exporter_of[name] is self.exporter_of[metric]), None)

    def identified(self, metric: str, query: str, more: Sequence[str] = (), within: timedelta = _SLOWEST) -> str:
        """A query of a metric, with each card's slot, model and `more` labels even if its exporter keeps them apart.

        Cards that have not been identified `within` that time are then left out.
        """
        if not (identity := self.identity(metric)):
            return query
        exporter, cards = self.exporter_of[metric], ranged("last", identity, within)
        for own, usual in ((exporter.slot, DCGM.slot), (exporter.model, DCGM.model)):
            cards = f'label_replace({cards}, "{usual}", "$1", "{own}", "(.*)")'
        key = self.by_host(*self.naming.uuid_labels)
        taken = dict.fromkeys(label for label in (DCGM.slot, DCGM.model, *more) if label not in key[1:-1].split(","))
        # A card has two such series for a while after its driver changes.
        return f"(({query}) * on {key} group_left({','.join(taken)}) topk by {key} (1, {cards}))"

    def having_beside(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name in self.names.beside]

    def at(self, query: str, time: datetime, labels: Sequence[str] = (), *, halvings: int = 0) -> pl.DataFrame:
        return self._sharded(lambda text: self.client.instant(text, time), query, labels, halvings)

    def hourly(self, query: str, span: Span, labels: Sequence[str] = (), *, halvings: int = 0) -> pl.DataFrame:
        """The query's value at the end of each hour of the span."""
        return self.steps(query, (span[0] + HOUR, span[1]), HOUR, labels, halvings=halvings)

    def steps(
        self, query: str, span: Span, step: timedelta, labels: Sequence[str] = (), *, halvings: int = 0
    ) -> pl.DataFrame:
        return self._sharded(lambda text: self.client.steps(text, *span, step), query, labels, halvings)

    def samples(self, metrics: Iterable[str], among: list[str], span: Span, labels: Sequence[str] = ()) -> pl.DataFrame:
        """The raw samples of the series that any of the matchers `among` selects."""
        selectors = [self.filtered(metric + FILTER, [matcher]) for metric in metrics for matcher in among]
        return self.frame([one for selector in selectors for one in self.client.samples(selector, *span)], labels)

    def matchers(self, found: pl.DataFrame, hours: float, *, whole_hosts: bool = False) -> Iterator[list[str]]:
        """Select the GPUs or hosts in `found`, few enough at a time for `hours` of samples: a matcher a spelling."""
        size = max(1, min(_NAMES_A_BATCH, int(_HOURS_A_BATCH / hours / (8 if whole_hosts else 1))))
        uuids = {label: pl.col(f"label.{label}") for label in self.naming.uuid_labels if not whole_hosts}
        # Ignoring case makes a server try every value of the label, so that is asked only of one that changes case.
        respelt = self._changes_case or any(
            found.select((~usual_uuid(uuid).str.ends_with(uuid)).any()).item() for uuid in uuids.values()
        )
        selects = {label: uuid.is_not_null() for label, uuid in uuids.items()}
        selects |= {label: pl.col("named_by").eq_missing(label) for label in self.naming.naming_labels}
        found = found.with_columns(named_by=self.naming.named_by(found))
        for label, usable in selects.items():
            values = found.filter(usable).get_column(f"label.{label}").unique().sort().to_list()
            found = found.filter(~usable)
            spellings = [other for other in selects if other.lower() == label.lower()] if respelt else [label]
            for at in range(0, len(values), size):
                pattern = "(?i)" * respelt + "|".join(map(_literal, values[at : at + size]))
                yield [_matcher(spelt, "=~", pattern) for spelt in spellings]

    def labelled(self, labels: Sequence[str], names: Iterable[str], hours: float) -> Iterator[list[str]]:
        """The same for names that come from the store: a matcher for each of the labels that may hold them."""
        size, values = max(1, min(_NAMES_A_BATCH, int(_HOURS_A_BATCH / hours))), sorted(names)
        # VictoriaMetrics's index omits names with capitals.
        present = [label for label in labels if label in self.labels or not label.islower()]
        for at in range(0, len(values) if present else 0, size):
            pattern = "(?i)" * self._changes_case + "|".join(map(_literal, values[at : at + size]))
            yield [_matcher(one, "=~", f"({pattern})(:[0-9]+)?" if one == "instance" else pattern) for one in present]

    def frame(self, series: Series, labels: Sequence[str] = (), naming: Naming | None = None) -> pl.DataFrame:
        """Points with `host`, `cluster`, `gpu` and `index`, and each label that was read as `label.NAME`."""
        named = naming.describe(series, labels) if naming else self._describe(series, labels)
        return point_frame(series).join(named, on="series", maintain_order="left").drop("series")

    def whole_series(self, metric: str, among: list[str], span: Span) -> pl.DataFrame | None:
        """Like `samples`, with a number that tells each `series` from any other. None if there are none."""
        selectors = [self.filtered(metric + FILTER, [matcher]) for matcher in among]
        if not (series := [one for selector in selectors for one in self.client.samples(selector, *span)]):
            return None
        numbers = pl.Series([hash(frozenset(one["metric"].items())) for one in series], dtype=pl.Int64)
        points = point_frame(series).join(self._describe(series, ()), on="series")
        return points.with_columns(series=numbers.gather(points["series"]))

    def _describe(self, series: Series, labels: Sequence[str]) -> pl.DataFrame:
        named = self.naming.describe(series, labels)
        if not (NVIDIA_SMI in self.exporters and _TARGET in named and named[_TARGET].count() and self._twins.height):
            return named
        named = named.join(self._twins, on=["cluster", _TARGET], how="left", maintain_order="left")
        return named.with_columns(host=pl.coalesce("known_as", "host")).drop("known_as")

    @cached_property
    def _twins(self) -> pl.DataFrame:
        """For each target of nvidia_gpu_exporter whose cards dcgm-exporter reports too, the latter's host."""
        start, end = self._span
        beats = [(self.exporter_of[name], ranged("last", name, end - start + HOUR)) for name in self.heartbeats]
        named, others = (next((query for own, query in beats if own is one), "") for one in (DCGM, NVIDIA_SMI))
        series = []
        if named and others:
            named = f'label_replace({named}, "uuid", "$1", "UUID", "GPU-(.*)")'
            others = f'topk by (uuid) (1, label_replace({others}, "twin", "$1", "instance", "(.*)"))'
            query = f"count by {self.by_host('twin')} ({named} * on (uuid) group_left(twin) {others})"
            series = self.client.instant(self.filtered(query), end)
        twins = self.naming.describe(series, ["twin"]).sort("host")
        twins = twins.select("cluster", pl.col("label.twin").alias(_TARGET), known_as="host")
        return twins.drop_nulls().unique(["cluster", _TARGET], keep="first")

    def _sharded(self, ask: Callable[[str], Series], query: str, labels: Sequence[str], halvings: int) -> pl.DataFrame:
        """Ask for all hosts at once, or for halves of halves of them until the server's limits allow it."""
        present = [label for label in self.host_labels if label in self.labels]
        # With several spellings of the host label in use, the series that lack one must be halved by another.
        present = [label for label in present if label.lower() == present[0].lower()]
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
        match = self.server.match
        if self._changes_case:
            match = {(self.naming.indexed(label) or [label])[0]: value for label, value in match.items()}
        always = [_matcher(label, "=", value) for label, value in match.items()]
        return _filled(query, [*always, *matchers])

    def beside(self, query: str, matchers: Sequence[str] = ()) -> str:
        """The same for other exporters' series, which need not have a label of `match`."""
        shared = {label: value for label, value in self.server.match.items() if label.lower() not in _OF_AN_EXPORTER}
        always = [_matcher(label, "=~", _literal(value) + "|") for label, value in shared.items()]
        return _filled(query, [*always, *matchers])


def _filled(query: str, matchers: Sequence[str]) -> str:
    """A selector may bring matchers of its own."""
    plain, added = "{" + ",".join(matchers) + "}", "".join(f",{one}" for one in matchers) + "}"
    return added.join(part.replace(FILTER, plain) for part in query.split("}" + FILTER))


def _matcher(label: str, operator: str, value: str) -> str:
    return f"{label}{operator}{json.dumps(value, ensure_ascii=False)}"


def _literal(text: str) -> str:
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)
