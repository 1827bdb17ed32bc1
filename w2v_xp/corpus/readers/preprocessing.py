"""The preprocessing that a model's text had, as plain JSON, and applying it to new texts."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import batched
from typing import Any, TypedDict

import numpy as np

from w2v_xp.corpus.ids import BREAK
from w2v_xp.corpus.phrase_joining import Phrase, PhraseJoiner, split_phrase
from w2v_xp.corpus.readers import token_chunks
from w2v_xp.corpus.readers.keys import unpack_keys
from w2v_xp.corpus.readers.splitting import split_text
from w2v_xp.corpus.readers.token_chunks import TokenChunk
from w2v_xp.corpus.readers.tokenizers import WHITESPACE, Tokenizer, get_tokenizer
from w2v_xp.errors import CorpusError, FormatError, OptionError
from w2v_xp.vocabulary.keys import Key


class PhrasePass(TypedDict):
    """One pass of phrase joining. `found` has each phrase's score, by its words joined by tabs."""

    connector_words: list[str]
    delimiter: str
    found: dict[str, float]


class PreprocessingConfig(TypedDict):
    """The value of `wv.reading`. `tokenizer` is None for a function: a file never names code."""

    lowercase: bool
    tokenizer: str | None
    phrases: list[PhrasePass]


def make_text_config(
    lowercase: bool = False, tokenizer: str | Tokenizer = WHITESPACE
) -> PreprocessingConfig:
    name = tokenizer if isinstance(tokenizer, str) else None
    return {"lowercase": bool(lowercase), "tokenizer": name, "phrases": []}


def add_phrase_passes(
    config: PreprocessingConfig | None,
    passes: Iterable[Mapping[Phrase, float]],
    connector_words: Iterable[str],
    delimiter: str,
) -> PreprocessingConfig:
    """Return a copy of `config` that also joins these phrases."""
    config, connectors = config or make_text_config(), sorted(connector_words)
    entries: list[PhrasePass] = [
        {
            "connector_words": connectors,
            "delimiter": delimiter,
            "found": {"\t".join(phrase): score for phrase, score in scores.items()},
        }
        for scores in passes
    ]
    return config | {"phrases": config["phrases"] + entries}


_joiner_cache: deque[tuple[PhrasePass, PhraseJoiner]] = deque(maxlen=8)


def _get_joiner(entry: PhrasePass) -> PhraseJoiner:
    """Cached by identity, so that encoding short texts one by one builds the trie only once."""
    for cached_entry, joiner in _joiner_cache.copy():
        if cached_entry is entry:
            return joiner
    connectors = frozenset(entry["connector_words"])
    phrases = (words for text in entry["found"] for words in split_phrase(text, "\t", connectors))
    _joiner_cache.append((entry, joiner := PhraseJoiner(phrases, str(entry["delimiter"]))))
    return joiner


def is_missing(cell: object) -> bool:
    """Whether `cell` is None, NaN or `pandas.NA`."""
    is_nan = isinstance(cell, float) and math.isnan(cell)
    return cell is None or is_nan or type(cell).__name__ == "NAType"


def iterate_values(texts: object) -> Iterable[Any]:
    """Return the values of a list or a column as Python objects."""
    if isinstance(texts, Mapping) or hasattr(texts, "columns") or not isinstance(texts, Iterable):
        raise CorpusError(f"pass a list or a column of texts, not a {type(texts).__name__}")
    return (scalar.as_py() for scalar in texts) if hasattr(texts, "to_pylist") else texts


class TextPreprocessor:
    """Converts strings and token lists to a model's tokens. The arguments override `config`."""

    def __init__(
        self,
        config: PreprocessingConfig | None,
        lowercase: bool | None = None,
        tokenizer: str | Tokenizer | None = None,
    ) -> None:
        config = make_text_config() | (config or make_text_config())
        self.lowercase = config["lowercase"] if lowercase is None else lowercase
        self.tokenizer = tokenizer or config["tokenizer"]
        try:
            self.joiners = [*map(_get_joiner, config["phrases"])]
        except (KeyError, TypeError, AttributeError) as error:
            raise FormatError(
                f"the phrases in wv.reading are corrupt ({error!r}): copy the model's file again"
            ) from None

    def make_chunk(self, texts: list[Any]) -> TokenChunk:
        """Return the tokens, with a BREAK after every text, including empty and missing ones."""
        texts = ["" if type(t) not in (str, list) and is_missing(t) else t for t in texts]
        if all(isinstance(text, str) for text in texts):
            chunk = self._split_strings(texts)
        else:
            strings = [text for text in texts if isinstance(text, str) and text]
            split = iter(_to_lists(self._split_strings(strings)) if strings else ())
            chunk = _to_chunk(
                (next(split) if t else []) if isinstance(t, str) else t for t in texts
            )
            chunk = token_chunks.lowercase_chunk(chunk) if self.lowercase else chunk
        return _to_chunk(self.join_phrases(_to_lists(chunk))) if self.joiners else chunk

    def join_phrases(self, sentences: Iterable[list[Key]]) -> Iterable[list[Key]]:
        for joiner in self.joiners:
            sentences = map(joiner.join, sentences)
        return sentences

    def tokenize(self, text: str) -> list[Key]:
        return _to_lists(self.make_chunk([text]))[0]

    def tokenize_all(self, texts: Iterable[object]) -> Iterator[list[Key]]:
        for batch in batched(texts, 1000):
            yield from _to_lists(self.make_chunk(list(batch)))

    def _split_strings(self, texts: list[str]) -> TokenChunk:
        if self.tokenizer is None:
            raise OptionError(
                "this model's tokenizer was a function, which is not saved: "
                "pass it as tokenizer=, or pass lists of tokens"
            )
        block = "".join([text.replace("\n", " ") + "\n" for text in texts]).replace("\ufeff", "")
        if not block.isascii():  # a truncated text may end in half of a surrogate pair
            block = block.encode(errors="ignore").decode()
        if isinstance(self.tokenizer, str):
            data = block.replace("\r", " ").encode()  # a CR would end the text
            return split_text(data, get_tokenizer(self.tokenizer), self.lowercase)
        lines = (token_chunks.to_lowercase(block) if self.lowercase else block).split("\n")[:-1]
        return _to_chunk(self.tokenizer(line) if line.strip() else [] for line in lines)


def _to_chunk(sentences: Iterable[object]) -> TokenChunk:
    return token_chunks.encode_tokens(token_chunks.flatten_sentences(sentences))


def _to_lists(chunk: TokenChunk) -> list[list[Key]]:
    """Return the sentences, including the empty ones."""
    keys = np.fromiter([*unpack_keys(chunk.keys), None], object)
    codes = chunk.codes[keys[chunk.codes] != ""]
    tokens, ends = keys[codes].tolist(), np.flatnonzero(codes == BREAK).tolist()
    return [tokens[start + 1 : end] for start, end in zip([-1, *ends], ends, strict=False)]
