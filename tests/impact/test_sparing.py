import math
from dataclasses import astuple, replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hearank.advice.sparing import read_sparing
from hearank.core.errors import InputError
from hearank.impact import Strategy, assess, best_strategy, simulate_cett, winner_map
from tests.support.needs import ROOT

HOUR = 3600
CLUSTER, STRATEGIES = read_sparing(ROOT / "configs/sparing.toml")
# Block MTBF, spare blocks needed and used, and checkpoint waste; then, as published, inter-block %, CETT % and goodput.
TABLE = [
    (526.32, 22, 32, 0.21417, 8.6, 68.8, 59_821),
    (9999.62, 4, 4, 0.21534, 1.4, 68.5, 61_134),
    (1000.00, 24, 64, 0.22343, 4.7, 68.0, 56_110),
    (9966.93, 6, 8, 0.22572, 1.0, 67.8, 57_330),
    (1818.18, 27, 128, 0.24147, 2.6, 66.4, 49_912),
    (9593.83, 10, 16, 0.24588, 0.9, 66.0, 50_307),
]


@pytest.mark.parametrize(("strategy", "row"), list(zip(STRATEGIES, TABLE, strict=True)))
def test_the_papers_table_and_the_simulation(strategy, row):
    mtbf, needed, used, waste, inter_block, cett, goodput = row
    result = assess(CLUSTER, strategy)
    assert result.block_mtbf / HOUR == pytest.approx(mtbf, abs=0.005)
    assert (result.spare_blocks_needed, result.spare_blocks, result.job_gpus) == (needed, used, 64_512)
    assert result.checkpoint_waste == pytest.approx(waste, abs=5e-6)
    assert round(100 * result.inter_block_spare, 1) == inter_block
    assert 100 * result.cett == pytest.approx(cett, abs=0.06)
    assert result.goodput == pytest.approx(goodput, abs=3)
    assert result.intra_block_spare + result.inter_block_spare + result.stranded == pytest.approx(1 - 64_512 / 73_728)
    assert simulate_cett(CLUSTER, strategy, used, events=50_000) == pytest.approx(result.cett, rel=0.01)


def test_the_papers_winner():
    assert best_strategy(CLUSTER, STRATEGIES).name == "72/8"


def test_the_simulation_agrees_where_zones_often_run_out_of_blocks():
    # The table's zones hardly ever block, and its spare trays hardly ever run out, so it tests neither.
    cluster = replace(CLUSTER, zones=2, zone_gpus=64, group_gpus=42, tray_mtbf=300 * HOUR, rack_mtbf=5000 * HOUR)
    strategy = Strategy("small", block_gpus=8, spare_gpus=2)
    result = assess(cluster, strategy)
    assert result.blocked > 0.1
    assert simulate_cett(cluster, strategy, result.spare_blocks) == pytest.approx(result.cett, rel=0.01)


def test_spare_trays_stop_paying_once_trays_are_reliable_and_repairs_slow():
    winners = winner_map(CLUSTER, STRATEGIES, [20_000 * HOUR, 80_000 * HOUR], [24 * HOUR, 168 * HOUR])
    assert [winner.name for winner in winners.values()] == ["72/8", "72/8", "72/8", "72/0"]


TIMES = st.sampled_from([1e-15, 1e-3, 300, 1e7, 1e15])


@settings(max_examples=200)
@given(st.sampled_from([*STRATEGIES, Strategy("all spare", 72, 64)]), *[TIMES] * 6)
@pytest.mark.filterwarnings("error")
def test_extremes_stay_in_range(strategy, tray, rack, mttr, interval, save, restart):
    times = {"tray_mtbf": tray, "rack_mtbf": rack, "mttr": mttr, "interval": interval, "save": save, "restart": restart}
    result = assess(replace(CLUSTER, group_gpus=strategy.block_gpus - strategy.spare_gpus, **times), strategy)
    assert all(math.isfinite(value) for value in astuple(result)[1:])
    assert all(0 <= share <= 1 for share in (result.cett, result.blocked, result.checkpoint_waste, result.stranded))


@pytest.mark.parametrize(
    ("block", "spare", "message"),
    [
        (72, 72, "spare GPUs in a block must be from 0 to 71"),
        (72, 3, r"spare \(3 GPUs\) must be a whole number of trays"),
        (70, 0, "a zone .* must be a whole number of blocks"),
        (72, 2, "a placement group .* whole number of blocks less their spares"),
        (72, 64, "too few GPUs for one group"),
    ],
)
def test_shapes_that_cannot_be_built_are_refused(block, spare, message):
    with pytest.raises(InputError, match=message):
        assess(CLUSTER, Strategy("odd", block, spare))
