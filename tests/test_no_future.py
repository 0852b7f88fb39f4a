"""Deleting or changing anything after T leaves the features, the model and the list at T unchanged."""

from dataclasses import replace
from datetime import timedelta
from tempfile import TemporaryDirectory

import polars as pl
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from hearank.domain.degradation import as_readings
from hearank.domain.observation import Coverage
from hearank.domain.records import as_events, as_service_intervals
from hearank.evaluation.walk_forward import walk_forward
from hearank.features.index import Index
from hearank.features.labels import add_labels
from hearank.features.spec import choose_spec
from hearank.features.table import GROUPS, STANDARD_GROUPS, add_features, feature_names
from hearank.history.diagnostics.caveats import record_caveats
from hearank.history.loading import load_history
from hearank.history.observation.gaps import unobserved_spans
from hearank.model.facts import host_facts
from hearank.settings import Settings
from hearank.store import Store
from hearank.store.corrections import add_correction
from hearank.store.evidence import add_import
from hearank.tasks.ranking import rank
from hearank.tasks.training import train
from tests.support import slowness
from tests.support.fleets import day, failure, fill, history_of, interval, simulated
from tests.support.sources import made_up_source, pull, sighting
from tests.support.sweeps import few_or_many

hosts = st.sampled_from("abcd")
# Coarse enough that things often happen at exactly T, and fine enough to fall inside one incident.
days = st.integers(0, 30) | st.integers(-12, 12).map(lambda step: 20 + step / 288)
lengths = st.none() | st.sampled_from([0.005, 0.02, 1, 3, 15])


@st.composite
def histories(draw):
    service_intervals = [
        interval(host, since, length and since + length, lot=lot, rack=lot)
        for host, since, length, lot in draw(
            st.lists(st.tuples(hosts, days, lengths, st.sampled_from("xy")), max_size=8, unique_by=lambda row: row[:2])
        )
    ]
    events = st.builds(
        lambda host, start, length, category: failure(host, start, length and start + length, category),
        hosts,
        days,
        lengths,
        st.sampled_from(["dbe", "fan"]),
    )
    service_intervals += [interval(host, -1, 25, lot="x", rack="x") for host in "ab"]
    history = history_of(service_intervals, draw(st.lists(events, max_size=20)), draw(st.lists(events, max_size=5)))
    slow = st.builds(slowness.reading, hosts, days.map(day), speed=st.sampled_from([0.2, 0.9]))
    readings = as_readings(pl.DataFrame(draw(st.lists(slow, min_size=1, max_size=4))))
    return replace(history, degradation=readings.lazy())


@few_or_many(30, 60)
def test_features_at_t_need_nothing_after_it(examples):
    @settings(max_examples=examples, phases=[Phase.generate])
    @given(histories())
    def check(history):
        known = history.until(day(20))
        spec = choose_spec(known, list(GROUPS))
        rows = [add_features(fleet, fleet.queries([day(20)]), spec) for fleet in map(Index.of, (history, known))]
        assert_frame_equal(*(some.select("host", *feature_names(some)) for some in rows), abs_tol=1e-6)

    check()


def with_another_future(fleet, other, at, keep):
    """The fleet's past, followed by nothing or by another fleet's future."""
    late_end, late_until = pl.col("end") > at, pl.col("in_service_until") > at
    later = pl.lit(at + timedelta(days=9) if keep else None, pl.Datetime("us", "UTC"))
    events = fleet.events.filter(pl.col("start") < at).with_columns(
        open=pl.when(late_end).then(not keep).otherwise("open"), end=pl.when(late_end).then(later).otherwise("end")
    )
    service_intervals = fleet.service_intervals.filter(pl.col("in_service_from") <= at).with_columns(
        in_service_until=pl.when(late_until).then(later).otherwise("in_service_until")
    )
    if keep:
        new_events = other.events.filter(pl.col("start") >= at).with_columns(category=pl.lit("unheard of"))
        new_service_intervals = other.service_intervals.filter(pl.col("in_service_from") > at).with_columns(
            pl.lit("new").alias("meta.lot")
        )
        events, service_intervals = (
            pl.concat([events, new_events]),
            pl.concat([service_intervals, new_service_intervals]),
        )
    return as_service_intervals(service_intervals), as_events(events)


@settings(max_examples=3, phases=[Phase.generate])  # shrinking would take minutes
@given(st.integers(0, 1000), st.integers(100, 130), st.sampled_from(["default", "lightgbm", "logistic"]))
def test_model_list_and_backtest_at_t_need_nothing_after_it(seed, cut, ranker):
    at, config = day(cut), Settings()
    fleet = simulated(hosts=80, days=160, seed=seed, daily_rate=0.015)
    other = simulated(hosts=100, days=160, seed=seed + 1, daily_rate=0.03, joining=0.5)
    results = []
    for service_intervals, events in (
        (fleet.service_intervals, fleet.events),
        *(with_another_future(fleet, other, at, keep) for keep in (0, 1)),
    ):
        with TemporaryDirectory() as folder:
            store = Store.open(folder, create=True)
            add_import(store, "test", service_intervals=service_intervals, events=events)
            model, risks = train(store, config, at, ranker), rank(store, config, at)
            scores = walk_forward(load_history(store, config), config.training, [at], [ranker], 1)
        assert model.ranker == ranker
        results.append((model.files, risks.hosts.to_dicts(), risks.impact, scores.select("host", "score").rows()))
    assert results[0] == results[1] == results[2]


hours = st.integers(0, 40 * 24).map(lambda hour: hour / 24) | st.integers(-3, 3).map(lambda hour: 20 + hour / 24)


@st.composite
def evidence(draw):
    """Two servers that lose hosts, see new GPUs and go unread; tickets, hardware changes and corrections."""
    runs = st.lists(st.tuples(hosts, hours, st.sampled_from([1 / 24, 0.5, 3, 30]), st.sampled_from("xy")), max_size=6)
    return {
        "sightings": {"east": [("a", 0, 15, "x"), *draw(runs)], "west": draw(runs)},
        "xids": draw(st.lists(st.tuples(hosts, days, st.sampled_from([48, 63, 79])), max_size=8)),
        "unread": draw(st.tuples(st.integers(1, 25), st.integers(0, 10))),
        "tickets": draw(st.lists(st.tuples(hosts, days, lengths), max_size=6, unique_by=lambda row: row[:2])),
        "covered": draw(st.none() | st.tuples(st.integers(0, 25), st.integers(1, 15))),
        "service_intervals": draw(st.lists(st.tuples(st.sampled_from("ab"), days), max_size=3, unique=True)),
        "corrections": draw(st.lists(st.tuples(st.sampled_from(["dismissal", "repair"]), hosts, days), max_size=4)),
    }


def keep_until(store, known, cut):
    """Store what had happened by a day, as it would have arrived."""
    (lost, for_days), at = known["unread"], day(cut)
    for name, runs in known["sightings"].items():
        sightings = [sighting(host, since, since + length, gpu) for host, since, length, gpu in runs]
        source = made_up_source(name, sightings, [(host, day(time), xid) for host, time, xid in known["xids"]])
        for since, until in ((0, min(lost, cut)), (lost + for_days, cut)) if name == "east" else [(0, cut)]:
            pull(store, [source], since, until)
    tickets = [
        failure(host, start, start + length if closed else None, open=not closed)
        for host, start, length in known["tickets"]
        if start < cut
        for closed in [length and start + length <= cut]
    ]
    fill(
        store,
        [interval(host, since, lot=str(since)) for host, since in known["service_intervals"] if since <= cut],
        tickets,
    )
    if known["covered"] and (since := known["covered"][0]) < cut:
        add_import(store, "none", covers=Coverage(day(since), min(day(sum(known["covered"])), at)))
    for kind, host, time in known["corrections"]:
        if time <= cut:
            add_correction(store, kind, host, day(time), day(time), "test")


@few_or_many(8, 20)
def test_monitoring_corrections_and_hardware_changes_after_t_leave_the_list_at_t_alone(examples):
    @settings(max_examples=examples, phases=[Phase.generate])
    @given(evidence())
    def check(known):
        config, results = Settings(prometheus={"retire_after": "6d"}), []
        for cut in (20, 45):
            with TemporaryDirectory() as folder:
                store = Store.open(folder, create=True)
                keep_until(store, known, cut)
                history = load_history(store, config, day(20))
            index, spec = Index.of(history), choose_spec(history, STANDARD_GROUPS)
            rows = add_features(index, add_labels(index, index.queries([day(12), day(20)]), 7), spec)
            parts = (
                history.service_intervals,
                history.failures,
                unobserved_spans(history),
                host_facts(index, config),
                rows,
            )
            results.append([list(record_caveats(history)), *(frame.sort(pl.all()).rows() for frame in parts)])
        for past, looking_back in zip(*results, strict=True):
            assert past == looking_back

    check()
