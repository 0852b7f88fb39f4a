"""The readings that a poll stores of degraded cards and links."""

import polars as pl

from hearank.domain.degradation import STEP, as_readings
from hearank.domain.monitoring import Batch
from hearank.store import monitoring
from tests.support.liveness import at

LASTED = 2 * STEP


def reading(host, time, cause="thermal", *, speed=0.6, slot="0", gpu=None, **more):
    """Of the card that `Watched` gives the host. With no `cause` it is sound."""
    speed = speed if cause else 1.0
    row = {
        "time": time,
        "since": time - LASTED,
        "host": host,
        "slot": slot,
        "gpu": gpu or f"GPU-{host}",
        "cause": cause,
    }
    own = {"speed": speed, "clock": 1400 * speed, "temperature": 90.0 if cause else 60.0, "power": 300 * speed}
    return row | own | {"peers": "siblings", "peer_clock": 1400.0, "peer_temperature": 58.0, "peer_power": 300.0} | more


def link_reading(host, time, cause="link_flaps", detail="3 times in an hour"):
    return {"time": time, "since": time - LASTED, "host": host, "link": "mlx5_0/1", "cause": cause, "detail": detail}


def degraded(host, first, last, *causes, **how):
    """At each step between two times in minutes."""
    return [reading(host, at(minute), *causes, **how) for minute in range(first, last + 1, 5)]


def poll(store, *readings, server="east"):
    rows = as_readings(pl.DataFrame([row for some in readings for row in some], infer_schema_length=None))
    monitoring.add_batch(store, server, Batch((rows["time"].max(),) * 2, degradation=rows))
