"""Reads a model's corpus once, in one process or sharded over a cluster."""

import logging
import zlib
from collections.abc import Callable, Sized
from dataclasses import replace

import numpy as np

from w2v_xp.backend import Device, resolve_device
from w2v_xp.corpus.corpus import Corpus, GeneratedScan, Scan, check_not_empty, scan_corpus
from w2v_xp.corpus.generated import GeneratedSource
from w2v_xp.corpus.ids import BREAK
from w2v_xp.corpus.read_ahead import take_scan
from w2v_xp.corpus.readers.sources import (
    ChunkSource,
    Source,
    get_source_signature,
    is_stream,
    to_source,
)
from w2v_xp.corpus.readers.text import TextCorpus
from w2v_xp.errors import CorpusError, OptionError
from w2v_xp.io.edge_lists import looks_like_edge_list
from w2v_xp.io.native.model import CorpusFingerprint
from w2v_xp.system.files import PathLike
from w2v_xp.training.distributed.cluster import Cluster
from w2v_xp.training.trimming import VocabularySelector, match_vocabulary
from w2v_xp.vocabulary.keys import Vocabulary

SAMPLED_IDS = 2**12  # that are checked for the form of an edge list

type CorpusFile = PathLike | Source

logger = logging.getLogger("w2v_xp")


def select_source(sentences: PathLike | Source | None, corpus_file: CorpusFile | None) -> Source:
    """Return the corpus that exactly one of the two arguments specifies."""
    if sentences is not None and corpus_file is None:
        if isinstance(sentences, str):
            raise CorpusError(
                "sentences must be lists of tokens, not a string: split the text first, "
                "or pass a path as corpus_file"
            )
        return to_source(sentences)
    if sentences is not None or corpus_file is None:
        raise OptionError("give either sentences or corpus_file")
    is_list = isinstance(corpus_file, list | tuple)
    return TextCorpus(corpus_file) if is_list else to_source(corpus_file)  # type: ignore[arg-type]


class CorpusCache:
    """Caches the last corpus that it read, for `train` to use after `build_vocab`.

    That is safe for unchanged files, and necessary for an exhausted generator. A pipe's text is
    cached until one run has trained on it, since the pipe may then deliver other text.
    Anything else, such as a list, may have been edited or shuffled, and is read again.
    """

    def __init__(self, cluster: Cluster, get_device: Callable[[], Device] = resolve_device) -> None:
        self.cluster, self.get_device = cluster, get_device  # where a generated corpus is computed
        self.is_pipe_consumed = False  # a run has started on the text from `_pipe`
        self._cached: Corpus | None = None
        self._signature: object = None
        self._generator: object = None
        self._pipe: object = None

    def read_and_select(
        self, source: Source, workers: int | None, selector: VocabularySelector
    ) -> Corpus:
        """Read `source`, and encode it with the vocabulary that `selector` selects from it."""
        signature, scan = (
            get_source_signature(source),
            self._scan_shard(source, workers, selector.base),
        )
        if isinstance(source, TextCorpus) and isinstance(scan, Scan) and not self.cluster.rank:
            _warn_if_edge_list(scan)
        vocabulary = self.cluster.select_vocabulary(scan.raw_vocabulary, selector.select_keys)
        return self._store_corpus(scan.encode(vocabulary, workers), source, signature)

    def read_with_vocabulary(
        self, source: Source, workers: int | None, vocabulary: Vocabulary, resuming: bool = False
    ) -> Corpus:
        """Return `source` encoded with `vocabulary`, from the cache if possible."""
        signature, cached = get_source_signature(source), self._cached
        if cached and cached.vocabulary.keys != vocabulary.keys[: len(cached.vocabulary)]:
            cached = None
        is_same_file = signature and signature == self._signature
        is_same_pipe = (resuming or not self.is_pipe_consumed) and _is_same(source, self._pipe)
        if cached and (
            is_same_pipe or (is_same_file and len(cached.vocabulary) == len(vocabulary))
        ):
            return _extend_vocabulary(cached, vocabulary)
        scan = self._scan_shard(source, workers, vocabulary)
        if not sum(self.cluster.allgather(len(scan.raw_vocabulary))):
            if cached and source is self._generator:
                return _extend_vocabulary(cached, vocabulary)
            check_not_empty(scan.raw_vocabulary)
        return self._store_corpus(scan.encode(vocabulary, workers), source, signature)

    def _scan_shard(
        self, source: Source, workers: int | None, base: Vocabulary | None
    ) -> Scan | GeneratedScan:
        shard = self.cluster.rank, self.cluster.size
        scan: Scan | GeneratedScan
        if isinstance(source, GeneratedSource):
            generator = source.create_generator(self.get_device(), shard)
            scan = GeneratedScan.from_generator(generator, workers)
        else:
            scan = take_scan(get_source_signature(source)) or scan_corpus(source, workers, shard)
        if base is None:
            return scan
        return replace(scan, raw_vocabulary=match_vocabulary(scan.raw_vocabulary, base))

    def _store_corpus(self, corpus: Corpus, source: Source, signature: object) -> Corpus:
        self._cached, self._signature = corpus, signature
        self._generator = None if isinstance(source, Sized | ChunkSource) else source
        self._pipe, self.is_pipe_consumed = source if is_stream(source) else None, False
        return corpus

    def get_totals(self, corpus: Corpus) -> tuple[int, int]:
        """Return the sentence count and the token count of all shards."""
        return sum(self.cluster.allgather(corpus.sentences)), sum(
            self.cluster.allgather(corpus.tokens)
        )

    def compute_fingerprint(self, corpus: Corpus) -> CorpusFingerprint:
        occurrences = self.cluster.allreduce_sum(corpus.occurrences)
        return {
            "words": [self.get_totals(corpus)[1], zlib.crc32(occurrences.data)],
            "order": self.cluster.allgather(corpus.checksum),
            "keys": len(corpus.vocabulary),
            "order_version": 2,
        }


def _warn_if_edge_list(scan: Scan) -> None:
    keys, ids = scan.raw_vocabulary.keys, scan.file.map_to_array()[:SAMPLED_IDS].tolist()
    text = "".join("\n" if index == BREAK else f"{keys[index]} " for index in ids)
    if looks_like_edge_list(text.splitlines()):
        logger.warning(
            "warning: this corpus looks like an edge list, but each line is read as a sentence, "
            "which gives poor node vectors: use --graph (RandomWalks in Python)"
        )


def _is_same(first: object, second: object) -> bool:
    """Whether two sources read the same paths with the same settings."""
    if first is second:
        return True
    if isinstance(first, ChunkSource) and type(second) is type(first):
        return all(_is_same(value, vars(second).get(name)) for name, value in vars(first).items())
    return isinstance(first, type(second)) and first == second


def _extend_vocabulary(corpus: Corpus, vocabulary: Vocabulary) -> Corpus:
    """Return `corpus` with `vocabulary`, which starts with the corpus's own keys."""
    occurrences = np.pad(corpus.occurrences, (0, len(vocabulary) - len(corpus.vocabulary)))
    return replace(corpus, vocabulary=vocabulary, occurrences=occurrences)
