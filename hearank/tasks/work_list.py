"""Publishing the work list."""

import json
from contextlib import suppress

from hearank.core import HearankError, NotEnoughDataError, Subject, warn, write_atomically
from hearank.core.results import as_document
from hearank.domain.actions import WorkList
from hearank.queries.actions import list_actions
from hearank.settings import Settings
from hearank.store import Store, current, journal
from hearank.tasks.ranking import published_directory
from hearank.tasks.textfile import write_textfile

ACTIONS_FILE = "actions.json"


def publish_work_list(store: Store, settings: Settings, work: WorkList) -> None:
    content = json.dumps(as_document(work), indent=1)
    write_atomically(published_directory(store, settings) / ACTIONS_FILE, content)


def republish(store: Store, settings: Settings) -> None:
    """After a correction, so that an answered alert ends at once. The correction stands even if this fails."""
    try:
        if settings.sync.textfile:
            with suppress(NotEnoughDataError):  # until there is a list, there is no textfile
                write_textfile(store, settings, current.newest_list(store), journal.task_statuses(store))
        if (published_directory(store, settings) / ACTIONS_FILE).exists():
            publish_work_list(store, settings, list_actions(store, settings))
    except (HearankError, OSError) as error:
        message = f"The change was made, but the files that list the actions lack it until the next run. {error}"
        warn("actions.not-published", Subject("task", "actions"), message)
