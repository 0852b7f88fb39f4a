"""The lists on disk: whatever happens to the manifest or to a writer, the same lists have the same roles."""

import itertools
import json
import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest

from hearank.core import NotEnoughDataError, format_time
from hearank.store import Store, current, list_files
from hearank.store.current import ListReader
from hearank.store.integrity import find_damage
from hearank.store.manifest import MANIFEST, admit, read_manifest
from tests.domain.test_manifest import CHECKS
from tests.support.clock import set_clock
from tests.support.diagnostics import codes
from tests.support.fleets import day
from tests.support.lists import make_list
from tests.tasks.test_unreadable import forbidden

HOLDS = Path(__file__).parents[1] / "fixtures/holds-5.tar.xz"


@pytest.fixture(autouse=True)
def _clock(monkeypatch):
    set_clock(monkeypatch, day(100))


def add(store, letters, start=0):
    """A capital is a daily list."""
    for number, letter in enumerate(letters, start):
        risks = make_list({"a": 0.1}, as_of=day(number), check=CHECKS[letter.lower()])
        entry = admit(store, risks, daily=letter.isupper())
    return entry and store.path / entry.file


def roles(store):
    manifest = read_manifest(store)
    return [one and one.as_of for one in (manifest.newest, manifest.last_unheld, manifest.trusted, manifest.first_held)]


def files(store):
    return sorted(str(path.relative_to(store.path)) for path in store.path.glob("*/*.parquet"))


def test_refreshed_lists_go_once_they_have_no_role(store):
    add(store, "Ppphhhhh")
    assert [name[:16] for name in files(store)] == [*(f"current/2024010{n}" for n in (3, 4, 7, 8)), "lists/20240101T0"]
    add(store, "pPP", 8)
    assert all(name.startswith("lists/") for name in files(store))


@pytest.mark.parametrize(
    "damage",
    [None, lambda text: "", lambda text: text[:-9], lambda text: "[]", lambda text: text.replace("held", "passed")],
)
def test_a_lost_manifest_loses_no_list_and_releases_no_hold(store, damage):
    add(store, "PPpphhh")
    path, kept = store.path / MANIFEST, files(store)
    path.write_text(damage(path.read_text())) if damage else path.unlink()
    assert roles(store) == [day(6), day(3), day(1), day(4)]
    assert current.newest_list(store).held
    assert (files(store), len(find_damage(store))) == (kept, bool(damage))

    add(store, "h", 7)
    assert (roles(store), find_damage(store)) == ([day(7), day(3), day(1), day(4)], [])


class Killed(BaseException):
    pass


@pytest.mark.parametrize(("before", "letter"), [("Pppp", "h"), ("Ppphhh", "h"), ("Ppphhh", "c"), ("Ppphhh", "P")])
def test_a_kill_at_any_write_leaves_the_roles_of_before_or_after(store, tmp_path, before, letter):
    add(store, before)
    whole = Store(shutil.copytree(store.path, tmp_path / "whole"))
    add(whole, letter, len(before))
    allowed = [roles(store), roles(whole)]
    add(whole, "p", 20)

    def dying(function, left):
        def call(*args, **options):
            if next(left) <= 0:
                raise Killed
            return function(*args, **options)

        return call

    for step in itertools.count():
        trial, left = Store(shutil.copytree(store.path, tmp_path / str(step))), itertools.count(step, -1)
        patches = {name: dying(getattr(Path, name), left) for name in ("replace", "unlink")}
        try:
            with mock.patch.multiple(Path, **patches):
                add(trial, letter, len(before))
            break
        except Killed:
            assert roles(trial) in allowed
            assert not ListReader(trial).serving().passed_over
        if roles(trial) == allowed[1]:
            add(trial, "p", 20)
            assert files(trial) == files(whole)
    assert step >= 4


def test_writers_of_both_kinds_and_readers_work_at_once(store):
    add(store, "P")

    def read():
        seen = []
        while not all(writer.done() for writer in writers):
            serving = ListReader(store).serving()
            assert not serving.passed_over
            seen.append(serving.risks.as_of)
        return seen

    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(add, store, letters, 1) for letters in ("P" * 8, "p" * 20)]
        seen = pool.submit(read).result()
    assert all(writer.result() for writer in writers)
    assert seen == sorted(seen)
    assert roles(store) == [day(20), day(20), day(8), None]
    assert len(json.loads((store.path / MANIFEST).read_text())["entries"]) == len(files(store)) == 11


def test_a_reader_whose_list_is_deleted_under_it_takes_the_next(store, monkeypatch):
    add(store, "Pp")
    refreshes = iter(["ppp"])

    def overtaken(store, entry):
        for letters in refreshes:
            add(store, letters, 2)
        return list_files.read_file(store, entry)

    monkeypatch.setattr(current, "read_file", overtaken)
    risks = current.newest_list(store)
    assert (risks.as_of, risks.diagnostics) == (day(4), ())


def test_damage_that_still_decodes_is_found_and_so_is_a_missing_file(store):
    newest = add(store, "Pp")
    newest.write_bytes(newest.read_bytes().replace(b"made-up", b"made-uq"))
    for _ in ("damaged", "missing"):
        risks = current.newest_list(store)
        assert (risks.as_of, codes(risks.diagnostics)) == (day(0), ["list.damaged"])
        assert str(newest) in risks.notes[0]
        newest.unlink(missing_ok=True)
    add(store, "p", 2)
    assert find_damage(store) == []


def test_damage_to_held_lists_releases_no_hold(store):
    add(store, "Pp")
    add(store, "h", 2).write_text("damaged")
    assert roles(store) == [day(2), day(1), day(0), day(2)]
    assert current.newest_list(store).doubt


def test_a_hold_whose_order_is_damaged_goes_by_the_list_before(store):
    order = add(store, "Pp")
    add(store, "h", 2)
    order.write_text("damaged")
    serving = ListReader(store).serving()
    assert (serving.frozen.risks.as_of, codes(serving.passed_over)) == (day(0), ["list.order-lost"])


def test_a_store_whose_only_list_is_damaged_does_not_say_that_it_has_none(store):
    add(store, "P").write_text("damaged")
    with pytest.raises(NotEnoughDataError, match="is damaged"):
        current.newest_list(store)


def test_lists_are_read_without_the_database_or_the_right_to_read_the_manifest(store):
    add(store, "Pph")
    (store.path / "hearank.db").unlink()
    with forbidden(store.path / MANIFEST):
        serving = ListReader(store).serving()
    assert (serving.risks.as_of, serving.frozen.risks.as_of, serving.passed_over) == (day(2), day(1), ())


def test_a_reader_that_stays_reads_a_list_once(store, monkeypatch):
    add(store, "Pph")
    monkeypatch.setattr(current, "read_file", read := mock.Mock(wraps=list_files.read_file))
    reader = ListReader(store)
    assert reader.serving() == reader.serving()
    assert read.call_count == 2


def released(name, tmp_path):
    with tarfile.open(HOLDS) as archive:
        archive.extractall(tmp_path / "released", filter="data")
    return Store((tmp_path / "released" / name).rename(tmp_path / "store"))


def test_a_hold_of_format_5_goes_on_and_its_files_go_when_it_ends(tmp_path, hearank):
    store = released("held", tmp_path)
    kept = {path: path.stat().st_mtime_ns for path in store.path.rglob("*")}
    assert roles(store) == [day(93), day(91), day(90), day(92)]
    assert ListReader(store).serving().frozen.risks.as_of == day(91)
    assert "list.held" in codes(current.newest_list(store).diagnostics)
    assert {path: path.stat().st_mtime_ns for path in store.path.rglob("*")} == kept

    def refresh(number):
        return json.loads(hearank("refresh", "--as-of", format_time(day(number)), "--format", "json").stdout)["check"]

    assert refresh(94) == "held"
    assert roles(store) == [day(94), day(91), day(90), day(92)]
    hearank("confirm")
    assert (refresh(95), refresh(96), find_damage(store)) == ("passed", "passed", [])
    assert all(name.split("/")[1].startswith("2024") for name in files(store))


def test_a_confirmed_list_of_format_5_stays_the_trusted_one(tmp_path, hearank):
    store = released("confirmed", tmp_path)
    assert roles(store) == [day(94), day(94), day(93), None]
    for number in (95, 96, 97):
        hearank("refresh", "--as-of", format_time(day(number)))
    assert roles(store) == [day(97), day(97), day(93), None]


def test_a_damaged_current_list_of_format_5_is_told_of_and_then_replaced(tmp_path, hearank):
    store = released("confirmed", tmp_path)
    (store.path / "current/list.parquet").write_text("damaged")
    (store.path / "current/baseline.parquet").unlink()
    (store.path / "current/trusted.parquet").unlink()
    assert "list.damaged" in codes(current.newest_list(store).diagnostics)
    hearank("refresh", "--as-of", format_time(day(95)))
    assert "list.damaged" not in codes(current.newest_list(store).diagnostics)
