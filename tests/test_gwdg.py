"""Real dcgm-exporter series around real GPU losses, with the operators' tickets, through a real Prometheus.

The data is GWDG's: Bidollahkhani, Nordsiek and Kunkel, doi:10.5281/zenodo.19052367, CC BY 4.0.
"""

import json
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from hearank.domain.faults import NOT_BACK
from hearank.history.loading import load_history
from hearank.history.status.hosts import host_statuses
from hearank.queries.incidents import list_incidents
from hearank.settings import Settings
from hearank.tasks.ingest import ingest
from tests.support.needs import shared_file
from tests.support.prometheus import prometheus

# The publishers renamed two of the exporter's labels.
LABELS = {"Hostname": "node", "UUID": "uuid"} | {name: name for name in ("gpu", "job", "instance", "driverVersion")}


def write_series(path, metrics):
    samples = pl.read_parquet(shared_file("data/gwdg/telemetry.parquet")).filter(pl.col("metric").str.contains(metrics))
    pairs = [pl.format(f'{name}="{{}}"', column) for name, column in LABELS.items()]
    series = pl.concat_str("metric", pl.lit("{"), pl.concat_str(pairs, separator=",", ignore_nulls=True), pl.lit("}"))
    rows = samples.select(series=series, value="value", time=pl.col("time").dt.epoch("s")).sort("series", "time")
    path.write_text(rows.write_csv(include_header=False, separator=" ", quote_style="never") + "# EOF\n")
    return path


@pytest.mark.parametrize("metrics", ["XID", pytest.param("DCGM|boot", marks=pytest.mark.long)])
def test_each_episode_is_found_once_with_or_without_the_tickets(store, hearank, tmp_path, metrics):
    episodes = pl.read_csv(shared_file("data/gwdg/xid_episodes.csv"), try_parse_dates=True).filter(xid=79)
    expected = sorted((host, start, "gpu_lost") for host, start in episodes.select("host", "first_seen").rows())
    settings = Settings(prometheus={"telemetry": metrics != "XID"})
    with prometheus(tmp_path, write_series(tmp_path / "series.om", metrics)) as url:
        ingest(store, settings, url=url, start=datetime(2025, 2, 1, tzinfo=UTC), end=datetime(2026, 2, 1, tzinfo=UTC))
    assert len(expected) == 14
    if metrics != "XID":  # boot times show one more: a busy host that rebooted
        expected = sorted([*expected, ("node_039ab2df8a6a", datetime(2025, 6, 6, 6, 20, tzinfo=UTC), "crash")])
    assert sorted(list_incidents(store, settings).incidents.select("host", "start", "category").rows()) == expected
    check_cards(hearank, store, episodes)
    if metrics != "XID":
        check_ends(store, settings, episodes)

    for table in ("failures", "hosts"):
        hearank("import", table, shared_file(f"data/gwdg/{table}.csv"))
        incidents = list_incidents(store, settings).incidents
        seen = incidents.filter(pl.col("sources").list.contains("prometheus"))
        assert sorted(seen.select("host", "start", "category").rows()) == expected
        # The series' hosts have 12 tickets. Each is about an episode, and none is an incident of its own.
        assert seen["sources"].list.contains("table").sum() == 12
        ticketed = episodes.drop_nulls("ticket_date").select("host", start="first_seen").join(seen, ["host", "start"])
        assert ticketed["sources"].to_list() == [["prometheus", "table"]] * 11
        assert incidents.join(episodes, on="host", how="semi").height == len(expected)
        assert incidents["outage"].count() == 0
    check_cards(hearank, store, episodes)


@pytest.mark.long
def test_without_the_xids_frozen_readings_show_each_loss_of_over_an_hour_and_no_other(store, tmp_path):
    episodes = pl.read_csv(shared_file("data/gwdg/xid_episodes.csv"), try_parse_dates=True).filter(xid=79)
    settings = Settings(prometheus={"telemetry": False})
    with prometheus(tmp_path, write_series(tmp_path / "series.om", "GPU_TEMP|GPU_UTIL|POWER_USAGE|ENERGY")) as url:
        ingest(store, settings, url=url, start=datetime(2025, 2, 1, tzinfo=UTC), end=datetime(2026, 2, 1, tzinfo=UTC))
    incidents, hour = list_incidents(store, settings).incidents, timedelta(hours=1)
    found = incidents.join(episodes, on="host").filter(
        (pl.col("start") - pl.col("first_seen")).is_between(0 * hour, hour)
    )
    assert found.height == incidents.height
    assert set(found["first_seen"]) >= set(
        episodes.filter(pl.col("last_seen") - pl.col("first_seen") > hour)["first_seen"]
    )


def check_ends(store, settings, episodes):
    """Each loss ends at the boot that its host's next sample shows, unless that host had long been up by then."""
    series = pl.read_parquet(shared_file("data/gwdg/telemetry.parquet")).sort("time")
    power, boots = (series.filter(metric=name) for name in ("DCGM_FI_DEV_POWER_USAGE", "node_boot_time_seconds"))
    ends = {row["start"]: row["end"] for row in list_incidents(store, settings).incidents.to_dicts()}
    history, time, frozen_hours, rebooted = load_history(store, settings), pl.col("time"), 0, 0
    outlasted = []
    for host, start, gpus in episodes.select("host", "first_seen", "gpus").rows():
        readings = power.filter(time > start, node=host, gpu=gpus[0])
        frozen_until = readings.filter(pl.col("value").rle_id() == 0)["time"].max()
        heard, booted = boots.filter(time > frozen_until, node=host).select("time", "value").row(0)
        booted = datetime.fromtimestamp(booted, UTC)
        is_fresh = frozen_until < booted and heard - booted < timedelta(minutes=20)
        end = booted if is_fresh else frozen_until
        assert set(history.failures.filter(host=host, start=start, signal="xid")["end"]) == {end}, (host, start)
        if ends[start] != end:
            outlasted.append((host, gpus, booted, ends[start]))
        assert host in host_statuses(history.until(frozen_until)).filter(status="down")["host"]
        frozen_hours, rebooted = frozen_hours + (frozen_until - start) / timedelta(hours=1), rebooted + is_fresh
    assert (round(frozen_hours), rebooted) == (587, 12)

    # One card never read again after the reboot, though its siblings did. Only its incident goes on.
    ((host, gpu, booted, end),) = outlasted
    assert set(power.filter(time > booted, node=host)["gpu"]) == {"0", "1", "2", "3"} - {gpu}
    assert end is None
    assert history.failures.filter(signal=NOT_BACK).select("host", "open").rows() == [(host, True)]


def check_cards(hearank, store, episodes):
    series = pl.read_parquet(shared_file("data/gwdg/telemetry.parquet"), columns=["node", "gpu", "uuid", "time"])
    named = (
        episodes.select("host", gpu=pl.col("gpus").str.split(" "), time="first_seen")
        .explode("gpu", empty_as_null=False)
        .join(
            series.select(pl.col("gpu").cast(pl.String), pl.col("time").dt.cast_time_unit("us"), "uuid", host="node"),
            on=["host", "gpu", "time"],
        )
        .group_by("host", start="time")
        .agg(gpus=pl.col("uuid").unique().sort())
    )
    incidents = list_incidents(store, Settings()).incidents.join(named, on=["host", "start"], how="semi")
    assert sorted(incidents.select(named.columns).rows()) == sorted(named.rows())
    assert named.height == 14
    ((alone,),) = named.filter(pl.col("gpus").list.len() == 1)["gpus"].unique().to_list()

    for day in ("2026-01-20", "2026-02-01"):
        cards, actions = (
            json.loads(hearank(command, "--as-of", day, "--format", "json").stdout) for command in ("gpus", "actions")
        )
        assert [(card["gpu"], card["incidents"]) for card in cards if card["incidents"]] == [(alone, 4)]
        assert cards[0]["gpu"] == alone
        assert [action["gpu"] for action in actions if action["action"] in ("replace", "return")] == [alone]
        assert "all-cards-at-once" in {action["rule"] for action in actions}
