from dataclasses import replace

import numpy as np
import pytest

from hearank.impact import Record, Recovery, TimeSpent, exact_ettr, replay_job

JOB = Recovery(save=10, restart=50)


def record_of(hosts, outages=(), removals=()):
    changes = [(-np.inf, host, 1, 0) for host in range(hosts)] + [(time, host, -1, 0) for host, time in removals]
    changes += [change for host, start, end in outages for change in ((start, host, 0, 1), (end, host, 0, -1))]
    return Record(np.full(hosts, 8), *map(np.array, zip(*sorted(changes), strict=True)))


def run(record, gpus=16, later_lists=(), job=JOB):
    """A job from 0 to 1000 that prefers the first hosts, and saves after each 90 s of work."""
    return replay_job(record, [(0, np.arange(len(record.gpus), dtype=float)), *later_lists], 1000, gpus, job, 90)


def test_failures_on_other_hosts_cost_nothing():
    result = run(record_of(4, [(2, 100, 200), (0, -50, -10), (1, 1000, 1100)]))
    assert (result.stops, result.first_hosts.tolist()) == (0, [0, 1])
    assert result.spent == TimeSpent(useful=850, saving=100, repair=50)


def test_a_failure_rolls_back_to_the_last_checkpoint_and_restarts():
    result = run(record_of(4, [(0, 280, 5000), (1, 280, 280)]))
    assert result.stops == 1
    assert result.spent == TimeSpent(useful=180 + 600, saving=20 + 70, rolled_back=30, repair=100)


def test_a_replacement_comes_from_the_newest_list_and_is_not_the_host_that_just_failed():
    record = record_of(4, [(0, 300, 300), (0, 500, 500), (2, 600, 700)])
    assert run(record).stops == 2
    assert run(record, later_lists=[(200, np.array([0.0, 1, 3, 2]))]).stops == 1
    assert run(record, later_lists=[(301, np.array([0.0, 1, 3, 2]))]).stops == 2


def test_a_list_made_after_a_failure_may_trust_the_host_again():
    record = record_of(4, [(2, 100, 100), (0, 300, 400), (3, 600, 600)])
    assert run(record).stops == 2
    assert run(record, later_lists=[(200, np.arange(4.0))]).stops == 1


def test_with_no_spare_host_the_job_waits_for_the_repair():
    result = run(record_of(2, [(0, -10, 100), (1, 450, 750)]))
    assert result.spent == TimeSpent(useful=270 + 180, saving=50, repair=100 + 50 + 300 + 50)


def test_a_planned_removal_is_free_but_its_replacement_can_fail():
    assert run(record_of(4, removals=[(0, 300)])).spent == run(record_of(4)).spent
    assert run(record_of(4, [(2, 400, 500)], removals=[(0, 300)])).stops == 1


def test_slow_recovery_follows_each_start():
    assert run(record_of(3, [(0, 500, 600)]), job=replace(JOB, slow_recovery=40)).spent.slow_recovery == 40


def test_under_exponential_failures_the_replay_meets_the_formula():
    random, hosts, end = np.random.default_rng(0), 20, 3e6
    outages = [(random.integers(hosts), time, time) for time in random.uniform(0, end, 6000)]
    result = replay_job(record_of(hosts, outages), [(0, random.random(hosts))], end, 80, JOB, 90)
    assert result.spent.tor == pytest.approx(exact_ettr(3000 / end, replace(JOB, interval=90)), rel=0.01)
