"""The kernel's messages, from the line to the verdict."""

import json
import random
from datetime import timedelta

import polars as pl
import pytest

from hearank.core import InputError
from hearank.history.events.messages import load_line_filter
from hearank.history.events.policy import judge_events
from hearank.settings.history import IncidentSettings
from hearank.sources.logs import DATED_LINES, read_dated
from hearank.sources.logs.thinning import SHAPES_A_DAY
from tests.support.events import NOON
from tests.support.logs import read_log

DEFAULTS = IncidentSettings()
AMD, PORT, NIC = "amdgpu 0000:1b:00.0: amdgpu: ", "pcieport 0000:80:03.1: ", "mlx5_core 0000:9c:00.0"
ACTION = "NVRM: Xid (PCI:0000:1b:00): 154, GPU recovery action changed from "
CORRECTED = PORT + "AER: Multiple Correctable error message received from 0000:81:00.0"
MEANINGS = {
    "gpu_lost": [
        "NVRM: GPU 0000:1b:00.0: RmInitAdapter failed! (0x62:0x40:2015)",
        "NVRM: rm_init_adapter failed for device bearing minor number 0",
        "NVRM: GPU3 nvCheckOkFailedNoLog: Check failed: GPU lost from the bus [NV_ERR_GPU_IS_LOST] (0x0000000F)",
        AMD + "Fatal error during GPU init",
        "amdgpu 0000:1b:00.0: probe with driver amdgpu failed with error -22",
    ],
    "nvlink": [
        "NVRM: GPU2 knvlinkUpdatePostRxDetectLinkMask_IMPL: Failed to update Rx Detect Link mask!",
        "NVRM: knvlinkDiscoverPostRxDetLinks_GB100: Getting peer5's postRxDetLinkMask failed!",
    ],
    "dbe": [
        AMD + "{3}socket: 1, die: 0, 2 new uncorrectable hardware errors detected in gfx block",
        AMD + "10 uncorrectable hardware errors detected in umc block",
        AMD + "{1}uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!",
    ],
    "other": [
        "NVRM: nvCheckOkFailedNoLog: Check failed: Reset required [NV_ERR_RESET_REQUIRED] (0x00000062) returned",
        "NVRM: nvAssertOkFailedNoLog: Assertion failed: [NV_ERR_GPU_IN_FULLCHIP_RESET] (0x00000010)",
        ACTION + "0x0 (None) to 0x1 (GPU Reset Required)",
        ACTION + "0x1 (GPU Reset Required) to 0x2 (Node Reboot Required)",
        AMD + "GPU reset(7) failed",
        AMD + "RAS records:260 exceed threshold:256",
        AMD + "ERROR: System is going to shutdown due to GPU SW CTF!",
        AMD + "GPU reset end with ret = -110",
        "[drm:amdgpu_job_timedout [amdgpu]] *ERROR* GPU Recovery Failed: -62",
        PORT + "AER: Uncorrectable (Fatal) error message received from 0000:81:00.0",
        "nvidia 0000:81:00.0: PCIe Bus Error: severity=Uncorrected (Fatal), type=Inaccessible",
        "EDAC MC5: 2 UE memory scrubbing error on CPU_SrcID#1_MC#1_Chan#2_DIMM#0",
        "mce: Uncorrected hardware memory error in user-access at 5d1e2c0",
        "mce: [Hardware Error]: CPU 9: Machine Check Exception: 5 Bank 1: bd80000000100134",
        "[Hardware Error]: CPU:4 (19:1:1) MC17_STATUS[Over|UE|MiscV|AddrV|-|TCC]: 0xfc00",
        "{2}[Hardware Error]: event severity: fatal",
    ],
    "warning": [
        ACTION + "0x0 (None) to 0x3 (Drain P2P)",
        "NVRM: knvlinkCoreShutdownDeviceLinks_IMPL: Failed to shut down links",
        AMD + "12 correctable hardware errors detected in umc block",
        AMD + "GPU reset begin!",
        AMD + "RAS records:235 exceeds 90% of threshold:256",
        "nvidia 0000:1b:00.0: probe with driver nvidia failed with error -1",
        CORRECTED,
        PORT + "AER: Uncorrected (Non-Fatal) error received: 0000:81:00.0",
        PORT + "AER: device recovery failed",
        "EDAC MC1: 1 CE memory read error on CPU_SrcID#0_MC#1_Chan#0_DIMM#1",
        "mce: [Hardware Error]: Machine check events logged",
        "[Hardware Error]: CPU:4 (19:1:1) MC17_STATUS[Over|CE|MiscV|AddrV|-|-|SyndV|CECC]: 0xdc20",
        NIC + " ibp156s0: Link down",
        NIC + ": Port module event: module 0, Cable unplugged",
    ],
    "application": [
        "NVRM: nvCheckOkFailedNoLog: Check failed: Out of memory [NV_ERR_NO_MEMORY] (0x00000051)",
        AMD + "[gfxhub0] retry page fault (src_id:0 ring:0 vmid:8 pasid:32770)",
    ],
    "ignored": [
        ACTION + "0x2 (Node Reboot Required) to 0x0 (None)",
        "NVRM: nvAssertFailedNoLog: Assertion failed: (status == NV_OK) || (status == NV_ERR_GPU_IN_FULLCHIP_RESET)",
    ],
    "unknown": ["NVRM: something new", AMD + "failed to do something new"],
}
HEALTHY = [
    "NVRM: loading NVIDIA UNIX x86_64 Kernel Module  550.54.15",
    "NVRM: GPU Board Serial Number: 1650000000001",
    "nvidia-nvlink: Nvlink Core is being initialized, major device number 234",
    AMD + "SRAM ECC is active.",
    AMD + "RAS records:0 threshold:256",
    AMD + "0 correctable hardware errors detected in umc block",
    AMD + "socket: 0, die: 1, 0 new uncorrectable hardware errors detected in umc block",
    AMD + "GPU reset(3) succeeded!",
    PORT + "AER: enabled with IRQ 31",
    PORT + "DPC: error containment capabilities: Int Msg #0, RPExt+ PoisonedTLP+",
    "EDAC MC0: Giving out device to module i10nm_edac controller Intel_10nm Socket#0 IMC#0",
    NIC + " ibp156s0: Link up",
    "igb 0000:02:00.0 eno1: Link down",
]


def read(text, settings=DEFAULTS, **options):
    return read_log(text, load_line_filter(settings), **options)


def outcomes(events, settings=DEFAULTS):
    judged = judge_events(events, settings)
    return dict(judged.select("host", pl.coalesce("category", "verdict")).rows())


@pytest.mark.parametrize(
    "prefix",
    [
        "2026-03-04T12:00:00Z {} kernel: [ 12.500000] ",
        "/var/log/kern.log:12:2026-03-04T12:00:00Z {} kernel: ",
        "{}: 2026-03-04T12:00:00,000000+00:00 ",
        "{}: kern:     err: [2026-03-04T12:00:00Z]: ",
        '2026-03-04T12:00:00Z {{host="{}"}} ',
    ],
)
def test_what_each_message_means(prefix):
    messages = [(text, outcome) for outcome, texts in MEANINGS.items() for text in texts]
    messages += [(text, None) for text in HEALTHY]
    events = read("".join(prefix.format(f"n{at}") + text + "\n" for at, (text, _) in enumerate(messages)))
    found, details = outcomes(events), dict(events.select("host", "detail").rows())
    assert [(details.get(f"n{at}", text), found.get(f"n{at}")) for at, (text, _) in enumerate(messages)] == messages


def test_a_server_may_filter_on_the_needles():
    texts = [text for texts in MEANINGS.values() for text in texts]
    lines = pl.DataFrame([(NOON, f"n{at}", text) for at, text in enumerate(texts)], DATED_LINES, orient="row")
    line_filter = load_line_filter(DEFAULTS)
    sent = lines.filter(pl.col("text").str.contains_any(list(line_filter.needles)))
    assert read_dated(sent, "the server", line_filter).events.height == len(texts)


def test_a_storm_is_one_event_an_hour_in_any_order(caplog):
    caplog.set_level("INFO")
    times = [f"{NOON + timedelta(seconds=7 * step):%FT%TZ}" for step in range(1500)]
    lines = [f"{time} a kernel: {CORRECTED}\n" for time in times]
    words = ("".join(random.Random(time).choices("ghijklmnop", k=9)) for time in times)
    lines += [f"{time} b kernel: NVRM: {word}\n" for time, word in zip(times, words, strict=True)]
    events = read("".join(lines))
    assert events.filter(host="a")["start"].dt.hour().to_list() == [12, 13, 14]
    assert events.filter(host="b").height == SHAPES_A_DAY
    assert f"Used {len(lines):,} and skipped 0." in caplog.text
    assert read("".join(reversed(lines))).equals(events)


def test_only_an_error_insists_on_its_time_and_host(caplog):
    caplog.set_level("INFO")
    read(f"[ 1.5] NVRM: something new\n[ 2.5] {CORRECTED}\n")
    assert "Used 0 and skipped 2." in caplog.text
    assert "left out 1 line whose time is in seconds since boot" in caplog.text
    with pytest.raises(InputError, match="--boot-time"):
        read(f"[ 2.5] {MEANINGS['dbe'][0]}")


def test_a_site_can_leave_xid_154_alone(tmp_path):
    (tmp_path / "policy.toml").write_text('[xids]\n154 = "ignored"')
    events = read(f"2026-03-04T12:00:00Z a kernel: {ACTION}0x0 (None) to 0x1 (GPU Reset Required)")
    assert outcomes(events, IncidentSettings(policy=tmp_path / "policy.toml")) == {"a": "ignored"}


def test_doctor_shows_what_is_unknown_and_a_new_rule_covers_stored_lines(hearank, tmp_path):
    def run(*command):
        return json.loads(hearank(*command, "--format", "json").stdout)

    def unknown(*site):
        return [one["message"] for one in run("doctor", *site) if one["check"] in ("messages", "drain reasons")]

    texts = ["NVRM: engine 3 stuck", "NVRM: engine 11 stuck", "NVRM: Xid (PCI:0000:1b:00): 999, new", "nvme0: dead"]
    log = "".join(f"2026-03-04T12:00:00Z n{at} kernel: {text}\n" for at, text in enumerate(texts))
    assert "Used 3 and skipped 0" in hearank("import", "log", "-", stdin=log).stderr
    drains = "d|1772600400|1772604000|DRAIN|root(0)|ask Kim\ne|1772600400|1772604000|DOWN|root(0)|Not responding\n"
    hearank("import", "slurm", "-", stdin=drains)
    first, second, third = unknown()
    assert "'NVRM: engine 11 stuck' (2 events on 2 hosts)" in first
    assert "999" in second
    assert "'ask Kim' (1 event on 1 host)" in third

    (tmp_path / "policy.toml").write_text(
        '[[messages]]\ncontains = "engine"\npattern = "[0-9]{2} STUCK"\noutcome = "gsp"\n'
        '[[messages]]\ncontains = ["nvme0", "nvme1"]\noutcome = "other"\n'
        '[[slurm_reasons]]\npattern = "kim"\noutcome = "ignored"'
    )
    (tmp_path / "site.toml").write_text('[incidents]\npolicy = "policy.toml"')
    site = "--config", tmp_path / "site.toml"
    assert [(one["host"], one["category"]) for one in run("incidents", *site)] == [("e", "other"), ("n1", "gsp")]
    assert len(unknown(*site)) == 2
    again = json.loads(hearank("import", "log", "-", "--format", "json", *site, stdin=log).stdout)
    assert again["new_events"] == 1


def test_a_repeated_message_and_what_follows_it_are_one_incident(hearank):
    lines = [(minute, "a", MEANINGS["gpu_lost"][0]) for minute in (1, 2, 40)]
    lines += [
        (5, "b", "NVRM: Xid (PCI:0000:1b:00): 95, pid=1"),
        (5, "b", ACTION + "0x0 (None) to 0x1 (GPU Reset Required)"),
    ]
    lines += [
        (7, "c", PORT + "AER: Uncorrectable (Fatal) error received: 0000:81:00.0"),
        (8, "c", "NVRM: Xid (PCI:0000:81:00): 79, pid=1"),
    ]
    log = "".join(f"2026-03-04T12:{minute:02}:00Z {host} kernel: {text}\n" for minute, host, text in lines)
    hearank("import", "log", "-", stdin=log)
    incidents = json.loads(hearank("incidents", "--format", "json").stdout)
    assert [(one["host"], one["start"][11:16], one["category"], one["gpus"]) for one in incidents] == [
        ("a", "12:01", "gpu_lost", ["0000:1b:00"]),
        ("b", "12:05", "dbe", ["0000:1b:00"]),
        ("c", "12:07", "gpu_lost", ["0000:81:00"]),
    ]


def test_a_later_log_that_is_cut_within_a_second_takes_no_message_away(hearank):
    lines = [f"2026-03-04T12:00:00Z a kernel: EDAC MC0: 1 {kind} on DIMM 1\n" for kind in ("UE", "CE")]
    for log in lines, lines[1:]:
        hearank("import", "log", "-", stdin="".join(log))
    assert "1 incident on 1 host" in hearank("incidents").stdout
