"""Stores that release 0.1 wrote must give the answers that it gave. If this fails, mend the code: keep the record."""

import json
import sys

import pytest

from tests.released.recording import ANSWERS, LAST_LIST, TABLE_END, ask, ranking_by, runner, unpack

RECORDED = json.loads(ANSWERS.read_text())


def changes(then, now, path="$"):
    """Where an answer differs from the recorded one. It may have more keys, and other notes."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            if key not in now:
                yield f"{path}.{key} is gone"
            elif key != "notes":
                yield from changes(value, now[key], f"{path}.{key}")
    elif isinstance(then, list) and isinstance(now, list):
        if len(then) != len(now):
            yield f"{path} had {len(then)} entries, and has {len(now)}"
        else:
            for index, pair in enumerate(zip(then, now, strict=True)):
                yield from changes(*pair, f"{path}[{index}]")
    elif now != (pytest.approx(then, rel=1e-6) if isinstance(then, float) else then):
        yield f"{path} was {then!r}, and is {now!r}"


@pytest.mark.parametrize("line", RECORDED["answers"])
def test_the_store_answers_as_it_did(line, tmp_path, hearank):
    unpack(tmp_path)  # anew, since any of these may be the first command after an upgrade
    assert list(changes(RECORDED["answers"][line], ask(hearank, line))) == []


def test_nothing_in_the_store_is_taken_for_damage(fresh_store):
    findings = ask(runner(fresh_store()), f"doctor --as-of {LAST_LIST}")
    assert {finding["status"] for finding in findings if finding["check"] == "store"} == {"ok"}


@pytest.mark.parametrize("ranker", RECORDED["rankings"])
def test_each_model_ranks_as_it_did(ranker, fresh_store, monkeypatch):
    # scikit-survival is under the GPL, and a site that only serves a forest need not have it.
    for name in {"sksurv", *(name for name in sys.modules if name.startswith("sksurv."))}:
        monkeypatch.setitem(sys.modules, name, None)
    model, probabilities = (RECORDED["rankings"][ranker][key] for key in ("model", "probabilities"))
    assert len({round(value, 4) for value in probabilities.values()}) > 3, "A flat list would prove nothing."
    assert ranking_by(runner(fresh_store()), model) == pytest.approx(probabilities, abs=1e-6, rel=0)


@pytest.mark.parametrize(
    ("name", "simulated"), [("simulated-by-fact", True), ("simulated-by-import", True), ("unlabelled", False)]
)
def test_new_lists_say_whether_an_old_store_is_simulated(name, simulated, tmp_path, hearank):
    unpack(tmp_path, name)
    hearank("train", "--ranker", "count", "--as-of", TABLE_END)
    hearank("rank", "--as-of", TABLE_END)
    assert ask(hearank, f"top --as-of {TABLE_END}")["simulated"] is simulated


def test_a_store_of_imported_simulations_is_not_taken_for_the_demos_own(tmp_path, hearank):
    store = unpack(tmp_path, "simulated-by-import")
    imports = ask(hearank, "import list")
    hearank("demo", "--out", store, status=1)
    assert ask(hearank, "import list") == imports != []
