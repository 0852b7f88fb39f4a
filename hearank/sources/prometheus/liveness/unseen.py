"""Hosts that died before all that a server retains. No list can have them, but their scrapes still fail."""

from collections.abc import Iterator

from hearank.core import HOUR, Diagnostic, Span, Subject, count_of, format_time, some_of
from hearank.sources.prometheus.client import Series
from hearank.sources.prometheus.liveness.catalogue import CONDITIONS
from hearank.sources.prometheus.liveness.pulse import MINUTE
from hearank.sources.prometheus.liveness.roster import KUBE_LABELS, exporter_labels, grouping, machines
from hearank.sources.prometheus.scope import FILTER, Scope, ranged


def check_unseen(scope: Scope, retained: Span) -> Iterator[Diagnostic]:
    at, labels = retained[1], exporter_labels(scope)
    down = f"max by {grouping(scope, [*labels, 'job'])} ({ranged('max', 'up', 20 * MINUTE)}) == 0"
    if not (scope.heartbeats and (failing := scope.client.instant(scope.beside(down), at))):
        return
    exporters = " or ".join(f"count by (job,instance) ({ranged('count', name, HOUR)})" for name in scope.heartbeats)
    kinds = set(_kinds(scope.client.instant(scope.filtered(exporters), at)))
    failing = [one for one, kind in zip(failing, _kinds(failing), strict=True) if kind in kinds]
    if not (
        failing and (targets := _unseen(scope, [names for _, names in machines(scope, failing, labels)], retained))
    ):
        return
    message = (
        f"{scope.server.url} fails to scrape {count_of(len(targets), 'GPU exporter')} ({some_of(targets, 5)}), "
        f"with no GPU metrics since its record begins at {format_time(retained[0])}. Lists may lack those hosts."
    )
    query = f'count by {grouping(scope, KUBE_LABELS)} ({CONDITIONS}{{condition="Ready",status!="true"}}{FILTER} == 1)'
    if series := scope.having_beside([CONDITIONS]) and scope.client.instant(scope.beside(query), at):
        nodes = _unseen(scope, [names[:1] for _, names in machines(scope, series, KUBE_LABELS)], retained)
        message += f" These nodes are NotReady, and have none either: {some_of(nodes, 5)}." if nodes else ""
    remedy = "Mend each, or stop scraping it. A host that a hosts table names is listed, and kept from important jobs."
    yield Diagnostic("liveness.never-heard", "warning", Subject("source", scope.server.key), message, remedy)


def _kinds(series: Series) -> list[tuple[str, str]]:
    """Of targets. One `job` label may be on all kinds of exporters, so the port counts too."""
    return [(one["metric"].get("job", ""), one["metric"].get("instance", "").rpartition(":")[2]) for one in series]


def _unseen(scope: Scope, named: list[list[str]], span: Span) -> list[str]:
    """The first name of each machine that no GPU's series has any name of."""
    labels, seen = exporter_labels(scope), set[str]()
    counts = (
        f"count by {grouping(scope, labels)} ({ranged('last', one, span[1] - span[0])})" for one in scope.heartbeats
    )
    query = " or ".join(counts)
    for among in scope.labelled(labels, {name for names in named for name in names}, (span[1] - span[0]) / HOUR):
        for matcher in among:
            series = scope.client.instant(scope.filtered(query, [matcher]), span[1])
            seen.update(value for one in series for value in one["metric"].values())
    return sorted({names[0] for names in named if names and seen.isdisjoint(names)})
