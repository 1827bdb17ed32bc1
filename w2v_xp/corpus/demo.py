"""A demo corpus of English text from the standard library, which needs no download."""

import os
import re
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from w2v_xp.errors import CorpusError
from w2v_xp.system.files import PathLike, open_output

EXCLUDED_DIRECTORIES = {"site-packages", "dist-packages", "test", "tests", "idle_test", "encodings"}
DOCSTRING_OR_COMMENT = re.compile(r'"""(.*?)"""|((?:^[ \t]*#[^\n]*\n)+)', re.DOTALL | re.MULTILINE)
WORD = re.compile(r"[a-z]{2,}")


def demo_corpus() -> list[list[str]]:
    """The documentation strings and comments of Python's standard library, as lower-case words.

    It has about half a million words, a paragraph to a sentence, and varies with Python's version.

    Raises:
        CorpusError: This Python was installed without its library's source.

    Example:
        >>> any("socket" in sentence for sentence in demo_corpus())
        True
    """
    paragraphs = (
        paragraph
        for source in _read_library_sources()
        for docstring, comment in DOCSTRING_OR_COMMENT.findall(source.lower())
        for paragraph in (docstring or comment).split("\n\n")
    )
    if sentences := [words for words in map(WORD.findall, paragraphs) if words]:
        return sentences
    raise CorpusError("this Python's standard library has no .py files: use another corpus")


def save_demo_corpus(path: PathLike) -> None:
    """Write `demo_corpus` as a text file with a sentence on each line.

    Args:
        path: The file, compressed if its suffix says so.
    """
    with open_output(path) as file:
        file.write("".join(" ".join(words) + "\n" for words in demo_corpus()).encode())


def _read_library_sources() -> Iterator[str]:
    for directory, subdirectories, names in os.walk(sysconfig.get_path("stdlib")):
        subdirectories[:] = sorted(set(subdirectories) - EXCLUDED_DIRECTORIES)
        modules = sorted(name for name in names if name.endswith(".py"))
        yield from (Path(directory, name).read_text("latin-1") for name in modules)
