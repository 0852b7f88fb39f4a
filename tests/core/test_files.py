import os

import pytest

from hearank.core.errors import StoreError
from hearank.core.files import atomic_path, write_atomically


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    write_atomically(target := tmp_path / "new" / "folders" / "list.json", "old")

    def interrupted():
        with atomic_path(target) as scratch:
            scratch.write_text("ne")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [path.read_text() for path in target.parent.iterdir()] == ["old"]


def test_a_path_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match=r"Cannot write .*file/list\.json"):
        write_atomically(tmp_path / "file" / "list.json", "")


def test_the_longest_name_can_be_written(tmp_path):
    write_atomically(target := tmp_path / ("x" * 255), "whole")
    assert target.read_text() == "whole"


def test_a_write_clears_only_hearanks_own_abandoned_scratch(tmp_path):
    spared = [".hearank-live.partial", ".film.0123abcd.partial", "notes.partial"]
    for name in (*spared, ".hearank-dead.partial"):
        (tmp_path / name).touch()
    (tmp_path / ".hearank-backup.partial" / "lists").mkdir(parents=True)
    for path in tmp_path.iterdir():
        if "live" not in path.name:
            os.utime(path, (0, 0))
    write_atomically(tmp_path / "list.json", "")
    assert {path.name for path in tmp_path.iterdir()} == {*spared, "list.json"}
