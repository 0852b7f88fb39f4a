import polars as pl
import pytest
from polars.testing import assert_frame_equal

from hearank.core import DAY, HOUR
from hearank.domain.faults import Fault, as_changes
from hearank.domain.liveness import ANSWERS, CONDITION, CORDON
from hearank.domain.monitoring import SIGHTINGS, Batch
from hearank.domain.records import as_service_intervals
from hearank.history.advancing import advance
from hearank.history.deriving import derive_history
from hearank.history.loading import load_history, rebuild_state
from hearank.history.saving import Header
from hearank.history.status.hosts import host_statuses
from hearank.settings import Settings
from hearank.store import evidence, monitoring
from hearank.store.state import open_state
from tests.support.liveness import NOON, Watched, at, back, lost, marked, reboot

OLD, NEW = "http://127.0.0.1:1", "http://127.0.0.1:2"
MOVED = Settings(prometheus={"url": NEW})
BOTH = Settings(prometheus={"url": NEW, "servers": [{"url": OLD}]})


@pytest.fixture
def site(tmp_path):
    return Watched(tmp_path, servers=(OLD,))


def ingest(site, server, hosts, days):
    rows = [(host, "", f"0=GPU-{host}", "{}", NOON + HOUR, NOON + days * DAY) for host in hosts]
    monitoring.add_batch(
        site.store, server, Batch((NOON, NOON + days * DAY), pl.DataFrame(rows, SIGHTINGS, orient="row"))
    )


def lose_gpu(site, *hosts):
    faults = as_changes(
        Fault("xid", 79, "", host, f"GPU-{host}", at(-30), detail="GPU 0 is lost (Xid 79)") for host in hosts
    )
    monitoring.add_batch(site.store, OLD, Batch((NOON, NOON), changes=faults))


def statuses(site, settings, days):
    found = host_statuses(load_history(site.store, settings, NOON + days * DAY))
    return dict(found.select("host", "status").iter_rows())


@pytest.mark.parametrize("settings", [MOVED, Settings()])
def test_a_server_that_moved_leaves_nothing_open_that_its_successor_does_not_show(site, settings):
    mended, broken, returned, uncordoned, uncordoned_later, dead = site.hosts[:6]
    site.poll(
        *(marked(host, CONDITION, at(-60), detail="KernelDeadlock=True") for host in (mended, broken)),
        *(marked(host, CORDON, at(-60)) for host in (uncordoned, uncordoned_later)),
        *(lost(host, at(-20)) for host in (returned, dead)),
        server=OLD,
    )
    ingest(site, NEW, [host for host in site.hosts if host != dead], 1)
    site.poll(
        marked(broken, CONDITION, at(5), detail="KernelDeadlock=True"),
        marked(uncordoned_later, CORDON, at(5), at(300)),
        reboot(uncordoned, 400, 410),
        reboot(uncordoned_later, 700, 710),
        server=NEW,
    )
    assert statuses(site, settings, 1) == {broken: "down", dead: "silent"}
    history = load_history(site.store, settings, NOON + DAY)
    assert history.failures.filter(category="crash")["host"].to_list() == [uncordoned, uncordoned_later]
    assert history.absences.filter(pl.col("end").is_null())["host"].to_list() == [dead]
    assert statuses(site, BOTH, 1)[mended] == "down"

    rebuild_state(site.store, settings, NOON + DAY)
    site.poll(lost(mended, NOON + DAY), reboot(returned, 24 * 60 + 5, 24 * 60 + 15), server=NEW)
    advanced = advance(
        open_state(site.store, "fleet", Header), site.store, settings, later := NOON + DAY + HOUR
    ).history
    assert_frame_equal(
        host_statuses(advanced), host_statuses(derived := derive_history(site.store, settings, later)[0])
    )
    assert_frame_equal(advanced.failures, derived.failures)


def test_a_listed_host_that_no_server_has_any_more_is_in_the_end_only_unobserved_unless_it_was_dead(site):
    faulty, broken, dead, *others = site.hosts
    evidence.add_import(site.store, "hosts", service_intervals=as_service_intervals(pl.DataFrame({"host": site.hosts})))
    site.poll(marked(broken, CONDITION, at(-60), detail="KernelDeadlock=True"), lost(dead, at(-20)), server=OLD)
    lose_gpu(site, faulty, others[0])
    ingest(site, NEW, others, 15)
    before = {faulty: "down", broken: "down", dead: "silent", others[0]: "down"}
    assert statuses(site, MOVED, 13) == statuses(site, BOTH, 15) == before
    assert statuses(site, MOVED, 15) == before | dict.fromkeys((faulty, broken), "unobserved")


@pytest.mark.parametrize("moved", [True, False])
def test_a_dead_host_stays_when_its_server_moves_and_leaves_when_its_cluster_does(site, moved):
    dead, *others = site.hosts
    site.poll(lost(dead, at(-20)), server=OLD)
    ingest(site, NEW, others if moved else ["elsewhere"], 40)
    assert statuses(site, MOVED, 40) == ({dead: "silent"} if moved else {})


def test_even_a_cordoned_host_does_not_retire_while_it_runs_or_may_be_running_with_a_fault(site):
    running, faulty, faulty_and_running, faulty_and_gone, gone, unknown, returned, *others = site.hosts
    lose_gpu(site, faulty, faulty_and_running, faulty_and_gone)
    site.poll(
        *(lost(host, at(-5), detail=ANSWERS) for host in (running, faulty_and_running, returned)),
        *(lost(host, at(-5), detail=None) for host in (faulty, unknown)),
        *(lost(host, at(-5)) for host in (gone, faulty_and_gone)),
        *(marked(host, CORDON, at(-10), at(0)) for host in site.hosts[:7]),
        back(returned, NOON + 20 * DAY),
        server=OLD,
    )
    ingest(site, OLD, others, 40)
    stay = {running: "silent", faulty: "down", faulty_and_running: "down"}
    assert statuses(site, Settings(), 19) == stay | {returned: "silent"}
    assert statuses(site, Settings(), 40) == stay
    scrapped = pl.DataFrame({"host": [faulty], "in_service_until": [NOON + 20 * DAY]})
    evidence.add_import(site.store, "hosts", service_intervals=as_service_intervals(scrapped))
    assert faulty not in statuses(site, Settings(), 40)


def test_a_repair_is_advised_after_a_day_only_where_the_host_came_back_without_its_gpu(site):
    pulled, never_off, frozen = hosts = site.hosts[:3]
    lose_gpu(site, *hosts)
    site.poll(*(lost(host, at(60)) + back(host, at(90)) for host in (pulled, frozen)), server=OLD)
    rows = [(host, "", f"0=GPU-{host} 1=GPU-other-{host}", "{}", NOON + HOUR, NOON + HOUR) for host in hosts]
    rows += [(host, "", f"1=GPU-other-{host}", "{}", NOON + 2 * HOUR, NOON + DAY) for host in (pulled, never_off)]
    rows += [(*rows[2][:4], NOON + 2 * HOUR, NOON + DAY)]
    monitoring.add_batch(site.store, OLD, Batch((NOON, NOON + DAY), pl.DataFrame(rows, SIGHTINGS, orient="row")))
    fresh, old = (dict(host_statuses(site.history(60 * n)).select("host", "status_cause").rows()) for n in (5, 24))
    assert fresh[pulled] == old[never_off] == old[frozen] == "GPU 0 is lost (Xid 79)"
    assert old[pulled] == f"{fresh[pulled]}; if it was pulled, run `hearank correct repair`"
