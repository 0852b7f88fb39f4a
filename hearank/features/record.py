"""A host's record: the events of its chassis, and those of the cards that are in it now, wherever they happened.

When a card with a past comes or goes, the host's record starts a new version, which has a key of its own. So every
feature that sums a key's events follows the cards without knowing of them.
"""

from dataclasses import dataclass
from typing import Self

import polars as pl

from hearank.features.timeline import NEVER, Timeline, following

_KEY, _SINCE, _UNTIL = pl.col("key"), pl.col("since"), pl.col("until")
_VERSION, _ENDS = pl.coalesce("version", "key"), pl.col("ends")


@dataclass(frozen=True)
class Record:
    timeline: Timeline  # by version. A host's first has the host's own key
    versions: pl.DataFrame  # each one's `key`, its `host`'s, and when it `begins` and `ends`
    changes: Timeline | None = None  # by host, with the `version` that begins then

    @classmethod
    def of(cls, own: Timeline, charges: pl.DataFrame, hosts: int) -> Self:
        """`own` has each event under its host, with a `row`. `charges` overrule that for the rows that they name.

        One that a card `brought` may give the event another `interval`, and a time that it was `over_by`.
        """
        if charges.is_empty():
            return cls(own, pl.select(key=pl.int_range(hosts), host=pl.int_range(hosts), begins=0, ends=NEVER))
        events = own.events.filter(one=1).drop("one", "stamp")
        charges = charges.join(events, on="row", how="semi")
        times = pl.concat(charges.select(_KEY, time=edge) for edge in (_SINCE, _UNTIL))
        begun = times.filter(pl.col("time") < NEVER).unique().sort("key", "time")
        changes = Timeline.of(begun.with_columns(version=hosts + pl.int_range(pl.len())), hosts)
        versions = changes.events.select(
            key=_VERSION, host=_KEY, begins="time", ends=following(pl.col("time")).fill_null(NEVER)
        ).sort("key")

        later = versions.slice(hosts).rename({"key": "version", "host": "key"})
        staying = events.join(charges, on="row", how="anti").join(later, on="key").filter(pl.col("time") < _ENDS)
        held = charges.join(later, on="key").filter(_SINCE.fill_null(0) < _ENDS, pl.col("begins") < _UNTIL)
        charged = events.drop("key").join(held.sort("brought").unique(["version", "row"], keep="last"), on="row")
        if "over_by" in charges:
            charged = charged.with_columns(
                interval=pl.coalesce("interval_right", "interval"),
                over=pl.min_horizontal("over", pl.max_horizontal("over_by", pl.when("brought").then("time"))),
            )
        further = pl.concat(rows.with_columns(key="version").select(events.columns) for rows in (staying, charged))
        return cls(Timeline.of(pl.concat([events, further.sort("row")]), versions.height), versions, changes)

    def version(self, host: pl.Expr, now: pl.Expr) -> pl.Expr:
        if self.changes is None:
            return host
        return self.changes.value(_VERSION, self.changes.row_before(host, now + 1))
