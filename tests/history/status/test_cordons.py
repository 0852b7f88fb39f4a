import pytest
from polars.testing import assert_frame_equal

from hearank.domain.liveness import CONDITION, CORDON
from hearank.history.status.hosts import host_statuses
from hearank.tasks.scoring import build_list
from hearank.tasks.surveying import Surveyor
from hearank.tasks.training import train
from tests.support.liveness import SETTINGS, Watched, at, lost, marked

NOT_READY = "down", "Kubernetes calls it NotReady"


@pytest.fixture
def site(tmp_path):
    return Watched(tmp_path)


def not_up(site, minutes):
    return {host: (status, cause) for host, status, _, cause in host_statuses(site.history(minutes)).iter_rows()}


def not_ready(host, since, until=None, value="Unknown"):
    return marked(host, CONDITION, at(since), until and at(until), f"Ready={value}")


def test_a_node_that_reports_but_takes_no_pod_is_down_with_no_failure_or_probation(site, hearank):
    cordoned, unready, rebooting = site.hosts[:3]
    train(site.store, SETTINGS, at(0))
    site.poll(marked(cordoned, CORDON, at(5), at(30)), not_ready(rebooting, 5, 9))
    site.poll(not_ready(unready, 5, 18), not_ready(unready, 18, 30, "False"))
    assert not_up(site, 8) == {cordoned: ("down", "cordoned")}
    surveyor = Surveyor(site.store, SETTINGS)
    down = build_list(surveyor, surveyor.state_at(at(20))).down.sort("host")
    assert down.select("host", "down_since").rows() == [(cordoned, at(5)), (unready, at(5))]
    assert not_up(site, 20)[unready] == NOT_READY
    hearank("rank", "--as-of", at(20).isoformat())
    said = hearank("explain", cordoned, "--as-of", at(20).isoformat()).stdout
    assert (": cordoned." in said, "correct repair" in said) == (True, False)
    assert (not_up(site, 31), site.on_probation(31), site.history(31).all_failures.height) == ({}, [], 0)
    assert_frame_equal(
        site.history(60).until(at(20)).unschedulable, site.history(20).unschedulable, check_row_order=False
    )


def test_a_silence_or_a_fault_is_told_before_a_cordon(site):
    cordoned, unready, broken = site.hosts[:3]
    site.poll(*(marked(host, CORDON, at(-60)) for host in (cordoned, broken)), not_ready(unready, 6))
    site.poll(
        lost(cordoned, at(5)), lost(unready, at(5)), marked(broken, CONDITION, at(5), None, "KernelDeadlock=True")
    )
    assert not_up(site, 20) == {
        cordoned: ("silent", "cordoned first"),
        unready: ("silent", NOT_READY[1]),
        broken: ("down", "KernelDeadlock=True"),
    }


def test_the_control_planes_trouble_takes_no_host_down(site):
    dark, (dead, spared, *others) = site.hosts[:12], site.hosts[12:]
    site.poll(*(lost(host, at(-30)) for host in dark), not_ready(dead, -20))
    site.poll(*(not_ready(host, 5 + number % 3) for number, host in enumerate(others)))
    assert spared not in not_up(site, 11)
    for minutes in (11, 60):
        assert {host: told for host, told in not_up(site, minutes).items() if host not in dark} == {dead: NOT_READY}
