import pytest

from tests.support.faults import fresh_copy
from tests.support.small_fleet import small_fleet


@pytest.fixture(scope="session")
def fleet(tmp_path_factory):
    with small_fleet(tmp_path_factory.mktemp("fleet")) as small:
        yield small


@pytest.fixture
def used(fleet, tmp_path):
    """The test's own copy of the fleet's store, where the `hearank` and `store` fixtures look for it."""
    return fresh_copy(fleet.store, tmp_path / "store")
