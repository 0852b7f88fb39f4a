"""Actions that a card's own evidence asks for. The rules are data: `rules.toml`, and a site's file over it."""

from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Literal, Self

import polars as pl
from pydantic import Field, model_validator

from hearank.advice.actions.answers import answered_events
from hearank.advice.actions.wording import say_time
from hearank.core import EARLIEST, HOUR, SettingsError
from hearank.domain.actions import Action
from hearank.domain.faults import IS_FOLLOWED, REMAP_FAILED
from hearank.domain.installations import IS_NAMED
from hearank.domain.monitoring import SITE_SIGNAL
from hearank.domain.records import EVENTS
from hearank.history.cards.named_cards import named_cards
from hearank.history.events.policy import load_policy
from hearank.history.fleet import History
from hearank.history.incidents.merging import IS_TICKET
from hearank.settings.loading import load_toml
from hearank.settings.section import Duration, Pattern, Section

BUILT_IN = Path(__file__).with_name("rules.toml")
_WEEK = timedelta(days=7)
_START, _SIGNAL = pl.col("start"), pl.col("signal")
# A ticket may be open long after the reset that it asked for.
_STANDS = pl.col("open") & IS_FOLLOWED
# A metric's event gives its reading at the end of its text.
_READING = pl.col("detail").str.extract(": ([0-9]+)$").cast(pl.Int64)


class Rule(Section):
    action: Literal["return", "inspect", "reset"] = "reset"
    reboot: bool | Pattern = False
    signals: tuple[str, ...] = ()
    xids: tuple[int, ...] = ()
    pattern: Pattern = ""
    only_failures: bool = False
    after_xids: tuple[int, ...] = ()
    at_least: int | None = Field(None, ge=1)
    rose_by: int | None = Field(None, ge=1)
    lasts: Duration | None = None
    cleared_by: tuple[str, ...] = ()
    off: bool = False
    why: str = ""
    source: str = ""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not (self.off or ((self.signals or self.xids) and self.why and self.source)):
            raise ValueError("a rule needs `signals` or `xids`, `why` and `source`, unless it has `off = true`.")
        if (self.at_least or self.rose_by) and self.xids:
            raise ValueError("`at_least` and `rose_by` are for counters' readings, so they cannot go with `xids`.")
        if self.reboot and self.action != "reset":
            raise ValueError('`reboot` goes only with `action = "reset"`.')
        return self

    def asks_for_reboot(self, texts: pl.Series) -> bool:
        return self.reboot if isinstance(self.reboot, bool) else texts.str.contains(f"(?i){self.reboot}").any()


class Rules(Section):
    rules: dict[str, Rule] = Field({})


def load_rules(site: Path | None) -> dict[str, Rule]:
    built_in, own = load_toml(BUILT_IN, Rules).rules, load_toml(site, Rules).rules if site else {}
    signals = list(load_policy(None).signals)
    for name, rule in own.items():
        if rule.off and not rule.why and name not in built_in:
            raise SettingsError(f"{site}: there is no rule '{name}' to turn off. They are: {', '.join(built_in)}.")
        for signal in (*rule.signals, *rule.cleared_by):
            if signal not in signals and not signal.startswith(SITE_SIGNAL):
                raise SettingsError(f"{site}: unknown signal '{signal}'. The signals are: {', '.join(signals)}.")
    rules = built_in | own
    return {name: rule for name, rule in rules.items() if not rule.off}


def signals_read(site: Path | None) -> set[str]:
    """By the rules in force, or by the built-in ones while a site's file is wrong, which must stop no poll."""
    try:
        rules = load_rules(site)
    except SettingsError:
        rules = load_rules(None)
    return {signal for rule in rules.values() for signal in (*rule.signals, *rule.cleared_by)}


def ruled_actions(history: History, rules: dict[str, Rule], answers: pl.DataFrame | None = None) -> Iterator[Action]:
    """For each rule in turn, one for each card that meets it. A host gets one reset or inspection for all its cards.

    The events that `answers` cover ask for nothing.
    """
    events = _of_present_cards(history, rules)
    for name, rule in rules.items():
        met = _meeting(rule, events, history)
        if answers is not None and answers.height and met.height:
            met = met.join(answered_events(events, rule.action, answers), on=["event", "part"], how="anti")
        subject = ["host", "part"] if rule.action == "return" else ["host"]
        for _, rows in _told_once(met).sort("start", "part").group_by(subject, maintain_order=True):
            newest, parts = rows.row(-1, named=True), rows["part"].unique()
            gpus = (parts != "").sum()
            xid = f"Xid {newest['xid']}, " if newest["xid"] else ""
            told = "says a ticket, " if newest["ticketed"] in rule.signals else ""
            when = f"{'' if newest['dated'] else 'already so '}{say_time(newest['start'])}"
            yield Action(
                action=rule.action,
                host=newest["host"],
                **({name: newest[name] for name in ("gpu", "slot", "serial")} if len(parts) == 1 else {}),
                why=f"{rule.why} ({told}{xid}{f'{gpus} GPUs, ' if gpus > 1 else ''}{when}).",
                rule=name,
                source=rule.source,
                evidence_at=newest["start"],
                reboot=rule.asks_for_reboot(rows["detail"]),
            )


def _told_once(events: pl.DataFrame) -> pl.DataFrame:
    """Sources call one GPU by different names, or by none. Of each incident, keep the account that names it best."""
    unnamed = pl.col("part") == ""
    best = pl.struct("source", unnamed)
    return events.sort(pl.col("card").is_null(), unnamed, IS_TICKET, "start", "source").filter(
        pl.col("incident").is_null() | pl.col("card").is_not_null() | (best == best.first().over("incident"))
    )


def _of_present_cards(history: History, rules: dict[str, Rule]) -> pl.DataFrame:
    """The events that any rule reads, each under the `host` that has its `part` now: its card, or else its slot."""
    read = pl.any_horizontal(
        False, *(_fits((*rule.signals, *rule.cleared_by), (*rule.xids, *rule.after_xids)) for rule in rules.values())
    )
    kinds = (
        history.all_failures.with_columns(incident=pl.col("opens_incident").cum_sum()),
        history.warnings,
        history.readings,
    )
    columns = pl.selectors.by_name(*EVENTS, "incident", require_all=False)
    present = history.cards.filter(pl.col("until").is_null()).select("gpu", "serial", now_in="host", now_at="slot")
    ticketed = _ticketed_signal(present, history)
    events = pl.concat(
        (kind.with_columns(ticketed=ticketed).filter(read).select(columns, "ticketed") for kind in kinds),
        how="diagonal",
    ).with_row_index("event")
    named = named_cards(events, history).select("event", "card", "slot")
    events = events.drop("gpu").join(named, on="event", how="left")

    has_left = pl.col("card").is_in(history.cards["gpu"].implode()) & pl.col("now_in").is_null()
    # With no card named, any change of hardware may have been the cure. A host's first failure is no such change,
    # though without an inventory its service begins then.
    entered = history.serving.filter(history.has_inventory).select("host", time="in_service_from")
    changed = pl.concat([history.swaps.select("host", "time"), entered])
    return (
        events.join(present, left_on="card", right_on="gpu", how="left")
        .join(changed.group_by("host").agg(changed=pl.max("time")), on="host", how="left")
        .filter(~has_left.fill_null(False), pl.col("card").is_not_null() | (pl.col("changed") < _START).fill_null(True))
        .with_columns(
            happened_in="host", host=pl.coalesce("now_in", "host"), slot=pl.coalesce("now_at", "slot"), gpu="card"
        )
        .with_columns(pl.when(IS_NAMED).then(pl.col("gpu", "serial")), part=pl.coalesce("card", "slot", pl.lit("")))
        .join(history.serving, on="host", how="semi")
    )


def _ticketed_signal(present: pl.DataFrame, history: History) -> pl.Expr:
    """A ticket's category, spelt as a signal. A closed ticket's card has mostly been replaced, on record or not."""
    seen = present.drop_nulls("now_at")  # a card that only tickets name has no slot, and may have left long ago
    is_still_there = pl.col("gpu").is_in(pl.concat([seen["gpu"], seen["serial"]]).implode())
    is_news = (pl.col("end") == _START).fill_null(True) & (history.as_of - _WEEK <= _START)  # a table with no ends
    # The swap itself tells whether this card left, and the card's record still needs its ticket.
    was_swapped = pl.struct("host", time="end").is_in(history.swaps.select("host", "time").to_struct().implode())
    holds = pl.col("open") | is_still_there | is_news | was_swapped
    category = pl.when(IS_TICKET, holds).then("category").str.to_lowercase()
    return category.str.replace_all("[ -]+", "_").str.replace("^row_?remap(ping)?_fail(ed|ure)$", REMAP_FAILED)


def _fits(signals: tuple[str, ...], xids: tuple[int, ...]) -> pl.Expr:
    by_xid = pl.col("xid").is_in(xids) & (_SIGNAL != "sxid")
    return _SIGNAL.is_in(signals) | (pl.col("ticketed").is_in(signals) | by_xid).fill_null(False)


def _meeting(rule: Rule, events: pl.DataFrame, history: History) -> pl.DataFrame:
    part = ["host", "part"]
    met = events.filter(_fits(rule.signals, rule.xids))
    if rule.pattern:
        met = met.filter(pl.col("detail").str.contains(f"(?i){rule.pattern}"))
    if rule.only_failures:
        met = met.drop_nulls("incident")
    if rule.after_xids:
        earlier = events.filter(pl.col("xid").is_in(rule.after_xids)).select(*part, earlier="start")
        follows = met.join(earlier, on=part).filter((_START - pl.col("earlier")).is_between(0 * HOUR, HOUR))
        met = met.join(follows, on="event", how="semi")
    if rule.at_least or rule.rose_by:
        met = met.join(_high_enough(rule, met, history), on=part, how="semi")
    if rule.lasts is not None:
        met = met.filter(_STANDS | (history.as_of - rule.lasts <= _START))
    cleared = events.filter(_SIGNAL.is_in(rule.cleared_by)).group_by(part).agg(cleared=pl.max("start"))
    met = met.join(cleared, on=part, how="left").filter((pl.col("cleared") < _START).fill_null(True))
    if rule.action == "reset":
        repairs = history.all_failures.filter(pl.col("end") > _START).select("host", time="end")
        back = pl.concat([repairs, history.swaps.select("host", "time"), history.burn_ins]).group_by("host").max()
        met = met.join(back, on="host", how="left").filter(
            _STANDS | (pl.col("time").fill_null(EARLIEST) <= _START), happened_in=pl.col("host")
        )
    return met


def _high_enough(rule: Rule, readings: pl.DataFrame, history: History) -> pl.DataFrame:
    # A count that was already set when the record began did not rise then.
    earlier = _READING.filter((history.as_of - _WEEK > _START) | ~pl.col("dated")).max().fill_null(0)
    counters = readings.group_by("host", "part", "signal").agg(now=_READING.max(), rise=_READING.max() - earlier)
    totals = counters.group_by("host", "part").agg(pl.sum("now", "rise"))
    return totals.filter(pl.col("now") >= (rule.at_least or 0), pl.col("rise") >= (rule.rose_by or 0))
