"""One training run for the scoreboard: ours, at any concurrency, or gensim's."""

from typing import Any

from lockstep_launcher import LockstepLauncher

from board.concurrency import AllReduce, RoundRobinBackend, get_shard, run_on_ranks
from board.tasks import Sentences
from w2v_xp import CBOW, SGD, Corpus, FastText, KeyedVectors, SkipGram, Trainer, Word2Vec
from w2v_xp.backend import CPU
from w2v_xp.config import Options, SubwordOptions, apply_defaults
from w2v_xp.kernels.backend import TrainingBackend
from w2v_xp.kernels.cpu.backend import CpuBackend
from w2v_xp.kernels.gpu.backend import GpuBackend
from w2v_xp.training.backends.layers import TileBackend
from w2v_xp.training.distributed.merging import MergingBackend
from w2v_xp.training.subwords.backend import SubwordBackend
from w2v_xp.training.subwords.state import SubwordState

H100_MULTIPROCESSORS = 132


def resolve_options(corpus: Corpus, subwords: bool, settings: dict[str, Any]) -> Options:
    """Return the options that `Word2Vec` or `FastText` would use on `corpus`."""
    unspecified, counts = vars(Options()).keys() - settings.keys(), corpus.vocabulary.counts
    options = (SubwordOptions if subwords else Options)(**settings)
    sizes = len(counts), int(counts.sum()), corpus.tokens / corpus.sentences
    return apply_defaults(options, unspecified, {}, *sizes)


def train_w2v_xp(
    corpus: Corpus, concurrency: str, subwords: bool = False, **settings: Any
) -> KeyedVectors:
    """Each is "N" (round-robin threads), "N-free", "N-ranks", "tiles" or a simulated "gpu"."""
    options, words = resolve_options(corpus, subwords, settings), corpus.vocabulary
    count, _, mode = concurrency.partition("-")
    ranks = int(count) if mode == "ranks" else 1
    shards = [get_shard(corpus, rank, ranks) for rank in range(ranks)]

    def create_local_backend(model: CBOW | SkipGram, shard: Corpus) -> TrainingBackend:
        if concurrency == "tiles":
            return TileBackend(model, SGD(options.alpha), shard, options)
        if concurrency == "gpu":
            return GpuBackend(
                model, shard, options, options.alpha, LockstepLauncher(H100_MULTIPROCESSORS)
            )
        if mode:
            return CpuBackend(model, shard, options, int(count) // ranks)
        return RoundRobinBackend(model, shard, options, int(count))

    def train_rank(rank: int, allreduce_sum: AllReduce) -> KeyedVectors:
        model = (SkipGram if options.sg else CBOW)(
            len(words), options.vector_size, options.window, counts=words.counts, hs=options.hs,
            negative=options.negative, ns_exponent=options.ns_exponent, seed=options.seed,
        )  # fmt: skip
        wv = KeyedVectors.from_arrays(words.keys, model.word_vecs, words.counts)
        backend, merged = create_local_backend(model, shards[rank]), model.params
        if subwords:
            wv.ngrams = SubwordState(CPU).build_table(words.keys, None)
            backend = SubwordBackend(backend, model, wv.ngrams, shards[rank], options)
            merged = [
                backend.subword_weights.word_rows,
                backend.subword_weights.ngram_rows,
                *merged[1:],
            ]
        elif concurrency == "gpu":
            backend.min_segment_size = backend.length  # a real GPU trains this much in one launch
        if ranks > 1:
            backend = MergingBackend(
                backend, merged, allreduce_sum, rank, [len(s.ids) for s in shards]
            )
        trainer = Trainer(model, SGD(options.alpha))
        trainer.create_backend = lambda *_: backend
        trainer.fit_corpus(corpus, epochs=options.epochs, seed=options.seed)
        return wv

    return run_on_ranks(ranks, train_rank)


def train_with_updates(
    sentences: Sentences, updates: list[Sentences], subwords: bool, **settings: Any
) -> tuple[KeyedVectors, KeyedVectors]:
    """Return the vectors of the first corpus's keys, before and after the updates."""
    model = (FastText if subwords else Word2Vec)(sentences, workers=1, **settings)
    keys = list(model.wv)
    before = KeyedVectors.from_arrays(keys, model.wv[keys])
    for update in updates:
        model.build_vocab(update, update=True)
        model.train(update)
    return before, KeyedVectors.from_arrays(keys, model.wv[keys])


def train_gensim(sentences: Sentences, **settings: Any) -> KeyedVectors:
    from gensim import models

    wv = models.Word2Vec(sentences, **settings).wv
    return KeyedVectors.from_arrays(wv.index_to_key, wv.vectors)
