# -*- coding: utf-8 -*-  # noqa: UP009
"""Saves tiny models with the installed gensim, and the values that it returns for them.

    python make.py OUTPUT_DIRECTORY [--variants]

The directories beside this file are named after the gensim and Python versions that made them.
`variants/` has models that were edited or saved in other ways, under gensim 4.4 and Python 3.12.
This script also runs on Python 2.7.
"""

from __future__ import unicode_literals  # noqa: UP010

import json
import os
import random
import sys

import gensim
import numpy as np
from gensim.models import Phrases, Word2Vec, phrases

VERSION = tuple(map(int, gensim.__version__.split(".")[:2]))
SLOTS = [
    ["cats", "dogs", "mice", "señor", "東京"],
    ["chase", "see", "visit"],
    ["new york", "bank of spain", "a café", "new shoes", "spain", "the bank"],
    ["today", "again", "often", "twice"],
]
UNKNOWN_WORDS = ["catsup", "señora", "cafés", "東京都"]
SENTENCE = ["cats", "visit", "new", "york", "and", "the", "bank", "of", "spain", "today"]
OPTIONS = {"window": 3, "min_count": 2, "sample": 0, "negative": 3}
OPTIONS.update(seed=11, workers=1, alpha=0.03)
OPTIONS.update({"size": 4, "iter": 7} if VERSION < (4, 0) else {"vector_size": 4, "epochs": 7})
OPTIONS.update({"ns_exponent": 0.5} if VERSION >= (3, 5) else {})

if VERSION >= (3, 3):
    from gensim.models.callbacks import CallbackAny2Vec

    class Logger(CallbackAny2Vec):
        """A class that no loader can import."""


def generate_corpus():
    sample = random.Random(0).random
    return [" ".join(s[int(sample() ** 2 * len(s))] for s in SLOTS).split() for _ in range(300)]


def get_word_attribute(wv, key, name):
    return getattr(wv.vocab[key], name) if VERSION < (4, 0) else wv.get_vecattr(key, name)


def describe_vectors(wv):
    keys = list(wv.index2word if VERSION < (4, 0) else wv.index_to_key)
    counts = [int(get_word_attribute(wv, key, "count")) for key in keys]
    return {"keys": keys, "counts": counts, "vectors": [wv[key].tolist() for key in keys]}


def compute_tree_probabilities(wv, syn1, context):
    """The probability of each word under hierarchical softmax, given one word's vector."""
    probabilities = []
    for key in describe_vectors(wv)["keys"]:
        code, point = (get_word_attribute(wv, key, name) for name in ("code", "point"))
        scores = syn1[point].dot(wv[context]) * (1 - 2.0 * code)
        probabilities.append(float(np.prod(1 / (1 + np.exp(-scores)))))
    return probabilities


def save_word2vec():
    callbacks = {"callbacks": [Logger()]} if VERSION >= (3, 3) else {}
    model = Word2Vec(generate_corpus(), sg=1, hs=1, **dict(OPTIONS, **callbacks))
    model.save("word2vec.model")
    model.save("apart.model", sep_limit=8)
    model.save("apart.model.gz", sep_limit=8)
    wv, weights = getattr(model, "wv", model), getattr(model, "trainables", model)
    wv.save("vectors.kv")
    return {
        "word2vec": describe_vectors(wv),
        "corpus_count": model.corpus_count,
        "syn1neg": weights.syn1neg.tolist(),
        "tree_chances": compute_tree_probabilities(wv, weights.syn1, "cats"),
    }


def save_fasttext():
    if VERSION < (3, 1):
        return {}
    from gensim.models.fasttext import FastText

    model = FastText(generate_corpus(), min_n=2, max_n=4, bucket=53, **OPTIONS)
    model.save("fasttext.model")
    model.wv.save("fasttext.kv")
    unknown = {word: model.wv[word].tolist() for word in UNKNOWN_WORDS}
    return {"fasttext": describe_vectors(model.wv), "unknown": unknown}


def save_phrases():
    keyword = "common_terms" if VERSION < (4, 0) else "connector_words"
    connectors = {keyword: frozenset(["of", "the"])} if VERSION >= (3, 1) else {}
    model = Phrases(generate_corpus(), min_count=3, threshold=0.5, **connectors)
    model.save("phrases.model")
    if hasattr(phrases, "Phraser"):
        phrases.Phraser(model).save("frozen.model")
    sentences = [SENTENCE] + generate_corpus()[:12]  # noqa: RUF005
    return {"joined": [model[sentence] for sentence in sentences]}


def save_variants():
    import joblib
    from gensim.models import FastText

    def create_model(extra_sentences=(), **options):
        return Word2Vec(generate_corpus() + list(extra_sentences), **dict(OPTIONS, **options))

    names = "added", "invalid-options", "odd-keys", "duplicate-keys", "nan", "no-ngrams"
    models = dict(zip(names, [  # noqa: B905
        create_model(hs=1),
        create_model(workers=-1),
        create_model([[float("nan"), "nan", ("a", (1, "b")), 12.0, 1.5, None, "cats"]] * 90),
        create_model(),
        create_model(),
        FastText(generate_corpus(), min_n=3, max_n=2, **OPTIONS),
    ]))  # fmt: skip
    models["added"].wv["<unk>"] = np.ones(4)
    models["added"].wv.add_vectors(["<pad>"], np.zeros((1, 4)))
    models["invalid-options"].alpha = models["invalid-options"].min_alpha = -0.015
    models["duplicate-keys"].wv.add_vectors(["x", "x"], np.eye(2, 4))
    models["nan"].wv.vectors[0] = np.nan
    models["added-fasttext"] = FastText(generate_corpus(), bucket=53, **OPTIONS)
    models["added-fasttext"].wv["<unk>"] = np.ones(4)
    for name, model in models.items():
        model.save(name + ".model")
    for compress in 0, 3:
        joblib.dump(models["added"], "compress" + str(compress) + ".joblib", compress)
    return {name: {"vectors": models[name].wv.vectors.tolist()} for name in names if name != "nan"}


def main(output_directory, variants=False):
    os.makedirs(output_directory)
    os.chdir(output_directory)
    facts = {}
    for save_models in (
        [save_variants] if variants else [save_word2vec, save_fasttext, save_phrases]
    ):
        facts.update(save_models())
    with open("facts.json", "w") as file:
        json.dump(facts, file, sort_keys=True)


if __name__ == "__main__":
    main(sys.argv[1], "--variants" in sys.argv)
