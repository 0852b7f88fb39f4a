"""A GPU whose series vanish with no error, while its siblings report."""

import polars as pl
import pytest

from hearank import Workspace
from hearank.cli.options import Exit
from hearank.core import DAY, HOUR
from hearank.domain.monitoring import SIGHTINGS, Batch
from hearank.edits.corrections import record_repair
from hearank.history.loading import load_history
from hearank.history.status.hosts import host_statuses
from hearank.history.status.missing_gpus import with_usable_gpus
from hearank.settings import Settings
from hearank.store import monitoring
from tests.support import liveness
from tests.support.liveness import NOON

SETTINGS, WHOLE, HOSTS = Settings(), "0=GPU-@-a 1=GPU-@-b 2=GPU-@-c", [f"n{number}" for number in range(8)]
LOSES_ONE = WHOLE, "0=GPU-@-a 2=GPU-@-c"
ONE = "GPU 1 stopped reporting, while the others go on"


def sight(store, **lineups):
    """Each host shows each of its lineups for 10 days, and the last until noon."""
    rows = [
        (host, "", gpus.replace("@", host), "{}", last - 10 * DAY + HOUR, last)
        for host in HOSTS
        for age, gpus in enumerate(reversed(lineups.get(host, [WHOLE] * 3)))
        for last in [NOON - 10 * age * DAY]
    ]
    monitoring.add_batch(store, "east", Batch((NOON - 30 * DAY, NOON), pl.DataFrame(rows, SIGHTINGS, orient="row")))


def told(store, settings=SETTINGS, at=NOON):
    """The causes of the hosts that are not up, and how many GPUs the first host has to give."""
    history = load_history(store, settings, at)
    causes = dict(host_statuses(history).select("host", "status_cause").rows())
    return causes, with_usable_gpus(history.serving, history).filter(host="n0")["gpus"].item()


def test_its_host_is_told_of_and_given_no_job_but_has_no_incident(store, hearank):
    sight(store, n0=LOSES_ONE)
    workspace = Workspace(store.path)
    workspace.train(NOON, ranker="prior")
    row = workspace.rank(NOON).hosts.filter(host="n0").select("status", "status_since", "status_cause", "gpus")
    assert row.rows() == [("silent", NOON - 10 * DAY, ONE, 2)]
    assert load_history(store, SETTINGS, NOON).failures.is_empty()
    top, explained, placed = (
        hearank(*words, status=Exit.STALE).stdout
        for words in (["top"], ["explain", "n0"], ["place", "--gpus", "21", "--format", "hostlist"])
    )
    assert ONE in top
    assert ONE in " ".join(explained.split())
    assert placed.strip() == "n[1-7]"


@pytest.mark.parametrize(
    ("lineups", "cause", "gpus"),
    [
        ((*LOSES_ONE, WHOLE), None, 3),
        ((*LOSES_ONE, "0=GPU-@-a 1=GPU-@-new 2=GPU-@-c"), None, 3),
        ((WHOLE, "0=GPU-@-a 1=GPU-@-lent 2=GPU-@-c", WHOLE), None, 3),
        ((WHOLE, "0=GPU-@-a 1=GPU-@-c"), ONE, 2),
        ((*LOSES_ONE, "0=GPU-@-a 2=GPU-@-new"), ONE, 2),
        ((WHOLE, "0=GPU-@-a"), "2 GPUs stopped reporting, while the others go on", 1),
    ],
    ids=["back", "replaced", "swapped-back", "renumbered", "another-replaced", "two"],
)
def test_it_lasts_until_the_host_has_as_many_gpus_as_before(store, lineups, cause, gpus):
    sight(store, n0=lineups)
    assert told(store) == ({"n0": cause} if cause else {}, gpus)


def test_a_repair_accepts_the_host_as_it_is(store):
    sight(store, n0=LOSES_ONE)
    record_repair(store, SETTINGS, "n0", NOON - DAY, "It has two now")
    assert told(store) == ({}, 2)
    assert told(store, at=NOON - 2 * DAY) == ({"n0": ONE}, 2)


def test_where_most_hosts_lack_one_they_are_up_with_the_rest(store):
    sight(store, **dict.fromkeys(HOSTS[:5], LOSES_ONE))
    assert told(store) == ({}, 2)


def test_a_policy_may_ignore_it(store, tmp_path):
    sight(store, n0=LOSES_ONE)
    (tmp_path / "policy.toml").write_text('signals = {gpu_missing = "ignored"}')
    assert told(store, Settings(incidents={"policy": tmp_path / "policy.toml"})) == ({}, 2)


def test_it_does_not_hide_that_the_whole_host_stopped(store):
    sight(store, n0=LOSES_ONE)
    liveness.poll(store, liveness.lost("n0", NOON))
    assert told(store, at=NOON + HOUR / 2)[0]["n0"] != ONE
