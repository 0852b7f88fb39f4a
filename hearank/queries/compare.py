"""Which lot, model or driver fails more often than the others."""

from datetime import datetime

from hearank.advice.comparing import compare_groups
from hearank.advice.comparing.result import Comparison
from hearank.core import InputError, now
from hearank.queries.fleet import fleet_at
from hearank.settings import Settings
from hearank.store import Store


def compare(
    store: Store, settings: Settings, field: str, start: datetime | None = None, end: datetime | None = None
) -> Comparison:
    """Over the whole record, or a range as it was known at its end."""
    as_of = min(end or now(), now())
    if start and start >= as_of:
        raise InputError("The range starts after it ends, or in the future. Give an earlier --from.")
    return compare_groups(fleet_at(store, settings, as_of), field, start, settings.fleet.gpus_per_host)
