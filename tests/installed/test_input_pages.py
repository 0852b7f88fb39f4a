"""The how-to pages on getting evidence in."""

import re
from datetime import timedelta

import pytest

from hearank.core.times import now
from tests.support.prometheus import DAY, TEMP, Series, prometheus

pytestmark = pytest.mark.real_clock


@pytest.mark.page("how-to/connecting-prometheus.md")
def test_connecting_prometheus(reader, tmp_path):
    series, end = Series(now() - timedelta(days=3)), 3 * DAY
    for host in (f"gpu0{number}" for number in range(1, 9)):
        series.add(TEMP, host, 50, 0, end, 5)
        series.xids(host, {0: 0} | ({end - 90: 79} if host == "gpu03" else {}), end, 5)
    with prometheus(tmp_path / "prometheus", series.write(tmp_path / "series.om")) as url:
        reader.variables["PROMETHEUS"] = url
        reader.follow(through="hearank init")
        assert not (reader.folder / "hearank-store").exists()
        assert re.search(r"gpu03 .* gpu_lost +79 ", reader.follow(through="hearank ingest"))
        assert "[error-metrics.off]" in reader.follow(through="hearank doctor")
        listed = reader.follow()
    assert "[model.untrained]" in listed
    assert re.search(r"\b1 +gpu03 ", listed)
    assert reader.unprinted() == []


@pytest.mark.page("how-to/importing-files.md")
def test_importing_files(reader):
    reader.use("examples", "configs/imports.toml")
    assert "1 incident on 1 host" in reader.follow(through="hearank incidents")
    assert re.search(r"^ *4 .* repair-log$", reader.follow(), re.MULTILINE)
    hosts = [row.partition(",")[0] for row in reader.type("hearank incidents --format csv").splitlines()]
    assert hosts.count("r12-n01") == 1  # whose ticket was imported twice
    assert "r13-n03" not in hosts  # which only the repair log names
    assert reader.unprinted() == []
