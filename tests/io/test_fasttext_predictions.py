"""Predictions from files that fastText wrote, compared with its predict-prob."""

import os

import pytest
from test_classifier_files import FORMATS, PREDICTIONS, SAMPLES, needs_fasttext, run_predict_prob

from w2v_xp import fasttext

TEXTS = list(PREDICTIONS["softmax.bin"])


def assert_as_printed(model, texts, printed_lines):
    """Labels may be in any order if they tie, which the sigmoid table of ns and ova causes."""
    batch = zip(*model.predict(texts, k=5), strict=True)
    for text, line, (labels, probabilities) in zip(texts, printed_lines, batch, strict=True):
        expected_labels, expected = line.split()[::2], [*map(float, line.split()[1::2])]
        by_label = dict(zip(*model.predict(text, k=-1), strict=True))
        assert list(probabilities) == pytest.approx(expected, abs=1e-4), text
        for ranking in labels, expected_labels:
            assert [by_label[label] for label in ranking] == pytest.approx(expected, abs=1e-4), text


@pytest.mark.parametrize("name", PREDICTIONS)
@pytest.mark.parametrize("is_converted", [False, True])
def test_each_loss_predicts_what_fasttext_printed(tmp_path, name, is_converted):
    model = fasttext.load_model(SAMPLES / name)
    if is_converted:
        model.save_model(tmp_path / "m.safetensors")
        model = fasttext.load_model(tmp_path / "m.safetensors")
    assert_as_printed(model, TEXTS, PREDICTIONS[name].values())


def test_a_file_of_format_version_3_predicts_as_its_source():
    model = fasttext.load_model(FORMATS / "classifier-3.safetensors")
    assert_as_printed(model, TEXTS, PREDICTIONS["softmax.bin"].values())


@needs_fasttext
@pytest.mark.parametrize("name", ["softmax.bin", "hs.ftz", "ova.bin"])
def test_fasttext_predicts_as_we_do_after_we_quantize(tmp_path, name):
    (model := fasttext.load_model(SAMPLES / name)).quantize(cutoff=200)
    model.save_model(path := tmp_path / "m.ftz")
    assert_as_printed(model, TEXTS, run_predict_prob(path, TEXTS))


@needs_fasttext
def test_the_published_language_identifier():
    if not (path := os.environ.get("W2V_XP_LID_MODEL")):
        pytest.skip("set W2V_XP_LID_MODEL to the path of fastText's lid.176.ftz")
    model = fasttext.load_model(path)
    assert model.predict("мы идём в школу")[0] == ("__label__ru",)
    assert_as_printed(model, TEXTS, run_predict_prob(path, TEXTS))
