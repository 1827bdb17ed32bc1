from hypothesis import given, strategies as st

from w2v_xp.corpus.phrase_joining import MAX_DELIMITERS, MAX_SPLITS, PhraseJoiner, split_phrase

CONNECTORS = {"of", "the"}
WORDS = st.sampled_from(["a", "b", "a_b", "ab", "o"])
INNER_WORDS = st.lists(st.sampled_from(sorted(CONNECTORS)), max_size=2)
PHRASES = st.builds(lambda first, inner, last: (first, *inner, last), WORDS, INNER_WORDS, WORDS)


@given(st.sets(PHRASES), st.lists(WORDS | st.sampled_from(sorted(CONNECTORS))))
def test_joining_takes_the_leftmost_match(phrases, sentence):
    expected, rest = [], tuple(sentence)
    while rest:
        match = next((phrase for phrase in phrases if rest[: len(phrase)] == phrase), rest[:1])
        expected.append("+".join(match))
        rest = rest[len(match) :]
    assert PhraseJoiner(phrases, "+").join(sentence) == expected


@given(PHRASES, st.sampled_from(["_", "", "\t"]))
def test_splitting_inverts_joining(phrase, delimiter):
    splits = list(split_phrase(text := delimiter.join(phrase), delimiter, CONNECTORS))
    assert phrase in splits
    assert {delimiter.join(words) for words in splits} == {text}


def test_ambiguous_connectors_give_a_bounded_number_of_splits():
    splits = list(split_phrase("b" + "a" * 99 + "b", "", {"a", "aa"}))
    assert 0 < len(splits) <= MAX_SPLITS * MAX_DELIMITERS
