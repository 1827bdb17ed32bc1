"""Each of gensim's public methods and keywords is implemented, or in the table of differences."""

import inspect
import re
from pathlib import Path

import pytest

import w2v_xp

models = pytest.importorskip("gensim.models")

PAGE = (Path(__file__).parents[2] / "docs" / "gensim.md").read_text("utf-8")
TABLE = PAGE.partition("| Name | Here | Why |\n|---|---|---|\n")[2].partition("\n\n")[0]
ROWS = [row.strip("| ").split(" | ") for row in TABLE.splitlines()]
DIFFERENCES = {name: status for names, status, _ in ROWS for name in re.findall(r"`(\w+)`", names)}
CLASSES = {
    "Word2Vec": models.Word2Vec,
    "FastText": models.FastText,
    "KeyedVectors": models.KeyedVectors,
    "FastTextKeyedVectors": models.fasttext.FastTextKeyedVectors,
    "Phrases": models.Phrases,
    "FrozenPhrases": models.phrases.FrozenPhrases,
}
TEXT = [["a", "b", "c"]] * 9
# A value other than the default for each keyword of the constructors.
VALUES = {"vector_size": 7, "alpha": 0.01, "window": 2, "min_count": 3, "sample": 0.5, "seed": 9}
VALUES |= {"workers": 5, "min_alpha": 0.001, "sg": 1, "hs": 1, "negative": 2, "ns_exponent": 0.1}
VALUES |= {"cbow_mean": 0, "epochs": 2, "max_final_vocab": 8, "shrink_windows": False}
VALUES |= {"threshold": 0.5, "delimiter": "+", "connector_words": frozenset("b")}
SUBWORDS = {"min_n": 2, "max_n": 4, "bucket": 99}
TESTED_SEPARATELY = {"sentences", "corpus_file", "callbacks", "trim_rule", "scoring"}


def get_keywords(function):
    parameters = inspect.signature(function).parameters.values()
    return {p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)} - {
        "self"
    }


def get_public_names(cls):
    return [name for name in dir(cls) if not name.startswith("_")]


@pytest.mark.parametrize("name", CLASSES)
def test_methods_and_their_keywords(name):
    gensim_class, native_class = CLASSES[name], getattr(w2v_xp, name)
    missing = [
        member for member in get_public_names(gensim_class) if not hasattr(native_class, member)
    ]
    assert [m for m in missing if not DIFFERENCES.get(m, "").startswith("Missing")] == []
    for member in {"__init__", *get_public_names(gensim_class)}.difference(missing):
        if inspect.isroutine(method := getattr(gensim_class, member)):
            assert (
                get_keywords(method) - get_keywords(getattr(native_class, member))
                <= DIFFERENCES.keys()
            ), member


@pytest.mark.parametrize("name", ["Word2Vec", "FastText", "Phrases"])
def test_constructor_keywords_take_effect(name):
    gensim_class, native_class = CLASSES[name], getattr(w2v_xp, name)
    options = {
        key: v for key, v in (VALUES | SUBWORDS).items() if key in get_keywords(gensim_class)
    }
    assert get_keywords(gensim_class) - options.keys() - TESTED_SEPARATELY <= DIFFERENCES.keys()
    defaults = {key: p.default for key, p in inspect.signature(gensim_class).parameters.items()}
    for arguments in options, defaults:
        actual, expected = native_class(**arguments), gensim_class(**arguments)
        for key in options:
            assert getattr(actual, key) == getattr(
                expected.wv if key in SUBWORDS else expected, key
            )


def test_each_name_listed_as_missing_raises_with_a_hint():
    phrases = w2v_xp.Phrases(TEXT)
    instances = {"Word2Vec": w2v_xp.Word2Vec(), "FastText": w2v_xp.FastText()}
    instances |= {"Phrases": phrases, "FrozenPhrases": phrases.freeze()}
    instances |= {type(model.wv).__name__: model.wv for model in list(instances.values())[:2]}
    unchecked = {name for name, status in DIFFERENCES.items() if status.startswith("Missing")}
    for name, instance in instances.items():
        for member in get_public_names(CLASSES[name]):
            if DIFFERENCES.get(member, "").startswith("Missing"):
                with pytest.raises(AttributeError, match=f"{member}'?: ."):
                    getattr(instance, member)
                unchecked.discard(member)
    assert unchecked == set()
