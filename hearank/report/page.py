"""Filling the templates."""

import base64
import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from hearank.core import DAY, count_of, format_duration
from hearank.domain.changes import Selection, compare_lists
from hearank.domain.risk_list import RiskList
from hearank.evaluation.scorecard import Scorecard
from hearank.history.fleet import History
from hearank.history.observation import record_end
from hearank.report import charts
from hearank.report.cohorts import cohort_tables
from hearank.report.hosts import host_data
from hearank.settings import Settings

_SHORT_NAME = 14
_TEMPLATES = Path(__file__).parent / "templates"
_STYLE, _SCRIPT = ((_TEMPLATES / name).read_text(encoding="utf-8") for name in ("report.css", "report.js"))


def _allow(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


# The page's own style and script may run, and nothing may be fetched. The image is the tab's icon.
CONTENT_SECURITY_POLICY = (
    f"default-src 'none'; style-src {_allow(_STYLE)}; script-src {_allow(_SCRIPT)}; img-src data:; "
    "base-uri 'none'; form-action 'none'"
)


@dataclass(frozen=True)
class Report:
    risks: RiskList
    previous: RiskList | None
    earlier: Iterable[RiskList]  # for each host's risk over time; oldest first, and gone through once
    history: History  # as of the list
    scorecard: Scorecard | None
    why_no_scorecard: str
    stale: bool
    of_the_past: bool  # asked for with an as-of time, so the reader's clock says nothing about it


def render(report: Report, settings: Settings) -> str:
    risks, previous, card, percent = report.risks, report.previous, report.scorecard, settings.lists.percent
    top = risks.top(percent)
    changes = compare_lists(risks, previous, Selection(percent)) if previous else None
    behind = risks.as_of - max(report.history.looked_until, default=record_end(report.history))
    data = host_data(risks, previous, report.earlier, report.history, changes, settings)
    return _environment.get_template("report.html").render(
        report=report,
        risks=risks,
        settings=settings,
        top_name=f"top {percent:g}%",
        top=top,
        changes=changes,
        behind=behind if behind > DAY else None,
        long_names=(risks.hosts["host"].str.len_chars() > _SHORT_NAME).any(),
        silent=risks.hosts["unobserved_since"].count(),
        fleet_risk=risks.hosts.select(pl.mean("probability")).item(),
        cohorts=cohort_tables(risks, report.history, top.height),
        card=card,
        charts=card and (charts.capture(card), charts.over_time(card), charts.calibration(card)),
        data=data | {"expires": None if report.of_the_past else risks.expires.timestamp()},
        policy=CONTENT_SECURITY_POLICY,
        style=Markup(_STYLE),
        script=Markup(_SCRIPT),
    )


def _risk(probability: float) -> str:
    """Small risks keep two significant digits, since 0.0% would read as safe."""
    return f"{probability:.1%}" if probability >= 0.00995 else f"{max(probability * 100, 0.0001):#.2g}%"


def _about(amount: float) -> str:
    """An estimate, to three significant digits."""
    return f"{float(f'{amount:.3g}'):,.0f}"


def _prose(text: str) -> Markup:
    """A message written for a terminal, with its `commands` set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


_environment = Environment(
    loader=FileSystemLoader(_TEMPLATES),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
_environment.filters.update(
    risk=_risk,
    about=_about,
    prose=_prose,
    count_of=count_of,
    duration=format_duration,
    written=format,
    day=lambda time: f"{time.day} {time:%b %Y}",
    moment=lambda time: f"{time.day} {time:%b %Y, %H:%M} UTC",
)
