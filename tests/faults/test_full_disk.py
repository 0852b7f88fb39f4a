"""A disk that fills: the command says so, what was there stays, and the next run finishes the work."""

import ctypes
import resource
import shutil
from contextlib import contextmanager
from functools import partial

import pytest

from tests.support.faults import finish, invoke, start
from tests.support.trials import IMPORT_HEALTH, IMPORT_LOG, INGEST, RANK, RUN, TRAIN, Trial

PAGE = 4096
SMALL_DISK = 4 * 2**20
_CLONE_NEWNS, _MS_REC_PRIVATE = 0x20000, 0x44000


def mount_small_disk(folder):
    """A real file system that only this process sees, if it is allowed to mount one."""
    libc = ctypes.CDLL(None)
    return not (
        libc.unshare(_CLONE_NEWNS)
        or libc.mount(None, b"/", None, _MS_REC_PRIVATE, None)
        or libc.mount(b"small", bytes(folder), b"tmpfs", 0, b"size=%d" % SMALL_DISK)
    )


@contextmanager
def filled(disk, room):
    size, _, free = shutil.disk_usage(disk)
    assert (disk.is_mount(), size) == (True, SMALL_DISK), "This would fill a real disk."
    (disk / "filler").write_bytes(bytes(min(free - room, SMALL_DISK)))
    yield
    (disk / "filler").unlink()


@contextmanager
def files_limited(room):
    """The nearest thing for a user who may not mount."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def run_out_of_room(fleet, line, disk, step):
    """Give the command more and more room, until it has enough."""
    limited = partial(filled, disk) if mount_small_disk(disk) else files_limited
    trial = Trial(fleet, line, disk / "store")
    for room in range(0, SMALL_DISK, step):
        trial.reset()
        with limited(room):
            done = invoke(trial.path, *trial.args)
        if done.exit_code == 0:
            break
        assert done.exit_code == 1
        assert "free space" in done.stderr, done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        assert not list(trial.path.rglob("*.partial"))
        went_on = line == RUN and "failed: " in done.stderr
        trial.check_what_is_left(*([trial.ranked_as_it_is(fleet.args(RANK))] if went_on else []))
    assert (room > 0, done.exit_code) == (True, 0)
    assert trial.repeat() == trial.after


@pytest.mark.parametrize(
    ("line", "step"),
    [
        (IMPORT_LOG, 8 * PAGE),
        (RUN, 22 * PAGE),
        pytest.param(RUN, 11 * PAGE, marks=pytest.mark.long),
        *(
            pytest.param(line, PAGE, marks=pytest.mark.long)
            for line in (IMPORT_LOG, IMPORT_HEALTH, INGEST, TRAIN, RANK)
        ),
    ],
)
def test_a_full_disk(fleet, tmp_path, line, step):
    assert finish(start(run_out_of_room, fleet, line, tmp_path, step)) == 0


def test_no_other_disk_is_filled(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: (SMALL_DISK, 0, PAGE))
    with pytest.raises(AssertionError, match="real disk"), filled(tmp_path, 0):
        pass
    assert list(tmp_path.iterdir()) == []


def back_up_without_room(store_path, disk):
    limited = partial(filled, disk) if mount_small_disk(disk) else files_limited
    with limited(2 * PAGE):
        done = invoke(store_path, "backup", disk / "backup")
    assert (done.exit_code, list(disk.iterdir())) == (1, [])
    assert f"Cannot write {disk / 'backup'}" in done.stderr, done.stderr


def test_a_backup_that_does_not_fit_leaves_nothing(fleet, tmp_path):
    assert finish(start(back_up_without_room, fleet.store, tmp_path)) == 0
