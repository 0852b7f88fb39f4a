"""The list as a question finds it."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from hearank.domain.risk_list import RiskList
from hearank.queries.topology import located
from hearank.store import Store, current, lists

if TYPE_CHECKING:
    from hearank.settings import Settings


def list_at(
    store: Store,
    settings: "Settings | None",
    at: datetime | None = None,
    horizon: timedelta | None = None,
    *,
    daily: bool = False,
) -> RiskList:
    """The newest as of `at`, or the newest `daily` one, on today's network.

    Settings are slow to import, so None stands for the defaults.
    """
    risks = (lists.latest_list if daily else current.newest_list)(store, at).over(horizon)
    return located(store, settings, risks)
