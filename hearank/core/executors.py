"""Where independent pieces of work run: in this process, or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from hearank.core import Subject, warn
from hearank.core.errors import HearankError, MissingExtraError, SourceError

Task = TypeVar("Task")
Result = TypeVar("Result")


class Executor(Protocol):
    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        """Results in the order of their tasks. A task may run twice or elsewhere, so it must not touch the store."""


@dataclass(frozen=True)
class LocalExecutor:
    threads: int = 1

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        if self.threads == 1:
            yield from map(function, tasks)
            return
        with ThreadPoolExecutor(self.threads) as pool:
            yield from _in_order((pool.submit(function, task) for task in tasks), self.threads)


@dataclass(frozen=True)
class DaskExecutor:
    client: Any

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        """The scheduler gives a lost worker's tasks to another."""
        from distributed import KilledWorker
        from distributed.comm.core import CommClosedError

        address = self.client.scheduler.address
        try:
            if not (threads := sum(self.client.nthreads().values())):
                warn(
                    "task.no-workers",
                    Subject("task"),
                    f"The Dask scheduler at {address} has no workers. Waiting for one.",
                )
            # Twice the cluster's threads keeps it busy while the oldest result is awaited.
            futures = (self.client.submit(function, task, pure=False) for task in tasks)
            yield from _in_order(futures, 2 * max(1, threads))
        except KilledWorker as error:
            raise SourceError(f"Each Dask worker at {address} died of the same task. Give them more memory.") from error
        except HearankError:
            raise
        except Exception as error:
            # A request may fail before the client has noticed that its scheduler is gone.
            if self.client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
                raise
            raise SourceError(f"The Dask scheduler at {address} was lost. Run the command again.") from error


def in_background(work: Callable[..., Result], *arguments: Any) -> "Future[Result]":
    """Start work on a thread of its own. SQLite, NumPy and Polars's short steps each keep only one core busy."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(copy_context().run, work, *arguments)
    pool.shutdown(wait=False)
    return future


@contextmanager
def open_executor(dask_address: str | None, threads: int = 1) -> Iterator[Executor]:
    if dask_address is None:
        yield LocalExecutor(threads)
        return
    try:
        from distributed import Client
    except ImportError:
        raise MissingExtraError("--dask", "dask") from None
    try:
        client = Client(dask_address, timeout=15, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise SourceError(f"Cannot reach the Dask scheduler at {dask_address}: {error}. Check --dask.") from error
    with client:
        yield DaskExecutor(client)


def _in_order(futures: Iterator["Future[Result]"], ahead: int) -> Iterator[Result]:
    """Draw on `futures` lazily, so that at most `ahead` results are ever held in memory."""
    pending: deque[Future[Result]] = deque()
    try:
        for future in futures:
            pending.append(future)
            if len(pending) >= ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
