import json
import math
import shlex

import pytest

from hearank.store.lists import save_list
from tests.support import prometheus
from tests.support.lists import make_list
from tests.support.needs import ROOT
from tests.support.outages import day, record_fleet

SPARING = ROOT / "configs/sparing.toml"
RATE = "--failures-per-1000-node-days"
CYCLE = "tor --healthy 9m --slow-recovery 10s --saving 18s --repair 20s"
RISKS = {"gpu1": 0.1, "gpu2": 0.2, "gpu3": 0.3}


@pytest.fixture
def impact(hearank):
    """Run a command in every format, and give its JSON."""

    def run(line, status=0):
        for output in ("table", "csv", "json"):
            result = hearank("impact", *shlex.split(line), "--format", output, status=status)
            assert result.stdout
        return json.loads(result.stdout)

    return run


def test_ettr_from_a_stated_rate_needs_no_store(impact):
    job = f"ettr --gpus 16000 {RATE} 6.5 --interval 1h --save 0s --restart 5m"
    report = impact(f"{job} --work 30d --price 3 --cluster-gpus 40000")
    assert (report["ettr"], report["mttf_hours"]) == pytest.approx((0.7202, 1.8462), abs=1e-4)
    assert report["wall_hours"] == pytest.approx(720 / report["ettr"], rel=1e-3)
    assert report["lost_money"] == pytest.approx((report["wall_hours"] - 720) * 16_000 * 3)
    assert report["cluster_goodput"] == pytest.approx(0.8 * report["ettr"])
    assert impact(f"{job} --model simple")["ettr"] == pytest.approx(0.6840, abs=1e-4)


def test_ettr_at_the_extremes(impact):
    flawless = impact(f"ettr --gpus 8 {RATE} 0 --work 1d")
    assert (flawless["mttf_hours"], flawless["ettr"]) == (None, pytest.approx(1))
    for model in ("exact", "simple", "full"):
        hopeless = impact(f"ettr --gpus 1000000000 {RATE} 1e9 --work 1000y --interval 1000y --model {model}")
        assert (hopeless["ettr"], hopeless["wall_hours"]) == (0, None)


def test_a_slow_host_sets_the_pace_of_the_hosts_named_and_may_be_among_those_drawn(impact, store):
    save_list(store, make_list(RISKS, slow=["gpu2"]))
    named = impact("ettr --hosts gpu[1-2] --work 100d")
    assert (named["speed"], named["tor"]) == pytest.approx((0.5, named["ettr"] / 2))
    assert named["wall_hours"] == pytest.approx(2400 / named["tor"], rel=1e-3)
    assert impact("ettr --hosts gpu[1,3]")["speed"] == 1
    shares = {part["went_to"]: part["share"] for part in impact("tor --gpus 8")["time"]}
    assert shares["degraded"] / (shares["degraded"] + shares["useful"]) == pytest.approx(0.5 / 3)


def test_ettr_from_todays_risks(impact, hearank, store):
    save_list(store, make_list(RISKS, down=["gpu4"]))
    named = impact("ettr --hosts gpu[1-2]")
    assert (named["gpus"], named["mttf_hours"]) == (16, pytest.approx(168 / -math.log(0.9 * 0.8)))
    assert impact("ettr --gpus 24")["mttf_hours"] == pytest.approx(168 / -math.log(0.9 * 0.8 * 0.7))
    assert "no risk for gpu5, gpu4" in hearank("impact", "ettr", "--hosts", "gpu[3-5]", status=1).stderr


def test_a_stale_list_still_answers(impact, store):
    save_list(store, make_list(RISKS, as_of=day(0)))
    assert impact("ettr --gpus 8", status=3) == impact("ettr --gpus 8 --as-of 2025-01-01")


def test_every_model_takes_the_fleets_measured_times(impact, store):
    record_fleet(store, "abcd", [("a", 1, 2), ("b", 2, 5)])
    measured, host_hours = "--rates measured --as-of 2025-01-11", (40 - 4) / 2 * 24
    assert impact(f"ettr --gpus 16 {measured}")["mttf_hours"] == pytest.approx(host_hours / 2)
    waiting = impact(f"tor --gpus 16 {measured} --wait-for-repair")
    assert waiting["tor"] == pytest.approx(impact(f"ettr --gpus 16 {measured} --queue 2d")["ettr"])
    sparing = impact(f"sparing {SPARING} {measured} --measured-mttr")
    assert (sparing["tray_mtbf_hours"], sparing["mttr_hours"]) == pytest.approx((host_hours * 4, 48))
    assert impact(f"spare --groups 20 --group-gpus 80 {measured}")["mtbf_seconds"] == pytest.approx(host_hours * 18)


def test_tor_from_the_closed_forms(impact):
    slow = "--degraded 1m --degraded-speed 0.4"
    assert impact(f"{CYCLE} --rolled-back 12s")["tor"] == pytest.approx(545 / 600)
    assert impact(f"{CYCLE} {slow}")["tor"] == pytest.approx(569 / 648)
    mix = impact(f"{CYCLE} --rolled-back 12s {slow} --stops 3 --slowdowns 1")
    assert mix["tor"] == pytest.approx(0.90033, abs=5e-6)
    assert sum(part["share"] for part in mix["time"]) == pytest.approx(1)
    assert mix["improvements"][0]["change"] == "Restart twice as soon after a failure"


@pytest.mark.parametrize(
    ("option", "text", "tor"),
    [
        ("--phases", "phase,duration\nhealthy,3h\nrepair,1h\n", 0.75),
        ("--throughput", "elapsed,throughput\n0,100\n10,100\n20,50\n30,0\n40,100\n", 0.625),
        ("--step-time 1s --steps", "elapsed,step\n0,0\n10,10\n20,20\n30,10\n40,20\n", 0.5),
    ],
)
def test_tor_from_a_file(impact, tmp_path, option, text, tor):
    (tmp_path / "job.csv").write_text(text)
    assert impact(f"tor {option} {tmp_path / 'job.csv'}")["tor"] == pytest.approx(tor)


def test_tor_from_a_real_prometheus(impact, hearank, tmp_path):
    series = prometheus.Series()
    series.add("train_step", "first-pod", list(range(1, 121)), 0, 120)
    series.add("train_step", "second-pod", list(range(90, 211)), 140, 261)
    for pod in ("first-pod", "second-pod"):
        series.add("train_tokens", pod, [500] * 195 + [0] * 66, 0, 261)
    with prometheus.prometheus(tmp_path / "server", series.write(tmp_path / "series.txt")) as url:
        span = f"--url {url} --from 2025-03-03 --to 2025-03-03T04:20"
        report = impact(f"tor --steps-query train_step {span}")
        minutes = {part["went_to"]: round(part["seconds"] / 60) for part in report["time"] if part["seconds"] > 1}
        assert minutes == {"useful": 209, "rolled_back": 30, "repair": 21}
        assert impact(f"tor --throughput-query 'sum(train_tokens)' {span}")["tor"] == pytest.approx(0.75)
        for query, message in (("train_tokens", "gives 2 series"), ("nothing", "fewer than two readings")):
            assert message in hearank("impact", "tor", "--throughput-query", query, *span.split(), status=1).stderr


def test_sparing_finds_the_best_and_maps_it(impact):
    report = impact(f"sparing {SPARING} --map-mtbf 80000h --map-mttr 1d --map-mttr 1w")
    assert (report["best"], len(report["strategies"])) == ("72/8", 6)
    assert report["strategies"][1]["goodput"] == pytest.approx(61_134, abs=3)
    assert [cell["best"] for cell in report["map"]] == ["72/8", "72/0"]


def test_sparing_is_checked_by_simulation_on_request(hearank, tmp_path):
    (tmp_path / "one.toml").write_text("[[strategies]]".join(SPARING.read_text().split("[[strategies]]")[:2]))
    result = hearank("impact", "sparing", tmp_path / "one.toml", "--simulate", "--format", "json")
    (strategy,) = json.loads(result.stdout)["strategies"]
    assert 0 < abs(strategy["simulated_cett"] / strategy["cett"] - 1) < 0.01


def test_spare(impact):
    report = impact("spare --groups 600 --redundancy 20")
    assert (round(report["overhead"], 1), round(report["endurable_failures"]), len(report["ruler"])) == (2.8, 424, 20)
    assert report["best_redundancy"] == 5
    simulated = impact("spare --groups 30 --simulate --steps 40 --runs 2")["schemes"]
    assert all(scheme["simulated_time_to_train"] > 1 for scheme in simulated)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        (f"ettr {RATE} 1", 2, "--gpus"),
        ("ettr --gpus 8", 1, "Or state the rate"),
        (f"ettr --gpus -8 {RATE} 1", 2, "not in the range"),
        (f"ettr --gpus 8 {RATE} nan", 2, "not a number from 0"),
        (f"ettr --gpus 8 {RATE} -1", 2, "not a number from 0"),
        (f"ettr --gpus 8 {RATE} 1 --save 30", 2, "with a unit"),
        (f"ettr --gpus 8 {RATE} 1 --restart -5m", 2, "zero or more"),
        (f"ettr --gpus 8 {RATE} 1 --interval 0s", 2, "above zero"),
        (f"ettr --gpus 8 {RATE} 1 --model full", 1, "--work"),
        (f"ettr --gpus 8 {RATE} 1 --cluster-gpus 4", 1, "does not fit"),
        (f"ettr --gpus 8 {RATE} 1 --rates risks", 2, "cannot be used with a stated rate"),
        (f"ettr --gpus 8 {RATE} 1 --profile half", 1, "no job profile 'half'"),
        ("tor", 2, "exactly one of"),
        ("tor --healthy 0s", 1, "No time passed"),
        ("tor --healthy 1h --save 1m", 2, "--save cannot be used with --healthy"),
        ("tor --healthy 1h --degraded 1m", 2, "needs --degraded-speed"),
        ("tor --healthy 1h --degraded 1m --degraded-speed 0.5 --rolled-back 1m", 2, "both --stops and --slowdowns"),
        ("tor --steps missing.csv", 1, "missing.csv"),
        ("sparing missing.toml", 1, "Cannot read missing.toml"),
        (f"sparing {SPARING} {RATE} 0", 1, "above zero"),
        ("spare --groups 2", 1, "number of groups must be from 3"),
        ("spare --groups 200 --redundancy 15", 1, "redundancy must be from 2 to 14"),
        ("spare --groups 200 --redundancy 0", 1, "redundancy must be from 2 to 14"),
        ("spare --groups 200 --steps 5", 2, "without --simulate"),
    ],
)
def test_bad_requests_get_a_clear_error(hearank, line, status, message):
    assert message in hearank("impact", *shlex.split(line), status=status).stderr
