"""Slurm's node events, from the row to the verdict."""

import polars as pl
import pytest

from hearank.history.events.policy import judge_events
from hearank.settings.history import IncidentSettings
from hearank.sources.slurm.events import read_slurm_events

MEANINGS = [
    ("DOWN", "cold-start", "ignored"),
    ("DOWN", "First Registration", "ignored"),
    ("DRAIN", "reboot complete", "ignored"),
    ("DOWN", "Set to State=FUTURE", "ignored"),
    ("FUTR", "not delivered", "ignored"),
    ("IDLE~", "", "ignored"),
    ("IDLE+CLOUD+POWERED_DOWN", "", "ignored"),
    ("IDLE+DRAIN", "ask Kim", "other"),
    ("DRAIN$", "RT 7731", "ignored"),
    ("DOWN$", "Not responding", "ignored"),
    ("DOWN$", "NVLink errors on GPU 2", "nvlink"),
    ("DRAIN$", "DIMM B3 failed", "other"),
    ("DOWN*", "Not responding", "other"),
    ("DOWN", "Reboot ASAP : reboot timed out", "other"),
    ("DOWN~", "ResumeTimeout reached", "warning"),
    ("DRAIN", "slurm-operator: Pod (hpc/worker-ecc-4) is pending termination for update", "ignored"),
    ("DRAIN", "slurm-operator: Node (k8s-9) was cordoned, Pod (hpc/worker-9) must be cordoned", "ignored"),
    ("DRAIN", "slurm-operator: (BadCpu: Machine Check Exception)", "other"),
    ("DRAIN", "[compute_maintenance] node reboot process", "ignored"),
    ("DRAIN", "[user_problem] boot_disk_full: 97% used [prolog]", "ignored"),
    ("DRAIN", "[node_problem] ib_health_check: rate is low [hc_program]", "other"),
    ("DRAIN", "[node_problem] gpu_health_check: GPU 1 has fallen off the bus", "gpu_lost"),
    ("DOWN#", "(Code:VcpuLimitExceeded)Failure when resuming nodes", "ignored"),
    ("DOWN", "inactive partition", "ignored"),
    ("DOWN", "Stopping the cluster", "ignored"),
    ("DOWN", "GCP Error: ZONE_RESOURCE_POOL_EXHAUSTED", "ignored"),
    ("DRAIN", "k8s: pod evicted", "ignored"),
    ("DRAIN", "autoscaler: scaling down", "ignored"),
    ("DOWN", "Scheduler health check failed", "other"),
    ("DOWN", "Static node maintenance: unhealthy node is being replaced", "other"),
    ("DRAIN", "Xid 79 after driver update", "gpu_lost"),
    ("DRAIN", "Xid 13, then Xid 48", "dbe"),
    ("DRAIN", "Xid 13 and Xid 31", "application"),
    ("DRAIN", "GPU missing after driver upgrade", "gpu_lost"),
    ("DRAIN", "bad GPU, reboot requested", "other"),
    ("DRAIN", "DIMM failed during firmware upgrade", "other"),
    ("DRAIN", "NVSwitch firmware upgrade", "ignored"),
    ("DRAIN", "enable ECC mode", "ignored"),
    ("DRAIN", "rolling reboot", "ignored"),
    ("DRAIN", "Duplicate jobid", "warning"),
]


@pytest.fixture
def outcomes(tmp_path):
    def judge(rows):
        """Each row is a host, an hour, a state and a reason."""
        start = 1772600400
        lines = (
            f"{host}|{start + 3600 * at}|{start + 3600 * (at + 1)}|{state}|u(1)|{why}" for host, at, state, why in rows
        )
        (tmp_path / "events").write_text("\n".join(lines))
        judged = judge_events(read_slurm_events(tmp_path / "events"), IncidentSettings())
        return judged.select(pl.coalesce("category", "verdict")).to_series().to_list()

    return judge


def test_bookkeeping_and_operators_routine_are_no_failures(outcomes):
    found = outcomes((f"n{at}", 0, state, reason) for at, (state, reason, _) in enumerate(MEANINGS))
    assert [(*row[:2], outcome) for row, outcome in zip(MEANINGS, found, strict=True)] == MEANINGS


def test_a_reservation_continues_a_failure_and_power_saving_does_not(outcomes):
    rows = [("a", 0, "DOWN", "ask Kim"), ("a", 1, "DOWN$", "ask Kim"), ("a", 2, "IDLE~", ""), ("a", 3, "DOWN$", "RT 1")]
    assert outcomes(rows) == ["other", "other", "ignored", "ignored"]


def test_a_row_that_was_stored_without_its_state_is_corrected_and_not_doubled(hearank):
    for state in ("DRAIN", "DRAIN$"):
        hearank("import", "slurm", "-", stdin=f"a|1772600400|1772604000|{state}|u(1)|RT 7731")
    assert "0 incidents on 0 hosts.\nNot counted: 1 event" in hearank("incidents").stdout
