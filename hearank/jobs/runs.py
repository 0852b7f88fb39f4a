"""What training, ranking and the nightly job share: the lock, the journal, steps that may fail, and the fleet."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from hearank.core import DAY, BusyError, HearankError, InputError, NotEnoughDataError, format_time, now
from hearank.history.fleet import History
from hearank.history.loading import load_history
from hearank.settings import Settings
from hearank.store import Store
from hearank.store.housekeeping import sweep
from hearank.store.journal import journalled
from hearank.store.telemetry import mark_damaged_telemetry


@dataclass
class Steps:
    """Steps of which one's failure stops no other. Leaving the block raises all their failures as one error."""

    failures: list[str] = field(default_factory=list)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if self.failures and not kind:
            raise HearankError("\n".join(self.failures))

    @contextmanager
    def attempt(self, prefix: str = "") -> Iterator[None]:
        try:
            yield
        except (HearankError, OSError) as error:
            self.failures.append(f"{prefix}{error}")
        except Exception:  # a defect, or too little memory, in one step must not cost the night's list either
            self.failures.append(f"{prefix}{traceback.format_exc()}")


@contextmanager
def exclusive_job(store: Store, job: str) -> Iterator[None]:
    """Hold the store's lock, clear what a killed job left, and note how the job ended."""
    with store.lock():
        sweep(store)
        with journalled(store, job):
            yield


def fleet_at(store: Store, settings: Settings, as_of: datetime) -> History:
    if as_of > now() + DAY:
        # It would also outrank every real list until that day came.
        raise InputError(f"{format_time(as_of)} is in the future, of which nothing is known. Give an earlier --as-of.")
    history = load_history(store, settings, as_of)
    if history.spells.is_empty():
        raise NotEnoughDataError(
            f"The store knows of no host as of {format_time(as_of)}. "
            "Add some with `hearank import hosts FILE` or `hearank ingest --url URL`, or give a later --as-of."
        )
    return history


def fleet_for_job(store: Store, settings: Settings, as_of: datetime) -> History:
    """The fleet for a job that may write, and so can first put damaged telemetry out of its way."""
    if settings.training.telemetry:
        with suppress(BusyError), store.lock("ingest"):
            mark_damaged_telemetry(store)
    return fleet_at(store, settings, as_of)
