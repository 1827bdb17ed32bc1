"""The methods that gensim has too, in wall time beside gensim's, on random vectors."""

import copy
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

import gensim
import numpy as np
from measurement import measure_seconds, print_comparison

import w2v_xp
from suites.commands import SIZE, generate_words, write_lines
from suites.context import Context

type Job = Callable[[Any], object]  # takes w2v_xp's object or gensim's
type KeyJob = Callable[[Any, str], object]


def compare_jobs(jobs: Mapping[str, Job], pair: Sequence[object], repeats: int = 3) -> None:
    """Print each job's median time on both objects, in alternating runs."""
    for title, job in jobs.items():
        runs = [[measure_seconds(partial(job, each), 1) for each in pair] for _ in range(repeats)]
        print_comparison(title, *map(statistics.median, zip(*runs, strict=True)))


def _repeat_for_keys(jobs: Mapping[str, KeyJob], keys: Sequence[str]) -> dict[str, Job]:
    def run_job(job: KeyJob, target: object) -> None:
        for key in keys:
            job(target, key)

    return {f"{len(keys):,} x {title}": partial(run_job, job) for title, job in jobs.items()}


def benchmark_vector_methods(context: Context) -> None:
    random, keys = np.random.default_rng(0), generate_words(context.scale_size(50_000))
    matrix, few = random.standard_normal((len(keys), SIZE), np.float32), keys[-9:]
    pair = [cls(SIZE) for cls in (w2v_xp.KeyedVectors, gensim.models.KeyedVectors)]
    for wv in pair:
        wv.add_vectors(keys, matrix)
        wv.fill_norms()
    rated = [[*words, str(random.random())] for words in random.choice(keys, (3000, 2)).tolist()]
    pairs, path = write_lines(context.directory / "pairs", rated), str(context.directory / "v")

    lookups: dict[str, KeyJob] = {
        "wv[key]": lambda wv, key: wv[key],
        "key in wv": lambda wv, key: key in wv,
        "get_index": lambda wv, key: wv.get_index(key),
        "get_vector": lambda wv, key: wv.get_vector(key),
        "get_vector, normalized": lambda wv, key: wv.get_vector(key, norm=True),
        "set_vecattr": lambda wv, key: wv.set_vecattr(key, "length", 8),
        "get_vecattr": lambda wv, key: wv.get_vecattr(key, "length"),
        "similarity": lambda wv, key: wv.similarity(few[0], key),
        "distance": lambda wv, key: wv.distance(few[0], key),
    }
    compare_jobs(_repeat_for_keys(lookups, keys[:5000]), pair, 5)
    comparisons: dict[str, KeyJob] = {
        "wv[10 keys]": lambda wv, key: wv[[*few, key]],
        "get_mean_vector": lambda wv, key: wv.get_mean_vector([*few, key]),
        "get_mean_vector, weighted": lambda wv, key: wv.get_mean_vector([*few, key], [2] * 10),
        "n_similarity": lambda wv, key: wv.n_similarity(few, [key]),
        "doesnt_match": lambda wv, key: wv.doesnt_match([*few[:3], key]),
        "distances, to 9 keys": lambda wv, key: wv.distances(key, few),
        "cosine_similarities": lambda wv, key: wv.cosine_similarities(wv[key], matrix[:100]),
        "most_similar_to_given": lambda wv, key: wv.most_similar_to_given(key, few),
        "most_similar, of 1,000": lambda wv, key: wv.most_similar(key, restrict_vocab=1000),
    }
    if find_spec("ot"):
        comparisons["wmdistance"] = lambda wv, key: wv.wmdistance(few, [*keys[:9], key])
    compare_jobs(_repeat_for_keys(comparisons, keys[:300]), pair)
    queries: dict[str, KeyJob] = {
        "most_similar, analogy": lambda wv, key: wv.most_similar([key, few[0]], [few[1]]),
        "most_similar, all scores": lambda wv, key: wv.most_similar(key, topn=None),
        "most_similar, topn=1000": lambda wv, key: wv.most_similar(key, topn=1000),
        "similar_by_vector": lambda wv, key: wv.similar_by_vector(wv[key]),
        "most_similar_cosmul": lambda wv, key: wv.most_similar_cosmul([key, few[0]], [few[1]]),
        "distances": lambda wv, key: wv.distances(key),
        "rank": lambda wv, key: wv.rank(key, few[0]),
        "relative_cosine_similarity": lambda wv, key: wv.relative_cosine_similarity(key, few[0]),
    }
    compare_jobs(_repeat_for_keys(queries, keys[:10]), pair)
    bulk_jobs: dict[str, Job] = {
        "wv[all keys]": lambda wv: wv[keys],
        "get_normed_vectors": lambda wv: wv.get_normed_vectors(),
        "vectors_for_all": lambda wv: wv.vectors_for_all(keys),
        "add_vectors": lambda wv: type(wv)(SIZE).add_vectors(keys, matrix),
        "1,000 x add_vector, preallocated": lambda wv: _add_each(type(wv)(SIZE, 1000), keys[:1000]),
        "evaluate_word_pairs": lambda wv: wv.evaluate_word_pairs(pairs, delimiter=" "),
        "deepcopy": copy.deepcopy,
        "save": lambda wv: wv.save(f"{path}.{type(wv).__module__}"),
        "load": lambda wv: wv.load(f"{path}.{type(wv).__module__}"),
        "save binary": lambda wv: wv.save_word2vec_format(path, binary=True),
        "unit_normalize_all": lambda wv: wv.unit_normalize_all(),
    }
    compare_jobs(bulk_jobs, pair)
    edits = {"wv[key] = vector": lambda wv, key: wv.__setitem__(key, matrix[0])}
    compare_jobs(_repeat_for_keys(edits, keys[:10]), pair)


def _add_each(wv: Any, keys: Iterable[str]) -> None:
    vector = np.ones(SIZE, np.float32)
    for key in keys:
        wv.add_vector(key, vector)


def benchmark_phrase_methods(context: Context) -> None:
    sentences = context.read_sentences()[: context.scale_size(10_000)]
    classes, path = (w2v_xp.Phrases, gensim.models.Phrases), context.directory / "phrases"
    pair = [cls(sentences, connector_words=w2v_xp.ENGLISH_CONNECTOR_WORDS) for cls in classes]

    def learn_in_batches(phrases: Any) -> None:
        learner = type(phrases)()
        for start in range(0, len(sentences), 100):
            learner.add_vocab(sentences[start : start + 100])
        learner[sentences[0]]

    jobs: dict[str, Job] = {
        "joining, with connector words": lambda phrases: [phrases[each] for each in sentences],
        "joining a corpus": lambda phrases: list(phrases[sentences]),
        "analyze_sentence": lambda phrases: [[*phrases.analyze_sentence(s)] for s in sentences],
        "find_phrases": lambda phrases: phrases.find_phrases(sentences),
        "export_phrases": lambda phrases: phrases.export_phrases(),
        "freeze": lambda phrases: phrases.freeze(),
        "add_vocab, 100 sentences at a time": learn_in_batches,
        "save": lambda phrases: phrases.save(f"{path}.{type(phrases).__module__}"),
        "load": lambda phrases: phrases.load(f"{path}.{type(phrases).__module__}"),
    }
    compare_jobs(jobs, pair)
    frozen = [phrases.freeze() for phrases in pair]
    compare_jobs({"joining, frozen": jobs["joining, with connector words"]}, frozen)
