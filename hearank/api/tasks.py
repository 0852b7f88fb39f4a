"""What `schedule` runs unattended, and the check of its set-up."""

from typing import Any

import polars as pl

from hearank.api.base import Base, Texts, Time, as_texts, as_time
from hearank.core import Diagnostic, now
from hearank.core.display import Displayed
from hearank.core.tables import as_frame
from hearank.domain.risk_list import RiskList
from hearank.store.models import ModelInfo
from hearank.tasks import nightly, ranking, training
from hearank.tasks.refresh import Refresher


class Findings(list[Diagnostic], Displayed):
    def to_polars(self) -> pl.DataFrame:
        return as_frame(self, Diagnostic)

    def _displayed(self) -> dict[str, Any]:
        return {"checks": [{"code": one.code, "severity": one.severity, "message": str(one)} for one in self]}


class Tasks(Base):
    def ingest(
        self,
        url: str | None = None,
        *,
        start: Time | None = None,
        end: Time | None = None,
        again: bool = False,
        only: Texts = (),
        dask: str | None = None,
    ) -> None:
        """`again` also reads what the store has already. `only` names kinds of source, such as "syslog"."""
        from hearank.tasks.ingest import ingest

        since, until, kinds = as_time(start), as_time(end), as_texts(only)
        ingest(self._store, self._settings, url=url, start=since, end=until, again=again, only=kinds, dask=dask)

    def train(self, as_of: Time | None = None, *, ranker: str | None = None) -> ModelInfo:
        return training.train(self._store, self._settings, as_time(as_of) or now(), ranker)

    def rank(self, as_of: Time | None = None) -> RiskList:
        return ranking.rank(self._store, self._settings, as_time(as_of) or now())

    def run(self, as_of: Time | None = None, *, url: str | None = None) -> RiskList:
        return nightly.run_nightly(self._store, self._settings, as_time(as_of) or now(), url)

    def refresh(self, as_of: Time | None = None, *, url: str | None = None) -> RiskList:
        return Refresher(self._store, self._settings, url).refresh(as_time(as_of))

    def doctor(self, as_of: Time | None = None, *, url: str | None = None) -> Findings:
        """What each check found, with its `severity`. Unlike the command, it does not fail on finding an error."""
        from hearank.queries.doctor import diagnose

        return Findings(diagnose(self._store, self._settings, as_time(as_of) or now(), url))
