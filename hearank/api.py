"""hearank from Python. Each method does what the command of its name does."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import polars as pl

from hearank.advice.comparing.result import Comparison
from hearank.advice.measured import MeasuredImpact
from hearank.advice.placement import Placement
from hearank.core import InputError, now, parse_duration, parse_time, report
from hearank.domain.actions import Action, Actions
from hearank.domain.changes import Changes, Selection
from hearank.domain.evidence import OnConflict
from hearank.domain.evidence.receipt import Receipt
from hearank.domain.hostlist import expand_hostlist
from hearank.domain.pools import Where, as_selector
from hearank.domain.risk_list import RiskList
from hearank.edits import imports
from hearank.edits.topology_imports import import_topology
from hearank.evaluation.backtest import Backtest
from hearank.evaluation.kept_lists import Kind
from hearank.evaluation.scorecard import Scorecard
from hearank.history.observation.feeds import Sources
from hearank.queries.actions import list_actions
from hearank.queries.backtest import USUAL_RANKERS, backtest
from hearank.queries.card import CardExplanation
from hearank.queries.changes import top_changes
from hearank.queries.compare import compare
from hearank.queries.domains import riskiest_domains
from hearank.queries.explain import Explanation, Explanations, explain
from hearank.queries.gpus import list_cards
from hearank.queries.incidents import list_incidents
from hearank.queries.job import Job, Question, ask_job
from hearank.queries.lists import list_at
from hearank.queries.measuring import measure_store
from hearank.queries.naming import slurm_hostlist
from hearank.queries.placing import place
from hearank.queries.scorecard import scorecard
from hearank.queries.slow import list_slowdowns
from hearank.queries.sources import sources_at
from hearank.queries.top import riskiest_hosts, select
from hearank.queries.week import Week, review_week
from hearank.settings import load_settings
from hearank.settings.imports import apply_mapping
from hearank.sources.frames import TableLike, as_input
from hearank.sources.inputs import name_of
from hearank.sources.tables import TableOptions
from hearank.sources.topology import read_topology
from hearank.store import Store
from hearank.store.models import ModelInfo
from hearank.tasks import nightly, ranking, training
from hearank.tasks.refresh import Refresher

if TYPE_CHECKING:
    from hearank.studies.result import Study

__all__ = ["Action", "Comparison", "MeasuredImpact", "Placement", "RiskList", "Scorecard", "Workspace"]

Duration = str | timedelta
Time = str | date  # without a zone it is UTC, and a bare date means its 00:00


class Workspace:
    """A store, made if need be, and the settings to use with it."""

    def __init__(self, store: str | Path, config: str | Path | None = None) -> None:
        self._settings = load_settings(config)
        self._store = Store.open(store, create=True)

    def __repr__(self) -> str:
        return f"Workspace({str(self._store.path)!r})"

    def import_hosts(
        self,
        path: TableLike,
        *,
        columns: Mapping[str, str] | None = None,
        timezone: str = "UTC",
        mapping: str | None = None,
        where: Sequence[str] = (),
        host_from: str | None = None,
        alias_from: Sequence[str] = (),
        source: str | None = None,
        replace: bool = False,
        on_conflict: OnConflict | None = None,
        dry_run: bool = False,
    ) -> Receipt:
        """`columns` maps hearank's column names to the file's headings. `mapping` names one in the configuration."""
        options = TableOptions(columns or {}, timezone, where=where, host_from=host_from, alias_from=alias_from)
        stated = imports.Stated(source=source, replace=replace, on_conflict=on_conflict, dry_run=dry_run)
        options, stated = self._mapped(mapping, options, stated)
        return imports.import_hosts(self._store, self._settings, as_input(path), options, stated)

    def import_failures(
        self,
        path: TableLike,
        *,
        columns: Mapping[str, str] | None = None,
        timezone: str = "UTC",
        covers_from: Time | None = None,
        covers_until: Time | None = None,
        simulated: bool = False,
        mapping: str | None = None,
        where: Sequence[str] = (),
        host_from: str | None = None,
        text_from: Sequence[str] = (),
        host_pattern: str | None = None,
        source: str | None = None,
        replace: bool = False,
        on_conflict: OnConflict | None = None,
        dry_run: bool = False,
    ) -> Receipt:
        """`covers_from` and `covers_until` state the span of which the table holds every failure."""
        options = TableOptions(
            columns or {}, timezone, where=where, host_from=host_from, text_from=text_from, host_pattern=host_pattern
        )
        stated = imports.Stated(
            _time(covers_from),
            _time(covers_until),
            simulated,
            source=source,
            replace=replace,
            on_conflict=on_conflict,
            dry_run=dry_run,
        )
        options, stated = self._mapped(mapping, options, stated)
        return imports.import_failures(self._store, self._settings, as_input(path), options, stated)

    def import_gpus(
        self,
        path: TableLike,
        *,
        host: str | None = None,
        at: Time | None = None,
        columns: Mapping[str, str] | None = None,
        timezone: str = "UTC",
        mapping: str | None = None,
        where: Sequence[str] = (),
        host_from: str | None = None,
        source: str | None = None,
        replace: bool = False,
        on_conflict: OnConflict | None = None,
        dry_run: bool = False,
    ) -> Receipt:
        """`host` is for rows that name none, as those of nvidia-smi. `at` is when an undated table was taken."""
        options = TableOptions(columns or {}, timezone, where=where, host_from=host_from)
        stated = imports.Stated(
            only_host=host, source=source, replace=replace, on_conflict=on_conflict, dry_run=dry_run
        )
        options, stated = self._mapped(mapping, options, stated)
        return imports.import_gpus(self._store, self._settings, as_input(path), options, stated, _time(at))

    def _mapped(self, mapping: str | None, *arguments: Any) -> Sequence[Any]:
        """Dataclasses of arguments, in which a named mapping fills the fields that have their defaults."""
        if mapping is None:
            return arguments
        defaults = {name: value for group in arguments for name, value in vars(type(group)()).items()}
        given = {name: value for group in arguments for name, value in vars(group).items() if value != defaults[name]}
        values = apply_mapping(self._settings.imports, mapping, defaults, given)
        return [type(group)(**{name: values[name] for name in vars(group)}) for group in arguments]

    def import_jobs(
        self,
        path: TableLike,
        *,
        columns: Mapping[str, str] | None = None,
        timezone: str = "UTC",
        simulated: bool = False,
        source: str | None = None,
        replace: bool = False,
        on_conflict: OnConflict | None = None,
        dry_run: bool = False,
    ) -> Receipt:
        stated = imports.Stated(
            simulated=simulated, source=source, replace=replace, on_conflict=on_conflict, dry_run=dry_run
        )
        options = TableOptions(columns or {}, timezone)
        return imports.import_jobs(self._store, self._settings, as_input(path), options, stated)

    def import_topology(
        self,
        path: str | Path,
        *,
        name: str | None = None,
        source: str | None = None,
        replace: bool = False,
        dry_run: bool = False,
    ) -> Receipt:
        """From Slurm's or Kubernetes's own file. A table of racks is one of hosts, with `fleet.topology` set."""
        if not isinstance(given := as_input(path), Path):
            raise InputError("Give a table of racks to import_hosts, and name its columns in fleet.topology.")
        network = read_topology(given, name=name)
        stated = imports.Stated(source=source, replace=replace, dry_run=dry_run)
        return import_topology(self._store, self._settings, network, name_of(given), stated)

    def import_trace(self, name: str, path: TableLike, *, dry_run: bool = False) -> Receipt:
        return imports.import_trace(self._store, self._settings, as_input(path), name, imports.Stated(dry_run=dry_run))

    def ingest(self, url: str | None = None, *, start: Time | None = None, end: Time | None = None) -> None:
        from hearank.tasks.ingest import ingest

        ingest(self._store, self._settings, url=url, start=_time(start), end=_time(end))

    def incidents(self, host: str | None = None, *, start: Time | None = None, end: Time | None = None) -> pl.DataFrame:
        """Those that began from `start` until before `end`. `host` may be a host list."""
        return list_incidents(self._store, self._settings, host, _time(start), _time(end)).incidents

    def slow(self, start: Time | None = None, end: Time | None = None, *, host: str | None = None) -> pl.DataFrame:
        """The cards and links that are degraded now, or were in a range. What could not be judged is logged."""
        found = list_slowdowns(self._store, self._settings, _time(start), _time(end), host)
        report(*found.diagnostics)
        return found.spells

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
        return compare(self._store, self._settings, by, _time(start), _time(end), _duration(lead_time), service_level)

    def train(self, as_of: Time | None = None, *, ranker: str | None = None) -> ModelInfo:
        return training.train(self._store, self._settings, _time(as_of) or now(), ranker)

    def rank(self, as_of: Time | None = None) -> RiskList:
        return ranking.rank(self._store, self._settings, _time(as_of) or now())

    def run(self, as_of: Time | None = None, *, url: str | None = None) -> RiskList:
        return nightly.run_nightly(self._store, self._settings, _time(as_of) or now(), url)

    def refresh(self, as_of: Time | None = None, *, url: str | None = None) -> RiskList:
        return Refresher(self._store, self._settings, url).refresh(_time(as_of))

    def risk_list(self, as_of: Time | None = None, *, horizon: Duration | None = None) -> RiskList:
        """The list that stood at `as_of`, or the newest, by default for the model's horizon. Ask if it `is_stale`."""
        return list_at(self._store, self._settings, _time(as_of), _duration(horizon))

    def top(
        self,
        percent: float = 5,
        as_of: Time | None = None,
        *,
        horizon: Duration | None = None,
        count: int | None = None,
        where: Where | None = None,
        pool: str | None = None,
    ) -> pl.DataFrame:
        """`count` takes the place of `percent`. `where` maps a field to a value, or to several."""
        risks = self.risk_list(as_of, horizon=horizon)
        return riskiest_hosts(risks, self._select(risks, percent, count, where, pool)).hosts

    def troubles(
        self, as_of: Time | None = None, *, where: Where | None = None, pool: str | None = None
    ) -> pl.DataFrame:
        """What `top` leads with: a row for each group or lone host that is not up."""
        risks = self.risk_list(as_of)
        return riskiest_hosts(risks, self._select(risks, 100, None, where, pool)).troubles

    def hostlist(
        self,
        percent: float = 5,
        as_of: Time | None = None,
        *,
        horizon: Duration | None = None,
        count: int | None = None,
        where: Where | None = None,
        pool: str | None = None,
    ) -> str:
        """As `top --format hostlist`: the hosts to keep a job off, for Slurm's `--exclude`."""
        risks = self.risk_list(as_of, horizon=horizon)
        hosts = riskiest_hosts(risks, self._select(risks, percent, count, where, pool)).exclude
        return slurm_hostlist(self._store, self._settings.fleet.aliases, risks.hosts, hosts)

    def changes(
        self,
        percent: float = 5,
        as_of: Time | None = None,
        *,
        since: Time | None = None,
        horizon: Duration | None = None,
        count: int | None = None,
        where: Where | None = None,
        pool: str | None = None,
    ) -> Changes | None:
        """As `top --changes`. None for the first list."""
        at, over = _time(as_of), _duration(horizon)
        risks = list_at(self._store, self._settings, at, over, daily=True)
        selection = self._select(risks, percent, count, where, pool)
        return top_changes(self._store, risks, self.risk_list(as_of), selection, at, _time(since), over).changes

    def domains(
        self,
        by: str,
        as_of: Time | None = None,
        *,
        horizon: Duration | None = None,
        where: Where | None = None,
        pool: str | None = None,
    ) -> pl.DataFrame:
        """As `top --by`, with every domain."""
        risks = self.risk_list(as_of, horizon=horizon)
        selection = self._select(risks, 100, None, where, pool)
        return riskiest_domains(risks, by, selection, self._settings.impact.rack_field).domains

    def _select(
        self, risks: RiskList, percent: float, count: int | None, where: Where | None, pool: str | None
    ) -> Selection:
        return select(risks, percent, count, as_selector(where), pool, self._settings)

    def explain(
        self, host: str, as_of: Time | None = None, *, horizon: Duration | None = None
    ) -> Explanation | Explanations | CardExplanation:
        """`host` may also be a host list, or a card's UUID or serial."""
        return explain(self._store, self._settings, host, _time(as_of), _duration(horizon))

    def job(
        self,
        job: str | int | None = None,
        as_of: Time | None = None,
        *,
        hosts: str | Iterable[str] | None = None,
        at: Time | None = None,
        horizon: Duration | None = None,
        candidates: str | Iterable[str] | None = None,
        profile: str | None = None,
    ) -> Job:
        """By its id, or by its `hosts` and the time `at` which it died, if it did. Hosts are names, or a host list."""
        named = None if job is None else str(job)
        question = Question(named, _names(hosts), _time(at), _time(as_of), _duration(horizon), _names(candidates))
        return ask_job(self._store, self._settings, self._settings.impact.job(profile), question)

    def gpus(self, as_of: Time | None = None, *, host: str | None = None) -> pl.DataFrame:
        return list_cards(self._store, self._settings, _time(as_of), host).cards

    def actions(self, as_of: Time | None = None, *, budget: int | None = None) -> Actions:
        """`budget` is in host-hours of burn-in."""
        if budget is not None and budget < 0:
            raise InputError(f"budget must be 0 or more host-hours, not {budget}.")
        return Actions(list_actions(self._store, self._settings, _time(as_of), budget and int(budget)).actions)

    def sources(self, as_of: Time | None = None) -> Sources:
        """How far each source was read, and whether it still has anything to give. No source is asked."""
        return sources_at(self._store, self._settings, _time(as_of))

    def place(
        self,
        gpus: int,
        as_of: Time | None = None,
        *,
        candidates: str | Iterable[str] | None = None,
        horizon: Duration | None = None,
        profile: str | None = None,
        pool: str | None = None,
        where: Where | None = None,
        mixed: bool = False,
        anywhere: bool = False,
        extra_domains: int = 0,
        max_racks: int | None = None,
        groups: int | None = None,
        redundancy: int = 2,
    ) -> Placement:
        """`candidates` are names, or one Slurm host list. `profile` names a job under `[impact.jobs]`."""
        if gpus < 1 or extra_domains < 0:
            raise InputError(f"gpus must be 1 or more, and extra_domains 0 or more, not {gpus} and {extra_domains}.")
        job = self._settings.impact.job(profile)
        return place(
            self._store,
            self._settings,
            job.with_values(pool=pool) if pool else job,
            gpus,
            as_of=_time(as_of),
            horizon=_duration(horizon),
            candidates=_names(candidates),
            where=where,
            mixed=mixed,
            anywhere=anywhere,
            extra_domains=extra_domains,
            max_racks=max_racks,
            groups=groups,
            redundancy=redundancy,
        ).placement

    def scorecard(self, as_of: Time | None = None, *, days: int | None = None, lists: Kind = "auto") -> Scorecard:
        if lists not in get_args(Kind) or (days is not None and days < 1):
            raise InputError(f"lists must be one of {', '.join(get_args(Kind))}, and days 1 or more.")
        return scorecard(self._store, self._settings, _time(as_of), days, lists)

    def week(self, as_of: Time | None = None) -> Week:
        """As `report --week`: the seven days before `as_of`, or before now. Its `text` is the Markdown."""
        return review_week(self._store, self._settings, _time(as_of))

    def measured_impact(
        self, start: Time | None = None, end: Time | None = None, *, profile: str | None = None
    ) -> MeasuredImpact:
        """As `impact jobs`."""
        return measure_store(self._store, self._settings, self._settings.impact.job(profile), _time(start), _time(end))

    def backtest(
        self,
        start: Time | None = None,
        end: Time | None = None,
        *,
        step_days: int = 7,
        step: Duration | None = None,
        horizon: Duration | None = None,
        retrain_days: int = 91,
        rankers: Sequence[str] = USUAL_RANKERS,
    ) -> Backtest:
        """`step`, such as "1h", takes the place of `step_days`."""
        if min(step_days, retrain_days) < 1:
            raise InputError(f"step_days and retrain_days must be 1 or more, not {step_days} and {retrain_days}.")
        return backtest(
            self._store,
            self._settings,
            start=_time(start),
            end=_time(end),
            step_days=step_days,
            step=_duration(step),
            horizon=_duration(horizon),
            retrain_days=retrain_days,
            rankers=rankers,
        )

    def study(
        self,
        name: str,
        start: Time | None = None,
        end: Time | None = None,
        *,
        step_days: int | None = None,
        retrain_days: int | None = None,
        ranker: str | None = None,
    ) -> "Study":
        from hearank.queries.studies import run_study

        options = {"start": _time(start), "end": _time(end), "step_days": step_days, "retrain_days": retrain_days}
        return run_study(self._store, self._settings, name, ranker=ranker, **options)


def _names(hosts: str | Iterable[str] | None) -> list[str] | None:
    return None if hosts is None else expand_hostlist(hosts) if isinstance(hosts, str) else list(hosts)


def _time(time: Time | None) -> datetime | None:
    return None if time is None else parse_time(time if isinstance(time, datetime) else str(time))


def _duration(duration: Duration | None) -> timedelta | None:
    return duration if duration is None or isinstance(duration, timedelta) else parse_duration(str(duration))
