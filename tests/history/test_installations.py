from dataclasses import replace

import polars as pl
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from hearank.domain.cards import INVENTORY_RECORDS
from hearank.domain.installations import RECORDED_SWAPS, as_inventory_records
from hearank.domain.monitoring import SIGHTINGS
from hearank.domain.records import TIME, conform
from hearank.features.index import Index
from hearank.features.spec import choose_spec
from hearank.features.table import STANDARD_GROUPS, add_features, feature_names
from hearank.history.cards.installations import derive_installations
from hearank.history.cards.named_cards import named_cards
from hearank.history.cards.renumbering import derive_renumberings
from hearank.history.cards.swaps import derive_swaps
from tests.support.fleets import day, failure, history_of, interval
from tests.support.sweeps import few_or_many

NAMED = pl.Schema({"host": pl.String(), "gpu": pl.String(), "start": TIME})


def claim(uuid, host, index=None, since=None, until=None, noted=None, **more):
    times = {"since": day(since), "until": day(until), "noted": day(noted)}
    return {"uuid": uuid, "host": host, "index": index, **times, **more}


def installations_of(inventory_records=(), seen=(), named=(), swaps=()):
    sightings = [(host, "", gpus, "{}", day(first), day(last)) for host, gpus, first, last in seen]
    return derive_installations(
        as_inventory_records(pl.DataFrame(inventory_records, infer_schema_length=None))
        if inventory_records
        else INVENTORY_RECORDS.to_frame(),
        pl.DataFrame(sightings, SIGHTINGS, orient="row"),
        pl.DataFrame([(host, gpu, day(time)) for host, gpu, time in named], NAMED, orient="row"),
        pl.DataFrame([(host, day(time), old, new) for host, time, old, new in swaps], RECORDED_SWAPS, orient="row"),
    )


def places(**evidence):
    days = (pl.col("since", "until") - day(0)).dt.total_hours() / 24
    return sorted(
        installations_of(**evidence).select("gpu", "host", "slot", days).rows(), key=lambda row: (row[0], row[3] or -1)
    )


def test_the_hour_of_a_swap_shows_both_cards_and_the_new_one_stays():
    for new in ("GPU-aaa", "GPU-zzz"):
        both = " ".join(sorted([f"0={new}", "0=GPU-old"]))
        seen = [("a", "0=GPU-old", 0, 9), ("a", both, 10, 10), ("a", f"0={new}", 10.25, 20)]
        assert set(places(seen=seen)) == {("GPU-old", "a", "0", 0, 10), (new, "a", "0", 10, None)}


def test_a_card_that_fell_off_the_bus_is_still_in_its_host_when_the_others_are_renumbered():
    seen = [("a", "0=GPU-x 1=GPU-y", 0, 9), ("a", "0=GPU-y", 10, 11)]
    assert ("GPU-x", "a", "0", 0, None) in places(seen=seen)


def test_cards_that_move_up_past_a_lost_one_keep_their_slots():
    tables = {0: "xyz", 10: "yz", 15: "z"}
    records = [
        claim(f"GPU-{card}", "a", str(at), noted=time) for time in tables for at, card in enumerate(tables[time])
    ]
    cards = installations_of(records)
    assert set(cards.select("gpu", "slot").rows()) == {("GPU-x", "0"), ("GPU-y", "1"), ("GPU-z", "2")}

    asked = [(5, "0"), (12, "0"), (12, "1"), (20, "0")]
    events = pl.DataFrame([{"host": "a", "start": day(time), "gpu": index} for time, index in asked])
    history = replace(history_of([interval("a")], []), cards=cards)
    assert named_cards(events, history)["card"].to_list() == ["GPU-x", "GPU-y", "GPU-z", "GPU-z"]

    swapped = installations_of(records, swaps=[("a", 30, "0", "GPU-new")])
    assert set(swapped.filter(pl.col("until").is_null())["gpu"]) == {"GPU-new", "GPU-y", "GPU-z"}


def test_a_reboot_that_monitoring_saw_dates_the_numbers_of_its_next_sighting():
    seen = [("a", "0=GPU-x 1=GPU-y", 0, 9), ("a", "0=GPU-y", 12, 13)]
    cards = installations_of(seen=seen)
    sightings = pl.DataFrame([{"host": host, "first": day(first), "last": day(last)} for host, _, first, last in seen])
    history = history_of([interval("a")], [])
    reboots = conform(pl.DataFrame({"host": "a", "rebooted": [day(2), day(10)]}), history.absences.schema)
    renumberings = derive_renumberings(cards, sightings, sightings.clear)
    history = replace(history, cards=cards, absences=reboots, renumberings=renumberings)
    events = pl.DataFrame([{"host": "a", "start": day(time), "gpu": "0"} for time in (5, 9.5, 11, 13)])
    assert named_cards(events, history)["card"].to_list() == ["GPU-x", "GPU-x", "GPU-y", "GPU-y"]


def test_cards_that_change_places_in_a_host_change_slots():
    seen = [("a", "0=GPU-x 1=GPU-y", 0, 9), ("a", "0=GPU-y 1=GPU-x", 10, 11)]
    assert {("GPU-x", "a", "1", 10, None), ("GPU-y", "a", "0", 10, None)} < set(places(seen=seen))


def test_a_card_that_is_seen_elsewhere_has_left_and_may_come_back():
    seen = [("a", "0=GPU-x", 0, 9), ("a", "0=GPU-x", 30, 40), ("b", "4=GPU-x", 12, 20)]
    assert places(seen=seen) == [("GPU-x", "a", "0", 0, 12), ("GPU-x", "b", "4", 12, 30), ("GPU-x", "a", "0", 30, None)]


def test_a_uuid_that_hosts_report_together_names_no_card():
    assert places(seen=[(host, "0=GPU-fake", 0, 9) for host in "abc"]) == []


def test_sources_that_know_a_card_by_different_names_make_one_stay():
    inventory_records = [
        claim(None, "a", "3", noted=50, serial="0320000000001"),
        claim("GPU-x", "a", since=20, serial="0320000000001", address="0000:3b:00"),
    ]
    (installation,) = installations_of(inventory_records, seen=[("a", "3=GPU-x", 10, 40)]).rows()
    assert installation == ("GPU-x", "0320000000001", "a", "0000:3b:00", "3", None, None)


def test_an_undated_table_reaches_back_only_as_far_as_nothing_says_otherwise():
    inventory_records = [
        claim("GPU-x", "a", "0", noted=10),
        claim("GPU-y", "a", "0", noted=30),
        claim("GPU-z", "a", "1", noted=30),
    ]
    assert places(inventory_records=inventory_records, named=[("b", "GPU-z123", 1)]) == [
        ("GPU-x", "a", "0", None, 30),
        ("GPU-y", "a", "0", 30, None),
        ("GPU-z", "a", "1", None, None),
        ("GPU-z123", "b", None, 1, None),
    ]


def test_a_failure_elsewhere_shows_where_a_card_of_an_undated_table_came_from():
    found = places(
        inventory_records=[claim("GPU-xxx", "b", "0", noted=30)], named=[("a", "GPU-xxx", 5), ("a", "GPU-xxx", 9)]
    )
    assert found == [("GPU-xxx", "a", None, 5, 9), ("GPU-xxx", "b", "0", 9, None)]


def test_a_recorded_swap_stands_until_a_source_names_the_new_card():
    seen = [("a", "0=GPU-old", 0, 10), ("a", "0=GPU-new", 12, 20)]
    assert places(seen=seen, swaps=[("a", 10.5, "0", None)]) == [
        ("GPU-new", "a", "0", 12, None),
        ("GPU-old", "a", "0", 0, 10.5),
    ]


def test_only_all_of_a_hosts_cards_are_a_new_board():
    seen = [("a", "0=GPU-a 1=GPU-b", 0, 9), ("a", "0=GPU-a 1=GPU-c", 10, 19), ("a", "0=GPU-d 1=GPU-e", 20, 29)]
    listed = history_of([interval("a")]).service_intervals
    swaps = derive_swaps(installations_of(seen=seen), RECORDED_SWAPS.to_frame(), listed)
    assert swaps.select("time", "slot", "whole").rows() == [
        (day(10), "1", False),
        (day(20), "0", True),
        (day(20), "1", True),
    ]
    assert not derive_swaps(installations_of(seen=seen), RECORDED_SWAPS.to_frame(), listed.with_columns(gpus=8))[
        "whole"
    ].any()


times = st.integers(1, 30) | st.integers(-6, 6).map(lambda step: 20 + step / 288)
slots, cards = (
    st.tuples(st.sampled_from("abc"), st.sampled_from("01")),
    st.sampled_from([f"GPU-{n}" * 2 for n in "pqrst"]),
)


@few_or_many(6, 30)
def test_features_follow_cards_without_the_future(examples):
    @settings(max_examples=examples, phases=[Phase.generate])
    @given(
        st.lists(st.tuples(cards, slots, times), min_size=4, max_size=10, unique_by=lambda row: row[2]),
        st.lists(
            st.tuples(slots, times, st.sampled_from([None, 0.01, 3]), st.sampled_from(["dbe", "nvlink"])),
            min_size=4,
            max_size=14,
        ),
    )
    def check(moves, faults):
        failures = [
            failure(host, start, length and start + length, category) | {"gpu": slot}
            for (host, slot), start, length, category in faults
        ]
        history = history_of([interval(host) for host in "abc"], failures, failures[::2])
        first = [claim(f"GPU-{host}{slot}", host, slot, 0) for host in "abc" for slot in "01"]
        rows = []
        for cut in (20, 99):
            installations = installations_of(
                [*first, *(claim(gpu, *place, time) for gpu, place, time in moves if time <= cut)]
            )
            held = installations.filter(pl.col("until").is_null())
            assert held["gpu"].is_unique().all()
            index = Index.of(replace(history, cards=installations).until(day(cut)))
            spec = choose_spec(history.until(day(20)), STANDARD_GROUPS)
            rows.append(add_features(index, index.queries([day(20)]), spec))
        assert_frame_equal(*(some.select("host", *feature_names(some)) for some in rows), abs_tol=1e-6)

    check()
