"""The top of a list, and who has entered and left it since an earlier one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, TypedDict

import polars as pl

from hearank.core.display import Displayed
from hearank.core.results import As
from hearank.domain.pools import Selector, select_hosts
from hearank.domain.records import metadata_columns
from hearank.domain.risk_list import RiskList, share_of
from hearank.domain.status import Status

_ROUNDING = 1e-9  # a sum depends on the order of its terms


@dataclass(frozen=True)
class Selection:
    """Which hosts are "the top": a share or a count of those that match every selector."""

    percent: float = 5
    count: int | None = None
    selectors: Sequence[Selector] = ()
    scope: str = ""  # the selectors as their user put them

    def narrow(self, risks: RiskList) -> RiskList:
        """The list with only the hosts that match, and what bears on them. They keep their ranks in the whole fleet."""
        for selector in filter(None, self.selectors):
            hosts = select_hosts(risks.hosts, selector)
            risks = replace(risks, hosts=hosts, diagnostics=risks.diagnostics_on(hosts["host"]))
        return risks

    def top(self, risks: RiskList) -> pl.DataFrame:
        return self.head(self.narrow(risks))

    def head(self, matching: RiskList) -> pl.DataFrame:
        ranked = matching.ranked
        return ranked.head(min(self.count or share_of(ranked.height, self.percent), ranked.height))


def without_ties(top: pl.DataFrame, ranked: pl.DataFrame, risk: str) -> pl.DataFrame:
    """The head of a ranking, less the rows that are no riskier than the next, and so are there by their names alone."""
    following = (ranked[risk][top.height] or 0) if top.height < ranked.height else 0
    return top.filter(pl.col(risk) > following * (1 + _ROUNDING))


class Moved(TypedDict):
    host: Annotated[str, "Its name."]
    rank: Annotated[int | None, "Null if it is down or out of service."]
    previous_rank: Annotated[int | None, "The same in the earlier list."]
    probability: Annotated[float | None, "Of a failure within the horizon."]
    reason: Annotated[str | None, "Why it entered or left."]
    status: Annotated[Status | None, "Null if it is out of service."]


@dataclass(frozen=True)
class Changes(Displayed):
    since: Annotated[datetime, "The time of the earlier list."]
    new_model: Annotated[bool, "Whether another model made that one. A new model moves hosts with no new evidence."]
    entered: Annotated[pl.DataFrame, As(list[Moved]), "The hosts that are new in the top, riskiest first."]
    left: Annotated[pl.DataFrame, As(list[Moved]), "Those that are no longer in it."]

    def to_polars(self) -> pl.DataFrame:
        parts = {"entered": self.entered, "left": self.left}
        return pl.concat(rows.select(pl.lit(name).alias("change"), pl.all()) for name, rows in parts.items())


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
        entered=entered.select(*Moved.__annotations__).sort("rank"),
        left=left.select(*Moved.__annotations__).sort("previous_rank"),
    )


def previous_ranks(earlier: RiskList) -> pl.DataFrame:
    return earlier.hosts.select("host", previous_rank="rank")
