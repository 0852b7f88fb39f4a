"""Which GPU hosts a server has, and what node-exporter and kube-state-metrics call them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta

import msgspec
import polars as pl

from hearank.core import Span
from hearank.domain.spelling import plain_name, without_domain
from hearank.sources.prometheus.client import Series
from hearank.sources.prometheus.exporters import INFINIBAND
from hearank.sources.prometheus.liveness.catalogue import BOOT_TIME, NODE_INFO, NODE_MARKS, UNAME
from hearank.sources.prometheus.liveness.pulse import MINUTE
from hearank.sources.prometheus.liveness.timelines import SLOWEST, in_slots
from hearank.sources.prometheus.naming import HOST_LABELS, NO_MACHINE, SITE_LABELS, Naming, host_by
from hearank.sources.prometheus.scope import Scope, ranged

# Prometheus renames kube-state-metrics' own label where the target has a `node` too.
KUBE_LABELS = ("exported_node", "node")
_SHORT = "~"  # begins a name whose domain was left off
_PORT = re.compile(r":[0-9]+$")
_NO_MACHINE = re.compile(NO_MACHINE.replace("(?i)", ""), re.IGNORECASE)

Named = tuple[str, list[str]]  # a cluster if a label gave one, and a machine's names, the most telling first


class Roster(msgspec.Struct):
    heartbeats: list[str]  # the fewest metrics that cover every host
    labels: list[str]  # that name them
    slot: timedelta = MINUTE  # the scrape interval, rounded up to minutes
    # For each name and cluster, the GPU host. It is empty if several have that name.
    hosts: dict[str, dict[str, str]] = {}
    clusters: list[str] = []  # that have a GPU host, in lower case

    def host(self, cluster: str, names: Iterable[str]) -> str | None:
        for name in map(plain_name, names):
            for spelling in (name, bare := _PORT.sub("", name), without_domain(bare) or _SHORT + bare):
                known = self.hosts.get(spelling, {})
                only = next(iter(known.values())) if len(known) == 1 and not cluster else None
                if host := known.get(cluster, known.get("", only)):
                    return host
        return None

    def names(self, hosts: set[str]) -> list[str]:
        return [name for name, known in self.hosts.items() if name[0] != _SHORT and hosts.intersection(known.values())]

    def cluster(self, host: str, name: str) -> str:
        return next((cluster for cluster, own in self.hosts.get(plain_name(name), {}).items() if own == host), "")

    def add(self, host: str, cluster: str, names: Iterable[str]) -> None:
        for name in names:
            short = without_domain(_PORT.sub("", plain := plain_name(name)))
            # It is looked up plainly, and asked for as it is spelt.
            for spelling in (plain, name, _SHORT + short if short else name):
                known = self.hosts.setdefault(spelling, {})
                known[cluster] = host if known.get(cluster, host) == host else ""

    def add_gpu_hosts(self, scope: Scope, gpus: pl.DataFrame) -> None:
        """Under every name that their GPUs' series give them."""
        others = pl.concat_list(map(host_by, scope.naming.naming_labels)).list.drop_nulls()
        for host, cluster, names in gpus.select("host", _labelled_cluster(scope), others).iter_rows():
            self.add(host, cluster, {own_name(scope, host), *(name for name in names if not _NO_MACHINE.search(name))})

    def add_machines(self, machines: Sequence[Named]) -> None:
        """Learn the other names of those that are GPU hosts, but for names that machines share."""
        uses = Counter((cluster, name) for cluster, names in machines for name in set(names))
        for host, cluster, names in [(self.host(*machine), *machine) for machine in machines]:
            if host:
                self.add(host, cluster, (n for n in names if uses[cluster, n] == 1 and not self.host(cluster, [n])))


def read_roster(scope: Scope, span: Span, silent: Iterable[str] = (), *, for_pods: bool = False) -> Roster:
    """`silent` are GPU hosts too, whether or not the span has any sample of them."""
    gpus = reporting(scope, span)
    used = set(gpus["metric"])
    roster = Roster(
        [name for name in scope.heartbeats if name in used], naming_labels(scope, gpus), _slot(scope, gpus, span)
    )
    roster.clusters = gpus["cluster"].str.to_lowercase().unique().sort().to_list()
    if not (gpus.height and (for_pods or scope.having_beside([BOOT_TIME, *NODE_MARKS, *INFINIBAND.values()]))):
        return roster
    roster.add_gpu_hosts(scope, gpus)
    for host in set(silent).difference(gpus["host"]):
        name = own_name(scope, host)
        if not roster.host(cluster := host.removesuffix(name).removesuffix("/").lower(), [name]):
            roster.add(host, cluster, [name])
    exporters, nodes = node_exporters(scope, span), _kube_nodes(scope, span)
    for machines in (exporters, nodes, exporters):  # either may be what links the other to a GPU host
        roster.add_machines(machines)
    return roster


def reporting(scope: Scope, span: Span) -> pl.DataFrame:
    """For each host that has samples in a span, one `gpu`, a `metric` of it, and the number of its samples."""
    length, by, found = span[1] - span[0], scope.by_host(), []
    for name in scope.heartbeats:
        query = f"topk by {by} (1, max by {scope.by_gpu()} ({ranged('count', name, length)}))"
        earlier = scope.heartbeats[: scope.heartbeats.index(name)]
        query += "".join(f" unless on {by} {ranged('count', other, length)}" for other in earlier)
        found.append(scope.at(query, span[1]).with_columns(metric=pl.lit(name)))
    return pl.concat(found or [scope.frame([]).with_columns(metric=pl.lit(""))]).drop_nulls("host")


def naming_labels(scope: Scope, found: pl.DataFrame) -> list[str]:
    """The labels that gave these hosts their names."""
    return scope.naming.spelt(scope.naming.named_by(found).drop_nulls().unique().sort())


def own_name(scope: Scope, host: str) -> str:
    """Without its cluster."""
    return host.rpartition("/")[2] if scope.server.qualify_hosts else host


def exporter_labels(scope: Scope) -> list[str]:
    """Those that may name a machine in node-exporter's series. An address comes last, since it may be reused."""
    labels = dict.fromkeys([*scope.host_labels, *HOST_LABELS, *SITE_LABELS])
    return [*(label for label in labels if label.lower() != "instance"), "instance"]


def node_exporters(scope: Scope, span: Span, among: Sequence[str] = ()) -> list[Named]:
    labels, length = exporter_labels(scope), span[1] - span[0]
    by = grouping(scope, labels)
    queries = [f"count by {by} ({ranged('count', name, length)})" for name in scope.having_beside([UNAME, BOOT_TIME])]
    query = scope.beside(f" or on {grouping(scope, ['instance'])} ".join(queries), among)
    return list(machines(scope, scope.client.instant(query, span[1]), labels)) if queries else []


def _kube_nodes(scope: Scope, span: Span) -> list[Named]:
    found: list[Named] = []
    for name in scope.having_beside([NODE_INFO]):
        query = (
            f"count by {grouping(scope, [*KUBE_LABELS, 'internal_ip'])} ({ranged('count', name, span[1] - span[0])})"
        )
        series = scope.client.instant(scope.beside(query), span[1])
        pairs = zip(machines(scope, series, KUBE_LABELS), machines(scope, series, ["internal_ip"]), strict=True)
        found += [(cluster, [*names[:1], *address]) for (cluster, names), (_, address) in pairs]
    return found


def grouping(scope: Scope, labels: Iterable[str]) -> str:
    return f"({','.join(scope.naming.spelt([*labels, *filter(None, [scope.server.cluster_label])]))})"


def machines(scope: Scope, series: Series, labels: Sequence[str]) -> Iterator[Named]:
    """One for each series."""
    named = Naming(scope.server, scope.labels, scope.server.host_label).describe(series, labels)
    names = pl.concat_list(f"label.{label}" for label in labels).list.drop_nulls()
    return named.select(_labelled_cluster(scope), names).iter_rows()


def _labelled_cluster(scope: Scope) -> pl.Expr:
    label = scope.server.cluster_label
    return (pl.col(f"label.{label}").str.to_lowercase().fill_null("") if label else pl.lit("")).alias("cluster")


def _slot(scope: Scope, gpus: pl.DataFrame, span: Span) -> timedelta:
    """From the host that has most samples. Few may mean only that the record is young, so then they are looked at."""
    best = gpus.sort("value", "host").tail(1)
    if best.is_empty() or best["value"].item() >= (span[1] - span[0]) // MINUTE - 1:
        return MINUTE
    if (samples := scope.whole_series(best["metric"].item(), next(scope.matchers(best, 1), []), span)) is None:
        return MINUTE
    pace = samples.sort("time").select(pl.col("time").diff().over("series").quantile(0.1)).item() or MINUTE
    return min(SLOWEST, in_slots(pace, MINUTE))
