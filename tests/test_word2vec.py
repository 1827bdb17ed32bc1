import copy
import inspect
import math
import pydoc
from pathlib import Path

import numpy as np
import pytest
from positional_cbow import PositionalCBOW
from quality import compute_cluster_purity, generate_baskets

from w2v_xp import (
    Adam,
    Callback,
    CorpusError,
    DivergenceError,
    EarlyStopping,
    Evaluation,
    FastText,
    KeyedVectors,
    OptionError,
    StateError,
    Trainer,
    Word2Vec,
    read_corpus,
    to_cpu,
)
from w2v_xp.config import OPTIONS, SUBWORD_OPTIONS
from w2v_xp.nn.optimizers import OPTIMIZERS


def compute_letter_purity(wv):
    results = wv.most_similar_batch(wv.index_to_key, topn=7)
    return np.mean(
        [
            word[0] == other[0]
            for word, neighbours in zip(wv, results, strict=True)
            for other, _ in neighbours
        ]
    )


def get_vector_bytes(model):
    return to_cpu(model.wv.vectors).tobytes()


@pytest.mark.parametrize("objective", [{}, {"hs": 1, "negative": 0}, {"hs": 1}])
@pytest.mark.parametrize("sg", [0, 1])
def test_planted_clusters_are_recovered(kernel_device, sg, objective):
    model = Word2Vec(generate_baskets(), sg=sg, device=kernel_device, **objective)
    assert compute_cluster_purity(model.wv) > 0.99
    assert len(model.loss_history) == 5
    assert model.loss_history[-1] < model.loss_history[0]
    assert model.wv.device == kernel_device


def test_unbounded_window_with_negative_ns_exponent(kernel_device):
    baskets = generate_baskets(baskets=3000, length=30)
    model = Word2Vec(baskets, sg=1, window=10**12, ns_exponent=-0.5, device=kernel_device)
    assert compute_cluster_purity(model.wv) > 0.99


@pytest.mark.parametrize("sg", [0, 1])
@pytest.mark.parametrize("words", [1, 2, 5])
def test_a_tiny_vocabulary_stays_stable(sg, words):
    walks = np.random.default_rng(0).integers(words, size=(2000, 30))
    model = Word2Vec(walks, sg=sg, sample=0, hs=1, window=10)
    assert abs(model.wv.vectors).max() < 10


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_optimizer_trains_on_a_corpus(kernel_device, sentences, name):
    model = Word2Vec(
        sentences, optimizer=name, batch_size=128, sample=0, vector_size=16, device=kernel_device
    )
    assert compute_letter_purity(model.wv) > 0.95


def test_custom_model_trains_on_a_corpus(device, sentences):
    corpus = read_corpus(sentences[:400])
    model = PositionalCBOW(corpus.vocabulary.counts, size=16, window=2, device=device)
    trainer = Trainer(model, Adam(0.05))
    trainer.fit_corpus(corpus, epochs=3, window=2, sample=0, batch_size=128)
    assert (
        compute_letter_purity(KeyedVectors.from_arrays(corpus.vocabulary.keys, model.word_vecs))
        > 0.95
    )
    assert (len(trainer.loss_list), trainer.optimizer.lr) == (3, 0.05)


def test_all_corpus_arguments_give_identical_vectors(sentences, corpus_file, capfd):
    expected = Word2Vec(sentences, workers=1)
    assert capfd.readouterr() == ("", "")
    assert get_vector_bytes(Word2Vec(iter(sentences), workers=1)) == get_vector_bytes(expected)
    assert get_vector_bytes(Word2Vec(corpus_file=str(corpus_file), workers=1)) == get_vector_bytes(
        expected
    )
    for source in (
        {"corpus_iterable": sentences},
        {"corpus_iterable": iter(sentences)},
        {"corpus_file": corpus_file},
    ):
        model = Word2Vec(workers=1, batch_words=100, compute_loss=True, max_vocab_size=None)
        model.build_vocab(**source, progress_per=10)
        _, read = model.train(
            **source, total_examples=model.corpus_count, epochs=model.epochs, report_delay=1
        )
        assert (get_vector_bytes(model), model.loss_history) == (
            get_vector_bytes(expected),
            expected.loss_history,
        )
        assert (read, model.corpus_count, model.corpus_total_words) == (60_000, 1500, 12_000)
    assert get_vector_bytes(Word2Vec(sentences, workers=1, seed=2)) != get_vector_bytes(expected)


def test_train_sees_a_corpus_that_changed_after_build_vocab(sentences, corpus_file):
    edited, model = list(sentences), Word2Vec(sample=0)
    model.build_vocab(edited)
    del edited[100:]
    assert model.train(edited, epochs=1)[1] == 800
    model.build_vocab(corpus_file=corpus_file)
    corpus_file.write_text("a1 a2 unknown\n")
    assert model.train(corpus_file=corpus_file, epochs=1)[1] == 3


@pytest.mark.parametrize(
    ("words", "rate"), [(40, 0.025), (5000, 0.025), (10_000, 0.0375), (15_000, 0.05), (10**5, 0.05)]
)
def test_default_learning_rate_depends_on_vocabulary_size(words, rate):
    walks = np.arange(words).reshape(-1, 10)
    model = Word2Vec(walks, min_count=1, epochs=1)
    assert model.alpha == model.schedule.first_rate == rate
    for options, expected in ({"alpha": 0.04}, 0.04), ({"optimizer": "adam"}, 0.02):
        model = Word2Vec(min_count=1, **options)
        model.build_vocab(walks)
        assert model.alpha == expected


def test_initial_loss_equals_the_baseline(sentences):
    model = Word2Vec(sentences, alpha=0, epochs=1, sample=0, hs=1, negative=0)
    assert model.loss_history == [pytest.approx(5.4 * math.log(2), rel=0.01)]  # 40 leaves
    assert model.get_latest_training_loss() == pytest.approx(12_000 * model.loss_history[0])


@pytest.mark.parametrize(
    "options", [{"min_count": 0}, {"min_count": 3}, {"max_final_vocab": 25, "min_count": 1}]
)
def test_defaults_and_vocabulary_match_gensim(options):
    theirs = pytest.importorskip("gensim.models").Word2Vec
    defaults = {
        k: v.default for k, v in inspect.signature(theirs).parameters.items() if k in OPTIONS
    }
    ours = Word2Vec()
    assert {k for k, v in defaults.items() if getattr(ours, k) != v} <= {"workers"}
    text = [[str(word) for word in row] for row in np.random.default_rng(0).zipf(1.5, (50, 20))]
    results = [cls(text, epochs=1, **options).wv for cls in (Word2Vec, theirs)]
    counts = [{word: wv.get_vecattr(word, "count") for word in wv.index_to_key} for wv in results]
    assert counts[0] == counts[1]


def test_updating_keeps_old_vectors_and_adds_new(kernel_device, sentences):
    old, new = ([s for s in sentences if (s[0][0] == "e") == is_new] for is_new in (False, True))
    model = Word2Vec(old, sample=0, hs=1, device=kernel_device)
    wv, keys, before, count = (
        model.wv,
        list(model.wv),
        to_cpu(model.wv.vectors).copy(),
        model.wv.get_vecattr("a1", "count"),
    )
    model.build_vocab(new + old, update=True)
    assert wv.index_to_key[:32] == keys and len(wv) == 40
    assert (to_cpu(wv[keys]) == before).all()
    assert wv.get_vecattr("a1", "count") == 2 * count
    model.train(sentences, epochs=5)
    assert compute_letter_purity(wv) > 0.95
    assert len(model.loss_history) == 10


def test_vectors_that_are_replaced_or_copied_are_the_ones_trained(sentences):
    model = Word2Vec(sentences, workers=1, sample=0)
    clone = copy.deepcopy(model)
    model.wv.vectors = np.array(model.wv.vectors)
    start = get_vector_bytes(model)
    for candidate in model, clone:
        candidate.alpha -= 0.01
        candidate.train(sentences, epochs=1)
    assert start != get_vector_bytes(model) == get_vector_bytes(clone)


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize("sg", [0, 1])
def test_frozen_pretrained_vectors(kernel_device, sentences, tmp_path, caplog, sg, optimizer):
    caplog.set_level("INFO")
    pretrained = KeyedVectors.from_arrays(
        ["zz", "a1", "b2"], np.arange(48, dtype="f").reshape(3, 16) / 99
    )
    pretrained.save_word2vec_format(tmp_path / "v.txt")
    options = {
        "pretrained": tmp_path / "v.txt",
        "sg": sg,
        "optimizer": optimizer,
        "device": kernel_device,
    }
    frozen, free = Word2Vec(sentences, freeze=True, **options), Word2Vec(sentences, **options)
    assert "cover 2 of 40 words (5%)" in caplog.text
    assert (to_cpu(frozen.wv[["a1", "b2"]]) == pretrained[["a1", "b2"]]).all()
    assert (to_cpu(free.wv[["a1", "b2"]]) != pretrained[["a1", "b2"]]).any()
    assert sorted(free.wv.index_to_key[row] for row in free.pretrained_rows) == ["a1", "b2"]


def test_callbacks_receive_all_events_with_current_norms(sentences):
    events = []

    class EventRecorder(Callback):
        def on_train_begin(self, model):
            events.append("begin")

        def on_epoch_begin(self, model):
            events.append("epoch")

        def on_epoch_end(self, model):
            neighbours, score = model.wv.most_similar("a1")[0]
            events.append(score == pytest.approx(model.wv.similarity("a1", neighbours), abs=1e-5))

        def on_train_end(self, model):
            events.append("end")

    Word2Vec(sentences, epochs=2, callbacks=[EventRecorder()])
    assert events == ["begin", "epoch", True, "epoch", True, "end"]


def test_early_stopping(sentences):
    scores = Evaluation(lambda model: [0.1, 0.3, 0.2, 0.3, 0.9][len(model.loss_history) - 1])
    model = Word2Vec(
        sentences, callbacks=[scores, EarlyStopping(2, score=lambda _: scores.scores[-1])]
    )
    assert scores.scores == [0.1, 0.3, 0.2, 0.3]
    assert len(model.loss_history) == 4
    assert len(Word2Vec(sentences, callbacks=[EarlyStopping(1, min_delta=99)]).loss_history) == 2


def test_predict_output_word(kernel_device, sentences):
    model = Word2Vec(sentences, sample=0, device=kernel_device)
    predicted = model.predict_output_word(["c1", "unknown", "c2"], topn=40)
    assert {word[0] for word, _ in predicted[:8]} == {"c"}
    assert sum(probability for _, probability in predicted) == pytest.approx(1, abs=1e-5)
    assert model.predict_output_word(["unknown"]) is None


def test_a_graphs_communities_separate():
    networkx = pytest.importorskip("networkx")
    graph, random = (
        networkx.planted_partition_graph(4, 10, 0.9, 0.01, seed=0),
        np.random.default_rng(0),
    )
    walks = [[node] for node in graph for _ in range(20)]
    for walk in walks:
        while len(walk) < 20:
            walk.append(random.choice(list(graph[walk[-1]])))
    assert compute_cluster_purity(Word2Vec(np.array(walks), sg=1, sample=0).wv) > 0.95


@pytest.mark.parametrize("options", [{}, {"sg": 1}, {"batch_size": 64}])
def test_divergence_stops_early_and_reports_the_learning_rate(kernel_device, sentences, options):
    model = Word2Vec(alpha=30, sample=0, epochs=50, device=kernel_device, **options)
    model.build_vocab(sentences)
    with pytest.raises(DivergenceError, match="learning rate of 30"):
        model.train(sentences)
    assert not model.loss_history


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vector_size": 0}, "vector_size must be an integer from 1 to 10,000, not 0"),
        ({"window": 2.5}, "window must be an integer"),
        ({"alpha": math.nan}, "alpha must be a number"),
        ({"sample": "1e-3"}, "sample must be a number"),
        ({"workers": -1}, "workers must be an integer of at least 1"),
        ({"sg": 2}, "sg must be 0 or 1"),
        ({"epochs": 0}, "epochs must be"),
        ({"seed": 10**400}, "seed must be"),
        ({"negative": 0}, "trains nothing"),
        ({"optimizer": "lbfgs"}, "one of sgd, momentum"),
        ({"size": 50}, "use vector_size"),
        ({"windows": 5}, "did you mean 'window'"),
        ({"max_vocab_size": 0}, "max_vocab_size must be"),
        ({"sorted_vocab": 0}, "always sorted"),
        ({"trim_rule": 2}, "trim_rule must be a function"),
        ({"progress": "yes"}, "progress must be"),
        ({"pretrained": {"a": [1]}}, "expected KeyedVectors, not a dict"),
        ({"freeze": True}, "needs pretrained"),
        ({"callbacks": [print]}, "on_epoch_end"),
        ({"corpus_file": "x"}, "either sentences or corpus_file"),
        ({"checkpoint": "s3://bucket/run"}, "must be a local path"),
        ({"resume": True}, "needs checkpoint"),
    ],
    ids=lambda value: "" if isinstance(value, str) else next(iter(value)),
)
def test_bad_options_fail_before_the_corpus_is_read(options, message):
    stream = iter([["a", "b"]])
    with pytest.raises(OptionError, match=message):
        Word2Vec(stream, **options)
    assert next(stream)


def test_invalid_call_order_and_corpora_raise(sentences):
    with pytest.raises(StateError, match="build_vocab before train"):
        Word2Vec().train(sentences)
    with pytest.raises(StateError, match="no vocabulary to update"):
        Word2Vec().build_vocab(sentences, update=True)
    with pytest.raises(CorpusError, match="not a string"):
        Word2Vec("some text")
    with pytest.raises(CorpusError, match="no sentence has two words"):
        Word2Vec([["a"], ["b"]], min_count=1)


def test_train_stores_its_arguments_as_gensim_does(sentences):
    model = Word2Vec(sentences[:100], epochs=1)
    model.train(sentences[:100], epochs=2, start_alpha=0.01, end_alpha=0.001)
    assert (model.epochs, model.alpha, model.min_alpha) == (2, 0.01, 0.001)
    with pytest.raises(CorpusError, match="empty"):
        model.train([], epochs=9)
    model.train(sentences[:100])
    assert (len(model.loss_history), model.schedule.first_rate) == (5, 0.01)


@pytest.mark.parametrize(("cls", "options"), [(Word2Vec, OPTIONS), (FastText, SUBWORD_OPTIONS)])
def test_help_shows_each_option_with_its_default(cls, options):
    parameters, text = inspect.signature(cls).parameters, " ".join(pydoc.render_doc(cls).split())
    assert list(parameters)[:2] == ["sentences", "corpus_file"]
    assert parameters.keys() & set(dir(cls)) >= {*OPTIONS, *options}
    for name, option in options.items():
        assert f"{name}: {option.metadata['help']}" in text.replace(" | ", " ")


def test_fasttext_repeats_the_signature_of_word2vec():
    parameters = inspect.signature(FastText).parameters
    inherited = [parameters[name] for name in parameters if name not in SUBWORD_OPTIONS]
    assert inherited == list(inspect.signature(Word2Vec).parameters.values())


@pytest.mark.parametrize("class_name", ["Word2Vec", "FastText"])
def test_editors_complete_each_option(class_name):
    jedi = pytest.importorskip("jedi")
    project = jedi.Project(Path(inspect.getfile(Word2Vec)).parents[1])

    def parse_code(suffix):
        code = f"from w2v_xp import {class_name}\n{class_name}{suffix}"
        return jedi.Script(code, project=project, environment=jedi.InterpreterEnvironment())

    parameters = {parameter.name for parameter in parse_code("(").get_signatures()[0].params}
    assert parameters >= {*OPTIONS, "sentences", "device"}
    assert {completion.name for completion in parse_code("().").complete()} >= OPTIONS.keys()
