"""What the store remembers about itself: named facts, and how each task ended."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from hearank.core import HearankError, now
from hearank.core.times import from_micros, to_micros
from hearank.domain.tasks import TaskStatus
from hearank.store.directory import Store

TASKS = ("run", "ingest", "train", "rank", "refresh", "sync_kubernetes", "sync_slurm")
# These may run every minute, so only the last success and the last failure of each are kept.
_FREQUENT = ("refresh", "sync_kubernetes", "sync_slurm")
_SIMULATED = "simulated"


@dataclass(frozen=True)
class Run:
    task: str
    started: datetime
    finished: datetime
    ok: bool
    message: str = ""


def read_fact(store: Store, name: str) -> Any:
    """A JSON value, or None if it was never written."""
    with store.reading() as connection:
        row = connection.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
    return json.loads(row[0]) if row else None


def write_fact(store: Store, name: str, value: Any) -> None:
    with store.writing() as connection:
        connection.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", [name, json.dumps(value)])


def record_run(store: Store, run: Run) -> None:
    with store.writing() as connection:
        connection.execute(
            "INSERT INTO runs (job, started, finished, ok, message) VALUES (?, ?, ?, ?, ?)",
            [run.task, to_micros(run.started), to_micros(run.finished), run.ok, run.message],
        )
        if run.task in _FREQUENT:
            connection.execute(
                "DELETE FROM runs WHERE job = ? AND ok = ? AND id < last_insert_rowid()", [run.task, run.ok]
            )


@contextmanager
def journalled(store: Store, task: str) -> Iterator[None]:
    """Note how the task in the block ends."""
    started = now()
    try:
        yield
    except Exception as error:
        with suppress(HearankError):  # the first error is the one to report
            record_run(store, Run(task, started, now(), ok=False, message=str(error) or repr(error)))
        raise
    record_run(store, Run(task, started, now(), ok=True))


def last_run(store: Store, task: str, *, only_ok: bool = False) -> Run | None:
    """The last to be recorded, whatever its times say: the clock may have been set back since an earlier one."""
    with store.reading() as connection:
        row = connection.execute(
            "SELECT started, finished, ok, message FROM runs WHERE job = ? AND ok >= ? ORDER BY id DESC",
            [task, only_ok],
        ).fetchone()
    return Run(task, from_micros(row[0]), from_micros(row[1]), bool(row[2]), row[3]) if row else None


def task_statuses(store: Store) -> dict[str, TaskStatus]:
    """The status of each task that has ever run."""
    statuses = {}
    for task in TASKS:
        if last := last_run(store, task):
            success = last_run(store, task, only_ok=True)
            statuses[task] = TaskStatus(success.finished if success else None, not last.ok)
    return statuses


def mark_simulated(store: Store) -> None:
    """Label all that the store will ever hold. An import can also be labelled by itself."""
    write_fact(store, _SIMULATED, True)


def is_marked_simulated(store: Store) -> bool:
    return bool(read_fact(store, _SIMULATED))
