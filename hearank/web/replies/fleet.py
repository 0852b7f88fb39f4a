"""Replies about cards, incidents, actions and sources."""

from datetime import datetime

from pydantic import BaseModel

from hearank.domain.actions import Kind
from hearank.history.observation.feeds import State
from hearank.web.replies import about


class Dated(BaseModel):
    as_of: datetime = about("It uses only what happened before this time.")
    simulated: bool = about("Whether any of its data is made up.")


class Action(BaseModel):
    id: str = about("The same from day to day. `hearank actions done` takes it.")
    action: Kind = about("What to do.")
    host: str | None = about("Null for a rack or another group, which `slot` then names.")
    gpu: str | None = about("The card's UUID or serial, if it is about one whose name is known.")
    slot: str | None = about("The card's place in its host.")
    serial: str | None = about("The card's, if it is known.")
    why: str = about("The evidence, in words.")
    rule: str = about("The name of the rule that it meets.")
    source: str = about("Where that rule comes from.")
    evidence_at: datetime = about("The newest evidence. An answer hides the action until there is newer.")
    chance: float | None = about("Of evidence this strong, were nothing wrong.")
    hours: int | None = about("Of a burn-in.")
    failures_avoided: float | None = about("How many are expected to fall in that burn-in, and so not in a job.")


class WorkList(Dated):
    notes: list[str] = about("What a reader must know.")
    actions: list[Action] = about("The gravest first.")


class Card(BaseModel):
    gpu: str = about("Its UUID, or else its serial.")
    serial: str | None = about("If it is known.")
    host: str | None = about("Null once it is in no host.")
    slot: str | None = about("Its PCI address, or else its index.")
    index: str | None = about("Its number in its last host.")
    incidents: int = about("Those that are charged to it alone, in any host.")
    shared_incidents: int = about("Those that named other cards too.")
    signs: int = about("Days on which it gave a warning sign.")
    probability: float | None = about("Of a failure within the horizon.")
    share: float | None = about("Of its host's risk.")
    last_failure: datetime | None = about("When its newest incident began.")
    last_host: str = about("The host that it is in, or was in last.")
    in_service_from: datetime | None = about("When it came there. Null for before the record.")
    in_service_until: datetime | None = about("When it left.")


class Cards(Dated):
    horizon_days: float = about("How far ahead the probabilities look.")
    model: str = about("The id of the model in service.")
    total: int = about("How many cards match.")
    gpus: list[Card] = about("Riskiest first.")


class Incident(BaseModel):
    host: str = about("Its host's name.")
    start: datetime = about("When it began.")
    end: datetime | None = about("Null while it is open.")
    category: str = about("Its cause, such as `dbe` or `gpu_lost`.")
    xids: list[int] = about("The driver's error codes.")
    gpus: list[str] = about("The cards or slots that its evidence names.")
    sources: list[str] = about("The kinds of source that saw it.")
    events: int = about("How many pieces of evidence it is made of.")
    detail: str | None = about("Their words.")
    outage: str | None = about("The outage that it was part of. It then counts against no host.")


class Incidents(Dated):
    total: int = about("How many incidents match.")
    incidents: list[Incident] = about("Newest first.")


class Source(BaseModel):
    source: str = about("Its name.")
    state: State = about("`behind`: not read lately. `silent`: it has nothing new. `partial`: it has lost many hosts.")
    problem: str | None = about("What is wrong, and the remedy.")
    read_until: datetime | None = about("How far it was read. For files, the end of the last span that was stated.")
    newest_data: datetime | None = about("The newest thing that it gave.")
    hosts: int = about("How many it was the last to observe.")
    unobserved_hosts: int = about("How many of those it no longer does.")


class Sources(Dated):
    sources: list[Source] = about("Each that is configured, or has been read.")
