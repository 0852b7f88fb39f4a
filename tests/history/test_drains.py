"""Slurm's node events, from the row to the verdict."""

import json

import polars as pl
import pytest

from hearank.domain.attempts import ATTEMPTS
from hearank.domain.records import conform
from hearank.history.events.killed_jobs import excuse_planned, share_blame, suspects
from hearank.history.events.policy import judge_events
from hearank.history.events.reasons import NOT_FAILURES
from hearank.history.loading import load_history
from hearank.history.status.hosts import host_statuses
from hearank.settings import Settings
from hearank.settings.history import IncidentSettings
from hearank.sources.slurm.events import read_slurm_events
from tests.support.events import NOON, event, events
from tests.support.fleets import day, failure, fill, interval

MEANINGS = [
    ("DOWN", "cold-start", "ignored"),
    ("DOWN", "First Registration", "ignored"),
    ("DRAIN", "reboot complete", "ignored"),
    ("DOWN", "Set to State=FUTURE", "ignored"),
    ("FUTR", "not delivered", "ignored"),
    ("IDLE~", "", "ignored"),
    ("IDLE+CLOUD+POWERED_DOWN", "", "ignored"),
    ("IDLE+DRAIN", "ask Kim", "warning"),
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
FAULTS = {
    "gpu_lost": [
        "Xid 79 on GPU 3",
        "GPU 4 is missing",
        "gpus fell of bus",
        "Found XID errors: 31, 79",
        "Xid 45, GPU lost",
    ],
    "dbe": ["uncorrectable ECC", "ECC errors", "DBE on GPU 1", "correctable and uncorrectable errors", "Xid 63/48"],
    "nvlink": ["NVLink down", "NVSwitch 2 failed", "SXid 20034"],
    "gsp": ["GSP RPC timeout"],
    "row_remap": ["row remap failure", "row remapping failed, remap pending"],
    "other": [
        *("PSU 2 is dead", "replace bad DIMM", "DIMM A1 uncorrectable ECC", "IB link flapping", "kernel panic"),
        *("dcgmi diag -r 2 FAILED", "PCIe link width x8 (expected x16)", "busbw 120 GB/s below threshold"),
        *("ECC check passed, but GPU 0 failed", "GPU 0 PCIe errors", "not a false alarm: fan 2 dead"),
        *("GPU 3 failed, no errors in the log", "fan failure; correctable ECC", "burn-in failed", "won't boot"),
        *("GPU requires reset", "nvidia-smi: GPU 3 reset required", "waiting for Xid fix"),
    ],
}
PLANS = ["", "maintenance: ", "Scheduled RMA: ", "[planned] ", "driver upgrade - ", "testing, ", "powered down: "]
NO_FAULTS = [
    *("Prolog error", "Epilog error", "prolog failed on GPU node", "Kill task failed", "Low RealMemory", "", "RT 7731"),
    *("testing", "GPU testing", "NVLink bandwidth test", "running health check", "moving to rack 4", "user request"),
    *("correctable ECC errors", "GPU 2 ECC errors (corrected)", "single-bit errors", "DIMM B3 correctable errors"),
    *("pending row remap", "GPU 0 row remap pending", "health check failed: pending page retirement", "Xid 63"),
    *("healthcheck passed, awaiting resume", "health check running", "ECC mode change, needs reboot"),
    *("0 ECC errors, 0 Xids", "xid check: PASS; ecc check: PASS; disk: WARN", "false alarm: GPU missing was a bug"),
    *("no ECC errors found", "checking for GPU errors", "driver update to avoid Xid 119", "disk full"),
    "driver upgrade for Xid 119 fix",
    *("GPU node down for patching", "scaling down gpu pool", "hardware upgrade", "planned PSU replacement"),
    *("NHC: check_gpu_persistence: persistence mode is off on GPU 3", "NHC: check_nv_driver_version: 535, not 570"),
    *("NHC: check_fs_mount: /home not mounted", "maintenance : Not responding", "NHC: Found XID errors: 31"),
    *("gpu03 is down for maintenance", "out of memory error", "testing xid alerting", "resetting GPUs for MIG"),
]
CHECKS = {
    "gpu_lost": [
        *("NHC: check_xid_errors: Found XID errors: 13 79", "XID error detected: 79", "Xid error code 79, see ticket"),
        *("critical XIDs ['31', '79']", "DCGM_FI_DEV_XID_ERRORS=79", "Xid error on GPU 3: 79", "NvidiaXID79Error"),
        *("xid_79", "Xid 31, 79", "Xid errors in dmesg (79)", "XID error 79 in the last 10 minutes"),
        "check_gpu_xid: GPU Xid errors detected: [  48.120] NVRM: Xid (PCI:0003:00:00): 79, pid=64, name=a",
        *("NHC: check_gpu_count: Expected to see 4 but found 3", "GPU count mismatch", "NvidiaDeviceCountMismatch"),
        *("Number of GPUs present, 7, is different than expected, 8", "expected 8 GPUs, nvidia-smi shows 6"),
        *("only 7 of 8 GPUs visible", "prolog: 7/8 GPUs", "gpu_count 7 != 8", "found 3 GPUs instead of 4"),
        *("nvidia-smi reports only 7 GPUs", "gres/gpu count reported lower than configured (7 < 8)", "no GPUs found"),
        *("7 GPUs detected, 8 required", "Expected 8 NVIDIA GPUs, but 7 were discovered", "Missing 1 of 8 GPUs"),
        *("Less than 8 GPUs found", "XID errors on GPUs 0,1: 79"),
        *(
            "7 GPUs detected, 8 expected",
            "wrong number of GPUs",
            "expected 8 GPUs found 7",
            "GPU count: 8 expected, 7 found",
            "GPUs: expected=8 actual=0",
        ),
        *("Invalid number of GPUs present", "GPU Count Test Failed", "1 GPU(s) not detected", "not enough GPUs: 7"),
        *("lspci shows 7 NVIDIA devices, expected 8", "last xid is 79", 'DCGM_FI_DEV_XID_ERRORS{gpu="2"} = 79'),
    ],
    "application": [
        *("health check failed: Found XID errors: 13, 43", "XID error: 31", "Xid 13, 48 workers restarted"),
        *("Xid 31 on GPU 2, 79 times", "NvidiaXID13Warning", "XidUserAppError", "Xid errors: 31, 64 ranks lost"),
        "Xid error(s) found: 31",
    ],
    # An Xid with no code is a failure of no category, whatever other number stands by.
    "other": [
        *("Xid Error, 48 GPUs", "48 Xid errors", "Xid errors: 79 in the last hour", "xid count 13", "Xid error 13:45"),
        *("Xid error on GPU 13", "XID errors (31 times)", "1 of 8 GPUs failed", "Loopback Test Failed"),
    ],
    "dbe": ["found 1 of 8 GPUs with uncorrectable ECC", "XID errors: 63, 48"],
    "nvlink": ["GPU 3: NVLink down, expected 18 links on 8 GPUs, found 17"],
    "warning": [
        *("Xid errors: 0", "xid check passed", "Non-critical XID errors detected", "ticket 79", "48 GPUs for Kim"),
        *("SXid 12028 non-fatal", "SXid (PCI:0000:85:00.0): 12028, Non-fatal, Link 3"),
        *(
            "8/8 GPUs visible",
            "check_gpu_count: Expected to see 4 but found 8",
            "gpu count: 8",
            "only 2 of 8 GPUs in use",
        ),
        *(
            "gres/gpu count changed from 4 to 8",
            "expected 8 GPUs free, found 4",
            "Kim has 2 of 8 GPUs",
            "only 4 GPUs for now",
        ),
    ],
}
CONDITIONS = {
    "SysLogsXIDError=True": "other",
    "SysLogsSXIDError=True": "nvlink",
    "SysLogsGPUFallenOff=True": "gpu_lost",
    "GpuNvlinkWatch=True": "nvlink",
    "GpuPcieWatch=True": "other",
    "GpuMemWatch=True": "dbe",
    "GpuInforomWatch=True": "other",
    "GpuAllWatch=True": "other",
    "GpuNvswitchFatalWatch=True": "nvlink",
    "NVSwitchDown=True": "nvlink",
    "InfiniBandStateCheck=True": "other",
    "EthernetStateCheck=True": "other",
    "InfiniBandDegradationCheck=True": "other",
    "SysLogsNICDriverError=True": "other",
    "RepeatedNICDegradation=True": "other",
    "RepeatedXIDErrorOnSameGPU=True": "other",
    "RepeatedXID31OnSameGPU=True": "other",
    "RepeatedXID13OnSameGPCAndTPC=True": "other",
    "XID74Reg0ECCParityError=True": "nvlink",
    "XID74Reg2Bit13Set=True": "nvlink",
    "RepeatedXID74Reg0HardwareIssue=True": "nvlink",
    "MultipleRemediations=True": "other",
    "CSPMaintenance=True": "ignored",
    "nvidia.com/gpu-xid-error": "other",
    "nvidia.com/gpu-nvlink-error": "nvlink",
    "nvidia.com/gpu-error": "other",
    "XfsShutdown=True": "other",
    "CperHardwareErrorFatal=True": "other",
    "DiskBadBlock=True": "other",
    "CorruptDockerOverlay2=True": "warning",
    "FrequentUnregisterNetDevice=True": "warning",
    "KubeletUnhealthy=True": "warning",
    "ContainerRuntimeUnhealthy=True": "warning",
    "KernelDeadlock=True": "other",
    "ReadonlyFilesystem=True": "other",
    "example.com/gpu-unhealthy": "other",
    "GpuRowRemapPending=True": "warning",
    "GpuDcgmConnectivityFailure=True": "warning",
    "DiskPressure=True": "warning",
    "MemoryPressure=True": "warning",
    "FrequentKubeletRestart=True": "warning",
    "Ready=Unknown": "warning",
    "nvidia.com/gpu": "warning",
    "ToBeDeletedByClusterAutoscaler": "ignored",
}


def judged(texts, **fields):
    rows = judge_events(events(*(event(detail=text, **fields) for text in texts)), IncidentSettings())
    return dict(rows.select("detail", pl.coalesce("category", "verdict")).rows())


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


def test_a_fault_counts_whatever_planned_word_stands_before_it(outcomes):
    expected = {plan + fault: cause for cause, faults in FAULTS.items() for fault in faults for plan in PLANS}
    found = outcomes((f"n{at}", 0, "DRAIN", reason) for at, reason in enumerate(expected))
    assert dict(zip(expected, found, strict=True)) == expected
    assert outcomes([("a", 0, "MAINT", "Xid 79"), ("b", 0, "MAINT", "Not responding")]) == ["gpu_lost", "ignored"]


def test_a_reason_that_names_no_fault_is_at_most_a_warning_sign(outcomes):
    found = outcomes((f"n{at}", 0, "DRAIN", reason) for at, reason in enumerate(NO_FAULTS))
    assert [pair for pair in zip(NO_FAULTS, found, strict=True) if pair[1] not in NOT_FAILURES] == []


def test_a_health_checks_numbers_are_read_for_what_they_count(outcomes):
    expected = {reason: outcome for outcome, reasons in CHECKS.items() for reason in reasons}
    found = outcomes((f"n{at}", 0, "DRAIN", reason) for at, reason in enumerate(expected))
    assert dict(zip(expected, found, strict=True)) == expected


def test_a_drain_has_the_gravest_xid_that_its_reason_names():
    expected = {"Found XID errors: 31, 79": 79, "XID error: 31": 31, "Xid Error, 2 GPUs": None, "to avoid": None}
    drains = (event(source="slurm", signal="slurm_reason", detail=reason) for reason in expected)
    assert dict(judge_events(events(*drains), IncidentSettings()).select("detail", "xid").rows()) == expected


def test_a_nodes_conditions_are_read_as_reasons():
    assert judged(CONDITIONS, signal="node_condition") == CONDITIONS


def test_a_row_of_a_failures_table_counts_unless_it_tells_only_of_routine_or_a_warning_sign():
    harmless = ["gpu01: correctable ECC errors", "Row remap pending", "Prolog error", "testing", "n1 moving to rack 4"]
    counted = ["ask Kim", "froze during testing", "Maintenance: no picture", "correctable errors, then GPU 2 died"]
    expected = dict.fromkeys(harmless, "warning") | dict.fromkeys(counted, "other")
    assert judged(expected, signal="reported") == expected
    assert judged(["testing"], signal="reported", category="fan") == {"testing": "fan"}


def test_a_job_that_died_as_its_node_was_set_down_has_that_reasons_verdict():
    reasons = {"a": "ResumeTimeout reached", "b": "moving to rack 4", "c": "Xid 79", "d": "Xid 31"}
    drains = [event(host=host, source="slurm", signal="slurm_reason", detail=why) for host, why in reasons.items()]
    kills = [event(host=host, source="jobs", signal="job_killed") for host in reasons]
    verdicts = excuse_planned(judge_events(events(*drains, *kills), IncidentSettings()))["verdict"]
    assert verdicts.to_list() == ["warning", "ignored", "failure", "application"] * 2


@pytest.mark.parametrize(
    ("rows", "verdict"),
    [
        ([(-60, 600, "ResumeTimeout reached")], "warning"),
        ([(-4, -3, "cold-start")], "failure"),
        ([(-86_400, None, "testing")], "failure"),
        ([(-18_000, None, "BIOS upgrade")], "ignored"),
        ([(-200_000, 3600, "BIOS upgrade")], "ignored"),
        ([(-18_000, 3600, "row remap pending")], "failure"),
        ([(60, None, "testing")], "failure"),
        ([(-600, 0, "testing"), (0, None, "Not responding")], "failure"),
    ],
)
def test_only_the_event_that_stands_at_a_kill_excuses_it(rows, verdict):
    drains = [
        event(source="slurm", signal="slurm_reason", start=start, end=end, detail=why) for start, end, why in rows
    ]
    kill = event(source="jobs", signal="job_killed", start=0)
    assert excuse_planned(judge_events(events(*drains, kill), IncidentSettings()))["verdict"][-1] == verdict


def test_a_node_that_did_not_power_up_leaves_no_blame_on_a_jobs_other_hosts():
    suspected = suspects(conform(pl.DataFrame([{"job": "7", "hosts": "a,b", "end": NOON}]), ATTEMPTS))
    drain = event(host="a", source="slurm", signal="slurm_reason", start=0, detail="ResumeTimeout reached")
    judged = judge_events(events(drain), IncidentSettings())
    assert (share_blame(suspected, judged).height, share_blame(suspected, judged.clear()).height) == (0, 2)


def test_an_open_drain_or_ticket_keeps_its_host_down_though_it_is_no_failure(store, hearank):
    def drain(host, start, end=None, signal="slurm_reason"):
        return failure(host, start, end, None, end is None) | {"source": "slurm", "signal": signal, "detail": "testing"}

    tickets = [failure("d", 3, None, None, True) | {"xid": 13}, failure("f", 3, None, None, True) | {"xid": 154}]
    drains = [drain("a", 1, 2), drain("a", 3), drain("b", 1, 5), drain("c", 1, signal="slurm_idle"), drain("e", 2)]
    fill(store, [*(interval(host) for host in "abcdf"), interval("e", 0, 5), interval("e", 5)], drains + tickets)

    def down(history):
        return host_statuses(history).filter(status="down").sort("host").select("host", "status_since", "status_cause")

    history = load_history(store, Settings(), day(6))
    assert history.failures.is_empty()
    assert down(history).rows() == [
        ("a", day(3), "drained: testing"),
        ("d", day(3), "open ticket"),
        ("e", day(2), "drained: testing"),
    ]  # though it has new hardware
    assert down(history.until(day(4)))["host"].to_list() == ["a", "b", "d", "e"]
    hearank("correct", "repair", "a", "--at", "2024-01-06", "--reason", "resumed")
    assert down(load_history(store, Settings(), day(6)))["host"].to_list() == ["d", "e"]


def test_a_reservation_continues_a_failure_and_power_saving_does_not(outcomes):
    rows = [("a", 0, "DOWN", "bad fan"), ("a", 1, "DOWN$", "ask Kim"), ("a", 2, "IDLE~", ""), ("a", 3, "DOWN$", "RT 1")]
    assert outcomes(rows) == ["other", "other", "ignored", "ignored"]


def test_a_row_that_was_stored_without_its_state_is_corrected_and_not_doubled(hearank):
    for state in ("DRAIN", "DRAIN$"):
        hearank("import", "slurm", "-", stdin=f"a|1772600400|1772604000|{state}|u(1)|RT 7731")
    uncounted = json.loads(hearank("incidents", "--uncounted", "--format", "json").stdout)
    assert [(row["verdict"], row["events"]) for row in uncounted] == [("ignored", 1)]
