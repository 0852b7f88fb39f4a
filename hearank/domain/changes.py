"""The top of a list, and who has entered and left it since an earlier one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import polars as pl

from hearank.core import InputError, format_time
from hearank.domain.pools import Selector, select_hosts
from hearank.domain.records import metadata_columns
from hearank.domain.risk_list import RiskList, share_of

_COLUMNS = ("host", "rank", "previous_rank", "probability", "reason")


@dataclass(frozen=True)
class Selection:
    """Which hosts are "the top": a share or a count of those that match every selector."""

    percent: float = 5
    count: int | None = None
    selectors: Sequence[Selector] = ()

    def narrow(self, risks: RiskList) -> RiskList:
        """The list with only the hosts that match. They keep their ranks in the whole fleet."""
        for selector in self.selectors:
            risks = replace(risks, hosts=select_hosts(risks.hosts, selector))
        return risks

    def check(self, risks: RiskList, scope: str) -> None:
        """Refuse a selection that leaves no host. `scope` is the selection as its user put it."""
        if self.narrow(risks).hosts.is_empty():
            raise InputError(f"No host in the list of {risks.as_of.date()} matches all of: {scope}.")

    def top(self, risks: RiskList) -> pl.DataFrame:
        ranked = self.narrow(risks).ranked
        return ranked.head(min(self.count or share_of(ranked.height, self.percent), ranked.height))


@dataclass(frozen=True)
class Changes:
    since: datetime
    new_model: bool  # which moves hosts with no new evidence
    # Each has `host`, `rank`, `previous_rank`, `probability` and `reason`. A rank is null if down or out of service.
    entered: pl.DataFrame
    left: pl.DataFrame

    def document(self) -> dict[str, Any]:
        moved = {"entered": self.entered.to_dicts(), "left": self.left.to_dicts()}
        return {"since": format_time(self.since), "new_model": self.new_model, **moved}


def compare_lists(risks: RiskList, earlier: RiskList, selection: Selection) -> Changes:
    # A field that the inventory has gained since then is taken to have had today's values.
    gained = [name for name in metadata_columns(risks.hosts) if name not in earlier.hosts]
    filled = earlier.hosts.join(risks.hosts.select("host", *gained), on="host", how="left", maintain_order="left")
    top, old_top = selection.top(risks), selection.top(replace(earlier, hosts=filled))
    entered = top.join(old_top, on="host", how="anti").join(previous_ranks(earlier), on="host", how="left")
    why = (
        pl.when(pl.col("down_since").is_not_null())
        .then("reason")
        .when(pl.col("rank").is_null())
        .then(pl.lit("out of service"))
        .when(pl.col("probability") < pl.col("previous_probability"))
        .then(pl.lit("its risk fell"))
        .otherwise(pl.lit("others overtook it"))
    )
    left = (
        old_top.join(top, on="host", how="anti")
        .select("host", previous_rank="rank", previous_probability="probability")
        .join(risks.hosts, on="host", how="left")
        .with_columns(reason=why)
    )
    return Changes(
        since=earlier.as_of,
        new_model=earlier.model != risks.model,
        entered=entered.select(_COLUMNS).sort("rank"),
        left=left.select(_COLUMNS).sort("previous_rank"),
    )


def previous_ranks(earlier: RiskList) -> pl.DataFrame:
    return earlier.hosts.select("host", previous_rank="rank")
