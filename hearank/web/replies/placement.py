"""A placement, as `hearank place --format json` gives it."""

from pydantic import BaseModel

from hearank.web.replies import about
from hearank.web.replies.lists import Outlook, Readiness


class Wider(BaseModel):
    spans: dict[str, int] = about("How many domains it spans, by level.")
    chance_of_stop: float = about("Of a failure of one of its hosts within the horizon.")
    tor: float = about("The share of its time that is useful.")
    monthly_saving: float = about("Over the placement given, and before whatever the longer links cost.")


class Spares(BaseModel):
    count: int = about("The number that gives the most work a host.")
    hosts: list[str] = about("The nearest and safest. Fewer, if no more are available.")
    repair_hours: float = about("How long a failed host is taken to be away.")
    blocked: float = about("The share of time in which the spares still run out.")


class Groups(BaseModel):
    ruler: list[int] = about("Group g holds the shards g + each of these, modulo the number of groups.")
    hosts: list[list[str]] = about("Of each group.")
    wipe_out_ratio: float = about("The risk that a shard loses all its holders, over that in order of name.")


class Placement(Outlook, Readiness):
    hosts: list[str] = about("Those that were chosen.")
    gpus: int = about("The job's size.")
    model: str = about("The id of the list's model.")
    simulated: bool = about("Whether any of the list's data is made up.")
    horizon_days: float = about("How far ahead the chances look.")
    chance_of_stop: float = about("Of a failure of one of the job's hosts within the horizon.")
    random_chance_of_stop: float = about("The same on random hosts from anywhere.")
    random: Outlook = about("The job on those.")
    monthly_saving: float = about("Over those.")
    currency: str = about("Of the sums of money.")
    available_hosts: int = about("How many there were to choose from.")
    left_out: dict[str, list[str]] = about("Other hosts, by reason: `unknown`, `down`, `unobserved` or `no_rack`.")
    racks: list[str] | None = about("Those that it spans, if their number was limited.")
    domains: dict[str, list[str]] = about("Those that it spans, by level of the topology.")
    one_more_domain: Wider | None = about("What another domain would buy, if anything.")
    spares: Spares = about("The hosts to hold in reserve.")
    groups: Groups | None = about("The hosts' groups for SPARe, if they were asked for.")
    notes: list[str] = about("What a reader must know.")
