import pytest
from hypothesis import given, strategies as st

from w2v_xp.vocabulary.key_types import match_key_types

KEYS = st.lists(st.integers(-2, 5) | st.text("0125-a", max_size=2), unique=True)


@pytest.mark.parametrize(
    ("keys", "model_keys", "expected"),
    [
        (["42", "A7", "43", "007"], [42, 7], [42, "A7", 43, "007"]),
        ([42, 43], ["42", "A7"], ["42", 43]),
        (["42", 42], [42], ["42", 42]),
        (["2024"], ["year"], ["2024"]),
    ],
)
def test_keys_take_the_type_in_the_model(keys, model_keys, expected):
    assert match_key_types(keys, model_keys) == expected


@given(KEYS, KEYS)
def test_keys_stay_distinct_and_keep_their_text(keys, model_keys):
    matched = match_key_types(keys, model_keys)
    assert len(set(matched)) == len(keys) and [*map(str, matched)] == [*map(str, keys)]
