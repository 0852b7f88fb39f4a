"""Holding a doubtful list back from the schedulers."""

from collections.abc import Iterator

import polars as pl

from hearank.core import format_time, some_of
from hearank.domain.risk_list import RiskList
from hearank.evaluation.list_check import find_doubts, is_flat, likely_causes
from hearank.history.fleet import History
from hearank.store import Store, corrections, evidence
from hearank.store.current import ListReader

_REMEDY = "No sync applies it. Mend the cause and rank again, or accept it with `hearank confirm`."
_UNCOMPARED = (
    "This list is held, since a hold stands, and there is no sound trusted list to compare it with. "
    "No sync applies it. Restore that list, or accept the newest with `hearank confirm`."
)


def check_list(reader: ListReader, risks: RiskList, history: History) -> RiskList:
    """The list with its verdict. It is compared with the last trusted one, so ranking again releases nothing."""
    whole = reader.manifest()
    manifest = whole.until(risks.as_of)
    found, first_held = reader.trusted(manifest), manifest.first_held
    # A hold that began later counts too: a backdated list that passed would be the next to be compared with.
    if (first_held or whole.first_held) and (found.passed_over or not found.risks):
        return risks.checked("held", _UNCOMPARED)
    if (trusted := found.risks) is None:
        return risks.checked("passed", "This list is flat: it tells no hosts apart." if is_flat(risks) else None)
    # Nor does waiting release it: the top is given no more time than the first held list had.
    doubts = " and ".join(find_doubts(risks, trusted, (first_held or risks).as_of - trusted.as_of))
    if not doubts:
        # Were it trusted, a list from partway through the change that is held would make two small steps of it.
        return risks.checked("none" if whole.is_behind_a_hold(risks.as_of) else "passed", None)
    causes = "; ".join([*likely_causes(risks, trusted), *_changes_since(reader.store, risks, trusted, history)])
    why = f"Against the list of {format_time(trusted.as_of)}, {doubts}. Likely cause: {causes or 'new failures'}."
    return risks.checked("held", f"This list is held. {why} {_REMEDY}")


def _changes_since(store: Store, risks: RiskList, trusted: RiskList, history: History) -> Iterator[str]:
    if (outages := history.outages.filter(pl.col("start") >= trusted.as_of)).height:
        yield f"an outage of {some_of(outages['outage'].unique().sort().to_list(), 3)}"
    imports = evidence.list_imports(store).filter(pl.col("imported") >= trusted.created)
    if named := [f"{number} ({origin})" for number, origin in imports.select("id", "origin").reverse().rows()]:
        yield f"import {some_of(named, 3)}"
    corrected = corrections.read_corrections(store).filter(pl.col("recorded") >= trusted.created)
    if corrected.height:
        yield f"correction {some_of([str(number) for number in corrected['id'].reverse()], 3)}"
    if risks.model != trusted.model:
        yield f"another model, {risks.model}"
