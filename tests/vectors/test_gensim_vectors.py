"""gensim's KeyedVectors and FastTextKeyedVectors, name by name and value by value."""

import inspect
import io
from pathlib import Path

import numpy as np
import pytest

from w2v_xp import ArrayError, KeyedVectors, OptionError, UnknownWordError, to_cpu
from w2v_xp.compat.removed_attributes import UNASSIGNABLE_VECTORS_HINTS, VECTORS_HINTS
from w2v_xp.vectors.facebook import load_facebook_vectors
from w2v_xp.vectors.keyed_vectors import FastTextKeyedVectors

gensim = pytest.importorskip("gensim.models")
pytestmark = pytest.mark.filterwarnings("ignore:Call to deprecated:DeprecationWarning")

MODEL = Path(__file__).parents[1] / "formats" / "fasttext-skipgram.bin"
KEYS = [f"w{i}" for i in range(40)]
MATRIX = np.random.default_rng(0).normal(size=(40, 6)).astype("f")
COUNTS = np.random.default_rng(0).permutation(40) + 1

# What gensim 4 has and we leave out on purpose. Each raises an error that names its replacement.
OMITTED = {
    *("vocab", "index2word", "index2entity", "vectors_norm"),  # gensim's raise errors too
    *("similarity_unseen_docs", "resize_vectors", "init_post_load", "sort_by_descending_frequency"),
    *("add_lifecycle_event", "log_accuracy", "log_evaluate_word_pairs"),
}
# A first argument that we name otherwise, and so one that is passed by position.
RENAMED = {("load", "fname"), ("load", "fname_or_handle"), ("get_vector", "word")}


def make_pair(device="cpu"):
    theirs = gensim.KeyedVectors(6)
    theirs.add_vectors(KEYS, MATRIX.copy())
    for key, count in zip(KEYS, COUNTS, strict=True):
        theirs.set_vecattr(key, "count", count)
    return KeyedVectors.from_arrays(KEYS, MATRIX.copy(), COUNTS).to(device), theirs


def assert_alike(ours, theirs):
    if hasattr(theirs, "index_to_key"):
        assert_alike([ours.index_to_key, ours.vectors], [theirs.index_to_key, theirs.vectors])
    elif isinstance(theirs, list | tuple):
        for items in zip(ours, theirs, strict=True):
            assert_alike(*items)
    elif isinstance(theirs, np.ndarray | np.floating | float):
        np.testing.assert_allclose(to_cpu(ours), theirs, atol=2e-5)
    else:
        assert ours == theirs


def get_parameter_names(function):
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD and p.name != "self"]


class Indexer:
    def most_similar(self, vector, topn):
        return [(float(vector[0]), topn)]


ARGUMENTS = {
    "closer_than": [("w1", "w2"), ("w1", "w1")],
    "words_closer_than": [("w1", "w2")],
    "distance": [("w1", "w2")],
    "distances": [("w1",), ("w1", ["w2", "w3"])],
    "doesnt_match": [(KEYS[:6],)],
    "fill_norms": [(), (True,)],
    "get_index": [("w3",), ("x", -1)],
    "get_mean_vector": [(["w1", "x", "w2"],), (["w1", "w2"], [1, -3], False, True)],
    "get_normed_vectors": [()],
    "get_vecattr": [("w3", "count")],
    "get_vector": [("w3",), ("w3", True)],
    "word_vec": [("w3",)],
    "has_index_for": [("w3",), ("x",)],
    "most_similar": [
        (["w1", "w2"], ["w3"]),
        ("w1", None, 3, 5, 20),
        ("w1", None, None, 5, 20),
        ("w1", None, 3, 5, None, 9),
        ("w1", None, 3, 0, None, None, Indexer()),
    ],
    "most_similar_cosmul": [(["w1", "w2"], ["w3"], 4)],
    "most_similar_to_given": [("w1", KEYS[5:20])],
    "n_similarity": [(["w1", "w2"], ["w3", "w4"])],
    "rank": [("w1", "w2"), ("w7", "w30")],
    "rank_by_centrality": [([*KEYS[:6], "x"],), (KEYS[:6], False)],
    "relative_cosine_similarity": [("w1", "w2"), ("w1", "w2", 3)],
    "similar_by_key": [("w1", 3, 9)],
    "similar_by_word": [("w1",)],
    "similar_by_vector": [(MATRIX[0] + MATRIX[1], 4)],
    "similarity": [("w1", "w2")],
    "vectors_for_all": [(["w5", "x", "w2", "w5"],)],
    "wmdistance": [
        (["w1", "w2", "w2", "x"], ["w2", "w3", "w4", "w5"]),
        (["w1"], ["w2", "w3"], False),
        (["w1"], ["w1"]),
        (["x"], ["w1"]),
    ],
    # These change the vectors, which are compared afterwards.
    "add_vector": [("new", MATRIX[0])],
    "add_vectors": [(["w1", "new"], MATRIX[5:7]), (["w1", "newer"], MATRIX[5:7], None, True)],
    "init_sims": [(), (True,)],
    "unit_normalize_all": [()],
}
TESTED_BELOW = {
    *("cosine_similarities", "set_vecattr", "allocate_vecattrs", "intersect_word2vec_format"),
    *("evaluate_word_analogies", "evaluate_word_pairs", "save_word2vec_format", "save", "load"),
    *("load_word2vec_format", "get_sentence_vector", "adjust_vectors", "recalc_char_ngram_buckets"),
}


@pytest.mark.parametrize("ours", [KeyedVectors, FastTextKeyedVectors])
def test_each_public_name_is_here_with_its_arguments_or_omitted_on_purpose(ours):
    theirs = getattr(gensim.fasttext, ours.__name__)
    assert get_parameter_names(ours) == get_parameter_names(theirs)
    names = {name for name in dir(theirs) if not name.startswith("_")}
    assert {name for name in names if not hasattr(ours, name)} == OMITTED & names
    assert names - OMITTED <= ARGUMENTS.keys() | TESTED_BELOW
    for name in names - OMITTED:
        for our_name, expected_name in zip(
            [*get_parameter_names(getattr(ours, name)), None],
            get_parameter_names(getattr(theirs, name)),
            strict=False,
        ):
            assert our_name == expected_name or (name, expected_name) in RENAMED, name


@pytest.mark.filterwarnings("ignore:Adding single vectors")
@pytest.mark.parametrize("name", ARGUMENTS)
def test_each_method_gives_gensims_value(device, name):
    if name == "wmdistance":
        pytest.importorskip("ot")
    ours, theirs = make_pair(device)
    for arguments in ARGUMENTS[name]:
        assert_alike(getattr(ours, name)(*arguments), getattr(theirs, name)(*arguments))
    assert_alike(ours, theirs)


def test_cosine_similarities_needs_no_instance():
    assert_alike(*(type(wv).cosine_similarities(MATRIX[0], MATRIX) for wv in make_pair()))


def test_evaluation_gives_gensims_values(tmp_path):
    (ours, theirs), random = make_pair(), np.random.default_rng(0)
    pairs, questions = str(tmp_path / "pairs"), str(tmp_path / "questions")
    Path(pairs).write_text("".join(f"w{i}\tw{i * i % 43}\t{i % 7}\n" for i in range(2, 40)))
    assert_alike(ours.evaluate_word_pairs(pairs), theirs.evaluate_word_pairs(pairs))
    requested = [random.choice(KEYS, 3, replace=False).tolist() for _ in range(60)]
    lines = [[a, b, c, theirs.most_similar_cosmul([b, c], [a])[0][0]] for a, b, c in requested]
    Path(questions).write_text(": all\n" + "".join(" ".join(line) + "\n" for line in lines))
    actual = ours.evaluate_word_analogies(questions)
    assert actual == theirs.evaluate_word_analogies(questions) and actual[0] < 1
    assert (
        ours.evaluate_word_analogies(questions, similarity_function="most_similar_cosmul")[0] == 1
    )


def test_attributes_are_kept_by_copies_and_files():
    ours, theirs = make_pair()
    for wv in ours, theirs:
        wv.allocate_vecattrs(["stock"], [int])
        wv.set_vecattr("w2", "price", np.float32(2.5))
        wv.set_vecattr("w2", "count", 99)
    restored_copies = (
        KeyedVectors.from_bytes(ours.to_bytes()),
        ours.vectors_for_all(KEYS[::-1], True, True),
    )
    for restored in ours, ours.centered(), *restored_copies:
        for requested in ("w2", "price"), ("w3", "price"), ("w2", "count"), ("w2", "stock"):
            assert restored.get_vecattr(*requested) == theirs.get_vecattr(*requested)
    ours.add_vectors(["w2", "new"], MATRIX[:2], {"price": [7, 8]})
    assert [ours.get_vecattr(key, "price") for key in ("w2", "new")] == [2.5, 8]
    with pytest.raises(OptionError, match="number or a string"):
        ours.set_vecattr("w2", "tags", {"a"})


def test_intersecting_takes_and_locks_the_shared_words(device, tmp_path):
    (ours, theirs), path = make_pair(device), str(tmp_path / "v")
    KeyedVectors.from_arrays(["w7", "x", "w2"], -MATRIX[:3]).save_word2vec_format(path)
    theirs.vectors_lockf = np.ones(40, "f")
    for wv in ours, theirs:
        wv.intersect_word2vec_format(path, lockf=0.5)
    assert_alike([ours, ours.vectors_lockf], [theirs, theirs.vectors_lockf])
    with pytest.raises(ArrayError, match="vector_size 6, not 2"):
        KeyedVectors(2).intersect_word2vec_format(path)


def test_exports_can_be_sorted_prefixed_and_appended(tmp_path):
    for wv, name in zip(make_pair(), "ab", strict=True):
        paths = str(tmp_path / name), str(tmp_path / f"{name}.counts")
        wv.save_word2vec_format(*paths, total_vec=80, sort_attr="count")
        wv.save_word2vec_format(*paths, False, None, False, "doc_", True, "count")
    assert_alike(*(gensim.KeyedVectors.load_word2vec_format(str(tmp_path / name)) for name in "ab"))
    assert (tmp_path / "a.counts").read_text() == (tmp_path / "b.counts").read_text()


@pytest.mark.parametrize("mode", [{}, {"separately": ["vectors"]}])
def test_what_gensim_saved_loads(tmp_path, mode):
    theirs, path = make_pair()[1], str(tmp_path / "v.kv")
    theirs.save(path, **mode)
    assert_alike(KeyedVectors.load(path, mmap="r"), theirs)
    part = KeyedVectors.load(path, limit=5, words={"w3", "w9"}, dtype="float16")
    assert (part.index_to_key, part.counts, part.vectors.dtype) == (["w3"], [COUNTS[3]], "float16")
    if not mode:
        assert_alike(KeyedVectors.load(io.BytesIO(Path(path).read_bytes())), theirs)


def test_subword_vectors_give_gensims_values(device):
    ours = load_facebook_vectors(MODEL, device=device)
    theirs = gensim.fasttext.load_facebook_vectors(str(MODEL))
    assert ours.index_to_key[0] == "</s>"  # to which gensim, unlike fastText, gives n-grams
    for wv in ours, theirs:
        wv.recalc_char_ngram_buckets()
        wv.adjust_vectors()
    words = ["walk", "walker", "домами", "東京府", "bobcat🙂"]
    for query in (
        lambda wv: [wv.min_n, wv.max_n, wv.bucket, wv.compatible_hash, wv.vectors_ngrams],
        lambda wv: [wv.vectors_vocab, wv.buckets_word[1:], wv.vectors[1:, :]],
        lambda wv: [wv[words], "walker" in wv, wv.has_index_for("walker")],
        lambda wv: wv.get_sentence_vector(words),
        lambda wv: [wv.vectors_for_all(words), wv.vectors_for_all(words, allow_inference=False)],
        lambda wv: [wv.similarity("walker", "домами"), wv.rank_by_centrality(words)],
    ):
        assert_alike(query(ours), query(theirs))
    with pytest.raises(ValueError, match="read-only"):
        ours.vectors_ngrams[0] = 0


def test_rows_can_be_preallocated(device):
    wv = FastTextKeyedVectors(6, 2, 4, 100, count=3, device=device)
    assert [wv.add_vector(key, MATRIX[i]) for i, key in enumerate(KEYS[:4])] == [0, 1, 2, 3]
    assert_alike([wv.vectors, wv.max_n, "w9" in wv], [MATRIX[:4], 4, False])


def test_a_missing_name_is_answered_with_its_replacement():
    wv = KeyedVectors(2)
    for name in OMITTED | VECTORS_HINTS.keys():
        with pytest.raises(AttributeError) as caught:
            getattr(wv, name)
        assert str(caught.value).endswith(VECTORS_HINTS[name])
    for name in UNASSIGNABLE_VECTORS_HINTS:
        with pytest.raises(AttributeError, match="use "):
            setattr(wv, name, [])
    with pytest.raises(AttributeError, match="no attribute 'vectros'"):
        _ = wv.vectros
    with pytest.raises(UnknownWordError, match=r"wv\.vectors\[0\]"):
        make_pair()[0][0]


def test_a_repr_describes_the_content():
    assert repr(KeyedVectors(3, dtype="float16")) == "KeyedVectors<vector_size=3, float16, 0 keys>"
    text = repr(load_facebook_vectors(MODEL))
    assert text.startswith("FastTextKeyedVectors<vector_size=4, n-grams of 3 to 6, 29 keys: '</s>'")
    assert text.endswith(", ...>")


def test_row_numbers_do_not_average_to_zeros():
    wv = KeyedVectors.from_arrays(["cat", "dog"], [[4, 3], [3, 4]])
    with pytest.raises(KeyError, match=r"wv.vectors\[0\]"):
        wv.get_mean_vector([0, 1])
    assert wv.get_mean_vector(["bird", 1]).tolist() == [0, 0]
    wv[7] = [1, 0]
    assert wv.get_mean_vector([0, 1]).tolist() == [0, 0]
