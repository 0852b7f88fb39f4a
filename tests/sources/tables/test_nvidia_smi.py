"""What nvidia-smi prints, alone or through a parallel shell."""

import pytest

from hearank import Workspace
from hearank.core import InputError
from hearank.core.diagnostics import collecting
from hearank.history.loading import load_history
from hearank.settings import Settings
from hearank.sources.inputs import InMemory
from hearank.sources.tables.cards import read_gpus
from hearank.sources.tables.fleet import read_failures, read_site_scores

A, B, C = (f"GPU-3e9a41c7-5b20-4d18-9f6e-00000000000{digit}" for digit in "abc")
ZEROS = "00000000-0000-0000-0000-000000000000"
LOST = "Unable to determine the device handle for GPU0: 0000:19:00.0: Unknown Error\n"
LISTED = f"""\
GPU 0: NVIDIA A100 (80GB) (UUID: {A})
  MIG 1g.10gb     Device  0: (UUID: MIG-{C}/7/0)
GPU 1: NVIDIA A100 (80GB) (UUID: {B})
"""
QUERIED = f"""
==============NVSMI LOG==============

Attached GPUs                : 2
GPU 00000000:19:00.0
    Serial Number            : 1320000000071
    GPU UUID                 : {A}
    Minor Number             : 1
    Platform Info
        Chassis Serial Number : 1820000000009
    Fabric
        ClusterUUID          : {ZEROS}

GPU 00000000:2D:00.0
    Serial Number            : N/A
    GPU UUID                 : {B}
"""
XML = f"""<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">
<nvidia_smi_log>
  <gpu id="00000000:19:00.0"><serial>1320000000071</serial><uuid>{A}</uuid>
    <vgpus><vgpu_instance id="3"><uuid>{C[4:]}</uuid></vgpu_instance></vgpus></gpu>
  <gpu id="00000000:2D:00.0">
    <serial>N/A</serial>
    <uuid>{B}</uuid>
  </gpu>
</nvidia_smi_log>
"""
DISCOVERED = f"""2 GPUs found.
+--------+---------+
| GPU ID | Device Information |
+--------+---------+
| 0      | Name: NVIDIA A100 |
|        | PCI Bus ID: 00000000:19:00.0 |
|        | Device UUID: {A} |
| 1      | Name: NVIDIA A100 |
|        | PCI Bus ID: 00000000:2D:00.0 |
|        | Device UUID: {B} |
+--------+---------+
0 NvSwitches found.
"""
BY_INDEX = [(A, None, "0", None), (B, None, "1", None)]
BY_ADDRESS = [(A, "1320000000071", None, "0000:19:00"), (B, None, None, "0000:2d:00")]
FORMS = {
    "-L": (LISTED, BY_INDEX),
    "-q": (QUERIED, BY_ADDRESS),
    "-q -x": (XML, BY_ADDRESS),
    "dcgmi": (DISCOVERED, [(A, None, None, "0000:19:00"), BY_ADDRESS[1]]),
    "csv": (f"index, uuid\n0, {A}\n1, {B}\n", BY_INDEX),
    "noheader": (f"0, 0, {A}\n0, 1, {B}\n", BY_INDEX),
}
WRAPPERS = {
    "pdsh": lambda host, text: "".join(f"{host}: {line}\n" for line in text.splitlines()),
    "dshbak": lambda host, text: f"{'-' * 16}\n{host}\n{'-' * 16}\n{text}",
    "ansible": lambda host, text: f"[WARNING]: Platform linux\n{host} | CHANGED | rc=0 >>\n{text}",
}


def read(text, host=None):
    return read_gpus(InMemory("smi.txt", text.encode()), host=host)


def cards(text, host=None):
    return read(text, host).records.select("host", "uuid", "serial", "index", "address").rows()


@pytest.mark.parametrize("form", FORMS)
def test_one_host(form):
    text, expected = FORMS[form]
    assert cards(text, "n1") == cards(f"me@n1:~$ nvidia-smi\n{text}me@n1:~$ ") == [("n1", *card) for card in expected]
    with pytest.raises(InputError, match="If all of it is one host's, give --host"):
        read(text)


@pytest.mark.parametrize(
    "failure",
    [
        "me@n2: Permission denied (publickey,password).\n",
        "[ERROR]: Task failed: Module failed\n\n{'action': 'shell', 'args': [...]\n",
    ],
)
def test_an_error_with_as_many_commas_as_the_header_is_no_row(failure):
    found = read(WRAPPERS["ansible"]("n1", f"index, uuid\n0, {A}\n") + WRAPPERS["ansible"]("n2", failure))
    assert (found.records.select("host", "uuid").rows(), found.is_partial) == ([("n1", A)], True)


@pytest.mark.parametrize(
    "text",
    [
        f"n1 | FAILED | rc=14 >>\nuuid\n{A}non-zero return code\n",
        f'uuid\r\n{A}\r\n\nScript done on 2026-03-04 15:02:06+00:00 [COMMAND_EXIT_CODE="0"]\n',
    ],
)
def test_what_ansible_and_script_add_at_the_end_names_no_card(text):
    assert [card[:2] for card in cards(text, "n1")] == [("n1", A)]


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("form", FORMS)
def test_many_hosts(form, wrapper):
    text, expected = FORMS[form]
    other = text.replace("3e9a", "77aa").replace("132", "133")
    found = cards(WRAPPERS[wrapper]("n1", text) + WRAPPERS[wrapper]("n2", other), "mistaken")
    assert found[:2] == [("n1", *card) for card in expected]
    assert [card[:2] for card in found[2:]] == [("n2", uuid.replace("3e9a", "77aa")) for uuid in (A, B)]


@pytest.mark.parametrize(
    "text",
    [
        f"{LOST}1, {B}\n2, {C}\n",
        f"1, {B}\n2, {C}\nUnable to determine the device handle for gpu 0000:19:00.0: GPU is lost.  Reboot\n",
        f"uuid, index\n{LOST}{B}, 1\nWARNING: infoROM is corrupted at gpu 0000:2D:00.0\n{C}, 2\n",
        f"{LOST}GPU 1: T4 (UUID: {B})\nGPU 2: T4 (UUID: {C})\n",
        f"0, [GPU is lost]\n1, {B}\n2, {C}\n",
    ],
)
def test_a_lost_gpu_costs_the_others_nothing(text):
    found = read(text, "n1")
    assert found.records.select("uuid", "index").rows() == [(B, "1"), (C, "2")]
    assert found.is_partial


@pytest.mark.parametrize("title", ["### pod{} ###", "## pod{}", "#---- pod{} ----", "=== pod{} ==="])
@pytest.mark.parametrize("above", ["", "$ cat list.csv\n"])
def test_titles_within_one_table_are_no_hosts(title, above):
    text = f"{above}{title.format(1)}\nhost,gpu,start\nn1,{A},2025-01-01\n{title.format(2)}\nn2,{B},2025-01-02\n"
    assert [card[:2] for card in cards(text)] == [("n1", A), ("n2", B)]
    assert read_failures(InMemory("f.csv", text.encode())).events["host"].to_list() == ["n1", "n2"]


def test_a_loop_whose_first_host_has_only_an_error():
    found = cards(f"n1\nNo devices were found\nn2\nBe nice.\nuuid\n{A}\nn3\nuuid\n{B}\n")
    assert [card[:2] for card in found] == [("n2", A), ("n3", B)]


def test_a_prefix_beats_a_title_and_any_name_beats_localhost():
    assert [card[0] for card in cards(f"=== rack1 ===\nn1: 0, {A}\n=== rack2 ===\nn2: 0, {B}\n")] == ["n1", "n2"]
    assert cards(f"uuid, hostname\n{A}, localhost.localdomain\n", "n1")[0][0] == "n1"
    with pytest.raises(InputError, match="unclear if 'n1"):
        read(f"n1\t0, {A}\nn2\t0, {B}\n", "n1")


def test_interleaved_hosts_and_their_troubles_are_told_apart():
    with collecting() as said:
        found = cards(f"n1: {LOST}n2:\xa00, {A}\nn3: No devices were found\n n1: 1, {B}\nn4: {LOST}")
    assert [(host, uuid, index) for host, uuid, _, index, _ in found] == [("n2", A, "0"), ("n1", B, "1")]
    warnings = {one.code: one.message for one in said}
    assert "2 GPUs of n1, n4" in warnings["import.lost-gpus"]
    assert "n3" in warnings["import.no-answer"]


@pytest.mark.parametrize("absent", [f"n1: {LOST}n1: 1, {B}\n", "n1: ssh: connect to host n1 port 22: timed out\n"])
def test_a_card_that_did_not_answer_is_not_replaced(store, tmp_path, absent):
    for at, text in {"2025-01-01": f"n1: 0, {A}\nn1: 1, {B}\n", "2025-02-01": absent}.items():
        (tmp_path / "smi.txt").write_text(f"{text}n2: 0, {C}\n")
        Workspace(store.path).import_gpus(tmp_path / "smi.txt", at=at, replace=True)
    history = load_history(store, Settings())
    assert sorted(history.cards.select("gpu", "until").rows()) == [(A, None), (B, None), (C, None)]
    assert history.swaps.is_empty()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"box,tag\nn7,{A}\n", "no column 'gpu'.*'box', 'tag'"),
        (f"0, {A}\n1, {C}\nn2: 0, {B}\n", "row 3: it is unclear if 'n2: 0' names a host"),
        (LOST, "lists no card. It says: 'Unable"),
        (WRAPPERS["dshbak"]("n[1-2]", LISTED), "the same cards for n1, n2"),
        (f"n1: 0, {A}\nn2: 0, {B}\nn1: 1, {B}\n", "row 3, column 'uuid'.* also in row 2"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        read(text, "n1")


@pytest.mark.parametrize("index", ["3e0", "3.00E+00", "3,0E+00", "3E0", "0.3e1"])
def test_an_index_may_have_an_exponent(index):
    row = f"n1;2025-01-01;{index}"
    cards = read_gpus(InMemory("g.csv", f"host;installed;index;uuid\n{row};GPU-a\n".encode()))
    assert cards.records["index"].to_list() == ["3"]
    assert read_failures(InMemory("f.csv", f"host;start;gpu\n{row}\n".encode())).events["gpu"].to_list() == ["3"]


@pytest.mark.parametrize("said", ["No devices were found", "Failed to initialize NVML: Unknown Error"])
def test_a_driver_that_fails_is_no_missing_column(said):
    with pytest.raises(InputError, match=f"lists no card. It says: '{said}'"):
        read_gpus(InMemory("g.txt", f"{said}\n".encode()), host="n1")


@pytest.mark.parametrize("note", ["root@n1:~# nvidia-smi", "ssh: connect to host n1", "srun: error: n1", LOST.strip()])
@pytest.mark.parametrize("above", ["", "me@head:~$ cat cards.csv\n"])
def test_a_row_of_a_table_may_quote_a_prompt_or_an_error(above, note):
    found = read(f"{above}note,gpu,host\nnew,{A},n1\n{note},{B},n1\n{note},{C},n1\n")
    assert (found.records["uuid"].to_list(), found.is_partial) == ([A, B, C], False)


def test_a_prompt_that_is_as_wide_as_the_header_is_no_row():
    asked = "me@n1:~$ nvidia-smi --query-gpu=index,uuid --format=csv\nindex, uuid\n"
    assert cards(f"{asked}0, {A}\n{asked}0, {A}\n") == [("n1", *BY_INDEX[0])]


@pytest.mark.parametrize(
    "text",
    [
        f"index, uuid\n0, [GPU is lost]\n1, {B}\n",
        f"0, [GPU requires reset]\n1, {B}\n",
        f"GPU 0: T4 (UUID: [Unknown Error])\nGPU 1: T4 (UUID: {B})\n",
    ],
)
def test_the_row_of_a_lost_gpu_is_said_to_be_one(text):
    with collecting() as said:
        assert read(text, "n1").is_partial
    assert [(one.code, "lost 1 GPU of n1" in one.message) for one in said] == [("import.lost-gpus", True)]


@pytest.mark.parametrize("hosts", ["g[1-4]", "g[0-999999]"])
def test_a_card_is_in_no_range_of_hosts(hosts):
    with pytest.raises(InputError, match=r"row 2, column 'host'.* names several hosts"):
        read(f"gpu,host\n{A},{hosts}\n")


def test_a_range_gives_each_host_its_score():
    def scores(hosts):
        return read_site_scores(InMemory("s.csv", f"host,time,score\n{hosts},2025-01-01,3\n".encode()))

    assert scores("g[1-2]").select("host", "score").rows() == [("g1", 3), ("g2", 3)]
    with pytest.raises(InputError, match="over the limit of 250,000 hosts"):
        scores("g[0-999999]")
