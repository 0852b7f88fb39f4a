"""Slurm records each component of a heterogeneous job apart, and ends them all when one fails. They are one job.

A component's id is `LEADER+OFFSET`, and its raw id their sum. An array's task, `ARRAY_TASK`, is a job of its own, whose
raw id follows from nothing. An export of raw ids alone has them as `job`, and tells neither from a plain job.
"""

from datetime import timedelta

import polars as pl

from hearank.domain.attempts import IS_KILLED, hosts_of
from hearank.domain.hostlist import expand_hostlist, fold_hostlist

MAX_COMPONENTS = 128  # Slurm's limit
COMPONENT = r"^([0-9]{1,10})\+([0-9]{1,3})$"
_JOB, _START, _END, _STATE = pl.col("job"), pl.col("start"), pl.col("end"), pl.col("state")
RAW_ID = pl.coalesce("raw_id", _JOB)
BARE_NUMBER = pl.when(pl.col("raw_id").is_null()).then(_JOB.cast(pl.Int64, strict=False))  # which may be a component's
# The first of these that any component has is the job's state. One that still runs has not told yet.
_BY_GRAVITY = "RUNNING", "NODE_FAIL", "BOOT_FAIL", "OUT_OF_MEMORY", "FAILED", "REQUEUED", "PREEMPTED", "TIMEOUT"
_ENDED_TOGETHER = timedelta(minutes=10)
_ONE_ACT = timedelta(seconds=2)


def raw_id_of_component(job: pl.Expr) -> pl.Expr:
    leader, offset = _leader_and_offset(job)
    return (leader + offset).cast(pl.String)


def with_shown_ids(attempts: pl.DataFrame) -> pl.DataFrame:
    """An attempt that one row knows for a component or a task is one in those that have its raw id too."""
    if not (attempts["job"] != attempts["raw_id"]).any():
        return attempts
    tied = pl.when(_JOB != RAW_ID).then(_JOB).first(ignore_nulls=True).over(RAW_ID, "start", "hosts")
    return attempts.with_columns(job=pl.coalesce(tied, _JOB))


def as_whole_jobs(attempts: pl.DataFrame) -> pl.DataFrame:
    """One row for the components of each attempt, under their leader's id. If there are any, oldest first."""
    if not attempts["job"].str.contains("+", literal=True).any():
        return attempts
    leader, offset = _leader_and_offset(_JOB)
    parts = attempts.filter(leader.is_not_null()).with_columns(job=leader.cast(pl.String), offset=offset)
    # A requeued job begins again only once all of its components have ended.
    is_later = (_START.shift() < _START) & (_END.cum_max().shift() <= _START)
    attempt = pl.when(_START.is_not_null()).then(is_later.fill_null(False).cum_sum()).over("cluster", "job")
    parts = parts.sort("start", "offset").with_columns(attempt=attempt).drop("offset")
    whole = _joined(parts, ["cluster", "job", "attempt"]).select(attempts.columns)
    return pl.concat([attempts.filter(leader.is_null()), whole]).sort("start", "job", "hosts")


def with_likely_components(attempts: pl.DataFrame) -> pl.DataFrame:
    """Join the killed attempts that look like one job's components, where only `JobIDRaw` is on record.

    They have consecutive ids, one user, start and end, no host in common, and one failed node. If none is named, an
    import refuses them. A store may have such rows from an older release, and then their hosts share the blame.
    """
    keys, number = ["cluster", "user", "start", "end"], BARE_NUMBER
    is_run = pl.len().is_between(2, MAX_COMPONENTS) & (number.max() - number.min() == pl.len() - 1)
    killed = attempts.with_row_index().filter(IS_KILLED).filter(number.is_not_null())
    runs = killed.filter((is_run & (pl.col("failed_host").drop_nulls().n_unique() < 2)).over(keys))
    if runs.is_empty():
        return attempts
    runs = _on_separate_hosts(runs, keys)
    others = attempts.with_row_index().join(runs, on="index", how="anti")
    whole = _joined(runs.sort(number), keys).select(others.columns)
    return pl.concat([others, whole]).sort("index").drop("index")


def doubtful_kills(attempts: pl.DataFrame) -> list[str]:
    """The ids of killed attempts that may be jobs of their own or one job's components, for all that these rows say."""
    number, keys = BARE_NUMBER, ["cluster", "user"]
    bare = attempts.filter(number.is_not_null())
    if bare.filter(IS_KILLED).height < 2:
        return []
    bare = bare.unique(["job", "start", "hosts"], keep="last").sort(*keys, "start")  # exports may overlap
    # Components begin together and have consecutive ids, though some of them may have ended before the kill.
    bare = bare.with_columns(began=_moment(_START)).sort(*keys, "began", number)
    bare = bare.with_columns(run=(number.diff() != 1).fill_null(True).cum_sum())
    keys += ["began", "run"]
    killed = bare.filter(IS_KILLED).sort(*keys, "end").with_columns(ended=_moment(_END))
    keys += ["ended"]
    # Slurm names the failed node to each job that it ran, but not to that job's other components.
    twins = killed.filter((pl.len().is_between(2, MAX_COMPONENTS) & pl.col("failed_host").has_nulls()).over(keys))
    twins = _on_separate_hosts(twins, keys)
    settled = with_likely_components(killed).filter((pl.len() == 1).over(keys), pl.col("failed_host").is_not_null())
    return twins.join(settled, keys, "anti", nulls_equal=True).sort(number)["job"].to_list()


def _moment(times: pl.Expr) -> pl.Expr:
    """Numbers sorted times, alike for those that one act of Slurm's may have given."""
    return (times.diff() > _ONE_ACT).fill_null(False).cum_sum()


def _on_separate_hosts(runs: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """The groups in which no two attempts have a host in common."""
    members = hosts_of(runs["hosts"]).group_by("row").agg("host").sort("row")["host"]
    hosts = pl.col("host").list.explode(empty_as_null=False)
    return runs.with_columns(host=members).filter((hosts.n_unique() == hosts.len()).over(keys)).drop("host")


def _leader_and_offset(job: pl.Expr) -> list[pl.Expr]:
    with_plus = pl.when(job.str.contains("+", literal=True)).then(job)  # far quicker to find than the pattern
    return [with_plus.str.extract(COMPONENT, group).cast(pl.Int64) for group in (1, 2)]


def _joined(parts: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """A component that had ended well before the job was killed is left out, since its hosts cannot be to blame."""
    killed_at = _END.filter(_STATE == "NODE_FAIL").min().over(keys)
    parts = parts.filter((killed_at - _ENDED_TOGETHER <= _END).fill_null(True))
    gravity = _STATE.replace_strict(_BY_GRAVITY, range(len(_BY_GRAVITY)), default=len(_BY_GRAVITY))
    own = {
        "hosts": pl.col("hosts").drop_nulls(),
        "start": _START.min(),
        "end": pl.when(_END.null_count() == 0).then(_END.max()),
        "state": _STATE.sort_by(gravity, maintain_order=True).first(),
        "gpus": pl.when(pl.count("gpus") > 0).then(pl.sum("gpus")),
    }
    whole = parts.group_by(keys, maintain_order=True).agg(
        own.get(name, pl.col(name).first(ignore_nulls=True)).alias(name) for name in parts.columns if name not in keys
    )
    lists = [tuple(hostlists) for hostlists in whole["hosts"].to_list()]
    folded = {some: fold_hostlist({host for one in some for host in expand_hostlist(one)}) for some in set(lists)}
    return whole.with_columns(hosts=pl.Series([folded[some] or None for some in lists], dtype=pl.String))
