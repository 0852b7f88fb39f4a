"""What a server holds, and how its series name their hosts, as far as looking at it can tell."""

import re
from collections.abc import Callable, Set
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from hearank.core import EARLIEST, HOUR, Diagnostic, SourceError, Span, format_time
from hearank.settings.prometheus import PrometheusSettings
from hearank.sources.prometheus.checks import (
    RACK,
    check_error_metrics,
    check_exporters,
    check_host_label,
    find_exporters,
    find_generations,
    find_rack_label,
)
from hearank.sources.prometheus.client import Client, Series
from hearank.sources.prometheus.liveness.checks import check_liveness
from hearank.sources.prometheus.naming import HOST_LABELS, NO_MACHINE, SITE_LABELS, Naming
from hearank.sources.prometheus.scope import Scope, ranged
from hearank.sources.prometheus.windows import find_newest, find_oldest

_SERIES_LOOKED_AT = 5000
_MOST_REPAIRED = 0.1  # of the GPUs, within one hour
_CLUSTER = "cluster"
_MAY_NAME_A_HOST = re.compile(r"(?i)\w*(host|node|machine|server)\w*", re.ASCII)
_ADDRESS = r"^[0-9.]+$|:"

Listed = Callable[[list[str]], Set[str]]  # picks out the names that an inventory knows


@dataclass(frozen=True)
class Survey:
    held: Span  # from about its first GPU sample to its last
    exporters: list[str]
    generations: list[str]  # of dcgm-exporter
    host_label: str  # that names most hosts
    needed: dict[str, str | bool]  # the settings without which hosts would be misnamed
    metadata: dict[str, str] | None  # that setting, if a label names racks
    findings: list[Diagnostic]


def survey_server(settings: PrometheusSettings, at: datetime, listed: Listed) -> Survey:
    (server,) = settings.resolve()
    with Client(server) as client:
        reach = max(EARLIEST, at - settings.first_pull)
        if (newest := find_newest(client, (reach, at))) is None:
            raise SourceError(
                f"{server.url} has no GPU metrics before {format_time(at)}. "
                "Check the address, --tenant and --match, and that it scrapes the exporter."
            )
        held = find_oldest(client, (reach, newest)) or newest - HOUR, newest
        scope = Scope(client, (newest - HOUR, newest))
        reporting = " or ".join(ranged("last", name, HOUR) for name in scope.heartbeats)
        series = client.instant(scope.filtered(f"topk({_SERIES_LOOKED_AT}, {reporting})"), newest)
    if not series:
        raise SourceError(f"{server.url} gave GPU metrics, and then none. Check that all its storage is up.")
    host_label, needed = _choose_names(scope, series, listed)
    with Client(server.with_values(**needed)) as client:
        scope = Scope(client, (newest - HOUR, newest))
        exporters = find_exporters(scope, newest)
        findings = [*check_exporters(scope, newest, exporters), check_host_label(scope, newest)]
        findings += [*check_error_metrics(scope, exporters), *check_liveness(scope, newest)]
        metadata = server.metadata | {RACK: label} if (label := find_rack_label(scope, newest)) else None
        titles, generations = [one.title for one in exporters], find_generations(scope, newest)
        return Survey(held, titles, generations, host_label, needed, metadata, findings)


def _choose_names(scope: Scope, series: Series, listed: Listed) -> tuple[str, dict[str, str | bool]]:
    server, labels = scope.server, sorted({label for one in series for label in one["metric"]} - {"__name__"})
    needed: dict[str, str | bool] = {}
    if len({one["metric"].get(_CLUSTER) for one in series} - {None}) > 1:
        needed["cluster_label"] = _CLUSTER

    def named_by(label: str | None) -> pl.DataFrame:
        return Naming(server.with_values(**needed), set(labels), label, scope.exporters).describe(series, ["pod"])

    candidates = [server.host_label] if server.host_label else _candidates(labels)
    merits = {label: _merit(named_by(label), listed) for label in candidates}
    if not (usable := [label for label, merit in merits.items() if merit[0]]):
        raise SourceError(
            f"No label that was tried names the hosts of {server.url}. Give the right one with --host-label. "
            f"The series have: {', '.join(labels)}."
        )
    best = max(usable, key=merits.__getitem__)
    # The default also copes with a fleet whose hosts differ, and with a past that had other labels.
    if not server.host_label and merits[best] > _merit(named_by(None), listed):
        needed["host_label"] = best
    hosts = named_by(best).drop_nulls("host").unique(["host", "cluster"]).get_column("host")
    if hosts.is_duplicated().any():
        needed["qualify_hosts"] = True
    return best, needed


def _candidates(labels: list[str]) -> list[str]:
    """The labels that may name a host, the likeliest first."""
    usual = [label.lower() for label in (*HOST_LABELS[:-1], *SITE_LABELS)]
    known = [label for name in dict.fromkeys(usual) for label in labels if label.lower() == name]
    return [
        *known,
        *(label for label in labels if label not in known and _MAY_NAME_A_HOST.fullmatch(label)),
        "instance",
    ]


def _merit(named: pl.DataFrame, listed: Listed) -> tuple[int, ...]:
    """Greater for the better label. It begins with 0 for one that names no host."""
    host = pl.col("host")
    named = named.drop_nulls("host")
    # A pool's name puts several cards in most slots, and a repair in only a few.
    crowded = (pl.col("gpu").n_unique().over("cluster", "host", "index") > 1) & (pl.col("index") != "")
    is_listed = host.is_in(list(listed(named.get_column("host").unique().to_list())))
    is_machine = ~host.str.contains(NO_MACHINE) & host.ne_missing(pl.col("label.pod"))
    counts = named.select(
        any=(pl.len() > 0).cast(pl.Int64),
        tells_apart=(crowded.sum() <= _MOST_REPAIRED * pl.len()).cast(pl.Int64),
        listed=is_listed.sum(),
        machines=(is_machine & ~host.str.contains(_ADDRESS)).sum(),
        named=pl.len(),
        hosts=host.n_unique(),
    )
    return counts.row(0)
