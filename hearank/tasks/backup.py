"""Taking a backup, and checking that it could be restored."""

import logging
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from hearank.store import Store, lists, models
from hearank.store.backup import copy_store
from hearank.store.integrity import find_damage

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Backup:
    path: str
    bytes: int
    models: int
    lists: int
    newest_list: datetime | None


def back_up(store: Store, target: Path) -> Backup:
    """Files that are damaged in the store are copied as they are, with a warning."""
    size = copy_store(store, target)
    copy = Store.open(target)
    for problem in find_damage(copy):
        log.warning("%s", problem)
    times = lists.list_times(copy)
    return Backup(str(copy.path), size, len(models.list_models(copy)), len(times), max(times, default=None))
