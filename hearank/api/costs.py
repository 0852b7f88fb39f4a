"""Questions of what failures cost."""

from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Literal, Unpack

from hearank.advice.ettr import EttrEstimate
from hearank.advice.measured import MeasuredImpact
from hearank.advice.queue_replay import QueueReplay
from hearank.advice.redundancy import Schemes, compare_schemes, training_at_rate
from hearank.advice.replay import Replay
from hearank.advice.sparing import Strategies, compare_strategies
from hearank.advice.tor import TimeAccount, of_month
from hearank.api.base import (
    Base,
    Duration,
    File,
    Hosts,
    JobValues,
    Time,
    as_duration,
    as_names,
    as_path,
    as_time,
    check_range,
    one_of,
    refuse,
)
from hearank.core import DAY, InputError
from hearank.impact import Training
from hearank.queries.impact import RateSource, ettr_of, measure_phases, measure_series, read_cluster
from hearank.queries.measuring import measure_store
from hearank.queries.replay import replay_store, replay_store_queue
from hearank.sources.frames import TableLike, as_input
from hearank.sources.tables import DateOrder, TableOptions

Rates = Literal["risks", "measured"]


class Costs(Base):
    def measured_impact(
        self, start: Time | None = None, end: Time | None = None, **values: Unpack[JobValues]
    ) -> MeasuredImpact:
        """As `impact jobs`."""
        refuse("for jobs that really ran", values, "pool", "wait_for_repair")
        return measure_store(self._store, *self._with_job(values), as_time(start), as_time(end))

    def impact_ettr(
        self,
        gpus: int | None = None,
        as_of: Time | None = None,
        *,
        hosts: Hosts | None = None,
        work: Duration | None = None,
        cluster_gpus: int | None = None,
        model: Literal["exact", "simple", "full"] = "exact",
        failures_per_1000_node_days: float | None = None,
        gpus_per_host: int | None = None,
        rates: Rates | None = None,
        **values: Unpack[JobValues],
    ) -> EttrEstimate:
        """For a job of so many `gpus`, or on these `hosts`. Unless a rate is stated, it comes from the newest list."""
        settings, job = self._with_job(values)
        gpus = job.gpus if gpus is None and hosts is None else gpus
        if one_of(gpus=gpus, hosts=hosts) == "hosts":
            refuse("with --hosts", {"pool": values.get("pool"), "rates": rates if rates == "measured" else None})
        check_range(1, 1e9, gpus=gpus, cluster_gpus=cluster_gpus)
        source = self._rate_source(as_of, failures_per_1000_node_days, gpus_per_host, rates)
        question = {"model": model, "work": _seconds("work", work), "cluster_gpus": cluster_gpus}
        return ettr_of(settings, job, source, gpus or as_names(hosts) or [], **question)[0]

    def impact_tor(
        self,
        gpus: int | None = None,
        as_of: Time | None = None,
        *,
        phases: "TableLike | None" = None,
        steps: "TableLike | None" = None,
        throughput: "TableLike | None" = None,
        columns: Mapping[str, str] | None = None,
        timezone: str = "UTC",
        date_order: DateOrder | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
        steps_query: str | None = None,
        throughput_query: str | None = None,
        url: str | None = None,
        start: Time | None = None,
        end: Time | None = None,
        step_time: Duration | None = None,
        ideal: float | None = None,
        failures_per_1000_node_days: float | None = None,
        gpus_per_host: int | None = None,
        rates: Rates | None = None,
        **values: Unpack[JobValues],
    ) -> TimeAccount:
        """Predicted for a month on so many `gpus`, or measured from a job's record: a table, or a query.

        For a failure cycle that you describe, see `hearank.impact.fail_stop`.
        """
        tables = {"phases": phases, "steps": steps, "throughput": throughput}
        chosen = one_of(gpus=gpus, **tables, steps_query=steps_query, throughput_query=throughput_query)
        check_range(1, 1e9, gpus=gpus)
        check_range(1e-9, 1e15, ideal=ideal)
        settings, job = self._with_job(values)
        if gpus:
            source = self._rate_source(as_of, failures_per_1000_node_days, gpus_per_host, rates)
            return of_month(source.host_rate(settings, job.pool), gpus, source.recovery(settings, job))
        rate = {"failures_per_1000_node_days": failures_per_1000_node_days, "rates": rates}
        refuse("with a job's own record", {**values, **rate})
        options = TableOptions(columns or {}, timezone, date_order, encoding, sheet)
        if phases is not None:
            return measure_phases(as_input(phases), options)
        table, counts_steps = tables.get(chosen), chosen.startswith("steps")
        record = (steps_query or throughput_query or "") if table is None else as_input(table)
        refuse(f"with `{chosen}=`", {"ideal": ideal} if counts_steps else {"step_time": step_time})
        full_speed = _seconds("step_time", step_time) if counts_steps else ideal
        return measure_series(record, counts_steps, full_speed, options, settings, url, as_time(start), as_time(end))

    def impact_replay(
        self,
        start: Time | None = None,
        end: Time | None = None,
        *,
        gpus: int | None = None,
        share: float | None = None,
        job_days: int = 7,
        retrain_days: int = 28,
        ranker: str | None = None,
        scores: File | None = None,
        seed: int = 0,
        **values: Unpack[JobValues],
    ) -> Replay:
        """What placing jobs by the rankings would have saved. `scores` is a file that a backtest wrote."""
        check_range(1, 1e9, gpus=gpus)
        check_range(1e-6, 1, share=share)
        check_range(0, 2**31, seed=seed)
        check_range(1, 3650, job_days=job_days, retrain_days=retrain_days)
        settings, job = self._with_job(values)
        if gpus:
            refuse("with --gpus", {"share": share})
        return replay_store(
            self._store,
            settings,
            job.of_size(gpus, share),
            job_days * DAY,
            start=as_time(start),
            end=as_time(end),
            ranker=ranker,
            retrain_days=retrain_days,
            scores_file=as_path(scores),
            seed=seed,
        )

    def impact_queue(
        self,
        start: Time | None = None,
        end: Time | None = None,
        *,
        by: str | None = None,
        use: float = 0.9,
        steer_small: bool = True,
        step_days: int = 7,
        retrain_days: int = 28,
        ranker: str | None = None,
        scores: File | None = None,
        draws: int = 3,
        seed: int = 0,
        **values: Unpack[JobValues],
    ) -> QueueReplay:
        """What ranking adds to placing by topology, in a busy queue of made-up jobs."""
        check_range(0.05, 0.98, use=use)
        check_range(1, 3650, step_days=step_days, retrain_days=retrain_days)
        check_range(1, 100, draws=draws)
        check_range(0, 2**31, seed=seed)
        refuse("for a queue", values, "queue", "wait_for_repair", "slow_recovery", "recovery_speed", "price")
        return replay_store_queue(
            self._store,
            *self._with_job(values),
            start=as_time(start),
            end=as_time(end),
            ranker=ranker,
            step_days=step_days,
            retrain_days=retrain_days,
            scores_file=as_path(scores),
            level=by,
            use=use,
            steer_small=steer_small,
            draws=draws,
            seed=seed,
        )

    def impact_spare(
        self,
        training: Training | int,
        as_of: Time | None = None,
        *,
        redundancy: int | None = None,
        replicas: int | None = None,
        group_gpus: int | None = None,
        failures_per_1000_node_days: float | None = None,
        gpus_per_host: int | None = None,
        rates: Rates | None = None,
        simulate: bool = False,
        runs: int = 3,
        seed: int = 0,
    ) -> Schemes:
        """SPARe, replication and checkpointing, for a `Training` or just its number of groups.

        With `group_gpus`, a failure rate replaces the training's `mtbf`.
        """
        training = training if isinstance(training, Training) else Training(training)
        check_range(1, 1e9, group_gpus=group_gpus)
        check_range(1, 100, runs=runs)
        check_range(0, 2**31, seed=seed)
        if group_gpus:
            source = self._rate_source(as_of, failures_per_1000_node_days, gpus_per_host, rates)
            training = training_at_rate(training, source.host_rate(self._settings), group_gpus)
        else:
            refuse("without --group-gpus", {"failures_per_1000_node_days": failures_per_1000_node_days, "rates": rates})
        return compare_schemes(training, redundancy, replicas, runs if simulate else 0, seed)

    def impact_sparing(
        self,
        path: File,
        as_of: Time | None = None,
        *,
        failures_per_1000_node_days: float | None = None,
        gpus_per_host: int | None = None,
        rates: Rates | None = None,
        measured_mttr: bool = False,
        simulate: bool = False,
        seed: int = 0,
    ) -> Strategies:
        """The strategies in a TOML file. For the winners on other hardware, see `hearank.impact.winner_map`."""
        check_range(0, 2**31, seed=seed)
        source = self._rate_source(as_of, failures_per_1000_node_days, gpus_per_host, rates)
        cluster, strategies, _ = read_cluster(Path(path), self._settings, source, measured_mttr=measured_mttr)
        return compare_strategies(cluster, strategies, seed if simulate else None)

    def _rate_source(
        self, as_of: Time | None, stated: float | None, gpus_per_host: int | None, rates: Rates | None
    ) -> RateSource:
        check_range(0, 1e9, failures_per_1000_node_days=stated)
        check_range(1, 1e6, gpus_per_host=gpus_per_host)
        if stated is not None:
            refuse("with a stated rate", {"rates": rates})
        return RateSource(self._store.path, as_time(as_of), stated, gpus_per_host, rates)


def _seconds(name: str, given: Duration | None) -> float | None:
    if (duration := as_duration(given)) is not None and duration <= timedelta():
        raise InputError(f"`{name}=` must be above zero.")
    return duration.total_seconds() if duration else None
