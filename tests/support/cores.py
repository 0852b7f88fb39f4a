"""Dividing the machine's cores among the workers of `make test` and `make test-long`.

Polars hands every step to another thread, and BLAS spins while it waits. On a core that another worker keeps busy,
each such wait costs far more than the work.
"""

import os
from contextlib import contextmanager, suppress

ALL = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


def keep_to_own_share(worker, workers):
    """Threads and programs that this thread starts later inherit the share."""
    if 1 < workers <= len(ALL):
        # Polars takes other paths with one thread, and users have several.
        os.environ.setdefault("POLARS_MAX_THREADS", str(len(ALL)))
        os.sched_setaffinity(0, ALL[worker % workers :: workers])
        # A thread that is woken then waits for the one that woke it to finish, which saves many switches.
        with suppress(OSError):  # some sandboxes have only one policy
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


@contextmanager
def on_all_cores():
    share = os.sched_getaffinity(0)
    os.sched_setaffinity(0, ALL)
    try:
        yield
    finally:
        os.sched_setaffinity(0, share)
