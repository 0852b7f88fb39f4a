"""The tutorial and the pages on daily work, followed as written."""

import json
import re
from datetime import timedelta

import pytest

from hearank.core import now
from tests.support.prometheus import DAY, TEMP, Series, prometheus
from tests.support.slurm import NODES

pytestmark = pytest.mark.real_clock


def follow_on_the_demo(reader):
    reader.use_demo()
    printed = reader.follow()
    assert reader.unprinted() == []
    return printed


@pytest.mark.page("tutorial.md")
def test_the_tutorial_leads_from_the_demo_to_lists_of_ones_own(reader, tmp_path):
    printed = reader.follow(through="hearank job")
    assert re.search(r"gpu-0178 as of .*\nIt is up\.\n.*lot: lot-02.*\n\nRank \d of 399", printed)
    assert "--exclude=gpu-0200\n" in printed
    assert (reader.folder / "hearank-demo/published/report.html").exists()

    series, end = Series(now() - timedelta(days=3)), 3 * DAY
    for node in NODES:
        series.add(TEMP, node, 50, 0, end, 5)
        series.xids(node, {0: 0} | ({end - 90: 79} if node == "gpu03" else {}), end, 5)
    with prometheus(tmp_path / "prometheus", series.write(tmp_path / "series.om")) as url:
        reader.type(f"PROMETHEUS={url}")
        printed = reader.follow(through="hearank init")
    assert re.search(r"\b1 +gpu03 ", printed)
    assert re.search(r"reboot +gpu03 ", printed)

    assert re.search(r"^decayed-count +0\.\d", reader.follow(), re.MULTILINE)
    published = reader.folder / "from-tables/published"
    assert {"latest.json", "latest.csv", "report.html"} <= {path.name for path in published.iterdir()}
    assert "default" in json.loads((published / "latest.json").read_text())["model"]
    assert reader.unprinted() == []


@pytest.mark.page("how-to/morning-check.md")
def test_the_mornings_check_ends_with_the_reboot_done(reader):
    assert re.search(r"entered +gpu-0200 +1 ", follow_on_the_demo(reader))
    left = (reader.folder / "hearank-demo/published/actions.json").read_text()
    assert "gpu-0030" in left
    assert "gpu-0042" not in left


@pytest.mark.page("how-to/a-job-died.md")
def test_a_dead_job_gives_a_host_to_exclude_and_a_running_one_a_swap(reader):
    printed = follow_on_the_demo(reader)
    assert "gpu-0200" in printed.splitlines()
    assert "swap gpu-0030 for" in printed


@pytest.mark.page("how-to/a-slow-host.md")
def test_a_slow_host_is_found_and_repaired(reader):
    assert re.search(r"gpu-0030 +GPU 5 +thermal +62%(?s:.*)No degraded card", follow_on_the_demo(reader))


@pytest.mark.page("how-to/an-rma.md")
def test_a_returned_card_has_its_record_and_its_swap_ends_the_failure(reader):
    assert re.search(r"left gpu-0042, slot 3\n.*Xid 79, lasted ", follow_on_the_demo(reader))
    assert "Xid 79, GPU 3" in (reader.folder / "1650000004203.txt").read_text()


@pytest.mark.page("how-to/vendor-meeting.md")
def test_the_bad_lot_is_named_and_drawn(reader):
    assert "Clearly worse than the rest: lot-02, at" in follow_on_the_demo(reader)
    assert (reader.folder / "lots.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.page("how-to/weekly-review.md")
def test_the_weekly_review_has_the_week_the_track_record_and_the_cost(reader):
    printed = follow_on_the_demo(reader)
    assert "- reboot `gpu-0042`" in printed
    assert "caught by 8 backdated lists" in printed
    assert re.search(r"Of (\d+) failures(?s:.*) of (\d+) failures(?s:.*)This counts \2, and not the \1 above", printed)
