"""How the store's sources are faring."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial

from hearank.core import Span, now
from hearank.domain.monitoring import Down
from hearank.history.fleet import History
from hearank.history.loading import load_history
from hearank.history.observation.feeds import Sources, Standing, judge_sources
from hearank.settings import Settings
from hearank.settings.logs import LogSourceSettings
from hearank.store import Store, evidence, monitoring, sources

# A site may pull only once a night.
_TRIED_WITHIN = timedelta(hours=30)


def sources_at(store: Store, settings: Settings, as_of: datetime | None = None) -> Sources:
    """It answers before any host is known, since a source that is down may be why none is."""
    return list_sources(store, settings, load_history(store, settings, as_of or now()))


def list_sources(store: Store, settings: Settings, history: History) -> Sources:
    return judge_sources(history, standings(store, settings, history.as_of), partial(evidence.read_event_starts, store))


def down_sources(store: Store, settings: Settings, at: datetime) -> dict[str, Down]:
    """The sources in use whose last pull failed. It takes one small read."""
    down = {name: one for name, one in sources.read_down(store).items() if one.since <= at}
    logs = sources.read_log_sources(store) if down else set()

    def is_in_use(name: str) -> bool:
        """Settings that name no such source do not tell: it may be given by --url, or in a file that a reader lacks."""
        if settings.has_sources if name in logs else settings.prometheus.configured:
            return name in settings.source_names
        return at - down[name].tried <= _TRIED_WITHIN

    return {name: one for name, one in down.items() if is_in_use(name)}


def standings(store: Store, settings: Settings, at: datetime) -> list[Standing]:
    """Each source that is configured, down or had been read by that time, in order of name."""
    read, heard, logs = monitoring.read_spans(store), monitoring.read_heard(store), sources.read_log_sources(store)
    down, configured, found = down_sources(store, settings, at), settings.source_names, []
    for name in sorted({*read, *configured, *down}):
        log = settings.log_sources.get(name) or (LogSourceSettings() if name in logs else None)
        if read_until := _end_of(read.get(name, []), at):
            newest = (
                _end_of(heard.get(name, []), at) if log else sources.last_sighting(store, name, read[name][-1][1], at)
            )
            found.append(Standing(name, read_until, newest, name in configured, log, down.get(name)))
        elif name in down or name not in read:  # or its record begins later
            found.append(Standing(name, None, None, name in configured, log, down.get(name)))
    return found


def _end_of(spans: Sequence[Span], at: datetime) -> datetime | None:
    return max((min(end, at) for start, end in spans if start < at), default=None)
