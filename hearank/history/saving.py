"""What is saved of a derived history, so that it can be advanced and need not be derived again."""

import hashlib
from dataclasses import dataclass, fields, replace
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

import polars as pl

from hearank.history.attributes import as_groups
from hearank.history.degradation import find_cuts
from hearank.history.deriving import stated_spans, watermarks
from hearank.history.events.policy import load_policy
from hearank.history.evidence import NEVER, Evidence, counted_xids
from hearank.history.fleet import History
from hearank.history.observation.lulls import heeded_logs
from hearank.history.state import FleetState
from hearank.settings import Settings
from hearank.store import Store
from hearank.store.log import Position
from hearank.store.state import save_state

FRAMES = tuple(field.name for field in fields(History) if field.type is pl.DataFrame)
_WORTH_SAVING = timedelta(minutes=1)
# Whatever is saved was made by the code in these, and means nothing to other code.
_PACKAGES = ("domain", "features", "history", "model", "rankers", "store")


@dataclass(frozen=True)
class Header:
    terms: str
    position: Position
    as_of: datetime
    expires: datetime  # from then on, what the store held already would change more than single hosts' events
    xids: list[int]
    renames: dict[str, str]
    read_until: dict[str, datetime]
    has_inventory: bool
    has_one_card_a_host: bool
    topology: tuple[str, ...]
    simulated: bool

    @property
    def origin(self) -> str:
        return f"{self.terms} {self.position} {self.as_of.isoformat()}"


def save_fleet(store: Store, settings: Settings, history: History, known: Evidence) -> FleetState:
    """A state of the past, which the next moment's evidence outdates, is not saved."""
    as_of, state = history.as_of, FleetState.of(history)
    is_past = any(end > as_of for end in watermarks(store, NEVER).values())
    if is_past or known.expires < as_of + _WORTH_SAVING:
        return state
    header = Header(
        terms=terms_of(settings),
        position=Position(*history.position or ()),
        as_of=as_of,
        expires=known.expires,
        xids=counted_xids(settings),
        renames=known.renames,
        read_until=dict(history.read_until),
        has_inventory=history.has_inventory,
        has_one_card_a_host=history.has_one_card_a_host,
        topology=history.topology,
        simulated=known.imports["simulated"].any(),
    )
    settled, unfinished = known.pulled.before(as_of), known.pulled.unfinished(as_of)
    # These are searched by host.
    packed = {
        "old_signs": state.old_signs.collect(),
        "filed": known.filed,
        "sightings": known.sightings,
        **settled._asdict(),
    }
    frames = {
        **{name: getattr(state.recent, name) for name in FRAMES},
        **{name: rows.sort("host", maintain_order=True) for name, rows in packed.items()},
        **{f"unfinished_{name}": rows for name, rows in unfinished._asdict().items()},
        "old_warnings": state.old_warnings.collect(),
        "observed": history.observed.filter("monitored"),
        "degradation": known.degradation.sort("time"),  # it is searched for the newest
        "groups": as_groups(history.service_intervals, history.attributes)
        if history.attributes.height
        else pl.DataFrame(),
        "cuts": find_cuts(history),
        "lulls": known.lulls,
        "stated": stated_spans(known.imports),
        "last_monitored": state.recent.last_monitored,
        "listed": history.listed.to_frame(),
        "known_names": known.known_names,
        "corrections": known.corrections,
        "suspects": known.suspects.filter(pl.col("share") < 1, pl.col("end") >= state.recent_from),
    }
    save_state(store, "fleet", header, frames)
    return replace(state, old_signs=frames["old_signs"].lazy(), origin=header.origin)


def terms_of(settings: Settings) -> str:
    """A digest of all but the evidence that a history depends on."""
    prometheus = settings.prometheus
    servers = sorted(server.key for server in prometheus.resolve()) if prometheus.configured else None
    terms = (
        _code(),
        settings.fleet.model_dump_json(),
        settings.incidents.model_dump_json(exclude={"policy"}),
        load_policy(settings.incidents.policy).model_dump_json(),
        (servers, prometheus.retire_after, prometheus.series_outcomes),
        heeded_logs(settings),
    )
    return hashlib.sha256(repr(terms).encode()).hexdigest()


@cache
def _code() -> str:
    root, digest = Path(__file__).parents[1], hashlib.sha256(pl.__version__.encode())
    for path in sorted(path for package in _PACKAGES for path in (root / package).rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
