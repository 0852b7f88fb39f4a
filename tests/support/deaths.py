"""Jobs that die, for tests of blame."""

from datetime import timedelta

import numpy as np
import polars as pl

from hearank.core import HOUR
from hearank.domain.attempts import ATTEMPTS
from hearank.domain.hostlist import fold_hostlist
from hearank.domain.records import conform
from tests.support.fleets import day

NOW = day(100)
HOSTS = [f"n{number:04}" for number in range(1000)]
KILLER = "n0277"


def attempts_of(*rows):
    """Each row has its `hosts`, how many hours `ago` it began, how many `hours` it ran, and its `state`."""
    made = [
        row
        | {"job": str(row.get("job", number)), "hosts": fold_hostlist(row["hosts"]), "start": NOW - row["ago"] * HOUR}
        | {"end": NOW - timedelta(hours=row["ago"] - row["hours"])}
        for number, row in enumerate(rows, 1)
    ]
    return conform(pl.DataFrame(made, infer_schema_length=None), ATTEMPTS)


def ran(hosts, ago, hours=2, state="COMPLETED", **more):
    return {"hosts": hosts, "ago": ago, "hours": hours, "state": state, **more}


def story(state="FAILED", common=(KILLER,), named=lambda number: {}):
    """Eight jobs of 64 hosts die with only these in common, beside 24 clean ones. The last job is one that died."""
    random, others, rows = np.random.default_rng(0), sorted(set(HOSTS) - set(common)), []
    for number in range(32):
        hosts, ago = list(random.choice(others, 64, replace=False)), 3 * (32 - number) + 2
        if number % 4 == 3:
            rows.append(ran([*common, *hosts[len(common) :]], ago, random.uniform(0.5, 2.5), state, **named(number)))
        else:
            rows.append(ran(hosts, ago, 2.5, **named(number)))
    return rows
