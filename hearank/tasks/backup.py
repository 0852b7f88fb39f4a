"""Taking a backup, and checking that it could be restored."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from hearank.core import Subject, warn
from hearank.store import Store, lists, models
from hearank.store.backup import copy_store
from hearank.store.integrity import find_damage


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
    copy = Store.open(target, migrate=False)  # it may be the way back to an older release
    for problem in find_damage(copy):
        warn("store.damaged", Subject("store"), problem)
    times = lists.list_times(copy)
    return Backup(str(copy.path), size, len(models.list_models(copy)), len(times), max(times, default=None))
