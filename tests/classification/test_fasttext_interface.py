"""`from w2v_xp import fasttext`: fastText's return types, and files that its program reads."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from w2v_xp import Classifier, fasttext
from w2v_xp.io.classifiers.data import LOSSES

OPTIONS = {"dim": 20, "lr": 0.5, "minn": 1, "maxn": 3, "bucket": 5000, "thread": 1}
TEXTS = ["art1 the2 наука3", "東京1 unseen😀 é4", "sea2 law3 __label__car"]

needs_program = pytest.mark.skipif(not shutil.which("fasttext"), reason="needs fasttext")


def run_program(*arguments, lines=()):
    command, text = ["fasttext", *map(str, arguments)], "".join(line + "\n" for line in lines)
    output = subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout
    return [line.split() for line in output.decode().splitlines()]


@pytest.fixture(scope="module")
def classifier(train_file):
    return fasttext.train_supervised(train_file, word_ngrams=2, **OPTIONS)


@pytest.fixture(scope="module")
def vectors(train_file):
    with pytest.warns(UserWarning, match="use --supervised"):
        return fasttext.train_unsupervised(train_file, "cbow", epoch=1, **OPTIONS | {"lr": 0.05})


@pytest.fixture(params=["classifier", "vectors"])
def model(request):
    return request.getfixturevalue(request.param)


def test_predict_has_the_return_types_of_fasttext(classifier):
    labels, probabilities = classifier.predict("art1 art2", k=2)
    assert type(labels) is tuple and labels[0] == "__label__art"
    assert (probabilities.dtype, probabilities.shape) == (np.float64, (2,))
    labels, probabilities = classifier.predict(["art1 art2", "the1 é2 the3 é4"], -1, 0.8)
    assert labels == [["__label__art"], []] and type(probabilities) is list
    assert [(row.dtype, len(row)) for row in probabilities] == [(np.float32, 1), (np.float32, 0)]
    for text in "a\nb", ["a", "b\nc"]:
        with pytest.raises(ValueError, match="one line at a time"):
            classifier.predict(text)
    with pytest.raises(ValueError, match="k must be"):
        classifier.predict("a", k=0)


def test_options_and_entries_are_attributes(classifier):
    assert (classifier.lr, classifier.wordNgrams, classifier.get_dimension()) == (0.5, 2, 20)
    assert (classifier.labels[0], classifier.words[0]) == ("__label__food", "</s>")
    assert classifier.get_labels(include_freq=True)[1].sum() == 2360
    assert classifier.get_line("__label__art a __label__x") == (["a", "</s>"], ["__label__art"])


def test_a_word_vector_is_the_mean_of_its_subwords(model):
    matrix = model.get_input_matrix()
    assert matrix.shape == (len(model.words) + 5000, 20) and "__label__art" not in model
    for word in "наука3", "ar😀":
        subwords, rows = model.get_subwords(word)
        assert [*map(model.get_subword_id, subwords[1:])] == rows[1:].tolist()
        assert (subwords[0] == word) == (word in model) and model[word].dtype == np.float32
        np.testing.assert_allclose(model[word], matrix[rows].mean(axis=0), atol=1e-6)
        for row in rows[[0, -1]]:
            np.testing.assert_array_equal(model.get_input_vector(row), matrix[row])


def test_neighbours_are_pairs_of_a_cosine_and_another_word(model):
    neighbours = model.get_nearest_neighbors("art1", k=3)
    unit = {word: model[word] / np.linalg.norm(model[word]) for word in model.words}
    expected = sorted((float(unit[word] @ unit["art1"]), word) for word in unit)[-2:-5:-1]
    assert neighbours == [(pytest.approx(cosine, abs=1e-5), word) for cosine, word in expected]
    analogies = model.get_analogies("art1", "art2", "law2", k=4)
    assert len(analogies) == 4 and analogies == sorted(analogies, reverse=True)
    assert "art1" not in {word for _, word in neighbours + analogies}


@pytest.mark.parametrize("name", ["model.bin", "model", "model.safetensors"])
def test_a_saved_model_loads(model, name, tmp_path):
    model.save_model(tmp_path / name)
    loaded = fasttext.load_model(tmp_path / name)
    assert (type(loaded), loaded.labels) == (type(model), model.labels)
    expected = model.get_sentence_vector(TEXTS[1])
    np.testing.assert_allclose(loaded.get_sentence_vector(TEXTS[1]), expected, atol=1e-5)


def test_quantize_changes_the_model_in_place(classifier):
    model = fasttext.SupervisedModel(classifier.classifier)
    assert "art1" in model
    model.quantize(cutoff=40, qnorm=True)
    assert model.is_quantized() and not classifier.is_quantized()
    assert len(model.words) < 40 and model.get_word_id(model.words[-1]) == len(model.words) - 1


def test_unsupported_requests_are_rejected(vectors, train_file):
    with pytest.raises(ValueError, match="use train_supervised"):
        vectors.predict("a")
    with pytest.raises(ValueError, match="autotuneDuration is not supported"):
        fasttext.train_supervised(train_file, autotuneDuration=5)
    with pytest.raises(TypeError, match="'epochs'"):
        fasttext.train_supervised(train_file, epochs=5)


@needs_program
@pytest.mark.parametrize("loss", LOSSES)
def test_the_program_predicts_alike_from_our_file(loss, train_file, tmp_path):
    model = fasttext.train_supervised(train_file, loss=loss, wordNgrams=3, **OPTIONS)
    model.save_model(path := tmp_path / "model.bin")
    rows = run_program("predict-prob", path, "-", -1, 0.001, lines=TEXTS)
    for row, labels, probabilities in zip(rows, *model.predict(TEXTS, -1, 0.001), strict=True):
        expected = dict(zip(row[::2], map(float, row[1::2]), strict=True))
        assert dict(zip(labels, probabilities, strict=True)) == pytest.approx(expected, abs=1e-4)


@needs_program
def test_the_program_has_the_same_sentence_vectors(model, tmp_path):
    model.save_model(path := tmp_path / "model.bin")
    expected = np.array(run_program("print-sentence-vectors", path, lines=TEXTS), float)
    np.testing.assert_allclose([*map(model.get_sentence_vector, TEXTS)], expected, atol=1e-4)


@needs_program
def test_the_program_has_the_same_scores(classifier, examples, write_lines, tmp_path):
    path = write_lines([*examples[:200], ("new", "art1"), (["art", "law"], "law1"), ([], "a")])
    classifier.save_model(tmp_path / "model.bin")
    *rows, count, precision, recall = run_program("test-label", tmp_path / "model.bin", path, 2)
    expected = [float(row[1]) for row in (count, precision, recall)]
    assert classifier.test(path, k=2) == pytest.approx(expected, abs=1e-3)
    scores = classifier.test_label(path, k=2)
    assert len(rows) == len(scores)
    for row in rows:
        assert scores[row[9]].keys() == {"precision", "recall", "f1score"}
        # Version 0.9.2 prints no recall for a label, and so a wrong F1.
        assert scores[row[9]]["precision"] == pytest.approx(float(row[5]), abs=1e-5)


@pytest.mark.parametrize("name", ["model.bin", "model.ftz", "model.safetensors"])
def test_another_label_prefix_is_recognized_after_loading(name, tmp_path):
    (path := tmp_path / "a.txt").write_text("#a hot soup\ngoal #b\n" * 50)
    fasttext.train_supervised(path, label="#", **OPTIONS).save_model(tmp_path / name)
    loaded = fasttext.load_model(tmp_path / name)
    assert loaded.test(path) == (100, 1, 1)
    assert loaded.classifier.evaluate(path).overall == (1, 1, 1, 100)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (pd.DataFrame({"text": TEXTS}), "not a DataFrame"),
        (pd.Series(["a", None]), "text 1 must be a string"),
        (["a", "b", ["c"]], "text 2 must be a string"),
    ],
)
def test_predict_rejects_values_that_are_not_texts(texts, message, classifier):
    with pytest.raises(ValueError, match=message):
        classifier.predict(texts)


def test_the_encoding_that_an_error_recommends_is_accepted(tmp_path):
    (path := tmp_path / "a.txt").write_text("__label__a café\n__label__b goal\n" * 50, "cp1252")
    with pytest.raises(ValueError, match="encoding="):
        fasttext.train_supervised(path, **OPTIONS)
    model = fasttext.train_supervised(path, encoding="cp1252", **OPTIONS)
    assert "café" in model and model.test(path, encoding="cp1252") == (100, 1, 1)
    assert model.test_label(path, encoding="cp1252")["__label__a"]["recall"] == 1
    path.write_text("un café noir\n" * 50, "cp1252")
    options = OPTIONS | {"lr": 0.05, "t": 1, "epoch": 1, "encoding": "cp1252"}
    assert "café" in fasttext.train_unsupervised(path, "cbow", **options)


def test_a_csv_suffix_is_a_table_unless_the_labels_are_tokens(tmp_path):
    path = tmp_path / "train.csv"
    path.write_text("__label__a hot, soup\n__label__b goal\n" * 50, "utf-8-sig")
    assert fasttext.train_supervised(path, **OPTIONS).test(path) == (100, 1, 1)
    for first_line in "label,text", "__label__a,hot soup", "hot soup,__label__a":
        path.write_text(first_line + "\n__label__b,goal\n")
        with pytest.raises(ValueError, match="is a table"):
            fasttext.train_supervised(path, **OPTIONS)


def test_subwords_omit_the_ngrams_that_fasttext_pruned(classifier):
    data = replace(classifier.classifier.quantize(200).data, is_pruned=True)
    model, word = fasttext.SupervisedModel(Classifier(data)), "artx😀"
    subwords, rows = model.get_subwords(word)
    assert 0 < len(subwords) == len(rows) < len(classifier.get_subwords(word)[0])
    np.testing.assert_allclose(model[word], model.get_input_matrix()[rows].mean(0), atol=1e-6)
