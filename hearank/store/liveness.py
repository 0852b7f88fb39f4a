"""What the store believes of the hosts that one server sees, which is all that reading their liveness rests on."""

from dataclasses import dataclass
from datetime import datetime

import polars as pl

from hearank.core import EARLIEST, Span
from hearank.core.times import to_micros
from hearank.domain import liveness
from hearank.domain.monitoring import CHANGES
from hearank.domain.records import TIME
from hearank.store.degradation import read_degraded
from hearank.store.directory import Store
from hearank.store.journal import read_fact, write_fact
from hearank.store.monitoring import read_sightings
from hearank.store.sql import query_frame

_UNHEARD = "unheard by "  # with a server's name, a fact
# The beginnings that had no end before ?4, each with its first end.
_SPELLS = f"""
WITH paired AS (
    SELECT *, (
        SELECT min(time) FROM changes WHERE signal = ?2 AND xid = 0 AND host = one.host AND gpu = ''
        AND time >= one.time AND reading = one.reading
    ) AS ended
    FROM changes AS one WHERE signal = ?1 AND category = ?3 AND time <= ?5
)
SELECT {", ".join(CHANGES)}, ended FROM paired WHERE coalesce(ended, ?4) >= ?4
"""


def write_unheard(store: Store, server: str, hosts: pl.DataFrame) -> None:
    write_fact(store, _UNHEARD + server, hosts.with_columns(pl.col(TIME).to_physical()).rows())


def read_unheard(store: Store, server: str) -> pl.DataFrame:
    return pl.DataFrame(read_fact(store, _UNHEARD + server) or [], liveness.UNHEARD, orient="row")


@dataclass(frozen=True)
class Beliefs(liveness.Memory):
    store: Store
    server: str

    def spells(self, span: Span) -> pl.DataFrame:
        schema, bounds = CHANGES | {"ended": CHANGES["time"]}, [self.server, *map(to_micros, span)]
        with self.store.reading() as connection:
            found = [query_frame(connection, _SPELLS, schema, [*pair, *bounds]) for pair in liveness.ENDS.items()]
        if (begun := pl.concat(found)).is_empty():
            return liveness.SPELLS.to_frame()
        ends = begun.drop_nulls("ended").with_columns(pl.col("signal").replace(liveness.ENDS), time="ended")
        return liveness.spells(pl.concat([begun, ends]))

    def degraded(self, before: datetime) -> pl.DataFrame:
        return read_degraded(self.store, before)

    def unheard(self) -> pl.DataFrame:
        return read_unheard(self.store, self.server)

    def expected(self, at: datetime) -> pl.DataFrame:
        sightings = read_sightings(self.store, (EARLIEST, at)).filter(pl.col("first") <= at, source=self.server)
        hosts = sightings.sort("last").unique("host", keep="last").with_columns(pl.col("last").clip(upper_bound=at))
        # Cards that were first seen under one name about when they were last seen under another have been renamed.
        heirs = sightings.group_by("host", "gpus").agg(pl.min("first")).filter(pl.col("gpus").str.contains(r"=\S{4}"))
        renamed = hosts.join(heirs, on="gpus").filter(
            pl.col("host") != pl.col("host_right"),
            pl.col("first_right") > pl.col("first"),
            pl.col("first_right") >= pl.col("last"),
        )
        return hosts.join(renamed, on="host", how="anti").select(list(liveness.EXPECTED))
