"""Between two nights: pulling what is new, scoring with the model in service, and replacing the current list."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property

from hearank.core import Diagnostic, Subject, count_of, floor_hour, format_time, now, report, warn
from hearank.domain.risk_list import RiskList
from hearank.domain.tiers import Scheduler
from hearank.history.fleet import History
from hearank.settings import Settings
from hearank.store import Store, journal, lists, models, moves
from hearank.store.current import ListReader
from hearank.store.manifest import admit, changing_lists
from hearank.tasks.checking import check_list
from hearank.tasks.following import Follower
from hearank.tasks.runs import Steps, check_clock, refresh_lock
from hearank.tasks.scoring import build_list
from hearank.tasks.surveying import Surveyor
from hearank.tasks.sync import live_syncs
from hearank.tasks.textfile import BackgroundTextfile, write_textfile

log = logging.getLogger(__name__)
_AHEAD = timedelta(minutes=1)  # the usual time between refreshes, so that none comes in between


@dataclass
class Refresher:
    """Makes current lists. `schedule` keeps one for life, so what it holds lasts from one refresh to the next.

    It never takes the lock of training and ranking, so that neither they nor it wait for the other.
    """

    store: Store
    settings: Settings
    url: str | None = None
    textfile: BackgroundTextfile | None = None  # without one, a refresh ends when the file is written
    _followers: dict[Scheduler, Follower] = field(default_factory=dict, init=False)

    @cached_property
    def _lists(self) -> ListReader:
        return ListReader(self.store)

    def refresh(self, as_of: datetime | None = None) -> RiskList:
        """A source or a sync that fails does not cost the list. It is raised at the end."""
        store, risks, in_service = self.store, None, False
        with Steps() as steps:
            with refresh_lock(store), steps.attempt(), journal.journalled(store, "refresh"), Steps() as parts:
                as_of = as_of or now()  # only now, since the lock may have been waited for
                check_clock(store, as_of)
                models.serving_model(store, as_of)  # without one, a pull would be in vain
                notes = [*self._pull(as_of, parts), *self._nightly_caveats(as_of)]
                risks, in_service = self._put_in_service(*self._score(as_of, notes))
                steps.result = risks
                if in_service:
                    with parts.attempt("The refresh is missing from the scorecard's record: "):
                        moves.add_moves(store, risks)
            if risks and in_service:
                self._hand_on((risks.held and self._lists.serving().risks) or risks, steps)
        assert risks is not None  # or the steps would have raised
        return risks

    def revise(self) -> None:
        """Make the list in service again, as of its own time, after a correction. No source or scheduler is called."""
        with refresh_lock(self.store):
            if old := self._lists.serving().newest.risks:
                notes = [one for one in old.diagnostics if one.subject.kind in ("source", "task")]
                risks, history = self._score(old.as_of, notes)
                self._put_in_service(replace(risks, diagnostics=tuple(dict.fromkeys(risks.diagnostics))), history)

    def prepare(self, present: datetime) -> None:
        """Between refreshes. With no ingest to take it, a survey falls due on the hour, so take that just before."""
        if (hour := floor_hour(present + _AHEAD)) > present:
            with refresh_lock(self.store):
                self._surveyor.survey_ahead(hour)

    def _pull(self, as_of: datetime, steps: Steps) -> list[Diagnostic]:
        """What a reader of the list must know about the sources."""
        if not (self.url or self.settings.has_sources):
            return []
        from hearank.tasks.polling import poll_sources

        message = "No source could be read, so this list knows of no new failure."
        notes = [Diagnostic("connection.failed", "warning", Subject("source"), message)]
        with steps.attempt("The pull failed: "):
            notes, errors = poll_sources(self.store, self.settings, self.url, min(as_of, now()))
            for error in errors:
                steps.fail(error, "poll")
        return notes

    def _hand_on(self, risks: RiskList, steps: Steps) -> None:
        for scheduler in live_syncs(self.settings):
            follower = self._followers.setdefault(scheduler, Follower(self.store, self.settings, scheduler))
            with steps.attempt(f"The sync to {scheduler} failed: "):
                follower.follow(risks, now())
        if self.settings.sync.textfile:
            with steps.attempt():
                write = self.textfile.write if self.textfile else write_textfile
                write(self.store, self.settings, risks, journal.task_statuses(self.store))

    def _score(self, as_of: datetime, notes: list[Diagnostic]) -> tuple[RiskList, History]:
        state = self._surveyor.state_at(as_of)
        return build_list(self._surveyor, state, notes), state.recent

    @cached_property
    def _surveyor(self) -> Surveyor:
        return Surveyor(self.store, self.settings)

    def _nightly_caveats(self, as_of: datetime) -> Iterator[Diagnostic]:
        """Fresh lists must not hide that nothing is trained or published any more."""
        daily = [time for time in lists.list_times(self.store) if time <= as_of]
        if daily and as_of >= daily[-1] + self.settings.lists.valid_for:
            message = f"The last daily list is as of {format_time(daily[-1])}."
            remedy = "Check that `hearank run` runs nightly."
            yield Diagnostic("task.nightly-missed", "warning", Subject("task", "run"), message, remedy)

    def _put_in_service(self, risks: RiskList, history: History) -> tuple[RiskList, bool]:
        """The list with its verdict, and whether it is in service now."""
        with changing_lists(self.store):
            risks = check_list(self._lists, risks, history)
            if not admit(self.store, risks, daily=False):
                warn("list.backdated", Subject("list"), "The list in service is newer, so this one was not kept.")
                return risks, False
        log.info("Refreshed %s as of %s.", count_of(risks.ranked.height, "host"), format_time(risks.as_of))
        report(*risks.own_diagnostics())
        return risks, True
