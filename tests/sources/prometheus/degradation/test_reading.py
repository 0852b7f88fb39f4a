"""Simulated cards on a real server, through a poll and through an ingest."""

from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from hearank.queries.slow import list_slowdowns
from hearank.settings import Settings
from hearank.sources.prometheus.exporters import AMD, DCGM, NVIDIA_SMI
from hearank.store import Store
from hearank.store.degradation import read_readings
from hearank.store.monitoring import read_spans
from hearank.tasks.ingest import ingest
from hearank.tasks.polling import poll_sources
from tests.support.gateway import Exchange, gateway
from tests.support.loads import T4, Fleet, lines, sound_fleet, write
from tests.support.prometheus import START, at, prometheus, victoria_metrics

ONSET, MENDED, END = 33, 62, 100
WIDTH, REPLAYS = "DCGM_FI_DEV_PCIE_LINK_WIDTH", "DCGM_FI_DEV_PCIE_REPLAY_COUNTER"
MASK = "DCGM_FI_DEV_CLOCK_THROTTLE_REASONS"
HOST, SLOT, MINUTE = pl.col("host"), pl.col("slot"), pl.col("minute")

CARDS = {("fan", "5", "thermal"), ("brake", "0", "clock"), ("lone", "0", "thermal"), ("rests", "1", "thermal")}
CARDS |= {("aisle", slot, "thermal") for slot in "01"} | {("pair", slot, "clock") for slot in "26"}
CARDS |= {("underfed", "1", "thermal"), ("leak", "3", "thermal")}
OF_DCGM = {
    ("leak", "3", "thermal"),
    ("riser", "2", "pcie_width"),
    ("noisy", "1", "pcie_replays"),
    ("told", "3", "power"),
}


def faulty_fleet(every=1, onset=ONSET, mended=MENDED, end=END):
    fleet = sound_fleet(Fleet(end, every), 1)
    for n in range(3):
        fleet.add(f"single-busy-{n}", cards=1, model=T4)
    hosts = {name: fleet.add(name, cards=4) for name in ("brake", "blip", "rests", "riser", "noisy", "told")}
    fault = hosts["brake"].during(onset, mended)
    fleet.add("fan").rise[5, fault] = 130
    fleet.add("aisle", cards=2).rise[:, fault] = 150
    fleet.add("lone", cards=1, model=T4).rise[0, fault] = 150
    fleet.add("pair").ceiling[np.ix_([2, 6], fault)] = 0.7
    underfed, leak = fleet.add("underfed", 0.6, cards=4), fleet.add("leak", cards=4)
    underfed.busy, underfed.rise[1, fault] = 0.3, 170
    leak.rise[:], leak.draw[:] = 38, 1
    leak.rise[3, fault], leak.draw[3, fault] = 56, 1.16
    hosts["brake"].ceiling[0, fault] = 0.3
    hosts["told"].ceiling[2:, fault] = 0.75
    hosts["blip"].ceiling[1, hosts["blip"].during(37.5, 42.5)] = 0.2
    hosts["rests"].rise[1, hosts["rests"].during(onset)] = 130
    hosts["rests"].demand[1, hosts["rests"].during(mended)] = 0
    cards, faulty = fleet.readings(), MINUTE.is_between(onset, mended, "left")
    narrow = (pl.col("load") == 0) | (faulty & (HOST == "riser") & (SLOT == 2))
    replays = (MINUTE.clip(onset, mended) - onset) * (HOST == "noisy") * (SLOT == 1) * 500
    cards = cards.with_columns(
        pl.when(narrow).then(8).otherwise(16).alias(WIDTH),
        (replays + MINUTE // 30).alias(REPLAYS),
        (0x80 * (faulty & (HOST == "told") & (SLOT == 3)).cast(pl.Int64)).alias(MASK),
        more=pl.format(',pod="job-{}"', MINUTE // 21),
    )
    # Two replicas scrape one host. Another's cards are cut into slices, which have no utilisation.
    twice = cards.filter(host="fan").with_columns(more=pl.lit(',replica="b"'))
    sliced = cards.filter(host="brake").with_columns(host=pl.lit("mig"), uuid="GPU-mig" + SLOT.cast(pl.String))
    slices = (sliced.with_columns(more=pl.lit(f',GPU_I_ID="{n}"'), load=pl.lit(None, pl.Float64)) for n in (1, 2))
    return pl.concat([cards, twice, *slices])


def of_exporter(cards, exporter):
    if exporter is DCGM:
        return lines(cards)
    cards = cards.drop(WIDTH, REPLAYS, MASK).filter(HOST != "mig", ~pl.col("more").str.contains("replica"))
    used = pl.col("DCGM_FI_DEV_FB_USED")  # only its memory tells a card that leaks from one with a heavier job
    memory = {"gpu_umc_activity": used // 800, "nvidia_smi_memory_used_bytes": used * 2**20}
    return lines(cards.with_columns(**memory, more=pl.lit("")), exporter)


def settings_of(url, **more):
    return Settings(prometheus={"url": url, "telemetry": False, **more})


def ingested(folder, url, end=END, **more):
    store = Store.open(folder / "store", create=True)
    ingest(store, settings_of(url, **more), start=START, end=at(end))
    return read_readings(store)


def is_about_cards(exchange):
    return "quantile_over_time" in exchange.path or exchange.command == "POST"


def found(readings):
    return set(readings.drop_nulls("cause").select("host", "slot", "cause").rows())


def spans(readings):
    """When each part was first found, and when it was seen sound again."""
    sound = pl.col("cause").is_null()
    return readings.group_by("host", "slot").agg(found=pl.min("time"), sound=pl.col("time").filter(sound).max())


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    with prometheus(folder, write(folder / "series.om", lines(faulty_fleet()))) as address:
        yield address


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("ingested")


@pytest.fixture(scope="module")
def readings(url, folder):
    return ingested(folder, url)


@pytest.mark.usefixtures("readings")
def test_a_host_whose_cards_are_sliced_is_said_not_to_be_judged(url, folder):
    def unjudged(host):
        found = list_slowdowns(Store.open(folder / "store"), settings_of(url), START, at(END), host)
        return [one.message for one in found.diagnostics]

    said = ["Cards of mig gave no utilisation, as under MIG, so they were not judged."]
    assert [unjudged(host) for host in ("mig", None, "brake")] == [said, said, []]


def test_the_faults_are_found_and_nothing_else(readings):
    assert found(readings) == CARDS | OF_DCGM
    details = readings.drop_nulls("detail").group_by("host").agg(pl.col("detail").get(1))
    assert dict(details.rows()) == {"riser": "8 of 16 lanes", "noisy": "500 replays a minute"}


def test_a_fault_is_found_within_15_minutes_and_clears_unless_its_card_is_idle(readings):
    for host, _, first, sound in spans(readings).rows():
        assert at(ONSET + 5) < first < at(ONSET + 14)
        assert sound is None if host == "rests" else at(MENDED + 5) < sound < at(MENDED + 20)
    assert readings.filter(pl.col("cause").is_null()).height == len(CARDS | OF_DCGM) - 1


def test_a_card_is_measured_against_siblings_that_are_sound_or_else_the_fleet(readings):
    slow = readings.drop_nulls("cause").group_by("host").agg(pl.last("peers"), pl.median("speed"))
    peers, speeds = (dict(slow.select("host", name).rows()) for name in ("peers", "speed"))
    assert [peers[host] for host in ("fan", "aisle", "lone")] == ["siblings", "fleet", "fleet"]
    assert speeds["brake"] == pytest.approx(0.3 / (0.85 / 1.05) ** 0.4, abs=0.02)


def test_polls_read_what_an_ingest_does_and_no_step_is_asked_for_twice(url, readings, store):
    asked = []

    def note(exchange):
        asked.append(is_about_cards(exchange))
        exchange.forward()

    with gateway(url, note) as proxy:
        settings = settings_of(proxy.url)
        ingest(store, settings, start=START, end=at(37))
        for minute in (46, 47, 96):
            asked.clear()
            assert poll_sources(store, settings, None, at(minute))[1] == []
            assert any(asked) == (minute != 47)
        assert read_readings(store).equals(readings)
        asked.clear()
        ingest(store, settings, start=at(60), end=at(END))
    assert not any(asked)


@pytest.mark.long
def test_a_poll_that_is_refused_its_look_goes_on_and_the_ingest_makes_up_for_it(url, readings, store):
    def refuse(exchange):
        return exchange.reply(422, b"{}") if is_about_cards(exchange) else exchange.forward()

    with gateway(url) as proxy:
        ingest(store, settings_of(proxy.url), start=START, end=at(37))
        proxy.respond = refuse
        warnings, errors = poll_sources(store, settings_of(proxy.url), None, at(51))
        assert ([one.code for one in warnings], errors) == (["slow.not-polled"], [])
        proxy.respond = Exchange.forward
        ingest(store, settings_of(proxy.url), end=at(60))
    assert read_readings(store).equals(readings.filter(pl.col("time") < at(60)))


def test_an_ingest_that_is_refused_its_look_keeps_the_rest_and_says_so(url, store, caplog):
    def refuse(exchange):
        return exchange.reply(422, b"{}") if is_about_cards(exchange) else exchange.forward()

    with gateway(url, refuse) as proxy:
        ingest(store, settings_of(proxy.url), start=START, end=at(60))
    assert "[slow.unjudged]" in caplog.text
    assert read_readings(store).is_empty()
    assert read_spans(store) == {proxy.url: [(START, at(60))]}


@pytest.mark.long
@pytest.mark.parametrize("exporter", [AMD, NVIDIA_SMI], ids=lambda one: one.slot)
def test_other_exporters_cards_are_found_too(exporter, tmp_path):
    with prometheus(tmp_path, write(tmp_path / "series.om", of_exporter(faulty_fleet(), exporter))) as url:
        assert found(ingested(tmp_path, url)) == CARDS


@pytest.mark.long
@pytest.mark.parametrize("exporter", [DCGM, AMD, NVIDIA_SMI], ids=lambda one: one.slot)
def test_victoria_metrics_finds_the_same(exporter, tmp_path):
    text = of_exporter(faulty_fleet(), exporter)["line"]
    with victoria_metrics(tmp_path, SimpleNamespace(lines=lambda _: text + "000\n")) as url:
        assert found(ingested(tmp_path, url)) == (CARDS | OF_DCGM if exporter is DCGM else CARDS)


@pytest.mark.long
@pytest.mark.parametrize(("every", "window"), [(0.25, "1h"), (5, "1h"), (10, "1h"), (10, "24h")])
def test_any_scrape_interval_and_window_will_do(every, window, tmp_path):
    cards = faulty_fleet(every, mended=130, end=200).filter((HOST != "blip") | (every < 1))
    with prometheus(tmp_path, write(tmp_path / "series.om", lines(cards))) as url:
        readings = ingested(tmp_path, url, 200, window=window)
    assert found(readings) == CARDS | OF_DCGM
    assert spans(readings).filter(pl.col("sound").is_null())["host"].to_list() == ["rests"]


@pytest.mark.long
@pytest.mark.parametrize("rise", [130, 64], ids=["a failed fan", "a lag of 3%"])
def test_a_refresh_finds_a_fault_within_15_minutes_whenever_it_begins(rise, tmp_path, store):
    fleet = Fleet(60, every=0.5)
    for onset in range(20, 30):
        host = fleet.add(str(onset))
        host.draw[:], host.rise[3, host.during(onset)] = 1, rise
    first = {}
    with prometheus(tmp_path, write(tmp_path / "series.om", lines(fleet.readings()))) as url:
        ingest(store, settings_of(url), start=START, end=at(15))
        for minute in range(16, 46):
            poll_sources(store, settings_of(url), None, at(minute) + timedelta(seconds=1))
            first = dict.fromkeys(map(int, read_readings(store)["host"]), minute) | first
    waits = [first[onset] - onset for onset in range(20, 30)]
    print(f"found after {min(waits)} to {max(waits)} minutes")
    assert max(waits) <= 15


@pytest.mark.long
@pytest.mark.parametrize("others", [0.2, 1.2], ids=["all wait for them", "at their cap"])
def test_a_large_fleet_hides_no_card_that_draws_as_much_as_siblings_that_wait(others, tmp_path):
    fleet = Fleet(20)
    for n in range(600):
        fleet.add(f"sound-{n}", others, cards=1)
    for slot in (0, 2):
        braked = fleet.add(f"braked-{slot}", 0.2, cards=4)
        braked.demand[slot], braked.ceiling[slot] = 1.8, 0.25
    lagging = fleet.add("lagging")
    lagging.draw[:], lagging.rise[3] = 1, 64
    with prometheus(tmp_path, write(tmp_path / "series.om", lines(fleet.readings()))) as url:
        cards = {(host, slot) for host, slot, _ in found(ingested(tmp_path, url, 21))}
    assert cards == {("braked-0", "0"), ("braked-2", "2"), ("lagging", "3")}


@pytest.mark.long
def test_a_card_that_was_replaced_is_no_longer_asked_after(tmp_path):
    fleet = Fleet(1600, every=10)
    host = fleet.add("swapped", cards=4)
    host.rise[1, host.during(0, 60)] = 130
    uuid = pl.when(SLOT == 1, MINUTE >= 60).then(pl.lit("GPU-new")).otherwise("uuid")
    with prometheus(tmp_path, write(tmp_path / "series.om", lines(fleet.readings().with_columns(uuid=uuid)))) as url:
        readings = ingested(tmp_path, url, 1600, window="12h")
    assert readings.select("gpu", "cause").rows()[-2:] == [("GPU-swapped-1", "thermal"), ("GPU-swapped-1", None)]
