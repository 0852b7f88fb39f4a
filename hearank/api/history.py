"""Questions to the record: what happened, and what was stored or changed."""

from datetime import timedelta
from typing import Unpack

import polars as pl

from hearank.advice.comparing.result import Comparison
from hearank.api.base import Base, Duration, Hosts, JobValues, Time, as_duration, as_hostlist, as_names, as_time
from hearank.core import now, report
from hearank.core.tables import as_frame
from hearank.domain.tiers import Override
from hearank.history.observation.feeds import Sources
from hearank.queries.compare import compare
from hearank.queries.evidence import gather_evidence
from hearank.queries.incidents import list_incidents, list_uncounted
from hearank.queries.job import Job, Question, ask_job
from hearank.queries.records import imports_table
from hearank.queries.slow import list_slowdowns
from hearank.queries.sources import sources_at
from hearank.queries.week import Week, review_week
from hearank.report.evidence import render_evidence
from hearank.store.audit import read_changes, read_entries
from hearank.store.corrections import read_corrections, read_undoings
from hearank.store.overrides import read_overrides


class Record(Base):
    def incidents(
        self, host: Hosts | None = None, *, start: Time | None = None, end: Time | None = None
    ) -> pl.DataFrame:
        """Those that began from `start` until before `end`. `host` may be names, or a host list."""
        return list_incidents(self._store, self._settings, as_hostlist(host), as_time(start), as_time(end)).incidents

    def uncounted(
        self, host: Hosts | None = None, *, start: Time | None = None, end: Time | None = None
    ) -> pl.DataFrame:
        """As `incidents --uncounted`: the events that the policy counts as no failure."""
        return list_uncounted(self._store, self._settings, as_hostlist(host), as_time(start), as_time(end))

    def slow(self, start: Time | None = None, end: Time | None = None, *, host: Hosts | None = None) -> pl.DataFrame:
        """The cards and links that are degraded now, or were in a range. What could not be judged is logged."""
        found = list_slowdowns(self._store, self._settings, as_time(start), as_time(end), as_hostlist(host))
        report(*found.diagnostics)
        return found.spells

    def job(
        self,
        job: str | int | None = None,
        as_of: Time | None = None,
        *,
        hosts: Hosts | None = None,
        at: Time | None = None,
        horizon: Duration | None = None,
        candidates: Hosts | None = None,
        **values: Unpack[JobValues],
    ) -> Job:
        """By its id, or by its `hosts` and the time `at` which it died, if it did. Hosts are names, or a host list."""
        named = None if job is None else str(job)
        question = Question(
            named, as_names(hosts), as_time(at), as_time(as_of), as_duration(horizon), as_names(candidates)
        )
        return ask_job(self._store, *self._with_job(values), question)

    def compare(
        self,
        by: str,
        start: Time | None = None,
        end: Time | None = None,
        *,
        lead_time: Duration | None = None,
        service_level: float | None = None,
    ) -> Comparison:
        """Failure rates by lot, model, driver or another field. With a `lead_time`, the spares to stock too."""
        return compare(
            self._store, self._settings, by, as_time(start), as_time(end), as_duration(lead_time), service_level
        )

    def week(self, as_of: Time | None = None) -> Week:
        """As `report --week`: the seven days before `as_of`, or before now. Its `text` is the Markdown."""
        return review_week(self._store, self._settings, as_time(as_of))

    def evidence(self, gpu: str, as_of: Time | None = None) -> str:
        """One card's record, as the text for its vendor. `gpu` is a UUID or a serial."""
        return render_evidence(gather_evidence(self._store, self._settings, str(gpu), as_time(as_of)))

    def sources(self, as_of: Time | None = None) -> Sources:
        """How far each source was read, and whether it still has anything to give. No source is asked."""
        return sources_at(self._store, self._settings, as_time(as_of))

    def imports(self) -> pl.DataFrame:
        """As `import list`."""
        return imports_table(self._store)

    def corrections(self, *, undone: bool = False) -> pl.DataFrame:
        """As `correct list`."""
        return read_undoings(self._store) if undone else read_corrections(self._store).drop("members")

    def pins(self) -> pl.DataFrame:
        """As `sync pins`. An exempt host has no `tier`."""
        return as_frame(read_overrides(self._store, now()).values(), Override)

    def audit(self, last: Duration = "7d", *, node: str | None = None, nodes: bool = False) -> pl.DataFrame:
        """As `sync audit`: a row for each action, or with `nodes` or a `node`, for each node changed."""
        since = now() - (as_duration(last) or timedelta())
        return read_changes(self._store, since, node) if node or nodes else read_entries(self._store, since)
