"""Which events are failures. The rules are the TOML files here, `reasons.py`, and a site's over them."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

import polars as pl
from pydantic import BeforeValidator, Field

from hearank.core import SettingsError, did_you_mean
from hearank.domain.line_filter import ERRORS_PACE, OTHERS_PACE, SIGNS_PACE, LineFilter, Sought
from hearank.domain.monitoring import SITE_SIGNAL
from hearank.history.events.health import BY_XID, apply_health_codes, plain_code
from hearank.history.events.reasons import NOT_FAILURES, ReasonRule, judge_reasons
from hearank.history.events.wording import apply_wording
from hearank.settings.history import IncidentSettings
from hearank.settings.loading import load_toml
from hearank.settings.section import Pattern, Section

BUILT_IN = Path(__file__).with_name("policy.toml")
_UNKNOWN = "unknown"
_RESERVED = ("slurm_reserved", "slurm_maintenance")
_WITH_REASONS = ("slurm_reason", "node_condition", *_RESERVED)  # the signals that are judged by their `detail`
_OWN = ("xid", "message", "reported")  # the signals that are not judged by `signals`
_PACES = {"warning": SIGNS_PACE} | dict.fromkeys(["application", "ignored", _UNKNOWN], OTHERS_PACE)
Code = Annotated[int, Field(ge=0, lt=10**9)]
_Name = Annotated[str, Field(min_length=1, max_length=80)]


class MessageRule(Section):
    contains: Annotated[
        tuple[Annotated[str, Field(min_length=3, max_length=200)], ...],
        BeforeValidator(lambda texts: [texts] if isinstance(texts, str) else texts),
        Field(min_length=1),
    ]
    pattern: Pattern = ""
    of_xid: Code | None = None
    outcome: str
    keep: bool = True


class SignKind(Section):
    signals: tuple[str, ...] = ()
    xids: tuple[Code, ...] = ()
    pattern: Pattern = ""
    name: _Name | None = None
    plural: _Name | None = None
    reading: Literal["counter", "flag"] | None = None
    weight: float = Field(1, ge=0, le=1000)
    most: float = Field(64, ge=0, le=1000)


class Policy(Section):
    categories: tuple[str, ...] = ()
    only_if_fatal: tuple[Code, ...] = ()
    always_fatal_sxids: tuple[Code, ...] = ()
    xids: dict[Code, str] = Field({})
    signals: dict[str, str] = Field({})
    health_codes: dict[str, str] = Field({})
    slurm_reasons: tuple[ReasonRule, ...] = ()
    messages: tuple[MessageRule, ...] = ()
    signs: dict[str, SignKind] = Field({})

    @property
    def line_filter(self) -> LineFilter:
        """The graver a kind of line, the more finely its times are kept."""
        paces = (_PACES.get(rule.outcome, ERRORS_PACE) if rule.keep else None for rule in self.messages)
        rules = zip(self.messages, paces, strict=True)
        return LineFilter(tuple(Sought(rule.contains, rule.pattern, rule.of_xid, pace) for rule, pace in rules))


@cache
def _built_in() -> Policy:
    messages, signs = (load_toml(BUILT_IN.with_stem(name), Policy) for name in ("messages", "signs"))
    return load_toml(BUILT_IN, Policy).with_values(messages=messages.messages, signs=signs.signs)


def load_policy(override: Path | None = None) -> Policy:
    base = _built_in()
    if override is None:
        return base
    site = load_toml(override, Policy)
    _check(site, base, override)
    return base.model_copy(
        update={name: getattr(site, name) for name in site.model_fields_set}
        | {
            "categories": base.categories + site.categories,
            "xids": base.xids | site.xids,
            "signals": base.signals | site.signals,
            "health_codes": base.health_codes | {plain_code(code): to for code, to in site.health_codes.items()},
            "messages": site.messages + tuple(rule for rule in base.messages if rule.of_xid not in site.xids),
            "signs": _merged_signs(site.signs, base.signs),
        }
    )


def _merged_signs(site: Mapping[str, SignKind], base: Mapping[str, SignKind]) -> dict[str, SignKind]:
    """A site's new kinds come first. Of a built-in kind, it changes only the keys that it sets."""
    changed = {
        name: kind.with_values(**site[name].model_dump(exclude_unset=True)) if name in site else kind
        for name, kind in base.items()
    }
    return {name: kind for name, kind in site.items() if name not in base} | changed


def judge_events(
    events: pl.DataFrame, settings: IncidentSettings, site_signals: Mapping[str, str] | None = None
) -> pl.DataFrame:
    """Add a `verdict` (failure, warning, application, ignored, undated or unknown), and each failure's `category`.

    `site_signals` gives the outcome of each series that the site has named.
    """
    outcome, policy = pl.col("outcome"), load_policy(settings.policy)
    if site_signals:
        check_outcomes(site_signals.values(), policy.categories, "[prometheus.series]")
        policy = policy.with_values(signals=policy.signals | dict(site_signals))
    by_rule = pl.coalesce(_by_message(events, policy), _by_reason(events, policy))
    judged = apply_health_codes(
        events.with_columns(outcome=pl.coalesce(by_rule, _outcome(policy))), policy.health_codes
    )
    judged = apply_wording(judged, settings.ticket_rules, policy.xids)
    verdict = (
        pl.when(~pl.col("dated"), ~pl.col("open"), pl.col("end").is_null())  # one that was seen to stand is a failure
        .then(pl.lit("undated"))
        .when(outcome.is_null())
        .then(pl.lit("unknown"))
        .when(outcome.is_in(NOT_FAILURES))
        .then(outcome)
        .otherwise(pl.lit("failure"))
    )
    category = pl.coalesce("category", pl.when(~outcome.is_in(NOT_FAILURES)).then(outcome))
    return _continue_outages(judged).with_columns(verdict=verdict, category=category).drop("outcome")


def with_unknown_reason(events: pl.DataFrame, policy: Policy) -> pl.DataFrame:
    """The drains that no rule fits."""
    drains = events.filter(signal="slurm_reason")
    return drains.filter(_by_reason(drains, policy).is_null())


def _outcome(policy: Policy) -> pl.Expr:
    """A category, one of `NOT_FAILURES`, or null where the policy is silent."""
    xid, fatal = pl.col("xid"), pl.col("fatal").fill_null(False)
    by_xid = _by_xid(policy)
    by_signal = pl.col("signal").replace_strict(policy.signals, default=None, return_dtype=pl.String)
    not_fatal = ~fatal & (
        pl.when(signal="sxid")
        .then(~xid.is_in(policy.always_fatal_sxids) & ~by_signal.is_in(NOT_FAILURES))
        .when(signal="xid")
        .then(xid.is_in(policy.only_if_fatal) & ~by_xid.is_in(NOT_FAILURES))
    )
    return (
        pl.when(not_fatal)
        .then(pl.lit("warning"))
        .when(signal="reported")
        .then(by_xid.fill_null("other"))
        .when(signal="xid")
        .then(by_xid)
        .otherwise(by_signal)
    )


def _by_xid(policy: Policy) -> pl.Expr:
    return pl.col("xid").replace_strict(policy.xids, default=None, return_dtype=pl.String)


def _by_message(events: pl.DataFrame, policy: Policy) -> pl.Series:
    outcomes = [None if rule.outcome == _UNKNOWN else rule.outcome for rule in policy.messages]
    return pl.Series(outcomes, dtype=pl.String).gather(policy.line_filter.match(events))


def _by_reason(events: pl.DataFrame, policy: Policy) -> pl.Series:
    signal = events["signal"]
    if not (has_reason := signal.is_in(_WITH_REASONS)).any():  # which saves compiling the patterns
        return pl.repeat(None, events.height, dtype=pl.String, eager=True)
    reasons = events.select(pl.when(has_reason).then(pl.col("detail").fill_null(""))).to_series()
    return judge_reasons(reasons, signal.is_in(_RESERVED), policy.xids, policy.slurm_reasons)


def _continue_outages(events: pl.DataFrame) -> pl.DataFrame:
    """Slurm starts a new row whenever a reason is edited. Once an outage is a failure, it stays one to its end."""
    if "slurm" not in events["source"]:
        return events
    outcome = pl.col("outcome")
    begins = (pl.col("start") != pl.col("end").shift()) | (pl.col("host") != pl.col("host").shift())
    begins |= pl.col("signal") == "slurm_idle"  # the node is back, or out of the cluster
    cause = pl.when(~outcome.is_in(NOT_FAILURES)).then(outcome).forward_fill().over("outage")
    rows = (
        events.with_row_index()
        .filter(source="slurm")
        .sort("host", "start", "end", "detail", nulls_last=True)
        .with_columns(outage=begins.fill_null(True).cum_sum())
        .select("index", pl.coalesce(cause, outcome))
    )
    return events.with_columns(events["outcome"].scatter(rows["index"], rows["outcome"]))


def _check(site: Policy, base: Policy, path: Path) -> None:
    for name, kind in site.signs.items():
        if name not in base.signs and not (kind.signals or kind.xids):
            raise SettingsError(
                f"{path}: there is no kind of sign '{name}'.{did_you_mean(name, base.signs)} "
                "A new one needs `signals` or `xids`."
            )
    of_signs = (signal for kind in site.signs.values() for signal in kind.signals)
    for signal in (*site.signals, *(one for one in of_signs if not one.startswith(SITE_SIGNAL) and one not in _OWN)):
        if signal not in base.signals:
            raise SettingsError(f"{path}: unknown signal '{signal}'. The signals are: {', '.join(base.signals)}.")
    may_defer = [*(rule.outcome for rule in site.slurm_reasons), *site.health_codes.values()]
    outcomes = [*site.xids.values(), *site.signals.values(), *(one for one in may_defer if one != BY_XID)]
    outcomes += [rule.outcome for rule in site.messages if rule.outcome != _UNKNOWN]
    check_outcomes(outcomes, base.categories + site.categories, path)


def check_outcomes(outcomes: Iterable[str], categories: Iterable[str], where: Path | str) -> None:
    """Refuse misspellings, since "warnings" would otherwise become a new category of failure."""
    allowed = [*categories, *NOT_FAILURES]
    for outcome in outcomes:
        if outcome not in allowed:
            raise SettingsError(
                f"{where}: '{outcome}' is not an outcome.{did_you_mean(outcome, allowed)} "
                f"Use one of {', '.join(allowed)}, or add it to the policy's `categories`."
            )
