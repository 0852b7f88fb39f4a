"""What the store knows of each source itself: whether it is a log, and how its last pull ended."""

from datetime import datetime

from hearank.core import HOUR
from hearank.core.times import from_micros, to_micros
from hearank.domain.monitoring import Down
from hearank.store.directory import Store


def read_log_sources(store: Store) -> set[str]:
    """Those that give events, and see no single host. They need not be configured any more."""
    with store.reading(needs_format=6) as connection:
        return {name for (name,) in connection.execute("SELECT server FROM log_sources")}


def add_log_source(store: Store, source: str) -> None:
    """Before anything that it gave is saved."""
    if source not in read_log_sources(store):
        with store.writing() as connection:
            connection.execute("INSERT OR IGNORE INTO log_sources VALUES (?)", [source])


def read_down(store: Store) -> dict[str, Down]:
    with store.reading(needs_format=6) as connection:
        rows = connection.execute("SELECT * FROM sources_down ORDER BY server").fetchall()
    return {name: Down(from_micros(since), from_micros(tried), reason) for name, since, tried, reason in rows}


def note_outcome(store: Store, source: str, at: datetime, error: str | None) -> None:
    """It writes only what is news, since this is called every minute."""
    known = read_down(store).get(source)
    if error is None and known:
        with store.writing() as connection:
            connection.execute("DELETE FROM sources_down WHERE server = ?", [source])
    elif error and not (known and known.reason == error and known.since <= at < known.tried + HOUR):
        with store.writing() as connection:
            connection.execute(
                "INSERT INTO sources_down VALUES (?1, ?2, ?2, ?3) "
                "ON CONFLICT DO UPDATE SET since = min(since, ?2), tried = ?2, reason = ?3",
                [source, to_micros(at), error],
            )


def last_sighting(store: Store, source: str, watermark: datetime, at: datetime) -> datetime | None:
    """The end of the last hour before `at` in which a source saw any host. Its watermark spares a scan."""
    with store.reading(needs_format=2) as connection:
        row = connection.execute(
            "SELECT last FROM sightings CROSS JOIN lineups ON id = lineup "
            "WHERE source = ? AND last <= ? AND first < ? ORDER BY last DESC LIMIT 1",
            [source, to_micros(watermark + HOUR), to_micros(min(at, watermark) + HOUR)],
        ).fetchone()
    return min(from_micros(row[0]), at) if row else None
