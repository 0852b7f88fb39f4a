"""`python -m benchmarks.open_page HOSTS CHANGES`: the server's memory while Chromium follows one list after another."""

import logging
import statistics
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import psutil

from hearank.core import DAY, now
from hearank.domain.risk_list import RiskList
from hearank.settings import Settings
from hearank.simulation.fleet import Scenario, simulate
from hearank.store import Store, evidence
from hearank.store.manifest import admit
from hearank.tasks.ranking import rank
from hearank.tasks.training import train
from tests.support.browser import chromium, wait_until_drawn
from tests.support.serving import serving

_SETTLED, _KEPT_LISTS = 10, 12


def main(hosts: int, changes: int) -> None:
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as name, chromium() as browser:
        store = Store.open(Path(name, "store"), create=True)
        risks, seconds, resting, peak = _fill(store, hosts), [], [], 0.0
        with serving(store.path, Path(name), 'serve.reload_every = "0.1s"') as port:
            (server,) = (child for child in psutil.Process().children() if "serve" in child.cmdline())
            page = browser.new_page()
            page.goto(f"http://127.0.0.1:{port}/", timeout=0)
            wait_until_drawn(page)
            for change in range(1, changes + 1):
                began, model = time.perf_counter(), f"change-{change}"
                admit(store, replace(risks, as_of=risks.as_of + timedelta(seconds=change), model=model), daily=False)
                while f"model {model} " not in page.locator("footer").inner_text():
                    # As when the reader comes back to the tab, so that the page does not rest between looks.
                    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
                    peak = max(peak, _mib(server))
                    time.sleep(0.2)
                seconds.append(time.perf_counter() - began)
                resting.append(_mib(server))
            size = len(page.request.get(page.url, timeout=0).body())
    settled = min(_SETTLED, changes)
    before, after = resting[settled - 1], resting[-1]
    print(f"{hosts:,} simulated hosts, {changes:,} list changes. The server and its children:")
    print(f"{before:,.0f} MiB after {settled}, and {after:,.0f} MiB at the end ({after / before - 1:+.1%}).")
    print(
        f"{peak:,.0f} MiB at most, while building. A page of {size / 1e6:.1f} MB in {statistics.median(seconds):.1f} s."
    )


def _fill(store: Store, hosts: int) -> RiskList:
    settings, today = Settings(training={"ranker": "prior"}), now().replace(hour=0, minute=0, second=0)
    fleet = simulate(Scenario(hosts=hosts), today)
    evidence.add_import(
        store, "simulation", service_intervals=fleet.service_intervals, events=fleet.events, simulated=True
    )
    train(store, settings, today - 7 * _KEPT_LISTS * DAY, None)
    return [rank(store, settings, today - 7 * weeks * DAY) for weeks in range(_KEPT_LISTS, -1, -1)][-1]


def _mib(server: psutil.Process) -> float:
    total = 0
    for process in (server, *server.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total / 2**20


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
