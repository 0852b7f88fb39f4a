"""The work list that the nightly job last made, for the server, the metrics and the webhook."""

import msgspec

from hearank.domain.actions import WorkList
from hearank.store.directory import Store
from hearank.store.journal import read_fact, write_fact

_FACT = "work_list"


def save_work_list(store: Store, work: WorkList) -> None:
    write_fact(store, _FACT, msgspec.to_builtins(work))


def read_work_list(store: Store) -> WorkList | None:
    return msgspec.convert(read_fact(store, _FACT), WorkList | None)
