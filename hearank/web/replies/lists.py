"""Replies that come from the list in service."""

from datetime import datetime

from pydantic import BaseModel

from hearank.core.diagnostics import Kind, Severity
from hearank.domain.risk_list import Check
from hearank.web.replies import about


class Readiness(BaseModel):
    as_of: datetime = about("The list uses only what happened before this time.")
    stale: bool = about("Whether the list has expired.")


class Outlook(BaseModel):
    mttf_hours: float | None = about("The job's mean time to failure. Null for never.")
    tor: float = about("Training overhead ratio: the share of the job's time that is useful.")
    ettr: float = about("Effective training time ratio: the same, with slow recovery counted as useful.")
    goodput_gpus: float = about("The GPUs' worth of useful work that it does.")
    interval_seconds: float | None = about("The work between checkpoints: as configured, or else the best.")
    monthly_lost_gpu_hours: float = about("To failures and checkpoints, in 730 hours.")
    monthly_lost_money: float = about("What those GPU-hours cost.")


class Assumed(BaseModel):
    gpu_hour_price: float = about("The price when the list was made.")
    save_seconds: float = about("For which a checkpoint blocks training.")
    restart_seconds: float = about("From having hosts again until training resumes.")
    queue_seconds: float = about("The wait for hosts after a failure.")


class ProfileImpact(BaseModel):
    profile: str = about("The job's name under `[impact.jobs]`.")
    gpus: int | None = about("Its size.")
    avoid_percent: float = about("The share of the fleet, from the top of the list, that it avoids.")
    currency: str = about("Of the sums of money.")
    avoided_hosts: int | None = about("How many hosts that is.")
    anywhere: Outlook | None = about("The job on random hosts.")
    avoiding_top: Outlook | None = about("The job on random hosts outside the top.")
    monthly_saving: float | None = about("The money that avoiding the top saves.")
    note: str | None = about("Why the figures are null, or that the job cannot avoid the whole top.")
    assumed: Assumed | None = about("What the figures rest on. A list of release 0.1 lacks it.", optional=True)


class Subject(BaseModel):
    kind: Kind = about("What sort of thing it is.")
    names: list[str] = about("Of the hosts or the source, for example. Of many, these are the first.")
    count: int = about("How many names there are in all.")


class Diagnostic(BaseModel):
    code: str = about("What programs match. The manual lists the codes.")
    severity: Severity = about("`info` needs nothing done.")
    subject: Subject = about("What it is about.")
    message: str = about("What is amiss, in words that may change.")
    remedy: str = about("What to do about it. It may be empty.")


class ListHeader(Readiness):
    expires: datetime = about("When the list turns stale.")
    created: datetime = about("When it was made.")
    data_until: datetime | None = about("The newest moment that its evidence covers.")
    model: str = about("The id of the model that made it.")
    horizon_days: float = about("How far ahead its probabilities look.")
    simulated: bool = about("Whether any of its data is made up.")
    notes: list[str] = about("What a reader must know, such as that a source has stopped.")
    diagnostics: list[Diagnostic] = about("The same, each with its code.")
    check: Check = about("`held` if the list is doubtful, and schedulers should not act on it.")
    warning: str | None = about("What the check before publishing found.")
    quality: dict[str, float | None] = about("The model's metrics, by name, on dates that it had not seen.")
    impact: list[ProfileImpact] = about("What avoiding the top saves, for each job profile.")
    topology: list[str] = about("The metadata fields that are the network's levels, narrowest first.")


class Host(BaseModel):
    host: str = about("Its name.")
    rank: int | None = about("1 is the riskiest in the fleet. Null for a host that is down.")
    probability: float | None = about("Of a failure within the horizon. Null for a host that is down.")
    reason: str | None = about("Why it stands there, in a few words.")
    gpus: int | None = about("How many it has, if that is known.")
    incidents: int | None = about("All of its own that are on record.")
    last_failure: datetime | None = about("When the newest began.")
    down_since: datetime | None = about("Set for a host that is inside an open failure.")
    unobserved_since: datetime | None = about("Set for a host that no source has seen lately.")
    unobserved_source: str | None = about("The source that last observed such a host.")
    probation_until: datetime | None = about("Set for a host that is back from a failure, and not yet safe.")
    metadata: dict[str, str] = about("Its fields from the inventory and the topology, by name.")


class Hosts(ListHeader):
    total: int = about("How many hosts there are to choose from.")
    hosts: list[Host] = about("Riskiest first.")


class Override(BaseModel):
    host: str = about("The host that it is for.")
    tier: str | None = about("That it is held in. Null for an exemption.")
    reason: str = about("As its author gave it.")
    author: str = about("The user who made it.")
    expires: datetime = about("When it ends.")


class OneHost(ListHeader, Host):
    override: Override | None = about("Its pin or exemption.")


class Domain(BaseModel):
    rank: int | None = about("1 is the riskiest. Null if all its hosts are down.")
    domain: str = about("Its name.")
    probability: float | None = about("That a job filling it is stopped within the horizon.")
    expected_failures: float = about("Of its hosts together, within the horizon.")
    hosts: int = about("How many of its hosts are up.")
    gpus: int = about("How many GPUs those are known to have.")
    down: int = about("How many of its hosts are down.")
    unobserved: int = about("How many no source has seen lately.")
    riskiest_host: str | None = about("That host's name.")
    riskiest_probability: float | None = about("That host's own chance of a failure.")


class Domains(ListHeader):
    level: str = about("What the domains are, such as `switch`.")
    total: int = about("How many there are.")
    domains: list[Domain] = about("Riskiest first.")
