"""The walks' distribution, their reproducibility, and training on them without storing them."""

import itertools
import shutil
import sysconfig
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from w2v_xp import Callback, CorpusError, KeyedVectors, OptionError, RandomWalks, Word2Vec, to_cpu
from w2v_xp.backend import CPU
from w2v_xp.corpus import generated
from w2v_xp.corpus.corpus import GeneratedScan
from w2v_xp.corpus.ids import BREAK
from w2v_xp.kernels.gpu import backend as gpu_backend

# A triangle, a square, a self-loop and a leaf. Directed, it has mutual edges and a dead end.
EDGES = [(0, 1, 1), (1, 2, 3), (2, 0, 0.5), (2, 3, 2), (3, 4, 1), (4, 1, 5), (3, 3, 2), (2, 5, 1)]
EDGES += [(1, 0, 2), (3, 2, 1), (0, 2, 4)]
CLIQUES = [(u, v) for u in range(40) for v in range(u) if u // 10 == v // 10 or u == v + 10 == 10]
MPIEXEC = shutil.which("mpiexec", path=sysconfig.get_path("scripts"))


def generate_all(walks, device=CPU):
    generator = walks.create_generator(device, (0, 1))
    return to_cpu(generator.generate_rows(generator.rows))


def compute_node2vec_probabilities(weights, p, q):
    """The paper's definition, as an array indexed by the previous, current and next node."""
    factors = np.where(weights > 0, 1, 1 / q)
    np.fill_diagonal(factors, 1 / p)
    unnormalized = factors[:, None, :] * weights[None, :, :]
    return unnormalized / unnormalized.sum(axis=2, keepdims=True).clip(1e-300)


def assert_frequencies_match(counts, probabilities):
    totals = counts.sum(axis=-1, keepdims=True)
    deviations = np.sqrt(totals * probabilities * (1 - probabilities))
    assert (abs(counts - totals * probabilities) <= 4.5 * deviations + 1e-6).all()


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("is_weighted", [True, False])
@pytest.mark.parametrize(("p", "q"), [(1, 1), (0.25, 4), (4, 0.25), (2, 1), (1, 2), (0.1, 0.5)])
def test_transition_frequencies_match_node2vec(p, q, is_weighted, directed):
    weights = np.zeros((6, 6))
    for source, target, weight in EDGES:
        weights[source, target] += weight
        weights[target, source] += weight * (not directed and source != target)
    weights = weights if is_weighted else np.sign(weights)
    edges = [edge[: 2 + is_weighted] for edge in EDGES]
    rows = generate_all(RandomWalks(edges, 4000, 8, p, q, directed))
    triples = np.lib.stride_tricks.sliding_window_view(rows, 3, axis=1).reshape(-1, 3)
    counts, first_counts = np.zeros((6, 6, 6)), np.zeros((6, 6))
    np.add.at(counts, tuple(triples[triples[:, 2] != BREAK].T), 1)
    np.add.at(first_counts, tuple(rows[rows[:, 1] != BREAK, :2].T), 1)
    assert counts.sum(axis=2)[(weights > 0) & weights.any(axis=1)].min() > 300
    assert_frequencies_match(counts, compute_node2vec_probabilities(weights, p, q))
    assert_frequencies_match(first_counts, weights / weights.sum(1, keepdims=True).clip(1e-300))


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.integers(0, 7), st.integers(0, 7), st.sampled_from([1e-30, 1, 2, 1e30])),
        min_size=1,
    ),
    st.sampled_from([1e-9, 1, 1e9]),
    st.sampled_from([0.1, 1, 10]),
    st.booleans(),
)
def test_walks_follow_edges_and_end_only_at_dead_ends(edges, p, q, directed):
    links = {edge[:2] for edge in edges} | {edge[1::-1] for edge in edges if not directed}
    walks = list(RandomWalks(edges, 2, 5, p, q, directed))
    assert sorted(walk[0] for walk in walks) == sorted([*{n for e in links for n in e}] * 2)
    for walk in walks:
        assert {*itertools.pairwise(walk)} <= links
        assert len(walk) == 5 or all(source != walk[-1] for source, _ in links)


@pytest.mark.parametrize(("p", "q"), [(1, 1), (0.5, 2), (2, 0.5)])
@pytest.mark.parametrize("columns", [None, (1, 2)])
def test_every_device_generates_the_same_walks(device, p, q, columns):
    walks = RandomWalks(EDGES, 3, 6, p, q, directed=True, columns=columns)
    assert (generate_all(walks, device) == generate_all(walks)).all()


def test_walks_depend_only_on_the_seed(monkeypatch):
    walks = RandomWalks(EDGES, 7, 9, 0.5, 2, directed=True, seed=5)
    expected = list(walks)
    assert expected != list(RandomWalks(EDGES, 7, 9, 0.5, 2, directed=True, seed=6))
    monkeypatch.setattr(generated, "CPU_BLOCK_IDS", 40)
    assert list(RandomWalks(EDGES[::-1], 7, 9, 0.5, 2, directed=True, seed=5)) == expected
    shards = [walks.create_generator(CPU, (rank, 5)) for rank in range(5)]
    rows = np.concatenate([shard.generate_rows(shard.rows) for shard in shards])
    assert [row[row != BREAK].tolist() for row in rows] == expected


def test_a_seed_gives_the_walks_that_saved_checkpoints_expect():
    assert list(RandomWalks(EDGES, 1, 6, 0.5, 2))[:2] == [[5, 2, 5, 2, 1, 2], [0, 1, 0, 1, 0, 2]]


@pytest.mark.parametrize("min_count", [1, 30])
def test_any_slice_of_the_ids_can_be_generated(device, monkeypatch, min_count):
    walks = RandomWalks(EDGES, 5, 7, directed=True)
    sentences = list(walks)
    monkeypatch.setattr(generated, "CPU_BLOCK_IDS", 30)
    monkeypatch.setattr(generated, "GPU_BLOCK_IDS", 30)
    scan = GeneratedScan.from_generator(walks.create_generator(device, (0, 1)), 2)
    corpus = scan.encode(scan.raw_vocabulary.select_frequent(min_count))
    keys = corpus.vocabulary.keys
    assert (len(keys) < 6) == (min_count > 1) and keys
    rows = [[keys.index(node) for node in walk if node in keys] for walk in sentences]
    expected = [index for row in rows for index in row + [BREAK] * (8 - len(row))]
    for start, stop in (0, None), (3, 5), (20, 117), (230, 999), (50, 50), (8, 16):
        assert corpus.ids[start:stop].tolist() == expected[start:stop]
    assert corpus.occurrences.tolist() == [expected.count(i) for i in range(len(keys))]
    assert (corpus.sentences, corpus.tokens) == (30, sum(map(len, sentences)))


@pytest.mark.parametrize("options", [{}, {"deterministic": True}])
def test_training_equals_training_on_the_stored_walks(monkeypatch, options):
    monkeypatch.setattr(generated, "CPU_BLOCK_IDS", 1000)
    walks = RandomWalks(CLIQUES, 10, 20, 0.5, 2)
    options = walks.get_default_options() | options | {"workers": 1}
    actual, expected = Word2Vec(walks, **options), Word2Vec(**options)
    expected.reset_from(actual)  # for the same order of nodes with equal counts
    expected.train(list(walks))
    assert (actual.wv.vectors == expected.wv.vectors).all()


def test_node_vectors_separate_cliques(kernel_device, monkeypatch):
    monkeypatch.setattr(gpu_backend, "PAGE_SIZE", 2**12)
    walks = RandomWalks([*CLIQUES, (99, 99)], 10, 20, q=2)
    model = Word2Vec(walks, vector_size=16, device=kernel_device)
    assert (model.sg, model.window, model.min_count, model.sample) == (1, 10, 1, 0)
    assert sorted(model.wv.index_to_key) == [*range(40), 99]
    nearest = model.wv.most_similar_batch(range(40), topn=1)
    assert [result[0][0] // 10 for result in nearest] == [node // 10 for node in range(40)]
    assert model._session.cache._cached.ids.device == kernel_device


def test_dead_ends_get_more_epochs_and_every_node_a_vector():
    edges = [(node, node + 1, 1) for node in range(0, 100, 2)] + [(777, 0, 0)]
    model = Word2Vec(RandomWalks(edges, 1, 15, directed=True))
    assert (model.epochs, len(model.wv)) == (10, 101)


class Interrupt(Callback):
    def on_progress(self, model, progress):
        raise KeyboardInterrupt


def test_resuming_is_exact_and_checks_the_walks(tmp_path):
    options = {"workers": 1, "checkpoint": tmp_path / "run.safetensors"}
    expected = Word2Vec(RandomWalks(CLIQUES, q=2), workers=1)
    model = Word2Vec(callbacks=[Interrupt()], **options)
    model.build_vocab(RandomWalks(CLIQUES, q=2))
    with pytest.raises(KeyboardInterrupt):
        model.train(RandomWalks(CLIQUES, q=2))
    assert 0 < model.schedule.done < 1
    model.save(options["checkpoint"])
    for other in RandomWalks(CLIQUES, q=2, seed=2), RandomWalks(CLIQUES[1:], q=2):
        with pytest.raises(CorpusError, match="another corpus"):
            Word2Vec(other, resume=True, **options)
    resumed = Word2Vec(RandomWalks(CLIQUES, q=2), resume=True, **options)
    assert (resumed.wv.vectors == expected.wv.vectors).all()


def test_memory_does_not_grow_with_the_number_of_walks(monkeypatch):
    monkeypatch.setattr(generated, "CPU_BLOCK_IDS", 2**15)
    monkeypatch.setattr("tempfile.TemporaryFile", None)
    walks, model = RandomWalks(CLIQUES, 2500, 10), Word2Vec(workers=1)
    model.build_vocab(RandomWalks(CLIQUES))  # imports modules
    tracemalloc.start()
    model.build_vocab(walks)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.corpus_total_words == 10**6 and peak < 2 * 10**6  # the ids have 4 MB


def test_cooccurrences_are_counted_on_generated_walks():
    walks = RandomWalks(CLIQUES, 2, 10)
    actual, expected = (Word2Vec(c, cooccurrences=5, deterministic=True) for c in (walks, None))
    expected.reset_from(actual)
    expected.train(list(walks), epochs=1)
    np.testing.assert_equal(
        tuple(actual._state.cooccurrences), tuple(expected._state.cooccurrences)
    )


def test_an_update_adds_the_new_nodes():
    model = Word2Vec(RandomWalks(CLIQUES, 2, 10), deterministic=True)
    larger = RandomWalks([*CLIQUES, (0, 77)], 2, 10)
    old_keys = list(model.wv.index_to_key)
    model.build_vocab(larger, update=True)
    assert model.train(larger)[1] == 820
    assert model.wv.index_to_key == [*old_keys, 77]


@pytest.mark.skipif(not MPIEXEC, reason="needs the mpiexec of PyPI's mpich")
def test_ranks_share_the_walks(cli, tmp_path):
    np.savetxt(tmp_path / "edges.txt", CLIQUES, "%d")
    flags = "--graph", "--distributed", "--workers", 1, "-o", "v.safetensors"
    process = cli("train", "edges.txt", *flags, before=[MPIEXEC, "-n", "2"])
    assert "read 32,000 tokens in 400 sentences" in process.stderr
    wv = KeyedVectors.load(tmp_path / "v.safetensors")
    counts = np.bincount(np.concatenate(list(RandomWalks(CLIQUES))))
    assert wv.counts.tolist() == counts[wv.index_to_key].tolist()
    assert all(wv.most_similar(node, topn=1)[0][0] // 10 == node // 10 for node in range(40))


@pytest.mark.parametrize(
    "keywords",
    [{"p": 0}, {"q": 1e6}, {"walk_length": 1}, {"walks_per_node": 0}, {"columns": "ab"}],
    ids=str,
)
def test_an_invalid_argument_is_named(keywords):
    with pytest.raises(OptionError, match=f"{next(iter(keywords))} must be"):
        RandomWalks(EDGES, **keywords)
