"""Models that gensim saved are loaded completely, and can be trained further."""

import contextlib
import io
import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from w2v_xp import FastText, FormatError, Word2Vec, to_cpu
from w2v_xp.vocabulary.huffman import HuffmanTree

FIXTURES = Path(__file__).parents[1] / "formats" / "gensim"
VARIANTS = FIXTURES / "variants"
NEWEST = FIXTURES / "4.4.0-py3.11"
each_version = pytest.mark.parametrize(
    "directory", sorted(FIXTURES.glob("*-py*")), ids=lambda directory: directory.name
)
OPTIONS = {"vector_size": 4, "epochs": 7, "window": 3, "min_count": 2, "sample": 0, "negative": 3}
OPTIONS |= {"seed": 11, "workers": 1, "alpha": 0.03, "ns_exponent": 0.5}
NEW_SENTENCES = [["cats", "chase", "birds", "today"]] * 5


def read_facts(directory):
    return json.loads((directory / "facts.json").read_text())


@each_version
@pytest.mark.parametrize("name", ["word2vec.model", "apart.model", "apart.model.gz"])
def test_word2vec_is_loaded_completely(device, directory, name):
    warning = pytest.warns(UserWarning, match="skipped the Logger in callbacks$")
    with warning if "3.3" < directory.name < "4" else contextlib.nullcontext():
        model = Word2Vec.load(directory / name, device=device)
    expected, options = read_facts(directory), OPTIONS | {"sg": 1, "hs": 1}
    options["ns_exponent"] = 0.5 if directory.name > "3.5" else 0.75  # when it became an option
    assert {name: getattr(model, name) for name in options} == options
    assert model.wv.index_to_key == expected["word2vec"]["keys"]
    assert model.wv.counts.tolist() == expected["word2vec"]["counts"]
    assert to_cpu(model.wv.vectors).tolist() == expected["word2vec"]["vectors"]
    assert to_cpu(model.syn1neg).tolist() == expected["syn1neg"]
    assert model.corpus_count == expected["corpus_count"]


@each_version
@pytest.mark.filterwarnings("ignore:.*skipped")
def test_a_mapped_model_trains_and_keeps_its_words(directory, tmp_path):
    shutil.copytree(directory, tmp_path, dirs_exist_ok=True)
    model = Word2Vec.load(tmp_path / "apart.model", mmap="r", batch_size=8)
    assert isinstance(model.wv.vectors.base, np.memmap)
    old = read_facts(directory)["word2vec"]
    assert model.train(NEW_SENTENCES)[0] > 0
    model.build_vocab(NEW_SENTENCES, update=True)
    model.train(NEW_SENTENCES)
    assert model.wv.index_to_key == [*old["keys"], "birds"]
    changed_keys = [key for key, row in zip(*map(old.get, ["keys", "vectors"]), strict=True)
             if model.wv[key].tolist() != row]  # fmt: skip
    assert sorted(changed_keys) == ["cats", "chase", "today"]
    assert all(
        path.read_bytes() == (tmp_path / path.name).read_bytes() for path in directory.iterdir()
    )
    model.save(tmp_path / "saved")
    assert Word2Vec.load(tmp_path / "saved").to_bytes() == model.to_bytes()


@each_version
@pytest.mark.filterwarnings("ignore:.*skipped")
def test_hierarchical_softmax_predicts_as_in_gensim_also_after_saving(directory):
    model = Word2Vec.from_bytes(Word2Vec.load(directory / "word2vec.model").to_bytes())
    loss = model._state.build_network(len(model.wv)).hs_loss
    h = model.wv[["cats"]]
    probabilities = [np.exp(-loss.forward(h, np.array([row]))) for row in range(len(model.wv))]
    np.testing.assert_allclose(probabilities, read_facts(directory)["tree_chances"], rtol=1e-4)
    actual = HuffmanTree.build(model.wv.counts)
    assert loss.tree.node_counts.tolist() == actual.node_counts.tolist()


def test_the_kernel_continues_with_gensims_tree(sentences):
    reference = pytest.importorskip("gensim").models.Word2Vec(sentences, hs=1, sample=0)
    model = Word2Vec.load(io.BytesIO(pickle.dumps(reference)))
    model.train(sentences, epochs=1, start_alpha=0, end_alpha=0)
    model._state.tree_paths = None
    model.train(sentences, epochs=1, start_alpha=0, end_alpha=0)
    with_its_tree, with_another = model.loss_history
    assert with_its_tree < with_another - 0.05
    model._state.tree_paths = np.full((40, 3), 40, np.int32)
    with pytest.raises(FormatError, match="tree_paths"):
        Word2Vec.from_bytes(model.to_bytes())


@pytest.mark.parametrize("model_class", [Word2Vec, FastText])
@pytest.mark.parametrize("version", ["3.2.0-py2.7", "3.6.0-py3.7"])
def test_fasttext_with_the_legacy_hash_is_rejected_by_name(version, model_class):
    with pytest.raises(FormatError, match=r"FastText n-grams of gensim 3\.6 .*KeyedVectors\.load"):
        model_class.load(FIXTURES / version / "fasttext.model")


@pytest.mark.parametrize("version", ["3.8.3-py2.7", "3.8.3-py3.8", "4.0.1-py3.8", NEWEST.name])
def test_fasttext_is_loaded_completely_and_trains(version, tmp_path):
    directory = FIXTURES / version
    model, expected = (
        FastText.load(directory / "fasttext.model", batch_size=8),
        read_facts(directory),
    )
    options = OPTIONS | {"sg": 0, "min_n": 2, "max_n": 4, "bucket": 53}
    assert {name: getattr(model, name) for name in options} == options
    words = [*expected["fasttext"]["keys"], *expected["unknown"]]
    vectors = [*expected["fasttext"]["vectors"], *expected["unknown"].values()]
    model.train(NEW_SENTENCES, start_alpha=0, end_alpha=0)
    np.testing.assert_allclose(model.wv[words], vectors, atol=1e-5)
    model.build_vocab(NEW_SENTENCES, update=True)
    model.train(NEW_SENTENCES)
    assert model.wv.index_to_key == [*expected["fasttext"]["keys"], "birds"]
    assert 0 < abs(model.wv[words] - vectors).max() < 0.5 * np.abs(vectors).max()
    model.save(tmp_path / "saved")
    assert (FastText.load(tmp_path / "saved", mmap="r").wv[words] == model.wv[words]).all()
    with pytest.raises(FormatError, match=r"Word2Vec\.load"):
        FastText.load(directory / "word2vec.model")


def test_a_command_opens_a_model(cli, tmp_path):
    (tmp_path / "more.txt").write_text("cats chase birds today\n" * 5)
    cli("train", "more.txt", "--update", NEWEST / "apart.model", "--batch-size", 8, "-o", "v.txt")
    assert "birds" in (tmp_path / "v.txt").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("fasttext.model", "FastText.load"),
        ("vectors.kv", "pickle of a KeyedVectors, not a Word2Vec"),
        ("phrases.model", "pickle of a Phrases"),
    ],
)
def test_another_type_of_file_is_named(name, message):
    with pytest.raises(FormatError, match=message):
        Word2Vec.load(NEWEST / name)


class DirectoryCreator:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_model_loads_without_importing_gensim_or_running_its_payload(sentences, tmp_path):
    gensim = pytest.importorskip("gensim")
    reference = gensim.models.Word2Vec(sentences, epochs=1)
    reference.wv.vectors_lockf = np.arange(40, dtype=np.float32) % 2
    reference.helper, reference.alpha = DirectoryCreator(tmp_path / "made"), np.float64(0.02)
    with open(tmp_path / "model", "wb") as file:
        reference.save(file)
    with open(tmp_path / "model", "rb") as file, pytest.warns(match="the mkdir in helper"):
        actual = Word2Vec.load(file)
    assert (actual.alpha, actual.options.workers) == (0.02, None)
    assert actual.wv.vectors_lockf.tolist() == reference.wv.vectors_lockf.tolist()
    predictions, expected = (dict(m.predict_output_word(["a1", "a2"])) for m in (actual, reference))
    assert predictions == pytest.approx(expected, rel=1e-4)

    program = (
        "import sys, w2v_xp; w2v_xp.Word2Vec.load('model'); assert 'gensim' not in sys.modules"
    )
    subprocess.run([sys.executable, "-W", "ignore", "-c", program], cwd=tmp_path, check=True)
    assert not (tmp_path / "made").exists()
    pickle.loads((tmp_path / "model").read_bytes())
    assert (tmp_path / "made").is_dir()


def test_fasttext_lock_factors_are_skipped_with_a_warning(tmp_path):
    reference = pytest.importorskip("gensim").models.FastText([["cat", "dog"]] * 5, bucket=9)
    reference.wv.vectors_vocab_lockf = np.zeros(1, np.float32)
    reference.save(str(tmp_path / "model"))
    with pytest.warns(match="skipped vectors_vocab_lockf"):
        FastText.load(tmp_path / "model")


@pytest.mark.parametrize("name", ["added.model", "compress0.joblib", "compress3.joblib"])
def test_a_model_with_added_keys_trains(name):
    model = Word2Vec.from_bytes(Word2Vec.load(VARIANTS / name, batch_size=8).to_bytes())
    assert model.wv.vectors.tolist() == read_facts(VARIANTS)["added"]["vectors"]
    assert model.syn1neg[:-2].all() and not model.syn1neg[-2:].any()
    model.train([["cats", "<unk>", "dogs"]] * 5)
    assert np.isfinite(model.wv.vectors).all() and model.wv["<unk>"].tolist() != [1] * 4


def test_invalid_options_take_their_defaults():
    message = r"alpha=-0\.015 .* min_alpha=-0\.015 .* workers=-1, with which gensim trains nothing"
    with pytest.warns(match=message):
        model = Word2Vec.load(VARIANTS / "invalid-options.model")
    defaults = Word2Vec()
    assert (model.alpha, model.min_alpha) == (defaults.alpha, defaults.min_alpha)
    assert (model.workers, model.window) == (defaults.workers, 3)
    assert not model.syn1neg.any()  # as the warning says


@pytest.mark.filterwarnings("ignore:.*keys")
@pytest.mark.parametrize("name", ["odd-keys", "duplicate-keys", "no-ngrams", "added-fasttext"])
def test_other_variants_train_and_save(name):
    model_class = Word2Vec if name.endswith("keys") else FastText
    model = model_class.load(VARIANTS / f"{name}.model", batch_size=8)
    before = model.wv["cats"]
    model.train(NEW_SENTENCES)
    loaded = model_class.from_bytes(model.to_bytes())
    assert loaded.wv.index_to_key == model.wv.index_to_key
    assert loaded.wv["cats"].tolist() == model.wv["cats"].tolist() != before.tolist()
