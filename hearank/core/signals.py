"""Stopping a long-lived process at a moment of its own choosing."""

import os
import select
import signal
from collections.abc import Callable


def listen_for_stop() -> Callable[[float | None], bool]:
    """A function that waits some seconds, or for ever, and says whether SIGTERM or SIGINT has come.

    A signal makes a pipe readable. A handler that set an event could deadlock on its lock.
    """
    readable, writable = os.pipe()
    os.set_blocking(writable, False)
    signal.set_wakeup_fd(writable)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    return lambda seconds: bool(select.select([readable], [], [], seconds)[0])
