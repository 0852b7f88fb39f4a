import pytest
from polars.testing import assert_frame_equal

from hearank.domain.liveness import CORDON, TAINT
from hearank.history.incidents.merging import merge_incidents
from hearank.history.status.waves import judge_reboots, revise_reboots
from tests.support.liveness import Watched, at, marked, reboot

DAY = 24 * 60


@pytest.fixture
def site(tmp_path):
    return Watched(tmp_path)


def idle_reboots(host, count, first=0, every=20, away=6):
    starts = range(first, first + count * every, every)
    return [fact for start in starts for fact in reboot(host, start, start + away, busy=0.0)]


def crashes(history):
    assert history.outages.is_empty()
    return dict(merge_incidents(history.failures).filter(category="crash")["host"].value_counts().rows())


def test_each_reboot_of_an_idle_hosts_loop_is_a_crash(site):
    never_busy, once_busy = site.hosts[:2]
    site.poll(idle_reboots(never_busy, 16), reboot(once_busy, 13, 18), idle_reboots(once_busy, 23, 23, 10, 5))
    history = site.history(330)
    assert crashes(history) == {never_busy: 16, once_busy: 24}
    assert history.failures.filter(~history.failures["detail"].str.contains("idle"))["start"].to_list() == [at(13)]


def test_firmware_and_power_saving_make_no_loop(site):
    firmware, crashed, cordoned, scaled, asleep, napping, seldom, *pool = site.hosts[:10]
    site.poll(
        idle_reboots(firmware, 4),
        reboot(crashed, -DAY, 10 - DAY),
        idle_reboots(crashed, 3, 30 - DAY),
        marked(cordoned, CORDON, at(-5), at(200)),
        marked(scaled, TAINT, at(-5), at(200), "karpenter.sh/disrupted"),
        *(idle_reboots(host, 8) for host in (cordoned, scaled)),
        idle_reboots(asleep, 6, -2 * DAY, every=60, away=45),
        idle_reboots(napping, 2, -5 * DAY, every=DAY, away=600),
        idle_reboots(napping, 8),
        idle_reboots(seldom, 12, -4 * DAY, every=120),
        *(idle_reboots(host, 8, -3 * DAY + 7 * number) for number, host in enumerate(pool)),
    )
    assert crashes(site.history(300)) == {crashed: 1}


def test_a_loop_that_began_with_a_crash_counts_where_power_is_saved(site):
    looping, *pool = site.hosts[:5]
    site.poll(*(idle_reboots(host, 8, 3 * number) for number, host in enumerate(pool)))
    site.poll(idle_reboots(looping, 2, -5 * DAY, DAY, 600), reboot(looping, 25, 30), idle_reboots(looping, 5, 40))
    assert crashes(site.history(300)) == {looping: 6}


def test_a_loop_is_known_from_its_fifth_return_and_not_before(site):
    looping, other = site.hosts[:2]
    site.poll(reboot(other, -20 * DAY, 9 - 20 * DAY), idle_reboots(looping, 1), idle_reboots(looping, 5, 290))
    last, before = site.history(2000), site.history(-10)
    for minutes, count in ((280, 0), (355, 0), (357, 5), (380, 6)):
        then, known = last.until(at(minutes)), site.history(minutes)
        assert crashes(known).get(looping, 0) == count
        assert_frame_equal(then.failures, known.failures)
        assert_frame_equal(then.reboots, known.reboots)
        revised = revise_reboots(before.reboots, known.absences, known.observed, at(minutes - 80))
        assert_frame_equal(revised, judge_reboots(known.absences, known.observed))
        before = known
