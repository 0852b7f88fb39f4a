"""How the store's sources are faring."""

from hearank.history.fleet import History
from hearank.history.observation.feeds import Feed, feeds_of
from hearank.settings import Settings
from hearank.store import Store, monitoring


def list_feeds(store: Store, settings: Settings, history: History) -> list[Feed]:
    return feeds_of(history, monitoring.read_spans(store), monitoring.read_heard(store), settings)
