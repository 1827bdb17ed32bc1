"""`Classifier` through its public methods."""

import gzip
import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest

from w2v_xp import CorpusError, DivergenceError, FormatError, KeyedVectors, OptionError
from w2v_xp.classification import sources, training
from w2v_xp.classification.classifier import Classifier
from w2v_xp.classification.options import ClassifierOptions
from w2v_xp.io.classifiers.data import LOSSES

COLUMNS = {"column": "text", "label_column": "label"}


def train(source, **options):
    defaults = {"vector_size": 20, "alpha": 0.5, "workers": 1, "device": "cpu"}
    return Classifier.train(source, **defaults | options)


def assert_same_model(actual, expected):
    assert (actual.labels, actual.data.words) == (expected.labels, expected.data.words)
    np.testing.assert_array_equal(actual.data.inputs, expected.data.inputs)


@pytest.fixture(scope="module")
def model(train_file):
    return train(train_file, word_ngrams=2, min_n=3, max_n=4)


@pytest.mark.parametrize("loss", LOSSES)
def test_two_threads_learn_a_file_that_is_sorted_by_label(loss, examples, write_lines, test_file):
    model = train(write_lines(sorted(examples[200:])), loss=loss, workers=2)
    assert model.evaluate(test_file).overall.precision > 0.95


@pytest.mark.parametrize("loss", LOSSES)
def test_the_layers_learn_on_every_device(loss, device, examples, write_lines, test_file):
    path = write_lines(examples[200:500])
    model = train(path, loss=loss, device=device, batch_size=8, epochs=4, alpha=1)
    assert model.evaluate(test_file).overall.precision > 0.8


@pytest.mark.parametrize(("loss", "threshold"), [("ova", 0.5), ("softmax", 0.1), ("hs", 0.1)])
def test_a_text_can_have_several_labels(loss, threshold, examples, write_lines):
    pairs = [([a, b], f"{first} {second}") for (a, first), (b, second) in pairwise(examples)]
    model = train(write_lines(pairs[200:]), loss=loss, epochs=15)
    scores = model.evaluate(write_lines(pairs[:200]), k=-1, threshold=threshold).overall
    assert scores.f1 > 0.85 and scores.support > 300


def test_segments_and_blocks_do_not_change_what_is_learnt(train_file, test_file, monkeypatch):
    expected = train(train_file)
    monkeypatch.setattr(sources, "BLOCK_CHARACTERS", 500)
    assert_same_model(train(train_file), expected)
    monkeypatch.setattr(training, "SEGMENT_TOKENS", 3000)
    assert train(train_file).evaluate(test_file).overall.precision > 0.95


def test_tables_and_files_as_people_save_them_give_one_model(examples, train_file, tmp_path):
    expected, text = train(train_file), train_file.read_text(encoding="utf-8")
    frame = pd.DataFrame(examples[200:], columns=["label", "text"])
    frame["text"] = frame.text.str.replace(" ", "\n", n=1)
    frame.to_csv(tmp_path / "a.csv")
    frame.assign(label=[[label] for label in frame.label]).to_csv(tmp_path / "lists.csv")
    frame.assign(label="__label__" + frame.label).to_parquet(tmp_path / "a.parquet")
    for table in frame, pl.from_pandas(frame), *tmp_path.iterdir():
        assert_same_model(train(table, **COLUMNS), expected)
    (tmp_path / "windows.txt").write_text(text.rstrip(), encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress(text.replace(" ", "\t").encode()))
    for name in "windows.txt", "a.txt.gz":
        assert_same_model(train(tmp_path / name), expected)


def test_integer_labels_stay_integers_and_missing_ones_are_skipped(tmp_path):
    frame = pd.DataFrame(
        {"text": ["bad", "good", "so so", None] * 50, "label": [0, 1, None, 1] * 50}
    )
    frame.to_csv(tmp_path / "a.csv")
    for table in frame, tmp_path / "a.csv":
        with pytest.warns(UserWarning, match="50 texts have no label"):
            model = train(table, **COLUMNS)
        assert model.predict(frame.text[:2]).labels.tolist() == [[0], [1]]
        assert model.evaluate(table, **COLUMNS).text_count == 150


def test_boolean_labels_stay_booleans(cli, tmp_path):
    frame = pd.DataFrame({"text": ["bad", "good"] * 50, "label": [False, True] * 50})
    model = train(frame, **COLUMNS)
    assert (model.predict(frame.text).labels[:, 0] == frame.label).all()
    assert model.evaluate(frame, **COLUMNS).labels[True].f1 == 1
    model.save(tmp_path / "m.safetensors")
    assert cli("predict", "m.safetensors", "-", input="good").stdout.startswith("True\t")
    cli("predict", "m.safetensors", "-", "-o", "p.parquet", input="good\nbad\n")
    labels = pd.read_parquet(tmp_path / "p.parquet").label
    assert labels.dtype == bool and labels.tolist() == [True, False]


def test_pretrained_vectors_classify_words_that_training_lacks(write_lines):
    vectors = np.zeros((5, 20), np.float32)
    vectors[[0, 1], 0] = vectors[[2, 3], 1] = 1
    wv = KeyedVectors.from_arrays(["soup", "stew", "goal", "match", "a b"], vectors)
    path = write_lines([("food", "soup"), ("sport", "goal")] * 20)
    model = train(path, pretrained=wv, vector_size=None, min_count=30)
    assert model.predict(["stew", "match"]).labels.tolist() == [["food"], ["sport"]]
    assert model.data.words == [b"</s>", b"soup", b"stew", b"goal", b"match"]
    with pytest.raises(OptionError, match="20 dimensions"):
        train(path, pretrained=wv, vector_size=10)


def test_preprocessing_is_saved_and_applied(write_lines, tmp_path):
    path = write_lines([("Food", "Hot SOUP!"), ("Sport", "(goal)")] * 50)
    model = train(path, lowercase=True, tokenizer="words")
    model.save(tmp_path / "a.safetensors")
    predictions = Classifier.load(tmp_path / "a.safetensors").predict(["soup?", "GOAL."])
    assert predictions.labels.tolist() == [["Food"], ["Sport"]]
    assert predictions.probabilities.min() > 0.9
    with pytest.raises(FormatError, match="cannot store lowercase"):
        model.save(tmp_path / "a.bin")


def test_batches_threads_and_copies_predict_alike(model, examples):
    texts = [text for _, text in examples] * 3 + ["", None, "x" * 300_000, "a\nb \udc80"]
    expected = model.predict(texts, k=2)
    with ThreadPoolExecutor(3) as pool:
        singles = list(pool.map(lambda text: model.predict(text or "", k=2), texts[-200:]))
    np.testing.assert_array_equal([each.labels for each in singles], expected.labels[-200:])
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.predict(iter(texts), k=2)[1], expected.probabilities)
    assert model.predict([], k=3).labels.shape == (0, 3)


def test_a_threshold_leaves_none_in_place_of_labels(model):
    labels, probabilities = model.predict("art1 art2 art3", k=3, threshold=0.4)
    assert labels.tolist() == ["art", None, None] and not probabilities[1:].any()


def test_scores_count_labels_that_the_model_lacks(model, write_lines):
    art, law = "art1 art2 art3", "law1 law2 law3"
    path = write_lines([("art", art), ("art", law), (["law", "new"], law), ([], law)])
    text_count, overall, labels = model.evaluate(path)
    assert (text_count, overall) == (3, (2 / 3, 2 / 4, 4 / 7, 4))
    assert (labels["art"], labels["law"]) == ((1, 0.5, 2 / 3, 2), (0.5, 1, 2 / 3, 1))
    assert np.isnan(labels["new"].precision) and labels["new"][1:] == (0, 0, 1)
    with pytest.raises(CorpusError, match="has a label of the model"):
        model.evaluate(write_lines([("new", art)]))


def test_a_quantized_model_is_small_and_as_accurate(train_file, test_file, tmp_path):
    model = train(train_file, word_ngrams=3)
    model.save(large := tmp_path / "a.safetensors")
    model.quantize().save(small := tmp_path / "b.safetensors")
    assert small.stat().st_size <= large.stat().st_size / 10
    before, after = (Classifier.load(p).evaluate(test_file).overall.f1 for p in (large, small))
    assert after > before - 0.011 > 0.9


@pytest.mark.parametrize(
    ("content", "options", "error", "message"),
    [
        ("", {}, CorpusError, "no labels"),
        ("spam\tbuy now\n", {}, CorpusError, "--label-column"),
        ("__label__a x\n", {}, CorpusError, "at least 2 labels"),
        ("__label__a\nx\n__label__b\ny\n", {}, CorpusError, "every labelled text is empty"),
        (None, {"min_label_count": 9}, CorpusError, "min_label_count=9"),
        (None, {"min_count": 99}, CorpusError, "min_count=99"),
        (None, {"column": "text"}, OptionError, "label_column="),
        (None, {"epoch": 3}, OptionError, "did you mean 'epochs'"),
        (None, {"word_ngrams": 2, "bucket": 0}, OptionError, "bucket=0"),
        (None, {"min_n": 3}, OptionError, "raise max_n"),
        (None, {"label_prefix": ""}, OptionError, "label_prefix"),
        (None, {"alpha": 1e9}, DivergenceError, "alpha"),
        (None, {"alpha": 1e9, "loss": "ova"}, DivergenceError, "alpha"),
    ],
)
def test_bad_input_names_its_cause(content, options, error, message, tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("__label__a x y\n__label__b y z\n" * 5 if content is None else content)
    with pytest.raises(error, match=message):
        train(path, **options)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("__label__a,hot soup", "contain a separator, such as '__label__a,hot'"),
        ("__label__a;__label__b soup", "contain a separator"),
        ("__label__a\xa0soup x", "contain a separator"),
        ("__label__ a soup", "remove the space"),
    ],
)
def test_a_malformed_label_gets_a_warning(line, message, tmp_path):
    (path := tmp_path / "a.txt").write_text(f"{line}\n__label__b goal\n", encoding="utf-8")
    with pytest.warns(UserWarning, match=message):
        train(path)


def test_a_missing_value_marker_as_a_label_gets_a_warning(tmp_path):
    (path := tmp_path / "a.csv").write_text("text,label\nsoup,1\ngoal,2\npie,NA\n")
    with pytest.warns(UserWarning, match="'NA' is trained as a label"):
        train(path, **COLUMNS)


def test_separators_between_prefixed_labels_of_a_cell_are_dropped():
    cells = ["__label__a, __label__b", "__label__a|__label__b", "__label__a __label__b"]
    assert train(pd.DataFrame({"text": "soup", "label": cells}), **COLUMNS).labels == ["a", "b"]


@pytest.mark.parametrize(
    ("text_count", "expected"),
    [
        (1, (500, 0.5)),
        (500, (100, 0.5)),
        (5000, (50, 0.5)),
        (20_000, (25, 0.5)),
        (50_000, (10, 0.2)),
        (10**5, (5, 0.1)),
        (10**8, (5, 0.1)),
    ],
)
def test_the_default_schedule_depends_on_the_text_count(text_count, expected):
    assert ClassifierOptions().resolve_schedule(text_count) == expected
    assert ClassifierOptions(epochs=3, alpha=0).resolve_schedule(text_count) == (3, 0)


def test_the_defaults_converge_on_a_few_long_texts(tmp_path):
    random, path = np.random.default_rng(0), tmp_path / "train.txt"
    labels = random.integers(10, size=400).tolist()
    texts = [" ".join(map(str, [f"topic{i}", *random.integers(20, size=20)])) for i in labels]
    path.write_text("".join(map("__label__{} {}\n".format, labels[:300], texts)))
    model = Classifier.train(path, workers=1)
    assert model.predict(texts[300:]).labels[:, 0].tolist() == labels[300:]
    assert model.data.settings.epochs == 166
    undertrained = Classifier.train(path, workers=1, epochs=5, alpha=0.1)
    assert np.mean(undertrained.predict(texts[300:]).labels[:, 0] == labels[300:]) < 0.7
