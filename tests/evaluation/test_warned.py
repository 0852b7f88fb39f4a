import polars as pl
import pytest

from hearank.evaluation.warned import WARNED, failures_to_warn_of, places_in, warned_shares
from tests.support.fleets import day, failure, history_of, interval

HOSTS = [f"h{number:02}" for number in range(41)]  # the top 5% is three hosts, and the top 1% is one


def listed(when, down=(), **scores):
    hosts = [host for host in HOSTS if host not in down]
    return pl.DataFrame({"as_of": day(when), "host": hosts, "score": [float(scores.get(host, 0)) for host in hosts]})


def shares(lists, failures, target=()):
    history = history_of([interval(host) for host in HOSTS], failures)
    judged = failures_to_warn_of(history, day(10), day(12), target)
    warned = warned_shares({"ours": places_in(pl.concat(lists), judged)}, day(10), day(12), 7)
    return judged.height, warned and [warned.figure("ours", metric).value for metric in WARNED]


def test_each_failure_is_judged_by_the_newest_list_before_it():
    lists = [listed(10, h00=3, h01=2, h02=1, h03=1), listed(11, down=["h00"], h04=5, h05=5), listed(12, h06=9)]
    failures = [
        failure("h07", 9.9),  # before the first list
        failure("h00", 10.2, 11.1),  # first
        failure("h00", 10.5, 10.6),  # inside the last, so not counted
        failure("h02", 10.3),  # tied for the third place
        failure("h04", 10.99),  # at the top too late
        failure("h05", 11),  # tied for the first place, on the list of that very moment
        failure("h00", 11.11),  # minutes after its return, so not on the list
        failure("h06", 12),  # not before the last list
    ]
    assert shares(lists, failures) == (5, pytest.approx([(1 + 0.5 + 1) / 5, (1 + 0.5) / 5]))


def test_a_repeated_log_line_counts_once_and_other_categories_not_at_all():
    lines = [failure("h00", 10.5 + minute / 1440) | {"source": "log", "signal": "xid"} for minute in range(5)]
    failures = [*lines, failure("h01", 10.5, category="nvlink")]
    assert shares([listed(10, h00=1)], failures, ["dbe"]) == (1, [1, 1])
    assert shares([listed(10, h00=1)], failures, ["gsp"]) == (0, None)


def test_hosts_that_were_all_off_the_list_are_all_missed():
    assert shares([listed(10, down=["h00"])], [failure("h00", 10.5)]) == (1, [0, 0])
