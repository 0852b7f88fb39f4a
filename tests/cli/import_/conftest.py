import pytest

from hearank.store.directory import DATABASE
from hearank.store.evidence import read_events, read_service_intervals
from tests.support.importing import days, lines


@pytest.fixture
def send(hearank):
    return lambda kind, table, *flags, status=0: hearank("import", kind, "-", *flags, stdin=lines(table), status=status)


@pytest.fixture
def failures(store):
    def standing(*more):
        return " ".join(days(read_events(store).select("host", "start", "end", *more)))

    return standing


@pytest.fixture
def service_intervals(store):
    def standing():
        return " ".join(days(read_service_intervals(store).drop("gpus")))

    return standing


@pytest.fixture
def stored(store):
    return (store.path / DATABASE).read_bytes
