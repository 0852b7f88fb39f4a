"""Which rollouts are watched, and from when until when one counts as bad."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import bdtrc

from hearank.core import DAY
from hearank.core.arrays import Flags, Floats
from hearank.core.times import EPOCH
from hearank.domain.records import METADATA_PREFIX
from hearank.domain.rollouts import ROLLOUTS
from hearank.history.fleet import History
from hearank.model.rollouts.betting import log_wealth, rate_ratio
from hearank.model.rollouts.days import Days, Fleet, Side, in_days, marked_changes

FALSE_ALARMS = 0.05  # the chance of any, among the rollouts that are watched together
_MOST_WATCHED, _LEAST_HOSTS, _LEAST_RACKS = 20, 3, 3
_WATCHED_FOR, _LONGEST = 90, 360  # days after a rollout's last change, and after its first
_POOLED_STAKE = 0.2
_DOUBTED = math.log(20)  # an alert ends when the wealth has fallen so far below what raised it
_ROLLED_BACK = 0.1  # of the most hosts that had the value
_FEW_PEERS, _WITHOUT_PEERS = 0.05, 30  # as a share of the hosts that have it, and days
_WEEKS_BEFORE, _WEEKS_RISEN, _RISE, _BY_CHANCE = 8, 3, 1.3, 0.001


@dataclass(frozen=True, eq=False)
class Watch:
    field: str
    value: str
    first: int  # day, since 1970
    days: Days
    ratio: float
    is_bad: Flags  # as judged after each day
    rise: float | None  # over the fleet's earlier rate, if that is clear and there are no peers to judge by


def bad_rollouts(history: History) -> pl.DataFrame:
    """`ROLLOUTS`, by the whole days that are on record."""
    rows = [
        (
            one.field.removeprefix(METADATA_PREFIX),
            one.value,
            f"{EPOCH + one.first * DAY:%Y-%m-%d}",
            int(one.days.holders[-1]),
            round(one.rise or one.ratio, 2),
            not one.rise,
        )
        for one in watch_rollouts(history)
        if one.is_bad[-1] or one.rise
    ]
    return pl.DataFrame(rows, ROLLOUTS, orient="row").sort("field", "value")


def watch_rollouts(history: History) -> list[Watch]:
    today = (history.as_of - EPOCH) // DAY
    if history.attributes.is_empty() or not (rollouts := sorted(_rollouts(history, today))[:_MOST_WATCHED]):
        return []
    fleet, watches = Fleet.of(history), []
    firsts = sorted(first for _, first, _, _ in rollouts)
    for _, first, field, value in rollouts:
        days = Days.of(fleet, field, value, first, today)
        wealth, ratio = _weighed(days.new, days.peers)
        rivals = np.searchsorted(firsts, np.arange(first, today), "right")
        is_bad, rise = _verdicts(days, wealth - np.log(rivals / FALSE_ALARMS)), None
        if today - first >= 7 * _WEEKS_RISEN and not (is_bad[-1] or _has_peers(days)[-1]):
            rise = _rise(days.new, Days.of(fleet, field, value, first - 7 * _WEEKS_BEFORE, first).peers)
        watches.append(Watch(field, value, first, days, ratio, is_bad, rise))
    return watches


def _rollouts(history: History, today: int) -> Iterator[tuple[int, int, str, str]]:
    """Each that is under way or recent: its size, negated, its first day, its field and its value."""
    changes = marked_changes(history).filter("is_change").with_columns(day=in_days(pl.col("since")).cast(pl.Int64))
    values = changes.filter(pl.col("day") < today).group_by("field", "value")
    for field, value, hosts, days in values.agg(pl.n_unique("host"), pl.col("day").unique().sort()).iter_rows():
        first = last = days[0]
        for day in days:
            first, last = first if day - last <= _WATCHED_FOR and day - first <= _LONGEST else day, day
        if hosts >= _LEAST_HOSTS and today - last <= _WATCHED_FOR:
            yield -hosts, first, field, value


def _weighed(new: Side, peers: Side) -> tuple[Floats, float]:
    """The logarithm of the wealth after each day, and the ratio that the comparison which has won the more finds.

    One is within each model. The other is for a model that was given the value whole, and rests on its past alone.
    """
    odds, worse, doubt = _odds(new, peers)
    # Pasts that are alike but for chance change nothing. Those that clearly differ may differ by more still.
    allowed = np.clip(1.5 * (worse - doubt), 0, worse.clip(0) + 2 * doubt)
    within = log_wealth(odds * np.exp(allowed), new.failures, peers.failures) + math.log(1 - _POOLED_STAKE)
    ratio = rate_ratio(odds * np.exp(np.minimum(allowed, worse.clip(0))), new.failures, peers.failures)

    new, peers = new.pooled(), peers.pooled()
    odds, worse, doubt = _odds(new, peers)
    allowed = (worse + 2 * doubt).clip(0, 20)
    across = log_wealth(odds * np.exp(allowed), new.failures, peers.failures) + math.log(_POOLED_STAKE)
    if within[-1] < min(across[-1], -math.log(FALSE_ALARMS)):
        ratio = rate_ratio(odds * np.exp(worse.clip(0)), new.failures, peers.failures)
    return np.logaddexp(within, across), ratio


def _odds(new: Side, peers: Side) -> tuple[Floats, Floats, Floats]:
    """That a failure falls on the new side, by the sides' sizes. Then by how much more its hosts used to fail than
    their peers, as a logarithm, and the standard error of that."""
    share = (new.hosts / (new.hosts + peers.hosts).clip(1)).clip(1e-9, 1 - 1e-9)
    odds, ours, theirs = share / (1 - share), new.past + share, peers.past + 1 - share
    return odds, np.log(ours / theirs / odds), np.sqrt(1 / (new.past + 0.5) + 1 / (peers.past + 0.5))


def _verdicts(days: Days, excess: Floats) -> Flags:
    """`excess` is by how much the logarithm of the wealth passes what an alert takes."""
    number = np.arange(len(excess))

    def last(is_so: Flags) -> Floats:
        return np.maximum.accumulate(np.where(is_so, number, -np.inf))

    is_proven = last((excess >= 0) & (days.racks >= _LEAST_RACKS)) > last(excess < -_DOUBTED)
    is_in_use = days.holders > _ROLLED_BACK * np.maximum.accumulate(days.holders)
    return np.asarray(is_proven & is_in_use & (number - last(_has_peers(days)) <= _WITHOUT_PEERS))


def _has_peers(days: Days) -> Flags:
    return np.asarray(days.peers.hosts.sum(axis=1) >= _FEW_PEERS * days.new.hosts.sum(axis=1))


def _rise(new: Side, before: Side) -> float | None:
    """It must have held in each of the last weeks, since one bad week would do as much."""
    failures, days = (
        part[-7 * _WEEKS_RISEN :].reshape(_WEEKS_RISEN, -1).sum(axis=1) for part in (new.failures, new.hosts)
    )
    if not (before.hosts.any() and days.all()):
        return None
    odds, earlier, later = days / before.hosts.sum(), int(before.failures.sum()), int(failures.sum())
    chance = bdtrc(later - 1, later + earlier, 1 / (1 + 1 / (_RISE * odds.sum())))
    is_clear = chance < _BY_CHANCE and (failures > _RISE * odds * earlier).all()
    return float(later / odds.sum() / max(earlier, 1)) if is_clear else None
