"""Logs as parallel shells and terminals print them, and hosts that have no name."""

import json
from datetime import UTC, datetime

import pytest

from hearank.core import InputError
from hearank.core.diagnostics import collecting
from tests.support.logs import read_log

RULE, CLUSH, XCOLL = "-" * 16, "-" * 15, "=" * 36


def xid(code, stamp="[Wed Mar  4 03:02:06 2026]"):
    return f"{stamp} NVRM: Xid (PCI:0000:3b:00): {code}, pid=7\n"


def journal(code, host="localhost"):
    return json.dumps({"__REALTIME_TIMESTAMP": "1772593326000000", "_HOSTNAME": host, "MESSAGE": xid(code, "")}) + "\n"


def found(text, **options):
    return sorted(read_log(text, **options).select("host", "xid").rows())


FLEETS = {
    "pdsh": f"n1: {xid(79)}pdsh@head: n4: ssh exited with exit code 255\nn2: {xid(48)}n3: {xid(48)}",
    "pdsh of JSON": f"n1: {journal(79)}n2: {journal(48)}n3: {journal(48)}pdsh@head: n4: command timeout\n",
    "clush -bL": f"clush: n4: exited with exit code 255\nn1: {xid(79)}n[2-3]: {xid(48)}",
    "dshbak -c": f"{RULE}\nn1\n{RULE}\n{xid(79)}{RULE}\nn[2-3]\n{RULE}\n{journal(48)}"
    f"{RULE}\nn4\n{RULE}\ndmesg: read kernel buffer failed: Operation not permitted\n",
    "dsh -M": f"root@n1: {xid(79)}root@n2: {xid(48)}root@n3: {xid(48)}n4: Host key verification failed.\n",
    "xcoll": f"{XCOLL}\nn1\n{XCOLL}\n{xid(79)}{XCOLL}\nn2,n3\n{XCOLL}\n{xid(48)}clush: n4: command timeout\n",
    "clush -b": f"Be nice.\n$ clush -ab dmesg -T\nclush: n4: command timeout\n{CLUSH}\nn1\n{CLUSH}\n{xid(79)}"
    f"{CLUSH}\nn2,n3 (2)\n{CLUSH}\n{xid(48)}",
    "dshbak of pdsh's errors": f"{RULE}\npdsh@head\n{RULE}\nn4: command timeout\n{RULE}\nn1\n{RULE}\n{xid(79)}"
    f"{RULE}\nn[2-3]\n{RULE}\n{xid(48)}",
    "clubak -b": f"{CLUSH}\nn[2-3] (2)\n{CLUSH}\n {xid(48)}{CLUSH}\nclush\n{CLUSH}\n n4: command timeout\n"
    f"{CLUSH}\nn1\n{CLUSH}\n {xid(79)}",
    "ansible": f"n1 | CHANGED | rc=0 >>\n{xid(79)}n2 | CHANGED | rc=0 >>\n{xid(48)}n3 | CHANGED | rc=0 >>\n{xid(48)}"
    "n4 | FAILED | rc=-1 >>\nTask failed: Timed out after 2 second(s).\n",
}


@pytest.mark.parametrize("form", FLEETS)
def test_no_host_gets_anothers_errors_whatever_the_user_gives(form):
    with collecting() as said:
        assert found(FLEETS[form], host="n9") == [("n1", 79), ("n2", 48), ("n3", 48)]
    assert [one.subject.names for one in said if one.code == "import.no-answer"] == [("n4",)]


@pytest.mark.parametrize("title", ["### {}", "Host: {}", "===== Node {} =====", "[{}] :", ">>> {}"])
def test_what_a_loop_echoes_names_the_host(title):
    text = f"```text\nme@head:~$ sh loop\n{title.format('n1')}\n{xid(79)}{title.format('n2')}\n{xid(48)}"
    assert found(text) == [("n1", 79), ("n2", 48)]
    with pytest.raises(InputError, match="several hosts"):
        found(text, host="n1")


@pytest.mark.parametrize(
    "before",
    ["{}\t", "[{}] ", "[{}] out: ", "===== NODE GROUP =====\n(1) {}\n----- OUTPUT of 'dmesg -T' -----\n"],
    ids=["parallel", "brackets", "fabric", "cumin"],
)
def test_other_tools_name_their_hosts_too(before):
    text = before.format("n1") + xid(79) + before.format("n2") + xid(48)
    assert found(text) == found(text, host="n9") == [("n1", 79), ("n2", 48)]


def test_a_loops_titles_are_found_below_a_banner():
    text = f"This system is monitored.\n\nn1\n{xid(79)}n2\n{xid(48)}"
    assert found(text) == [("n1", 79), ("n2", 48)]
    with pytest.raises(InputError, match="several hosts"):
        found(text, host="n1")
    with pytest.raises(InputError, match="names no host"):
        found(f"This system is monitored.\nlogin1\n{xid(79)}")


@pytest.mark.parametrize("before", ["root@{}:~# dmesg -T\n", "{}\n", "### {} ###\n", "==> {}.log <==\n", "{}/dmesg:"])
def test_one_host_is_not_taken_for_what_seems_to_be_several(before):
    with pytest.raises(InputError, match="several hosts"):
        found(before.format("n1") + xid(79) + before.format("n2") + xid(48), host="n1")


@pytest.mark.parametrize(
    "names", ["./ant/dmesg.txt: ./bee/dmesg.txt:", "10.0.0.1.log: 10.0.0.2.log:", "dmesg.ant: dmesg.bee:", "0:_ 1:_"]
)
def test_nor_for_several_files_or_tasks(names):
    with pytest.raises(InputError, match=r"several hosts.*Begin each line"):
        found("".join(name.replace("_", " ") + xid(79) for name in names.split()), host="n1")


@pytest.mark.parametrize("names", ["n1/dmesg: n1/dmesg.2.gz:", "n1.log:7: n1.log-20260301:9:", "kern.log: dmesg.0:"])
def test_grep_over_one_hosts_files(names):
    first, second = names.split()
    assert found(first + xid(79) + second + xid(48), host="n1") == [("n1", 48), ("n1", 79)]


def test_a_loop_over_addresses():
    assert found(f"== 10.0.0.1 ==\n{xid(79)}== 10.0.0.2 ==\n{xid(48)}") == [("10.0.0.1", 79), ("10.0.0.2", 48)]


def test_grep_through_a_parallel_shell():
    text = f"n1: /var/log/dmesg.0:{xid(79)}n2: kern.log:31:{xid(48, 'Mar  4 03:02:06 localhost kernel:')}"
    assert found(text, year=2026) == [("n1", 79), ("n2", 48)]


def test_each_file_that_grep_searched_has_its_own_months():
    days = [("n1", "Feb  1"), ("n1", "Jun  1"), ("n2", "Feb  2")]
    text = "".join(f"{host}/messages:" + xid(79, f"{day} 10:00:00 {host} kernel:") for host, day in days)
    assert read_log(text, year=2025)["start"].dt.year().to_list() == [2025] * 3


@pytest.mark.parametrize("between", [": ", ": kern  :warn  : ", "\t"])
def test_each_host_keeps_its_own_minute_of_human_dmesg(between):
    text = f"n1{between}[Mar 4 10:01] up\nn2{between}[Mar 5 03:00] up\n"
    text += f"n1{between}{xid(79, '[  +0.000004]')}n2{between}{xid(48, '[ +12.500000]')}"
    assert sorted(read_log(text, year=2026, unfiltered=True).select("host", "start").rows()) == [
        ("n1", datetime(2026, 3, 4, 10, 1, tzinfo=UTC)),
        ("n2", datetime(2026, 3, 5, 3, tzinfo=UTC)),
    ]


LATE = xid(79, "[  +0.000004]")
TRACELESS = {
    "grep Xid": xid(13, "[Mar 4 10:01]") + LATE,
    "grep -i 'error|xid'": "[Mar 4 10:01] EXT4-fs error on sda\n" + LATE,
    "grep -v UFW": f"[Mar 4 10:01] up\n[  +0.000002] eth0 renamed\n{LATE}",
    "on one host of two": f"n1: {xid(79, '[Mar 4 10:01]')}n2: {xid(13, '[Mar 4 10:01]')}n2: {LATE}",
}
WITH_A_TRACE = {
    "grep -n": f"7:{xid(13, '[Mar 4 10:01]')}90:{LATE}",
    "grep -B1": f"[Mar 4 10:01] up\n{xid(13, '[  +0.000001]')}--\n[  +1.000000] eth0 renamed\n{LATE}",
    "grep -v": f"[Mar 4 10:01] up\n[ +40.000000] eth0 renamed\n[ +30.000000] eth1 renamed\n{LATE}",
    "tail": f"{LATE}[Mar 4 10:01] up\n{xid(13, '[  +0.000001]')}",
    "tail, on one host of two": f"n1: [Mar 4 10:01] up\nn2: {LATE}",
}


@pytest.mark.parametrize("way", TRACELESS | WITH_A_TRACE)
def test_human_dmesg_that_has_lost_lines_is_refused_and_on_the_users_word_too_if_it_shows(way):
    with pytest.raises(
        InputError, match=r"may have been left out: .*\+0.000004.* 79,.*--unfiltered.*--time-format iso"
    ):
        read_log((TRACELESS | WITH_A_TRACE)[way], host="n1", year=2026, unfiltered=way in WITH_A_TRACE)


def test_filtered_lines_that_have_their_own_minute_are_read():
    text = xid(13, "[Mar 4 10:01]") + "[  +0.000004] NVRM: loading\n" + xid(79, "[Mar 9 03:00]")
    assert read_log(text, host="n1", year=2026)["start"].dt.day().to_list() == [4, 9]


@pytest.mark.parametrize("before", ["{}: ", "{}\t", f"{RULE}\n{{}}\n{RULE}\n", f"{CLUSH}\n{{}}\n{CLUSH}\n "])
def test_an_error_in_place_of_the_log_is_no_answer(before):
    errors = [
        "sudo: a password is required",
        "bash: line 1: dmesg: command not found",
        "cat: fabricmanager.log: No such file or directory",
        "grep: /var/log/messages: Permission denied",
        "me@n4: Permission denied (publickey).",
        "Access denied by pam_slurm_adopt: you have no active jobs on this node",
        "ssh: connect to host n6 port 22: No route to host",
    ]
    text = "".join(f"{before.format(f'n{at}')}{error}\n" for at, error in enumerate(errors))
    with collecting() as said:
        found(f"{text}{before.format('n8')}bash: module: command not found\n{before.format('n8')}{xid(79)}")
    assert [one.subject.names for one in said if one.code == "import.no-answer"] == [tuple(f"n{at}" for at in range(7))]


def test_rotated_files_are_one_hosts_and_a_prompt_names_its_own():
    assert len(found(f"==> dmesg.1 <==\n{xid(79)}\n==> dmesg <==\n{xid(48)}", host="n1")) == 2
    assert found(f"[root@n1 ~]# dmesg -T | grep Xid\n{xid(79)}[root@n1 ~]# ") == [("n1", 79)]


@pytest.mark.parametrize("before", ["{}: ", f"{RULE}\n{{}}\n{RULE}\n"])
def test_each_hosts_months_go_by_on_their_own(before):
    days = [("n1", "Feb  1"), ("n1", "Jun  1"), ("n2", "Feb  2"), ("n2", "Jun  2")]
    text = "".join(
        before.format(host) * (":" in before or "Feb" in day) + xid(79, f"{day} 10:00:00") for host, day in days
    )
    assert read_log(text, year=2025)["start"].dt.year().to_list() == [2025] * 4


def test_one_boot_time_cannot_date_several_hosts():
    text = f"n1: {xid(79, '[ 12.5]')}n2: {xid(79, '[ 99.5]')}"
    with pytest.raises(InputError, match="If it is one boot of one host"):
        found(text)
    with pytest.raises(InputError, match="--boot-time is one host's, but lines of n1, n2"):
        found(text, boot_time=datetime(2026, 3, 1, tzinfo=UTC))


def test_mixed_lines_of_two_lost_gpus():
    first, last = "[Wed Mar  4 03:02:06 2026] NVRM: The NVIDIA GPU 0000:{}:00.0\n", "    NVRM: fallen off the bus\n"
    events = read_log(f"n1: {first.format('1a')}n2: {first.format('2b')}n1: {last}n2: {last}")
    assert sorted(events.select("host", "gpu").rows()) == [("n1", "0000:1a:00"), ("n2", "0000:2b:00")]


def test_a_paste_of_nothing_but_an_error_is_refused():
    with pytest.raises(InputError, match="only lines such as 'dmesg: read kernel"):
        found("$ dmesg -T\ndmesg: read kernel buffer failed: Operation not permitted\n", host="n1")


def test_a_group_cannot_multiply_past_the_limit():
    with pytest.raises(InputError, match="500,000 events"):
        found(f"{RULE}\nn[1-9000]\n{RULE}\n" + "".join(map(xid, range(60))))


@pytest.mark.parametrize(
    "stamp",
    [
        *(f"2026-03-04T03:02:06Z {name} kernel:" for name in ("[N/A]", "unknown", "localhost", "(none)")),
        '2026-03-04T03:02:06Z {host="unknown", instance="localhost:9080"}',
    ],
)
def test_a_placeholder_is_no_host(stamp):
    text = xid(79, stamp) + xid(48, '2026-03-04T03:02:06Z {host="<none>", node="n2"}')
    with collecting() as said:
        assert found(text) == [("n2", 48)]
    assert "1 GPU error with a placeholder for its host" in said[0].message
    assert found(text, host="n1") == [("n1", 79), ("n2", 48)]


@pytest.mark.parametrize("before", ["kernel: ", "unknown: ", "localhost: ", "agent[17]: "])
def test_nor_is_any_word_before_a_colon(before):
    with pytest.raises(InputError, match="If all such lines are one host's"):
        found(before + xid(79))


@pytest.mark.parametrize("text", [FLEETS["dshbak -c"], f"n1: [Mar 4 10:01] up\nn1: {xid(79, '[  +0.000004]')}"])
def test_a_byte_order_mark_does_not_hide_the_first_host(text):
    assert found(f"\ufeff{text}", host="n9", year=2026, unfiltered=True)[0] == ("n1", 79)
