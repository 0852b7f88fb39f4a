"""Starting server programs for a test, waiting for them, and ending them."""

import subprocess
import time
from contextlib import contextmanager


@contextmanager
def daemon(log, *command, **options):
    with log.open("ab") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=subprocess.STDOUT, start_new_session=True, **options
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_for(probe, seconds=90, ignoring=()):
    """Call `probe` until it gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            outcome = probe()
            if outcome:
                return outcome
        except ignoring as error:
            outcome = error
        assert time.monotonic() < deadline, f"Still {outcome!r} after {seconds} s"
        time.sleep(0.05)
