"""Work on the whole history, done in a process that ends with it.

A large fleet's history takes gigabytes, which allocators do not give back, and seconds that schedulers cannot wait.
"""

import logging
import multiprocessing
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection
from queue import SimpleQueue
from threading import Lock
from typing import Any, TypeVar

from hearank.core import HearankError, StoreError

_Result = TypeVar("_Result")
# Even with nothing new, data ages, lists ripen and pins expire.
_KEPT_SECONDS = 600


@dataclass
class Subprocesses:
    """Does one piece of work at a time, however many callers ask, and keeps the last result of each kind."""

    _results: dict[Callable[..., Any], tuple[Hashable, float, Any]] = field(default_factory=dict)
    _asking: dict[Callable[..., Any], Lock] = field(default_factory=dict)
    _working: Lock = field(default_factory=Lock)

    def result(self, version: Hashable, work: Callable[..., _Result], *arguments: Any) -> _Result:
        """`version` must change whenever the result would. A kept result waits for no other kind of work."""
        with self._asking.setdefault(work, Lock()):
            kept_version, made, outcome = self._results.pop(work, (None, 0, None))
            if kept_version != version or time.monotonic() - made > _KEPT_SECONDS:
                with self._working:
                    outcome, made = _run(work, arguments), time.monotonic()
            if not isinstance(outcome, StoreError):  # which may pass
                self._results[work] = version, made, outcome
        if isinstance(outcome, HearankError):
            raise type(outcome)(str(outcome))  # a new one, since each raising adds to an error's traceback
        result: _Result = outcome
        return result

    def once(self, work: Callable[..., _Result], *arguments: Any) -> _Result:
        """For work that changes something."""
        with self._working:
            outcome = _run(work, arguments)
        if isinstance(outcome, HearankError):
            raise outcome
        result: _Result = outcome
        return result


def _run(work: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    # Forked from a process that has imported everything, so that it starts at once. A pool's worker would outlive a
    # server that is killed.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["hearank.web.gathering", "hearank.queries.explain", __name__])
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_answer, args=(sender, work, arguments), daemon=True)
    with receiver:
        with sender:
            process.start()
        try:
            outcome, logged = receiver.recv()
        except (EOFError, OSError):
            raise StoreError(
                "The process that reads the store's history died. If the log has no cause, give the server more memory."
            ) from None
        finally:
            process.join()
    for record in logged:
        logging.getLogger(record.name).handle(record)
    return outcome


def _answer(sender: Connection, work: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    # The server logs for it, since only that knows what has been said already.
    logged = SimpleQueue[logging.LogRecord]()
    logging.getLogger("hearank").addHandler(QueueHandler(logged))
    try:
        outcome = work(*arguments)
    except HearankError as error:
        outcome = error
    sender.send((outcome, [logged.get() for _ in range(logged.qsize())]))
