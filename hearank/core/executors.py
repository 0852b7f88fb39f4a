"""Where independent pieces of work run: in this process, or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from hearank.core.errors import MissingExtraError, SourceError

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
        # Twice the cluster's threads keeps it busy while the oldest result is awaited.
        ahead = 2 * max(1, sum(self.client.nthreads().values()))
        return _in_order((self.client.submit(function, task, pure=False) for task in tasks), ahead)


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
