"""A new driver, firmware or kernel whose hosts fail more often than their peers."""

from dataclasses import dataclass
from typing import Annotated

import polars as pl

from hearank.core import Diagnostic, Subject, count_of

ROLLOUTS = pl.Schema(
    dict.fromkeys(("field", "value", "since"), pl.String())
    | {"hosts": pl.Int64(), "ratio": pl.Float64(), "has_peers": pl.Boolean()}
)


@dataclass(frozen=True)
class Rollout:
    field: Annotated[str, "The attribute, such as `driver`."]
    value: Annotated[str, "Its new value."]
    since: Annotated[str, "The day on which the first host changed to it."]
    hosts: Annotated[int, "How many have it."]
    ratio: Annotated[float, "Their failure rate, over that of their peers on the same days."]
    has_peers: Annotated[bool, "If not, the ratio is over the fleet's earlier rate, and the cause may be another."]

    def diagnostic(self) -> Diagnostic:
        fail = f"Hosts with {self.field} {self.value} fail {self.ratio:.1f} times as often as"
        reach = f"Its rollout began on {self.since}, and has reached {count_of(self.hosts, 'host')}."
        if self.has_peers:
            message = f"{fail} their peers did on the same days. {reach}"
            remedy = f"Pause the rollout, and see `hearank compare --by {self.field} --from {self.since}`."
            return Diagnostic("rollout.failing", "warning", Subject("fleet"), message, remedy)
        message = f"{fail} the fleet did before. {reach} Too few lack it to tell whether it is the cause."
        return Diagnostic("rollout.suspect", "warning", Subject("fleet"), message, "To find out, roll some hosts back.")
