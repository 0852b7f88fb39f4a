"""Whether a card is slow, from its readings beside its peers'. Nothing here talks to a server.

A sound card that is busy runs at its top clock, or at its power cap. So a lighter load draws less power but never
lowers the clock, and a heavier one lowers the clock but never draws less. What no load explains is a fault.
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
    | {"moves": pl.Float64()}  # the range of its power
    | {"heat": pl.Float64()}  # its temperature less its sensor's offset. Null if its exporter's have none
    # The rest are null where the server cannot tell.
    | dict.fromkeys(("by_heat", "by_brake", "by_cap"), pl.Float64())  # shares of the step in which it was held back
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
# Of `heat`. Data-centre cards throttle from `LIMIT` on. Their memory is hotter, and can make them from `WARM` on.
WARM, HOT, LIMIT = 72, 80, 83
_INLET = 15  # as cold as it gets, so that a light load does not pass for good cooling
_USUAL_INLET = 25
_COOLED_ALIKE, _COOLED_BETTER = 1.3, 0.8  # a card's degrees a watt, as a multiple of its peers' and of its former ones
# Shares of the peers' clock or power. Sound cards differ by less than `LOW`, and no load takes a clock to `FLOOR`.
LAGGING, LOW, LOW_IN_FLEET, HALVED, FLOOR = 0.96, 0.9, 0.85, 0.55, 0.35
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
_TIME, _CAUSE, _HEAT = pl.col("time"), pl.col("cause"), pl.col("heat")
_TWIN = pl.col("coolest_twin")


def look_slow(cards: pl.DataFrame, fleet: pl.DataFrame) -> pl.DataFrame:
    """Each `host` and `time` that one row of a card speaks against, whether or not that lasts."""
    cards = _with_fleet(cards, fleet)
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
    return bool(degraded["peers"] != "fleet" or degraded["clock"] <= LOW * sound["clock"])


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
    cards = cards.with_columns(moved=pl.col("moves").fill_null(0) > 0, differs=differs)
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
    busy = _with_twins(working.filter(_LOAD >= BUSY)).join(_siblings(working), on=[*_CARD, "time"], how="left")
    siblings, fleet = _Beside("sibling"), _Beside("fleet")
    held = (siblings.clock <= LOW) & (siblings.power <= LOW)
    busy = busy.with_columns(alone=held & (held.sum().over(_HOST) == 1))  # what several cards share is a setting
    overheats = siblings.overheats(LOW, WARM) & ~_has_cooler_twin()
    by_siblings = overheats | siblings.is_held | (pl.col("alone") & (_LOAD >= FLAT_OUT))
    # A host has a job and a cap of its own, so beside the fleet any twins under the limit are taken to show those.
    by_fleet = (fleet.overheats(LOW_IN_FLEET, HOT) & (_TWIN >= LIMIT).fill_null(True)) | fleet.is_held
    lags = _lags(siblings)
    busy = busy.with_columns(plain=by_siblings | by_fleet, lags=lags).with_columns(
        peers=pl.when(by_siblings | (lags & ~pl.col("plain").fill_null(False)))
        .then(pl.lit("siblings"))
        .when(by_fleet | siblings.clock.is_null())
        .then(pl.lit("fleet"))
        .otherwise(pl.lit("siblings"))
    )
    of_fleet = pl.col("peers") == "fleet"
    busy = busy.with_columns(
        pl.when(of_fleet).then(f"fleet_{name}").otherwise(f"sibling_{name}").alias(f"peer_{name}") for name in _MEASURES
    )
    peers, plain = _Beside("peer"), pl.col("plain").fill_null(False)
    cause = (
        pl.when(_was("heat") | pl.col("lags") | (_HEAT >= HOT) | ((_HEAT >= WARM) & (peers.hotter >= 5)))
        .then(pl.lit(Cause.THERMAL))
        .when(_was("brake") | _was("cap"))
        .then(pl.lit(Cause.POWER))
        .otherwise(pl.lit(Cause.CLOCK))
    )
    # A hardware slowdown skips cycles that the clock does not show, and the power that they would have drawn does.
    by_power = pl.when(~plain & pl.col("lags")).then(peers.work)
    verdicts = busy.with_columns(
        cause=pl.when(plain | pl.col("lags")).then(cause),
        speed=pl.coalesce(by_power, peers.clock).clip(upper_bound=1),
        steps=pl.when(plain).then(2).otherwise(3),
        link=pl.lit(""),
    )
    unsure = (peers.clock <= LOW) & (_HEAT >= WARM)
    return verdicts.filter(peers.clock.is_not_null(), _CAUSE.is_not_null() | ~unsure)


def _siblings(working: pl.DataFrame) -> pl.DataFrame:
    """The medians of the host's other cards of that model: of those that are busy and cool, if it has any."""
    others = working.select(*_HOST, *_MEASURES, other="gpu", unfit=2 * (_HEAT >= LIMIT) + (_LOAD < BUSY))
    pairs = working.select(*_HOST, "gpu").join(others, on=_HOST).filter(pl.col("gpu") != pl.col("other"))
    fittest = pairs.filter(pl.col("unfit") == pl.min("unfit").over(*_CARD, "time"))
    at_one_cap = (pl.len() > 1) & (_POWER.min() >= 0.98 * _POWER.max()) & (_CLOCK.min() >= LOW * _CLOCK.max())
    return fittest.group_by(*_CARD, "time").agg(pl.median(*_MEASURES).name.prefix("sibling_"), at_one_cap=at_one_cap)


def _with_twins(busy: pl.DataFrame) -> pl.DataFrame:
    """Twins are a host's cards at one clock and one power. Add the heat of the coolest, where a card has any."""
    own = busy.select(*_HOST, "gpu", "clock", "power", "heat")
    alike = ((pl.col(f"{name}_right") / pl.col(name)).is_between(0.98, 1.02) for name in ("clock", "power"))
    twins = own.join(own, on=_HOST).filter(pl.col("gpu") != pl.col("gpu_right"), *alike)
    coolest = twins.group_by(*_CARD, "time").agg(coolest_twin=pl.min_horizontal("heat", "heat_right").min())
    return busy.join(coolest, on=[*_CARD, "time"], how="left")


def _has_cooler_twin() -> pl.Expr:
    """Heat would not hold back a cooler card just as much. Their load or their cap does."""
    return ((_TWIN < LIMIT) & (_TWIN <= _HEAT - 5)).fill_null(False)


class _Beside:
    """A card beside some peers. All is null if it has none."""

    def __init__(self, whom: str) -> None:
        self.clock, self.power = _CLOCK / pl.col(f"{whom}_clock"), _POWER / pl.col(f"{whom}_power")
        self.hotter = _TEMPERATURE - pl.col(f"{whom}_temperature")
        # Its degrees a watt, as a multiple of theirs.
        self.strain = (_TEMPERATURE - _INLET) / (_TEMPERATURE - self.hotter - _INLET).clip(1) / self.power
        # The voltage falls with the clock, so the same work draws power as about the clock to the power of 2.5.
        self.work = pl.min_horizontal(self.clock, self.power / self.clock**1.5)

    def overheats(self, low: float, hot: int) -> pl.Expr:
        at_limit = (_HEAT >= LIMIT) & ((self.power <= 1.05) | (self.strain >= 1.5))
        not_by_load = (self.power <= LOW) | ((at_limit | (self.strain >= 2)) & ~_only_capped())
        return (self.clock <= low) & (hot <= _HEAT) & (self.hotter >= 5) & not_by_load

    @property
    def is_held(self) -> pl.Expr:
        """Whatever its temperature."""
        halved = (self.clock <= FLOOR) | ((self.clock <= HALVED) & (self.power <= LOW))
        return (halved & (_LOAD >= FLAT_OUT)) | ((_was("heat") | _was("brake")) & (self.clock <= LAGGING))


def _lags(siblings: _Beside) -> pl.Expr:
    """A few percent can be told only where the siblings show that they share one load."""
    under_cap = (_HEAT >= WARM) & (siblings.hotter >= 5) & (siblings.power <= UNDER_CAP)
    leaks = (_HEAT >= HOT) & (siblings.hotter >= 10) & (siblings.power <= 1.02) & (siblings.clock <= 0.95)
    behind = siblings.clock <= A_NOTCH_LOWER
    return (pl.col("at_one_cap") & behind & (under_cap | (leaks & ~_only_capped()))).fill_null(False)


def _was(reason: str) -> pl.Expr:
    return pl.col(f"by_{reason}").fill_null(0) >= HELD


def _only_capped() -> pl.Expr:
    return _was("cap") & (pl.col("by_heat") == 0).fill_null(False)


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
        needs = pl.max_horizontal(steps.shift(at) for at in range(back + 1))
        return pl.when(alike & (needs <= back + 1) & (_TIME.diff(back) <= _WITHIN)).then(_TIME.shift(back)).over(PART)

    lasting = verdicts.with_columns(since=pl.coalesce(began(1), began(2)) - STEP).drop_nulls("since")
    return lasting.select(name for name in READINGS if name in lasting.columns)
