"""What `backup` refuses and reports. tests/faults takes backups while jobs run, and restores one."""

import json

import pytest

from hearank.store.lists import list_path, save_list
from tests.support.lists import make_list


@pytest.mark.parametrize(
    ("target", "complaint"), [("taken", "already exists"), ("taken/file", "already exists"), ("store/copy", "inside")]
)
def test_nothing_is_overwritten(store, hearank, tmp_path, target, complaint):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken/file").write_text("mine")
    before = set(tmp_path.rglob("*"))
    assert complaint in hearank("backup", tmp_path / target, status=1).stderr
    assert set(tmp_path.rglob("*")) == before


def test_an_empty_directory_will_do_and_stays_as_private_as_the_store(store, hearank, tmp_path):
    store.path.chmod(0o700)
    save_list(store, make_list({"gpu1": 0.1}))
    (tmp_path / "empty").mkdir()
    assert json.loads(hearank("backup", tmp_path / "empty", "--format", "json").stdout)["lists"] == 1
    assert (tmp_path / "empty").stat().st_mode & 0o777 == 0o700
    assert hearank("--store", tmp_path / "empty", "top", "--format", "hostlist").stdout == "gpu1\n"


def test_damage_is_copied_with_a_warning(store, hearank, tmp_path):
    save_list(store, risks := make_list({"gpu1": 0.1}))
    (path := list_path(store, risks.as_of)).write_text("cut")
    assert f"{path.name} is damaged" in hearank("backup", tmp_path / "copy").stderr
