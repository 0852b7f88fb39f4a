"""Why one host stands where it does."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, TypedDict

import polars as pl

from hearank.advice.cards import Card, suspect_card, suspect_slot
from hearank.core import DAY, Diagnostic, InputError, NotEnoughDataError, Subject, UnknownNameError, now
from hearank.core.display import Displayed
from hearank.core.results import As, rows_of
from hearank.domain.cards import plain_name
from hearank.domain.hostlist import is_hostlist
from hearank.domain.installations import names_a_card
from hearank.domain.risk_list import Host, RiskList, host_records
from hearank.domain.slowdowns import Plotted
from hearank.domain.status import Status
from hearank.domain.troubles import Trouble, trouble_of
from hearank.features.index import Index
from hearank.history.cards import story
from hearank.history.cards.ledger import blamed_incidents
from hearank.history.degradation import newest_slowdowns
from hearank.history.fleet import History
from hearank.history.loading import load_history
from hearank.history.names.matching import all_aliases, find_hosts, match_names, names_in
from hearank.model.blame.listed import suspicion_reasons
from hearank.model.fitting import Model
from hearank.model.listing import host_reasons
from hearank.model.reasons import Reason
from hearank.queries.card import CardExplanation, explain_card
from hearank.queries.fleet import fleet_at
from hearank.queries.gpus import card_list
from hearank.queries.lists import list_at
from hearank.queries.risks import Risks, host_risks, present
from hearank.settings import Settings
from hearank.store import Store, lists, log, models

MOST_HOSTS = 1024
_TREND_DAYS = (28, 14, 7, 1, 0)
_RECORD = "incidents", "last_failure", "status", "status_since"
_OUTDATED = (
    "The evidence or the model has changed since the list was made. The status, the rank and the probation are still "
    "the list's, as in `top`, while the reasons, the incidents and the cards may already differ."
)
_TimeAsText = Annotated[str | None, As(datetime | None)]


class Standing(TypedDict):
    as_of: Annotated[datetime, "The time of a daily list."]
    rank: Annotated[int | None, "The host's in it."]
    probability: Annotated[float | None, "Its chance of a failure then."]


@dataclass(frozen=True)
class Explanation(Displayed):
    host: Annotated[str, "Its name."]
    as_of: Annotated[datetime, "The time of the list that ranks it."]
    expires: Annotated[datetime, "When that list turns stale."]
    stale: Annotated[bool, "Whether it has."]
    model: Annotated[str, "The id of its model."]
    simulated: Annotated[bool, "Whether any of its data is made up."]
    horizon_days: Annotated[float, "How far ahead the probabilities look."]
    status: Annotated[Status, "What state it is in, as of the list's time."]
    status_since: Annotated[_TimeAsText, "Null while it is up."]
    status_cause: Annotated[str | None, "In a few words. Null while it is up."]
    trouble: Annotated[Trouble | None, "What `top` says of it, or of the group that shares its status."]
    rank: Annotated[int | None, "1 is the riskiest. Null while it is down."]
    ranked: Annotated[int, "How many hosts have a rank."]
    probability: Annotated[float | None, "Of a failure within the horizon."]
    fleet_probability: Annotated[float | None, "The mean over ranked hosts."]
    down_since: Annotated[_TimeAsText, "Set while it is down."]
    unobserved_since: Annotated[_TimeAsText, "Set if no source has seen it lately."]
    unobserved_source: Annotated[str | None, "The source that then observed it last."]
    probation_until: Annotated[_TimeAsText, "Set if it is back from a failure, and not yet safe."]
    metadata: Annotated[dict[str, str], "Its fields from the inventory and the topology, by name."]
    reasons: Annotated[list[Reason], "Why it differs from an average host, the strongest first."]
    trend: Annotated[list[Standing], "How it stood over the last four weeks."]
    incidents: Annotated[list[story.BlamedIncident], "Oldest first."]
    slowdowns: Annotated[list[Plotted], "Its slowdowns: those that last, and the newest 10 others."]
    hardware_changes: Annotated[list[datetime], "When it was rebuilt, or had a card swapped."]
    gpus: Annotated[list[Card], "The cards in it, as `hearank gpus` lists them."]
    suspect: Annotated[str | None, "The card that most of its risk is due to, if there is one."]
    suspect_slot: Annotated[str | None, "A slot that keeps failing, with card after card or an unknown one."]
    moves: Annotated[list[story.Move], "The cards that came from another host, or left."]
    diagnostics: Annotated[tuple[Diagnostic, ...], "Those of the list's that bear on it, and `list.outdated`."]

    @property
    def notes(self) -> Annotated[tuple[str, ...], "The diagnostics as texts."]:
        return tuple(map(str, self.diagnostics))


@dataclass(frozen=True)
class Explanations(Displayed):
    hosts: Annotated[list[Explanation], "Each of a host list: those that are down, and then the riskiest first."]

    _rows = "hosts"


def explain(
    store: Store, settings: Settings, name: str, as_of: datetime | None = None, horizon: timedelta | None = None
) -> Explanation | Explanations | CardExplanation:
    """`name` is a host's, or a host list, or else a card's UUID or serial."""
    try:
        return _explain_hosts(store, settings, name, as_of, horizon)
    except (InputError, NotEnoughDataError):
        if is_hostlist(name):
            raise
        history = load_history(store, settings, as_of or present(store))
        if gpu := story.find_card(history, name):
            return explain_card(store, settings, history, gpu, horizon)
        if pl.select(names_a_card(plain_name(pl.lit(name)))).item() and name not in history.service_intervals["host"]:
            raise story.unknown_card(history, name) from None
        raise


def _explain_hosts(
    store: Store, settings: Settings, typed: str, as_of: datetime | None, horizon: timedelta | None
) -> Explanation | Explanations:
    risks = list_at(store, settings, as_of, horizon)
    # The rank is the list's, and the reasons are as of its time, but from the evidence as it is now.
    # The cards and the incidents are as of the question, as on the page.
    history = fleet_at(store, settings, max(as_of or present(store), risks.as_of))
    index = Index.of(history.until(risks.as_of))
    aliases = all_aliases(settings.fleet.aliases, index.history.service_intervals)
    names = names_in(typed, risks.hosts["host"].to_list(), aliases)
    hosts = _listed_names(risks, names, index.history, aliases)
    model = Model.load(models.read_files(store, models.find_model(store, risks.model)))
    blamed = blamed_incidents(history, settings.fleet.gpus_per_host)
    latest = host_risks(store, settings, history)
    all_cards = card_list(latest, blamed, settings, horizon).cards
    reasons, trends = host_reasons(model, index, settings, hosts), _trends(store, risks, hosts, horizon)

    def explained(listed: Host) -> Explanation:
        host = listed["host"]
        # `list.outdated` says it of this very host.
        diagnostics = tuple(one for one in risks.diagnostics_on([host]) if one.code != "list.corrected")
        cards = all_cards.filter(host=host)
        if _is_outdated(store, risks, latest, host):
            remedy = "" if as_of else "`hearank refresh` makes them agree."
            diagnostics += (Diagnostic("list.outdated", "warning", Subject("hosts", host), _OUTDATED, remedy),)
        slot = suspect_slot(blamed, host, history.as_of)
        return Explanation(
            host=host,
            as_of=risks.as_of,
            expires=risks.expires,
            stale=risks.is_stale(as_of or now()),
            model=risks.model,
            simulated=risks.simulated,
            horizon_days=risks.horizon_days,
            status=listed["status"],
            status_since=listed["status_since"],
            status_cause=listed["status_cause"],
            trouble=trouble_of(risks, host),
            rank=listed["rank"],
            ranked=risks.ranked.height,
            probability=listed["probability"],
            fleet_probability=risks.hosts.select(pl.mean("probability")).item(),
            down_since=listed["down_since"],
            unobserved_since=listed["unobserved_since"],
            unobserved_source=listed["unobserved_source"],
            probation_until=listed["probation_until"],
            metadata=listed["metadata"],
            reasons=[*suspicion_reasons(risks.hosts.filter(host=host)), *rows_of(reasons.filter(host=host), Reason)],
            trend=rows_of(trends.filter(host=host), Standing),
            incidents=rows_of(story.incidents_of_host(history, blamed, host), story.BlamedIncident),
            slowdowns=newest_slowdowns(history, host=host),
            hardware_changes=story.hardware_changes(history, host),
            gpus=rows_of(cards, Card),
            suspect=suspect_card(cards, blamed, host, slot),
            suspect_slot=slot,
            moves=rows_of(story.moves_of(history, blamed, host), story.Move),
            diagnostics=diagnostics,
        )

    rows = pl.concat([risks.down, risks.ranked]).filter(pl.col("host").is_in(hosts))
    found = list(map(explained, host_records(rows)))
    return found[0] if names == [typed] else Explanations(found)


def _is_outdated(store: Store, risks: RiskList, latest: Risks, host: str) -> bool:
    """An edit may change anything. Pulls come all the time, so they count only if they brought news of this host."""
    if risks.model != latest.model_id:
        return True
    if risks.position == latest.history.position:
        return False
    if risks.position and log.was_edited_since(store, log.Position(*risks.position)):
        return True
    then, since = (hosts.filter(host=host).select(_RECORD).rows() for hosts in (risks.hosts, latest.hosts))
    new_signs = latest.history.warnings.filter(pl.col("start") > (risks.data_until or risks.as_of), host=host)
    return then != since or not new_signs.is_empty()


def _listed_names(risks: RiskList, names: list[str], history: History, aliases: Mapping[str, str]) -> list[str]:
    if len(names) > MOST_HOSTS:
        raise InputError(
            f"That list has {len(names):,} hosts, and the most to explain at once is {MOST_HOSTS:,}. "
            "`hearank top --where host=LIST` finds the riskiest of them."
        )
    listed, day = set(risks.hosts["host"]), risks.as_of.date()
    meant = match_names(names, listed, aliases)
    if unlisted := [name for name in names if name not in meant]:
        known = {*listed, *history.service_intervals["host"], *history.failures["host"]}
        find_hosts(unlisted, known, aliases, f"The list of {day} has no host")
        raise UnknownNameError(
            f"'{unlisted[0]}' has no rank, since the inventory did not have it in service on {day}. "
            "If it was, add it with `hearank import hosts`. `hearank incidents --host` shows its failures."
        )
    return list(meant.values())


def _trends(store: Store, risks: RiskList, hosts: list[str], horizon: timedelta | None) -> pl.DataFrame:
    """Each `host`'s `Standing` in the daily lists nearest to a few days back."""

    def standings(past: RiskList) -> pl.DataFrame:
        rows = past.hosts.filter(pl.col("host").is_in(hosts))
        return rows.select("host", "rank", "probability").with_columns(as_of=past.as_of)

    if not (times := [time for time in lists.list_times(store) if time <= risks.as_of]):
        return standings(risks).clear()
    nearest = {min((abs(time - (risks.as_of - days * DAY)), time) for time in times)[1] for days in _TREND_DAYS}
    found = (standings(past.over(horizon)) for past in lists.sound_lists(store, sorted(nearest)))
    return pl.concat([standings(risks).clear(), *found])
