"""Between two nights: pulling what is new, scoring with the model in service, and replacing the current list."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from hearank.core import count_of, format_time, now
from hearank.domain.risk_list import RiskList
from hearank.history.fleet import History
from hearank.jobs.checking import check_against, since_trusted
from hearank.jobs.ranking import build_list
from hearank.jobs.runs import check_clock, fleet_at, refresh_lock
from hearank.settings import Settings
from hearank.store import Store, current, journal, lists

log = logging.getLogger(__name__)


@dataclass
class Refresher:
    """Makes current lists. `schedule` keeps one for life, so what it holds lasts from one refresh to the next.

    It never takes the lock of training and ranking, so that neither they nor it wait for the other.
    """

    store: Store
    settings: Settings
    url: str | None = None

    def refresh(self, as_of: datetime | None = None) -> RiskList:
        with refresh_lock(self.store), journal.journalled(self.store, "refresh"):
            as_of = as_of or now()  # only now, since the lock may have been waited for
            check_clock(self.store, as_of)
            risks, history = self._score(as_of, list(self._nightly_caveats(as_of)))
            return self._put_in_service(risks, history)

    def _score(self, as_of: datetime, notes: list[str]) -> tuple[RiskList, History]:
        history = fleet_at(self.store, self.settings, as_of)
        return build_list(self.store, self.settings, history, notes), history

    def _nightly_caveats(self, as_of: datetime) -> Iterator[str]:
        """Fresh lists must not hide that nothing is trained or published any more."""
        daily = [time for time in lists.list_times(self.store) if time <= as_of]
        if daily and as_of >= daily[-1] + self.settings.lists.valid_for:
            yield f"The last daily list is as of {format_time(daily[-1])}. Check that `hearank run` runs nightly."

    def _put_in_service(self, risks: RiskList, history: History) -> RiskList:
        store, before = self.store, current.read(self.store)
        trusted, first_held = since_trusted(store, risks.as_of)
        risks = check_against(store, risks, history, trusted, first_held)
        newest = max([*lists.list_times(store)[-1:], before.as_of if before else risks.as_of])
        if newest > risks.as_of:
            log.warning("The list as of %s is newer, so it stays in service.", format_time(newest))
            return risks
        # The current list goes last, so that a kill leaves the old one with all that belongs to it.
        if risks.held and before and not before.held:
            current.save(store, before, "trusted")
        if risks.held and not first_held:
            current.save(store, risks, "first-held")
        if not (trusted or risks.held):  # there is no daily list to check the next one by
            current.save(store, risks, "baseline")
        current.save(store, risks)
        if not risks.held:
            current.discard(store, "first-held")
        log.info("Refreshed %s as of %s.", count_of(risks.ranked.height, "host"), format_time(risks.as_of))
        return risks
