import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

import click

from hearank.cli.options import TIME, format_option, horizon_option, open_store, read_settings
from hearank.cli.output import Row, show, show_text
from hearank.cli.views import exit_if_stale, simulated_label
from hearank.core import EARLIEST, count_of, format_duration, parse_time, report
from hearank.core.results import as_document

if TYPE_CHECKING:
    from hearank.queries.card import CardExplanation
    from hearank.queries.explain import Explanation

_INCIDENTS_SHOWN, _SLOWDOWNS_SHOWN = 20, 4


@click.command("explain")
@click.argument("host", metavar="HOST_OR_GPU")
@click.option("--as-of", type=TIME, help="Explain the list that stood at this UTC time.  [default: the newest]")
@horizon_option
@format_option()
def command(host: str, as_of: datetime | None, horizon: timedelta | None, output: str) -> None:
    """Say why a host ranks where it does, fit to paste in a ticket. For a GPU, give its UUID or serial.

    \b
    Examples:
      hearank explain gpu-0042
      hearank explain 'gpu-[0041-0048]'
    """
    from hearank.history.cards.story import BlamedIncident
    from hearank.model.reasons import Reason
    from hearank.queries.card import CardExplanation
    from hearank.queries.explain import Explanations, explain

    found = explain(open_store(), read_settings(), host, as_of, horizon)
    if isinstance(found, CardExplanation):
        _show(found, output, _card_ticket(found), found.incidents, BlamedIncident.__annotations__)
        return
    if isinstance(found, Explanations):
        hosts = found.hosts
        tickets = [line for one in hosts for line in ("", "", *_ticket(one))][2:]
        reasons = [{"host": one.host, **reason} for one in hosts for reason in one.reasons]
        _show(found, output, tickets, reasons, ["host", *Reason.__annotations__])
    else:
        hosts = [found]
        _show(found, output, _ticket(found), found.reasons, Reason.__annotations__)
    if output != "json":
        report(*{str(said): said for one in hosts for said in one.diagnostics}.values())
    exit_if_stale(hosts[0].as_of, hosts[0].expires, as_of)


def _show(found: object, output: str, ticket: Iterable[str], rows: Sequence[Row], columns: Iterable[str]) -> None:
    if output == "table":
        show_text(ticket)
    else:
        show(output, rows, dict.fromkeys(columns, ""), document=as_document(found))


def _ticket(found: "Explanation") -> Iterator[str]:
    from hearank.domain.liveness import DELETED
    from hearank.domain.risk_list import say_horizon
    from hearank.domain.status import HOW_TO_RETIRE
    from hearank.history.status.cordons import CORDONED, NOT_READY
    from hearank.model.reasons import say_effect

    yield f"{simulated_label(found.simulated)}{found.host} as of {found.as_of:%Y-%m-%d %H:%M} UTC (model {found.model})"
    yield from _status(found)
    if found.metadata:
        yield ", ".join(f"{name}: {value}" for name, value in found.metadata.items())
    yield ""
    if found.status == "down" and found.status_cause in (CORDONED, NOT_READY, DELETED):
        yield "It has no rank until Kubernetes schedules on it again. That is no failure."
    elif found.probability is None or found.fleet_probability is None:
        yield (
            "It has no rank while it is down. If it is fit for work and no source can show that, as when a card was "
            "pulled and not replaced, `hearank correct repair` ends that."
        )
    else:
        digits = ".2%" if found.horizon_days >= 1 else ".3%"
        yield (
            f"Rank {found.rank:,} of {found.ranked:,}. "
            f"Its chance of failing within {say_horizon(found.horizon_days)} is {found.probability:{digits}}, "
            f"{found.probability / found.fleet_probability:.1f} times the fleet's average of "
            f"{found.fleet_probability:{digits}}."
        )
        if found.unobserved_since:
            by = f" by {found.unobserved_source}" if found.unobserved_source else ""
            yield f"It has not been observed{by} since {found.unobserved_since}, so later failures may be missing."
        elif found.status != "up":
            yield f"That goes by its record alone. While it is {found.status}, it is kept from important jobs."
        if found.status == "silent" and found.status_since and (found.as_of - parse_time(found.status_since)).days:
            yield HOW_TO_RETIRE
    if found.probation_until:
        yield (
            f"It is on probation, and out of the safe tier, until about {found.probation_until}. "
            "`hearank correct burn-in` ends that."
        )
    if card := next((card for card in found.gpus if card["gpu"] == found.suspect), None):
        share = "" if card["share"] is None else f", and carries {card['share']:.0%} of this host's risk"
        record = count_of(card["incidents"], "incident")
        yield f"The suspect is {_card(card['gpu'], card['slot'])}. It has had {record}{share}."
    if found.suspect_slot:
        yield f"Slot {found.suspect_slot} keeps failing, with more than one card or with one that no source names."
    if len(found.trend) > 1:
        yield "Rank over time: " + ", ".join(
            f"{earlier['rank'] or 'down'} ({earlier['as_of']:%b %d})" for earlier in found.trend
        )
    if found.reasons:
        yield from ("", "Why, compared with an average host that has no history yet:")
        yield from (f"  {say_effect(reason['factor'], reason['reason'])}" for reason in found.reasons)
    yield from (*_slowdowns(found), "", *_timeline(found))


def _slowdowns(found: "Explanation | CardExplanation") -> Iterator[str]:
    from hearank.report.slowdowns import BLOCKS, PLAIN_BLOCKS, spell_lines

    if spells := found.slowdowns:
        blocks = BLOCKS if "utf" in (sys.stdout.encoding or "").lower() else PLAIN_BLOCKS
        yield from ("", "Slow running (UTC):", *spell_lines(spells[:_SLOWDOWNS_SHOWN], found.as_of, 1, blocks))
    if spells[_SLOWDOWNS_SHOWN:]:
        yield "  ... and more, which `hearank slow --host HOST --from TIME` lists."


def _status(found: "Explanation") -> Iterator[str]:
    if found.trouble is None:
        yield "It is up."
        return
    cause = f": {found.status_cause.rstrip('.')}" if found.status_cause else ""
    yield f"{found.status.capitalize()} since {found.status_since}{cause}."
    if found.trouble["hosts"] > 1:
        yield f"It is not alone ({found.trouble['text']})."


def _timeline(found: "Explanation") -> Iterator[str]:
    told = {move["time"] for move in found.moves}
    entries = [(time, "hardware changed") for time in found.hardware_changes if time not in told]
    entries += [(move["time"], _move(move)) for move in found.moves]
    entries += [(incident["start"], _incident(incident)) for incident in found.incidents]
    here = " in this host, and its cards' moves" if found.moves else ""
    count = count_of(len(found.incidents), "incident") if found.incidents else "No incident"
    yield f"{count} on record{f'{here}, newest first (UTC):' if entries else '.'}"
    yield from _newest(entries, "`hearank incidents --host`")


def _card_ticket(found: "CardExplanation") -> Iterator[str]:
    from hearank.domain.risk_list import say_horizon

    serial = f" (serial {found.serial})" if found.serial not in (None, found.gpu) else ""
    label = simulated_label(found.simulated)
    yield f"{label}{found.gpu}{serial} as of {found.as_of:%Y-%m-%d %H:%M} UTC (model {found.model})"
    yield ""
    yield f"It is in {_place(found.host, found.slot)}." if found.host else "It is in no host now."
    if found.probability is not None:
        yield (
            f"Rank {found.rank:,} of {count_of(found.ranked, 'GPU')}. Its chance of failing within "
            f"{say_horizon(found.horizon_days)} is {found.probability:.2%}, or {found.share:.0%} of its host's."
        )
    yield from _slowdowns(found)
    entries = [
        (place["until"], f"left {_place(place['host'], place['slot'])}") for place in found.places if place["until"]
    ]
    for place in found.places:
        verb = "put in" if place["since"] else "in"
        entries.append((place["since"] or EARLIEST, f"{verb} {_place(place['host'], place['slot'])}"))
    for incident in found.incidents:
        shared = "" if incident["suspect"] == found.gpu else ", not charged to this card"
        entries.append(
            (
                incident["start"],
                f"on {incident['host']}: {_incident({**incident, 'gpus': [], 'suspect': None})}{shared}",
            )
        )
    own = sum(incident["suspect"] == found.gpu for incident in found.incidents)
    count = count_of(own, "incident") if own else "No incident"
    yield from ("", f"{count} of its own on record. Its history, newest first (UTC):")
    yield from _newest(entries, "`hearank evidence`")


def _newest(entries: list[tuple[datetime, str]], command: str) -> Iterator[str]:
    for time, text in sorted(entries, key=lambda entry: entry[0])[::-1][:_INCIDENTS_SHOWN]:
        yield f"  {'from the start' if time == EARLIEST else f'{time:%Y-%m-%d %H:%M}':16}  {text}"
    if len(entries) > _INCIDENTS_SHOWN:
        yield f"  ... and older ones, which {command} lists."


def _incident(incident: Row) -> str:
    start, end, suspect = incident["start"], incident["end"], incident["suspect"]
    parts = [
        incident["category"],
        *(f"Xid {xid}" for xid in incident["xids"]),
        *(gpu if gpu.startswith("GPU") else f"GPU {gpu}" for gpu in incident["gpus"]),
        None if suspect in (None, *incident["gpus"]) else f"charged to {_card(suspect, None)}",
        "still open" if end is None else f"lasted {format_duration(end - start)}" if end > start else None,
        incident["outage"] and f"part of an outage ({incident['outage']}), so not counted",
        incident["detail"],
    ]
    return ", ".join(filter(None, parts))


def _move(move: Row) -> str:
    card, other, incidents = _card(move["gpu"], move["slot"]), move["other_host"], move["incidents"]
    record = (
        f", and {'brought' if move['came'] else 'took away'} {count_of(incidents, 'incident')}" if incidents else ""
    )
    return (
        f"{card} came from {other}{record}"
        if move["came"]
        else f"{card} left{f' for {other}' if other else ''}{record}"
    )


def _card(gpu: str | None, slot: str | None) -> str:
    from hearank.domain.installations import UNNAMED

    name = "an unnamed card" if gpu is None or gpu.startswith(UNNAMED) else f"card {gpu}"
    return f"{name} in slot {slot}" if slot else name


def _place(host: str | None, slot: str | None) -> str:
    return f"{host}, slot {slot}" if slot else f"{host}"
