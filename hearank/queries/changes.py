"""Who has entered and left the top."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Annotated

from hearank.core import InputError
from hearank.domain.changes import Changes, Selection, compare_lists
from hearank.domain.risk_list import RiskList
from hearank.domain.status import STATUS_COLUMNS
from hearank.queries.top import Top, riskiest_hosts
from hearank.store import Store
from hearank.store.lists import latest_list, previous_list


@dataclass(frozen=True)
class TopChanges(Top):
    changes: Annotated[Changes | None, "Null for the first list."]

    def entered(self) -> list[str]:
        return self.changes.entered["host"].to_list() if self.changes else []


def top_changes(
    store: Store,
    risks: RiskList,
    in_service: RiskList,
    selection: Selection,
    at: datetime | None = None,
    since: datetime | None = None,
    horizon: timedelta | None = None,
) -> TopChanges:
    """Since the last day's list, or the one that stood at `since`. `risks` is a daily list, over the `horizon`."""
    if since and since >= risks.as_of:
        raise InputError(f"--since must be before the list's own time, {risks.as_of:%Y-%m-%d %H:%M} UTC.")
    earlier = latest_list(store, since) if since else previous_list(store, risks)
    # The ranks are the day's, but a refresh may have news of a status.
    statuses = in_service.hosts.select("host", *STATUS_COLUMNS)
    risks = replace(risks, hosts=risks.hosts.update(statuses, on="host", include_nulls=True))
    changes = compare_lists(risks, earlier.over(horizon), selection) if earlier else None
    return TopChanges(**vars(replace(riskiest_hosts(risks, selection, at), fleet=in_service)), changes=changes)
