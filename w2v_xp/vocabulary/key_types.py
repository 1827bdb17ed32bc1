"""Matching integer keys with their decimal strings, which text files cannot distinguish."""

import re
from collections.abc import Iterable

from w2v_xp.vocabulary.keys import Key

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")  # as `str` writes it, so not 007


def match_key_types(keys: list[Key], model_keys: Iterable[Key]) -> list[Key]:
    """Convert "42" to 42, or the reverse, where the model has only the converted key.

    One text id turns all ids of an event log into strings, and they must still update the same
    vectors. If the model stores all its numbers as integers, new numbers become integers too.
    Keys stay distinct: where `keys` has both forms, neither is converted.
    """
    existing, incoming = set(model_keys), set(keys)
    prefers_integers = any(not isinstance(key, str) for key in existing) and not any(
        isinstance(key, str) and _INTEGER.fullmatch(key) for key in existing
    )

    def match_key(key: Key) -> Key:
        if key in existing or (isinstance(key, str) and not _INTEGER.fullmatch(key)):
            return key
        converted = int(key) if isinstance(key, str) else str(key)
        is_preferred = converted in existing or (prefers_integers and isinstance(key, str))
        return converted if is_preferred and converted not in incoming else key

    return [*map(match_key, keys)]
