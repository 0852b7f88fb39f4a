from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

import click

from hearank.cli.options import TIME, format_option, horizon_option, open_store, read_settings
from hearank.cli.output import show
from hearank.cli.views import exit_if_stale, simulated_label
from hearank.core import count_of, format_duration, printable

if TYPE_CHECKING:
    from hearank.jobs.explain import Explanation

_INCIDENTS_SHOWN = 20


@click.command("explain")
@click.argument("host")
@click.option("--as-of", type=TIME, help="Explain the list that stood at this UTC time.  [default: the newest]")
@horizon_option
@format_option()
def command(host: str, as_of: datetime | None, horizon: timedelta | None, output: str) -> None:
    """Say why a host ranks where it does, fit to paste in a ticket.

    \b
    Example:
      hearank explain gpu-0042
    """
    from hearank.jobs.explain import explain

    found = explain(open_store(), read_settings(), host, as_of, horizon)
    if output == "table":
        click.echo("\n".join(map(printable, _ticket(found))))
    else:
        show(output, found.reasons, dict.fromkeys(("cause", "factor", "reason"), ""), document=asdict(found))
    exit_if_stale(found.as_of, found.expires, as_of)


def _ticket(found: "Explanation") -> Iterator[str]:
    from hearank.domain.risk_list import say_horizon

    yield f"{simulated_label(found.simulated)}{found.host} as of {found.as_of:%Y-%m-%d %H:%M} UTC (model {found.model})"
    if found.metadata:
        yield ", ".join(f"{name}: {value}" for name, value in found.metadata.items())
    yield ""
    if found.probability is None or found.fleet_probability is None:
        yield f"Down since {found.down_since}, so it has no rank."
    else:
        digits = ".2%" if found.horizon_days >= 1 else ".3%"
        yield (
            f"Rank {found.rank:,} of {found.ranked:,}. "
            f"Its chance of failing within {say_horizon(found.horizon_days)} is {found.probability:{digits}}, "
            f"{found.probability / found.fleet_probability:.1f}x the fleet's {found.fleet_probability:{digits}}."
        )
    if found.probation_until:
        yield (
            f"It is on probation, and out of the safe tier, until about {found.probation_until}. "
            "`hearank correct burn-in` ends that."
        )
    if found.unobserved_since:
        by = f" by {found.unobserved_source}" if found.unobserved_source else ""
        yield f"It has not been observed{by} since {found.unobserved_since}, so later failures may be missing."
    if len(found.trend) > 1:
        yield "Rank over time: " + ", ".join(
            f"{earlier['rank'] or 'down'} ({earlier['as_of']:%b %d})" for earlier in found.trend
        )
    if found.reasons:
        yield from ("", "What moves its odds, against an ordinary host with a clean record:")
        yield from (f"  {reason['factor']:6.2f}x  {reason['reason']}" for reason in found.reasons)
    yield from ("", *_timeline(found))
    if found.notes:
        yield from ("", *found.notes)


def _timeline(found: "Explanation") -> Iterator[str]:
    entries = [(time, "hardware changed") for time in found.hardware_changes]
    for incident in found.incidents:
        start, end = incident["start"], incident["end"]
        parts = [
            incident["category"],
            *(f"Xid {xid}" for xid in incident["xids"]),
            *(f"GPU {gpu}" for gpu in incident["gpus"]),
            "still open" if end is None else f"lasted {format_duration(end - start)}" if end > start else None,
            incident["outage"] and f"part of an outage ({incident['outage']}), so not counted",
            incident["detail"],
        ]
        entries.append((start, ", ".join(filter(None, parts))))
    yield f"{count_of(len(found.incidents), 'incident')} on record{', newest first (UTC):' if entries else '.'}"
    yield from (f"  {time:%Y-%m-%d %H:%M}  {text}" for time, text in sorted(entries, reverse=True)[:_INCIDENTS_SHOWN])
    if len(entries) > _INCIDENTS_SHOWN:
        yield "  ... and older ones, which `hearank incidents --host` lists."
