"""Night after night of the real nightly run on a simulated fleet, read from a real Prometheus, with no operator."""

import json
import random
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from hearank.core.times import format_time
from hearank.history.loading import load_history
from hearank.settings import Settings
from hearank.simulation.fleet import Scenario, simulate
from hearank.store import evidence, lists, models, monitoring
from hearank.store.integrity import find_damage
from tests.support.clock import set_clock
from tests.support.gateway import gateway
from tests.support.prometheus import DAY, HOUR, START, TEMP, Series, at, prometheus

ZONE = "America/New_York"  # whose clocks go forward on the morning of night 6
STEP = 5  # minutes between scrapes
NEW_MODEL = "NVIDIA B200"


@dataclass(frozen=True)
class Story:
    """What happens, each on the day of that number. Night N is the early morning of day N."""

    nights: int
    hosts: int
    settings: str
    prometheus_down: tuple[int, ...]
    machine_down: tuple[int, ...]
    nothing_scraped: int  # for six hours
    swap: int
    new_model: int
    clock_set_back: int  # by two days, for one night


SHORT = Story(
    8, 8, 'training = {ranker = "prior", retrain_after = "3d"}\nretention.lists = "3d"', (2,), (3,), 4, 2, 5, 7
)
LONG = Story(90, 40, 'retention.lists = "30d"', (10, 11, 12, 70), (30, 31), 20, 40, 64, 80)


def write_series(story, hosts, path):
    """Returns the failures planted, as hosts and times."""
    series, chance, planted, end = Series(), random.Random(0), [], (story.nights + 1) * DAY
    swapped_at = story.swap * DAY + 14 * HOUR
    service_intervals = [(host, 0, end, {}) for host in hosts[1:]]
    service_intervals += [(hosts[0], 0, swapped_at, {}), (hosts[0], swapped_at + 20, end, {"UUID": "GPU-spare"})]
    service_intervals += [
        (f"new-{i}", story.new_model * DAY + 14 * HOUR, end, {"modelName": NEW_MODEL}) for i in range(4)
    ]
    for place, (host, first, last, labels) in enumerate(service_intervals):
        hour = 1 + place % 7  # hosts that failed at the same hour would be one outage
        codes, rate = {first: 0}, chance.choice([0.1, 0.5, 2]) * 8 / story.nights / 2
        for day in range(first // DAY + 1, min(last // DAY, story.nights)):
            if chance.random() < rate:
                codes |= {day * DAY + hour * HOUR: chance.choice([48, 79]), day * DAY + (hour + 1) * HOUR: 0}
                planted.append((host, at(day * DAY + hour * HOUR)))
        series.add(TEMP, host, [55, 60, 58], first, last, STEP, **labels)
        series.xids(host, codes, last, STEP, **labels)
    for samples in series.samples.values():
        for minute in range(story.nothing_scraped * DAY + 15 * HOUR, story.nothing_scraped * DAY + 21 * HOUR):
            samples.pop(minute, None)
    series.write(path)
    return planted


@pytest.fixture
def _local_zone(monkeypatch):
    with monkeypatch.context() as patched:
        patched.setenv("TZ", ZONE)
        time.tzset()
        yield
    time.tzset()


def cron_time(night):
    day = START + timedelta(days=night)
    return datetime(day.year, day.month, day.day, 4, 30, tzinfo=ZoneInfo(ZONE)).astimezone(UTC)


@pytest.mark.usefixtures("_local_zone")
@pytest.mark.parametrize("story", [SHORT, pytest.param(LONG, marks=pytest.mark.long)], ids=["8 nights", "90 nights"])
def test_night_after_night(story, store, hearank, tmp_path, monkeypatch):
    past = simulate(Scenario(story.hosts, days=180, daily_rate=0.02, joining=0, replaced=0, repair_hours=0.1), START)
    evidence.add_import(store, "simulation", events=past.events, service_intervals=past.service_intervals)
    planted = write_series(story, past.hosts, tmp_path / "series.txt")
    config, warnings, newest = tmp_path / "hearank.toml", {}, None

    with prometheus(tmp_path / "prometheus", tmp_path / "series.txt") as url, gateway(url) as front:
        config.write_text(f'{story.settings}\nprometheus = {{url = "{front.url}", retries = 0, keep_telemetry = "5d"}}')
        forward = front.respond
        for night in range(1, story.nights + 1):
            if night in story.machine_down:
                continue
            down, set_back = night in story.prometheus_down, night == story.clock_set_back
            front.respond = (lambda exchange: exchange.send_error(503)) if down else forward
            set_clock(monkeypatch, cron_time(night - 2 * set_back))
            warnings[night] = hearank("run", "--config", config, status=int(down)).stderr
            assert ("Ingest failed" in warnings[night]) == down
            assert "Traceback" not in warnings[night]

            newest = newest if set_back else cron_time(night)
            published = json.loads((store.path / "published/latest.json").read_text())
            assert published["as_of"] == format_time(newest)
            ranked = lists.read_list(store, newest).hosts
            assert ranked.height == story.hosts + 4 * (newest > cron_time(story.new_model))
            assert ranked["probability"].is_between(0, 1, closed="none").all()
            assert (ranked["unobserved_since"].count() > 0) == down
        hearank("doctor", "--config", config)

    history = load_history(store, Settings())
    found = history.failures.filter("opens_incident", source="prometheus")
    assert sorted(found.select("host", "start").rows()) == sorted(planted)
    assert len(planted) > story.hosts / 2
    assert [len(spans) for spans in monitoring.read_spans(store).values()] == [1]
    assert 5 * HOUR < monitoring.read_gaps(store, front.url)["minutes"].sum() < 7 * HOUR
    assert history.swaps["host"].to_list() == [past.hosts[0]]
    assert history.service_intervals["host"].is_unique().all()  # one new card of several begins no interval
    assert NEW_MODEL in warnings[story.new_model + 1]
    assert cron_time(story.new_model + 1) in [info.as_of for info in models.list_models(store)]

    # It has stopped growing, and left nothing behind.
    assert len(lists.list_times(store)) <= story.nights // 3 + 2
    assert len(models.list_models(store)) <= story.nights // 6 + 3
    assert len({path.name[:10] for path in store.path.glob("telemetry/*")}) <= 6
    assert (list(store.path.rglob("*.partial")), find_damage(store)) == ([], [])
    assert (store.path / "published/report.html").exists()
