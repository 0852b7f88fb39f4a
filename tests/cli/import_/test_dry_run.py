import json

import polars as pl
import pytest

from hearank import InputError, Workspace

TRACE = "SN,location,insert,remove,event 0320199000001,c1-2c0s3n1,2015-01-01,2016-03-01,OTB"
FILES = [
    (["hosts"], "host a"),
    (["failures"], "host,start a,2025-01-01"),
    (["gpus"], "gpu,host S1,a"),
    (["jobs"], "job,hosts,start,end,state 1,a,2025-01-01,2025-01-02,NODE_FAIL"),
    (["health", "--higher-is", "riskier"], "host,time,score a,2025-01-01,1"),
    (["slurm"], "NodeName|TimeStart|TimeEnd|State|Reason a|2025-01-01T00:00:00|Unknown|DOWN|xid79"),
    (["log"], "2025-01-01T00:00:00Z~a~kernel:~NVRM:~Xid~(PCI:0000:3b:00):~79,~x"),
    (["topology"], "SwitchName=s~Nodes=a"),
    (["trace", "titan"], TRACE),
]


@pytest.mark.parametrize(("command", "file"), FILES)
def test_every_import_can_be_tried_and_repeated_without_changing_a_byte(hearank, tmp_path, command, file):
    def send(*flags):
        return hearank("import", *command, "-", *flags, stdin=file.replace(" ", "\n").replace("~", " ")).stdout

    def changes():
        return {row["change"] for row in json.loads(send("--dry-run", "--format", "json"))}

    assert changes() == {"added"}
    assert not (tmp_path / "store").exists()
    send()
    before = (tmp_path / "store" / "hearank.db").read_bytes()
    assert changes() == {"unchanged"}
    assert "add 0, change 0 and remove 0" in send("--dry-run")
    assert "change" in send("--dry-run", "--format", "csv")
    assert json.loads(send("--format", "json"))["repeated"]
    assert (tmp_path / "store" / "hearank.db").read_bytes() == before


def test_a_dry_run_shows_what_the_import_then_does(send, stored):
    send("failures", "Key,host,start,end T1,a,2025-01-01, T2,b,2025-01-02, T3,c,2025-01-03,")
    newer, before = "Key,host,start,end T1,a,2025-01-01, T2,b,2025-01-02,2025-01-04 T4,d,2025-01-05,", stored()
    rows = json.loads(send("failures", newer, "--replace", "--dry-run", "--format", "json").stdout)
    assert sorted((row["ticket"], row["change"], row["was"], row["verdict"]) for row in rows) == [
        ("T1", "unchanged", None, "failure"),
        ("T2", "changed", "end=, open=true", "failure"),
        ("T3", "removed", None, "failure"),
        ("T4", "added", None, "failure"),
    ]
    assert stored() == before
    receipt = json.loads(send("failures", newer, "--replace", "--format", "json").stdout)
    counts = "added", "changed", "removed", "events", "new_events", "replaced_events"
    assert [receipt[name] for name in counts] == [1, 1, 1, 3, 2, 2]


def test_a_dry_run_from_python(store, stored):
    fleet = Workspace(store.path)
    fleet.import_hosts(pl.DataFrame({"host": ["a", "b"], "rack": ["1", "1"]}))
    before, newer = stored(), pl.DataFrame({"host": ["a"], "rack": ["2"]})
    receipt = fleet.import_hosts(newer, replace=True, dry_run=True)
    assert (receipt.import_id, receipt.changed, receipt.removed_hosts, stored()) == (None, 2, 1, before)
    assert receipt.rows.select("host", "was").rows() == [("a", "meta.rack=1"), ("b", "in_service_until=")]
    with pytest.raises(InputError, match="correct or add"):
        fleet.import_hosts(newer, on_conflict="yes")
