"""Which events are failures. The rules are data: `policy.toml`, and a site's own file over it."""

from pathlib import Path
from typing import Annotated

import polars as pl
from pydantic import Field

from hearank.core import SettingsError, did_you_mean
from hearank.history.wording import apply_wording
from hearank.settings.history import IncidentSettings
from hearank.settings.loading import load_toml
from hearank.settings.section import Pattern, Section

BUILT_IN = Path(__file__).with_name("policy.toml")
NOT_FAILURES = ("warning", "application", "ignored")
_BY_XID = "xid"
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
            "slurm_reasons": site.slurm_reasons + base.slurm_reasons,
        }
    )


def judge_events(events: pl.DataFrame, settings: IncidentSettings) -> pl.DataFrame:
    """Add a `verdict` (failure, warning, application, ignored, undated or unknown), and each failure's `category`."""
    outcome = pl.col("outcome")
    judged = apply_wording(events.with_columns(outcome=_outcome(load_policy(settings.policy))), settings.ticket_rules)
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
            by_xid if rule.outcome == _BY_XID else pl.lit(rule.outcome)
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
    """Refuse misspellings, since "warnings" would otherwise become a new category of failure."""
    for signal in site.signals:
        if signal not in base.signals:
            raise SettingsError(f"{path}: unknown signal '{signal}'. The signals are: {', '.join(base.signals)}.")
    allowed = [*base.categories, *site.categories, *NOT_FAILURES]
    by_rules = [rule.outcome for rule in site.slurm_reasons if rule.outcome != _BY_XID]
    for outcome in (*site.xids.values(), *site.signals.values(), *by_rules):
        if outcome not in allowed:
            raise SettingsError(
                f"{path}: '{outcome}' is not an outcome.{did_you_mean(outcome, allowed)} "
                f"Use one of {', '.join(allowed)}, or add it to `categories`."
            )
