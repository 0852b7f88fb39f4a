"""Which lot, model or driver fails more often than the others."""

from dataclasses import replace
from datetime import datetime, timedelta

from hearank.advice.comparing import MOST_GROUPS, compare_groups
from hearank.advice.comparing.result import Comparison
from hearank.advice.stock import Stock, advise_stock
from hearank.core import InputError, now
from hearank.domain.aliases import holds_aliases
from hearank.domain.records import METADATA_PREFIX, metadata_columns
from hearank.history.fleet import History
from hearank.queries.fleet import fleet_at
from hearank.settings import Settings
from hearank.store import Store


def compare(
    store: Store,
    settings: Settings,
    field: str,
    start: datetime | None = None,
    end: datetime | None = None,
    lead_time: timedelta | None = None,
    service_level: float | None = None,
) -> Comparison:
    """Over the whole record, or a range as it was known at its end. The stock always goes by the whole record."""
    as_of = min(end or now(), now())
    if start and start >= as_of:
        raise InputError("The range starts after it ends, or in the future. Give an earlier --from.")
    if service_level is not None and lead_time is None:
        raise InputError("A service level needs a lead time. Give --lead-time, such as 6w.")
    history, usual_gpus = fleet_at(store, settings, as_of), settings.fleet.gpus_per_host
    stock = None if lead_time is None else advise_stock(history, usual_gpus, lead_time, service_level)
    found = compare_groups(history, field, start, settings)
    return replace(found, stock=stock, diagnostics=found.diagnostics + stock.diagnostics) if stock else found


def comparable_fields(history: History) -> list[str]:
    """Those that divide the hosts into groups, the one with the fewest first."""
    spans = history.spans
    values = {name: spans[name].drop_nulls().n_unique() for name in metadata_columns(spans) if not holds_aliases(name)}
    most = min(spans["host"].n_unique() // 2, MOST_GROUPS)
    names = sorted((count, name) for name, count in values.items() if 1 < count <= most)
    return [name.removeprefix(METADATA_PREFIX) for _, name in names]


def stock_alone(
    store: Store, settings: Settings, end: datetime | None, lead_time: timedelta, service_level: float | None
) -> Stock:
    """It needs no field, which a fleet may not have."""
    history = fleet_at(store, settings, min(end or now(), now()))
    return advise_stock(history, settings.fleet.gpus_per_host, lead_time, service_level)
