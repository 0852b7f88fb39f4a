"""Which events are failures. The rules are data: `policy.toml`, and a site's own file over it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated

import polars as pl
from pydantic import Field

from hearank.core import SettingsError, did_you_mean
from hearank.history.health import BY_XID, apply_health_codes, plain_code
from hearank.history.wording import apply_wording
from hearank.settings.history import IncidentSettings
from hearank.settings.loading import load_toml
from hearank.settings.section import Pattern, Section

BUILT_IN = Path(__file__).with_name("policy.toml")
NOT_FAILURES = ("warning", "application", "ignored")
Code = Annotated[int, Field(ge=0, lt=10**9)]


class ReasonRule(Section):
    pattern: Pattern
    outcome: str


class Policy(Section):
    categories: tuple[str, ...] = ()
    only_if_fatal: tuple[Code, ...] = ()
    always_fatal_sxids: tuple[Code, ...] = ()
    xids: dict[Code, str] = Field({})
    signals: dict[str, str] = Field({})
    health_codes: dict[str, str] = Field({})
    slurm_reasons: tuple[ReasonRule, ...] = ()


def load_policy(override: Path | None = None) -> Policy:
    base = load_toml(BUILT_IN, Policy)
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
            "slurm_reasons": site.slurm_reasons + base.slurm_reasons,
        }
    )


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
    judged = apply_health_codes(events.with_columns(outcome=_outcome(policy)), policy.health_codes)
    judged = apply_wording(judged, settings.ticket_rules)
    verdict = (
        pl.when(~pl.col("dated"))
        .then(pl.lit("undated"))
        .when(outcome.is_null())
        .then(pl.lit("unknown"))
        .when(outcome.is_in(NOT_FAILURES))
        .then(outcome)
        .otherwise(pl.lit("failure"))
    )
    category = pl.coalesce("category", pl.when(~outcome.is_in(NOT_FAILURES)).then(outcome))
    return _continue_outages(judged).with_columns(verdict=verdict, category=category).drop("outcome")


def _outcome(policy: Policy) -> pl.Expr:
    """A category, one of `NOT_FAILURES`, or null where the policy is silent."""
    xid, fatal = pl.col("xid"), pl.col("fatal").fill_null(False)
    by_xid = xid.replace_strict(policy.xids, default=None, return_dtype=pl.String)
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
        .when(signal="slurm_reason")
        .then(_by_reason(policy, by_xid))
        .otherwise(by_signal)
    )


def _by_reason(policy: Policy, by_xid: pl.Expr) -> pl.Expr:
    reason = pl.when(signal="slurm_reason").then(pl.col("detail").fill_null(""))
    return pl.coalesce(
        pl.when(reason.str.contains(f"(?i){rule.pattern}")).then(
            by_xid if rule.outcome == BY_XID else pl.lit(rule.outcome)
        )
        for rule in policy.slurm_reasons
    )


def _continue_outages(events: pl.DataFrame) -> pl.DataFrame:
    """Slurm starts a new row whenever a reason is edited. Once an outage is a failure, it stays one to its end."""
    outcome = pl.col("outcome")
    begins = (pl.col("start") != pl.col("end").shift()) | (pl.col("host") != pl.col("host").shift())
    cause = pl.when(~outcome.is_in(NOT_FAILURES)).then(outcome).forward_fill().over("outage")
    rows = (
        events.with_row_index()
        .filter(source="slurm")
        .sort("host", "start", "end", "detail", nulls_last=True)
        .with_columns(outage=begins.fill_null(True).cum_sum())
        .select("index", pl.coalesce(cause, outcome))
    )
    return events.with_columns(events["outcome"].scatter(rows["index"], rows["outcome"])) if rows.height else events


def _check(site: Policy, base: Policy, path: Path) -> None:
    for signal in site.signals:
        if signal not in base.signals:
            raise SettingsError(f"{path}: unknown signal '{signal}'. The signals are: {', '.join(base.signals)}.")
    may_defer = [*(rule.outcome for rule in site.slurm_reasons), *site.health_codes.values()]
    outcomes = [*site.xids.values(), *site.signals.values(), *(one for one in may_defer if one != BY_XID)]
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
