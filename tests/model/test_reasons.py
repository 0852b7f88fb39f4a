"""The words for why a host ranks where it does."""

import itertools
import re

import polars as pl
import pytest

from hearank.domain.records import METADATA_PREFIX
from hearank.model.reasons import say_effect, short_reasons, worded
from tests.support.fleets import day

CLEAN = {
    **dict.fromkeys(("incidents", "incidents_30d"), pl.lit(0)),
    **dict.fromkeys(("gaps_30d", "killed_30d", "brought", "counted", "counted_30d"), pl.lit(None, pl.Int64)),
    **dict.fromkeys(("last_failure", "last_counted", "in_service_from"), pl.when(False).then(day(0))),
    **dict.fromkeys(("last_category", "last_counted_category"), pl.lit(None, pl.String)),
}


def clean_host(cause, factor, ratio=None, **facts):
    """The arguments of `worded`, for a host to which nothing has happened."""
    attribution = pl.select(host=pl.lit("h0"), cause=pl.lit(cause), factor=factor, ratio=pl.lit(ratio, pl.Float64))
    known = {f"{METADATA_PREFIX}lot": pl.lit("lot-07"), **CLEAN, **facts}
    return attribution, pl.select(host=pl.lit("h0"), **known), day(100)


def test_no_reason_cites_a_count_of_zero():
    causes = "incidents", "signs", "slow", "neighbours", "age", "health", "telemetry", "field.lot"
    for cause, factor, gaps in itertools.product(causes, (0.6, 1.6), (0, 1)):
        host = clean_host(cause, factor, gaps_30d=gaps)
        assert not re.search(r"\b0 ", worded(*host)["reason"].item())
        assert not any(re.search(r"\b(0|no|without) ", reason) for reason in short_reasons(*host)["reason"])


def test_a_clean_record_lowers_a_host_and_is_never_given_for_raising_one():
    assert worded(*clean_host("incidents", 0.62))["reason"].item() == "it has run without an incident"
    assert "a quirk of the model" in worded(*clean_host("incidents", 1.6))["reason"].item()
    assert short_reasons(*clean_host("incidents", 1.6)).is_empty()


@pytest.mark.parametrize(
    ("factor", "ratio", "reason"),
    [
        (1.3, 1.4, "lot-07 fails at 1.4x the usual rate"),
        (0.8, 0.35, "lot-07 fails at 0.35x the usual rate"),
        (1.3, 0.35, "what the model learned of lot-07"),
        (1.3, 1.02, "what the model learned of lot-07"),
        (1.3, None, "what the model learned of lot-07"),
    ],
)
def test_a_cohorts_rate_is_cited_only_where_it_explains(factor, ratio, reason):
    assert worded(*clean_host("field.lot", factor, ratio))["reason"].item() == reason


@pytest.mark.parametrize(
    ("factor", "change"),
    [
        (0.62, "38% lower"),
        (0.001, "99% lower"),
        (1.29, "29% higher"),
        (2.5, "2.5 times as high"),
        (43.07, "43 times as high"),
    ],
)
def test_a_factor_reads_as_a_sentence(factor, change):
    assert say_effect(factor, "some cause") == f"Its odds of failing are {change}: some cause."
