from datetime import timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from hearank.core import LATEST
from hearank.domain.manifest import Entry, Manifest, advance
from tests.support.fleets import day

CHECKS = {"p": "passed", "h": "held", "c": "confirmed", "n": "none"}


def entry(letter, number):
    """A capital is a daily list."""
    return Entry(day(number), 1, f"{letter}{number}", letter.isupper(), CHECKS[letter.lower()])


def after(letters):
    manifest = Manifest()
    for number, letter in enumerate(letters):
        manifest = advance(manifest, entry(letter, number), LATEST)
    return manifest


def roles(manifest):
    return [one and one.file for one in (manifest.newest, manifest.last_unheld, manifest.trusted, manifest.first_held)]


def test_the_roles_through_a_hold():
    assert roles(after("Ppp")) == ["p2", "p2", "P0", None]
    assert roles(after("Ppphhhh")) == ["h6", "p2", "P0", "h3"]
    assert roles(after("Ppphhhhp")) == ["p7", "p7", "P0", None]
    assert roles(after("Ppphhhhcpp")) == ["p9", "p9", "c7", None]
    assert roles(after("PHph")) == ["h3", "p2", "P0", "H1"]
    assert roles(after("pppp")) == ["p3", "p3", "p0", None]
    assert roles(after("N")) == ["N0", "N0", None, None]


@settings(max_examples=300)
@given(st.text("pppphhhhcPHC", max_size=20), st.randoms())
def test_what_is_dropped_changes_no_role_even_if_some_of_it_lingers(letters, random):
    everything, kept = [entry(letter, number) for number, letter in enumerate(letters)], after(letters)
    assert roles(kept) == roles(Manifest.of(everything))
    assert roles(kept) == roles(Manifest.of({*kept.entries, *(one for one in everything if random.random() < 0.5)}))
    assert len(kept.of_kind(daily=False).entries) <= 5
    assert kept.of_kind(daily=True) == Manifest.of(everything).of_kind(daily=True)


def test_a_backdated_list_is_kept_only_if_it_is_daily_and_displaces_nothing():
    before = after("Ppp")
    assert advance(before, entry("p", 1.5), LATEST) == before
    assert roles(advance(before, entry("H", -1), LATEST)) == roles(before)


def test_lists_from_the_future_neither_hide_nor_outlast_a_refresh():
    present = day(0) + timedelta(hours=1)
    manifest = advance(after("PPp"), entry("p", 0.01), present)
    assert [one.file for one in manifest.entries] == ["P0", "p0.01", "P1"]
