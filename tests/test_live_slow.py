"""Cards turn slow under `schedule` and `serve`, with a live Prometheus, by the real clock and default settings.

Two cards throttle. Once both are found, one is mended under load, and the other's job ends.
`pytest -m long -s` prints how long each step took.
"""

import sys
import time
from contextlib import ExitStack

import pytest
import requests

from hearank.store import Store, journal
from tests.support.daemons import daemon, wait_for
from tests.support.scraped_fleet import GPUS, IDLE, THROTTLED, scraped_fleet
from tests.support.serving import serving

pytestmark = [pytest.mark.long, pytest.mark.real_clock]

HOSTS = [f"gpu{number:02}" for number in range(8)]
MENDED, IDLING = HOSTS[:2]
TO_FIND, TO_CLEAR, LOOK_EVERY = 15 * 60, 20 * 60, 10


@pytest.fixture
def site(tmp_path):
    """The hosts by name, and a function that asks a route."""
    store, log = Store.open(tmp_path / "store", create=True), tmp_path / "schedule.log"
    with ExitStack() as stack:
        url, hosts = stack.enter_context(scraped_fleet(tmp_path, HOSTS))
        port = stack.enter_context(serving(store.path, tmp_path, f'prometheus.url = "{url}"'))
        where = "--store", store.path, "--config", tmp_path / "serve.toml"
        schedule = stack.enter_context(daemon(log, sys.executable, "-m", "hearank", "schedule", *where))
        stack.callback(schedule.wait, 90)
        stack.callback(schedule.terminate)  # so that it ends its tasks
        wait_for(lambda: "run finished" in log.read_text() and journal.last_run(store, "refresh", only_ok=True), 600)
        wait_for(lambda: requests.get(f"http://127.0.0.1:{port}/readyz", timeout=120).ok, 120)
        yield hosts, lambda route: requests.get(f"http://127.0.0.1:{port}/v1/{route}", timeout=120)
        assert not [task for task, one in journal.task_statuses(store).items() if one.failing]


def told(get):
    """The hosts that are not up, those to inspect, and those of `slow`."""
    return (
        {host["host"]: host["status"] for host in get("top").json()["not_up"]},
        {action["host"] for action in get("actions").json()["actions"] if action["rule"] == "slow"},
        {spell["host"] for spell in get("slow").json()},
    )


def seconds_until(get, slow, allowed):
    began, wanted = time.monotonic(), (dict.fromkeys(slow, "slow"), slow, slow)
    while True:
        found, seconds = told(get), time.monotonic() - began
        assert seconds < allowed, found
        if found == wanted:
            return seconds
        time.sleep(LOOK_EVERY)


def test_a_card_is_slow_within_a_quarter_of_an_hour_and_clears_unless_it_only_idles(site):
    hosts, get = site
    seconds_until(get, set(), TO_CLEAR)
    assert get("slow").headers["X-Hearank-Unjudged"] == "false"

    hosts[MENDED].cards = hosts[IDLING].cards = {1: THROTTLED}
    print(f"Slow, with an inspection: {seconds_until(get, {MENDED, IDLING}, TO_FIND):.0f} s")
    for spell in get("slow").json():
        assert (spell["slot"], spell["cause"], spell["speed"]) == ("1", "thermal", pytest.approx(0.57, abs=0.1))

    hosts[MENDED].cards, hosts[IDLING].cards = {}, dict.fromkeys(range(GPUS), IDLE)
    print(f"Up again: {seconds_until(get, {IDLING}, TO_CLEAR):.0f} s")
    assert [spell["ended_by"] for spell in get(f"slow?from=2020-01-01&host={MENDED}").json()] == ["recovery"]
