import pytest
from hypothesis import given
from hypothesis import strategies as st

from hearank.schedulers.name_index import NameIndex

NAMES = st.text("ab7.", max_size=20) | st.text("aé", max_size=2)


@given(st.dictionaries(NAMES, st.integers(-1, 10**6)), NAMES)
def test_it_answers_as_the_dict_does(numbers, other):
    index, plain = NameIndex(numbers), [name for name in numbers if name.isascii()]
    for names in (list(numbers), plain * 2, []):
        assert index.find(names).tolist() == [numbers[name] for name in names]
    for missing in {other, *(name + "a" * 30 for name in plain)} - set(numbers):
        with pytest.raises(KeyError):
            index.find([*plain, missing])


def test_names_that_share_a_slot_are_told_apart():
    numbers = {f"gpu-{number}.example.org": number for number in range(20_000)}
    assert NameIndex(numbers).find(list(numbers)).tolist() == list(range(20_000))
