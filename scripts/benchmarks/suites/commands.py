"""The other commands and methods, at one size and at ten times it. There is no baseline.

Times are CPU seconds, of all threads and child processes. Growth far over 10x is a bug, except for
every key's neighbours and every user's recommendations, which compare all pairs.
"""

import copy
import itertools
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from measurement import (
    CLI,
    EQUAL_SETTINGS,
    format_flags,
    print_row,
)

import w2v_xp
from suites.context import Context
from w2v_xp import (
    Classifier,
    EventLog,
    FastText,
    KeyedVectors,
    Phrases,
    RandomWalks,
    TextCorpus,
    Word2Vec,
    fasttext,
    read_corpus,
)

OPTIONS = EQUAL_SETTINGS | {"epochs": 1}
type Jobs = dict[str, Callable[[], object]]
SIZE, CALLS = 100, 1000  # dimensions; and repeats of a method that programs call in loops


def generate_words(count: int) -> list[str]:
    letters = np.random.default_rng(0).integers(ord("a"), ord("m"), (2 * count, 8), np.uint8)
    return list(dict.fromkeys(letters.view("S8")[:, 0].astype(str).tolist()))[:count]


def _generate_sentences(keys: list[str], count: int) -> list[list[str]]:
    """Each has 20 words, from a Zipf distribution."""
    indices = len(keys) ** np.random.default_rng(1).random((count, 20))
    return np.array(keys, object)[indices.astype(int) - 1].tolist()


def write_lines(path: Path, sentences: list[list[str]]) -> Path:
    path.write_text("".join(" ".join(sentence) + "\n" for sentence in sentences), "utf-8")
    return path


def _run_command(*arguments: object) -> None:
    process = subprocess.run(
        [*CLI, *map(str, arguments)], capture_output=True, text=True, check=False
    )
    if process.returncode:
        raise SystemExit(process.stderr)


def _repeat_jobs(jobs: dict[str, Callable[[str], object]], keys: list[str]) -> Jobs:
    return {
        f"{CALLS:,} x {title}": lambda job=job: [job(key) for key in keys[:CALLS]]
        for title, job in jobs.items()
    }


def _create_vector_jobs(directory: Path, row_count: int) -> Jobs:
    random, keys = np.random.default_rng(0), generate_words(row_count)
    matrix = random.standard_normal((row_count, SIZE), np.float32)
    wv = KeyedVectors.from_arrays(keys, matrix.copy(), 10**7 // np.arange(1, row_count + 1))
    subset = KeyedVectors.from_arrays(keys[: row_count // 5], matrix[: row_count // 5])
    binary, native, small, output = (
        directory / n for n in ("v.bin", "v.safetensors", "f.safetensors", "o")
    )
    wv.save_word2vec_format(binary, binary=True)
    wv.save(native)
    subset.save(small)
    sentences = _generate_sentences(keys, row_count // 2)
    texts, held_out = (
        write_lines(directory / "t.txt", sentences),
        write_lines(directory / "h.txt", sentences[::10]),
    )
    lines, quadruples = (
        texts.read_text("utf-8").splitlines(),
        random.choice(keys, (3000, 4)).tolist(),
    )
    pairs = write_lines(
        directory / "pairs", [[*quadruple[:2], str(random.random())] for quadruple in quadruples]
    )
    questions, mutable = (
        write_lines(directory / "questions", [[": all"], *quadruples]),
        copy.deepcopy(wv),
    )

    def get_suggestions() -> object:
        try:
            return wv[f"{keys[7]}z"]
        except KeyError as error:
            return str(error)

    loops = {
        "wv[key]": wv.__getitem__,
        "similarity": lambda key: wv.similarity(keys[7], key),
        "n_similarity": lambda key: wv.n_similarity(keys[:9], [key]),
        "get_mean_vector": lambda key: wv.get_mean_vector([*keys[:20], key]),
        "doesnt_match": lambda key: wv.doesnt_match([*keys[:3], key]),
        "most_similar_to_given": lambda key: wv.most_similar_to_given(key, keys[:9]),
        "most_similar, among 100": lambda key: wv.most_similar(key, among=keys[:100]),
        "encode": lambda key: wv.encode(f"{lines[0]} {key}"),
        "set_vecattr": lambda key: mutable.set_vecattr(key, "length", len(key)),
        "add_vector": lambda key: mutable.add_vector(f"new{len(mutable)}", wv[key]),
    }
    if find_spec("ot"):
        loops["wmdistance"] = lambda key: wv.wmdistance(keys[:9], [*keys[20:29], key])
    return _repeat_jobs(loops, keys) | {
        "w2v-xp similar, .bin": lambda: _run_command("similar", binary, keys[7]),
        "w2v-xp similar, .safetensors": lambda: _run_command("similar", native, keys[7]),
        "w2v-xp analogy": lambda: _run_command("analogy", native, *keys[:3]),
        "w2v-xp evaluate, 3,000 pairs": lambda: _run_command("evaluate", native, pairs),
        "w2v-xp evaluate --sequences": lambda: _run_command(
            "evaluate", native, held_out, "--sequences"
        ),
        "w2v-xp convert --center": lambda: _run_command(
            "convert", native, f"{output}.bin", "--center"
        ),
        "w2v-xp plot": lambda: _run_command("plot", native, *keys[:5], "-o", f"{output}.png"),
        "w2v-xp embed": lambda: _run_command("embed", native, texts, "-o", f"{output}.parquet"),
        "w2v-xp neighbours, a fifth": lambda: _run_command(
            "neighbours", small, "-o", f"{output}.csv"
        ),
        "save": lambda: wv.save(f"{output}.safetensors"),
        "load": lambda: KeyedVectors.load(native),
        "deepcopy": lambda: copy.deepcopy(wv),
        "save_projector, a fifth": lambda: subset.save_projector(f"{output}.tsv"),
        "intersect_word2vec_format": lambda: mutable.intersect_word2vec_format(binary),
        "most_similar_cosmul": lambda: wv.most_similar_cosmul(keys[:2], keys[2:3]),
        "rank": lambda: wv.rank(*keys[:2]),
        "relative_cosine_similarity": lambda: wv.relative_cosine_similarity(*keys[:2]),
        "get_normed_vectors": wv.get_normed_vectors,
        "unit_normalize_all": mutable.unit_normalize_all,
        "centered": wv.centered,
        "vectors_for_all": lambda: wv.vectors_for_all(keys, copy_vecattrs=True),
        "add_vectors": lambda: KeyedVectors(SIZE).add_vectors(
            keys, matrix, {"count": range(row_count)}
        ),
        "an unknown word's suggestions": get_suggestions,
        "encode, strings": lambda: wv.encode(lines),
        "encode, tokens": lambda: wv.encode(sentences),
        "neighbours, a fifth": subset.neighbours,
        "neighbours, among 1,000": lambda: wv.neighbours(among=keys[:1000]),
        "evaluate_word_analogies, 3,000": lambda: wv.evaluate_word_analogies(questions),
    }


def _create_subword_jobs(directory: Path, row_count: int) -> Jobs:
    keys, model = (
        generate_words(2 * row_count),
        FastText(min_count=1, bucket=4 * row_count, **OPTIONS),
    )
    text = write_lines(directory / "t.txt", _generate_sentences(keys[:row_count], row_count // 4))
    counts, unknown = dict.fromkeys(keys[:row_count], 5), keys[row_count:]
    model.build_vocab_from_freq(counts)
    model.train(corpus_file=text)
    wv, binary, native = model.wv, directory / "s.bin", directory / "s.safetensors"
    loops = {"an unknown word": wv.get_vector, "`in` for one": wv.__contains__}
    return _repeat_jobs(loops, unknown) | {
        "FastText, build_vocab_from_freq": lambda: FastText().build_vocab_from_freq(counts),
        "FastText, an epoch": lambda: model.train(corpus_file=text),
        "FastText, save": lambda: model.save(native),
        "FastText, load": lambda: FastText.load(native),
        "save_facebook_model": lambda: w2v_xp.save_facebook_model(model, binary),
        "load_facebook_model": lambda: w2v_xp.load_facebook_model(binary),
        "load_facebook_vectors": lambda: w2v_xp.load_facebook_vectors(binary),
        "as many unknown words": lambda: wv.lookup(unknown),
        "centered, with subwords": wv.centered,
        "prune_ngrams": wv.prune_ngrams,
        "vectors_vocab": lambda: wv.vectors_vocab,
        "buckets_word": lambda: wv.buckets_word,
        "w2v-xp similar, fastText's .bin": lambda: _run_command("similar", binary, unknown[0]),
    }


def _create_corpus_jobs(directory: Path, row_count: int) -> Jobs:
    sentences, random = (
        _generate_sentences(generate_words(row_count // 2), row_count // 2),
        np.random.default_rng(0),
    )
    text, native, output = (
        write_lines(directory / "t.txt", sentences),
        directory / "m.safetensors",
        directory / "o.bin",
    )
    words, phrases = TextCorpus(text, lowercase=True, tokenizer="words"), Phrases(sentences)
    Word2Vec(phrases[words], **OPTIONS).save(native)
    events = pd.DataFrame(
        random.integers([row_count, row_count // 9, 10**7], size=(10 * row_count, 3))
    )
    events.columns = ["user", "item", "time"]
    events.to_parquet(log := directory / "log.parquet")
    events.to_csv(table := directory / "log.csv")
    grouping, train_flags = (
        {"group_by": "user", "order_by": "time"},
        [*format_flags(OPTIONS), "-q", "-o", output],
    )
    flags = ["--column", "item", "--group-by", "user", "--order-by", "time"]
    return {
        "LineSentence, as lists": lambda: list(w2v_xp.LineSentence(text)),
        "Text8Corpus, read": lambda: read_corpus(w2v_xp.Text8Corpus(text)),
        "simple_preprocess": lambda: w2v_xp.simple_preprocess(text.read_text("utf-8")),
        "EventLog, Parquet": lambda: read_corpus(EventLog(log, "item", **grouping)),
        "EventLog, CSV": lambda: read_corpus(EventLog(table, "item", **grouping)),
        "EventLog, data frame": lambda: read_corpus(EventLog(events, "item", **grouping)),
        "Phrases, add_vocab and freeze": lambda: (phrases.add_vocab(sentences), phrases.freeze()),
        "Phrases, find_phrases": lambda: phrases.find_phrases(sentences),
        "Phrases, vocab": lambda: dict(phrases.vocab),
        "Phrases, to bytes and back": lambda: Phrases.from_bytes(phrases.to_bytes()),
        "w2v-xp phrases": lambda: _run_command("phrases", text, "-o", directory / "joined.txt"),
        "tune, 1 trial": lambda: w2v_xp.tune(sentences, trials=1, **OPTIONS),
        "w2v-xp tune, 1 trial": lambda: _run_command(
            "tune", log, *flags, "--trials", 1, *train_flags
        ),
        "w2v-xp train, events": lambda: _run_command("train", log, *flags, *train_flags),
        "w2v-xp train --update, phrases": lambda: _run_command(
            "train", text, "--update", native, *train_flags
        ),
    }


def _create_recommendation_jobs(directory: Path, row_count: int) -> Jobs:
    random, item_count = np.random.default_rng(0), row_count // 10
    users = random.integers(row_count // 4, size=3 * row_count)
    items = (20 * users + random.integers(20, size=len(users))) % item_count
    frame = pd.DataFrame({"user": users, "item": items, "time": np.arange(len(users))})
    frame.to_parquet(log := directory / "log.parquet")
    events = EventLog(frame, "item", group_by="user", order_by="time")
    catalogue = pd.DataFrame({"item": range(item_count), "category": np.arange(item_count) // 20})
    model, featured = (Word2Vec(events, epochs=1, item_features=f) for f in (None, catalogue))
    model.save(native := directory / "m.safetensors")
    keys, new_items = model.wv.index_to_key, itertools.count(item_count)
    histories, among = random.choice(keys, (CALLS, 5)).tolist(), keys[:100]
    flags = ["--column", "item", "--group-by", "user", "--order-by", "time"]
    return {
        f"{CALLS:,} x recommend": lambda: [*map(model.recommend, histories)],
        f"{CALLS:,} x recommend, among 100": lambda: [
            model.recommend(history, among=among) for history in histories
        ],
        f"{CALLS:,} x predict_output_word": lambda: [*map(model.predict_output_word, histories)],
        f"recommend_batch, {CALLS:,}": lambda: model.recommend_batch(histories),
        "recommend_table, all pairs": lambda: model.recommend_table(events),
        "evaluate_sequences, all pairs": lambda: model.wv.evaluate_sequences(events),
        "evaluate_recommendations": lambda: w2v_xp.evaluate_recommendations(events, epochs=1),
        "training with item_features": lambda: Word2Vec(events, epochs=1, item_features=catalogue),
        "100 x add_item_features": lambda: [
            featured.add_item_features({next(new_items): {"category": 1}}) for _ in range(100)
        ],
        "w2v-xp recommend, all pairs": lambda: _run_command(
            "recommend", native, log, *flags, "-o", directory / "o.parquet"
        ),
        "w2v-xp evaluate-log": lambda: _run_command("evaluate-log", log, *flags, "--epochs", 1),
    }


def _create_graph_jobs(directory: Path, row_count: int) -> Jobs:
    random, node_count = np.random.default_rng(0), row_count // 10
    sources = random.integers(node_count, size=row_count)
    targets = (sources + random.integers(1, 50, row_count)) % node_count
    edges, labels = directory / "edges.txt", directory / "labels.txt"
    np.savetxt(edges, np.column_stack([sources, targets]), "%d")
    np.savetxt(labels, [(node, 5 * node // node_count) for node in range(node_count)], "%d")
    walks, held_out = (graph := RandomWalks(edges)).hold_out_edges(0.1)
    wv = Word2Vec(walks, epochs=1, vector_size=16).wv
    wv.save(native := directory / "n.safetensors")
    return {
        "RandomWalks, read": lambda: read_corpus(RandomWalks(edges)),
        "RandomWalks, read with p and q": lambda: read_corpus(RandomWalks(edges, p=2, q=0.5)),
        "hold_out_edges": lambda: graph.hold_out_edges(0.1),
        "evaluate_links": lambda: w2v_xp.evaluate_links(wv, held_out, walks),
        "evaluate_node_labels": lambda: w2v_xp.evaluate_node_labels(wv, labels, walks),
        "w2v-xp train --graph": lambda: _run_command(
            "train", edges, "--graph", "--epochs", 1, "-q", "-o", directory / "o.bin"
        ),
        "w2v-xp evaluate --node-labels": lambda: _run_command(
            "evaluate", native, labels, "--node-labels", "--graph", edges
        ),
    }


def _create_classifier_jobs(directory: Path, row_count: int) -> Jobs:
    keys = generate_words(row_count // 2)
    sentences = _generate_sentences(keys, row_count // 2)
    labelled = [[f"__label__{sentence[0][0]}", *sentence] for sentence in sentences]
    text, lines = write_lines(directory / "t.txt", labelled), [*map(" ".join, sentences)]
    native, binary, output = (str(directory / name) for name in ("c.safetensors", "c.bin", "o.bin"))
    classifier = Classifier.train(text)
    classifier.save(native)
    options = {"bucket": row_count, "epoch": 1, "verbose": 0}
    supervised = fasttext.train_supervised(str(text), **options, wordNgrams=2)
    supervised.save_model(binary)
    unlabelled = write_lines(directory / "u.txt", sentences)
    model = fasttext.train_unsupervised(str(unlabelled), **options, minCount=1)
    text_loops = {
        "Classifier.predict": classifier.predict,
        "fasttext predict": supervised.predict,
        "fasttext get_sentence_vector, supervised": supervised.get_sentence_vector,
        "fasttext get_sentence_vector": model.get_sentence_vector,
        "fasttext get_line": supervised.get_line,
    }
    word_loops = {
        "fasttext get_word_vector": model.get_word_vector,
        "fasttext get_word_vector, supervised": supervised.get_word_vector,
        "fasttext get_word_id": model.get_word_id,
        "fasttext get_subwords": model.get_subwords,
        "fasttext get_input_vector": lambda _: model.get_input_vector(7),
    }
    loops = _repeat_jobs(text_loops, lines) | _repeat_jobs(word_loops, keys)
    return loops | {
        "Classifier.train": lambda: Classifier.train(text),
        "Classifier.predict": lambda: classifier.predict(lines),
        "Classifier.evaluate": lambda: classifier.evaluate(text),
        "Classifier.quantize": classifier.quantize,
        "Classifier.save": lambda: classifier.save(native),
        "Classifier.load": lambda: Classifier.load(native),
        "fasttext predict": lambda: supervised.predict(lines),
        "fasttext test": lambda: supervised.test(str(text)),
        "fasttext test_label": lambda: supervised.test_label(str(text)),
        "fasttext save_model": lambda: supervised.save_model(output),
        "fasttext load_model": lambda: fasttext.load_model(binary),
        "fasttext get_input_matrix": model.get_input_matrix,
        "fasttext get_words": lambda: model.get_words(include_freq=True),
        "fasttext get_nearest_neighbors": lambda: model.get_nearest_neighbors(keys[0]),
        "fasttext get_analogies": lambda: model.get_analogies(*keys[:3]),
        "w2v-xp train --supervised": lambda: _run_command(
            "train", "--supervised", text, "-q", "-o", directory / "o.safetensors"
        ),
        "w2v-xp predict": lambda: _run_command("predict", native, text),
        "w2v-xp evaluate, a classifier": lambda: _run_command("evaluate", native, text),
    }


def _measure_cpu_seconds(function: Callable[[], object]) -> float:
    def get_cpu_time() -> float:
        return time.process_time() + os.times().children_user + os.times().children_system

    start_time = get_cpu_time()
    function()
    return get_cpu_time() - start_time


def _benchmark_group(name: str, create_jobs: Callable[[Path, int], Jobs], context: Context) -> None:
    row_count = context.scale_size(20_000)
    print_row(f"{name} jobs, by input size", f"{row_count:,}", f"{10 * row_count:,}", "growth")
    directories = [Path(tempfile.mkdtemp(dir=context.directory)) for _ in range(2)]
    small, large = map(create_jobs, directories, (row_count, 10 * row_count))
    for title, job in small.items():
        if not title.startswith("w2v-xp"):
            job()  # imports and compiles
        first, second = _measure_cpu_seconds(job), _measure_cpu_seconds(large[title])
        print_row(title, f"{first:.3f} s", f"{second:.3f} s", f"{second / max(first, 1e-4):.1f}x")


GROUP_SUITES = {
    f"{name}-commands": partial(_benchmark_group, name, create_jobs)
    for name, create_jobs in {
        "vector": _create_vector_jobs,
        "subword": _create_subword_jobs,
        "corpus": _create_corpus_jobs,
        "recommendation": _create_recommendation_jobs,
        "graph": _create_graph_jobs,
        "classifier": _create_classifier_jobs,
    }.items()
}


def benchmark_commands(context: Context) -> None:
    for benchmark_group in GROUP_SUITES.values():
        benchmark_group(context)
