import polars as pl
import pytest
from polars.testing import assert_frame_equal

from hearank.domain.liveness import ANSWERS, CONDITION, CORDON, DELETED, GONE, NODE, TAINT
from hearank.history.diagnostics.caveats import record_caveats
from hearank.history.observation.feeds import Standing, check_silent_hosts, judge_sources
from hearank.store.sources import note_outcome
from hearank.tasks.scoring import build_list
from hearank.tasks.surveying import Surveyor
from hearank.tasks.training import train
from tests.support.diagnostics import codes
from tests.support.liveness import SETTINGS, Watched, at, back, booted, lost, marked


@pytest.fixture
def site(tmp_path):
    return Watched(tmp_path)


def test_a_rack_that_lost_power_16_minutes_ago_is_silent_and_returns_on_probation(site):
    rack = site.hosts[:16]  # which is half of this fleet
    train(site.store, SETTINGS, at(0))
    site.poll(*(lost(host, at(5)) for host in rack), *(back(host, at(40), rebooted=True) for host in rack))
    surveyor = Surveyor(site.store, SETTINGS)
    listed = build_list(surveyor, surveyor.state_at(at(21))).hosts
    assert listed.filter(status="silent").select("host", "status_since").rows() == [(host, at(5)) for host in rack]
    assert listed.filter(status="up").height == 16
    assert site.silent(8) == site.silent(41) == {}
    assert site.on_probation(41) == rack
    assert site.on_probation(41 + 24 * 60) == []


def test_a_silence_has_its_cause_and_only_an_unexplained_one_earns_probation(site):
    alone, both, unknown, not_ready, cordoned, scaled_in, drained, asleep, rebooted, recordoned = site.hosts[:10]
    site.poll(
        *(lost(host, at(5)) for host in (both, not_ready, cordoned, scaled_in, drained, rebooted, recordoned)),
        lost(alone, at(5), detail=ANSWERS),
        lost(unknown, at(5), detail=None),
        lost(asleep, at(5), busy=0.0),
        marked(not_ready, CONDITION, at(6), at(30), "Ready=Unknown"),
        marked(cordoned, CORDON, at(-60)),
        marked(recordoned, CORDON, at(-60), at(-50)),
        marked(recordoned, CORDON, at(7)),
        marked(scaled_in, TAINT, at(4), detail="ToBeDeletedByClusterAutoscaler"),
        booted(rebooted, at(11), seen=at(12)),
        *(back(host, at(30)) for host in site.hosts[:10]),
    )
    slurm = {"source": "slurm", "start": at(3), "end": at(6)}
    site.file(
        slurm | {"host": drained, "signal": "slurm_reason", "detail": "Reboot ASAP"},
        slurm | {"host": asleep, "signal": "slurm_idle"},
    )
    assert site.silent(20) == {
        alone: "its GPU exporter alone",
        both: "its GPU exporter and node-exporter both stopped",
        unknown: "its GPU metrics stopped",
        not_ready: "Kubernetes calls it NotReady",
        cordoned: "cordoned first",
        scaled_in: "scaled in first",
        drained: "drained first",
        asleep: "powered down by Slurm",
        rebooted: "rebooted, and its GPU exporter is not back",
        recordoned: "its GPU exporter and node-exporter both stopped",
    }
    assert site.on_probation(31) == [both, unknown, not_ready, rebooted, recordoned]
    for minutes in (8, 10, 20):
        assert_frame_equal(site.history(60).until(at(minutes)).absences, site.history(minutes).absences)


def test_when_nearly_all_stop_at_once_only_those_with_a_trouble_of_their_own_are_silent(site):
    dead, straggler, *others = site.hosts[:-1]
    site.poll(lost(dead, at(-20)), *(lost(host, at(5), detail=None) for host in (straggler, *others)))
    site.poll(*(back(host, at(15)) for host in others), back(straggler, at(50)))
    assert list(site.silent(10)) == [dead]
    assert codes(list(record_caveats(site.history(10)))) == ["hosts.mostly-unheard"]
    assert list(site.silent(16)) == [dead, straggler]
    assert codes(list(record_caveats(site.history(16)))) == []
    assert site.on_probation(51) == [straggler]


@pytest.mark.parametrize("sign", [GONE, "Ready=Unknown"])
def test_nearly_all_hosts_are_silent_if_they_are_known_to_have_gone(site, sign):
    dark = site.hosts[:-3]
    site.poll(*(lost(host, at(5), detail=GONE if sign == GONE else None) for host in dark))
    if sign != GONE:
        site.poll(*(marked(host, CONDITION, at(6), detail=sign) for host in dark))
    assert sorted(site.silent(38)) == dark
    assert codes(list(record_caveats(site.history(38)))) == []


@pytest.mark.parametrize("detail", [ANSWERS, None])
def test_a_slow_rollout_never_takes_the_whole_fleet_out_of_the_safe_tier(site, detail):
    dead, *others = site.hosts
    site.poll(lost(dead, at(0)), *(lost(host, at(6 * n), detail=detail) for n, host in enumerate(others)))
    site.poll(*(back(host, at(300)) for host in others))
    assert len(site.silent(29)) == 6
    assert list(site.silent(299)) == [dead]
    assert site.on_probation(301) == []


def test_a_host_that_one_replica_still_sees_is_not_silent(tmp_path):
    site = Watched(tmp_path, servers=("east", "west"))
    to_one, to_both = site.hosts[:2]
    site.poll(lost(to_one, at(5)), lost(to_both, at(5)), back(to_one, at(30)), back(to_both, at(30)))
    site.poll(lost(to_both, at(5.2)), back(to_both, at(30)), server="west")
    assert list(site.silent(10)) == site.on_probation(31) == [to_both]
    site.poll(booted(to_one, at(6), seen=at(7)))  # so quickly that the other replica has it again
    assert list(site.silent(10)) == [to_both]
    note_outcome(site.store, "west", at(12), "It does not answer.")
    assert list(site.silent(10)) == [to_both]
    assert sorted(site.silent(15)) == [to_one, to_both]


def test_planned_absences_raise_no_alarm(site):
    def alarms(minutes):
        history, source = site.history(minutes), Standing("east", at(0), at(0), configured=True)
        return codes([*judge_sources(history, [source], pl.Series).diagnostics, *check_silent_hosts(history)])

    site.poll(
        *(lost(host, at(5)) for host in site.hosts[:12]),
        *(marked(host, TAINT, at(4), detail="ToBeDeletedByClusterAutoscaler") for host in site.hosts[:6]),
        *(marked(host, NODE, at(9), detail=DELETED) for host in site.hosts[6:12]),
        *(lost(host, at(20)) for host in site.hosts[12:15]),
    )
    assert (len(site.silent(10)), alarms(10)) == (12, [])
    assert alarms(30) == ["source.partial", "hosts.silent"]
