"""Tokens as one Arrow array of bytes, which can be hashed without holding the GIL.

A string is encoded as UTF-8. An integer is encoded as its digits, after a byte that UTF-8 never
uses.
"""

import reprlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v_xp.errors import CorpusError
from w2v_xp.vocabulary.keys import Key

PACKED_TYPE = pa.large_binary()
INTEGER_PREFIX = b"\xff"


def pack_keys(tokens: pa.Array | list[Key]) -> pa.Array:
    """Encode `tokens`. Raises `CorpusError` if one is neither a string nor an integer."""
    if isinstance(tokens, list):
        return pa.array(map(_pack_key, tokens), PACKED_TYPE)
    if tokens.type in (pa.string(), pa.large_string()):
        return tokens.cast(PACKED_TYPE)
    if pa.types.is_integer(tokens.type):
        return pc.binary_replace_slice(
            tokens.cast(pa.large_string()).cast(PACKED_TYPE), 0, 0, INTEGER_PREFIX
        )
    return pack_keys(tokens.to_pylist())


def unpack_keys(packed: pa.Array) -> list[Key]:
    """Decode the result of `pack_keys`."""
    try:
        return packed.cast(pa.large_string()).to_numpy(zero_copy_only=False).tolist()
    except pa.ArrowInvalid:  # an integer, or half of a surrogate pair
        return [
            int(raw[1:]) if raw.startswith(INTEGER_PREFIX) else raw.decode(errors="surrogatepass")
            for raw in packed.to_numpy(zero_copy_only=False)
        ]


def _pack_key(token: object) -> bytes:
    if isinstance(token, str):
        return token.encode(errors="surrogatepass")
    if isinstance(token, int | np.integer):
        return b"%b%d" % (INTEGER_PREFIX, token)
    is_nested = isinstance(token, list | np.ndarray)
    raise CorpusError(
        f"tokens must be strings or integers, not the {type(token).__name__} {reprlib.repr(token)}"
        f": {'is the corpus nested too deep?' if is_nested else 'convert or drop it'}"
    )
