import pytest

from hearank.settings import Settings


def test_values_change_deep_inside_and_the_rest_stays():
    before = Settings.model_validate({"sync": {"max_hosts": 7, "slurm": {"after_run": True}}})
    after = before.with_values(sync={"slurm": {"weights": True}})
    assert (after.sync.slurm.weights, after.sync.slurm.after_run, after.sync.max_hosts) == (True, True, 7)
    assert not before.sync.slurm.weights


def test_a_setting_that_is_a_table_is_replaced_whole():
    fleet = Settings().fleet.with_values(aliases={"a": "b"})
    assert fleet.with_values(aliases={"c": "d"}).aliases == {"c": "d"}


def test_a_misspelt_name_is_refused():
    with pytest.raises(AttributeError, match="prot"):
        Settings().with_values(serve={"prot": 80})
