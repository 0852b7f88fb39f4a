import itertools
import shutil

import pytest

from hearank import Workspace
from tests.released.recording import unpack


@pytest.fixture(scope="session")
def upgraded(tmp_path_factory):
    """The release's store, after today's code has opened it."""
    store = unpack(tmp_path_factory.mktemp("released"))
    Workspace(store)
    return store


@pytest.fixture
def fresh_store(upgraded, tmp_path):
    """Make a copy of that store, in a folder of its own."""
    numbers = itertools.count()
    return lambda: shutil.copytree(upgraded, tmp_path / str(next(numbers)) / "store")
