import json

import polars as pl
import pytest

from hearank.core.errors import NotEnoughDataError
from hearank.history.repairs import kind_in_words
from hearank.simulation.cards import CardScenario, simulate_cards
from hearank.studies.repairs import rates
from tests.support.cards import Fleet, card, import_tables
from tests.support.fleets import day


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        ("GPU 3 replaced, RMA 1234", "swap"),
        ("Rebooted, then swapped the baseboard", "swap"),
        ("power-cycled", "reset"),
        ("Rebooted. The card needs to be replaced", "reset"),
        ("reset required", None),
        ("Unexpected reboot", None),
        ("not replaced or rebooted", None),
        ("connection reset by peer", None),
    ],
)
def test_a_tickets_words_tell_only_of_what_was_done(words, kind):
    assert pl.select(kind_in_words(pl.lit(words))).item() == kind


def test_the_figures_match_a_worked_example(tmp_path):
    """Of each kind's 12 hosts, the first so many fail again 3 days after they are back. The last fails after 20."""
    fleet, soon = Fleet(hosts=60, background=0), {"none": 8, "reset": 6, "swap": 0, "other": 3}
    for group, kind in enumerate(soon):
        for number in range(12):
            host, time = f"h{12 * group + number}", 10 + 4 * number + group
            fleet.fail(host, 3, time, hours=None if kind == "none" else 24)
            fleet.failures[-1]["detail"] = "Rebooted" if kind == "reset" else None
            if kind == "swap":
                fleet.put(card(host, 3, 1), host, 3, time + 0.5)
            if number < soon[kind] or number == 11:
                # It stays open, so there is no further repair to follow.
                fleet.fail(host, 3, time + (20 if number == 11 else 4), hours=None)
                fleet.failures[-1]["end"] = None
    workspace = fleet.store_in(tmp_path)
    workspace.import_failures(tmp_path / "failures.csv", covers_from=day(0), covers_until=day(160))
    study = workspace.study("repairs")
    rows = {row["repair"]: row for row in study.tables[0].rows}
    for kind, count in soon.items():
        assert (rows[kind]["repairs"], rows[kind]["relapses"]) == (12, count + 1)
        assert rows[kind]["within_7_days"].value == pytest.approx(count / 12)
        assert rows[kind]["within_30_days"].value == pytest.approx((count + 1) / 12)
    assert rows["any"]["repairs"] == 48
    assert "not assigned at random" in study.finding


def test_a_host_that_leaves_is_no_success():
    # Ten of twenty are lost from sight on the first day. Of the rest, five relapse.
    watches = pl.DataFrame({"host": range(20), "days": [1.0] * 10 + [5.0] * 5 + [30.0] * 5})
    assert rates.relapsed_within(watches.with_columns(relapsed=pl.col("days") == 5), 30).value == pytest.approx(0.5)


@pytest.mark.parametrize(("relapse", "finding"), [(0, "can't be told apart"), (0.6, "rarer after a swap")])
def test_it_finds_that_swaps_help_only_where_they_do(tmp_path, hearank, relapse, finding):
    fleet = simulate_cards(CardScenario(relapse=relapse, burst=0.1, bad_cards=0, bad_slots=0), day(365))
    import_tables(tmp_path, hosts=fleet.hosts, failures=fleet.failures, gpus=fleet.gpus)
    study = json.loads(hearank("study", "repairs", "--figure", tmp_path / "figure.svg", "--format", "json").stdout)
    assert finding in study["finding"]


def test_too_few_repairs_are_refused(tmp_path):
    with pytest.raises(NotEnoughDataError, match="too few to study"):
        Fleet(background=5).store_in(tmp_path).study("repairs")
