"""What a server can tell of its hosts' liveness, and what would let it tell more."""

from collections.abc import Iterator
from datetime import datetime

from hearank.core import HOUR, Diagnostic, Subject, count_of, format_duration, some_of
from hearank.sources.prometheus.liveness.catalogue import BOOT_TIME, CONDITIONS, CORDONS, TAINTS
from hearank.sources.prometheus.liveness.pulse import MINUTE
from hearank.sources.prometheus.liveness.roster import (
    KUBE_LABELS,
    Roster,
    exporter_labels,
    grouping,
    machines,
    read_roster,
    reporting,
)
from hearank.sources.prometheus.liveness.timelines import patience
from hearank.sources.prometheus.scope import Scope, ranged

_MARKS = {CONDITIONS: "node conditions", CORDONS: "cordons", TAINTS: "taints"}


def check_liveness(scope: Scope, at: datetime) -> Iterator[Diagnostic]:
    if not (hosts := set(reporting(scope, (at - HOUR, at))["host"])):
        return
    roster, url, subject = read_roster(scope, (at - HOUR, at)), scope.server.url, Subject("source", scope.server.key)
    found = f"A host is silent once {url} has had nothing of it for {format_duration(patience(roster.slot))}."
    if roster.slot > MINUTE:
        yield Diagnostic("liveness.slow-scrape", "info", subject, found, "Scrape the GPU exporter every minute.")
    else:
        yield Diagnostic("liveness.ok", "ok", subject, found)

    def coverage(what: str, covered: set[str], remedy: str) -> Diagnostic:
        message = f"{url} has {what} for {len(covered):,} of {count_of(len(hosts), 'GPU host')}"
        if lacking := sorted(hosts - covered):
            return Diagnostic(
                "liveness.hosts-unmatched",
                "warning",
                subject,
                f"{message}, and none for {some_of(lacking, 3)}.",
                remedy,
            )
        return Diagnostic("liveness.ok", "ok", subject, f"{message}.")

    if (booted := _covered(scope, roster, BOOT_TIME, at)) is None:
        message = f"{url} has no {BOOT_TIME}, so a crash cannot be told from an exporter that stopped."
        yield Diagnostic("liveness.no-boot-times", "info", subject, message, "Scrape node-exporter on each GPU host.")
    else:
        yield coverage(
            "boot times", booted, "Scrape node-exporter there, with a `node` label that has the host's name."
        )

    marked = {what: own for metric, what in _MARKS.items() if (own := _covered(scope, roster, metric, at)) is not None}
    if marked:
        remedy = "If those are Kubernetes nodes, give the GPU exporter's series a `node` label with the node's name."
        yield coverage(some_of(list(marked), len(marked)), set().union(*marked.values()), remedy)
    if lacking := [_MARKS[metric] for metric in (CONDITIONS, CORDONS) if _MARKS[metric] not in marked]:
        message = f"{url} has no {' or '.join(lacking)}, which tell a planned reboot or a node's verdict on Kubernetes."
        yield Diagnostic(
            "liveness.no-node-states", "info", subject, message, "There, scrape kube-state-metrics' nodes."
        )


def _covered(scope: Scope, roster: Roster, metric: str, at: datetime) -> set[str] | None:
    """The GPU hosts that have a metric. None if no machine has."""
    labels, most = (exporter_labels(scope), None) if metric == BOOT_TIME else (list(KUBE_LABELS), 1)
    query = f"count by {grouping(scope, labels)} ({ranged('count', metric, HOUR)})"
    if not (series := scope.having_beside([metric]) and scope.client.instant(scope.beside(query), at)):
        return None
    return {host for cluster, names in machines(scope, series, labels) if (host := roster.host(cluster, names[:most]))}
