"""Publishing the work list."""

import json

from hearank.core import format_time, write_atomically
from hearank.domain.actions import WorkList
from hearank.settings import Settings
from hearank.store import Store
from hearank.tasks.ranking import published_directory

ACTIONS_FILE = "actions.json"


def publish_work_list(store: Store, settings: Settings, work: WorkList) -> None:
    content = json.dumps(work.document(), indent=1, default=format_time)
    write_atomically(published_directory(store, settings) / ACTIONS_FILE, content)
