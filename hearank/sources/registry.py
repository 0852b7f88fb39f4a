"""The sources that a configuration names."""

from collections.abc import Callable

from hearank.settings import Settings
from hearank.sources.logs import LineFilter
from hearank.sources.loki.source import Loki
from hearank.sources.prometheus.source import Prometheus
from hearank.sources.protocol import Source
from hearank.sources.slurm.sacct import Sacct
from hearank.sources.slurm.sacctmgr import Sacctmgr
from hearank.sources.syslog.source import SyslogFolder


def configured_sources(
    settings: Settings, url: str | None = None, line_filter: Callable[[], LineFilter] = LineFilter
) -> list[Source]:
    """`url` takes the place of the configured Prometheus servers. Raises `SettingsError` if there is no source at all.

    `line_filter` is called only by the sources that need it, so that a broken policy stops no other.
    """
    sources: list[Source] = [Prometheus(server, settings.prometheus.first_pull) for server in settings.servers(url)]
    if settings.loki.url:
        sources.append(Loki(settings.loki, line_filter))
    if settings.syslog.folder:
        sources.append(SyslogFolder(settings.syslog.folder, settings.syslog, line_filter))
    sources += [Sacctmgr(cluster, settings.sacctmgr) for cluster in settings.sacctmgr.clusters]
    return sources + [Sacct(cluster, settings.sacct) for cluster in settings.sacct.clusters]


def impatient(settings: Settings) -> Settings:
    """For a poll. The next one is the retry, and no source may keep the list waiting for long."""
    limit = {"timeout": settings.refresh.timeout}
    once = limit | {"retries": 0}
    servers = [server.with_values(**once) for server in settings.prometheus.servers]
    return settings.with_values(prometheus=once | {"servers": servers}, loki=once, sacctmgr=limit, sacct=limit)
