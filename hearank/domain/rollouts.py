"""A new driver, firmware or kernel whose hosts fail more often than their peers."""

from dataclasses import dataclass
from typing import Annotated

import polars as pl

from hearank.core import Diagnostic, Subject, count_of

ROLLOUTS = pl.Schema(
    dict.fromkeys(("field", "value", "since"), pl.String()) | {"hosts": pl.Int64(), "ratio": pl.Float64()}
)


@dataclass(frozen=True)
class Rollout:
    field: Annotated[str, "The attribute, such as `driver`."]
    value: Annotated[str, "Its new value."]
    since: Annotated[str, "The day on which the first host changed to it."]
    hosts: Annotated[int, "How many have it."]
    ratio: Annotated[float, "Their failure rate, over that of their peers on the same days."]

    def diagnostic(self) -> Diagnostic:
        message = (
            f"Hosts with {self.field} {self.value} fail {self.ratio:.1f} times as often as their peers did on the same "
            f"days. Its rollout began on {self.since}, and has reached {count_of(self.hosts, 'host')}."
        )
        remedy = f"Pause the rollout, and see `hearank compare --by {self.field} --from {self.since}`."
        return Diagnostic("rollout.failing", "warning", Subject("fleet"), message, remedy)
