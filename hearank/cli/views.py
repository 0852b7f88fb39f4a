"""How lists and backtests are shown, by every command that shows one."""

import sys
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from hearank.cli.options import Exit
from hearank.cli.output import show, show_table, show_text
from hearank.cli.terms import glosses
from hearank.core import Subject, count_of, format_duration, format_time, now, some_of, warn

if TYPE_CHECKING:
    import polars as pl

    from hearank.domain.risk_list import RiskList
    from hearank.evaluation.backtest import Backtest


def simulated_label(simulated: bool) -> str:
    """What a title starts with, so that nobody takes a simulation's figures for real ones."""
    return "SIMULATED DATA. " if simulated else ""


def show_troubles(troubles: "pl.DataFrame", simulated: bool) -> None:
    from hearank.domain.troubles import say_troubles

    if lines := say_troubles(troubles):
        show_text([simulated_label(simulated) + lines[0], *lines[1:], ""])


def outage_notes(incidents: "pl.DataFrame") -> list[str]:
    if not (shared := incidents["outage"].count()):
        return []
    outages = count_of(incidents["outage"].drop_nulls().n_unique(), "outage")
    return [f"Of these, {shared:,} belong to {outages}, and count against no host."]


def show_hosts(risks: "RiskList", top: "pl.DataFrame", notes: Sequence[str] = ()) -> None:
    from hearank.domain.risk_list import say_horizon

    title = (
        f"{simulated_label(risks.simulated)}The {top.height:,} riskiest of {count_of(risks.ranked.height, 'host')} "
        f"as of {risks.as_of:%Y-%m-%d %H:%M} UTC"
    )
    footer = [f"Probability of a failure within {say_horizon(risks.horizon_days)}, by model {risks.model}."]
    if on_probation := risks.hosts.drop_nulls("probation_until")["host"].to_list():
        footer.append(
            f"On probation after a failure or a silence, and not in the safe tier ({len(on_probation):,}): "
            f"{some_of(on_probation)}"
        )
    status = {"status": ""} if (top["status"] != "up").any() else {}
    digits = ".1%" if risks.horizon_days >= 1 else ".2%"
    columns = {"rank": "d", "host": "", **status, "probability": digits, "reason": ""}
    show_table(top.select(*columns).to_dicts(), columns, title=title, notes=["", *footer, *notes])


def exit_if_stale(as_of: datetime, expires: datetime, asked_for: datetime | None) -> None:
    at = asked_for or now()
    if at >= expires:
        warn(
            "list.stale",
            Subject("list"),
            f"This list is stale: it is {format_duration(at - as_of)} old, and expired at {format_time(expires)}.",
            "`hearank rank` makes a newer one.",
        )
        sys.exit(Exit.STALE)


def show_backtest(backtest: "Backtest", output: str) -> None:
    from hearank.domain.risk_list import say_horizon
    from hearank.evaluation.comparison import CONFIGURED
    from hearank.evaluation.metrics import HEADLINE
    from hearank.evaluation.warned import WARNED

    comparison = backtest.comparison
    results = comparison.results
    rows = backtest.table.to_dicts()
    if output != "table":
        show(output, rows, {}, document=backtest.document())
        return
    title = (
        f"{simulated_label(backtest.simulated)}Backtest on {count_of(comparison.dates, 'date')} with a failure, "
        f"{comparison.first.date()} to {comparison.last.date()}, over {say_horizon(comparison.horizon_days)}, "
        "with 95% intervals"
    )
    headline = [{"ranker": result.ranker, **result.metrics} for result in results]
    verdicts = ["", *glosses(*HEADLINE), "", *(result.verdict() for result in results), ""]
    show_table(headline, {"ranker": ""} | dict.fromkeys(HEADLINE, ".3f"), title=title, notes=verdicts)
    if comparison.failures:
        title = f"Of {count_of(comparison.failures, 'failure')}, the share whose host was at the top of the newest list"
        show_table(headline, {"ranker": ""} | dict.fromkeys(WARNED, ".3f"), title=title, notes=[""])
    totals = dict.fromkeys(("expected", "observed", "expected_top", "observed_top"), ",.0f")
    columns = {"ranker": "", "ndcg@10": ".3f", "ndcg@20": ".3f", "hit@20%": ".3f", "brier": ".5f", **totals}
    title = "Deeper in the list, and failures expected in the fleet and its top 5%"
    show_table(rows, columns, title=title, notes=["", *glosses("brier"), ""])
    chosen = next((result for result in results if result.ranker == CONFIGURED), results[0])
    if chosen.differences:
        gaps = [
            {"metric": name, "baseline": chosen.versus[name], "difference": gap}
            for name, gap in chosen.differences.items()
        ]
        columns = {"metric": "", "baseline": "", "difference": "+.3f"}
        show_table(gaps, columns, title=f"{chosen.ranker} against the best baseline", notes=[""])
    columns = {"decile": "d", "rows": ",.0f", "predicted": ".2%", "failed": ".2%"}
    title = f"Calibration of {chosen.ranker}: the share predicted to fail and that failed, by tenths of risk"
    show_table(chosen.deciles, columns, title=title)
