import math
from dataclasses import dataclass
from typing import Annotated

from hearank.core.results import INLINE, as_document


@dataclass
class Wait:
    hours: float
    money: float


@dataclass
class Choice:
    name: str
    own: Annotated[Wait, INLINE]
    other: Wait


def test_an_inline_field_gives_its_place_to_its_own_fields():
    document = as_document(Choice("a", Wait(1, 2), Wait(3, 4)))
    assert list(document.items()) == [("name", "a"), ("hours", 1), ("money", 2), ("other", {"hours": 3, "money": 4})]


def test_what_json_cannot_hold_is_null():
    document = as_document(Choice("a", Wait(math.inf, 0.0), Wait(1.5, math.nan)))
    assert document == {"name": "a", "hours": None, "money": 0, "other": {"hours": 1.5, "money": None}}
