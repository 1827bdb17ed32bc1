"""Reading a corpus once, into ids."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pyarrow as pa

from w2v_xp.config import Options, OptionValue
from w2v_xp.corpus.generated import GeneratedIds, PageCache, SentenceGenerator
from w2v_xp.corpus.ids import BLOCK, IdFile
from w2v_xp.corpus.readers.keys import pack_keys
from w2v_xp.corpus.readers.sources import Source, iterate_source_chunks, to_source
from w2v_xp.corpus.readers.token_chunks import TokenChunk, iterate_sentences
from w2v_xp.corpus.readers.token_ids import TokenIndex
from w2v_xp.corpus.readers.tokenizers import UNSEGMENTED_HINT, is_unsegmented
from w2v_xp.errors import CorpusError
from w2v_xp.system.files import PathLike
from w2v_xp.system.threads import map_in_background
from w2v_xp.vocabulary.keys import DROPPED, Vocabulary


@dataclass(frozen=True, eq=False)
class Corpus:
    """Sentences as word ids, ready to train on. `read_corpus` makes one.

    Attributes:
        vocabulary: Word `i` is `vocabulary.keys[i]`, and occurs `vocabulary.counts[i]` times.
        ids: Each sentence's ids, followed by -1. Words outside the vocabulary are omitted.
            The array is read-only, and mapped from a temporary file. While a model trains on
            `RandomWalks`, it is an object that generates any slice on demand.
        occurrences: Of each word here, which may not be the text that the vocabulary came from.
        checksum: Of `ids`, to identify the corpus.
        longest: The number of ids in the longest sentence.
        sentences: The number of sentences that were read.
        tokens: The number of tokens that were read, before any was omitted.
    """

    vocabulary: Vocabulary
    ids: np.ndarray | GeneratedIds
    occurrences: np.ndarray
    checksum: int
    longest: int
    sentences: int
    tokens: int


@dataclass(frozen=True, eq=False)
class Scan:
    """A corpus before its vocabulary is selected, with every key in order of appearance."""

    raw_vocabulary: Vocabulary
    file: IdFile
    default_options: Mapping[str, OptionValue] = field(default_factory=dict, kw_only=True)

    def get_default_options(self) -> Mapping[str, OptionValue]:
        return self.default_options

    def encode(self, vocabulary: Vocabulary, workers: int | None = None) -> Corpus:
        ids, occurrences = _map_keys(self.raw_vocabulary, vocabulary)
        file = self.file.remap_ids(ids, workers)
        totals = self.file.sentences, self.file.length - self.file.sentences
        return Corpus(
            vocabulary, file.map_to_array(), occurrences, file.checksum, file.longest, *totals
        )

    def __iter__(self) -> Iterator[list[Any]]:
        """Yield the sentences again, without reading their source."""
        size = max(BLOCK, 4 * len(self.raw_vocabulary))  # a chunk's cost grows with the keys too
        keys = pack_keys(self.raw_vocabulary.keys)
        return iterate_sentences(
            TokenChunk(keys, block) for block in self.file.iterate_blocks(size)
        )


@dataclass(frozen=True, eq=False)
class GeneratedScan:
    """The equivalent of a `Scan` for a generated corpus: only the counts are stored."""

    raw_vocabulary: Vocabulary
    pages: PageCache
    longest: int

    @classmethod
    def from_generator(cls, generator: SentenceGenerator, workers: int | None) -> "GeneratedScan":
        counts, longest = (pages := PageCache(generator, workers)).count_tokens()
        return cls(Vocabulary(generator.keys, counts), pages, longest)

    def encode(self, vocabulary: Vocabulary, workers: int | None = None) -> Corpus:
        new_ids, occurrences = _map_keys(self.raw_vocabulary, vocabulary)
        generator, ids = self.pages.generator, GeneratedIds(self.pages, new_ids)
        totals = len(generator.rows), int(self.raw_vocabulary.counts.sum())
        return Corpus(vocabulary, ids, occurrences, generator.checksum, self.longest, *totals)


def _map_keys(raw: Vocabulary, vocabulary: Vocabulary) -> tuple[np.ndarray, np.ndarray]:
    """Return the id of each key of `raw`, or DROPPED, and each id's count in `raw`."""
    ids, occurrences = vocabulary.get_ids(raw.keys), np.zeros(len(vocabulary), np.int64)
    occurrences[ids[ids != DROPPED]] = raw.counts[ids != DROPPED]
    return ids, occurrences


@runtime_checkable
class HasDefaultOptions(Protocol):
    """A corpus type for which other defaults are better than those for text."""

    def get_default_options(self) -> Mapping[str, OptionValue]:
        """Return values for the options that the user leaves unspecified."""


def get_corpus_defaults(source: object) -> dict[str, OptionValue]:
    return dict(source.get_default_options()) if isinstance(source, HasDefaultOptions) else {}


def scan_corpus(
    source: PathLike | Source,
    workers: int | None = None,
    shard: tuple[int, int] = (0, 1),
    should_stop: Callable[[], bool] = lambda: False,
) -> Scan:
    """Read shard `shard[0]` of `shard[1]` of `source`, unless it is a scan already.

    Raises:
        CancelledError: As soon as `should_stop` returns true.
    """
    if isinstance(source, Scan):
        return source
    index, file = TokenIndex(), IdFile()
    blocks = index.encode_chunks(iterate_source_chunks(to_source(source), workers, shard), workers)
    for _ in map_in_background(file.append_block, blocks, workers):
        if should_stop():
            raise CancelledError
    pa.default_memory_pool().release_unused()  # or Arrow would keep it throughout training
    return Scan(index.get_vocabulary(), file, default_options=get_corpus_defaults(source))


def check_not_empty(raw_vocabulary: Vocabulary) -> None:
    if not len(raw_vocabulary):
        raise CorpusError(
            "the corpus is empty: give it some text (a generator can be read only once)"
        )


def select_vocabulary(raw: Vocabulary, min_count: int, max_size: int | None) -> Vocabulary:
    """Return the frequent keys of `raw`, or raise a `CorpusError` that says why there are none."""
    check_not_empty(raw)
    vocabulary = raw.select_frequent(min_count, max_size)
    lacks_spaces = is_unsegmented(zip(raw.keys[:2000], raw.counts[:2000].tolist(), strict=True))
    if len(vocabulary):
        if lacks_spaces:
            warnings.warn(UNSEGMENTED_HINT, stacklevel=2)
        return vocabulary
    if lacks_spaces:
        raise CorpusError(f"no word reaches min_count={min_count}, and {UNSEGMENTED_HINT}")
    if (max_count := raw.counts.max()) >= min_count:
        raise CorpusError(
            f"the vocabulary is empty: more than max_final_vocab={max_size} words tie for the "
            f"highest count ({max_count}); increase max_final_vocab"
        )
    raise CorpusError(
        f"no word reaches min_count={min_count} (the highest count is {max_count}): "
        "lower min_count, or use more text"
    )


def read_corpus(
    source: PathLike | Source,
    min_count: int = Options.min_count,
    max_final_vocab: int | None = Options.max_final_vocab,
) -> Corpus:
    """Read a corpus once, choose its vocabulary and turn it into ids.

    Args:
        source: A path, a `TextCorpus`, lists of tokens, an array of walks or a list column.
        min_count: Words that occur fewer times are dropped.
        max_final_vocab: Raises `min_count` until at most this many words are left.

    Returns:
        The sentences as ids, which are assigned in order of falling count.

    Raises:
        CorpusError: If `source` is not made of sentences of tokens, or no word is left.

    Example:
        >>> corpus = read_corpus([["you", "say", "hello"], ["I", "say", "hello"]], min_count=2)
        >>> corpus.vocabulary.keys, corpus.ids.tolist()
        (['say', 'hello'], [0, 1, -1, 0, 1, -1])
    """
    options = Options(min_count=min_count, max_final_vocab=max_final_vocab)
    scanned = scan_corpus(source)
    vocabulary = select_vocabulary(
        scanned.raw_vocabulary, options.min_count, options.max_final_vocab
    )
    return scanned.encode(vocabulary)
