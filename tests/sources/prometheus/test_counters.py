"""The lines that are printed for dcgm-exporter's counters file must stop no release of it."""

import re

import pytest

from hearank.cli.checks import show_checks
from hearank.settings.prometheus import ServerSettings
from hearank.sources.prometheus.catalogue import CRITERIA, ERROR_METRICS, XID_COUNTS, XID_GAUGE
from hearank.sources.prometheus.checks import check_error_metrics
from hearank.sources.prometheus.client import Client
from hearank.sources.prometheus.counters import field_for
from hearank.sources.prometheus.exporters import DCGM, OLD, is_known
from hearank.sources.prometheus.scope import Names, Scope
from tests.support.needs import ROOT
from tests.support.prometheus import TEMP, at

ECC = {f"DCGM_FI_DEV_ECC_{bits}_{span}_TOTAL" for bits in ("SBE", "DBE") for span in ("VOL", "AGG")}
BEFORE, AFTER = [TEMP], ["DCGM_FI_DEV_GPU_TEMP_CELSIUS"]


def advice(metrics):
    with Client(ServerSettings(url="http://127.0.0.1:1")) as client:  # which is asked nothing
        (found,) = check_error_metrics(Scope(client, (at(0), at(10)), names=Names(metrics, ["Hostname"])), [DCGM])
    return found


def switched_on(lines):
    assert all(line.count(",") == 2 and '"' not in line for line in lines)
    return {line.partition(",")[0] for line in lines if not line.startswith("#")}


@pytest.mark.parametrize("metrics", [BEFORE, BEFORE + AFTER], ids=["old names", "both"])
def test_an_exporter_of_unknown_age_gets_only_what_all_take_and_the_rest_as_comments(metrics):
    found = advice(metrics)
    assert switched_on(found.lines) == ECC
    assert {line.partition(",")[0]: line.split()[-3] for line in found.lines if line.startswith("#")} == {
        "# DCGM_EXP_XID_ERRORS_COUNT": "3.4.0",
        "# DCGM_EXP_GPU_HEALTH_STATUS": "4.0.1",
        "# DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS": "2.6.0",
        "# DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS": "2.6.0",
        "# DCGM_FI_DEV_ROW_REMAP_FAILURE": "2.6.0",
    }
    assert "DCGM_FI_DEV_THRESHOLD_SRM (from 4.5.0)" in str(found)
    assert "try one node first" in str(found)


def test_new_exporters_alone_get_every_line_under_its_new_name():
    lines = advice(AFTER).lines
    assert len(switched_on(lines)) == len(lines)
    assert {"DCGM_EXP_GPU_HEALTH_STATUS", "DCGM_FI_DEV_ROW_REMAP_FAILED", *ECC} < switched_on(lines)


def test_lines_for_different_exporters_are_shown_apart(capsys):
    old, new = advice(BEFORE), advice(AFTER)
    show_checks("table", [old, new])
    blocks = [block.splitlines() for block in capsys.readouterr().out.split("\n\n")[-2:]]
    assert [tuple(lines) for _, *lines in blocks] == [old.lines, new.lines]
    assert all(heading.startswith("For error metrics on ") for heading, *_ in blocks)


def test_the_manual_gives_each_field_that_is_suggested_the_same_version():
    page = (ROOT / "docs/reference/sources.md").read_text()
    section = page.partition("### The counters file")[2].partition("\n#")[0]
    rows = re.findall(r"\| (`DCGM.*) \| (counter|gauge|label) \| (\S+) \|", section)
    stated = {name: least for names, _, least in rows for name in re.findall(r"\w+", names)}
    assert all(is_known(name) or name in DCGM.serials for name in stated)
    fields = [field_for(metric, [OLD]) for metric in ERROR_METRICS if metric not in (XID_GAUGE, *XID_COUNTS[1:])]
    assert len(fields) > len(CRITERIA)
    assert [stated[field.name] for field in fields] == [field.needs or "any" for field in fields]
