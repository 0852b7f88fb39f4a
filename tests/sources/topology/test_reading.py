import json

import pytest
import yaml

from hearank.core import InputError
from hearank.sources.topology import read_topology
from hearank.sources.topology.slurm import leaves_of

TREE = {"n01": ("s0", "top"), "n02": ("s0", "top"), "n03": ("s1", "top"), "n04": ("s1", "top")}
BLOCKS = {"n1": ("b1", "b[1-2]"), "n2": ("b2", "b[1-2]"), "n3": ("b3", "b3")}
YAML = """
- {topology: flat, flat: true}
- topology: blocks
  block: {block_sizes: [1, 2], blocks: [{block: b1, nodes: n1}, {block: b2, nodes: n2}, {block: b3, nodes: n3}]}
- topology: tree
  cluster_default: true
  tree:
    switches:
      - {switch: top, children: "s[0-1]"}
      - switch: s0
        nodes: n[01-02]
      - {switch: s1, nodes: [n03, n04]}
"""


@pytest.fixture
def read(tmp_path):
    def reader(text, encoding="utf-8", **options):
        (tmp_path / "network").write_bytes(text.encode(encoding))
        return read_topology(tmp_path / "network", **options).domains

    return reader


def places(domains):
    return {host: tuple(names) for host, *names in domains.rows()}


@pytest.mark.parametrize(
    "text",
    [
        "SwitchName=s0 Nodes=n[01-02] LinkSpeed=900\nSwitchName=s1 Nodes=n[03-04]\nSwitchName=top Switches=s[0-1]",
        "# ours\r\nswitchname=top SWITCHES=s0,\\\r\ns1\r\n\r\n  SwitchName = s0 nodes=n01,n02 # left\r\n"
        'SwitchName=s1 Nodes="n[03-04]"\r\nSwitchName=empty\r\n',
        "SwitchName=s0 Level=0 LinkSpeed=1 Nodes=n[01-02] \nSwitchName=s1 Level=0 LinkSpeed=1 Nodes=n[03-04] \n"
        "SwitchName=top Level=1 LinkSpeed=1 Nodes=n[01-04] Switches=s[0-1]\n",
        YAML,
    ],
    ids=["conf", "untidy conf", "scontrol", "yaml"],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_each_form_of_a_tree_reads_alike(read, text, encoding):
    domains = read(text, encoding)
    assert (domains.columns, places(domains)) == (["host", "switch", "spine"], TREE)


def test_each_form_of_blocks_reads_alike(read):
    conf = "".join(f"BlockName=b{number} Nodes=n{number}\n" for number in (1, 2, 3)) + "BlockSizes=1,2"
    shown = "".join(f"BlockName=b{number} BlockIndex=0 Nodes=n{number} BlockSize=1\n" for number in (1, 2, 3))
    shown += "AggregatedBlock=b1,b2 BlockIndex=3 Nodes=n[1-2] BlockSize=2"
    for domains in (read(conf), read(shown), read(YAML, name="blocks")):
        assert (domains.columns, places(domains)) == (["host", "block", "block_2"], BLOCKS)


def test_spines_above_the_same_leaves_are_one_domain_and_a_short_branch_keeps_its_name(read):
    leaves = "".join(f"SwitchName=l{number} Nodes=n{number}\n" for number in range(5))
    spines = "".join(f"SwitchName=s{number} Switches={'l[0-1]' if number < 2 else 'l[2-3]'}\n" for number in range(4))
    assert places(read(f"{leaves}{spines}SwitchName=c Switches=s[0-3],l4")) == {
        "n0": ("l0", "s[0-1]", "c"),
        "n1": ("l1", "s[0-1]", "c"),
        "n2": ("l2", "s[2-3]", "c"),
        "n3": ("l3", "s[2-3]", "c"),
        "n4": ("l4", "l4", "c"),
    }


def test_the_leaves_of_a_host_with_several_rails_are_one_domain(read):
    assert places(read("SwitchName=r0 Nodes=a,b\nSwitchName=r1 Nodes=a,b")) == dict.fromkeys("ab", ("r[0-1]",))


def test_networks_that_nothing_joins_are_fabrics(read, caplog):
    domains = read("SwitchName=a Nodes=n1\nSwitchName=b Nodes=n2\nSwitchName=top Switches=a")
    assert domains["fabric"].to_list() == ["top", "b"]
    assert "No switch joins b, top" in caplog.text


def test_leaves_of_several_topologies_that_share_a_node_move_together():
    default = "SwitchName=a Level=0 Nodes=n[1-2]\nSwitchName=b Level=0 Nodes=n3\nSwitchName=c Level=0 Nodes=(null)"
    partition = "SwitchName=a Level=0 Nodes=n[2,4]\nSwitchName=top Level=1 Nodes=n[1-4] Switches=a"
    assert sorted(map(sorted, leaves_of([default, partition]))) == [["n1", "n2", "n4"], ["n3"]]


def nodes_with(labels):
    return {"items": [{"metadata": {"name": "n1", "labels": labels}}, {"metadata": {"name": "cpu"}}]}


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (
            {f"network.topology.nvidia.com/{name}": name for name in ("core", "accelerator", "leaf", "spine")},
            {"nvlink_domain": "accelerator", "switch": "leaf", "spine": "spine", "core": "core"},
        ),
        (
            {"fabric.topograph.run/tier-1": "b", "fabric.topograph.run/tier-0": "a", "nvidia.com/gpu.clique": "u.1"},
            {"nvlink_domain": "u.1", "switch": "a", "spine": "b"},
        ),
        (
            {f"topology.k8s.aws/network-node-layer-{layer}": f"0{layer}" for layer in (1, 2, 3)},
            {"switch": "03", "spine": "02", "core": "01"},
        ),
        (
            {f"cloud.google.com/gce-topology-{name}": name for name in ("block", "subblock", "host")},
            {"switch": "subblock", "spine": "block"},
        ),
    ],
)
@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
def test_known_labels_become_levels_narrowest_first(read, labels, expected, dump):
    (row,) = read(dump(nodes_with(labels))).to_dicts()
    assert list(row.items()) == [("host", "n1"), *expected.items()]


def test_a_sites_own_labels(read):
    nodes = json.dumps(nodes_with({"a/rack": "r1", "a/hall": "h1", "nvidia.com/gpu.clique": "u.1"}))
    assert read(nodes, labels={"Rack": "a/rack", "hall": "a/hall"}).to_dicts() == [
        {"host": "n1", "rack": "r1", "hall": "h1"}
    ]
    with pytest.raises(InputError, match=r"No node has the label a/rock\. Did you mean 'a/rack'"):
        read(nodes, labels={"rack": "a/rock"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no topology"),
        ("host,rack\nn1,r1\n", r"holds no topology.*fleet\.topology"),
        ("SwitchName=a Nodes=n[1-2\n", "Line 1: .*unmatched bracket"),
        ("SwitchName=a Nodes=n1\n\nSwitchName=a Nodes=n2", "Line 3: a is defined twice"),
        ("SwitchName=a Node=n1", "Line 1: a switch has no key 'node'"),
        ("SwitchName=a Nodes=n1 n2", "Line 1: 'n2' is not of the form"),
        ("SwitchName=s1 Nodes=n1\nSwitchName=top Switches=s11", "child s11, which is not defined. Did you mean 's1'"),
        ("SwitchName=a Switches=b\nSwitchName=b Switches=a\nSwitchName=c Nodes=n", "form a loop"),
        ("SwitchName=a Nodes=n1\nBlockName=b Nodes=n1", "both switches and blocks"),
        ("BlockName=b Nodes=n1\nBlockSizes=4,6", "multiples of the first"),
        ("RingName=r Nodes=n1", "Line 1: .*Only switches and blocks"),
        ("Include /etc/other.conf", "scontrol show topology"),
        ("SwitchName=a Nodes=n[1-99999999]", "over the limit"),
        ("SwitchName=a", "No switch or block has any node"),
        ("- {topology: t, flat: true}", "None of its topologies"),
        ("- {topology: t, tree: {switches: 3}}", r"not Slurm's topology\.yaml.*switches"),
        ("- topology: [", "not sound YAML"),
        ('{"items": [{"metadata": {"name": "n"}}]}', "--label"),
    ],
)
def test_a_bad_file_is_refused_by_name(read, text, message):
    with pytest.raises(InputError, match=f"network: .*{message}"):
        read(text)
