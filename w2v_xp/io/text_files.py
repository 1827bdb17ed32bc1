"""Opening a file, a URL or standard input as text."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, cast

from w2v_xp.errors import CorpusError
from w2v_xp.system.files import READ_ERRORS, STANDARD_INPUT, open_file


@contextmanager
def open_text(
    path: str, encoding: str, wrap_stream: Callable[[IO[bytes]], io.RawIOBase] | None = None
) -> Iterator[IO[str]]:
    """Open `path` with universal newlines. Decoding and read errors become `CorpusError`.

    `wrap_stream` is applied to the binary stream before it is decoded.
    """
    is_stdin = path == STANDARD_INPUT
    with ExitStack() as stack:
        stream = sys.stdin.buffer if is_stdin else stack.enter_context(open_file(path))
        text = io.TextIOWrapper(
            cast(IO[bytes], wrap_stream(stream)) if wrap_stream else stream, encoding
        )
        stack.callback(text.detach if is_stdin else text.close)
        with wrap_read_errors(path, encoding):
            yield text


@contextmanager
def wrap_read_errors(path: str, encoding: str) -> Iterator[None]:
    """Turn decoding and read errors into a `CorpusError` that names `path`."""
    name = "standard input" if path == STANDARD_INPUT else path
    try:
        yield
    except UnicodeError as error:
        if path.lower().endswith(".zip"):
            raise CorpusError(f"{name} is a zip archive: extract it first") from None
        raise CorpusError(
            f"{name} is not {encoding} text ({getattr(error, 'reason', error)}): specify "
            "its encoding with --encoding (encoding=), such as cp1252 or utf-16. If the command "
            "also reads a model, that flag is --text-encoding"
        ) from None
    except READ_ERRORS as error:
        raise CorpusError(f"cannot read {name} ({error}): it may be truncated") from None
