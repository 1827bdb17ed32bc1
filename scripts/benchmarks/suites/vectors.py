"""Loading, saving and querying, on random vectors."""

import sys
from collections.abc import Callable, Iterable

import gensim
import numpy as np
from gensim.models.fasttext import load_facebook_vectors
from measurement import measure_process, measure_seconds, print_comparison, print_row, run_process

from suites.context import Context
from suites.methods import compare_jobs
from w2v_xp import KeyedVectors
from w2v_xp.vocabulary.ngrams import hash_ngrams
from w2v_xp.vocabulary.subwords import NgramTable

CLASSES = KeyedVectors, gensim.models.KeyedVectors


def benchmark_small_vectors(context: Context) -> None:
    _benchmark_vectors(context, context.scale_size(90_000), 100, repeats=3)
    _benchmark_subwords(context, context.scale_size(90_000), 100)


def benchmark_large_vectors(context: Context) -> None:
    _benchmark_vectors(context, context.scale_size(1_000_000), 300, repeats=1)
    _benchmark_subwords(context, context.scale_size(1_000_000), 300)


def _compare[T](
    title: str, function: Callable[[T], object], pair: Iterable[T], repeats: int
) -> None:
    """Time `function` on w2v_xp's object and on gensim's."""
    compare_jobs({title: function}, [*pair], repeats)


def _time_mapped_lookup(title: str, path: str, key: str) -> None:
    program = f"import w2v_xp; w2v_xp.KeyedVectors.load({path!r}, mmap=True)[{key!r}]"
    seconds = measure_seconds(lambda: run_process(sys.executable, "-c", program))
    print_row(f"{title}, whole process", f"{seconds:.2f} s")


def _benchmark_vectors(context: Context, row_count: int, size: int, repeats: int) -> None:
    random, keys = np.random.default_rng(0), [f"word{i}" for i in range(row_count)]
    text, binary, native, analogies = (
        str(context.directory / name) for name in ("v.txt", "v.bin", "v.safetensors", "a.txt")
    )
    wv = KeyedVectors.from_arrays(keys, 0.3 * random.standard_normal((row_count, size), np.float32))
    wv.save_word2vec_format(binary, binary=True)
    wv.save(native)
    pair = [cls.load_word2vec_format(binary, binary=True) for cls in CLASSES]
    wv = pair[0]
    np.savetxt(
        analogies, random.choice(keys[:30_000], (2000, 4)), "%s", header=": all", comments=""
    )

    def run_queries(vectors: KeyedVectors, count: int = 100) -> object:
        return [vectors.most_similar(key) for key in keys[:count]]

    _compare("100 single queries", run_queries, pair, 3 * repeats)
    matrix = wv.vectors  # from now on, each query verifies the cached norms
    _compare("100 single queries, with a reference to the matrix", run_queries, pair, 3 * repeats)
    _compare("save text", lambda each: each.save_word2vec_format(text), pair, repeats)
    _compare("load text", lambda cls: cls.load_word2vec_format(text), CLASSES, repeats)
    _compare("load binary", lambda cls: cls.load_word2vec_format(binary, binary=True), CLASSES, 3)
    print_comparison(
        "1,000 queries in one call",
        measure_seconds(lambda: wv.most_similar_batch(keys[:1000])),
        measure_seconds(lambda: run_queries(pair[1], 1000), repeats),
    )
    _compare("2,000 analogies", lambda each: each.evaluate_word_analogies(analogies), pair, repeats)
    for title, path in ("text", text), ("binary", binary):
        program = f"import w2v_xp; w2v_xp.KeyedVectors.load({path!r})"
        peak = f"{measure_process(sys.executable, '-c', program).peak_mb:.0f} MB"
        print_row(f"peak memory loading {title}", peak, f"matrix {matrix.nbytes / 1e6:.0f} MB")
    _time_mapped_lookup("first mapped lookup", native, keys[7])


def _benchmark_subwords(context: Context, row_count: int, size: int) -> None:
    random, path = np.random.default_rng(0), str(context.directory / "subwords.bin")
    bucket, unknown_count = context.scale_size(2_000_000), context.scale_size(100_000)
    syllables = [first + last for first in "bdfgklmnprstvz" for last in "aeiouäö"]
    samples = random.choice(syllables, (2 * (row_count + unknown_count), 4)).tolist()
    words = list(dict.fromkeys(map("".join, samples)))
    keys, unknown = words[:row_count], words[row_count : row_count + unknown_count]
    wv = KeyedVectors.from_arrays(keys, random.standard_normal((row_count, size), np.float32))
    used_buckets = np.unique(hash_ngrams(keys, 3, 6, bucket)[1])
    values = random.standard_normal((len(used_buckets), size), np.float32)
    wv.ngrams = NgramTable(3, 6, bucket, used_buckets, values)
    wv.save_facebook_format(path)
    del wv, values

    pair, loaders = [], (KeyedVectors.load, load_facebook_vectors)
    _compare("load fastText's .bin", lambda load: pair.append(load(path)), loaders, 1)
    _compare(f"{len(unknown):,} unknown words", lambda each: each[unknown], pair, 3)
    subset = unknown[::10]
    title = f"{len(subset):,} unknown words, one by one"
    _compare(title, lambda each: [each[word] for word in subset], pair, 3)
    pair.clear()
    _time_mapped_lookup("first unknown word of a mapped .bin", path, unknown[0])
