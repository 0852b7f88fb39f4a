"""A limit on a whole request. The time-outs of requests and urllib3 start anew with each byte that arrives."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

Result = TypeVar("Result")


def within(seconds: float, request: Callable[[], Result]) -> Result:
    """The request's result, or `TimeoutError`. Give it a time-out of its own too, so that a silent one ends."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(request())
        except BaseException as error:
            outcome.set_exception(error)

    # Not an executor's thread, which Python would wait for on exit.
    Thread(target=run, name="request", daemon=True).start()
    return outcome.result(seconds)
