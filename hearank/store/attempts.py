"""Jobs' attempts, imported or pulled. A file revises a pull, and a heterogeneous job is read as one."""

import re
import sqlite3
from datetime import datetime
from typing import Any

import polars as pl

from hearank.core.times import to_micros
from hearank.domain.attempts import ATTEMPTS, IS_KILLED, with_names_hashed
from hearank.domain.components import BARE_NUMBER, COMPONENT, as_whole_jobs, with_likely_components
from hearank.domain.evidence import ATTEMPT
from hearank.domain.evidence.attempts import last_words
from hearank.domain.hostlist import expand_hostlist
from hearank.store.directory import Store
from hearank.store.pod_jobs import drop_leftovers, read_salt, with_ids_hashed
from hearank.store.sql import query_frame, to_rows
from hearank.store.standing import standing

_COLUMNS = ", ".join(f'"{name}"' for name in ATTEMPTS)
_PULLED = f"SELECT {_COLUMNS} FROM pulled_attempts WHERE "
_FILLED = (
    "coalesce(?7, failed_host), coalesce(?8, gpus), coalesce(?9, user), coalesce(?10, name), coalesce(?11, raw_id)"
)
_ADD = f"""INSERT INTO pulled_attempts ({_COLUMNS}, server) VALUES ({", ".join("?" * len(ATTEMPTS))}, ?)
    ON CONFLICT DO UPDATE SET (failed_host, gpus, user, name, raw_id) = ({_FILLED})
    WHERE (failed_host, gpus, user, name, raw_id) IS NOT ({_FILLED})"""


def without_names(connection: sqlite3.Connection, attempts: pl.DataFrame) -> pl.DataFrame:
    """As they are stored: with hashes in place of users and jobs' names, which no other store would give."""
    return with_names_hashed(attempts, read_salt(connection))


def add_pulled_attempts(connection: sqlite3.Connection, source: str, attempts: pl.DataFrame) -> int:
    """Returns how many this source had not given before."""
    if attempts.is_empty():
        return 0
    rows = with_ids_hashed(connection, without_names(connection, attempts)).select(*ATTEMPTS, server=pl.lit(source))
    added = connection.executemany(_ADD, to_rows(rows)).rowcount
    return added and max(0, added - drop_leftovers(connection, source, rows))


def forget_pulled_attempts(connection: sqlite3.Connection, source: str) -> None:
    connection.execute("DELETE FROM pulled_attempts WHERE server = ?", [source])


def read_attempts(store: Store, since: datetime, until: datetime) -> pl.DataFrame:
    """Those that began at `since` or later and ended before `until`, oldest first."""
    with store.reading(needs_format=9) as connection:
        imported = standing(connection, ATTEMPT, list(ATTEMPTS), pl.col("start").is_between(since, until))
    return _revised(read_pulled_attempts(store, since, until), imported).filter(pl.col("end") < until)


def read_newest_attempts(store: Store, since: datetime, until: datetime, most: int) -> pl.DataFrame:
    """Like `read_attempts`, but of those on one host, and of those on several, only the `most` that began last."""
    is_on_several, span = pl.col("hosts").str.contains(r"[,\[]"), [*map(to_micros, (since, until)), most]
    sql = "start BETWEEN ?1 AND ?2 AND \"end\" < ?2 AND hosts {} '*[,[]*' ORDER BY start DESC LIMIT ?3"
    with store.reading(needs_format=9) as connection:
        pulled = [query_frame(connection, _PULLED + sql.format(test), ATTEMPTS, span) for test in ("GLOB", "NOT GLOB")]
        imported = standing(connection, ATTEMPT, list(ATTEMPTS), pl.col("start").is_between(since, until))
    is_new = (pl.int_range(pl.len(), 0, -1) <= most).over(is_on_several)
    return _revised(pl.concat(pulled), imported.filter(pl.col("end") < until).filter(is_new)).filter(is_new)


def read_pulled_attempts(store: Store, since: datetime, until: datetime) -> pl.DataFrame:
    """All that sources have said of those that began in a span."""
    with store.reading(needs_format=9) as connection:
        return query_frame(connection, _PULLED + "start BETWEEN ? AND ?", ATTEMPTS, [*map(to_micros, (since, until))])


def read_job(store: Store, job: str) -> pl.DataFrame:
    """The attempts with this id, and those of its tasks, as Slurm's `7_1` is of `7`. A component's gives the whole."""
    if component := re.match(COMPONENT, job):
        job = component[1]
    found = _read_with_tasks(store, job)
    is_its = (pl.col("job") == job) | pl.col("job").str.starts_with(f"{job}_")
    # Ids come round again, so only the newest attempt tells whether this is the raw id of a component or a task.
    if found.height and not found.select(is_its.last()).item():
        return _read_with_tasks(store, found["job"][-1])
    return _with_siblings(store, found.filter(is_its))


def _with_siblings(store: Store, attempts: pl.DataFrame) -> pl.DataFrame:
    """A killed attempt gets the hosts of its likely components, which its id does not find."""
    rows, number = attempts.to_dicts(), BARE_NUMBER
    for at in attempts.select((IS_KILLED & number.is_not_null()).arg_true()).to_series():
        row = rows[at]
        wholes = _read_where(store, pl.col("start") == row["start"], "start = ?", [to_micros(row["start"])])
        is_alike = (pl.col(name).eq_missing(row[name]) for name in ("cluster", "user", "end"))
        for whole in wholes.filter(IS_KILLED, *is_alike, number <= int(row["job"])).top_k(1, by=number).to_dicts():
            if set(expand_hostlist(whole["hosts"])) > set(expand_hostlist(row["hosts"])):
                rows[at] = whole | {"job": row["job"]}
    return pl.DataFrame(rows, attempts.schema)


def _read_with_tasks(store: Store, job: str) -> pl.DataFrame:
    tasks = f"{job}_", f"{job}+"
    is_its = pl.any_horizontal(pl.col("job", "raw_id") == job, *map(pl.col("job").str.starts_with, tasks))
    # Every row is looked at, and the first range rules most of them out at once.
    sql = "raw_id = ?1 OR job BETWEEN ?1 AND ?3 AND (job = ?1 OR job >= ?2 OR job BETWEEN ?4 AND ?5)"
    return _read_where(store, is_its, sql, [job, *(task + digit for task in tasks for digit in "0:")])


def read_running(store: Store, since: datetime, until: datetime) -> pl.DataFrame:
    """The attempts that were running at some time in a span."""
    was_running = (pl.col("start") < until) & (pl.col("end") > since)
    return _read_where(store, was_running, 'start < ? AND "end" > ?', [to_micros(until), to_micros(since)])


def _read_where(store: Store, condition: pl.Expr, sql: str, parameters: list[Any]) -> pl.DataFrame:
    with store.reading(needs_format=9) as connection:
        imported = standing(connection, ATTEMPT, list(ATTEMPTS), condition)
        return _revised(query_frame(connection, _PULLED + sql, ATTEMPTS, parameters), imported)


def read_killed(store: Store) -> pl.DataFrame:
    """The attempts that a node's failure ended."""
    with store.reading(needs_format=9) as connection:
        sql = "SELECT start FROM pulled_attempts WHERE state = 'NODE_FAIL' OR failed_host NOT NULL"
        starts = query_frame(connection, sql, {"start": ATTEMPTS["start"]})["start"]
        imported = standing(connection, ATTEMPT, list(ATTEMPTS), IS_KILLED | pl.col("start").is_in(starts.implode()))
        starts = pl.concat([starts, imported["start"]]).unique().dt.epoch().cast(pl.String).str.join(",").item()
        pulled = query_frame(connection, _PULLED + f"start IN ({starts})", ATTEMPTS)
    return _revised(pulled, imported).filter(IS_KILLED)


def _revised(pulled: pl.DataFrame, imported: pl.DataFrame) -> pl.DataFrame:
    rows = last_words(pl.concat([pulled.sort(pl.all()), imported])).sort(ATTEMPT.order) if pulled.height else imported
    return with_likely_components(as_whole_jobs(rows))
