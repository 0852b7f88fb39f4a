import json
import math
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, TypedDict

import numpy as np
import polars as pl

from hearank.core.results import HIDDEN, INLINE, As, Named, as_document
from hearank.domain.tiers import Tier
from hearank.web.schema import schema_of

TIME = datetime(2026, 1, 2, 3, 4, 5, 678, UTC)


@dataclass
class Wait:
    hours: Annotated[float, "How long."]
    until: Annotated[datetime | None, Named("to"), "Null for ever."]


class Row(TypedDict):
    hours: float
    until: datetime


@dataclass
class Choice:
    tier: Tier
    own: Annotated[Wait, INLINE]
    others: Annotated[list[Wait], "Longest first."]
    rows: Annotated[pl.DataFrame, As(list[Row])]
    secret: Annotated[object, HIDDEN] = None

    @property
    def count(self) -> Annotated[int, "Of the others."]:
        return len(self.others)

    @property
    def for_python(self) -> int:
        raise AssertionError


ROWS = pl.DataFrame({"hours": [1.5, math.nan, math.inf], "until": [TIME] * 3})
CHOICE = Choice(Tier.SAFE, Wait(np.float64(2), TIME), [Wait(math.inf, None)], ROWS)


def test_a_document_has_only_what_json_can_hold():
    document = as_document(CHOICE)
    assert document == {
        "tier": "safe",
        "hours": 2,
        "to": "2026-01-02T03:04:05Z",
        "others": [{"hours": None, "to": None}],
        "rows": [{"hours": hours, "until": "2026-01-02T03:04:05Z"} for hours in (1.5, None, None)],
        "count": 1,
    }
    assert repr(json.loads(json.dumps(document))) == repr(document)


def test_the_schema_has_the_same_keys_in_the_same_order():
    schema = schema_of(Choice)
    keys = schema["properties"]
    assert list(keys) == schema["required"] == list(as_document(CHOICE))
    assert keys["count"] == {"type": "integer", "description": "Of the others."}
    assert keys["to"]["anyOf"] == [{"type": "string", "format": "date-time"}, {"type": "null"}]
    assert (keys["rows"]["items"]["required"], set(keys["tier"]["enum"])) == (["hours", "until"], set(Tier))
