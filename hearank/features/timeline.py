"""Asking what had happened to a host by a given time, for millions of hosts and times at once.

A key and a time are packed into one integer, so that one binary search finds a key's last event before a time.
"""

import math
from dataclasses import dataclass

import polars as pl

from hearank.core import DAY_SECONDS

# Longer than any record by so much that nothing decays from one key into the next.
_KEY_SPAN = 1 << 40
NEVER = _KEY_SPAN - 1


def seconds(time: pl.Expr) -> pl.Expr:
    """Whole seconds, rounded down. As-of times are whole, so `time < as_of` keeps its answer."""
    return time.dt.epoch("s").clip(lower_bound=1)


def seconds_up(time: pl.Expr) -> pl.Expr:
    """Whole seconds, rounded up, so that `time <= as_of` keeps its answer."""
    return ((time.dt.epoch("us") + 999_999) // 1_000_000).clip(lower_bound=1)


def fading(elapsed: pl.Expr, half_life_days: float) -> pl.Expr:
    return (elapsed * (-math.log(2) / (half_life_days * DAY_SECONDS))).exp()


# Running figures within a key, for a timeline's events. `over` would do, but pays for each key, and keys are many.
_BEGINS = pl.col("one") == 0
_KEY_OFFSET = pl.col("key") * _KEY_SPAN


def running_total(count: pl.Expr) -> pl.Expr:
    total = count.fill_null(0).cast(pl.Int64).cum_sum()
    return total - pl.when(_BEGINS).then(total).forward_fill()


def running_latest(time: pl.Expr) -> pl.Expr:
    """The latest of a key's times so far. Null until there is one."""
    latest = (_KEY_OFFSET + time.fill_null(0)).cum_max() - _KEY_OFFSET
    return pl.when(latest > 0).then(latest)


def following(value: pl.Expr) -> pl.Expr:
    """The value at the key's next event."""
    return pl.when(~_BEGINS).then(value).shift(-1)


@dataclass(frozen=True)
class Timeline:
    """Events in order of `key` and `time`. Each key begins with an empty event, so every search finds a row."""

    events: pl.DataFrame

    @classmethod
    def of(cls, events: pl.DataFrame, keys: int) -> "Timeline":
        """`events` has `key`, from 0 to `keys` - 1, and `time` in seconds. The column `one` is added."""
        beginnings = pl.select(key=pl.int_range(keys), time=pl.lit(0, pl.Int64), one=pl.lit(0, pl.Int64))
        real = events.with_columns(pl.col("key").cast(pl.Int64), one=pl.lit(1, pl.Int64))
        stamped = pl.concat([beginnings, real], how="diagonal").with_columns(
            stamp=pl.col("key") * _KEY_SPAN + pl.col("time")
        )
        return cls(stamped.sort("stamp", maintain_order=True))

    def row_before(self, key: pl.Expr, time: pl.Expr) -> pl.Expr:
        """The row of the key's last event strictly before `time`."""
        return pl.lit(self.events["stamp"]).search_sorted(key * _KEY_SPAN + time.clip(lower_bound=1), "left") - 1

    def value(self, of_event: pl.Expr, row: pl.Expr) -> pl.Expr:
        """Work something out once an event, and hand it to every query that found that event."""
        return pl.lit(self.events.select(of_event).to_series()).gather(row)

    def total(self, amount: pl.Expr, row: pl.Expr) -> pl.Expr:
        """The sum of a whole `amount` over the key's events up to `row`."""
        # Narrowed while there is one an event, since the queries are far more.
        return self.value(running_total(amount).cast(pl.Float32), row)

    def faded_total(self, amount: pl.Expr, row: pl.Expr, now: pl.Expr, half_life_days: float) -> pl.Expr:
        """The same sum, with each event's share halving every `half_life_days` until `now`."""
        half_life = f"{round(half_life_days * DAY_SECONDS)}i"
        at_event = amount.fill_null(0).cast(pl.Float64).ewm_sum_by("stamp", half_life=half_life)
        return self.value(at_event, row) * fading(now - self.value(pl.col("time"), row), half_life_days)
