import json
import math

import pytest

from hearank.advice.list_impact import list_impact
from hearank.core.results import as_document
from hearank.history.loading import load_history
from hearank.settings import Settings, load_settings
from tests.support.lists import make_list
from tests.support.needs import ROOT
from tests.support.outages import day, record_fleet

RISKS = {f"h{i:03}": 0.5 if i < 5 else 0.01 for i in range(100)}


@pytest.fixture
def impact_of(store):
    def entries(risks, settings=None, **job):
        settings = settings or Settings.model_validate({"impact": {"jobs": {"job": job}}} if job else {})
        found = list_impact(risks, load_history(store, settings, risks.as_of), settings)
        return json.loads(json.dumps([as_document(entry) for entry in found], allow_nan=False))

    return entries


def test_by_default_half_the_fleet_avoids_the_top(impact_of):
    (entry,) = impact_of(make_list(RISKS))
    anywhere, avoiding = entry["anywhere"], entry["avoiding_top"]
    assert (entry["profile"], entry["gpus"], entry["avoided_hosts"], entry["note"]) == ("half-fleet", 400, 5, None)
    assert avoiding["mttf_hours"] == pytest.approx(168 / (-50 * math.log(0.99)))
    assert anywhere["mttf_hours"] == pytest.approx(168 / (-47.5 * math.log(0.99) - 2.5 * math.log(0.5)))
    assert entry["monthly_saving"] == pytest.approx((avoiding["goodput_gpus"] - anywhere["goodput_gpus"]) * 730 * 2)
    assert avoiding["tor"] > anywhere["tor"]


@pytest.mark.parametrize(
    ("slow", "gpus", "speeds", "avoided"),
    [(["h050"], 400, (0.75, 1), 6), (["h050"], 792, (0.505, 1), 1), (RISKS, 400, (0.5, 0.5), 50)],
)
def test_a_job_avoids_slow_hosts_before_the_top_as_far_as_it_can(impact_of, slow, gpus, speeds, avoided):
    (entry,) = impact_of(make_list(RISKS, slow=slow), gpus=gpus)
    anywhere, avoiding = entry["anywhere"], entry["avoiding_top"]
    assert (anywhere["speed"], avoiding["speed"], entry["avoided_hosts"]) == pytest.approx((*speeds, avoided))
    assert anywhere["tor"] == pytest.approx(anywhere["ettr"] * speeds[0])


def test_a_job_that_fills_the_fleet_saves_nothing(impact_of):
    (entry,) = impact_of(make_list(RISKS), share=1)
    assert (entry["monthly_saving"], entry["avoided_hosts"]) == (0, 0)
    assert "too large" in entry["note"]


@pytest.mark.parametrize("risks", [{"a": 0.0}, {"a": 1.0}, {"a": 1.0, "b": 0.0}])
def test_tiny_fleets_have_an_impact(impact_of, risks):
    (entry,) = impact_of(make_list(risks))
    assert entry["gpus"] == 8
    assert 0 <= entry["anywhere"]["tor"] <= entry["avoiding_top"]["tor"] <= 1


@pytest.mark.parametrize(
    ("risks", "job", "note"),
    [
        ({}, {}, "No host is available"),
        (RISKS, {"gpus": 801}, "the available hosts have 800"),
        (RISKS, {"pool": "nowhere"}, "no pool 'nowhere'"),
        (RISKS, {"wait_for_repair": True}, "import hosts"),
    ],
)
def test_a_profile_that_cannot_be_worked_out_says_why(impact_of, risks, job, note):
    (entry,) = impact_of(make_list(risks, down=["broken"]), **job)
    assert entry["monthly_saving"] is entry["anywhere"] is None
    assert note in entry["note"]


def test_a_job_without_replacements_waits_the_measured_repair_time(store, impact_of):
    record_fleet(store, RISKS, [("h000", 1, 2), ("h001", 2, 5)])
    risks = make_list(RISKS, as_of=day(10))
    assert impact_of(risks, wait_for_repair=True) == impact_of(risks, queue="2d")


def test_the_example_configuration(impact_of):
    hosts = {f"h{i}": i / 10_000 for i in range(1000)}
    risks = make_list(hosts, metadata={"partition": dict.fromkeys(hosts, "train")})
    entries = impact_of(risks, load_settings(ROOT / "configs/impact.toml"))
    assert [(entry["profile"], entry["gpus"]) for entry in entries] == [("pretraining", 4096), ("fine-tuning", 400)]
    assert all(entry["monthly_saving"] > 0 for entry in entries)
