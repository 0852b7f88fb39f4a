import json

from hearank.store.lists import save_list
from tests.support.lists import make_list
from tests.support.outages import day

RISKS = {f"gpu{i:02}": i / 100 for i in range(1, 13)}
RACKS = {"rack": {host: f"r{i % 2}" for i, host in enumerate(RISKS)}}


def test_a_placement_in_each_format(hearank, store):
    save_list(store, make_list(RISKS, metadata=RACKS))
    assert hearank("place", "--gpus", 24, "--format", "hostlist").stdout == "gpu[01-03]\n"
    assert hearank("place", "--gpus", 16, "--format", "csv").stdout == "host\ngpu01\ngpu02\n"
    table = hearank("place", "--gpus", 24, "--max-racks", 1).stdout
    for text in ("gpu[01,03,05]", "MTTF", "TOR", "checkpoint interval", "an example", "still run someone's work"):
        assert text in table


def test_options_change_the_job_and_unknown_candidates_are_named(hearank, store):
    save_list(store, make_list(RISKS))
    job = ("place", "--gpus", 8, "--candidates", "gpu[11-13]", "--format", "json")
    result = hearank(*job, "--interval", "2h", "--price", 0)
    placed = json.loads(result.stdout)
    assert (placed["hosts"], placed["interval_seconds"], placed["monthly_saving"]) == (["gpu11"], 7200, 0)
    assert "gpu13" in result.stderr


def test_a_stale_list_answers_with_its_own_status(hearank, store):
    save_list(store, make_list(RISKS, as_of=day(0)))
    assert json.loads(hearank("place", "--gpus", 8, "--format", "json", status=3).stdout)["stale"]


def test_what_cannot_be_placed_is_refused(hearank, store):
    assert "no list yet" in hearank("place", "--gpus", 8, status=1).stderr
    save_list(store, make_list(RISKS))
    assert "available hosts have 96" in hearank("place", "--gpus", 97, status=1).stderr
    assert "no field 'rack'" in hearank("place", "--gpus", 8, "--max-racks", 1, status=1).stderr
