"""Named tokenizers, which split a run of text that contains no whitespace."""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterable

from w2v_xp.errors import OptionError, import_extra

type Tokenizer = Callable[[str], list[str]]

WHITESPACE = "whitespace"
TOKENIZERS = (WHITESPACE, "words", "japanese", "chinese")

# Thai, kana and Han: scripts that are written without spaces.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")
UNSEGMENTED_HINT = (
    "the text looks unsegmented, with no spaces between its words: "
    "use --tokenizer japanese or --tokenizer chinese (tokenizer= in TextCorpus)"
)


@functools.cache
def get_tokenizer(name: str) -> Tokenizer | None:
    """The tokenizer called `name`; None for "whitespace", which needs no further splitting."""
    if name not in TOKENIZERS:
        raise OptionError(f"tokenizer must be one of {', '.join(TOKENIZERS)}, not {name!r}")
    if name == WHITESPACE:
        return None
    import regex  # unlike `re`, it counts combining marks as part of a word

    # An emoji's marks and joiners count as `\w`, but start no word.
    word = regex.compile(r"(?![\p{M}\u200c\u200d])\w+(?:(?:['\u2019]|(?<=\d)[.,](?=\d))\w+)*")

    def find_words(text: str) -> list[str]:
        return word.findall(unicodedata.normalize("NFC", text))  # é is one character, or two

    if name == "words":
        return find_words
    segment = (
        _load_japanese_tokenizer() if name == "japanese" else import_extra("rjieba", "chinese").cut
    )
    return lambda text: [
        token for run in find_words(text) for token in ([run] if run.isascii() else segment(run))
    ]


def _load_japanese_tokenizer() -> Tokenizer:
    import_extra("unidic_lite", "japanese")
    tagger = import_extra("fugashi", "japanese").Tagger("-Owakati")
    return lambda text: tagger.parse(text).split()


def is_unsegmented(token_counts: Iterable[tuple[object, int]]) -> bool:
    """Whether much of the text is in tokens too long to be words of a script without spaces."""
    sizes = [
        (len(key) * count, len(_UNSPACED.findall(key[:100])) > 12)
        for key, count in token_counts
        if isinstance(key, str)
    ]
    return 3 * sum(size for size, too_long in sizes if too_long) > sum(size for size, _ in sizes)
