"""`TokenChunk`, the dictionary-encoded form to which every type of corpus is converted."""

import math
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v_xp.corpus.ids import BREAK
from w2v_xp.corpus.readers.keys import pack_keys, unpack_keys
from w2v_xp.errors import CorpusError
from w2v_xp.vocabulary.keys import Key


class TokenChunk(NamedTuple):
    """The tokens `keys[codes]`, where a code may be BREAK.

    The empty string is not a token: splitting produces it for blank lines and repeated spaces.
    """

    keys: pa.Array  # from `keys.pack_keys`
    codes: np.ndarray


def is_list_type(data_type: pa.DataType) -> bool:
    return isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def flatten_sentences(
    sentences: Iterable[Any], max_tokens: float = math.inf
) -> tuple[list[Key], list[int]]:
    """Return the tokens of `sentences` and each sentence's end. Stops after `max_tokens`."""
    tokens: list[Key] = []
    ends = []
    for sentence in sentences:
        if type(sentence) is not list:
            check_sentence(sentence)
        tokens.extend(sentence.tolist() if isinstance(sentence, np.ndarray) else sentence)
        ends.append(len(tokens))
        if len(tokens) >= max_tokens:
            break
    return tokens, ends


def encode_tokens(flat: tuple[list[Key], list[int]]) -> TokenChunk:
    """Encode the result of `flatten_sentences`."""
    tokens, ends = flat
    with suppress(pa.ArrowException, UnicodeError, OverflowError, TypeError):
        array = pa.array(tokens)
        if (array.type == pa.string() or pa.types.is_integer(array.type)) and not array.null_count:
            return _encode_array(array, ends)
    # Strings mixed with integers, which Arrow cannot store, or invalid tokens, for which
    # `pack_keys` raises an error.
    return TokenChunk(
        pack_keys(tokens), np.insert(np.arange(len(tokens)), np.array(ends, np.intp), BREAK)
    )


def _encode_array(tokens: pa.Array, ends: list[int] | np.ndarray) -> TokenChunk:
    encoded = tokens.dictionary_encode()
    return TokenChunk(
        pack_keys(encoded.dictionary), np.insert(encoded.indices.to_numpy(), ends, BREAK)
    )


def check_sentence(sentence: object) -> None:
    """Raise `CorpusError` unless iterating over `sentence` gives tokens."""
    if isinstance(sentence, str | bytes):
        hint = "split it first, as in text.split(), or use TextCorpus(texts=...)"
    elif isinstance(sentence, Mapping):
        hint = "pass the field that holds the tokens"
    elif not isinstance(sentence, Iterable):
        hint = "drop missing rows, and give each sentence a list of its own"
    else:
        return
    raise CorpusError(
        f"a sentence must be a list of tokens, not the {type(sentence).__name__} "
        f"{reprlib.repr(sentence)}: {hint}"
    )


def to_lowercase(text: str) -> str:
    """`str.lower`, except that the dotted capital I becomes "i", not "i" and a combining dot."""
    return text.replace("\u0130", "i").replace("I\u0307", "i").lower()


def lowercase_chunk(chunk: TokenChunk) -> TokenChunk:
    keys = [to_lowercase(key) if isinstance(key, str) else key for key in unpack_keys(chunk.keys)]
    return TokenChunk(pack_keys(keys), chunk.codes)


def iterate_sentences(chunks: Iterable[TokenChunk]) -> Iterator[list[Any]]:
    """Decode `chunks` to lists of tokens, omitting empty sentences."""
    sentence: list[Key] = []
    for packed, codes in chunks:
        keys = unpack_keys(packed)
        is_token = np.array([*(key != "" for key in keys), True], bool)
        used = codes[is_token[codes]]
        tokens = np.fromiter([*keys, None], object)[used].tolist()
        start = 0
        for end in np.flatnonzero(used == BREAK).tolist():
            sentence += tokens[start:end]
            if sentence:
                yield sentence
            sentence, start = [], end + 1
        sentence += tokens[start:]


def encode_lists(sentences: pa.Array) -> TokenChunk:
    """Encode an Arrow array of lists of strings or integers. A null is an empty sentence."""
    tokens = sentences.flatten()
    if tokens.null_count:
        raise CorpusError("a sentence contains a missing token (null): remove or replace it")
    if pa.types.is_dictionary(tokens.type):
        tokens = tokens.dictionary_decode()
    if pa.types.is_nested(tokens.type):
        raise CorpusError(f"tokens must be strings or integers, not {tokens.type}")
    return _encode_array(tokens, np.cumsum(pc.list_value_length(sentences).fill_null(0).to_numpy()))
