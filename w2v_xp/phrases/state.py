"""The data of a `Phrases`, and its conversion to and from the content of a file."""

import functools
import threading
from typing import Any

import pyarrow as pa

from w2v_xp.corpus.corpus import scan_corpus
from w2v_xp.corpus.phrase_joining import PhraseJoiner, is_phrase, split_phrase
from w2v_xp.errors import FormatError, StateError, warn_caller
from w2v_xp.io.gensim.archive import PickleFile
from w2v_xp.io.native.container import NativeFile
from w2v_xp.io.phrases import SavedPhrases, read_gensim_phrases, read_native_phrases
from w2v_xp.phrases.collocations import learn_phrases
from w2v_xp.phrases.counts import PhraseCounts, PhraseScores
from w2v_xp.phrases.options import PhraseOptions

MAX_DEFERRED_SENTENCES, MAX_DEFERRED_BYTES = 10_000, 2**23  # in one call; and in all
_COUNTING_LOCK = threading.RLock()  # two reading threads must not count the same sentences


def _raise_missing_scorer(**counts: int) -> float:
    raise StateError("these phrases had a custom scoring function: set .scoring to it again")


class PhraseState:
    """Options, phrases and counts. Without `passes`, the phrases are selected on first use."""

    def __init__(
        self, options: PhraseOptions, passes: list[PhraseScores] | None, counts: PhraseCounts | None
    ) -> None:
        self.options, self.selected_passes, self._counts = options, passes, counts

    @property
    def passes(self) -> list[PhraseScores]:
        if self.selected_passes is None:
            self.selected_passes = [self.get_counts().select_phrases(self.options)]
        return self.selected_passes

    @functools.cached_property
    def joiners(self) -> list[PhraseJoiner]:
        return [PhraseJoiner(scores, self.options.delimiter) for scores in self.passes]

    def _check_counts(self, for_update: bool) -> PhraseCounts:
        if self._counts is None:
            raise StateError("frozen phrases have no counts: create a new Phrases from the corpus")
        if for_update and len(self.selected_passes or ()) > 1:
            raise StateError("phrases of several passes cannot be changed: create a new Phrases")
        return self._counts

    def get_counts(self, for_update: bool = False) -> PhraseCounts:
        counts = self._check_counts(for_update)
        with _COUNTING_LOCK:
            if counts.uncounted:
                counts.add_counts(learn_phrases(scan_corpus(counts.uncounted), self.options)[1])
                counts.uncounted, counts.uncounted_size = [], 0
        return counts

    def defer_counting(self, sentences: object) -> "PhraseState | None":
        """Return the state with a short list of sentences added, or None for any other corpus.

        Counting has a fixed cost of milliseconds, so such lists are collected until the counts are
        read. Only what cannot fail later is deferred.
        """
        counts = self._check_counts(for_update=True)
        if not counts.token_count or type(sentences) is not list:
            return None
        if len(sentences) > MAX_DEFERRED_SENTENCES or set(map(type, sentences)) != {list}:
            return None
        try:
            size = sum(len(" ".join(sentence).encode()) for sentence in sentences)
        except (TypeError, UnicodeError):
            return None
        if not size or counts.uncounted_size + size > MAX_DEFERRED_BYTES:
            return None
        counts.uncounted += map(list, filter(None, sentences))  # the caller may reuse its lists
        counts.uncounted_size += size
        return PhraseState(self.options, None, counts)

    def drop_counts(self) -> "PhraseState":
        return PhraseState(self.options, self.passes, None)

    def to_saved(self) -> SavedPhrases:
        options = vars(self.options) | {"connector_words": sorted(self.options.connector_words)}
        options["scoring"] = None if callable(self.options.scoring) else self.options.scoring
        if not self._counts:
            return SavedPhrases(options, self.passes)
        passes, source = self.passes, self.get_counts().source
        counts = source() if callable(source) else source
        return SavedPhrases(options, passes, counts, self._counts.token_count)


def _convert_saved(saved: SavedPhrases) -> PhraseState:
    values: dict[str, Any] = dict(saved.options)
    if values["scoring"] is None:
        values["scoring"] = _raise_missing_scorer
    options = PhraseOptions(**values)
    connectors, passes = options.connector_words, None
    if saved.passes is not None:
        passes = [
            {
                words: score
                for key, score in scores.items()
                for words in (
                    split_phrase(key, options.delimiter, connectors) if type(key) is str else [key]
                )
                if is_phrase(words, connectors)
            }
            for scores in saved.passes
        ]
    if (source := saved.counts) is None:
        return PhraseState(options, passes, None)
    counts = PhraseCounts(source if isinstance(source, dict) else lambda: source, saved.token_count)
    return PhraseState(options, passes, counts)


def load_native(file: NativeFile, with_counts: bool) -> PhraseState:
    with file:
        try:
            return _convert_saved(read_native_phrases(file, with_counts))
        except FormatError:
            raise
        except (KeyError, TypeError, ValueError, pa.ArrowException) as error:
            raise file.make_corrupt_error(f"{type(error).__name__}: {error}") from None


def load_gensim(file: PickleFile) -> PhraseState:
    with file.wrap_errors():
        state = _convert_saved(read_gensim_phrases(file))
    if state.selected_passes:  # gensim applies the threshold to frozen phrases again
        scores, threshold = state.passes[0].items(), state.options.threshold or 0
        state.passes[0] = {phrase: score for phrase, score in scores if score > threshold}
    elif state.options.scoring is _raise_missing_scorer:
        warn_caller(f"{file.name}: skipped its scoring function: set .scoring to it again")
    return state
