from datetime import timedelta

import polars as pl

from hearank.domain.cards import INVENTORY_RECORDS
from hearank.domain.installations import RECORDED_SWAPS
from hearank.domain.monitoring import SIGHTINGS
from hearank.domain.records import EVENTS, as_service_intervals
from hearank.history.cards.installations import derive_installations
from hearank.history.cards.swaps import derive_swaps
from hearank.history.events.monitored import missing_gpu_events
from hearank.history.service_intervals import derive_service_intervals
from tests.support.prometheus import DAY, HOUR, at


def seen(*runs):
    """Each run is a host, its GPUs, and its first and last day."""
    rows = [(host, "", gpus, "{}", at(first * DAY), at(last * DAY)) for host, gpus, first, last in runs]
    return pl.DataFrame(rows, schema=SIGHTINGS, orient="row").with_columns(source=pl.lit("server"))


def service_intervals(sightings, *listed_from):
    listed = as_service_intervals(pl.DataFrame({"host": ["a"] * len(listed_from), "in_service_from": listed_from}))
    events, recorded = EVENTS.to_frame().select("host", "gpu", "start"), RECORDED_SWAPS.to_frame()
    swaps = derive_swaps(
        derive_installations(INVENTORY_RECORDS.to_frame(), sightings, events, recorded), recorded, listed
    )
    derived = derive_service_intervals(listed, sightings, swaps, timedelta(days=14)).filter(host="a")
    return derived.sort("in_service_from").select("in_service_from", "in_service_until").rows()


def test_a_host_that_returns_after_retiring_starts_a_new_service_interval():
    sightings = seen(("a", "0=x", 0, 10), ("a", "0=x", 50, 60), ("b", "0=y", 0, 60))
    assert service_intervals(sightings) == [(None, at(24 * DAY)), (at(50 * DAY), None)]
    assert service_intervals(sightings, at(0)) == [(at(0), None)]


def test_a_hole_in_the_whole_record_retires_only_hosts_that_stay_away():
    before = [("a", "0=x", 0, 10), ("b", "0=y", 0, 10), ("b", "0=y", 50, 60)]
    assert service_intervals(seen(*before, ("a", "0=x", 50, 60))) == [(None, None)]
    assert service_intervals(seen(*before)) == [(None, at(50 * DAY + HOUR))]


def test_a_new_gpu_splits_a_listed_service_interval_unless_the_table_told_of_it():
    sightings = seen(("a", "0=GPU-x", 0, 10), ("a", "0=GPU-new", 11, 20))
    assert service_intervals(sightings, at(0)) == [(at(0), at(11 * DAY)), (at(11 * DAY), None)]
    assert service_intervals(sightings, at(10 * DAY)) == [(at(10 * DAY), None)]


def test_a_reboot_that_loses_a_gpu_and_renumbers_the_rest_is_no_swap():
    sightings = seen(("a", "0=GPU-x 1=GPU-y", 0, 10), ("a", "0=GPU-y", 11, 20))
    assert service_intervals(sightings) == [(None, None)]
    assert missing_gpu_events(sightings).select("gpu", "start").rows() == [("GPU-x", at(11 * DAY))]


def test_one_new_card_of_several_splits_no_service_interval_but_a_new_board_does():
    first = ("a", "0=GPU-x 1=GPU-y", 0, 10)
    assert service_intervals(seen(first, ("a", "0=GPU-x 1=GPU-z", 11, 20))) == [(None, None)]
    assert service_intervals(seen(first, ("a", "0=GPU-w 1=GPU-z", 11, 20))) == [
        (None, at(11 * DAY)),
        (at(11 * DAY), None),
    ]
