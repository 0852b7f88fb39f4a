import re

import pytest

from hearank.core import InputError
from hearank.core.diagnostics import collecting
from hearank.sources.wrapping import Peel, split_stream, unwrap, unwrap_one

IS_ROW = re.compile(r"[0-9]+, ").match
IS_JSON = re.compile(r"\s*\{").match
RULE, CLUSH = "-" * 16, "-" * 15
A, B = "0, a\n1, b\n", "0, c\n"
FLEETS = {
    "pdsh": "n1: 0, a\npdsh@head: n3: ssh exited with exit code 255\nn2: 0, c\nn1: 1, b\n",
    "pdsh under a banner": (
        "Maintenance is on Friday.\nn1: Authorised users only\nn1: 0, a\nn1: 1, b\nn2: 0, c\n"
        "n3: ssh: connect to host 10.0.0.3 port 22: No route to host\n"
    ),
    "pdsh of an empty line": "n1: \nn2: 0, c\nn1: 0, a\nn1: 1, b\npdsh@head: n3: connect: timed out\n",
    "clush in colour": "\x1b[94mn1: \x1b[0m0, a\nn1: 1, b\nn2: 0, c\nclush: n3: command timeout\n",
    "pdsh at a prompt": "[me@head ~]$ pdsh -a q\nn1: 0, a\nn1: 1, b\nn2: 0, c\nn3: q: no driver\n[me@head ~]$ ",
    "dshbak": (
        f"{RULE}\nn1\n{RULE}\n{A}{RULE}\nn2\n{RULE}\n{B}{RULE}\npdsh@head\n{RULE}\nn3: ssh exited with exit code 255\n"
    ),
    "clush into dshbak": f"{RULE}\nclush\n{RULE}\nn3: exited with exit code 255\n"
    f"{RULE}\nn1\n{RULE}\n{A}{RULE}\nn2\n{RULE}\n{B}",
    "clush -b": f"{CLUSH}\nn1\n{CLUSH}\n{A}{CLUSH}\nn2 (1)\n{CLUSH}\n{B}clush: n3: exited with exit code 255",
    "ansible": (
        f"[WARNING]: Found both group and host\nn1 | CHANGED | rc=0 >>\n{A}"
        f'n3 | UNREACHABLE! => {{\n    "changed": false,\n    "unreachable": true\n}}\nn2 | SUCCESS | rc=0 >>\n{B}'
    ),
    "ansible 2.19": (
        f"n1 | CHANGED | rc=0 >>\n{A}[ERROR]: Task failed: Module failed: non-zero return code\n"
        "Origin: <adhoc 'shell' task>\n{'action': 'shell', 'args': {'_raw_params': 'q'}, 'poll': 15}\n"
        f"n3 | FAILED | rc=127 >>\nn2 | CHANGED | rc=0 >>\n{B}"
    ),
    "pssh": (
        f"[1] 10:00:01 [SUCCESS] n1\n{A}[2] 10:00:02 [SUCCESS] root@n2:22\n{B}"
        "[3] 10:01:00 [FAILURE] n3 Timed out, Killed by signal 9\n"
    ),
    "a loop": f"=== n1 ===\n{A}=== n2 ===\n{B}=== n3 ===\nHost key verification failed.\n",
    "a loop that echoes": f"n1\n{A}n2\n{B}n3\nroot@n3: Permission denied (publickey).\n",
    "a loop that labels": f"\nHost: n1\n\n{A}Host: n2\n\n{B}Host: n3\nHost key verification failed.\n",
    "a pasted loop": f"$ for h in n?; do check; done\n## n1\n{A}## n2\n{B}## n3\nHost key verification failed.\n",
    "prompts": (
        f"root@n1:~# nvidia-smi -L\n{A}(base) me@head:~/x$ ssh -q n2 sudo nvidia-smi\n{B}"
        "$ ssh n3 nvidia-smi\nssh: Could not resolve hostname n3: Name or service not known\n"
    ),
}


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("form", FLEETS)
def test_each_host_gets_its_own_output(form, ending):
    parts, peel = unwrap(FLEETS[form].replace("\n", ending), "f", IS_ROW)
    assert {part.hosts: part.text.replace("\r", "") for part in parts} == {("n1",): A, ("n2",): B}
    assert list(peel.unanswered) == ["n3"]


@pytest.mark.parametrize("form", ["dshbak", "clush -b", "ansible", "pssh", "prompts"])
@pytest.mark.parametrize("size", [1, 7, 1000])
def test_a_stream_is_cut_alike_wherever_its_blocks_end(form, size):
    content, peel, outputs = FLEETS[form].encode(), Peel("f"), {}
    blocks = [content[:70], *(content[at : at + size] for at in range(70, len(content), size))]
    for piece in split_stream(iter(blocks), peel):
        outputs[piece.hosts] = outputs.get(piece.hosts, "") + piece.content.decode()
    assert (outputs["n1",], outputs["n2",], list(peel.unanswered)) == (A, B, ["n3"])


def test_output_that_ansible_put_on_one_line_is_refused():
    with pytest.raises(InputError, match="without -o"):
        unwrap("n1 | CHANGED | rc=0 | (stdout) 0, a\\n1, b\n", "f", IS_ROW, "n1")


def test_headers_that_a_terminal_has_padded():
    parts, _ = unwrap(FLEETS["dshbak"].replace("\n", " \t\n"), "f", IS_ROW, "n9")
    assert [part.hosts for part in parts] == [("n1",), ("n2",)]


def test_hosts_that_said_the_same_share_a_part_that_knows_its_lines():
    parts, _ = unwrap(f"{CLUSH}\nn[08-09],alpha (3)\n{CLUSH}\nHello\n{A}", "f", IS_ROW)
    assert parts == [(("n08", "n09", "alpha"), A, [5, 6])]


@pytest.mark.parametrize(
    "text",
    [
        "kernel: a, b\nkernel: c, d\n",
        "NVRM: Xid (PCI:0000:01:00): 13, pid=1\nNVRM: Xid (PCI:0000:01:00): 31, pid=1\n",
        "nvidia-nvswitch0: SXid (PCI:0000:01:00.0): 12028, Non-fatal\n",
        "leaf1: a, b\nspines:\n  - x\n  - y\n",
        "GPU 0: A100, (UUID: x)\nGPU 1: A100, (UUID: y)\n",
        "note,host\nn1: fell over,n1\nn2: fell over,n2\nn3: hot,n3\n",
        f'host,note\nn1,"it said:\nroot@n1:~# dmesg\n{RULE}\nn2\n{RULE}\nssh: connect to host n1 port 22: refused"\n',
        "==============NVSMI LOG==============\n\nTimestamp    : Mon Jan 5\nGPU 00000000:01:00.0\n",
        "",
    ],
)
def test_an_ordinary_file_comes_back_as_it_is(text):
    parts, peel = unwrap(text, "f", lambda line: "," in line)
    assert [(part.hosts, part.text) for part in parts] == [((), text)]
    assert not peel.dropped


@pytest.mark.parametrize("title", ["=== week{} ===", "## week{}"])
def test_rows_under_a_second_title_are_of_the_one_output(title):
    text = f"{title.format(1)}\nJobID|State\n1|FAILED\n{title.format(2)}\n2|NODE_FAIL\n"
    part, peel = unwrap_one(text, "f", lambda line: line.startswith("JobID"))
    assert part.text.endswith("\n2|NODE_FAIL\n")
    assert not peel.unanswered


def test_banners_and_errors_around_one_output_are_counted_and_told():
    text = f'{RULE}\nNOTICE\n{RULE}\n\n{{\nsacct: error: slurmdbd: timed out\n"a": 1}}\nConnection to head closed.\n'
    part, peel = unwrap_one(text, "f", IS_JSON)
    assert (part.text, part.lines, peel.dropped) == ('{\n"a": 1}\n', [5, 7], 5)
    with collecting() as said:
        peel.report()
    assert [one.code for one in said] == ["import.unwrapped", "import.command-failed"]


def test_a_grep_that_found_nothing_is_an_answer():
    assert not unwrap("n1: 0, a\npdsh@head: n2: ssh exited with exit code 1\n", "f", IS_ROW).peel.unanswered


@pytest.mark.parametrize("opening", ["me@head:~$ cat n1.txt", "==> n1.txt <==", "root@0123456789ab:/# nvidia-smi"])
def test_what_may_not_be_the_host_names_none(opening):
    assert unwrap(f"{opening}\n{A}", "f", IS_ROW).parts == [((), A, [2, 3])]


def test_the_users_host_beats_one_prompt_but_no_tools_name():
    assert unwrap(f"root@pod-x1:/# nvidia-smi\n{A}", "f", IS_ROW, "n7").parts[0].hosts == ("n7",)
    assert [part.hosts for part in unwrap(FLEETS["dshbak"], "f", IS_ROW, "n7").parts] == [("n1",), ("n2",)]


@pytest.mark.parametrize("text", [FLEETS["prompts"], FLEETS["a loop"], f"==> n1.log <==\n{A}\n==> n2.log <==\n{B}"])
def test_the_users_host_is_refused_for_what_seems_to_be_several(text):
    with pytest.raises(InputError, match=r"several hosts, such as 'n1(\.log)?' and 'n2(\.log)?'"):
        unwrap(text, "f", IS_ROW, "n2")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("sacct: error: Problem talking to the database\n", "only lines such as 'sacct: error: Problem"),
        ("h1: {1}\nh2: {2}\n", "different outputs, of h1, h2"),
        (f"{RULE}\nn[000000-999999]\n{RULE}\n{{}}\n", "limit"),
    ],
)
def test_refusals(text, problem):
    with pytest.raises(InputError, match=problem):
        unwrap_one(text, "f", IS_JSON)
