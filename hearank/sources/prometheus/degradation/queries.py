"""What a server is asked about cards: which hosts are suspect, and then all that the rule needs of those.

Nearly all of a server's work is in selecting series, and two uses of one metric share none of it. So the screen selects
the whole fleet's as few times as it can, and the rest is asked of named hosts, or of each host's first card.
"""

from collections.abc import Collection, Iterator, Mapping
from datetime import timedelta

import polars as pl

from hearank.core import Span
from hearank.core.times import EPOCH
from hearank.domain.degradation import READINGS, STEP
from hearank.sources.prometheus.degradation import rule
from hearank.sources.prometheus.degradation.rule import SCREEN
from hearank.sources.prometheus.exporters import Signal
from hearank.sources.prometheus.liveness.roster import own_name
from hearank.sources.prometheus.scope import FILTER, Scope, ranged
from hearank.sources.prometheus.signals import held_back, reading, tally

SUSPECTS = pl.Schema({name: READINGS[name] for name in ("host", "time")})
_MEASURES = {"clock": Signal.SM_CLOCK, "temperature": Signal.GPU_TEMP, "power": Signal.POWER, "load": Signal.GPU_UTIL}
_REASONS = {"by_heat": Signal.HELD_BY_HEAT, "by_brake": Signal.HELD_BY_BRAKE, "by_cap": Signal.HELD_BY_CAP}
# The quantile that is a step's reading. A card that alternates between its top clock and its cap is not low in both.
_USUAL = 0.6
_NAME = "statistic"
_LONGEST_QUERY = 14_000  # VictoriaMetrics refuses 16 KiB


def can_judge(scope: Scope) -> bool:
    return any(_each_exporter(scope))


def screen_length(scrape: timedelta) -> timedelta:
    """A screen looks at its own step, unless that may have no sample."""
    return STEP if scrape < STEP else max(SCREEN, scrape)


def read_suspects(scope: Scope, screens: Span, length: timedelta) -> pl.DataFrame:
    """Each `host` that has a card which the rule may find, at the `time` of each screen."""
    signs = [f"count by {own.by_host()} ({sign})" for own in _each_exporter(scope) for sign in _signs(own, length)]
    found = [scope.steps(query, screens, SCREEN).select(list(SUSPECTS)) for query in _packed(signs)]
    return pl.concat([SUSPECTS.to_frame(), *found]).drop_nulls()


def read_cards(
    scope: Scope, labels: list[str], hosts: Collection[str], steps: Span, every: timedelta, length: timedelta
) -> pl.DataFrame:
    """`rule.CARDS` of some hosts, which these labels name."""
    statistics = [
        query for own in _each_exporter(scope) for query in _statistics(own, length, with_moves=every == STEP)
    ]
    # A name stands in each selector, so few go in one query.
    batches = scope.labelled(labels, {own_name(scope, host) for host in hosts}, hours=40)
    queries = [scope.filtered(query, [one]) for among in batches for query in statistics for one in among]
    cards = _table(scope, queries, steps, every, rule.CARDS).filter(pl.col("host").is_in(list(hosts)))
    return cards.sort("model", "slot").unique(["host", "gpu", "time"], keep="last")


def read_fleet(scope: Scope, screens: Span, length: timedelta) -> pl.DataFrame:
    """`rule.FLEET`."""
    queries = []
    for own in _each_exporter(scope):
        usual = {f"fleet_{name}": _of_fleet(own, name, length) for name in ("clock", "temperature", "power")}
        queries += _named(**usual, fleet_width=_usual_width(own))
    return _table(scope, queries, screens, SCREEN, rule.FLEET)


def _each_exporter(scope: Scope) -> Iterator[Scope]:
    """A view of each one whose cards can be judged. A query of them all would be too long."""
    for exporter in scope.exporters:
        known = {row.name.lower() for row in exporter.rows}
        names = scope.names._replace(metrics=[name for name in scope.names.metrics if name.lower() in known])
        own = Scope(scope.client, (EPOCH, EPOCH), names=names)
        if all(own.rows(signal) for signal in _MEASURES.values()):
            yield own


def _signs(scope: Scope, length: timedelta) -> Iterator[str]:
    yield f"({_low_clock(scope, length)}) and {_busy(scope, length)}"
    for reason in (Signal.HELD_BY_HEAT, Signal.HELD_BY_BRAKE):
        if share := held_back(scope, reason, length):
            yield f"{share} >= {rule.HELD}"
    if width := _width(scope):
        yield f"{width} < on {scope.by_model} group_left() {_usual_width(scope)}"
    # Long enough for two samples of a slow scrape.
    if replays := tally(scope, Signal.PCIE_REPLAYS, lambda name: f"increase({_range(name, 2.5 * length)})"):
        yield f"{replays} >= {rule.REPLAYS_A_MINUTE * STEP.seconds / 60}"


def _low_clock(scope: Scope, length: timedelta) -> str:
    """A loose form of the rule, as one sum, so that each card's readings are selected once.

    Any card is suspect at 63% of its fastest sibling's clock, a warm one at 71% and a hot one at 95%. Drawing less than
    a sibling adds 29%.
    """
    clock, power, heat = _usual(scope, "clock", length), _usual(scope, "power", length), _heat(scope, length)
    host = scope.by_host(*scope.naming.model_labels)
    # A host whose cards are all slow is held to the fleet's clock.
    fleet = f"on {scope.by_model} group_left() {_of_fleet(scope, 'clock', length)} * {rule.LOW}"
    (of_fleet,) = _named(fleet=f"0 * max by {host} ({_of_first_cards(scope, clock)}) + {fleet}")
    expected = f"max by {host} (max by {host} ({clock}) or {of_fleet})"
    draws_less = f"({power} / on {host} group_left() max by {host} ({power}) <= bool {rule.UNDER_CAP})"
    band = rule.HOT - rule.WARM  # which divides both
    warm_or_hot = f"clamp(floor({heat} / {band}) - {rule.WARM // band - 1}, 0, 2)"
    allowed = f"clamp_max(0.63 + 0.29 * {draws_less} + 0.08 * {warm_or_hot} ^ 2, {rule.A_NOTCH_LOWER})"
    return f"{clock} / on {host} group_left() {expected} <= {allowed}"


def _statistics(scope: Scope, length: timedelta, *, with_moves: bool) -> list[str]:
    # VictoriaMetrics's `changes` would also count one from before the step.
    moves = tally(scope, Signal.POWER, lambda name: f"{ranged('max', name, length)} - {ranged('min', name, length)}")
    return _named(
        **{name: _usual(scope, name, length) for name in _MEASURES},
        **{name: held_back(scope, reason, length) for name, reason in _REASONS.items()},
        heat=_heat(scope, length) if _offsets(scope) else None,
        moves=moves if with_moves else None,
        replays=tally(scope, Signal.PCIE_REPLAYS, lambda name: ranged("last", name, length)),
        width=reading(scope, Signal.PCIE_WIDTH, lambda name: ranged("last", name, length)),
        max_width=reading(scope, Signal.PCIE_MAX_WIDTH, lambda name: ranged("max", name, length)),
    )


def _table(scope: Scope, queries: list[str], steps: Span, every: timedelta, schema: pl.Schema) -> pl.DataFrame:
    """A column for each name that `_named` gave."""
    models, name = scope.naming.model_labels, f"label.{_NAME}"
    series = [one for query in _packed(queries) for one in scope.client.steps(query, *steps, every)]
    points = scope.frame(series, [_NAME, *models]).with_columns(
        pl.col(name).str.to_lowercase(),
        slot="index",
        model=pl.coalesce(*(f"label.{label}" for label in models), pl.lit("")).str.to_lowercase(),
    )
    points = points.filter(pl.col("value").is_finite())
    keys = [key for key, kind in schema.items() if not kind.is_float()]
    table = points.pivot(name, index=keys, values="value", aggregate_function="max")
    return pl.concat([schema.to_frame(), table], how="diagonal")


def _of_fleet(scope: Scope, measure: str, length: timedelta) -> str:
    """The median of each model's first cards that are busy and cool. Each host has one vote."""
    cool = f"{_heat(scope, length)} < {rule.LIMIT}"
    cards = [cool] if measure == "temperature" and not _offsets(scope) else [_usual(scope, measure, length), cool]
    peers = " and ".join([*cards, _busy(scope, length)])
    return _of_first_cards(scope, f"quantile by {scope.by_model} (0.5, {peers})")


def _of_first_cards(scope: Scope, query: str) -> str:
    """Its filter is filled in, so a server's limits halve the hosts that are judged, and never their peers."""
    return scope.filtered(query, [f'{label}=~"0|"' for label in scope.naming.slot_labels])


def _width(scope: Scope) -> str | None:
    width = reading(scope, Signal.PCIE_WIDTH, lambda name: ranged("last", name, SCREEN))
    return width and f"({width} > 0 and {_busy(scope, SCREEN)})"


def _usual_width(scope: Scope) -> str | None:
    """That of three in four cards. Where more are narrow, their machines were built so."""
    return (width := _width(scope)) and scope.filtered(f"quantile by {scope.by_model} (0.25, {width})")


def _busy(scope: Scope, length: timedelta) -> str:
    return f"{_usual(scope, 'load', length)} >= {rule.BUSY}"


def _heat(scope: Scope, length: timedelta) -> str:
    """The temperature that the rule's limits apply to."""
    return _usual(scope, "temperature", length, _offsets(scope))


def _offsets(scope: Scope) -> dict[str, int]:
    return {row.selector: row.offset for row in scope.rows(Signal.GPU_TEMP) if row.offset}


def _usual(scope: Scope, measure: str, length: timedelta, offsets: Mapping[str, int] | None = None) -> str:
    def over(name: str) -> str:
        less = f" - {offsets[name]}" if offsets and name in offsets else ""
        return f"quantile_over_time({_USUAL}, {_range(name, length)}){less}"

    query = reading(scope, _MEASURES[measure], over)
    assert query, "`can_judge` says so"
    return query


def _range(metric: str, length: timedelta) -> str:
    return f"{metric}{FILTER}[{length.seconds}s] offset 1ms"


def _named(**queries: str | None) -> list[str]:
    """Queries whose answers can be told apart. Those that the server has no metrics for are left out."""
    return [f'label_replace({one}, "{_NAME}", "{name}", "", "")' for name, one in queries.items() if one]


def _packed(queries: list[str]) -> Iterator[str]:
    """As few as a server will take."""
    pack = ""
    for query in queries:
        if pack and len(pack) + len(query) > _LONGEST_QUERY:
            yield pack
            pack = ""
        pack = f"{pack} or {query}" if pack else query
    if pack:
        yield pack
