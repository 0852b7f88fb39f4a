"""Finding lost GPUs whose Xid no one saw. DCGM misses it before 3.3.7, and wherever it cannot read /dev/kmsg."""

import polars as pl

from hearank.core import HOUR, Span
from hearank.domain.faults import FROZEN, Fault
from hearank.domain.monitoring import CHANGES
from hearank.sources.prometheus import fault_samples
from hearank.sources.prometheus.catalogue import ENERGY_COUNTERS, UTILISATION
from hearank.sources.prometheus.scope import FILTER, Scope, ranged
from hearank.sources.prometheus.vitals import STILL, frozen_at

_REACH = 2 * HOUR


def read_frozen(scope: Scope, hours: Span) -> pl.DataFrame:
    """A change for each GPU that claims to be busy, though its energy counter has stopped and no reading moves.

    An idle one would look the same if the counter were merely taken off the exporter's list.
    """
    counters, loads, by = scope.having(ENERGY_COUNTERS), scope.having(UTILISATION.scales), scope.by_gpu()
    if not (counters and loads and hours[0] < hours[1]):
        return CHANGES.to_frame()
    rose, rises = (
        " or ".join(f"max by {by} (changes({name}{FILTER}[{length.seconds}s] offset 1ms) > 0)" for name in counters)
        for length in (_REACH, STILL)
    )
    busy = " or ".join(f"min by {by} ({ranged('min', name, STILL)}) > 0" for name in loads)
    suspects = scope.hourly(f"(({rose}) unless ({rises})) and ({busy})", hours).drop_nulls("host")
    rows = []
    for (end,), gpus in suspects.group_by("time"):
        faults = [Fault(FROZEN, 0, "", host, gpu, end) for host, gpu in gpus.select("host", "gpu").rows()]
        samples = fault_samples.read(scope.client, faults, (end - _REACH, end))
        rows += [
            (FROZEN, 0, one.host, one.gpu, time, ENERGY_COUNTERS[0], 1, time - STILL, True, None, "Frozen readings")
            for one in faults
            if (time := frozen_at(samples.around(one)))
        ]
    return pl.DataFrame(rows, CHANGES, orient="row")
