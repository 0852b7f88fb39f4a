import json

import polars as pl
import pytest
import yaml

from hearank.core import InputError
from hearank.sources.topology import read_topology
from hearank.sources.topology.slurm import leaves_of

TREE = {"n01": ("s0", "top"), "n02": ("s0", "top"), "n03": ("s1", "top"), "n04": ("s1", "top")}
BLOCKS = {"n1": ("b1", "b[1-2]"), "n2": ("b2", "b[1-2]"), "n3": ("b3", "b3")}
NO_CLIQUE = "00000000-0000-0000-0000-000000000000.0"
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


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("SwitchName=top Nodes=n[01-04]", TREE),
        ("SwitchName=eth Nodes=n[01-04]\nSwitchName=top Switches=s[0-1],eth", TREE),
        (
            "SwitchName=eth Nodes=n[01-05]",
            {host: (leaf, "eth") for host, (leaf, _) in TREE.items()} | {"n05": ("eth",) * 2},
        ),
        ("SwitchName=eth Nodes=ALL\nSwitchName=top Switches=s[0-1]", TREE),
    ],
)
def test_a_leaf_of_every_node_merges_no_others(read, caplog, more, expected):
    assert places(read(f"SwitchName=s0 Nodes=n[01-02]\nSwitchName=s1 Nodes=n[03-04]\n{more}")) == expected
    assert ("names no node" in caplog.text, "No switch joins" in caplog.text) == ("ALL" in more, False)


def test_a_leaf_of_every_node_joins_no_leaves_that_are_weighed_and_rails_stay_one(read):
    shown = "SwitchName=a Level=0 Nodes=n1\nSwitchName=b Level=0 Nodes=n2\nSwitchName=eth Level=0 Nodes=n[1-2]"
    assert sorted(leaves_of([shown, "SwitchName=x Level=0 Nodes=ALL"])) == [["n1"], ["n2"]]
    assert set(read("SwitchName=r0 Nodes=a,b\nSwitchName=r1 Nodes=a\nSwitchName=r2 Nodes=a")["switch"]) == {"r[0-2]"}


@pytest.mark.parametrize(
    ("lists", "roots"),
    [
        (["n[01-11]"], ["m0"] * 3),
        (["n[02-03,06-07,10-11]"], ["m0"] * 3),
        (["n[01-11]", "n[01-11]"], ["m[0-1]"] * 3),
        (["n[01-06]", "n[07-12]"], ["m[0-1]"] * 3),
        (["n[01-07]"], ["m0", "m0", "s2"]),
    ],
)
def test_a_leaf_with_some_nodes_of_several_merges_none(read, caplog, lists, roots):
    caplog.set_level("INFO")
    leaves = {"s0": "n[01-04]", "rail": "n[01-03]", "s1": "n[05-08]", "s2": "n[09-12]"}
    leaves |= {f"m{at}": nodes for at, nodes in enumerate(lists)}
    lines = [f"SwitchName={name} Level=0 Nodes={nodes}" for name, nodes in leaves.items()]
    racks = [[f"n{at:02}" for at in range(first, first + 4)] for first in (1, 5, 9)]
    assert sorted(map(sorted, leaves_of(lines))) == racks
    found = read("\n".join(lines)).group_by("switch", "spine").agg(pl.col("host").sort()).sort(pl.col("host").list[0])
    assert (found["host"].to_list(), found["spine"].to_list()) == (racks, roots)
    assert ("to lie above them" in caplog.text, "No switch joins" in caplog.text) == (True, "s2" in roots)


def test_a_small_leaf_between_two_merges_neither(read):
    assert (
        places(read("SwitchName=s0 Nodes=n[01-02]\nSwitchName=s1 Nodes=n[03-04]\nSwitchName=top Nodes=n[02-03]"))
        == TREE
    )


def test_leaves_that_cut_across_each_other_alike_are_refused(read):
    grid = {"row0": "a,b", "row1": "c,d", "column0": "a,c", "column1": "b,d"}
    with pytest.raises(InputError, match=r"column0, .* cut across each other"):
        read("\n".join(f"SwitchName={name} Nodes={nodes}" for name, nodes in grid.items()))
    with pytest.raises(InputError, match="over 64 leaf switches"):
        read("\n".join(f"SwitchName=s{at} Nodes=a" for at in range(65)))


def test_networks_that_nothing_joins_are_fabrics(read, caplog):
    domains = read("SwitchName=a Nodes=n1\nSwitchName=b Nodes=n2\nSwitchName=top Switches=a")
    assert domains["fabric"].to_list() == ["top", "b"]
    assert "No switch joins b, top" in caplog.text


def test_leaves_of_several_topologies_that_share_a_node_move_together():
    default = "SwitchName=a Level=0 Nodes=n[1-2]\nSwitchName=b Level=0 Nodes=n3\nSwitchName=c Level=0 Nodes=(null)"
    partition = "SwitchName=a Level=0 Nodes=n[2,4]\nSwitchName=top Level=1 Nodes=n[1-4] Switches=a"
    assert sorted(map(sorted, leaves_of([default, partition]))) == [["n1", "n2", "n4"], ["n3"]]


@pytest.mark.parametrize(
    ("level", "text"),
    [
        ("ring", "RingName=a Nodes=n[1-2]\nRingName=b Nodes=n3"),
        ("ring", "RingName=a Nodes=n[1-2] RingSize=2\nRingName=b Nodes=n3 RingSize=1\nRingName=c RingSize=0"),
        ("ring", "- {topology: t, tree: {}, ring: {rings: [{ring: a, nodes: 'n[1-2]'}, {ring: b, nodes: n3}]}}"),
        (
            "torus",
            "TorusName=a Dims=2x1x1 Nodes=n[1-2]\n  TorusName=a PlacementDims=2x1x1(2) Anchors=1\n"
            "TorusName=b Dims=1x1x1 Nodes=n3\n",
        ),
        (
            "torus",
            "- topology: t\n  torus3d:\n    toruses:\n"
            "    - {name: a, regions: [{anchor: {x: 0}, nodes: n1}, {anchor: {x: 1}, nodes: n2}]}\n"
            "    - {name: b, dims: {x: 1, y: 1, z: 1}, nodes: n3, placements: [{dims: {x: 1, y: 1, z: 1}}]}\n",
        ),
    ],
)
def test_a_ring_or_a_torus_is_one_domain(read, caplog, level, text):
    domains = read(text)
    assert (domains.columns, places(domains)) == (["host", level], {"n1": ("a",), "n2": ("a",), "n3": ("b",)})
    assert "without the order of its nodes" in caplog.text


@pytest.mark.parametrize("name", ["unknown", "no-topology", "ib1.unknown", "gpu:inactive"])
@pytest.mark.parametrize("above", ["", "SwitchName=own Switches={}\n", "SwitchName=other Switches=top,{}\n"])
def test_a_catch_all_leaf_joins_nothing_and_is_no_fabric(read, caplog, name, above):
    tree = "SwitchName=s0 Nodes=n[01-02]\nSwitchName=s1 Nodes=n[03-04]\nSwitchName=top Switches=s[0-1]\n"
    found = places(read(f"{tree}SwitchName={name} Nodes=n01,n03,x[1-2]\n{above.format(name)}"))
    assert {host: names[:2] for host, names in found.items() if any(names)} == TREE
    assert {host for host, names in found.items() if not any(names)} == {"x1", "x2"}
    assert "No switch joins" not in caplog.text


def test_a_made_up_spine_is_no_level_and_parts_no_leaves(read, caplog):
    domains = read("SwitchName=a Nodes=n1\nSwitchName=b Nodes=n2\nSwitchName=unknown Switches=a,b")
    assert places(domains) == {"n1": ("a",), "n2": ("b",)}
    assert "No switch joins" not in caplog.text


def test_a_catch_all_block_is_in_no_larger_block_but_holds_its_position(read):
    blocks = enumerate(["b1", "unknown", "b2", "b3"])
    domains = read("".join(f"BlockName={name} Nodes=n{number}\n" for number, name in blocks) + "BlockSizes=1,2")
    assert places(domains) == {"n0": ("b1", "b1"), "n1": (None, None), "n2": ("b2", "b[2-3]"), "n3": ("b3", "b[2-3]")}


def test_the_nodes_of_a_catch_all_leaf_do_not_move_together():
    assert leaves_of(["SwitchName=a Level=0 Nodes=n1\nSwitchName=unknown Level=0 Nodes=n[2-3]"]) == [["n1"]]


def test_labels_that_are_placeholders_give_no_domain_and_hide_no_other_label(read):
    def nodes(*labels):
        items = [{"metadata": {"name": f"n{number}", "labels": own}} for number, own in enumerate(labels)]
        return json.dumps({"items": items})

    clique, domain = "nvidia.com/gpu.clique", "accelerator.topograph.run/domain"
    assert places(read(nodes({clique: "u.1"}, {clique: NO_CLIQUE}))) == {"n0": ("u.1",), "n1": (None,)}
    assert places(read(nodes({clique: NO_CLIQUE, domain: "d"}))) == {"n0": ("d",)}
    own = nodes({"rack": "r1"}, {"rack": "unknown"})
    assert places(read(own, labels={"rack": "rack"})) == {"n0": ("r1",), "n1": (None,)}


def pasted(text):
    return f"Welcome to the cluster\n * Help: see the wiki\n[ann@login1 ~]$ cat network\n{text}\n[ann@login1 ~]$ "


def relayed(text):
    return "".join(f"{host}: {line}\n" for line in text.splitlines() for host in ("ctl1", "ctl2"))


def titled(text):
    return f"## rack1 ##\n{text}\n## rack2 ##\n"


def fenced(text):
    return f"```text\n{text}\n```\n"


@pytest.mark.parametrize("wrap", [pasted, relayed, titled, fenced])
def test_what_stands_around_the_output_changes_nothing(read, wrap):
    nodes = nodes_with({"nvidia.com/gpu.clique": "u.1"}) | {"apiVersion": "v1"}
    lines = "SwitchName=a Level=0 Nodes=n1\nSwitchName=b Level=0 Nodes=n2"
    for text in (lines, YAML, json.dumps(nodes, indent=4), yaml.safe_dump(nodes)):
        assert places(read(wrap(text))) == places(read(text))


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
        ("SwitchName=a Nodes=n1\nBlockName=b Nodes=n1", "Line 2: a block follows a switch"),
        ("BlockName=b Nodes=n1\nBlockSizes=4,6", "multiples of the first"),
        ("# ours\nSwtichName=a Nodes=n1\nSwitchName=b Nodes=n2", "Line 2: .*has no SwitchName"),
        ("Last login: today\n$ cat topology.conf\nSwitchName=a Node=n1", "Line 3: a switch has no key"),
        ("Include /etc/other.conf", "scontrol show topology"),
        ("SwitchName=a Nodes=n[1-99999999]", "over the limit"),
        pytest.param(
            "".join(f"SwitchName=s{rack} Nodes=r{rack}n[0-99999]\n" for rack in range(20)), "Line 3: .*limit", id="vast"
        ),
        ("SwitchName=a", "names no nodes.*scontrol show topology"),
        ("- {topology: t, block: {blocks: [{block: b, nodes: null}]}}", "names no nodes.*scontrol show topology"),
        ("- {topology: t, tree: {switches: [{switch: a, children: b}, {switch: b}]}}", "scontrol show topology"),
        ("SwitchName=a Level=0 LinkSpeed=1 Nodes=(null)", r"names no nodes\.$"),
        ("SwitchName=top Switches=unknown\nSwitchName=unknown Nodes=n1", "gives no node a place"),
        (json.dumps(nodes_with({"nvidia.com/gpu.clique": NO_CLIQUE})), "gives no node a place"),
        ("- {topology: t, flat: true}", "None of its topologies"),
        ("- {topology: t, tree: {switches: 3}}", r"not Slurm's topology\.yaml.*switches"),
        ("- topology: [", "not sound YAML"),
        ('{"items": [{"metadata": {"name": "n"}}]}', "--label"),
    ],
)
def test_a_bad_file_is_refused_by_name(read, text, message):
    with pytest.raises(InputError, match=f"network: .*{message}"):
        read(text)
