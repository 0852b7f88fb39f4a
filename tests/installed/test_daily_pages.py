"""The tutorial and the pages on daily work, followed as written."""

import re
from datetime import timedelta

import pytest

from hearank.core import now
from tests.support.prometheus import DAY, TEMP, Series, prometheus
from tests.support.slurm import NODES, slurm_cluster

pytestmark = pytest.mark.real_clock


@pytest.mark.page("quick-start.md")
def test_the_tutorial(reader, tmp_path):
    series, end = Series(now() - timedelta(days=3)), 3 * DAY
    for node in NODES:
        series.add(TEMP, node, 50, 0, end, 5)
        series.xids(node, {0: 0} | ({end - 90: 79} if node == "gpu03" else {}), end, 5)
    with prometheus(tmp_path / "prometheus", series.write(tmp_path / "series.om")) as url, slurm_cluster() as slurm:
        reader.variables |= {"PROMETHEUS": url, "SLURM_CONF": slurm.conf}
        printed = reader.follow(through="sync slurm")
        assert "hearank" not in str(slurm.nodes())
    assert re.search(r"\b1 +gpu03 ", printed)
    assert re.search(r"reboot +gpu03 ", printed)
    assert re.search(r"gpu03 +risky", printed)
    assert "Nothing was changed" in printed

    reader.type("unset HEARANK_CONFIG; mkdir other; cd other")
    printed = reader.follow()
    assert re.search(r"gpu-0007 as of .*\nIt is up\.\n.*\n\nRank \d+ of \d+", printed)
    assert "decayed-count" in printed
    published = {path.name for path in (reader.folder / "other/hearank-store/published").iterdir()}
    assert {"latest.json", "latest.csv", "report.html"} <= published
