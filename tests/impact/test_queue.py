import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hearank.impact import Record
from hearank.impact.queue import QueuedJob, replay_queue

NEVER = 1e9


def run(jobs, failures=(), risks=None, hosts=4, end=1000, a_domain=2):
    """`failures` are a host, and when it fails and is back. Each host has 8 GPUs, and a restart takes 5."""
    changes = [(-np.inf, host, 1, 0) for host in range(hosts)]
    changes += [(time, host, 0, step) for host, *times in failures for time, step in zip(times, (1, -1), strict=True)]
    record = Record(np.full(hosts, 8), *map(np.array, zip(*sorted(changes), strict=True)))
    lists = [(0, np.array(risks or [0] * hosts, dtype=float))]
    return replay_queue(record, np.arange(hosts) // a_domain, jobs, lists, end, 5, np.random.default_rng(0))


def job(arrival, hosts, seconds, cycle=NEVER, wants=0):
    return QueuedJob(arrival, hosts, seconds, cycle, wants)


def starts(attempts):
    return {attempt.job.arrival: attempt.start for attempt in attempts}


def test_a_later_job_goes_first_only_if_that_delays_the_oldest_not_at_all():
    attempts = run([job(0, 3, 100), job(1, 4, 50), job(2, 1, 200), job(3, 1, 90)])
    assert starts(attempts) == {0: 0, 1: 100, 2: 150, 3: 3}


def test_a_long_job_may_take_what_the_oldest_will_not_need():
    assert starts(run([job(0, 2, 100), job(1, 3, 50), job(2, 1, 500), job(3, 1, 500)])) == {0: 0, 1: 100, 2: 2, 3: 150}


def test_a_stopped_job_waits_for_hosts_and_resumes_from_its_checkpoint():
    first, second = run([job(0, 4, 100, cycle=30)], [(2, 70, 80)])
    assert (first.end, first.stopped, first.lost_gpu_seconds) == (70, True, 32 * 10)
    assert (second.start, second.end, second.stopped, second.lost_gpu_seconds) == (80, 80 + 5 + 40, False, 32 * 5)


@pytest.mark.parametrize(("wants", "stopped"), [(1, False), (-1, True)])
def test_a_job_gets_the_domain_that_it_wants_and_no_more_domains(wants, stopped):
    first, *_ = run([job(0, 2, 100, wants=wants)], [(0, 50, 60)], risks=[0, 9, 2, 2])
    assert (first.stopped, first.domains) == (stopped, 1)


def test_without_risks_small_jobs_share_a_domain():
    attempts = run([job(0, 1, 100), job(1, 1, 100), job(2, 4, 10)], hosts=8, a_domain=4)
    assert [attempt.domains for attempt in attempts] == [1, 1, 1]


def test_a_job_that_never_starts_waits_until_the_end():
    (attempt,) = run([job(10, 4, 5)], [(0, 1, NEVER)])
    assert (attempt.start, attempt.end, attempt.domains) == (1000, 1000, 0)


@given(
    st.lists(st.tuples(st.integers(1, 6), st.integers(1, 80)), min_size=1, max_size=12),
    st.lists(st.tuples(st.integers(0, 5), st.integers(1, 300)), max_size=6),
)
def test_no_host_runs_two_jobs_and_all_time_is_work_or_lost(asked, failing):
    jobs = [job(3 * number, hosts, seconds, cycle=7) for number, (hosts, seconds) in enumerate(asked)]
    attempts = run(jobs, [(host, time, time + 20) for host, time in failing], hosts=6, end=1e5)
    for attempt in attempts:
        assert sum(other.job.hosts for other in attempts if other.start <= attempt.start < other.end) <= 6
    spent = sum(8 * one.job.hosts * (one.end - one.start) - one.lost_gpu_seconds for one in attempts)
    assert spent == pytest.approx(sum(8 * one.hosts * one.seconds for one in jobs))
