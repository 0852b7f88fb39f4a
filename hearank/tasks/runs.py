"""What training, ranking and the nightly job share: the lock, the journal, steps that may fail, and the fleet."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from hearank.core import HearankError, format_duration, format_time, now
from hearank.queries.fleet import refuse_future
from hearank.store import Store, clock
from hearank.store.housekeeping import sweep
from hearank.store.journal import journalled

log = logging.getLogger(__name__)
_WAIT_FOR_REFRESH_SECONDS = 45


@dataclass
class Steps:
    """Steps of which one's failure stops no other. Leaving the block raises all their failures as one error."""

    failures: list[str] = field(default_factory=list)
    result: object = None  # what the steps have made, which that error then carries

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if self.failures and not kind:
            error = HearankError("\n".join(self.failures))
            error.result = self.result
            raise error

    @contextmanager
    def attempt(self, prefix: str = "") -> Iterator[None]:
        try:
            yield
        except (HearankError, OSError) as error:
            self.failures.append(f"{prefix}{error}")
        except Exception:  # a defect, or too little memory, in one step must not cost the night's list either
            self.failures.append(f"{prefix}{traceback.format_exc()}")


@contextmanager
def exclusive_task(store: Store, job: str) -> Iterator[None]:
    """Hold the store's lock, clear what a killed job left, and note how the job ended."""
    with store.lock():
        sweep(store)
        with journalled(store, job):
            yield


def refresh_lock(store: Store) -> AbstractContextManager[None]:
    """One refresh runs at a time. It is short, so it is waited for."""
    return store.lock("refresh", _WAIT_FOR_REFRESH_SECONDS)


def check_clock(store: Store, as_of: datetime) -> None:
    """Before a job that writes: refuse a time that has not come, and say if the clock seems wrong."""
    found = clock.compare_clock(store)
    if found.latest:
        log.warning("%s", found.complaint())
    elif (idle := clock.idle_for(store)) > clock.LEAP:
        log.warning(
            "No job has run for %s by this machine's clock, which says %s. If that is wrong, set it right and run "
            "again. In deleting old data, the pause counts as one day.",
            format_duration(idle),
            format_time(now()),
        )
    # What it made would outrank everything real until that time came.
    refuse_future(as_of, clock.SKEW)
    if found.was_ahead:
        clock.accept_clock(store)
