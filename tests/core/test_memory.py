import polars as pl

from hearank.core.memory import recall_each, remembered, remembering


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


def test_only_the_keys_whose_rows_changed_are_worked_on_again():
    given = []

    def work(rows):
        given.append(sorted(set(rows["key"])))
        return rows.group_by("key").len()

    def counts(keys, inputs=None):
        return dict(recall_each(work, "key", pl.DataFrame({"key": list(keys)}), inputs, work).rows())

    with remembering({}):
        assert counts("abc") == {"a": 1, "b": 1, "c": 1}
        assert counts("aabd") == counts("dbaa") == counts("dbaa", "other") == {"a": 2, "b": 1, "d": 1}
    assert given == [["a", "b", "c"], ["a", "d"], [], ["a", "b", "d"]]
