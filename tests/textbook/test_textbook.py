"""The tutorial's path: helpers, the simple models and `Trainer.fit`."""

import math
import re

import numpy as np
import pytest
from textbook_skipgram import SENTENCES, train_pairs

from w2v_xp import (
    CBOW,
    SGD,
    Adam,
    ArrayError,
    CorpusError,
    DivergenceError,
    SimpleCBOW,
    SimpleSkipGram,
    SkipGram,
    Trainer,
    UnknownWordError,
    analogy,
    convert_one_hot,
    cos_similarity,
    create_contexts_target,
    create_pairs,
    most_similar,
    preprocess,
    read_corpus,
    to_cpu,
)

corpus, word_to_id, id_to_word = preprocess("You say goodbye and I say hello.")
contexts, target = create_contexts_target(corpus)


def test_the_first_example():
    assert corpus.tolist() == [0, 1, 2, 3, 4, 1, 5, 6]
    assert list(id_to_word.values()) == ["you", "say", "goodbye", "and", "i", "hello", "."]
    assert contexts.tolist() == [[0, 2], [1, 3], [2, 4], [3, 1], [4, 5], [1, 6]]
    assert target.tolist() == [1, 2, 3, 4, 1, 5]


def test_helpers_stay_on_the_device(device):
    wide, centres = create_contexts_target(device.put(corpus), window_size=3)
    assert to_cpu(wide).tolist() == [[0, 1, 2, 4, 1, 5], [1, 2, 3, 1, 5, 6]]
    assert (to_cpu(convert_one_hot(centres, 7)) == np.eye(7)[[3, 4]]).all()
    assert cos_similarity(device.put([3, 4]), device.put([4, 3])) == pytest.approx(0.96)
    assert cos_similarity(device.put([0.0, 0.0]), device.put([4.0, 3.0])) == 0


def test_pairs_stay_within_sentences():
    neighbours, centres, _, words = create_pairs(["A b c", ["c", "d"]], window_size=1)
    assert [words[c] + words[a] for (a,), c in zip(neighbours, centres, strict=True)] == [
        "ab",
        "ba",
        "bc",
        "cb",
        "cd",
        "dc",
    ]


def test_simple_cbow_learns_the_sentence(device):
    model = SimpleCBOW(7, 5, device=device)
    x, t = convert_one_hot(device.put(contexts), 7), convert_one_hot(device.put(target), 7)
    assert float(model.forward(x, t)) == pytest.approx(math.log(7), abs=1e-3)
    model.backward()
    assert model.params[0] is model.params[1] is model.word_vecs
    assert (to_cpu(model.grads[0]) != to_cpu(model.grads[1])).any()
    trainer = Trainer(model, Adam())
    trainer.fit(x, t, max_epoch=1000, batch_size=3, eval_interval=None)
    assert 0.231 < trainer.loss_list[-1] < 0.42
    assert most_similar("you", word_to_id, id_to_word, model.word_vecs)[0][0] == "hello"
    assert model.word_vecs.dtype == device.xp.float32


def test_skipgram_ranks_cat_nearest_to_dog():
    model, ids, words = train_pairs(SENTENCES, "cpu")
    assert most_similar("dog", ids, words, model.word_vecs)[0][0] == "cat"


def test_only_the_centre_words_row_has_a_gradient(device):
    model = SimpleSkipGram(7, 2, device=device)
    model.forward([[2]], [4])
    model.backward()
    assert np.flatnonzero(to_cpu(model.grads[0]).any(axis=1)).tolist() == [4]


@pytest.mark.parametrize("model_class", [CBOW, SkipGram])
def test_sampled_models_learn_under_fit(device, model_class):
    trainer = Trainer(model_class(7, 5, 1, corpus, device=device), Adam(0.05))
    trainer.fit(contexts, target, max_epoch=40, max_grad=5, eval_interval=None)
    assert trainer.loss_list[-1] < trainer.loss_list[0] / 2


@pytest.mark.parametrize(("batch_size", "sizes"), [(4, [4, 2]), (100, [6])])
def test_every_example_is_trained_once_an_epoch(device, batch_size, sizes):
    batches = []

    class Recording(SimpleCBOW):
        def forward(self, x, t):
            batches.append(to_cpu(t).tolist())
            return super().forward(x, t)

    Trainer(Recording(7, 5, device=device), SGD()).fit(contexts, target, 1, batch_size)
    assert [len(batch) for batch in batches] == sizes
    assert sorted(word for batch in batches for word in batch) == sorted(target)


@pytest.mark.parametrize("model_class", [SimpleCBOW, SimpleSkipGram])
def test_simple_models_ignore_padding(device, model_class):
    model = model_class(7, 4, device=device)
    for param in model.params:
        param[...] = device.put(np.random.default_rng(0).normal(size=param.shape).astype("f"))
    expected = float(model.forward([[3, 5]], [1]))
    assert float(model.forward([[-1, 3, 5, -1]], [1])) == pytest.approx(expected)


@pytest.mark.parametrize(("optimizer", "lr"), [(Adam, 0.02), (SGD, 0.05)])
@pytest.mark.parametrize("model_class", [SimpleCBOW, SimpleSkipGram])
def test_simple_models_train_on_a_corpus(device, sentences, model_class, optimizer, lr):
    text = read_corpus(sentences[:200])
    model = model_class(40, 8, device=device)
    Trainer(model, optimizer(lr)).fit_corpus(text, epochs=3, sample=0)
    keys = text.vocabulary.keys
    ids = {key: i for i, key in enumerate(keys)}
    assert all(most_similar(key, ids, keys, model.word_vecs)[0][0][0] == key[0] for key in keys)
    with pytest.raises(ArrayError, match="3 words and the corpus has 40"):
        Trainer(model_class(3, 5, device=device), optimizer()).fit_corpus(text)


def test_log_lines_and_plot(capsys, tmp_path):
    trainer = Trainer(SimpleCBOW(7, 5), Adam())
    trainer.fit(contexts, target, max_epoch=1, batch_size=3)
    assert re.fullmatch(
        r"\| epoch 1 \| iter 2 / 2 \| time \d\[s\] \| loss 1\.95\n", capsys.readouterr().out
    )
    trainer.fit(contexts, target, max_epoch=1, batch_size=1, eval_interval=4)
    assert re.findall(r"epoch 2 \| iter (\d)", capsys.readouterr().out) == ["4", "6"]
    trainer.plot(tmp_path / "loss.png")
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")


def test_max_grad_bounds_a_step(device):
    model = SimpleCBOW(7, 5, device=device)
    before = [to_cpu(param).copy() for param in model.params[1:]]
    Trainer(model, SGD(1)).fit(contexts, target, max_epoch=1, max_grad=1e-3)
    moved = [((to_cpu(p) - b) ** 2).sum() for p, b in zip(model.params[1:], before, strict=True)]
    assert math.sqrt(sum(moved)) == pytest.approx(1e-3, rel=1e-3)


def test_analogies_are_ranked_on_directions(device):
    words = ["man", "king", "woman", "queen", "giant"]
    matrix = device.put(np.array([[9, 0, 0], [1, 1, 0], [0, 0, 0.1], [0, 1, 1], [-90, 10, 0]], "f"))
    ranking = analogy("man", "king", "woman", {w: i for i, w in enumerate(words)}, words, matrix)
    assert str(ranking) == "queen: 0.959\ngiant: 0.293"
    assert type(ranking[0][1]) is float


def test_bad_input():
    with pytest.raises(UnknownWordError, match="did you mean 'hello'"):
        most_similar("helo", word_to_id, id_to_word, np.eye(7))
    with pytest.raises(CorpusError, match="too few for window_size=4"):
        create_contexts_target(corpus, 4)
    with pytest.raises(ArrayError, match="same rows"):
        Trainer(SimpleCBOW(7, 5), SGD()).fit(contexts, target[:3])
    with pytest.raises(DivergenceError, match="rate of 1e\\+06"):
        Trainer(SimpleCBOW(7, 5), SGD(1e6)).fit(contexts, target, 50, eval_interval=None)


def test_preprocess_lowercases_the_dotted_capital_i():
    assert preprocess("\u0130yi iyi")[1] == {"iyi": 0}
