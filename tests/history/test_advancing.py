"""A saved state that has been advanced must be what rebuilding it gives, whatever has happened since it was saved."""

from dataclasses import fields

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from hearank.core import DAY, HOUR
from hearank.domain.faults import DUE_BACK, NOT_BACK
from hearank.history import loading
from hearank.history.deriving import derive_history
from hearank.history.loading import load_history
from hearank.history.state import FleetState
from hearank.model.survey import take_survey
from hearank.queries import suspects
from hearank.store import site_scores
from hearank.store.state import path_of
from hearank.tasks.refresh import Refresher
from hearank.tasks.scoring import build_list
from hearank.tasks.surveying import Surveyor
from tests.support.happenings import HOSTS, MINUTE, SETTINGS, Site
from tests.support.liveness import booted, poll

UNORDERED = (
    "warnings",
    "readings",
    "dismissed",
    "drains",
    "cards",
    "observed",
    "absences",
    "missing_gpus",
    "unschedulable",
    "degradation",
)


def assert_same_history(ours, theirs):
    for name in {field.name for field in fields(ours)} - {"unsettled"}:
        one, other = getattr(ours, name), getattr(theirs, name)
        if isinstance(one, pl.DataFrame | pl.LazyFrame):
            assert_frame_equal(one, other, check_row_order=name not in UNORDERED, check_exact=True)
        else:
            assert one.equals(other) if isinstance(one, pl.Series) else one == other, name
    assert theirs.unsettled.join(ours.unsettled, on=theirs.unsettled.columns, how="anti").is_empty()


@pytest.fixture
def costly(monkeypatch):
    """The name of each costly step that is taken."""
    taken = []
    for module, name in ((loading, "derive_history"), (suspects, "take_survey")):
        step = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *args, step=step: taken.append(step.__name__) or step(*args))
    return taken


def listed(surveyor, as_of):
    return build_list(surveyor, surveyor.state_at(as_of))


def check_against_a_rebuild(site, surveyor):
    advanced, risks = load_history(site.store, SETTINGS, site.now), listed(surveyor, site.now)
    rebuilt, _ = derive_history(site.store, SETTINGS, site.now)
    assert_same_history(advanced, rebuilt)
    assert_frame_equal(surveyor.state_at(site.now).recent.last_monitored, rebuilt.last_monitored)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(suspects, "take_survey", take_survey)
        assert risks.says_the_same_as(build_list(Surveyor(site.store, SETTINGS), FleetState.of(rebuilt)))


@pytest.mark.parametrize(
    ("seed", "length"), [(0, 18), *(pytest.param(seed, 32, marks=pytest.mark.long) for seed in range(8))]
)
def test_advancing_the_state_gives_what_rebuilding_it_gives(tmp_path, seed, length, costly):
    site = Site(tmp_path, seed)
    surveyor = Surveyor(site.store, SETTINGS)
    polls = [site.xids, site.late_xids, site.xid_by_a_fast_clock, site.undated_xid, site.xid_under_another_name]
    polls += [site.flap, site.log_lines, site.kill_job, site.wait, *[site.half_an_outage, site.drain_or_resume] * 2]
    polls += [site.silence_or_return, site.wave, site.cordon_or_release, site.lose_or_regain_gpu] * 2
    polls += [site.late_reading, *[site.slow_down_or_recover] * 3]
    others = [
        site.repair,
        site.move_cards,
        site.import_ticket,
        site.undo_import,
        site.dismiss,
        site.undo_correction,
        site.forget_log,
    ]
    steps = site.random.sample([*polls, *polls[:2], *polls[-7:-4], *others, site.move_cards, site.restore], length)
    advanced = 0
    for happen in [site.xids, *steps]:
        site.now += MINUTE
        happen()
        costly.clear()
        check_against_a_rebuild(site, surveyor)
        advanced += "derive_history" not in costly
    assert advanced >= 5


def test_hosts_that_leave_a_log_and_return_are_advanced_as_they_are_rebuilt(tmp_path):
    site, seen = Site(tmp_path), set()
    surveyor = Surveyor(site.store, SETTINGS)
    for away, is_poll in ((None, False), (HOSTS[0], False), (HOSTS[0], True), (None, True)):
        site.now += MINUTE if is_poll else 2 * DAY
        site.log_chatter(away, is_poll=is_poll)
        check_against_a_rebuild(site, surveyor)
        seen.add(tuple(surveyor.state_at(site.now).recent.lulls["until"].is_null()))
    assert seen == {(), (True,), (False,)}


@pytest.mark.parametrize(
    "news",
    [
        "xids",
        "undated_xid",
        "xid_by_a_fast_clock",
        "drain_or_resume",
        "silence_or_return",
        "reboot_while_idle",
        "lose_or_regain_gpu",
        "cordon_or_release",
        "slow_down_or_recover",
    ],
)
def test_everyday_news_needs_no_rebuild_and_no_survey_even_in_another_process(tmp_path, costly, news):
    site = Site(tmp_path)
    Surveyor(site.store, SETTINGS).survey_ahead(site.now)
    costly.clear()
    for _ in range(2):
        site.now += 2 * MINUTE
        getattr(site, news)()
        check_against_a_rebuild(site, Surveyor(site.store, SETTINGS))
    assert costly == []


def test_with_no_ingest_the_hours_survey_is_taken_between_refreshes(tmp_path, costly):
    site = Site(tmp_path)
    refresher, hour = Refresher(site.store, SETTINGS), site.now + 3 * HOUR
    refresher.prepare(hour - 5 * MINUTE)
    assert costly.count("take_survey") == 0
    refresher.prepare(hour - MINUTE / 2)
    assert costly.count("take_survey") == 1
    costly.clear()
    site.now = hour + MINUTE / 2
    check_against_a_rebuild(site, Surveyor(site.store, SETTINGS))
    assert costly == []


def test_a_gpu_falls_overdue_after_a_reboot_with_no_news(tmp_path, costly):
    site = Site(tmp_path)
    for happen in (site.lose_or_regain_gpu, lambda: poll(site.store, booted(HOSTS[3], site.now, site.now))):
        happen()
        site.now += 2 * MINUTE
    Surveyor(site.store, SETTINGS).survey_ahead(site.now)
    costly.clear()
    site.now += DUE_BACK
    check_against_a_rebuild(site, Surveyor(site.store, SETTINGS))
    assert NOT_BACK in load_history(site.store, SETTINGS, site.now).failures["signal"]
    assert "derive_history" not in costly


def test_a_log_that_names_a_card_where_it_is_needs_no_rebuild_and_one_that_moves_it_does(tmp_path, costly):
    site = Site(tmp_path)
    Surveyor(site.store, SETTINGS).survey_ahead(site.now)
    costly.clear()
    site.now += HOUR
    site.log([site.identity(HOSTS[0], site.now - MINUTE)])
    assert_same_history(load_history(site.store, SETTINGS, site.now), derive_history(site.store, SETTINGS, site.now)[0])
    assert costly == []
    site.log([site.identity(HOSTS[0], site.now - MINUTE / 2) | {"host": HOSTS[2]}])
    cards = load_history(site.store, SETTINGS, site.now).cards.filter(pl.col("until").is_null())
    assert cards.filter(gpu=site.cards[HOSTS[0]][0])["host"].item() == HOSTS[2]
    assert costly == ["derive_history"]


@pytest.mark.parametrize(("name", "step"), [("fleet", "derive_history"), ("survey", "take_survey")])
def test_a_missing_or_damaged_state_changes_no_list_and_is_saved_anew(tmp_path, costly, name, step):
    site = Site(tmp_path)
    site.now += 10 * MINUTE
    Surveyor(site.store, SETTINGS).survey_ahead(site.now)
    site.now += MINUTE
    site.xids()
    right, path = listed(Surveyor(site.store, SETTINGS), site.now), path_of(site.store, name)
    middle = path.stat().st_size // 2
    for damage in (
        None,
        lambda sound: b"",
        lambda sound: sound[:middle],
        lambda sound: sound[:900] + bytes(middle) + sound[900 + middle :],
    ):
        path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
        costly.clear()
        assert listed(Surveyor(site.store, SETTINGS), site.now).says_the_same_as(right)
        assert step in costly
        costly.clear()
        listed(Surveyor(site.store, SETTINGS), site.now)
        assert costly == []


def test_another_policy_applies_at_once(tmp_path):
    site, policy = Site(tmp_path), tmp_path / "policy.toml"
    settings = SETTINGS.with_values(incidents={"policy": policy})
    policy.write_text("")
    assert 79 in Surveyor(site.store, settings).state_at(site.now).recent.failures["xid"]
    policy.write_text('[xids]\n79 = "ignored"')
    assert 79 not in load_history(site.store, settings, site.now).failures["xid"]


def test_a_refresh_holds_no_old_warning_sign_and_a_question_sees_them_all(tmp_path):
    site = Site(tmp_path)
    Surveyor(site.store, SETTINGS).survey_ahead(site.now)
    state = Surveyor(site.store, SETTINGS).state_at(site.now)
    assert state.recent.warnings.filter(pl.col("start") < site.now - 8 * DAY).is_empty()
    assert state.history.warnings.filter(pl.col("start") < site.now - 8 * DAY).height > 3


def test_a_state_that_lacks_damaged_evidence_is_not_saved(tmp_path):
    site = Site(tmp_path)
    site_scores.add_site_scores(site.store, pl.DataFrame({"host": HOSTS[0], "time": site.now - DAY, "score": 1.0}))
    (path,) = (site.store.path / "health").iterdir()
    sound = path.read_bytes()
    path.write_bytes(b"damaged")
    assert Surveyor(site.store, SETTINGS).state_at(site.now).recent.site_scores.is_empty()
    path.write_bytes(sound)
    assert Surveyor(site.store, SETTINGS).state_at(site.now + MINUTE).recent.site_scores.height == 1


def test_hosts_of_one_driver_that_fail_together_are_an_outage_of_the_driver_of_that_time(tmp_path, costly):
    site = Site(tmp_path)
    surveyor, canaries = Surveyor(site.store, SETTINGS), HOSTS[::5]
    site.roll_out(canaries)
    listed(surveyor, site.now)
    costly.clear()
    site.now += 2 * MINUTE
    site.xid(HOSTS[1], site.now - MINUTE)
    check_against_a_rebuild(site, surveyor)
    assert "derive_history" not in costly
    for host in canaries[1:]:
        site.xid(host, site.now - MINUTE)
    check_against_a_rebuild(site, surveyor)
    outages = load_history(site.store, SETTINGS, site.now).outages["outage"].unique()
    assert outages.item().startswith("driver ")
    site.now += 30 * DAY
    site.roll_out(HOSTS)
    assert load_history(site.store, SETTINGS, site.now).outages["outage"].unique().equals(outages)
