"""The query parameters that routes share."""

from datetime import timedelta
from typing import Annotated

from fastapi import Query

from hearank.core import parse_duration

MAX_HOSTLIST = 32_768  # characters
Offset = Annotated[int, Query(ge=0, le=10**9, description="Skip this many.")]
Limit = Annotated[int | None, Query(ge=1, le=10**9, description="Give at most this many.")]
Percent = Annotated[float, Query(gt=0, le=100, description="The share of the hosts that match, rounded up.")]
Count = Annotated[int | None, Query(ge=1, le=10**9, description="This many hosts, in place of `percent`.")]
Where = Annotated[tuple[str, ...], Query(description="Only hosts with this metadata, as `rack=r13`. It may repeat.")]
Pool = Annotated[str | None, Query(description="Only the hosts of this pool from `fleet.pools`.", max_length=255)]
Horizon = Annotated[
    str | None, Query(description="Go by the chance of a failure within this time, such as `6h`.", max_length=100)
]


def horizon_of(text: str | None) -> timedelta | None:
    return None if text is None else parse_duration(text)
