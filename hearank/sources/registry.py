"""The sources that a configuration names."""

from hearank.settings import Settings
from hearank.sources.prometheus.source import Prometheus
from hearank.sources.protocol import Source


def configured_sources(settings: Settings, url: str | None = None) -> list[Source]:
    """With `url`, only the server at that address. Raises `SettingsError` if there is none at all."""
    return [Prometheus(server, settings.prometheus.first_pull) for server in settings.prometheus.resolve(url)]
