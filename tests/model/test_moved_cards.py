import polars as pl

from hearank.edits.corrections import record_burn_in
from hearank.history.loading import load_history
from hearank.model.probation import probation_ends
from hearank.settings import Settings
from hearank.store import Store
from tests.support.cards import Fleet, card
from tests.support.fleets import day
from tests.support.liveness import SETTINGS, Watched, at, back, lost


def test_probation_follows_a_card_that_has_just_failed_until_its_new_host_passes_a_burn_in(tmp_path):
    fleet = Fleet(hosts=20, background=0)
    fleet.fail("h0", 3, 100, hours=1)
    fleet.fail("h4", 3, 50, hours=1)
    for (old, slot), new in {("h0", 3): "h1", ("h0", 4): "h2", ("h4", 3): "h5"}.items():
        fleet.put(card(old, slot, 1), old, slot, 100.25)
        fleet.put(card(old, slot), new, slot, 100.5)
    fleet.store_in(tmp_path)
    store, risks = Store.open(tmp_path / "store"), pl.DataFrame({"host": fleet.hosts, "probability": 0.01})

    def ends(number):
        return dict(probation_ends(risks, 7, load_history(store, Settings(), day(number)), Settings().probation).rows())

    assert list(ends(100.4)) == ["h0"]
    assert ends(101.25) == {"h1": day(101.5)}
    record_burn_in(store, Settings(), "h1", day(101), "passed")
    assert ends(101.25) == {}


def test_a_burn_in_ends_the_probation_of_a_silence_too(tmp_path):
    site = Watched(tmp_path)
    site.poll(lost(host := site.hosts[0], at(5)), back(host, at(30)))
    record_burn_in(site.store, SETTINGS, host, at(60), "passed")
    assert (site.on_probation(50), site.on_probation(70)) == ([host], [])
