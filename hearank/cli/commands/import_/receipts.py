"""What every import command begins and ends with."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import click

from hearank.cli.options import open_store, store_path
from hearank.cli.output import show
from hearank.core import count_of, some_of

if TYPE_CHECKING:
    from hearank.domain.evidence.receipt import Receipt
    from hearank.store import Store

_ROWS_SHOWN = 10
_TELLING_FIRST = ["removed", "changed", "added", "unchanged"]
_READ_AS = {
    True: "Read as a change of driver, firmware or the like: {}. Those hosts keep their record and any open failure. "
    "If one got new GPUs too, run `hearank correct swap HOST --all --at TIME --reason TEXT`.",
    False: "Read as a swap of hardware: {}. A swap ends its host's open failures, and counts as a replacement.",
}


def store_for(stated: Mapping[str, Any]) -> "Store":
    """A dry run neither makes a store nor migrates one."""
    from hearank.store import Store

    if not stated["dry_run"]:
        return open_store(create=True)
    if (store := Store(store_path().absolute())).exists():
        return store
    return Store.open(Path(click.get_current_context().with_resource(TemporaryDirectory())), create=True)


def show_receipt(output: str, receipt: "Receipt") -> None:
    if receipt.dry_run:
        _show_dry_run(output, receipt)
    elif output != "table":
        levels = [{"level": level, "domains": count} for level, count in receipt.domains.items()]
        counts = {name: value for name, value in receipt.document().items() if name != "domains"}
        show(output, levels or [counts], {}, document=receipt.document())
    elif receipt.import_id is None:
        click.echo("There was nothing to import.")
    elif receipt.repeated:
        click.echo(f"Nothing changed: import {receipt.import_id} gave the very same rows.")
    else:
        undo = f"To take this back: hearank import undo {receipt.import_id}"
        click.echo(f"Imported {_given(receipt)}. {_effects(receipt)}{undo}")
        for line in _changes_and_swaps(receipt):
            click.echo(line)


def _show_dry_run(output: str, receipt: "Receipt") -> None:
    """A table has the first rows and the columns in use. JSON and CSV have all."""
    import polars as pl

    rows = receipt.rows
    if output == "table" and rows.height:
        rows = rows.sort(pl.col("change").cast(pl.Enum(_TELLING_FIRST)), maintain_order=True).head(_ROWS_SHOWN)
    columns = {cells.name: "" for cells in rows if output != "table" or cells.count()}
    note = (
        f"Dry run: nothing was stored. The file gives {_given(receipt)}. "
        f"It would add {receipt.added:,}, change {receipt.changed:,} and remove {receipt.removed:,}."
    )
    show(output, rows.to_dicts(), columns, notes=[note, *_changes_and_swaps(receipt)])


def _given(receipt: "Receipt") -> str:
    if receipt.hosts:
        levels = ", ".join(f"{count:,} by {level}" for level, count in receipt.domains.items())
        return f"the domains of {count_of(receipt.hosts, 'host')}: {levels}"
    kinds = (
        ("host row", receipt.spells, receipt.new_spells),
        ("event", receipt.events, receipt.new_events),
        ("GPU row", receipt.cards, receipt.new_cards),
        ("job attempt", receipt.attempts, receipt.new_attempts),
        ("score", receipt.scores, receipt.new_scores),
    )
    counts = " and ".join(
        count_of(given, noun) + ("" if receipt.dry_run else f" ({new:,} new)") for noun, given, new in kinds if given
    )
    killed = f", of which {receipt.killed:,} ended in a node's failure" if receipt.attempts else ""
    return (counts or "no row") + killed


def _effects(receipt: "Receipt") -> str:
    removed = receipt.replaced_events - receipt.corrected_events if receipt.changed_spells else receipt.removed
    effects = (
        ("Replaced {}. ", receipt.corrected_events, "earlier event"),
        ("Changed {}. ", receipt.changed_spells, "earlier host row"),
        ("{} left service. ", receipt.removed_hosts, "host"),
        ("Removed {}. ", removed, "earlier row"),
    )
    return "".join(sentence.format(count_of(count, noun)) for sentence, count, noun in effects if count)


def _changes_and_swaps(receipt: "Receipt") -> Iterator[str]:
    """A host's new start may mean either, and only the user knows whether it was read rightly."""
    from hearank.domain.evidence import SERVICE_INTERVAL
    from hearank.history.attributes import later_rows

    for difference in (one for one in receipt.differences if one.kind is SERVICE_INTERVAL):
        was, now = later_rows(difference.before), later_rows(difference.after)
        new = now.join(was, on=now.columns, how="anti")
        for is_change, sentence in _READ_AS.items():
            if (hosts := new.filter(is_change=is_change)["host"]).len():
                yield sentence.format(f"{count_of(len(hosts), 'row')} ({some_of(hosts.unique().sort().to_list(), 3)})")
