"""What a server is asked about cards: which hosts are suspect, and then all that the rule needs of those.

Nearly all of a server's work is in selecting series, and two uses of one metric share none of it. So the screen selects
each of the whole fleet's metrics once, and does its arithmetic by host. The rest is asked of named hosts, or of each
host's first card.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import datetime, timedelta
from functools import partial

import polars as pl

from hearank.core import Span
from hearank.core.times import EPOCH
from hearank.domain.degradation import READINGS, STEP
from hearank.sources.prometheus.degradation import rule
from hearank.sources.prometheus.degradation.rule import SCREEN
from hearank.sources.prometheus.exporters import Signal
from hearank.sources.prometheus.liveness.roster import own_name
from hearank.sources.prometheus.scope import FILTER, Scope, ranged
from hearank.sources.prometheus.signals import held_back, reading, rough_reading, tally

SUSPECTS = pl.Schema({name: READINGS[name] for name in ("host", "time")})
_SCORES = pl.Schema(SUSPECTS | {"value": pl.Float64()})
_MEASURES = {"clock": Signal.SM_CLOCK, "temperature": Signal.GPU_TEMP, "power": Signal.POWER, "load": Signal.GPU_UTIL}
_REASONS = {"by_heat": Signal.HELD_BY_HEAT, "by_brake": Signal.HELD_BY_BRAKE, "by_cap": Signal.HELD_BY_CAP}
_MEMORY = {"memory_used": Signal.FB_USED, "memory_load": Signal.MEMORY_UTIL}
# The quantile that is a step's reading. A card that alternates between its top clock and its cap is not low in both.
_USUAL = 0.6
# A host's score is in degrees. A card at 90% of its top clock makes any host's `rule.LIMIT`, and one at half `_PLAIN`.
_A_PERCENT, _PLAIN = 7, 320
_NAME = "statistic"
_LONGEST_QUERY = 14_000  # VictoriaMetrics refuses 16 KiB


def can_judge(scope: Scope) -> bool:
    return any(_each_exporter(scope))


def read_unjudged(scope: Scope, at: datetime, length: timedelta) -> tuple[str, ...]:
    """The hosts that have a card with no utilisation, as one has that is cut into MIG slices."""
    hosts, last = set[str](), partial(ranged, "last", length=length)
    for own in _each_exporter(scope):
        clock, load = (rough_reading(own, _MEASURES[name], last) for name in ("clock", "load"))
        query = f"group by {own.by_host()} ({clock} unless on {own.by_card} {load})"
        hosts.update(scope.steps(query, (at, at), SCREEN)["host"].drop_nulls())
    return tuple(sorted(hosts))


def screen_length(scrape: timedelta) -> timedelta:
    """A screen looks at its own step, unless that may have no sample."""
    return STEP if scrape < STEP else max(SCREEN, scrape)


def read_suspects(scope: Scope, labels: list[str], screens: Span, length: timedelta) -> pl.DataFrame:
    """Each `host` that has a card which the rule may find, at the `time` of each screen."""

    def read(queries: list[str]) -> pl.DataFrame:
        found = (scope.steps(query, screens, SCREEN).select(list(_SCORES)) for query in _packed(queries))
        return pl.concat([_SCORES.to_frame(), *found]).drop_nulls()

    def look_again(hosts: pl.DataFrame, sign: Callable[[Scope, timedelta], str]) -> pl.DataFrame:
        queries = _of_hosts(scope, labels, set(hosts["host"]), [sign(own, length) for own in exporters])
        return hosts.join(read(queries), on=list(SUSPECTS), how="semi")

    exporters, score = list(_each_exporter(scope)), pl.col("value")
    scores = read([sign for own in exporters for sign in _signs(own, length)])
    plain, doubtful = scores.filter(score >= _PLAIN), scores.filter(score < _PLAIN)
    found = plain, look_again(doubtful.filter(score >= rule.LIMIT), _held_back), look_again(doubtful, _leak)
    return pl.concat(found).select(list(SUSPECTS)).unique()


def read_cards(
    scope: Scope, labels: list[str], hosts: Collection[str], steps: Span, every: timedelta, length: timedelta
) -> pl.DataFrame:
    """`rule.CARDS` of some hosts, which these labels name."""
    statistics = [query for own in _each_exporter(scope) for query in _statistics(own, length, in_full=every == STEP)]
    queries = _of_hosts(scope, labels, hosts, statistics)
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


def _of_hosts(scope: Scope, labels: list[str], hosts: Collection[str], queries: list[str]) -> list[str]:
    """A name stands in each selector, so few go in one query."""
    batches = scope.labelled(labels, {own_name(scope, host) for host in hosts}, hours=40)
    return [scope.filtered(query, [one]) for among in batches for query in queries for one in among]


def _signs(scope: Scope, length: timedelta) -> list[str]:
    """Queries that give a score to the hosts that are worth a second look. `_PLAIN` needs none."""
    plain = [
        f"{share} >= {rule.HELD}"
        for reason in (Signal.HELD_BY_HEAT, Signal.HELD_BY_BRAKE)
        if (share := held_back(scope, reason, length))
    ]
    if width := _width(scope):
        plain.append(f"{width} < on {scope.by_model} group_left() {_usual_width(scope)}")
    # Long enough for two samples of a slow scrape.
    many = rule.REPLAYS_A_MINUTE * STEP.seconds / 60
    if replays := tally(scope, Signal.PCIE_REPLAYS, lambda name: f"increase({_range(name, 2.5 * length)}) >= {many}"):
        plain.append(replays)
    return [
        *_named(score=_score(scope, length)),
        *(f"group by {scope.by_host()} ({one}) * {_PLAIN}" for one in plain),
    ]


def _score(scope: Scope, length: timedelta) -> str:
    """The heat of a host's hottest card, and more if a busy one is neither at its model's top clock nor at its cap.

    The hosts' first cards show what those two are. The fewer that can, the wider is the margin.
    So this passes over a card under `rule.HOT` that draws as much as the top hundredth of its model.
    """
    clock, power = (_usual(scope, name, length, rough=True) for name in ("clock", "power"))
    model, busy = scope.by_model, _busy(scope, length)

    def highest(measure: str, witnesses: str) -> str:
        return _of_first_cards(scope, f"(quantile by {model} (0.99, {measure}) * (1 + 2 / {witnesses}))")

    below_top = f"{clock} <= on {model} group_left() quantile by {model} (0.99, {clock}) * {rule.A_NOTCH_LOWER}"
    top = highest(clock, f"sum by {model} ({_usual(scope, 'load', length, rough=True)} >= bool {rule.BUSY})")
    cap = highest(power, f"count by {model} ({_both(scope, below_top, busy)})")
    at_cap = f"{power} > on {model} group_left() {cap} * {rule.UNDER_CAP}"
    slowest = f"min by {_by_host(scope)} ({_both(scope, clock, busy)} unless on {scope.by_card} {at_cap})"
    share = f"{slowest} / on {model} group_left() {top} <= {rule.A_NOTCH_LOWER}"
    return f"{_heat_plus(scope, length, f'{100 * _A_PERCENT} * (1 - ({share}))')} >= {rule.HOT}"


def _held_back(scope: Scope, length: timedelta) -> str:
    """A card at its limit, or one behind its siblings in both clock and power: by 10%, or by a notch in a warm host."""
    clock, power = (_usual(scope, name, length, rough=True) for name in ("clock", "power"))
    host = _by_host(scope)
    draws_less = f"{power} <= on {host} group_left() max by {host} ({power}) * {rule.UNDER_CAP}"
    slowest = f"min by {host} ({_both(scope, clock, draws_less, _busy(scope, length))})"
    share = f"{slowest} / max by {host} ({clock}) <= {rule.A_NOTCH_LOWER}"
    return f"{_heat_plus(scope, length, f'{rule.LIMIT} * ({share} <= bool {rule.LOW})')} >= {rule.LIMIT}"


def _heat_plus(scope: Scope, length: timedelta, behind: str) -> str:
    """Of each host's hottest card. Where a card is `behind` at all, a warm one counts as if it were at its limit."""
    (more,) = _named(more=f"{rule.LIMIT - rule.WARM} + {behind}")
    return f"sum by {_by_host(scope)} (max by {_by_host(scope)} ({_heat(scope, length, rough=True)}) or {more})"


def _leak(scope: Scope, length: timedelta) -> str:
    """A hot card that is a little slower than its siblings, whatever it draws."""
    clock, host = _usual(scope, "clock", length, rough=True), _by_host(scope)
    hot = _both(scope, clock, f"{_heat(scope, length, rough=True)} >= {rule.HOT}")
    return f"min by {host} ({hot}) / quantile by {host} (0.75, {clock}) >= {rule.LOW_IN_FLEET} <= {rule.LEAKING}"


def _statistics(scope: Scope, length: timedelta, *, in_full: bool) -> list[str]:
    def last(name: str) -> str:
        return ranged("last", name, length)

    # VictoriaMetrics's `changes` would also count one from before the step.
    moves = tally(scope, Signal.POWER, lambda name: f"{ranged('max', name, length)} - {ranged('min', name, length)}")
    samples = tally(scope, Signal.POWER, lambda name: ranged("count", name, length))
    memory = {name: reading(scope, one, lambda name: ranged("avg", name, length)) for name, one in _MEMORY.items()}
    replays = tally(scope, Signal.PCIE_REPLAYS, last)
    return _named(
        **{name: _usual(scope, name, length) for name in _MEASURES},
        **{name: held_back(scope, reason, length) for name, reason in _REASONS.items()},
        **({"moves": moves, "samples": samples, **memory} if in_full else {}),
        heat=_heat(scope, length) if _offsets(scope) else None,
        power_limit=reading(scope, Signal.POWER_LIMIT, last),
        replays=replays if in_full else replays and f"{replays} > 0",
        width=reading(scope, Signal.PCIE_WIDTH, last),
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
    cool = f"{_heat(scope, length, rough=True)} < {rule.LIMIT}"
    is_heat = measure == "temperature" and not _offsets(scope)
    cards = [cool] if is_heat else [_usual(scope, measure, length, rough=True), cool]
    peers = _both(scope, *cards, _busy(scope, length))
    return _of_first_cards(scope, f"quantile by {scope.by_model} (0.5, {peers})")


def _of_first_cards(scope: Scope, query: str) -> str:
    """Its filter is filled in, so a server's limits halve the hosts that are judged, and never their peers."""
    return scope.filtered(query, scope.first_cards)


def _width(scope: Scope) -> str | None:
    width = reading(scope, Signal.PCIE_WIDTH, lambda name: ranged("last", name, SCREEN))
    return width and f"({_both(scope, f'{width} > 0', _busy(scope, SCREEN))})"


def _usual_width(scope: Scope) -> str | None:
    """That of three in four cards. Where more are narrow, their machines were built so."""
    return (width := _width(scope)) and scope.filtered(f"quantile by {scope.by_model} (0.25, {width})")


def _busy(scope: Scope, length: timedelta) -> str:
    return f"{_usual(scope, 'load', length, rough=True)} >= {rule.BUSY}"


def _by_host(scope: Scope) -> str:
    return scope.by_host(*scope.naming.model_labels)


def _both(scope: Scope, *queries: str) -> str:
    """The first one's values, of the cards that all of them have."""
    return f" and on {scope.by_card} ".join(queries)


def _heat(scope: Scope, length: timedelta, *, rough: bool = False) -> str:
    """The temperature that the rule's limits apply to."""
    return _usual(scope, "temperature", length, _offsets(scope), rough=rough)


def _offsets(scope: Scope) -> dict[str, int]:
    return {row.selector: row.offset for row in scope.rows(Signal.GPU_TEMP) if row.offset}


def _usual(
    scope: Scope, measure: str, length: timedelta, offsets: Mapping[str, int] | None = None, *, rough: bool = False
) -> str:
    def over(name: str) -> str:
        less = f" - {offsets[name]}" if offsets and name in offsets else ""
        return f"quantile_over_time({_USUAL}, {_range(name, length)}){less}"

    query = (rough_reading if rough else reading)(scope, _MEASURES[measure], over)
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
