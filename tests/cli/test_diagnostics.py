"""A command shows the diagnostics that concern its subject, once."""

import json

import pytest

from tests.support.diagnostics import codes

AT = "--as-of", "2024-06-01"
HOSTS = "host,rack,in_service_from\n" + "".join(f"h{number},r{number % 2},2024-01-01\n" for number in range(8))
# Too few to learn from. h1's was never closed, and the inventory lacks `stray`.
FAILURES = "host,start,end\nh1,2024-02-01,\nh2,2024-05-28,2024-05-29\nstray,2024-05-30,2024-05-31\n"
ON_THE_FLEET = ["inventory.lacks-failed", "record.long-open"]


def warned(result):
    return [code for code in codes(result) if code not in ("list.tie", "failures.too-few", "place.left-out")]


@pytest.fixture
def first_run(hearank, store, once):
    def run():
        hearank("import", "hosts", "-", stdin=HOSTS)
        hearank("import", "failures", "-", stdin=FAILURES)
        return hearank("run", *AT)

    return once("run", store, run)


def test_the_nightly_run_says_each_thing_once(first_run):
    assert warned(first_run) == ["model.untrained", *ON_THE_FLEET]


@pytest.mark.usefixtures("first_run")
@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("train", ["model.untrained"]),
        ("rank", ON_THE_FLEET),
        ("refresh", ON_THE_FLEET),
        ("top", ["model.untrained", *ON_THE_FLEET]),
        ("top --by rack", ["model.untrained", *ON_THE_FLEET]),
        ("top --where rack=r1", ["model.untrained", "record.long-open"]),
        ("top --where rack=r0 --format csv", ["model.untrained"]),
        ("explain h1", ["model.untrained", "record.long-open"]),
        ("explain h2", ["model.untrained"]),
        ("place --gpus 16", ["model.untrained"]),
    ],
)
def test_a_command_speaks_only_of_its_subject(hearank, command, expected):
    assert warned(hearank(*command.split(), *AT)) == expected


@pytest.mark.usefixtures("first_run")
@pytest.mark.parametrize("command", ["top --where rack=r0", "explain h2", "place --gpus 16"])
def test_json_has_the_same_ones_and_the_note_on_the_model_is_short(hearank, command):
    result = hearank(*command.split(), "--format", "json", *AT)
    answer = json.loads(result.stdout)
    assert (warned(answer["diagnostics"]), result.stderr) == (["model.untrained"], "")
    assert answer["notes"][0] == answer["diagnostics"][0]["message"]
    assert len(answer["notes"][0].split()) <= 20


@pytest.mark.usefixtures("first_run")
def test_doctor_keeps_its_keys_and_gives_the_code_and_the_subject(hearank):
    checks = {check["code"]: check for check in json.loads(hearank("doctor", "--format", "json", *AT).stdout)}
    found = checks["record.long-open"]
    assert (found["check"], found["status"], found["lines"]) == ("record", "warning", [])
    assert found["subject"] == {"kind": "hosts", "names": ["h1"], "count": 1}
    assert "hearank correct repair" in found["message"]


def test_doctor_gives_no_span_for_one_incident(hearank):
    hearank("import", "failures", "-", stdin="host,start,end\nh1,2024-05-29,2024-05-30\n")
    assert "Only 1 incident to learn from." in hearank("doctor").stdout
