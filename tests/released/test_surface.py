"""All that release 0.1 offered must still be on offer. If this fails, bring it back: keep the record."""

import json

import pytest

from tests.released import surface
from tests.released.recording import SURFACE

RELEASED = json.loads(SURFACE.read_text())


def losses(then, now, path=""):
    """What was released and is gone or changed. Anything may be added, unless callers are made to give it."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            if key not in now:
                yield f"{path}{key} is gone"
            elif key == "(required)":
                yield from (f"{path}{name} is now required" for name in now[key] if name not in value)
            else:
                yield from losses(value, now[key], f"{path}{key} > ")
    elif isinstance(then, list) and isinstance(now, list):
        yield from (f"{path}{item} is gone" for item in then if item not in now)
    elif now != (pytest.approx(then) if isinstance(then, float) else then):
        yield f"{path}was {then!r}, and is {now!r}"


def assert_kept(then, now):
    lost = list(losses(then, now))
    assert not lost, "\n".join(lost)


def test_commands_keep_their_flags_choices_and_defaults():
    assert_kept(RELEASED["commands"], surface.commands())


def test_settings_keep_their_names_and_defaults():
    assert_kept(RELEASED["settings"], surface.settings())


def test_sparing_and_policy_files_keep_their_keys_and_defaults(hearank):
    assert_kept(RELEASED["other files"], surface.other_files(hearank))


def test_public_names_keep_their_signatures_and_attributes():
    assert_kept(RELEASED["names"], surface.public_names())


def test_what_a_workspace_returns_keeps_its_attributes(fresh_store):
    assert_kept(RELEASED["returned"], surface.returned_objects(fresh_store()))


@pytest.mark.parametrize("line", RELEASED["printed"])
def test_a_command_keeps_its_json_keys_and_csv_columns(line, fresh_store):
    assert_kept(RELEASED["printed"][line], surface.printed(line, fresh_store))


def test_published_files_keep_their_names_keys_and_metrics(fresh_store):
    assert_kept(RELEASED["published"], surface.published(fresh_store()))


def test_the_server_keeps_its_routes_replies_and_metrics(fresh_store):
    assert_kept(RELEASED["web"], surface.web(fresh_store()))
