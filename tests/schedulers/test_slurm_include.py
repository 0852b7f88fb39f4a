import pytest

from hearank.core.errors import SettingsError
from hearank.schedulers.slurm.include import Addition, NodesFile

RISKY = {"n2": Addition(("hearank_risky",), 2)}


def render(tmp_path, text, additions=RISKY):
    (tmp_path / "nodes.conf").write_bytes(text.encode())
    return NodesFile(tmp_path / "nodes.conf").with_additions(additions)


def test_defaults_are_merged_and_other_lines_kept(tmp_path):
    text = 'nodename=default Feature="a,b" weight=5\r\nNodeName=n[1-3] Reason="two words" # why\r\nNodeSet=s Feature=a'
    assert render(tmp_path, text).splitlines()[1:] == [
        'nodename=default Feature="a,b" weight=5',
        'NodeName=n[1,3] Reason="two words" Weight=5 Features="a,b"',
        'NodeName=n2 Reason="two words" Weight=7 Features="a,b,hearank_risky"',
        "NodeSet=s Feature=a",
    ]
    assert render(tmp_path, text, {}) == text


def test_each_node_keeps_its_own_address_and_port(tmp_path):
    assert render(tmp_path, "NodeName=n[1-3] NodeAddr=x,x,10.0.0.[7] Port=7001-7003").splitlines()[1:] == [
        "NodeName=n1,n3 NodeAddr=x,10.0.0.7 Port=7001,7003 Weight=1",
        'NodeName=n2 NodeAddr=x Port=7002 Weight=3 Features="hearank_risky"',
    ]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "defines no node"),
        ("NodeName=n[1-3] NodeAddr=a,b", "line 1: its nodeaddr list has fewer"),
        ("\nNodeName=n1 Weight=heavy", "line 2: the weight"),
        ("NodeName=n1 CPUs", "Key=Value"),
    ],
)
def test_a_file_that_slurm_would_refuse_is_never_made(tmp_path, text, complaint):
    with pytest.raises(SettingsError, match=complaint):
        render(tmp_path, text)
