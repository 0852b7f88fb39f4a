import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hearank.core.errors import InputError, StoreError
from hearank.store import Store
from hearank.store.evidence import add_import, list_imports, read_events, read_service_intervals, undo_import
from tests.support.events import at, event, events


def add(store, *rows):
    return add_import(store, "test", events=events(*rows))


def add_service_intervals(store, *rows, **metadata):
    service_intervals = pl.DataFrame([{"host": host, "in_service_from": at(start)} for host, start in rows])
    service_intervals = service_intervals.with_columns(
        pl.lit(value).alias(f"meta.{name}") for name, value in metadata.items()
    )
    return add_import(store, "test", service_intervals=service_intervals)


def test_events_come_back_as_given(store):
    rows = [event(0, 5, xid=48, gpu="0", fatal=False, detail="é'); --"), event(1, open=True, dated=False, detail="")]
    add(store, *rows)
    assert read_events(store).equals(events(*rows))


def test_rows_that_differ_only_in_where_a_cell_ends_are_two(store):
    rows = [event(category=category, gpu=gpu) for category, gpu in [("1", "23"), ("12", "3"), ("-", None), (None, "-")]]
    assert add(store, *rows).new_events == 4


def test_the_same_rows_in_any_order_change_nothing(store):
    first, second = add(store, event(0), event(1)), add(store, event(1), event(0), event(1))
    assert (first.new_events, second.new_events, second.repeated) == (2, 0, True)
    assert list_imports(store)["id"].to_list() == [first.import_id] == [second.import_id]


def test_nothing_is_not_an_import(store):
    assert add(store).import_id is None
    assert list_imports(store).is_empty()
    assert read_service_intervals(store).is_empty()


@pytest.mark.parametrize("closed", [event(0, 9), event(0, 9, category="dbe", host="A")])
def test_a_later_export_closes_a_ticket_until_it_is_undone(store, closed):
    add(store, event(0, open=True))
    later = add(store, closed)
    assert read_events(store).equals(events(closed))
    undo_import(store, later.import_id)
    assert read_events(store)["open"].to_list() == [True]


def test_a_new_service_interval_ends_the_open_one_until_it_is_undone(store):
    add_service_intervals(store, ("a", 0), ("b", 0), rack="1")
    later = add_service_intervals(store, ("A", 50), lot="x")
    service_intervals = read_service_intervals(store).select("host", "in_service_until", "meta.rack", "meta.lot")
    assert service_intervals.rows() == [("a", at(50), "1", None), ("a", None, "1", "x"), ("b", None, "1", None)]
    undo_import(store, later.import_id)
    assert read_service_intervals(store)["in_service_until"].to_list() == [None, None]


def test_a_later_table_replaces_a_service_intervals_metadata(store):
    add_service_intervals(store, ("a", None), rack="1")
    add_service_intervals(store, ("a", None), rack="2")
    assert read_service_intervals(store)["meta.rack"].to_list() == ["2"]


def test_a_write_that_fails_keeps_nothing(store):
    with store.writing() as connection:
        connection.execute(
            "CREATE TRIGGER full BEFORE INSERT ON standing WHEN NEW.kind = 'events' "
            "BEGIN SELECT RAISE(FAIL, 'disk full'); END"
        )
    with pytest.raises(StoreError, match="disk full"):
        add_import(store, "test", events=events(event()), service_intervals=pl.DataFrame({"host": ["a"]}))
    assert read_events(store).is_empty()
    assert list_imports(store).is_empty()


def test_undoing_what_is_not_there(store):
    with pytest.raises(InputError, match="no import 7"):
        undo_import(store, 7)


@given(st.lists(st.frozensets(st.integers(0, 5), min_size=1), min_size=1, max_size=3, unique=True), st.data())
def test_undo_leaves_what_the_other_imports_gave(tmp_path_factory, imports, data):
    store = Store.open(tmp_path_factory.mktemp("store"), create=True)
    numbers = {add(store, *map(event, starts)).import_id: starts for starts in imports}
    undone = data.draw(st.sampled_from(sorted(numbers)))
    undo_import(store, undone)
    del numbers[undone]
    assert read_events(store)["start"].to_list() == sorted(map(at, set().union(*numbers.values())))
