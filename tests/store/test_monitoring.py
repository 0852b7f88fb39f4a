import polars as pl

from hearank.core import EARLIEST, HOUR
from hearank.domain.monitoring import GAPS, Batch
from hearank.store.monitoring import add_batch, read_empty_hours
from tests.support.fleets import day


def test_an_empty_hour_is_doubted_with_its_edges_and_a_short_gap_is_not(store):
    gaps = [(day(0) + hour * HOUR, minutes) for hour, minutes in {2: 30, 5: 40, 6: 60, 7: 10, 8: 10}.items()]
    add_batch(store, "server", Batch((day(0), day(1)), gaps=pl.DataFrame(gaps, GAPS, orient="row")))
    assert [end.hour for _, end in read_empty_hours(store, "server", EARLIEST)] == [5, 6, 7]
