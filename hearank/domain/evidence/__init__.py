"""What imports add up to. Each kind of record declares its keys, and `resolver.resolve` applies an import to any."""

import polars as pl

from hearank.domain.evidence.attempts import ATTEMPT
from hearank.domain.evidence.cards import CARD
from hearank.domain.evidence.events import EVENT
from hearank.domain.evidence.kind import Key, Kind, OnConflict, Terms
from hearank.domain.evidence.service_intervals import SERVICE_INTERVAL
from hearank.domain.monitoring import SITE_SCORES

SCORE = Kind(
    "scores", "score", SITE_SCORES, ("time", "host"), [Key("time", "host")], time="time", alike=("host", "score")
)
# A host's place in one source's topology. Each of its `levels`, narrowest first, is a metadata field.
PLACE = Kind(
    "placed_hosts",
    "host",
    {"host": pl.String(), "scheduler": pl.String(), "levels": pl.List(pl.String)},
    ("host",),
    [Key("scope", "host")],
)

KINDS = SERVICE_INTERVAL, EVENT, CARD, ATTEMPT, SCORE, PLACE

__all__ = ["ATTEMPT", "CARD", "EVENT", "KINDS", "PLACE", "SCORE", "SERVICE_INTERVAL", "Kind", "OnConflict", "Terms"]
