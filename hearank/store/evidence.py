"""The imports, numbered. Each is all or nothing, safe to repeat, and can be undone."""

import hashlib
import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import polars as pl

from hearank.core import EARLIEST, LATEST, InputError, Span, now
from hearank.core.times import to_micros
from hearank.domain.evidence import EVENT, KINDS, SERVICE_INTERVAL, Kind, OnConflict, Terms
from hearank.domain.evidence.conflicts import refuse_conflicts
from hearank.domain.evidence.kind import ARRIVED
from hearank.domain.evidence.receipt import Difference, Receipt, receipt_of
from hearank.domain.evidence.resolver import as_given, is_unchanged, resolve, standing_records
from hearank.domain.evidence.service_intervals import overwritten
from hearank.domain.observation import FILES, STATED_SOURCE, UNANSWERED, Answers, Coverage
from hearank.domain.records import TIME
from hearank.store import standing
from hearank.store.attempts import without_names
from hearank.store.directory import Store
from hearank.store.given import add_given, remove_given
from hearank.store.log import recording
from hearank.store.sql import query_frame

_IMPORTS = pl.Schema(
    {"id": pl.Int64(), "origin": pl.String(), "imported": TIME, "events": pl.Int64(), "spells": pl.Int64()}
    | {"covers_since": TIME, "covers_until": TIME, "covers_host": pl.String(), "simulated": pl.Boolean()}
    | {"scores": pl.Int64(), "source": pl.String(), "replace": pl.Boolean(), "cards": pl.Int64()}
    | {"placed_hosts": pl.Int64(), "attempts": pl.Int64()}
)
# Each host that has given no answer since the last import to hear it: when that was made, and when the next to lack it.
_STILL_UNANSWERED = """
WITH of_fleet AS (
    SELECT id FROM imports WHERE kind IN ('log', 'failures', 'slurm') AND covers_host IS NULL
    EXCEPT SELECT import FROM answers WHERE answered
), missed AS (
    SELECT host, (
        SELECT max(id) FROM imports
        WHERE coalesce((SELECT answered FROM answers WHERE import = id AND host = one.host), id IN of_fleet)
    ) AS heard
    FROM answers AS one WHERE NOT answered GROUP BY host
)
SELECT host, (SELECT imported FROM imports WHERE id = heard), min(imported)
FROM missed JOIN answers USING (host) JOIN imports ON id = import
WHERE id > coalesce(heard, 0) GROUP BY host
"""


@dataclass(frozen=True, eq=False)
class _Step:
    """What an import does to one kind of record."""

    given: pl.DataFrame
    former: pl.DataFrame  # the resolver's rows
    rows: pl.DataFrame
    conflicts: pl.DataFrame
    difference: Difference


def add_import(
    store: Store,
    origin: str,
    *,
    events: pl.DataFrame | None = None,
    service_intervals: pl.DataFrame | None = None,
    inventory_records: pl.DataFrame | None = None,
    attempts: pl.DataFrame | None = None,
    scores: pl.DataFrame | None = None,
    places: pl.DataFrame | None = None,
    covers: Coverage | None = None,
    answers: Answers | None = None,
    simulated: bool = False,
    source: str | None = None,
    replaces: Span | None = None,
    taken: datetime | None = None,
    on_conflict: OnConflict | None = None,
    dry_run: bool = False,
) -> Receipt:
    """`origin` begins with the kind of file. `replaces` is the span in which it is all that its `source` has to say.

    A file with no rows is kept too if it `covers` a span, since it tells that nothing failed then. `taken` is when it
    was true, if not now. A conflict is refused unless `on_conflict` settles it. A log is also kept if its
    `answers` change which hosts are unanswered.
    """
    if attempts is not None:
        with store.reading(needs_format=7) as connection:
            attempts = without_names(connection, attempts)
    frames = zip(KINDS, (service_intervals, events, inventory_records, attempts, scores, places), strict=True)
    given = {kind: as_given(kind, rows, bool(replaces)) for kind, rows in frames if rows is not None and rows.height}
    counts = {kind.name: _count(kind, given.get(kind)) for kind in KINDS}
    if replaces and not (covers or any(counts.values())):
        raise InputError(
            "The file has no rows, so --replace would leave nothing of its source. Check the export. "
            "If nothing failed in some span, state it with --covers-from and --covers-until."
        )
    is_news = answers is not None and answers.changes(set(_still_unanswered(store)["host"]))
    if not (given or covers or is_news):
        return Receipt(dry_run=dry_run)
    given = given or {EVENT: as_given(EVENT, pl.DataFrame(schema=EVENT.schema), True)}
    file, at = origin.partition(" ")[0], now()
    facts: dict[str, Any] = counts | {"kind": file, "source": (source or "").strip().lower() or file}
    facts |= {"covers_host": covers and covers.host, "taken": taken and to_micros(taken)}
    for name, span in {"covers": covers and (covers.since, covers.until), "replaces": replaces}.items():
        facts |= zip((f"{name}_since", f"{name}_until"), map(to_micros, span) if span else (None, None), strict=True)
    answers = answers or Answers()
    digest = _digest(given, answers.unanswered)

    with store.reading(needs_format=9) if dry_run else recording(store, "import") as connection:
        (number,) = connection.execute("SELECT total(seq) + 1 FROM sqlite_sequence WHERE name = 'imports'").fetchone()
        terms = Terms(int(number), f"{file} {facts['source']}", taken or at, replaces, on_conflict)
        steps = [_step(connection, kind, rows, terms) for kind, rows in given.items()]
        receipt = receipt_of([step.difference for step in steps], counts, dry_run=dry_run)

        if not is_news and (earlier := _repeated(connection, digest, facts, steps)) is not None:
            if not dry_run:
                sql = "UPDATE imports SET simulated = 1 WHERE id = ? AND simulated < ?"
                connection.execute(sql, [earlier, simulated])
                for kind in [kind for kind in given if standing.is_damaged(connection, kind)]:
                    standing.settle(connection, kind)
            return replace(receipt, import_id=earlier, repeated=True)
        for step in steps:
            refuse_conflicts(step.difference.kind, step.conflicts)
        if dry_run:
            return receipt

        facts |= {"id": terms.number, "origin": origin, "imported": to_micros(at), "simulated": simulated}
        # Format 1 made digests unique, and the same rows may come again after others have revised them.
        facts |= {"digest": f"{digest} {terms.number}", "on_conflict": on_conflict}
        sql = f"INSERT INTO imports ({', '.join(facts)}) VALUES ({', '.join('?' * len(facts))})"
        connection.execute(sql, list(facts.values()))
        _add_answers(connection, terms.number, answers)
        for kind, step in zip(given, steps, strict=True):
            add_given(connection, kind, terms.number, step.given)
            standing.save(connection, kind, step.rows, step.difference.after)
    return replace(receipt, import_id=terms.number)


def undo_import(store: Store, import_id: int) -> None:
    """What stands afterwards is what the other imports would have given without it."""
    with recording(store, "undo") as connection:
        bearing = ", ".join(map(standing.bears_on, KINDS))
        found = connection.execute(f"SELECT by_old_rules, {bearing} FROM imports WHERE id = ?", [import_id]).fetchone()
        if found is None:
            raise InputError(f"There is no import {import_id}. `hearank import list` shows them.")
        kinds = [kind for kind, bears in zip(KINDS, found[1:], strict=True) if bears]
        for kind in kinds:
            remove_given(connection, kind, import_id)
        connection.execute("DELETE FROM imports WHERE id = ?", [import_id])
        if found[0]:
            from hearank.store.migrations import old_rules

            old_rules.forget_undone(connection)
        for kind in kinds:
            standing.settle(connection, kind, import_id)


def list_imports(store: Store) -> pl.DataFrame:
    """An import that a later one replaced whole no longer covers its span."""
    worked_out = {"replace": "replaces_since NOT NULL", "replaces_all": "replaces_since = ? AND replaces_until = ?"}
    schema = {**_IMPORTS, "kind": pl.String(), "replaces_all": pl.Boolean()}
    columns = [worked_out.get(name, name) for name in schema]
    with store.reading(needs_format=5) as connection:
        sql = f"SELECT {', '.join(columns)} FROM imports ORDER BY id"
        imports = query_frame(connection, sql, schema, [to_micros(EARLIEST), to_micros(LATEST)])
    holds = pl.col("id") >= pl.when("replaces_all").then("id").otherwise(0).max().over("kind", "source")
    return imports.with_columns(pl.when(holds).then(pl.col("covers_since", "covers_until"))).select(list(_IMPORTS))


def list_unanswered(store: Store) -> pl.DataFrame:
    """The `id` of each import, and each `host` that gave it no answer."""
    with store.reading(needs_format=8) as connection:
        sql = "SELECT import, host FROM answers WHERE NOT answered ORDER BY import, host"
        return query_frame(connection, sql, {"id": pl.Int64(), "host": pl.String()})


def read_unanswered(store: Store) -> pl.DataFrame:
    """`UNANSWERED`: the exceptions to each stated span, and to the record of the files that state none."""
    in_spans = list_unanswered(store).join(list_imports(store).drop_nulls("covers_since"), "id", maintain_order="left")
    stated = in_spans.select("host", source=STATED_SOURCE, noticed="covers_since")
    still = _still_unanswered(store).with_columns(source=pl.lit(FILES))
    return pl.concat([UNANSWERED.to_frame(), stated, still], how="diagonal")


def read_events(store: Store) -> pl.DataFrame:
    """Every imported event that no later import has revised."""
    return standing.read_standing(store, EVENT)


def read_event_starts(store: Store) -> pl.Series:
    with store.reading(needs_format=6) as connection:
        return standing.standing(connection, EVENT, ["start"])["start"]


def read_service_intervals(store: Store) -> pl.DataFrame:
    """The imported intervals, with every later fix applied."""
    return standing.read_standing(store, SERVICE_INTERVAL)


def read_overwritten(store: Store) -> pl.DataFrame:
    with store.reading(needs_format=6) as connection:
        return overwritten(standing.resolved(connection, SERVICE_INTERVAL))


def _still_unanswered(store: Store) -> pl.DataFrame:
    with store.reading(needs_format=8) as connection:
        return query_frame(connection, _STILL_UNANSWERED, {"host": pl.String(), "until": TIME, "noticed": TIME})


def _add_answers(connection: sqlite3.Connection, import_id: int, answers: Answers) -> None:
    rows = [(host, False) for host in answers.unanswered] + ([(answers.only_host, True)] if answers.only_host else [])
    connection.executemany("INSERT INTO answers VALUES (?, ?, ?)", [(import_id, *row) for row in rows])


def _step(connection: sqlite3.Connection, kind: Kind, given: pl.DataFrame, terms: Terms) -> _Step:
    former = standing.resolved(connection, kind)
    resolution = resolve(kind, former, given, terms)
    rows = standing.replay(connection, kind, (terms, given)) if resolution.is_late else resolution.rows
    difference = Difference(kind, standing.standing(connection, kind), standing_records(kind, rows), terms.number)
    return _Step(given, former, rows, resolution.conflicts, difference)


def _count(kind: Kind, given: pl.DataFrame | None) -> int:
    return 0 if given is None else given["host"].count() if kind is EVENT else given.height


def _digest(given: Mapping[Kind, pl.DataFrame], unanswered: Sequence[str]) -> str:
    digest = hashlib.sha256(",".join(unanswered).encode())
    for rows in given.values():
        # Times that give their own zone are the same under any --timezone, and no file gives an arrival.
        plain = rows.drop("offset", ARRIVED, strict=False).with_columns(pl.col(pl.List(pl.String)).list.join("\n"))
        for part in plain.with_columns(pl.col(TIME).dt.epoch()).iter_slices(100_000):
            digest.update(part.write_csv().encode())
    return digest.hexdigest()


def _repeated(
    connection: sqlite3.Connection, digest: str, facts: Mapping[str, Any], steps: Sequence[_Step]
) -> int | None:
    """The import that gave the very same rows on the same terms, unless another has revised them since."""
    if any(step.difference.count("added", "changed", "removed") for step in steps):
        return None
    # An import of an earlier format has another digest, and is known by being the last to have given all these rows.
    givers = set(pl.concat(step.difference.paired["import_was"] for step in steps).unique())
    same = "".join(f" AND {name} IS ?" for name in facts)
    sql = f"SELECT max(id) FROM imports WHERE (substr(digest, 1, 64) = ? OR by_old_rules AND id = ?){same}"
    found: int | None = connection.execute(
        sql, [digest, givers.pop() if len(givers) == 1 else None, *facts.values()]
    ).fetchone()[0]
    return found if found and all(is_unchanged(step.former, step.rows) for step in steps) else None
