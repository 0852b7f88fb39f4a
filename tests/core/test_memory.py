import polars as pl

from hearank.core.memory import remembered, remembering


def test_a_step_is_done_again_only_for_other_inputs_or_outside_a_memory():
    calls = []

    @remembered
    def total(frame, *, start=0):
        calls.append(frame)
        return start + frame["n"].sum()

    with remembering({}):
        assert [total(pl.DataFrame({"n": [1, 2]})) for _ in range(2)] == [3, 3]
        assert len(calls) == 1
        assert total(pl.DataFrame({"n": [1, 3]})) == 4
        assert isinstance(total(pl.DataFrame({"n": [1.0, 3.0]})), float)
        assert total(pl.DataFrame({"n": [1.0, 3.0]}), start=1) == 5
    assert total(calls[-1], start=1) == 5
    assert len(calls) == 5
