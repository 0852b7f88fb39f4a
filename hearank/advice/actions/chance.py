"""How many failures each card, slot and host would have by chance, and how unlikely its own count is.

Chance allows for what is no one part's fault: the rates of cohorts, and hosts that differ as much as this fleet's do.
Each host has a gamma-distributed factor, which its other parts' failures reveal, so counts are negative binomial.
"""

from dataclasses import dataclass
from datetime import timedelta
from typing import Self

import numpy as np
import polars as pl
from scipy.special import bdtrc, betainc, gammaln

from hearank.core import DAY_SECONDS, LATEST
from hearank.core.arrays import Floats, Integers
from hearank.features.cohorts import interval_rates
from hearank.features.index import Index
from hearank.features.spec import choose_spec
from hearank.features.timeline import following, seconds
from hearank.history.observation.gaps import record_start

_SINCE, _UNTIL, _EXPECTED, _COUNT = map(pl.col, ("since", "until", "expected", "count"))
_NAMED_BY_FAILING = 120  # seconds, from the start of an installation
_MOST_COUNTED = 60  # a longer tail adds nothing to a slot's chance


def host_rates(index: Index, sizes: pl.DataFrame) -> pl.DataFrame:
    """Each interval's `host`, `size`, `since` and `until` in seconds, and its cohorts' `rate`, but for a constant."""
    rates = pl.Series("rate", interval_rates(index, choose_spec(index.history, ["cohorts"])))
    service_intervals = index.service_intervals.events.with_columns(
        rates, until=pl.min_horizontal("until", following(pl.col("time")))
    )
    return service_intervals.filter(one=1).select("host", "until", "rate", since="time").join(sizes, on="host")


@dataclass(frozen=True)
class Window:
    """The last so many days. Each frame has the `count` of episodes, and how many were `expected`."""

    episodes: pl.DataFrame
    hosts: pl.DataFrame
    places: pl.DataFrame  # a row for each `card`, `host` and `slot`
    pairs: tuple[float, float]  # of episodes that share a host but no slot, and how many would if all hosts were alike

    @classmethod
    def of(
        cls, index: Index, rates: pl.DataFrame, episodes: pl.DataFrame, cards: pl.DataFrame, length: timedelta
    ) -> Self:
        history = index.history
        start = max(history.as_of - length, min(record_start(history) or LATEST, history.as_of))
        span = pl.lit(int(start.timestamp())), pl.lit(int(history.as_of.timestamp()))
        episodes = episodes.filter(pl.col("start") >= start)
        rates = rates.with_columns(_SINCE.clip(*span), _UNTIL.clip(*span)).filter(_SINCE < _UNTIL)
        silences = index.gaps.known_at(history.as_of)
        unseen = silences.group_by("host").agg(unseen=(seconds(_UNTIL).clip(*span) - seconds(_SINCE).clip(*span)).sum())
        seen = (1 - pl.col("unseen").fill_null(0) / (span[1] - span[0])).clip(lower_bound=0.01)
        rates = rates.join(unseen, on="host", how="left").with_columns(pl.col("rate") * seen / DAY_SECONDS)

        hosts = rates.group_by("host").agg(expected=(pl.col("rate") * (_UNTIL - _SINCE)).sum())
        installations = _exposed_installations(cards, episodes)
        overlap = pl.min_horizontal("until", "left") - pl.max_horizontal("since", "came")
        places = (
            installations.join(rates, on="host")
            .filter(overlap > 0)
            .group_by("card", "host", "slot")
            .agg(expected=(pl.col("rate") * overlap).sum())
        )
        # Where only the cards that failed are known, their own pace is far above that of all cards.
        of_all_cards = rates.select((pl.col("rate") * (_UNTIL - _SINCE) * pl.col("size")).sum()).item()
        hosts, places = (
            _with_counts(hosts, episodes, ["host"], np.inf),
            _with_counts(places, episodes, ["card", "host", "slot"], episodes.height / (of_all_cards or np.inf)),
        )
        return cls(episodes, hosts, places, _pairs(hosts, places, episodes))

    def card_chances(self) -> pl.DataFrame:
        """For each card with several episodes, the `chance` of as many."""
        repeats = self.places.filter(_COUNT > 0).group_by("card").agg(pl.sum("count")).filter(_COUNT > 1)
        visits = (
            self.places.join(repeats, on="card", how="semi").group_by("card", "host").agg(pl.sum("count", "expected"))
        )
        cards = self._given_the_rest(visits).group_by("card").agg(pl.sum("count", "expected"), pl.min("shape"))
        return _with_tails(_at_the_others_pace(cards, self.places))

    def slot_chances(self) -> pl.DataFrame:
        """For each slot in which several `cards` failed. Its worst card counts once, since that may be a bad one."""
        places = self.places.drop_nulls("slot")
        failed = places.filter(_COUNT > 0).filter(pl.struct("host", "slot").is_duplicated())
        slots = (
            places.join(failed, on=["host", "slot"], how="semi")
            .group_by("host", "slot")
            .agg(pl.sum("count", "expected"), cards=(_COUNT > 0).sum(), worst=_COUNT.max())
        )
        slots = _at_the_others_pace(self._given_the_rest(slots), self.places)
        least, cards = (slots["count"] - slots["worst"] + 1).to_numpy()[:, None], slots["cards"].to_numpy()[:, None]
        counts = np.arange(1, _MOST_COUNTED)
        # To fail with another card, a slot must first be given one.
        swapped = (self.episodes["ended_installation"].sum() + 1) / (self.episodes["card"].count() + 2)
        enough_cards = np.where(counts >= cards, bdtrc(np.minimum(cards - 2, counts - 1), counts - 1, swapped), 0)
        chances = _masses(counts, *(slots[name].to_numpy()[:, None] for name in ("expected", "shape")))
        return slots.with_columns(chance=(chances * enough_cards * (counts >= least)).sum(axis=1)).filter(
            least[:, 0] > 2
        )

    def host_chances(self, episodes: pl.DataFrame) -> pl.DataFrame:
        """For each host with several of these episodes."""
        hosts = self.hosts.drop("count").join(episodes.group_by("host").len("count").filter(_COUNT > 2), on="host")
        flaps = _flaps(self.episodes)
        aside = self.hosts.filter(flaps)["count"].sum()  # or one flapping host would hide every other offender
        hosts = _at_the_others_pace(hosts, self.hosts, pl.when(flaps).then(0).otherwise(aside))
        return _with_tails(hosts.with_columns(shape=self._shape(_COUNT * (_COUNT - 1) / 2)))

    def _shape(self, own_pairs: pl.Expr) -> pl.Expr:
        """Of the hosts' factor: the lower, the more they differ. The pairs of the host that is judged are left out."""
        # Before any evidence, hosts' rates vary by as much as their mean.
        variance = ((self.pairs[0] - own_pairs).clip(lower_bound=0) + 2) / (self.pairs[1] + 1) - 1
        return 1 / variance.clip(lower_bound=0.05)

    def _given_the_rest(self, parts: pl.DataFrame) -> pl.DataFrame:
        """What is `expected` of a part, and with what `shape`, once its host's other episodes are known."""
        rest = {name: (pl.col(f"{name}_host") - pl.col(name)).clip(lower_bound=0) for name in ("count", "expected")}
        shape = self._shape(pl.lit(0.0))
        return parts.join(self.hosts, on="host", suffix="_host").with_columns(
            shape=shape + rest["count"],
            expected=_EXPECTED * (shape + rest["count"]) / (shape + rest["expected"]),
        )


def _exposed_installations(installations: pl.DataFrame, episodes: pl.DataFrame) -> pl.DataFrame:
    """A card that first shows up by failing may have been there since the one before it came."""
    installations = installations.select("host", "slot", card="gpu", came=seconds(_SINCE), left=seconds(_UNTIL))
    came, at_once = pl.col("came"), (seconds(pl.col("start")) - pl.col("came")).is_between(0, _NAMED_BY_FAILING)
    found = (
        installations.join(episodes, on=["host", "card"])
        .filter(at_once)
        .select("card", "came", by_failing=True)
        .unique()
    )
    marked = installations.join(found, on=["card", "came"], how="left").sort("came")
    return marked.with_columns(came=pl.when("by_failing").then(came.shift().over("host", "slot")).otherwise(came))


def _with_counts(parts: pl.DataFrame, episodes: pl.DataFrame, keys: list[str], fastest: float) -> pl.DataFrame:
    counted = parts.join(episodes.group_by(keys).len("count"), on=keys, how="left", nulls_equal=True)
    counted = counted.with_columns(_COUNT.fill_null(0).cast(pl.Int64))
    return counted.with_columns(_EXPECTED * (_COUNT.sum() / _EXPECTED.sum()).clip(upper_bound=fastest))


def _at_the_others_pace(parts: pl.DataFrame, fleet: pl.DataFrame, aside: pl.Expr | int = 0) -> pl.DataFrame:
    """Or on a small fleet, an offender would set the pace that it is judged by."""
    total = fleet["count"].sum()
    return parts.with_columns(_EXPECTED * (total - _COUNT - aside + 1) / max(total, 1))


def _flaps(episodes: pl.DataFrame) -> pl.Expr:
    return pl.col("host").is_in(episodes.filter("flapping")["host"].implode())


def _pairs(hosts: pl.DataFrame, places: pl.DataFrame, episodes: pl.DataFrame) -> tuple[float, float]:
    """No one bad card or slot can make a host fail in two different slots."""
    steady = ~_flaps(episodes)
    hosts = hosts.filter(steady)
    slots = places.filter(steady).group_by("host", pl.coalesce("slot", "card")).agg(pl.sum("count", "expected"))
    pairs, by_chance = (
        hosts.select(amount.sum()).item() - slots.select(amount.sum()).item()
        for amount in (_COUNT * (_COUNT - 1) / 2, _EXPECTED**2 / 2)
    )
    return pairs, max(by_chance, 0)


def _with_tails(parts: pl.DataFrame) -> pl.DataFrame:
    count, mean, shape = (parts[name].cast(pl.Float64).to_numpy() for name in ("count", "expected", "shape"))
    return parts.with_columns(chance=pl.Series(betainc(count, shape, mean / (mean + shape)), dtype=pl.Float64))


def _masses(counts: Integers, mean: Floats, shape: Floats) -> Floats:
    share = mean / (mean + shape)
    ways = gammaln(counts + shape) - gammaln(shape) - gammaln(counts + 1)
    masses: Floats = np.exp(ways + counts * np.log(share) + shape * np.log1p(-share))
    return masses
