from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient

from hearank.settings import Settings
from hearank.store.lists import save_list
from hearank.web.app import create_app


@pytest.fixture
def client_for(store):
    """A client of the app, in this process. It looks for a new list only when `refresh` is called."""
    with ExitStack() as stack:

        def start(risks=None, token=None, fleet=None, write_token=None, **serve):
            if risks:
                save_list(store, risks)
            settings = Settings.model_validate({"serve": {"reload_every": "1h", **serve}, "fleet": fleet or {}})
            client = stack.enter_context(TestClient(create_app(store.path, settings, token, write_token)))
            client.refresh = client.app.state.watcher.refresh
            return client

        yield start
