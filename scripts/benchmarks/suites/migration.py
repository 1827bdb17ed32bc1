"""Opening a large model that gensim saved, and training it further."""

from operator import methodcaller

import gensim
import numpy as np
from measurement import print_row

from suites.context import Context
from suites.methods import compare_jobs
from w2v_xp import KeyedVectors, Word2Vec


def benchmark_gensim_loading(context: Context) -> None:
    row_count, size = context.scale_size(1_000_000), 300
    path, keys = str(context.directory / "gensim.model"), [f"word{i}" for i in range(row_count)]
    gensim_model = gensim.models.Word2Vec(vector_size=size, min_count=1)
    gensim_model.build_vocab_from_freq({key: 5 + 10**7 // (i + 1) for i, key in enumerate(keys)})
    gensim_model.syn1neg[:] = gensim_model.wv.vectors[::-1]  # zeros would be quicker to read
    gensim_model.save(path)
    gensim_model.wv.save(f"{path}.kv")
    keys, last_vector = gensim_model.wv.index_to_key, gensim_model.wv.vectors[-1].copy()
    del gensim_model

    for title, name, classes, repeats in (
        ("model", path, (Word2Vec, gensim.models.Word2Vec), 3),
        ("vectors", f"{path}.kv", (KeyedVectors, gensim.models.KeyedVectors), 9),
    ):
        for mmap in None, "r":
            job_title = f"open gensim's {title}, {row_count:,} x {size}{', mapped' if mmap else ''}"
            compare_jobs({job_title: methodcaller("load", name, mmap=mmap)}, classes, repeats)
    small = gensim.models.KeyedVectors(100)
    small.add_vectors(keys[:50_000], np.ones((len(keys[:50_000]), 100)))
    small.save(f"{path}.small")  # its matrix is inside the pickle
    jobs = {f"open gensim's vectors, {len(small):,} x 100": methodcaller("load", f"{path}.small")}
    compare_jobs(jobs, (KeyedVectors, gensim.models.KeyedVectors), 9)

    model = Word2Vec.load(path, min_count=5, workers=context.threads)
    model.build_vocab(corpus_file=context.corpus, update=True)
    word_count, _ = model.train(corpus_file=context.corpus, epochs=1)
    if model.wv.index_to_key[:row_count] != keys or not np.array_equal(
        model.wv[keys[-1]], last_vector
    ):
        raise SystemExit("training further lost or moved the old words")
    print_row("trained further", f"{word_count:,} words", f"{len(model.wv) - row_count:,} new keys")
