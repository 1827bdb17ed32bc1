"""`Phrases` and `FrozenPhrases`, which join collocations such as `new york` into one token."""

import itertools
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import replace
from numbers import Integral
from types import MappingProxyType
from typing import Any, ClassVar, NoReturn, Self

import pyarrow as pa

from w2v_xp.compat.removed_attributes import PHRASES_HINTS, make_attribute_error
from w2v_xp.config import check_positive_int, drop_ignored_keywords, suggest_option
from w2v_xp.corpus.corpus import Scan, check_not_empty, scan_corpus
from w2v_xp.corpus.phrase_joining import PhraseJoiner
from w2v_xp.corpus.readers.sources import Source
from w2v_xp.corpus.readers.token_chunks import check_sentence
from w2v_xp.errors import CorpusError, OptionError
from w2v_xp.io.gensim.archive import PickleFile, detect_pickle
from w2v_xp.io.native import container as native
from w2v_xp.io.phrases import to_tensors
from w2v_xp.io.streams import File
from w2v_xp.phrases.collocations import learn_phrases
from w2v_xp.phrases.corpus import JoinedCorpus, JoinedSequence
from w2v_xp.phrases.counts import PhraseCounts, PhraseScores
from w2v_xp.phrases.options import DEFAULT_PASSES, PhraseOptions, Scorer
from w2v_xp.phrases.state import PhraseState, load_gensim, load_native
from w2v_xp.system.files import PathLike
from w2v_xp.vectors.terms import is_key

ENGLISH_CONNECTOR_WORDS = frozenset(
    "a an the and or at by for from in of on to with without".split()  # noqa: SIM905
)


def _make_integer_error(tokens: list[Any]) -> CorpusError:
    return CorpusError(
        f"phrases need string tokens, not integers such as {reprlib.repr(tokens)}: convert each "
        "with str, save a table as Parquet with its ids as strings, or omit the phrases"
    )


def _list_tokens(sentence: Any) -> list[str]:
    """Return the tokens of `sentence` in a new list. An Arrow null is an empty sentence."""
    if type(sentence) is not list:
        if isinstance(sentence, pa.Scalar):
            sentence = sentence.as_py() if sentence.is_valid else []
        elif isinstance(sentence, pa.Array | pa.ChunkedArray):
            sentence = sentence.to_pylist()
        check_sentence(sentence)
    tokens = list(sentence)
    if tokens and type(tokens[0]) is not str:
        if isinstance(tokens[0], list):
            raise CorpusError("expected one sentence, not a list of them: use phrases[corpus]")
        if all(isinstance(token, Integral) for token in tokens):
            raise _make_integer_error(tokens)
    return tokens


def _expose_option(name: str, doc: str, settable: bool = False) -> Any:
    def set_option(phrases: "FrozenPhrases", value: Any) -> None:
        options = replace(phrases._state.options, **{name: value})
        phrases._state = PhraseState(options, None, phrases._state.get_counts(for_update=True))

    def get_option(phrases: "FrozenPhrases") -> object:
        return getattr(phrases._state.options, name)

    return property(get_option, set_option if settable else None, doc=doc)


class FrozenPhrases:
    """Phrases without the counts that they were selected from, which take most of the memory.

    Args:
        phrases_model: The `Phrases` to copy.
    """

    _has_counts: ClassVar[bool] = False
    _state: PhraseState

    min_count: int = _expose_option("min_count", "The minimum count of a phrase.", True)
    threshold: float = _expose_option("threshold", "The score that a phrase must exceed.", True)
    scoring: str | Scorer = _expose_option("scoring", "The score's name, or its function.", True)
    delimiter: str = _expose_option("delimiter", "The string between the words of a phrase.")
    connector_words: frozenset[str] = _expose_option("connector_words", "Words allowed inside one.")

    def __init__(self, phrases_model: "FrozenPhrases") -> None:
        if not isinstance(phrases_model, FrozenPhrases):
            raise OptionError(
                f"phrases_model must be a w2v_xp.Phrases, not {type(phrases_model).__name__}: "
                "save gensim's phrases, and open the file with Phrases.load"
            )
        self._state = phrases_model._state.drop_counts()

    @property
    def scores(self) -> list[PhraseScores]:
        """For each pass, the score of each phrase, by the tuple of its words."""
        return self._state.passes

    @property
    def phrasegrams(self) -> Mapping[str, float]:
        """The result of `export_phrases`, read-only."""
        return MappingProxyType(self.export_phrases())

    def __getattr__(self, name: str) -> NoReturn:
        raise make_attribute_error(type(self), name, PHRASES_HINTS)

    def __repr__(self) -> str:
        passes = self._state.selected_passes
        size = "not yet selected" if passes is None else f"{sum(map(len, passes))} phrases"
        options = f"min_count={self.min_count}, threshold={self.threshold}"
        return f"{type(self).__name__}<{size}, {options}>"

    def join(self, sentence: Iterable[str]) -> list[str]:
        """Return the tokens of one `sentence`, with its phrases joined.

        Raises:
            CorpusError: If it is not a list of tokens, or they are all integers, which match no
                phrase.
        """
        tokens = _list_tokens(sentence)
        for joiner in self._state.joiners:
            tokens = joiner.join(tokens)
        return tokens

    def __getitem__(self, text: Any) -> Any:
        """Return one sentence with its phrases joined, or a corpus that joins them lazily.

        The corpus supports `len`, indices and slices if `text` does.
        """
        if type(text) is list and text and type(text[0]) is str:
            joiners = self._state.joiners  # a fast path: programs call this once per sentence
            return joiners[0].join(text) if len(joiners) == 1 else self.join(text)
        if isinstance(text, str):
            raise CorpusError(
                "pass tokens, as in text.split(), or a TextCorpus for a file, not a string"
            )
        corpus_type = JoinedSequence if isinstance(text, Sized) else JoinedCorpus
        is_arrow = isinstance(text, pa.Array | pa.ChunkedArray)
        if isinstance(text, pa.Scalar):
            return self.join(text)
        if is_arrow:
            head = text[:1].to_pylist()
        elif isinstance(text, Iterator):
            head = list(itertools.islice(text, 1))
            text = itertools.chain(head, text)
        elif hasattr(text, "__len__"):
            head = list(itertools.islice(text, 1))
        else:
            return corpus_type(self, text)
        is_sentence = is_key(head[0]) if head else not is_arrow
        if not is_sentence:
            return corpus_type(self, text)
        tokens, is_column = self.join(text), is_arrow or hasattr(text, "iloc")
        if is_column and 2 * sum(" " in str(token) for token in tokens) > len(tokens):
            raise CorpusError(
                "the column has unsplit texts: pass TextCorpus(column), or list(column) if it is "
                "one sentence whose tokens contain spaces"
            )
        return tokens

    def analyze_sentence(self, sentence: Iterable[str]) -> Iterator[tuple[str, float | None]]:
        """Yield each token of the joined `sentence`, and its score if it is a phrase or None."""
        pairs: list[tuple[str, float | None]] = [(word, None) for word in _list_tokens(sentence)]
        for scores, joiner in zip(self.scores, self._state.joiners, strict=True):
            tokens, inputs, pairs = joiner.join(word for word, _ in pairs), iter(pairs), []
            for token in tokens:
                text, score = next(inputs)
                words = [text]
                while text != token:
                    words.append(next(inputs)[0])
                    text = self.delimiter.join(words)
                pairs.append((token, scores[tuple(words)] if words[1:] else score))
        return iter(pairs)

    def find_phrases(self, sentences: Iterable[Iterable[str]]) -> dict[str, float]:
        """Return the phrases that occur in `sentences`, with their scores."""
        pairs = itertools.chain.from_iterable(map(self.analyze_sentence, sentences))
        return {token: score for token, score in pairs if score is not None}

    def score_candidate(
        self, word_a: str, word_b: str, in_between: Iterable[str]
    ) -> tuple[str, float] | tuple[None, None]:
        """Return the phrase that some words form and its score, or `(None, None)`.

        Args:
            word_a: The first word.
            word_b: The last word.
            in_between: The connector words between them.
        """
        phrase = (word_a, *in_between, word_b)
        matches = [scores[phrase] for scores in self.scores if phrase in scores]
        return (self.delimiter.join(phrase), matches[0]) if matches else (None, None)

    def export_phrases(self) -> dict[str, float]:
        """Return each phrase and its score, highest first."""
        pairs = [pair for scores in self.scores for pair in scores.items()]
        result: dict[str, float] = {}
        for phrase, score in sorted(pairs, key=lambda pair: -pair[1]):
            result.setdefault(self.delimiter.join(phrase), score)
        return result

    def save(self, path: File, **storage: object) -> None:
        """Write the phrases, their options and any counts as a safetensors file.

        A scoring function is not saved, but the phrases that it selected are.

        Args:
            path: A path or an open file. It is compressed as its suffix says.
            **storage: gensim's keywords, such as `sep_limit`, which are ignored.
        """
        native.check_storage_keywords(storage)
        native.write_tensors(path, to_tensors(self._state.to_saved()), {})

    def to_bytes(self) -> bytes:
        """Return the content of the file that `save` writes."""
        return native.to_bytes(to_tensors(self._state.to_saved()), {})

    @classmethod
    def load(cls, path: File, mmap: str | None = None) -> Self:
        """Read a file from `save`, or the phrases that gensim 0.13 to 4.4 saved, frozen or not.

        Nothing that gensim's pickle names is imported or run.

        Args:
            path: A path or an open file.
            mmap: Ignored.

        Raises:
            FormatError: If the file is corrupt, or does not contain phrases.
        """
        if isinstance(file := detect_pickle(path), PickleFile):
            return cls._from_state(load_gensim(file))
        return cls._from_state(load_native(native.NativeFile(file), cls._has_counts))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Like `load`, for the `data` that `to_bytes` returned."""
        return cls._from_state(load_native(native.NativeFile(data), cls._has_counts))

    @classmethod
    def _from_state(cls, state: PhraseState) -> Self:
        phrases = cls.__new__(cls)
        phrases._state = state if cls._has_counts else state.drop_counts()
        return phrases

    def __reduce__(self) -> tuple[object, ...]:
        public_name = native.PublicName(f"w2v_xp:{type(self).__name__}.from_bytes")
        attributes = {name: value for name, value in vars(self).items() if name != "_state"}
        constructor = public_name if type(self).__module__ == __name__ else self.from_bytes
        return constructor, (self.to_bytes(),), attributes or None


Phraser = FrozenPhrases


class Phrases(FrozenPhrases):
    """Learns phrases from a corpus; `phrases[sentence]` and `phrases[corpus]` then join them.

    Setting `min_count`, `threshold` or `scoring` selects the phrases again from the counts.

    Args:
        sentences: A path, a `TextCorpus` or lists of strings, which is read once. If None, call
            `add_vocab` later.
        min_count: The minimum count of a phrase.
        threshold: The score that a phrase must exceed. Default: 10, or 0.5 with "npmi".
        max_vocab_size: Ignored: counts are exact, and take 16 bytes per pair.
        delimiter: The string between the words of a phrase. It may be empty.
        scoring: "default" for Mikolov's score, "npmi" for one from -1 to 1, or a function of
            `worda_count`, `wordb_count`, `bigram_count`, `len_vocab`, `min_count` and
            `corpus_word_count`.
        connector_words: Words allowed inside a phrase, as in `bank_of_america`.
        passes: Each pass runs on the output of the previous one, and so finds longer phrases.
        **ignored: Those of gensim's keywords that change no result.

    Raises:
        OptionError: If an option is unknown or out of range.
        CorpusError: If the corpus is empty, or its tokens are not strings.

    Example:
        >>> text = [[f"w{i}", "new", "york", f"x{i}"] for i in range(50)]
        >>> Phrases(text, threshold=1)[["I", "like", "new", "york"]]
        ['I', 'like', 'new_york']
    """

    _has_counts = True

    def __init__(
        self,
        sentences: PathLike | Source | None = None,
        min_count: int = PhraseOptions.min_count,
        threshold: float | None = PhraseOptions.threshold,
        max_vocab_size: int | None = None,
        delimiter: str = PhraseOptions.delimiter,
        *,
        scoring: str | Scorer = "default",
        connector_words: Iterable[str] = PhraseOptions.connector_words,
        passes: int = DEFAULT_PASSES,
        **ignored: object,
    ) -> None:
        for name in drop_ignored_keywords(ignored):
            hint = suggest_option(name, [*vars(PhraseOptions()), "passes"])
            raise OptionError(f"Phrases has no option {name!r}{f': {hint}' if hint else ''}")
        options = PhraseOptions(min_count, threshold, scoring, delimiter, connector_words)  # type: ignore[arg-type]
        self._state = PhraseState(options, [{}], PhraseCounts({}, 0))
        if check_positive_int("passes", passes) > 1 and sentences is None:
            raise OptionError(f"passes={passes} needs the whole corpus at once: pass sentences")
        if sentences is not None:
            check_not_empty((corpus := _scan_words(sentences)).raw_vocabulary)
            scores, counts = learn_phrases(corpus, options)
            results = [scores]
            for _ in range(1, passes):
                corpus = scan_corpus(map(PhraseJoiner(results[-1], delimiter).join, corpus))
                results.append(learn_phrases(corpus, options)[0])
            self._state = PhraseState(options, results, counts)

    @property
    def vocab(self) -> Mapping[str, int]:
        """The count of each word and each candidate phrase, read-only."""
        return MappingProxyType(self._state.get_counts().table)

    @property
    def corpus_word_count(self) -> int:
        """The number of tokens that were counted."""
        return self._state.get_counts().token_count

    def add_vocab(self, sentences: PathLike | Source) -> None:
        """Count more text. The phrases are then selected from all the text so far.

        Args:
            sentences: A corpus, as for the constructor.

        Raises:
            StateError: These phrases were loaded from a frozen file, or have several passes.
        """
        if state := self._state.defer_counting(sentences):
            self._state = state
            return
        options, counts = self._state.options, self._state.get_counts(for_update=True)
        if not len((corpus := _scan_words(sentences)).raw_vocabulary):
            return
        scores, new_counts = learn_phrases(corpus, options)
        if counts.token_count or counts.table:  # old gensim files have no token count
            counts.add_counts(new_counts)
            self._state = PhraseState(options, None, counts)
        else:
            self._state = PhraseState(options, [scores], new_counts)

    def freeze(self) -> FrozenPhrases:
        """Return these phrases without their counts, for less memory and a smaller file."""
        return FrozenPhrases(self)


def _scan_words(sentences: PathLike | Source) -> Scan:
    corpus = scan_corpus(sentences)
    if integers := [key for key in corpus.raw_vocabulary.keys if not isinstance(key, str)]:
        raise _make_integer_error(integers)
    return corpus
