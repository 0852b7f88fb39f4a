"""Placing one job by the list: its hosts, what they save, and what to hold in reserve."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated

import polars as pl

from hearank.advice.control import control_hosts
from hearank.advice.outlook import assumed_of, outlook, recovery_of
from hearank.advice.placement import choosing
from hearank.advice.placement.limits import Limits
from hearank.advice.placement.standby import Groups, Spares, plan_groups, plan_spares
from hearank.advice.reliability import IS_AVAILABLE, TAKES_JOBS, named_hosts, rated_hosts
from hearank.core import Diagnostic, InputError, Subject, count_of, format_time, some_of
from hearank.core.display import Displayed
from hearank.core.results import INLINE, As
from hearank.domain.outlook import Outlook, as_example
from hearank.domain.plain_names import is_plain, withheld
from hearank.domain.pools import Where, as_selector, check_values, select_hosts
from hearank.domain.records import METADATA_PREFIX
from hearank.domain.risk_list import RiskList
from hearank.domain.status import TREATMENTS, has_status
from hearank.domain.tiers import Override
from hearank.domain.topology import domain_names
from hearank.history.names.matching import with_hosts_named
from hearank.impact import Recovery
from hearank.settings import Settings

CAVEAT = (
    "The risky hosts still run someone's work: placement moves failures to the jobs that they cost least, "
    "and prevents none. A job that fills the fleet saves nothing."
)
_CHOICE = Subject("fleet")
_LEFT_OUT = {
    "unknown": "not in the list or the pool",
    "odd_name": "whose name a shell could misread",
    "no_rack": "whose place in the network is not known",
}


@dataclass(frozen=True)
class Wider:
    """The placement with one more domain of the narrowest level."""

    spans: Annotated[dict[str, int], "How many domains it spans, by level."]
    chance_of_stop: Annotated[float, "Of a failure of one of its hosts within the horizon."]
    tor: Annotated[float, "The share of its time that is useful."]
    monthly_saving: Annotated[float, "Over the placement given, and before whatever the longer links cost."]


@dataclass(frozen=True)
class Placement(Displayed):
    as_of: Annotated[str, As(datetime), "The list uses only what happened before this time."]
    model: Annotated[str, "The id of the list's model."]
    simulated: Annotated[bool, "Whether any of the list's data is made up."]
    gpus: Annotated[int, "The job's size."]
    hosts: Annotated[list[str], "Those that were chosen."]
    gpu_model: Annotated[str | None, "Theirs. Null if it is not known, or they have several."]
    racks: Annotated[list[str] | None, "Those that it spans, if their number was limited."]
    available_hosts: Annotated[int, "How many there were to choose from."]
    left_out: Annotated[dict[str, list[str]], "Other hosts, by reason: a status, `unknown`, `odd_name` or `no_rack`."]
    safest: Annotated[Outlook, INLINE]
    random: Annotated[Outlook, "The job on random hosts of the same kind, slow ones too, as close together."]
    monthly_saving: Annotated[float, "Over those. It is an example, and no measurement."]
    basis: Annotated[str, "All that the money assumes."]
    random_slow_hosts: Annotated[list[str], "The slow ones that those may include, the slowest first."]
    currency: Annotated[str, "Of the sums of money."]
    diagnostics: Annotated[tuple[Diagnostic, ...], "The list's that bear on these hosts, and the choice's own."]
    horizon_days: Annotated[float, "How far ahead the chances look."]
    chance_of_stop: Annotated[float, "Of a failure of one of the job's hosts within the horizon."]
    random_chance_of_stop: Annotated[float, "The same on random hosts."]
    domains: Annotated[dict[str, list[str]], "Those that it spans, by level of the topology, narrowest first."]
    one_more_domain: Annotated[Wider | None, "What another domain would buy, if anything."]
    spares: Annotated[Spares, "The hosts to hold in reserve."]
    groups: Annotated[Groups | None, "The hosts' groups for SPARe, if they were asked for."]

    def to_polars(self) -> pl.DataFrame:
        return pl.DataFrame({"host": self.hosts})

    @property
    def notes(self) -> Annotated[list[str], "The diagnostics as texts, and then what no placement does."]:
        return [*map(str, self.diagnostics), CAVEAT]


def place_job(
    risks: RiskList,
    settings: Settings,
    gpus: int,
    *,
    candidates: Sequence[str] | None = None,
    pool: str | None = None,
    where: Where | None = None,
    mixed: bool = False,
    max_racks: int | None = None,
    recovery: Recovery | None = None,
    overrides: Mapping[str, Override] | None = None,
    anywhere: bool = False,
    extra_domains: int = 0,
    repair: timedelta | None = None,
    groups: int | None = None,
    redundancy: int = 2,
) -> Placement:
    """Choose whole hosts for `gpus` GPUs. `recovery` and `repair` default to those of the first job profile."""
    limits = Limits.of(risks, settings.impact.rack_field, extra_domains, max_racks, mixed=mixed, anywhere=anywhere)
    topology, selector = limits.topology, with_hosts_named(as_selector(where), risks.hosts, settings.fleet.aliases)
    check_values(risks.hosts, selector)
    offered, unknown = rated_hosts(risks, settings, pool), list[str]()
    if candidates is not None:
        offered, unknown = named_hosts(offered, candidates, settings)
    offered, is_nameable = select_hosts(offered, selector), is_plain(pl.col("host"))
    available = choosing.with_costs(
        offered.filter(IS_AVAILABLE, is_nameable), overrides or {}, control_hosts(risks, settings.control)
    )
    hosts = choosing.with_domain_numbers(available.filter(limits.is_located), topology)
    left_out = {
        "unknown": unknown,
        **{status.value: _names(offered, has_status(status)) for status, it in TREATMENTS.items() if not it.trusted},
        "odd_name": _names(offered, IS_AVAILABLE & ~is_nameable),
        "no_rack": _names(available, ~limits.is_located),
    }
    reasons = ", ".join(
        f"{len(names):,} {_LEFT_OUT.get(reason, reason)}" for reason, names in left_out.items() if names
    )
    lacking = [Diagnostic("place.left-out", "info", _CHOICE, f"Hosts left out: {reasons}.")] if reasons else []
    try:
        chosen, wider = choosing.choose(hosts, gpus, limits)
    except InputError as error:
        raise InputError(" ".join(map(str, [error, *lacking]))) from None

    job, price = settings.impact.job(), settings.impact.gpu_hour_price
    recovery = recovery or recovery_of(job)
    safest, spread = (outlook(float(choice["rate"].sum()), gpus, recovery, price) for choice in (chosen, wider))
    drawn_from = choosing.with_domain_numbers(offered.filter(TAKES_JOBS, is_nameable, limits.is_located), topology)
    rate, speed = choosing.at_random(drawn_from, chosen, gpus, limits)
    random = outlook(rate, gpus, recovery, price, speed)

    def chance(way: Outlook) -> float:
        return -math.expm1(-risks.horizon_days * 24 / way.mttf_hours)

    own = *_compromises(chosen, available), *_other_kinds(chosen, hosts, limits), *_layout_faults(chosen, limits)
    one_more = Wider(choosing.spans(wider, topology), chance(spread), spread.tor, _saving(spread, safest))
    return Placement(
        as_of=format_time(risks.as_of),
        model=risks.model,
        simulated=risks.simulated,
        gpus=gpus,
        hosts=chosen["host"].to_list(),
        gpu_model=chosen[limits.model][0] if limits.model and chosen[limits.model].n_unique() == 1 else None,
        racks=chosen[limits.rack].unique().sort().to_list() if limits.rack else None,
        available_hosts=available.height,
        left_out=left_out,
        safest=safest,
        random=random,
        random_slow_hosts=choosing.slow_among(drawn_from, chosen, limits),
        monthly_saving=_saving(safest, random),
        basis=as_example(assumed_of(recovery, price, pool), settings.impact.currency),
        currency=settings.impact.currency,
        diagnostics=(*risks.diagnostics_on(chosen["host"]), *lacking, *withheld(left_out["odd_name"]), *own),
        horizon_days=risks.horizon_days,
        chance_of_stop=chance(safest),
        random_chance_of_stop=chance(random),
        domains=_domains(risks, chosen),
        one_more_domain=one_more if spread.mttf_hours > safest.mttf_hours else None,
        spares=plan_spares(hosts, chosen, limits, job.repair if repair is None else repair),
        groups=None if groups is None else plan_groups(chosen, risks.topology, groups, redundancy),
    )


def _domains(risks: RiskList, chosen: pl.DataFrame) -> dict[str, list[str]]:
    if not risks.topology:
        return {}
    names = domain_names(risks.hosts, risks.topology).filter(risks.hosts["host"].is_in(chosen["host"].implode()))
    return {level.name: level.drop_nulls().unique().sort().to_list() for level in names if level.count()}


def _saving(way: Outlook, other: Outlook) -> float:
    # Rounded, since the same rates added in another order differ in their last digits.
    return round(other.monthly_lost_money - way.monthly_lost_money, 2) + 0.0


def _compromises(chosen: pl.DataFrame, available: pl.DataFrame) -> Iterator[Diagnostic]:
    if chosen.height == available.height:
        message = f"The job takes all {count_of(available.height, 'available host')}, so there was no choice to make."
        yield Diagnostic("place.no-choice", "warning", _CHOICE, message)
    if hosts := _names(chosen, pl.col("untrusted")):
        message = f"For want of others that are as near, the job has hosts on probation: {some_of(hosts)}."
        yield Diagnostic("place.on-probation", "warning", Subject("hosts", *hosts), message)
    if hosts := _names(chosen, pl.col("pinned_risky")):
        message = f"There were too few others, so the job has hosts that are pinned as risky: {some_of(hosts)}."
        yield Diagnostic("place.pinned-risky", "warning", Subject("hosts", *hosts), message)
    if hosts := _names(chosen, pl.col("pinned_safe")):
        message = f"Chosen as if of no risk, being pinned as safe: {some_of(hosts)}. The figures have their risk."
        yield Diagnostic("place.pinned-safe", "info", Subject("hosts", *hosts), message)


def _other_kinds(chosen: pl.DataFrame, hosts: pl.DataFrame, limits: Limits) -> Iterator[Diagnostic]:
    if limits.hardware and hosts.n_unique(limits.hardware) > 1:
        message = f"Of several kinds of host, the job has only {limits.say_kind(chosen)}."
        remedy = "--where chooses the model, and --mixed allows several."
        yield Diagnostic(
            "place.one-kind", "warning" if limits.lacks_model(chosen) else "info", _CHOICE, message, remedy
        )


def _layout_faults(chosen: pl.DataFrame, limits: Limits) -> Iterator[Diagnostic]:
    if limits.network and chosen[limits.network].n_unique() > 1:
        message = "No switch joins all these hosts, so one job cannot run on them."
        yield Diagnostic("place.split-fabric", "warning", _CHOICE, message, "Place it by the topology.")
    for level in limits.topology:
        if 0 < (lacking := chosen[METADATA_PREFIX + level].null_count()) < chosen.height:
            message = (
                f"The job has {count_of(lacking, 'host')} with no {level} beside others with one, and each counts as "
                "a domain of its own."
            )
            yield Diagnostic("place.mixed-hosts", "warning", _CHOICE, message, "--where or --pool keeps them apart.")


def _names(hosts: pl.DataFrame, condition: pl.Expr) -> list[str]:
    return hosts.filter(condition)["host"].sort().to_list()
