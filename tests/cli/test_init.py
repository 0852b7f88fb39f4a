import json
import shlex
import tomllib

import pytest

from hearank.settings import load_settings
from tests.support.gateway import Exchange, gateway
from tests.support.loki import mock_loki
from tests.support.prometheus import DAY, TEMP, Series, at, module_server
from tests.support.site import END, site_url

url = site_url
THEN = ["--as-of", at(END).isoformat()]


def _racks():
    """Four racks of four, of which the first loses power for half an hour."""
    series = Series()
    for number in range(16):
        host, labels = f"n{number}", {"rack_id": f"r{number // 4}", "track": "stable"}
        for start, end in [(0, 100), (130, END)] if number < 4 else [(0, END)]:
            for metric in (TEMP, "DCGM_FI_DEV_GPU_UTIL"):
                series.add(metric, host, 90, start, end, **labels)
            booted = at(start - 1 if start else -30 * DAY).timestamp()
            series.node("node_boot_time_seconds", booted, start, end, instance=host)
    return series


racks_url = module_server(_racks)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def init(hearank, url, site, *more):
    result = hearank("init", "--url", url, "--match", f"site={site}", "--format", "json", *THEN, *more)
    return json.loads(result.stdout), load_settings("hearank.toml")


def test_init_and_run_give_a_first_list_from_a_backfilled_server(url, hearank, tmp_path):
    said = hearank("init", "--url", url, "--match", "site=k8s").stdout
    assert "Hosts are named by `hostname`" in said
    assert "dcgm-exporter before 4.9.0" in said
    assert "It would count 1 incident" in said
    assert "application 1 (Xid 31); failure 1 (Xid 48)" in said
    assert not (tmp_path / "store").exists()

    *_, top = [hearank(*shlex.split(step)[1:]) for step in said.split("Next, run:\n")[1].splitlines()]
    assert "worker-1" in top.stdout
    assert "of 2 hosts as of 2025-03-03" in top.stdout


def test_an_inventory_chooses_among_labels_and_is_the_next_thing_to_import(url, hearank, tmp_path):
    (tmp_path / "my hosts.csv").write_text("host\nBOX-1.example.org\nbox-3\n")
    found, settings = init(hearank, url, "relabelled", "--hosts", "my hosts.csv")
    assert settings.prometheus.host_label == found["host_label"] == "server_name"
    assert found["generations"] == ["4.9.0 or later"]
    assert found["next"][0].startswith("hearank import hosts 'my hosts.csv' --config hearank.toml")
    assert any("lacks 1 of the 2 hosts that monitoring sees: box-2" in one["message"] for one in found["findings"])


def test_clusters_that_share_host_names_are_kept_apart(url, hearank, tmp_path):
    (tmp_path / "hearank.toml").write_text("# replaced")
    found, settings = init(hearank, url, "twins", "--force")
    assert (settings.prometheus.cluster_label, settings.prometheus.qualify_hosts) == ("cluster", True)
    assert settings.prometheus.host_label is None
    assert [one["host"] for one in found["incidents"]] == ["west/n1"]
    assert found["oldest"] <= "2025-03-03T00:00:00Z" < found["newest"] == "2025-03-03T04:00:00Z"


def test_a_label_of_racks_is_mapped_and_the_preview_tells_an_outage_from_crashes(racks_url, hearank, tmp_path):
    def unmapped():
        said = hearank("doctor", "--config", "hearank.toml", "--format", "json", *THEN).stdout
        return "rack-label.unmapped" in said

    said = " ".join(hearank("init", "--url", racks_url, *THEN).stdout.split())
    assert load_settings("hearank.toml").prometheus.metadata == {"gpu_model": "modelName", "rack": "rack_id"}
    assert "4 belong to 1 outage" in said
    assert said.count("rack r0,") == 4
    assert not unmapped()
    (tmp_path / "hearank.toml").write_text(f'[prometheus]\nurl = "{racks_url}"')
    assert unmapped()


def test_lokis_streams_are_found_and_its_failures_shown(url, hearank):
    with mock_loki(tenant="gpu") as loki:
        options = ["--loki", loki.url, "--loki-tenant", "gpu", "--match", "site=plain"]
        loki.push(at(20), "Started a session.", app="login", host="gpu-3")
        assert "--loki-selector" in hearank("init", "--url", url, *options, *THEN, status=1).stderr
        loki.push(at(30), "NVRM: Xid (PCI:0000:1a:00): 95, Uncontained: FBHUB", transport="kernel", host="gpu-3")
        found, settings = init(hearank, url, "plain", *options)
    assert (settings.loki.selector, settings.loki.tenant) == ('{transport="kernel"}', "gpu")
    assert settings.prometheus.tenant is None
    assert [(one["host"], one["xids"]) for one in found["incidents"]] == [("gpu-3", [95]), ("gpu-1", [79])]


def test_a_log_shippers_name_is_not_taken_for_a_host_in_silence(url, hearank):
    with mock_loki() as loki:
        loki.push(at(30), "NVRM: Xid (PCI:0000:1a:00): 95, Uncontained", transport="kernel", instance="alloy-x7k2p")
        said = hearank("init", "--url", url, "--loki", loki.url, "--match", 'site="plain"', *THEN).stdout
    assert "Loki's errors are of alloy-x7k2p, and no such host has GPU metrics" in said


def test_credentials_are_used_and_only_their_place_is_written(url, hearank, tmp_path):
    (tmp_path / "token").write_text("hunter2")
    tenant = 'a"b\\c'

    def guarded(exchange):
        if (exchange.headers["Authorization"], exchange.headers["X-Scope-OrgID"]) == ("Bearer hunter2", tenant):
            return Exchange.forward(exchange)
        return exchange.reply(401, b"")

    with gateway(url, guarded) as proxy:
        assert "Check the credentials" in hearank("init", "--url", proxy.url, status=1).stderr
        options = ["--match", "site=plain", "--tenant", tenant, "--bearer-token-file", "token", *THEN]
        hearank("init", "--url", proxy.url, "--out", "etc/site.toml", *options)
    text = (tmp_path / "etc/site.toml").read_text()
    assert "hunter2" not in text
    assert tomllib.loads(text)["prometheus"] == {
        "url": proxy.url,
        "match": {"site": "plain"},
        "tenant": tenant,
        "bearer_token_file": str(tmp_path / "token"),
    }


def test_a_file_is_not_replaced_without_force(url, hearank, tmp_path):
    (tmp_path / "hearank.toml").write_text("# mine")
    assert "--force" in hearank("init", "--url", url, status=1).stderr
    assert (tmp_path / "hearank.toml").read_text() == "# mine"


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--url", "http://me:hunter2@127.0.0.1:1"], 1, "--url: the address must not hold a password"),
        (["--host-label", "a b"], 1, "--host-label: "),
        (["--host-label", "rack", *THEN], 1, "--host-label. The series have: "),
        (["--match", "site=none", *THEN], 1, "no GPU metrics"),
        (["--match", "site"], 2, "LABEL=VALUE"),
        (["--hosts", "none.csv"], 1, "none.csv"),
        (["--loki-tenant", "a"], 2, "--loki URL"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(url, hearank, tmp_path, options, status, message):
    said = hearank("init", "--url", url, *options, status=status).stderr
    assert message in said
    assert "hunter2" not in said
    assert not list(tmp_path.iterdir())
