"""Escaping users' text for display."""

import re

# Control characters, line separators, overrides of writing direction, and lone surrogates.
_UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_unprintable(text: object) -> str:
    """Return `text` with each character that a terminal would interpret escaped."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(text))
