"""Whether a server has what ingest needs, and how to mend the exporter if not."""

from collections.abc import Iterator
from datetime import datetime, timedelta

import polars as pl

from hearank.core import DAY, EARLIEST, HOUR, Finding, count_of, format_duration, format_time
from hearank.domain.monitoring import CONTAINER_ID, POD_NAME
from hearank.settings.prometheus import ServerSettings
from hearank.sources.prometheus.catalogue import CRITERIA, ERROR_METRICS, XID_COUNTS, XID_GAUGE, Kind
from hearank.sources.prometheus.client import Client
from hearank.sources.prometheus.scope import Scope, ranged
from hearank.sources.prometheus.site_series import find_points
from hearank.sources.prometheus.windows import find_oldest


def check_server(
    server: ServerSettings, at: datetime, watermark: datetime | None, reach: timedelta
) -> Iterator[Finding]:
    """Raises `SourceError` if the server stops answering. `reach` is how far back to look for its oldest metrics."""
    with Client(server) as client:
        client.instant("vector(1)", at)
        yield Finding("connection", "ok", f"{server.url} answers queries.")
        oldest = find_oldest(client, (max(EARLIEST, at - reach), at))
        if oldest is None:
            message = f"{server.url} has no dcgm-exporter metrics. Check the tenant, and that it scrapes the exporter."
            yield Finding("metrics", "error", message)
            return
        scope = Scope(client, (at - DAY, at))
        yield check_host_label(scope, at)
        yield check_error_metrics(scope if scope.metrics else Scope(client, (oldest, at)))
        yield _retention(server, oldest, watermark, at)
        yield from (_site_series(scope, name, at) for name in server.series)


def check_host_label(scope: Scope, at: datetime) -> Finding:
    url = scope.server.url
    reporting = [ranged("last", name, HOUR) for name in scope.heartbeats]
    query = " or ".join(f"count by {scope.by_host()} ({series})" for series in reporting)
    hosts = scope.at(query, at).get_column("host").unique().sort() if reporting else pl.Series([], dtype=pl.String)
    if hosts.is_empty():
        message = f"No GPU reported to {url} in the hour before {format_time(at)}. Check its targets, and `match`."
        return Finding("host label", "warning", message)
    pods = hosts.filter(hosts.str.contains(f"{POD_NAME}|{CONTAINER_ID}"))
    if not hosts.has_nulls() and pods.is_empty():
        return Finding("host label", "ok", f"{url} has {count_of(hosts.len(), 'host')}, such as {hosts[0]}.")
    examples = scope.client.instant(scope.filtered(" or ".join(f"topk(1, {series})" for series in reporting)), at)
    labels = ", ".join(sorted({label for one in examples for label in one["metric"]} - {"__name__"}))
    remedy = f"Set `host_label` to the label that names the node. The series have: {labels}."
    if hosts.has_nulls():
        message = f"GPU series on {url} have no {' or '.join(scope.host_labels)} label. {remedy}"
        return Finding("host label", "error" if hosts.len() == 1 else "warning", message)
    return Finding(
        "host label", "warning", f"Hosts on {url} are named like pods or containers, such as {pods[0]}. {remedy}"
    )


def check_error_metrics(scope: Scope) -> Finding:
    counts_xids = any(scope.having(metric.names) for metric in XID_COUNTS)
    # New exporters publish the gauge only after an Xid, and old ones refuse a file that names the total.
    optional = [XID_GAUGE, *CRITERIA, *(XID_COUNTS if counts_xids else XID_COUNTS[1:])]
    missing = [metric for metric in ERROR_METRICS if metric not in optional and not scope.having(metric.names)]
    renamed = scope.having(["DCGM_FI_DEV_GPU_TEMP_CELSIUS"])
    off = [metric.names[-1 if renamed else 0] for metric in CRITERIA if not scope.having(metric.names)]
    wish = f" `hearank actions` would also use, from GPUs that have them: {', '.join(off)}." if off else ""
    if not missing:
        return Finding(
            "error metrics", "ok", f"{scope.server.url} has every error metric that the ranking needs.{wish}"
        )
    lines = []
    for metric in missing:
        kind = "gauge" if metric.kind in (Kind.WINDOWED, Kind.STATUS) or "failure" in metric.signal else "counter"
        lines.append(f"{metric.names[-1 if renamed else 0]}, {kind}, {metric.about}.")
    repeats = "" if counts_xids else " A repeat of a GPU's last Xid is invisible until then."
    message = (
        f"The exporters behind {scope.server.url} have {count_of(len(missing), 'error metric')} switched off. "
        f"Add these lines to their counters file.{repeats}{wish}"
    )
    return Finding("error metrics", "warning", message, tuple(lines))


def _site_series(scope: Scope, name: str, at: datetime) -> Finding:
    hosts = find_points(scope, name, scope.server.series[name].query, (at, at)).get_column("host").unique().sort()
    if hosts.is_empty():
        message = f"The query of {name} gives nothing on {scope.server.url}. Check it, unless it is absent while well."
        return Finding("series", "warning", message)
    return Finding("series", "ok", f"{name} covers {count_of(hosts.len(), 'host')}, such as {hosts[0]}.")


def _retention(server: ServerSettings, oldest: datetime, watermark: datetime | None, at: datetime) -> Finding:
    held = f"{server.url} holds {format_duration(at - oldest)}"
    if watermark is None:
        return Finding("retention", "warning", f"{held}, and none of it has been read. Run `hearank ingest`.")
    read = f"{held}, and was last read up to {format_time(watermark)}."
    if watermark < oldest:
        lost = f"What happened from then to {format_time(oldest)} has expired unread; import kernel logs for it."
        return Finding("retention", "error", f"{read} {lost} Run `hearank ingest` now, and hourly.")
    if at - watermark > min(2 * DAY, max(2 * HOUR, (at - oldest) / 2)):
        return Finding("retention", "warning", f"{read} Run `hearank ingest` before the rest expires, and hourly.")
    return Finding("retention", "ok", read)
