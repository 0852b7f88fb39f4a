"""Publishing the work list."""

import json

from hearank.core import write_atomically
from hearank.core.results import as_document
from hearank.domain.actions import WorkList
from hearank.settings import Settings
from hearank.store import Store
from hearank.tasks.ranking import published_directory

ACTIONS_FILE = "actions.json"


def publish_work_list(store: Store, settings: Settings, work: WorkList) -> None:
    content = json.dumps(as_document(work), indent=1)
    write_atomically(published_directory(store, settings) / ACTIONS_FILE, content)
