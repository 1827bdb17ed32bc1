"""Joining known phrases into single tokens, and splitting such tokens into their words.

It is below `phrases/`, which learns phrases, because vectors apply a model's phrases to new text.
"""

from collections.abc import Container, Iterable, Iterator
from itertools import islice
from typing import Any

type Phrase = tuple[str, ...]  # a word, any connector words, and a word
type _TrieNode = dict[str, _TrieNode | tuple[int, str]]

MAX_DELIMITERS = 50  # at which one string is split
MAX_SPLITS = 200  # of one string; their number can grow exponentially with its length


class PhraseJoiner:
    """A trie of phrases. A leaf has the negative index of the first word, and the joined token."""

    def __init__(self, phrases: Iterable[Phrase], delimiter: str) -> None:
        self._root: _TrieNode = {}
        for phrase in phrases:
            node: Any = self._root
            for word in phrase[:-1]:
                node = node.setdefault(word, {})
            node[phrase[-1]] = 1 - len(phrase), delimiter.join(phrase)

    def join(self, sentence: Iterable[Any]) -> list[Any]:
        """Join from left to right. A word that ends one phrase does not start another."""
        tokens: list[Any] = []
        node: Any = None
        get_child = self._root.get
        for word in sentence:
            if node is None or word not in node:
                node = get_child(word)
            elif type(node := node[word]) is tuple:
                del tokens[node[0] :]
                word, node = node[1], None  # noqa: PLW2901
            tokens.append(word)
        return tokens


def is_phrase(words: Phrase, connectors: Container[str]) -> bool:
    """Whether `words` has connector words exactly between its first and its last."""
    is_connector = [word in connectors for word in words]
    return is_connector == [False, *[True] * (len(words) - 2), False]


def split_phrase(text: str, delimiter: str, connectors: Container[str]) -> Iterator[Phrase]:
    """Yield each phrase that joins to `text`: `a_b_c` gives `(a, b_c)` and `(a_b, c)`."""
    if delimiter:
        parts = text.split(delimiter, MAX_DELIMITERS)
    else:
        parts = [*text[:MAX_DELIMITERS], *filter(None, [text[MAX_DELIMITERS:]])]
    prefixes: list[tuple[Phrase, int]] = [((), 0)]  # each with the index of the next part
    for prefix, start in islice(prefixes, MAX_SPLITS):
        for end in range(start + 1, len(parts)):
            word = delimiter.join(parts[start:end])
            if (word in connectors) == bool(prefix):
                prefixes.append(((*prefix, word), end))
                if (last := delimiter.join(parts[end:])) not in connectors:
                    yield *prefix, word, last
