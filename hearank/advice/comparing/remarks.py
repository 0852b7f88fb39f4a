"""What a reader must know before quoting a comparison."""

from collections import defaultdict
from collections.abc import Iterator

import polars as pl

from hearank.advice.comparing.adjusting import TIME, Design
from hearank.advice.comparing.record import Record
from hearank.advice.comparing.result import Group, say_ratio
from hearank.core import Diagnostic, Subject, count_of, some_of
from hearank.domain.attributes import is_attribute
from hearank.domain.records import METADATA_PREFIX
from hearank.history.fleet import History
from hearank.history.observation.gaps import record_start

_FLEET = Subject("fleet")


def on_span(history: History, record: Record) -> Iterator[Diagnostic]:
    if history.observed.is_empty() and record.start == record_start(history):
        message = (
            f"No file says what time it covers, so GPU-years run from the first failure, on {record.start.date()}, "
            f"to {record.end.date()}."
        )
        remedy = "If that is wrong, import the failures again with --covers-from and --covers-until."
        yield Diagnostic("compare.span-assumed", "info", _FLEET, message, remedy)


def on_record(record: Record, spans: pl.DataFrame, field: str) -> Iterator[Diagnostic]:
    """`spans` are the record's, with the `value` of each and the `days` that it was up."""
    served = spans.with_columns(written=record.fields[field]).filter(pl.col("days") > 0)
    if (assumed := served.drop_nulls("value").filter("assumed")).height:
        hosts, gpus = assumed["host"].unique().sort(), count_of(assumed["gpus"].mode().sort()[0], "GPU")
        message = f"No source counts the GPUs of {count_of(len(hosts), 'host')}, so each is taken to have {gpus}."
        remedy = "Add a `gpus` column to the hosts table, or set fleet.gpus_per_host."
        yield Diagnostic("compare.gpus-assumed", "info", Subject("hosts", *hosts), message, remedy)

    if (blank := served.filter(pl.col("value").is_null())).height:
        hosts, failures = blank["host"].unique().sort(), record.incidents.join(blank, on="span")["counted"].sum()
        message = (
            f"Left out: the time in which {count_of(len(hosts), 'host')} had no {field}, "
            f"with {count_of(int(failures), 'failure')}."
        )
        yield Diagnostic("compare.no-value", "warning", Subject("hosts", *hosts), message, "Add it to the hosts table.")

    told = spans.drop_nulls("value").select("host", "value").unique()
    if is_attribute(METADATA_PREFIX + field) and told["value"].n_unique() > 1 and told["host"].is_unique().all():
        message = (
            f"No change of {field} is on record, so each host is taken to have always had its present one. "
            "If it came by a rollout, the ratios are too near 1."
        )
        remedy = (
            "Give --from a date after the rollout. Or import two rows for each host that changed, with --on-conflict "
            f"correct: its old {field} with its in_service_from, and its new one with the day of the change."
        )
        yield Diagnostic("compare.no-value", "warning", _FLEET, message, remedy)

    if (others := served.filter(pl.col("written") != pl.col("value")).select("written", "value").unique()).height:
        pairs = [f"'{written}' as '{value}'" for written, value in others.sort("written").iter_rows()]
        yield Diagnostic("compare.spellings", "info", _FLEET, f"Counted {some_of(pairs, 3)}.")

    own, placed = ~pl.col("outage"), pl.col("span").is_not_null()
    reasons = {
        "in outages, which have a common cause": ~own,
        "of flapping hosts, whose runs count once each": own & placed & ~pl.col("counted"),
        "of hosts that were not in service or not observed": own & ~placed,
    }
    counts = record.incidents.select(**{why: which.sum() for why, which in reasons.items()}).row(0, named=True)
    if parts := [f"{count_of(count, 'incident')} {why}" for why, count in counts.items() if count]:
        yield Diagnostic("compare.not-counted", "info", _FLEET, f"Not counted: {'; '.join(parts)}.")


def on_ratios(groups: list[Group], design: Design, field: str) -> Iterator[Diagnostic]:
    for host, (failures, counted) in design.capped.items():
        message = (
            f"{host} failed {failures:,} times. The ratios count {counted:,}, so that no host decides its {field}."
        )
        yield Diagnostic("compare.one-host", "info", Subject("hosts", host), message)

    confounded = defaultdict(list)
    for group in groups:
        for name in group["confounded_with"]:
            confounded[name].append(group["value"])
    for values in dict.fromkeys(map(tuple, confounded.values())):
        names = " or ".join(name for name, theirs in confounded.items() if tuple(theirs) == values)
        which = "" if len(values) == len(groups) else f" for {some_of(values, 3)}"
        message = (
            f"{field} cannot be told apart from {names}{which}: too few hosts are alike in that and differ in {field}. "
            "The ratio is not adjusted for it, and either may be the cause."
        )
        yield Diagnostic("compare.confounded", "warning", _FLEET, message)

    for name in design.factors:
        if len(confounded.get(name, ())) < len(groups) and name != TIME and design.contains_groups(name):
            message = f"Each {field} lies within one {name}, so its ratio is to the others of that {name}."
            remedy = f"`hearank compare --by {name}` shows what they share."
            yield Diagnostic("compare.nested", "info", _FLEET, message, remedy)

    explained = [one for one in groups if (one["raw_low"] or 0) > 1 >= (one["low"] or 0) and _has_shrunk(one)]
    for group in explained[:3]:
        raw = say_ratio(group["raw_ratio"], group["raw_low"], group["raw_high"])
        message = (
            f"{group['value']} fails {raw} times as often as the rest, but "
            f"{say_ratio(group['ratio'], group['low'], group['high'])} times beside hosts alike in "
            f"{some_of(group['adjusted_for'], 5)}."
        )
        yield Diagnostic("compare.explained", "info", _FLEET, message, "Compare by those fields to find the cause.")


def _has_shrunk(group: Group) -> bool:
    """Whether adjusting changed more than the last digit of an interval that barely cleared 1."""
    return (group["low"] or 0) < 0.8 * (group["raw_low"] or 0)
