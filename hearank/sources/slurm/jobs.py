"""Finished jobs, as `sacct` prints them or as a plain table. Only the columns of `ATTEMPTS` are ever kept."""

import logging
from collections import Counter
from dataclasses import dataclass, replace

import polars as pl

from hearank.core import Diagnostic, InputError, Subject, count_of, report, some_of
from hearank.core.encodings import decode
from hearank.core.wording import for_caller
from hearank.domain.attempts import ATTEMPTS, IS_KILLED, count_ranged_hosts
from hearank.domain.components import doubtful_kills, raw_id_of_component
from hearank.domain.hostlist import check_total, count_hostlist
from hearank.domain.placeholders import real_name
from hearank.sources.inputs import ZIP_START, Input, name_of, read_whole
from hearank.sources.slurm import sacct_forms
from hearank.sources.tables import Layout, Table, TableOptions, parse_counts, parse_times
from hearank.sources.tables.reading import PARQUET_START, MissingColumnError, parse_table
from hearank.sources.tables.table import find_heading

log = logging.getLogger(__name__)

MAX_HOST_RUNS = 100_000_000  # the hosts of all attempts together
MAX_SUSPECTS = 10_000_000  # and of those that an unnamed node killed, which every load of the history lists
MAX_ID = 255
_LAYOUT = Layout(
    ["job", "hosts", "start", "end", "state"],
    ["failed_host", "gpus", "cluster", "tres", "user", "name"],
    {
        "job": ["JobIDRaw", "JobID", "id"],
        "hosts": ["NodeList", "hostlist", "host", "nodes"],
        "start": ["start time", "started"],
        "end": ["end time", "ended"],
        "state": ["status", "job state"],
        "failed_host": ["FailedNode"],
        "tres": ["AllocTRES"],
        "user": ["user name", "owner", "UID", "user id"],
        "name": ["JobName"],
    },
    ranked=["job", "hosts", "user", "name"],
)
_ENDS = {
    "COMPLETED": "CD",
    "FAILED": "F",
    "NODE_FAIL": "NF",
    "CANCELLED": "CA CANCELED",
    "TIMEOUT": "TO",
    "OUT_OF_MEMORY": "OOM OUT_OF_ME",
    "PREEMPTED": "PR",
    "REQUEUED": "RQ REQUEUE_HOLD RH REQUEUE_FED RF SPECIAL_EXIT SE",
    "RESIZING": "RS",
    "BOOT_FAIL": "BF",
    "DEADLINE": "DL",
    "REVOKED": "RV",
}
_UNFINISHED = {"PENDING": "PD", "RUNNING": "R COMPLETING CG CONFIGURING CF", "SUSPENDED": "S STOPPED ST"}
_STATES = {word: state for state, others in (_ENDS | _UNFINISHED).items() for word in (state, *others.split())}
# Accounting keeps a requeue, a resize or a revocation as a flag, beside a base state that means nothing.
_DECIDING = r"\b(NODE_FAIL|REQUEUED|REQUEUE_HOLD|REQUEUE_FED|SPECIAL_EXIT|RESIZING|REVOKED)\b"
_REPEATED_HOUR = "Correct it. If the clocks went back meanwhile, export again with SLURM_TIME_FORMAT=%s."
_SHOWN_ID = r"^[0-9]+([_+][0-9]+)?$"
_STEP = r"^[0-9]+([_+][0-9]+)?\.([0-9]+([+.][0-9]+)?|batch|extern|interactive|[0-9a-z]*\+)$"


@dataclass(frozen=True, eq=False)
class Jobs:
    attempts: pl.DataFrame
    read: int
    skipped: dict[str, int]  # by what the rows are
    is_forgeable: bool = False

    def tally(self) -> str:
        skipped = ", ".join(
            count_of(count, what.replace("(s)", ""), what.replace("(s)", "s"))
            for what, count in self.skipped.items()
            if count
        )
        return (
            f"Of {count_of(self.read, 'row')}, used {self.attempts.height:,}{skipped and f', and skipped {skipped}'}."
        )


def read_jobs(path: Input, options: TableOptions | None = None) -> pl.DataFrame:
    jobs = parse_jobs(read_whole(path), name_of(path), options or TableOptions())
    if doubtful := doubtful_kills(jobs.attempts):
        raise InputError(
            f"{name_of(path)}: jobs {some_of(doubtful, 5)} were killed together, and JobIDRaw does not say whether "
            "they are parts of one heterogeneous job. Export again, with JobID too. If your cluster runs no such jobs, "
            "you can instead rename the column to JobID."
        )
    log.info("Read the jobs of %s. %s", name_of(path), for_caller(jobs.tally()))
    if jobs.is_forgeable and jobs.attempts.select(IS_KILLED.any()).item():
        message = f"{name_of(path)} blames nodes, and a line break in a job's name could have made up such a row."
        remedy = f"To rule that out, export with: {sacct_forms.EXPORT}"
        report(Diagnostic("import.jobs-forgeable", "info", Subject("input", name_of(path)), message, remedy))
    return jobs.attempts


def parse_jobs(content: bytes, name: str, options: TableOptions, *, unattended: bool = False) -> Jobs:
    """Where no one could mend a row that ends before it starts, as after a clock was set back, it is skipped."""
    table, plain = _read_table(content, name, options)
    states = _states(table)
    table.refuse("state", states.is_null(), f"is not one of Slurm's states, such as {', '.join(list(_ENDS)[:5])}.")
    table.refuse("job", table.text("job").str.len_chars().fill_null(MAX_ID + 1) > MAX_ID, "is no job's id. Give one.")
    start, end = parse_times(table, "start", "end")
    hosts = real_name(table.text("hosts")).str.replace_all(";", ",")

    ids, raw_ids = _ids(table)
    is_step = ids.str.contains(_STEP)
    unfinished = ~is_step & states.is_in(list(_UNFINISHED))
    never_ran = ~is_step & ~unfinished & (hosts.is_null() | start.is_null())
    ran = ~(is_step | unfinished | never_ran)
    impossible = ran & (end < start).fill_null(True)
    if not unattended:
        table.refuse("end", impossible, f"is not a time at or after the start. {_REPEATED_HOUR}")
        hostless = ~is_step & table.text("hosts").is_null() & states.is_in(["COMPLETED", "NODE_FAIL", "TIMEOUT"])
        table.refuse("hosts", hostless, "names no host, though the job ran. Fill it in, or choose with --column.")
    used = ran & ~impossible
    failed = real_name(table.text("failed_host"))
    for column in ("job", "hosts", "failed_host", "cluster"):
        table.refuse(column, used & table.text(column).str.ends_with("+"), "was cut short. Export again, with -P.")
    _check_hostlists(
        table.only(used), hosts.filter(used), hosts.filter(used & (states == "NODE_FAIL") & failed.is_null())
    )
    table.refuse("failed_host", used & failed.str.contains(r"[\s,\[\]]"), "is not one host's name. Name one, or none.")

    columns = [table.text("cluster"), ids, hosts, start, end, states, failed, _gpus(table)]
    columns += [table.text("user"), table.text("name"), raw_ids]
    attempts = pl.DataFrame(dict(zip(ATTEMPTS, columns, strict=True))).filter(used).cast(ATTEMPTS)
    skipped = {
        "job step(s)": is_step,
        "not finished": unfinished,
        "that never ran": never_ran,
        "with no possible end": impossible,
    }
    counts = {what: int(rows.sum()) for what, rows in skipped.items()}
    counts |= {"that --where left out": table.read - table.rows.len()}
    return Jobs(attempts, table.read + sum(plain.skipped.values()), {**counts, **plain.skipped}, plain.is_forgeable)


def _states(table: Table) -> pl.Series:
    said = table.text("state").str.to_uppercase()
    base = said.str.replace(r" BY .*|[,+].*", "").str.replace_all(r"[\s-]+", "_")
    has_ended = ~table.text("end").is_in(["Unknown", "0"]).fill_null(True)
    words = said.str.extract(_DECIDING).set(~has_ended, None).fill_null(base)
    return words.replace_strict(_STATES, default=None, return_dtype=pl.String)


def _ids(table: Table) -> tuple[pl.Series, pl.Series]:
    """Each `job` and `raw_id`. `JobIDRaw` alone does not tell plain jobs from tasks or components."""
    ids, others = _without_decimals(table.text("job")), [cells.name for cells in table.extra]
    is_raw = find_heading("JobIDRaw", [table.columns["job"].name])
    shown = pl.lit(ids.clear(len(ids)) if is_raw else ids)
    for at in find_heading("JobID", others) if is_raw else ():
        shown = pl.lit(_without_decimals(table.extra[at]))
    shown, number = shown.str.extract(_SHOWN_ID, 0), pl.lit(ids).str.extract("^[0-9]+$", 0)
    raw = pl.when(shown.is_not_null()).then(pl.coalesce(raw_id_of_component(shown), number))
    job, raw_id = pl.select(job=pl.coalesce(shown, pl.lit(ids)), raw_id=raw)
    return job, raw_id


def _without_decimals(ids: pl.Series) -> pl.Series:
    """`100.0` is a job's first step, unless every id is like that, as when a spreadsheet took them for numbers."""
    return ids.str.strip_suffix(".0") if ids.str.contains(r"^[0-9]+\.0$").all() else ids


def _read_table(content: bytes, name: str, options: TableOptions) -> tuple[Table, sacct_forms.Plain]:
    plain = sacct_forms.Plain("")
    if not content.startswith((ZIP_START, PARQUET_START)):
        plain = sacct_forms.as_table(decode(content, name, options.encoding), name)
        content, options = plain.text.encode(), replace(options, encoding="utf-8")
    try:
        table = parse_table(content, name, _LAYOUT, options)
    except MissingColumnError as error:
        raise InputError(f"{error} From Slurm, export them with: {sacct_forms.EXPORT}") from None
    rows = pl.Series(plain.lines).gather(table.rows - 1, null_on_oob=True) if plain.lines else table.rows
    return replace(table, rows=rows), plain


def _check_hostlists(table: Table, hosts: pl.Series, suspects: pl.Series) -> None:
    total = 0
    for hostlist, count in hosts.alias("hosts").value_counts().iter_rows():
        try:
            if not (size := count_hostlist(hostlist)):
                raise InputError("It names no host.")
        except InputError as error:
            table.refuse("hosts", hosts == hostlist, f"is not a hostlist. {error}")
        if (total := total + count * size) > MAX_HOST_RUNS:
            raise InputError(f"The jobs of {table.name} have over {MAX_HOST_RUNS:,} hosts in all. Import it in parts.")
    check_total(count_ranged_hosts(hosts), f"The jobs of {table.name}")
    if sum(count * count_hostlist(hostlist) for hostlist, count in Counter(suspects).items()) > MAX_SUSPECTS:
        raise InputError(
            f"The NODE_FAIL jobs of {table.name} that name no failed node have over {MAX_SUSPECTS:,} hosts in all, "
            "which is the limit. Check their ranges."
        )


def _gpus(table: Table) -> pl.Series:
    """Slurm lists a job's GPUs by type and then again in all, if it counts them."""
    tres = table.text("tres")
    in_all = tres.str.extract(r"gres/gpu=([0-9]{1,9})\b").cast(pl.Int64)
    typed = tres.str.extract_all(r"gres/gpu:[^=,]+=[0-9]{1,9}\b").list.eval(
        pl.element().str.extract("([0-9]+)$").cast(pl.Int64)
    )
    counted = in_all.fill_null(typed.list.sum()).set(tres.str.ends_with("+").fill_null(False), None)  # cut short
    return parse_counts(table, "gpus").fill_null(counted)
