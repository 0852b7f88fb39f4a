"""Refusing an import that could mean two things."""

import polars as pl

from hearank.core import InputError, count_of, format_time, some_of
from hearank.domain.evidence.kind import Kind

_QUESTIONS = {
    "ids": (
        "{count} of {imports} had ids that this file gives to other failures. Id {ticket!r} was that of {host} at "
        "{was}, and is now at {now}. If the ids are only row numbers, give each file its own --source, or give "
        "--on-conflict add to ignore them. If the tickets were corrected, give --on-conflict correct."
    ),
    "clock": (
        "This file has {count} of {imports} again at another time, as another --timezone, --date-order, --year or "
        "--boot-time gives. That of {host} was at {was}, and is now at {now}. If the earlier times are right, give the "
        "options of that import. If these are, give --on-conflict correct. If both happened, give --on-conflict add."
    ),
    "start": (
        "This table gives another in_service_from to {count} of {imports}. That of {host} was {was}, and is now {now}. "
        "If the dates are corrections, give --on-conflict correct. If hardware was swapped then, give "
        "--on-conflict add. If a driver or the like changed then, add a row for each host with its earlier start and "
        "its earlier value, and give --on-conflict correct."
    ),
}


def refuse_conflicts(kind: Kind, conflicts: pl.DataFrame) -> None:
    """`conflicts` are those of a `Resolution`. The error asks every question, since one answer settles them all."""
    if conflicts.is_empty():
        return
    questions = [_question(kind, rows) for rows in conflicts.partition_by("doubt")]
    raise InputError(f"{' '.join(questions)} Nothing was stored. Add --dry-run to see what an answer would do.")


def _question(kind: Kind, conflicts: pl.DataFrame) -> str:
    first, numbers = conflicts.row(0, named=True), conflicts["import"].unique().sort().cast(pl.String).to_list()
    return _QUESTIONS[first["doubt"]].format(
        count=count_of(conflicts.height, kind.noun),
        imports=f"import {some_of(numbers, 3)}",
        host=first.get("host") or f"job {first['job']}",
        ticket=first.get("ticket"),
        was=format_time(was) if (was := first[kind.time or ""]) else "empty",
        now=format_time(first["time_later"]),
    )
