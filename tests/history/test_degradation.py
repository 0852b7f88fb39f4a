"""What begins and ends a spell of slowness."""

from dataclasses import replace

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from hearank.advice.actions.slow import slow_actions
from hearank.core import DAY, HOUR
from hearank.domain.degradation import PORT_DOWN
from hearank.domain.installations import INSTALLATIONS
from hearank.domain.monitoring import SIGHTINGS, Batch
from hearank.domain.slowdowns import say_spell
from hearank.history.degradation import newest_slowdowns
from hearank.history.status.hosts import host_statuses
from hearank.history.status.slow import host_speeds
from hearank.store import monitoring
from hearank.store.corrections import add_correction
from tests.support.liveness import NOON, Watched, at, reboot
from tests.support.slowness import degraded, link_reading, poll, reading

HOST = "node-0001"


@pytest.fixture
def site(tmp_path):
    """One card was slow from noon until 12:30, when its job ended."""
    site = Watched(tmp_path, hosts=4)
    poll(site.store, degraded(HOST, 10, 30))
    return site


def spells(history):
    return history.slowdowns.select("start", "end", "ended_by").rows()


def sight(site, cards, hours):
    rows = [(host, "", f"0={card}", '{"rack": "r0"}', NOON + HOUR, NOON + hours * HOUR) for host, card in cards.items()]
    seen = pl.DataFrame(rows, SIGHTINGS, orient="row")
    monitoring.add_batch(site.store, "east", Batch((NOON, NOON + hours * HOUR), seen))


def test_neither_idling_nor_a_reboot_nor_a_lost_source_clears_a_host(site):
    site.poll(reboot(HOST, 60, 70))
    history = site.history(40 * 24 * 60)
    assert spells(history) == [(NOON, None, None)]
    assert host_statuses(history).filter(host=HOST).row(0)[1:] == ("slow", NOON, "GPU 0 is held back by heat")


def test_a_spell_has_its_mean_speed_and_most_telling_cause_and_ends_when_the_card_is_seen_sound(site):
    poll(
        site.store,
        degraded(HOST, 600, 620, "clock", speed=0.8),
        degraded(HOST, 625, 630, None),
        degraded(HOST, 700, 700),
    )
    history = site.history(800)
    assert spells(history) == [(NOON, at(615), "recovery"), (at(690), None, None)]
    assert history.slowdowns.select("cause", "speed", "temperature", "last_seen").row(0) == (
        "thermal",
        0.7,
        90,
        at(620),
    )
    for minutes, known in ((9, []), (10, [(0.6, None)]), (624, [(0.7, None)]), (625, [(0.7, at(615))])):
        assert history.until(at(minutes)).slowdowns.select("speed", "end").rows() == known
        assert_frame_equal(history.until(at(minutes)).slowdowns, site.history(minutes).slowdowns)


@pytest.mark.parametrize(
    ("kind", "details", "why"),
    [
        ("repair", {}, "repair"),
        ("done", {"action": "inspect", "gpu": "slow"}, "repair"),
        ("swap", {}, "swap"),
        ("swap", {"gpu": "0"}, "swap"),
        ("declined", {"action": "inspect", "gpu": "slow"}, None),
        ("done", {"action": "reset"}, None),
        ("burn-in", {}, None),
    ],
)
def test_what_an_operator_records(site, kind, details, why):
    add_correction(site.store, kind, HOST, at(32), at(32), "why not", **details)
    poll(site.store, degraded(HOST, 35, 40))  # their samples began before it
    assert spells(site.history(60)) == [(NOON, why and at(32), why)]


@pytest.mark.long
def test_a_repair_that_did_not_help_is_followed_by_a_new_spell(site):
    add_correction(site.store, "repair", HOST, at(32), at(32), "dusted")
    poll(site.store, degraded(HOST, 35, 50))
    history = site.history(60)
    assert spells(history) == [(NOON, at(32), "repair"), (at(35), None, None)]
    for minutes in (31, 32, 47):
        assert_frame_equal(history.until(at(minutes)).slowdowns, site.history(minutes).slowdowns)


def test_a_spell_ends_when_its_card_or_its_host_is_seen_to_leave(site):
    poll(site.store, degraded("node-0002", 10, 30), degraded("node-0003", 10, 30))
    sight(site, {"node-0000": "GPU-node-0000", HOST: "GPU-new", "node-0002": "GPU-node-0002"}, 30 * 24)
    ends = site.history(30 * DAY / (HOUR / 60)).slowdowns.select("host", "ended_by")
    assert ends.rows() == [(HOST, "swap"), ("node-0002", None), ("node-0003", "retirement")]


def test_a_host_goes_at_the_pace_of_its_slowest_card(site):
    link = [link_reading(host, at(20)) | {"speed": 0.1} for host in (HOST, "node-0002")]
    poll(site.store, [reading(HOST, at(20), "power", speed=0.4, slot="1", gpu="GPU-other"), *link])
    history = site.history(30)
    assert host_speeds(history).rows() == [(HOST, 0.4)]
    assert host_statuses(history)["status_cause"].to_list() == [
        "GPU 0 is held back by heat, and 2 more",
        "Link mlx5_0/1 is flapping",
    ]


def test_a_port_that_is_down_is_called_so(site):
    poll(site.store, [link_reading("node-0002", at(20), "link_rate", PORT_DOWN)])
    history = site.history(30)
    assert host_statuses(history).filter(host="node-0002")["status_cause"].item() == "Link mlx5_0/1 is down"
    said = say_spell(history.slowdowns.row(-1, named=True), history.as_of)
    assert said.startswith("Link mlx5_0/1 has been down for")


def test_a_spell_that_has_only_an_index_is_of_the_card_that_was_in_that_slot(site):
    poll(site.store, degraded("node-0002", 10, 30, gpu="0"))
    rows = [("S1", "S1", "node-0002", "0", "0", None, NOON), ("S2", "S2", "node-0002", "0", "0", NOON, None)]
    history = replace(site.history(40), cards=pl.DataFrame(rows, INSTALLATIONS, orient="row"))
    assert [len(newest_slowdowns(history, card=card)) for card in ("S1", "S2", f"GPU-{HOST}")] == [0, 1, 1]
    assert {(one.gpu, one.serial) for one in slow_actions(history)} == {("S2", "S2"), (f"GPU-{HOST}", None)}
