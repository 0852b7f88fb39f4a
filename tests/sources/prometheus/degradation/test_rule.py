"""One card beside three siblings, which run at 1,400 MHz, 60 C and 300 W unless a case says otherwise."""

import polars as pl
import pytest

from hearank.domain.degradation import READINGS, STEP
from hearank.sources.prometheus.degradation.rule import CARDS, FLEET, has_recovered, judge
from tests.support.prometheus import START

SOUND = {"clock": 1400, "temperature": 60, "power": 300, "load": 100, "moves": 5}
WAITING = {"temperature": 42, "power": 110}
AMONG_OTHERS = {"fleet_clock": 1400, "fleet_temperature": 60, "fleet_power": 300}


def verdict(own, siblings=None, steps=3):
    """The card's last reading, if it has any."""
    rows = [
        SOUND | (siblings or {}) | (own if slot == 0 else {}) | {"gpu": str(slot), "time": START + step * STEP}
        for slot in range(4)
        for step in range(steps)
    ]
    cards = pl.DataFrame(rows, CARDS).with_columns(host=pl.lit("a"), model=pl.lit("A100"), slot="gpu")
    fleet = pl.DataFrame(rows, FLEET).with_columns(model=pl.lit("A100")).unique()
    return next(judge(cards, fleet, READINGS.to_frame()).filter(gpu="0").tail(1).iter_rows(named=True), None)


def card(clock, temperature, power, **more):
    return {"clock": clock, "temperature": temperature, "power": power} | more


@pytest.mark.parametrize(
    ("own", "siblings", "cause"),
    [
        pytest.param(card(700, 88, 170), WAITING, "thermal", id="throttled while the others wait for it"),
        pytest.param(card(1100, 76, 220), {}, "thermal", id="throttled by its memory"),
        pytest.param(card(1380, 78, 275), {}, "thermal", id="a little under the cap that the others reach"),
        pytest.param(card(1310, 81, 300), {}, "thermal", id="leaking at the cap"),
        pytest.param(card(1000, 48, 180), {}, "clock", id="locked alone"),
        pytest.param(card(1000, 48, 180, by_cap=1), {}, "power", id="capped alone"),
        pytest.param(card(1300, 65, 300, by_heat=0.5), {}, "thermal", id="says so itself"),
        pytest.param({}, card(350, 35, 90, **AMONG_OTHERS), "clock", id="braked with its whole host"),
        pytest.param(card(1400, 83, 300), {}, None, id="only hot"),
        pytest.param(card(1400, 45, 150), {}, None, id="a lighter load"),
        pytest.param(card(1050, 70, 300), WAITING, None, id="a heavier load"),
        pytest.param(card(1050, 66, 300), {}, None, id="a heavier load at a shared cap"),
        pytest.param({}, card(1000, 50, 200, **AMONG_OTHERS), None, id="a cap that its host shares"),
    ],
)
def test_only_what_no_load_explains_is_a_fault(own, siblings, cause):
    assert verdict(own, siblings)["cause"] == cause


@pytest.mark.parametrize(
    "own",
    [card(210, 30, 50, load=0), card(210, 92, 150, moves=0), card(1200, 85, 300, by_cap=1, by_heat=0)],
    ids=["idle", "frozen", "hot, but held by its cap alone"],
)
def test_some_cards_are_neither_slow_nor_sound(own):
    assert verdict(own) is None


@pytest.mark.parametrize(("own", "steps"), [(card(700, 88, 170), 2), (card(1380, 78, 275), 3), ({}, 3)])
def test_a_weaker_sign_must_last_longer(own, steps):
    assert verdict(own, steps=steps - 1) is None
    assert verdict(own, steps=steps)["since"] == START - STEP


def test_a_slow_host_has_not_recovered_when_its_peers_go_idle():
    slow = verdict({}, card(350, 35, 90, **AMONG_OTHERS))
    assert not has_recovered(verdict({}, card(350, 35, 90)), slow)
    assert has_recovered(verdict({}), slow)
