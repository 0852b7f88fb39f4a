"""How many simulated crashes are found, and how many of those reported are real. `pytest -s` prints the figures."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from hearank.domain import liveness
from hearank.domain.monitoring import CHANGES, Batch
from hearank.domain.records import TIME
from hearank.history.loading import load_history
from hearank.store import Store, monitoring
from hearank.tasks.ingest import ingest
from tests.support.liveness import NOON, SETTINGS, Watched
from tests.support.prometheus import XID, prometheus
from tests.support.restless import DAY, FLEETS, HOUR, MINUTE, simulate

pytestmark = pytest.mark.long

SEEDS = range(200, 203)  # the rule's constants were chosen on others
BEGAN = NOON.timestamp() - 28 * DAY


def facts_of(host, scrape):
    """What an ingest would store of a host, as `signal`, `time`, `since`, `value` and `detail`."""
    times, patience = host.times, max(190, 3 * scrape + 10)
    seen, answered = (np.flatnonzero(~np.isnan(values)) for values in (host.load, host.booted))
    boots = answered[1:][np.diff(host.booted[answered]) != 0]
    yield from ((liveness.BOOT, times[row], None, BEGAN + host.booted[row], None) for row in boots)
    lasts, nexts = seen, np.append(times[seen[1:]], np.inf)
    has_boot = np.diff(host.booted[boots].searchsorted(np.append(times[seen], np.inf))) > 0
    for gap in np.flatnonzero(has_boot | (np.minimum(nexts, times[-1]) - times[lasts] > patience)):
        last, heard = times[lasts[gap]], nexts[gap]
        waits_from = max([last, *(end for start, end in host.blind if start - patience < last < end)])
        if heard - waits_from <= patience and not has_boot[gap]:
            continue
        overdue = min(waits_from + patience, heard - 1)
        first, edge, due = times.searchsorted([last - 100, last, overdue], "right")
        went_on = not has_boot[gap] and not np.isnan(host.booted[edge + 1 : due]).all()
        detail = liveness.TOGETHER if waits_from > last else liveness.ANSWERS if went_on else liveness.GONE
        yield liveness.SILENT, overdue, last, np.nanmean(host.load[first:edge]), detail
        if heard < np.inf:
            yield liveness.HEARD, heard, None, None, None
    for row in np.flatnonzero(np.diff(host.cordoned)) + 1:
        yield liveness.CORDON if host.cordoned[row] else liveness.ENDS[liveness.CORDON], times[row], None, None, None


def stored(path, habits, hosts):
    site, facts, xids, crashes = Watched(path, habits.hosts, racks=False), [], [], {}
    for name, host in zip(site.hosts, hosts, strict=True):
        facts += [(name, *fact) for fact in facts_of(host, habits.scrape)]
        xids += [("xid", 79, name, "0", (BEGAN + time) * 1e6, "XID", 79, None, True, None, None) for time in host.xids]
        crashes[name] = host.crashes
    schema = {"host": str, "signal": str, "time": float, "since": float, "value": float, "detail": str}
    rows = pl.DataFrame(facts, schema, orient="row").with_columns(((pl.col("time", "since") + BEGAN) * 1e6).cast(TIME))
    faults = pl.DataFrame(xids, list(CHANGES), orient="row").cast(CHANGES)
    changes = pl.concat([liveness.as_changes(rows, "east"), faults])
    monitoring.add_batch(site.store, "east", Batch((NOON, NOON), changes=changes))
    return site.store, crashes


def tally(history, crashes):
    """A crash is found if it counts against its host. One whose host is not back by the end cannot be known yet."""
    reported = history.failures.filter(category="crash").select("host", pl.col("start", "end").dt.epoch("s") - BEGAN)
    counts, end = Counter(reported=reported.height), history.as_of.timestamp() - BEGAN
    for host, own in crashes.items():
        for start, back, busy in own:
            matches = [
                span for span in reported.iter_rows() if span[0] == host and start - HOUR < span[1] <= start < span[2]
            ]
            counts["real"] += bool(matches)
            if back < end - 5 * MINUTE:
                counts.update(
                    {"crashes": 1, "found": bool(matches), "busy": busy, "busy found": busy and bool(matches)}
                )
    return counts


def show(name, counts):
    shares = [("busy found", "busy"), ("found", "crashes"), ("real", "reported")]
    print(name, *(f"{part}: {counts[part]} of {counts[whole]}." for part, whole in shares))


@pytest.mark.parametrize("fleet", FLEETS)
def test_the_crashes_of_busy_hosts_are_found_and_little_else(tmp_path, fleet):
    counts = Counter()
    for seed in SEEDS:
        store, crashes = stored(tmp_path / str(seed), FLEETS[fleet], simulate(FLEETS[fleet], seed))
        counts += tally(load_history(store, SETTINGS, NOON), crashes)
    show(fleet, counts)
    assert counts["busy found"] >= 0.95 * counts["busy"] > 0
    assert counts["real"] >= 0.95 * counts["reported"]


def exported(name, host):
    """As lines of OpenMetrics."""
    gpu, lost = f'Hostname="{name}",gpu="0",UUID="GPU-{name}"', np.zeros(len(host.times))
    for time in host.xids:
        lost[(host.times > time) & ~(host.booted > time)] = 79
    series = {
        f"DCGM_FI_DEV_GPU_UTIL{{{gpu}}}": (100 * host.load).round(),
        f"{XID}{{{gpu}}}": lost + 0 * host.load,
        f'node_boot_time_seconds{{instance="{name}:9100"}}': BEGAN + host.booted,
        f'kube_node_spec_unschedulable{{node="{name}"}}': host.cordoned.astype(float),
    }
    is_scraped = np.all([(host.times < start) | (host.times >= end) for start, end in host.blind], axis=0)
    for labels, values in series.items():
        rows = is_scraped & ~np.isnan(values)
        samples = zip(values[rows].tolist(), (BEGAN + host.times[rows]).tolist(), strict=True)
        yield from (f"{labels} {value:.0f} {time:.0f}\n" for value, time in samples)


def test_a_real_prometheus_gives_the_same_crashes(tmp_path):
    """A small fleet, with all that befalls a large one in 4 weeks, and more crashes, in 4 days."""
    habits = replace(FLEETS["Kubernetes, training"], hosts=128, days=4, scrape=60, crashes=0.05, elastic=0.2)
    hosts = list(simulate(habits, SEEDS[0]))
    direct, crashes = stored(tmp_path / "direct", habits, hosts)
    with (tmp_path / "fleet.om").open("w") as file:
        for name, host in zip(crashes, hosts, strict=True):
            file.writelines(exported(name, host))
        file.write("# EOF\n")
    store = Store.open(tmp_path / "store", create=True)
    start, end = (datetime.fromtimestamp(BEGAN + days * DAY, UTC) for days in (0, habits.days))
    with prometheus(tmp_path, tmp_path / "fleet.om") as url:
        ingest(store, SETTINGS, url=url, start=start, end=end)
    real, expected = (load_history(one, SETTINGS, end) for one in (store, direct))
    show("Through Prometheus", counts := tally(real, crashes))
    assert counts == tally(expected, crashes)
    assert counts["real"] >= 0.95 * counts["reported"] > 0
    assert sorted(real.outages["host"]) == sorted(expected.outages["host"])
