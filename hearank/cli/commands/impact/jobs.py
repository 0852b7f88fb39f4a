from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from hearank.cli import impact_options as shared
from hearank.cli.options import TIME, format_option, open_store
from hearank.cli.output import show, show_table
from hearank.cli.terms import glosses
from hearank.cli.views import simulated_label
from hearank.core import count_of, some_of
from hearank.core.results import as_document

if TYPE_CHECKING:
    from hearank.advice.measured import MeasuredImpact
    from hearank.advice.measured.fair_test import FairTest
    from hearank.settings import Settings
    from hearank.settings.impact import JobProfile

_COLUMNS = {
    "jobs": ",",
    "host_days": ",.0f",
    "interruptions": ",.6g",
    "per_1000_host_days": "",
    "predicted_rate": ",.3g",
    "GPU-hours_lost": ",.0f",
    "ETTR": ".4f",
    "TOR": ".4f",
    "predicted_TOR": ".4f",
}


@click.command("jobs")
@click.option("--from", "start", type=TIME, help="Only job attempts that began at this UTC time or later.")
@click.option("--to", "end", type=TIME, help="Only those that ended before this one.")
@shared.job_options
@format_option()
def command(start: datetime | None, end: datetime | None, settings: "Settings", job: "JobProfile", output: str) -> None:
    """Measure what failures cost your own jobs, beside what the lists predicted.

    It replays what keeping them off the top would have saved. With a control under [control], it also tests
    whether steering helped.

    \b
    Examples:
      hearank impact jobs --interval 1h --restart 15m
      hearank impact jobs --from 2025-03-01 --format json
    """
    from hearank.queries.measuring import measure_store

    shared.refuse_options("for jobs that really ran", ["pool", "wait_for_repair"])
    measured = measure_store(open_store(), settings, job, start, end)
    tables = {"size": measured.by_size, "month": measured.by_month, "tier": measured.by_tier}
    rows = [{"by": "all", "group": "all"} | measured.total] + [
        {"by": by, "group": row.pop(table.columns[0])} | row for by, table in tables.items() for row in table.to_dicts()
    ]
    if output == "table":
        _show_tables(measured, rows)
    else:
        show(output, rows, {}, document=as_document(measured))


def _show_tables(measured: "MeasuredImpact", rows: list[dict[str, Any]]) -> None:
    total = measured.total
    title = (
        f"{simulated_label(measured.simulated)}{count_of(total['interruptions'], 'interruption')} of "
        f"{count_of(total['jobs'], 'job')}, {measured.start.date()} to {measured.end.date()}, with 95% intervals"
    )
    slowed = (
        f"Waiting for slow GPUs cost a further {total['gpu_hours_slowed']:,.0f}, or {measured.money_slowed:,.0f} "
        f"{measured.currency}, which TOR counts and ETTR does not."
    )
    notes = [
        "",
        f"The jobs ran for {total['gpu_hours']:,.0f} GPU-hours. Lost work and restarts cost "
        f"{total['gpu_hours_lost']:,.0f}, or {measured.money_lost:,.0f} {measured.currency}.",
        *([slowed] if total["gpu_hours_slowed"] else []),
        *([measured.no_saving] if measured.no_saving else map(str, measured.savings)),
        "Host-days are those spent in jobs.",
        *glosses(*_COLUMNS),
        f"Assumed, since the records do not say: {measured.assumptions}.",
        *measured.notes,
        *(_say_fair_test(measured.fair_test) if measured.fair_test else ()),
    ]
    show_table([_shown(row) for row in rows], {"": ""} | _COLUMNS, title=title, notes=notes)


def _shown(row: dict[str, Any]) -> dict[str, Any]:
    from hearank.evaluation.intervals import Estimate

    rate = [row[f"per_1000_host_days{end}"] for end in ("", "_low", "_high")]
    label = {"size": "{} hosts", "tier": "tier: {}"}.get(row["by"], "{}").format(row["group"])
    return row | {
        "": "1 host" if label == "1 hosts" else label,
        "interruptions": round(row["interruptions"], 1),
        "per_1000_host_days": None if rate[0] is None else f"{Estimate(*rate):,.2f}",
        "predicted_rate": row["predicted_per_1000_host_days"],
        "GPU-hours_lost": row["gpu_hours_lost"],
        "ETTR": row["ettr"],
        "TOR": row["tor"],
        "predicted_TOR": row["predicted_tor"],
    }


def _say_fair_test(test: "FairTest") -> Iterator[str]:
    yield ""
    for name, side in (("Steered", test.steered), ("Control", test.control)):
        yield (
            f"{name}: {side.interruptions:,.1f} interruptions in {side.busy_host_days:,.0f} busy host-days, "
            f"on {count_of(side.domains, 'domain')}."
        )
    if test.drawn:
        yield f"Drawn as the control: {some_of(test.drawn, separator='; ')}."
    yield from filter(None, (test.comparison, test.verdict))
