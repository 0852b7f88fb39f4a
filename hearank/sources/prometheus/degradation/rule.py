"""Whether a card is slow, from its readings beside its peers'. Nothing here talks to a server.

A sound card that is busy runs at its top clock, or at its power cap. So a lighter load draws less power but never
lowers the clock, and a heavier one lowers the clock but never draws less. What no load explains is a fault.

That misses some. Without a power limit or throttle reasons, cards that all draw the same pass for capped unless they
are past their limit or very slow. Without readings of memory, most leaks pass for a heavier job. A host's only busy
card is found only if it is hot, or at `FLOOR`.
"""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import polars as pl

from hearank.core import DAY
from hearank.domain.degradation import PART, READINGS, STEP, Cause, as_readings
from hearank.domain.records import TIME

# A row for each card and step in which it reported.
CARDS = pl.Schema(
    {"time": TIME}
    | dict.fromkeys(("host", "gpu", "slot", "model"), pl.String())
    | dict.fromkeys(("clock", "temperature", "power", "load"), pl.Float64())
    | dict.fromkeys(("moves", "samples"), pl.Float64())  # the range of its power, and over how many
    | {"heat": pl.Float64()}  # its temperature less its sensor's offset. Null if its exporter's have none
    # The rest are null where the server cannot tell.
    | dict.fromkeys(("by_heat", "by_brake", "by_cap"), pl.Float64())  # shares of the step in which it was held back
    | dict.fromkeys(("power_limit", "memory_used", "memory_load"), pl.Float64())
    | dict.fromkeys(("width", "max_width", "replays"), pl.Float64())  # of its PCIe link
)
SCREEN = 2 * STEP  # how often the whole fleet is looked at
# A row for each model and screen.
FLEET = pl.Schema(
    {"time": TIME, "model": pl.String()}
    | dict.fromkeys(("fleet_clock", "fleet_temperature", "fleet_power", "fleet_width"), pl.Float64())
)

PCIE, _REPLACED = "pcie", "replaced"
WORKING, BUSY, FLAT_OUT = 10, 50, 80  # percent of the time
# Of `heat`. Data-centre cards throttle from `LIMIT` on, all by `PAST_LIMIT`, and for their memory from `WARM` on.
WARM, HOT, LIMIT, PAST_LIMIT = 72, 80, 83, 87
_INLET = 15  # as cold as it gets, so that a light load does not pass for good cooling
_USUAL_INLET = 25
_COOLED_ALIKE, _COOLED_BETTER = 1.3, 0.8  # a card's degrees a watt, as a multiple of its peers' and of its former ones
# Shares of the peers' clock or power. Sound cards differ by less than `LOW`, and no load takes a clock to `FLOOR`.
LAGGING, LEAKING, LOW, LOW_IN_FLEET, HALVED, FLOOR = 0.96, 0.95, 0.9, 0.85, 0.55, 0.35
_BELOW_ANY_CAP = 0.25  # a clock that the lowest cap which can be set does not reach
_NOISIEST, _BEYOND_NOISE = 0.1, 0.8  # shares of a card's power, and of the most that one of its host draws
UNDER_CAP = 0.97  # cards at one cap draw the same to within 2%
A_NOTCH_LOWER = 0.996  # clocks move in steps of about 0.5%
HELD = 0.25  # the share of the time for which a card must give a reason
REPLAYS_A_MINUTE = 8

_WITHIN = timedelta(minutes=30)  # the steps that make a verdict last
_LONGEST_SCRAPE = timedelta(minutes=15)
CONTEXT = _WITHIN + _LONGEST_SCRAPE  # before a step, that bears on it

_CARD, _HOST = ("host", "gpu"), ("host", "model", "time")
_MEASURES = ("clock", "temperature", "power")
_CLOCK, _TEMPERATURE, _POWER, _LOAD = (pl.col(name) for name in (*_MEASURES, "load"))
_TIME, _CAUSE, _HEAT, _MOVES = pl.col("time"), pl.col("cause"), pl.col("heat"), pl.col("moves")
_ONE_SAMPLE, _NOISE = (_MOVES == 0).fill_null(False), pl.col("noise")
# The share of a cap below which a card is surely not at it.
_CLEAR_OF_CAP = 0.95 - pl.max_horizontal(_NOISE, _MOVES / _POWER / 2)
_MEMORY = ("memory_used", "memory_load")  # which tell one job from another


def look_slow(cards: pl.DataFrame, fleet: pl.DataFrame) -> pl.DataFrame:
    """Each `host` and `time` that one row of a card speaks against, whether or not that lasts."""
    cards = _with_fleet(cards, fleet).with_columns(memory_used=1)  # all may run one job
    of_links = cards.filter(_is_narrow() | (pl.col("replays") >= REPLAYS_A_MINUTE))  # a rate would take two rows
    return pl.concat(rows.select("host", "time") for rows in (_of_cards(cards).drop_nulls("cause"), of_links)).unique()


def judge(cards: pl.DataFrame, fleet: pl.DataFrame, degraded: pl.DataFrame) -> pl.DataFrame:
    """`READINGS` of each card and PCIe link at each step by which it has lastingly been degraded, or been sound."""
    live = _unfrozen(_with_fleet(cards, fleet).sort(*_CARD, "time"))
    found = pl.concat(as_readings(_lasting(verdicts)) for verdicts in (_of_cards(live), _of_links(live)))
    return pl.concat([found, _replaced(cards, pl.concat([degraded, found.drop_nulls("cause")]))])


def has_recovered(sound: Mapping[str, Any], degraded: Mapping[str, Any]) -> bool:
    """Whether a sound reading ends what the last degraded one showed."""
    if sound["detail"] == _REPLACED:  # only once the swap itself has ended the spell
        return bool(sound["time"] - degraded["time"] > DAY)
    if degraded["cause"] == Cause.THERMAL and not _is_cooled(sound, degraded):
        return False
    # A host whose cards are all slow also looks sound when the rest of the fleet goes idle.
    return bool(degraded["peers"] != "fleet" or degraded["clock"] <= LAGGING * sound["clock"])


def _is_cooled(sound: Mapping[str, Any], degraded: Mapping[str, Any]) -> bool:
    """A card whose fan has failed is back at its top clock as soon as its load is light enough."""

    def degrees_a_watt(row: Mapping[str, Any], inlet: int, whose: str = "") -> float:
        return float(max(1, row[f"{whose}temperature"] - inlet) / row[f"{whose}power"])

    bears_the_load = sound["power"] >= UNDER_CAP * max(degraded["power"], degraded["peer_power"])
    like_peers = degrees_a_watt(sound, _INLET) <= _COOLED_ALIKE * degrees_a_watt(sound, _INLET, "peer_")
    # Its siblings may share its fault.
    better = degrees_a_watt(sound, _USUAL_INLET) <= _COOLED_BETTER * degrees_a_watt(degraded, _USUAL_INLET)
    return bool(bears_the_load or (like_peers and better))


def _replaced(cards: pl.DataFrame, degraded: pl.DataFrame) -> pl.DataFrame:
    """A card whose slot another has taken will never be seen sound, and need not be asked after for ever."""
    parts = degraded.filter(pl.col("slot") != "").select(*PART, "slot").unique()
    slots = cards.group_by("host", "slot", "time").agg(holds="gpu")
    gone = parts.join(slots, on=["host", "slot"]).filter(~pl.col("holds").list.contains(pl.col("gpu")))
    return as_readings(gone.with_columns(since=_TIME, detail=pl.lit(_REPLACED)))


def _with_fleet(cards: pl.DataFrame, fleet: pl.DataFrame) -> pl.DataFrame:
    screened = cards.with_columns(screen=_TIME.dt.truncate(SCREEN))
    return screened.join(fleet.rename({"time": "screen"}), on=["model", "screen"], how="left")


def _unfrozen(cards: pl.DataFrame) -> pl.DataFrame:
    """An exporter repeats a lost card's last readings. They stand still while those of the others move."""
    follows = _TIME.diff().over(_CARD) <= _LONGEST_SCRAPE
    differs = (pl.any_horizontal(pl.col(_MEASURES).diff().over(_CARD) != 0) & follows).fill_null(False)
    cards = cards.with_columns(moved=_MOVES.fill_null(0) > 0, differs=differs)
    moved, fleet_differs = (
        pl.col("moved"),
        (pl.col("fleet_power").diff(SCREEN // STEP).over(_CARD) != 0).fill_null(False),
    )
    # A slow scrape has one sample a step, which can only differ from the step before.
    still = ~pl.col("differs") & (pl.col("differs").any().over(_HOST) | fleet_differs)
    return cards.filter(moved | ~(moved.any().over(_HOST) | still))


def _of_cards(cards: pl.DataFrame) -> pl.DataFrame:
    """A verdict for each step in which one can be given."""
    working = cards.drop_nulls(_MEASURES).filter(_LOAD >= WORKING).with_columns(_HEAT.fill_null(_TEMPERATURE))
    working = working.with_columns(noise=_noise())
    # A light load may lower a clock, but does not also make a card this hot.
    telling = (_LOAD >= BUSY) | (_HEAT >= LIMIT) | _was("heat")
    siblings, fleet = _Beside("sibling"), _Beside("fleet")
    rows = working.join(_company(working.filter(telling)), on=[*_CARD, "time"], how="left")
    rows = rows.join(_siblings(working), on=[*_CARD, "time"], how="left")
    signs = {"by_siblings": telling & _by_siblings(siblings), "by_fleet": telling & _by_fleet(fleet)}
    rows = rows.with_columns(
        **{name: sign.fill_null(False) for name, sign in signs.items()}, lags=_lags(siblings, fleet)
    )
    by_siblings, by_fleet = map(pl.col, signs)
    # Siblings that are slow themselves would hide how slow it is.
    beside_fleet = by_fleet & (~by_siblings | (by_fleet.mean().over(_HOST) > 0.5))
    rows = rows.with_columns(
        peers=pl.when(beside_fleet | siblings.clock.is_null()).then(pl.lit("fleet")).otherwise(pl.lit("siblings"))
    )
    of_fleet = pl.col("peers") == "fleet"
    rows = rows.with_columns(
        pl.when(of_fleet).then(f"fleet_{name}").otherwise(f"sibling_{name}").alias(f"peer_{name}") for name in _MEASURES
    )
    peers, plain = _Beside("peer"), by_siblings | by_fleet
    too_warm = (_HEAT >= HOT) | ((_HEAT >= WARM) & (peers.hotter >= 5))
    cause = (
        pl.when(_was("heat") | pl.col("lags") | (too_warm & ~_is_capped()))
        .then(pl.lit(Cause.THERMAL))
        .when(_was("brake") | _was("cap") | _is_capped())
        .then(pl.lit(Cause.POWER))
        .otherwise(pl.lit(Cause.CLOCK))
    )
    # A hardware slowdown skips cycles that the clock does not show, and the power that they would have drawn does.
    by_power = pl.when(~plain & pl.col("lags")).then(peers.work)
    # Noise does not explain a gap that is wider than the whole range of the step's samples.
    gap = 1 - pl.when(peers.power <= UNDER_CAP).then(peers.power).otherwise(peers.clock)
    steady = (_MOVES / _POWER).is_between(0, gap, "none")
    verdicts = rows.with_columns(
        cause=pl.when(plain | pl.col("lags")).then(cause),
        speed=pl.coalesce(by_power, peers.clock).clip(upper_bound=1),
        steps=pl.when((plain & ~_may_be_noise(peers)) | (pl.col("lags") & steady)).then(2).otherwise(3),
        link=pl.lit(""),
    )
    unsure = ((peers.clock <= LOW) & (_HEAT >= WARM)) | ((_LOAD < BUSY) & (fleet.clock <= LOW).fill_null(True))
    return verdicts.filter(peers.clock.is_not_null(), _CAUSE.is_not_null() | ~unsure)


def _noise() -> pl.Expr:
    """The share by which a step's power may be off by chance. A card's few samples may agree by luck, but not a host's.

    One sample shows nothing of that, so it is taken to be as bad as any.
    """
    swing = (_MOVES / _POWER).median().over(_HOST).fill_null(0)
    by_swing = swing * pl.max_horizontal(0.5, 4 / pl.col("samples"))
    return pl.when(_ONE_SAMPLE).then(_NOISIEST).otherwise(by_swing.clip(upper_bound=_NOISIEST))


def _may_be_noise(peers: "_Beside") -> pl.Expr:
    """Whether a finding may rest on a few samples of power that are off by chance."""
    is_rough = _ONE_SAMPLE | ((pl.col("samples") <= 3) & (_NOISE >= _NOISIEST / 2)).fill_null(False)
    needs_no_power = (_HEAT >= PAST_LIMIT) | (peers.clock <= FLOOR) | _was("heat") | _was("brake")
    return is_rough & (_POWER / pl.col("most_power") > _BEYOND_NOISE) & ~needs_no_power


def _siblings(working: pl.DataFrame) -> pl.DataFrame:
    """The medians of the host's other cards of that model: of those that are busy and cool, if it has any."""
    others = working.select(*_HOST, *_MEASURES, *_MEMORY, other="gpu", unfit=2 * (_HEAT >= LIMIT) + (_LOAD < BUSY))
    pairs = working.select(*_HOST, "gpu").join(others, on=_HOST).filter(pl.col("gpu") != pl.col("other"))
    fittest = pairs.filter(pl.col("unfit") == pl.min("unfit").over(*_CARD, "time"))
    spread = 1 - _POWER.min() / _POWER.max()
    at_one_cap = (pl.len() > 1) & (spread <= 0.02) & (_CLOCK.min() >= LOW * _CLOCK.max())
    quiet = spread <= pl.len() / 300  # the fewer they are, the sooner noisy samples agree by chance
    medians = pl.median(*_MEASURES, *_MEMORY).name.prefix("sibling_")
    return fittest.group_by(*_CARD, "time").agg(
        medians, at_one_cap=at_one_cap, quiet=quiet, cap_from=_POWER.min(), cap_to=_POWER.max()
    )


def _company(busy: pl.DataFrame) -> pl.DataFrame:
    """What the cards of its host show that have its clock or its power.

    A cap gives cards one power, and a lock or a brake one clock. Heat gives them one temperature, and neither of those.
    """
    own = busy.select(*_HOST, "gpu", "clock", "power", "heat")
    clock, power, heat = (pl.col(f"{name}_right") for name in ("clock", "power", "heat"))
    other, cooler = pl.col("gpu") != pl.col("gpu_right"), pl.min_horizontal(heat, _HEAT)
    one_clock, one_power = (clock / _CLOCK).is_between(0.98, 1.02), (power / _POWER).is_between(0.98, 1.02)
    level = (power / _POWER).is_between(0.95, 1.05)
    return (
        own.join(own, on=_HOST)
        .group_by(*_CARD, "time")
        .agg(
            cards=pl.len(),
            most_power=power.max(),
            least_power=power.min(),
            coolest_twin=cooler.filter(other & one_clock & one_power).min(),
            all_at_clock=one_clock.all(),
            coolest_at_clock=cooler.filter(other & one_clock).min(),
            hot_on_less=((heat >= LIMIT) & (power / power.max() <= LOW)).sum(),
            coolest_at_power=heat.filter(level).min(),
            hottest_at_power=heat.filter(level).max(),
            held_alike=(one_clock | (one_power & (clock <= LAGGING * clock.max()))).sum(),
        )
    )


class _Beside:
    """A card beside some peers. All is null if it has none."""

    def __init__(self, whom: str) -> None:
        self.clock, self.power = _CLOCK / pl.col(f"{whom}_clock"), _POWER / pl.col(f"{whom}_power")
        self.hotter = _TEMPERATURE - pl.col(f"{whom}_temperature")
        # Its degrees a watt, as a multiple of theirs.
        self.strain = (_TEMPERATURE - _INLET) / (_TEMPERATURE - self.hotter - _INLET).clip(1) / self.power
        # The voltage falls with the clock, so the same work draws power as about the clock to the power of 2.5.
        self.work = pl.min_horizontal(self.clock, self.power / self.clock**1.5)

    def overheats(self, low: float | pl.Expr, hot: int) -> pl.Expr:
        # A card that draws as much as its peers may be at its cap, with a heavier job.
        no_heavier = (self.power <= _CLEAR_OF_CAP) | ((_HEAT >= PAST_LIMIT) & (self.power <= 1.05))
        at_limit = (_HEAT >= LIMIT) & (no_heavier | (self.strain >= 1.6))
        not_by_load = ((self.power <= LOW) | at_limit | (self.strain >= 2)) & ~_is_capped()
        return (self.clock <= low) & (hot <= _HEAT) & (self.hotter >= 5) & not_by_load

    @property
    def is_held(self) -> pl.Expr:
        """Whatever its temperature."""
        halved = (self.clock <= FLOOR) | ((self.clock <= HALVED) & (self.power <= LOW))
        powers_differ = pl.col("least_power") / pl.col("most_power") < _CLEAR_OF_CAP
        pinned = pl.col("all_at_clock") & (powers_differ | (self.clock <= FLOOR))
        unlike_a_cap = pinned | (self.clock <= _BELOW_ANY_CAP)
        braked = halved & (_LOAD >= FLAT_OUT) & (unlike_a_cap | ~_may_be_capped()) & ~_is_capped()
        return braked | ((_was("heat") | _was("brake")) & (self.clock <= LAGGING))


def _by_siblings(siblings: _Beside) -> pl.Expr:
    # Heat would not hold back a cooler card just as much. Their load or their cap does.
    twin = pl.col("coolest_twin")
    has_cooler_twin = ((twin < LIMIT) & (twin <= _HEAT - 5)).fill_null(False)
    is_rare = pl.col("held_alike") <= (pl.col("cards") // 4).clip(1)  # what more cards share is a setting
    is_stuck = (siblings.clock <= LOW) & (siblings.power <= LOW) & (_LOAD >= FLAT_OUT) & is_rare
    return (siblings.overheats(LOW, WARM) & ~has_cooler_twin) | siblings.is_held | is_stuck


def _by_fleet(fleet: _Beside) -> pl.Expr:
    """A host has a job, a cap and clocks of its own, so its cards must also show that none of those holds them."""
    is_set = (pl.col("coolest_at_clock") < LIMIT).fill_null(False)
    # Heat also holds those that draw the most, if they have one temperature, and one that a cap would not leave them.
    coolest, cards = pl.col("coolest_at_power"), pl.col("cards")
    beyond_a_cap = (fleet.strain >= pl.when(cards > 1).then(3).otherwise(2)) | (pl.col("hot_on_less") >= cards / 3)
    pinned = (coolest >= PAST_LIMIT) | ((pl.col("hottest_at_power") <= coolest + 3) & beyond_a_cap)
    low = pl.when(_HEAT >= LIMIT).then(LOW).otherwise(LOW_IN_FLEET)
    return (fleet.overheats(low, HOT) & ~is_set & (~_may_be_capped() | pinned)) | fleet.is_held


def _lags(siblings: _Beside, fleet: _Beside) -> pl.Expr:
    """A few percent can be told only where the siblings show that they share one load."""
    noise = pl.when(_ONE_SAMPLE & pl.col("quiet")).then(0).otherwise(_NOISE)
    draws_less = siblings.power <= pl.min_horizontal(UNDER_CAP, 1 - noise)
    under_cap = (_HEAT >= WARM) & (siblings.hotter >= 5) & draws_less & ~_is_capped()
    # A hot chip leaks current, so it is slower at its cap: by about 0.3% a degree, beside the 3% by which chips differ.
    as_heat_explains = siblings.clock.is_between(0.97 - 0.003 * siblings.hotter, LEAKING)
    leaks = (_HEAT >= HOT) & (siblings.hotter >= 10) & (siblings.power <= 1.02) & as_heat_explains & ~_only_capped()
    behind = (siblings.clock <= A_NOTCH_LOWER) & (_LOAD >= BUSY)
    return (pl.col("at_one_cap") & behind & (under_cap | (leaks & _runs_their_job(siblings, fleet)))).fill_null(False)


def _runs_their_job(siblings: _Beside, fleet: _Beside) -> pl.Expr:
    """By its memory. Without that, they must run the fleet's load, and it must fall short of their cap.

    A heavier job would take it right up to that cap, so it must be short by more than any of these powers vary.
    """
    same_size = (pl.col("memory_used") / pl.col("sibling_memory_used")).is_between(0.97, 1.03)
    same_traffic = (pl.col("memory_load") - pl.col("sibling_memory_load")).abs() <= 5
    like_fleet = pl.all_horizontal(
        (fleet.clock / siblings.clock).is_between(0.97, 1.03), (fleet.power / siblings.power).is_between(0.97, 1.03)
    )
    least, most = pl.col("cap_from"), pl.col("cap_to")
    falls_short = least - _POWER > pl.max_horizontal(most - least, _MOVES, 0.005 * least)
    return pl.coalesce(same_size & same_traffic.fill_null(True), same_traffic, like_fleet & falls_short)


def _was(reason: str) -> pl.Expr:
    return pl.col(f"by_{reason}").fill_null(0) >= HELD


def _only_capped() -> pl.Expr:
    return _was("cap") & (pl.col("by_heat") == 0).fill_null(False)


def _is_capped() -> pl.Expr:
    """By the card's own word."""
    return _only_capped() | ((_POWER / pl.col("power_limit") >= UNDER_CAP).fill_null(False) & ~_was("heat"))


def _may_be_capped() -> pl.Expr:
    """Where the server has no limits, the most that a card of its host draws may be one."""
    return _POWER / pl.coalesce("power_limit", "most_power") >= _CLEAR_OF_CAP


def _is_narrow() -> pl.Expr:
    width = pl.col("width")
    return (width < pl.col("fleet_width")) & (width < pl.col("max_width")).fill_null(True)


def _of_links(cards: pl.DataFrame) -> pl.DataFrame:
    """A link narrows to save power while its card is idle, and then has nothing to replay."""
    elapsed = _TIME.diff().over(_CARD)
    lately = pl.when(elapsed <= _LONGEST_SCRAPE).then(pl.col("replays").diff().over(_CARD) / elapsed.dt.total_minutes())
    busy = cards.with_columns(rate=lately).filter(_LOAD >= BUSY)
    rate, width, narrow = pl.col("rate"), pl.col("width"), _is_narrow()
    replays = (rate >= REPLAYS_A_MINUTE) & ((pl.len().over(_HOST) == 1) | (rate >= 10 * rate.min().over(_HOST)))
    lanes = pl.coalesce("max_width", 2 ** pl.col("fleet_width").log(2).ceil())
    return busy.filter(narrow.is_not_null() | (rate >= 0)).select(
        "time",
        *_CARD,
        "slot",
        link=pl.lit(PCIE),
        cause=pl.when(narrow).then(pl.lit(Cause.PCIE_WIDTH)).when(replays).then(pl.lit(Cause.PCIE_REPLAYS)),
        detail=pl.when(narrow)
        .then(pl.format("{} of {} lanes", width.cast(pl.Int64), lanes.cast(pl.Int64, strict=False)))
        .when(replays)
        .then(pl.format("{} replays a minute", rate.round().cast(pl.Int64, strict=False))),
        steps=pl.when(narrow | replays).then(2).otherwise(3),
    )


def _lasting(verdicts: pl.DataFrame) -> pl.DataFrame:
    """Those that end a run of as many `steps` as they need. The weaker a sign is, the longer it must last."""
    verdicts = verdicts.sort(*PART, "time")
    steps = pl.col("steps")

    def began(back: int) -> pl.Expr:
        alike = pl.all_horizontal(_CAUSE.is_null().shift(at) == _CAUSE.is_null() for at in range(1, back + 1))
        return pl.when(alike & (steps <= back + 1) & (_TIME.diff(back) <= _WITHIN)).then(_TIME.shift(back)).over(PART)

    lasting = verdicts.with_columns(since=pl.coalesce(began(1), began(2)) - STEP).drop_nulls("since")
    return lasting.select(name for name in READINGS if name in lasting.columns)
