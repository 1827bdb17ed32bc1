"""Opening a path or a caller's binary stream. The caller's stream is never closed."""

import io
import os
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from typing import IO, TypeGuard, cast

from w2v_xp.errors import OptionError
from w2v_xp.system.files import PathLike, open_file, open_output

type File = PathLike | IO[bytes]


def is_path(file: object) -> TypeGuard[PathLike]:
    return isinstance(file, str | os.PathLike)


def get_file_name(file: File) -> str:
    """Return the name to use for `file` in messages."""
    name = file if is_path(file) else getattr(file, "name", None)
    return os.fspath(name) if is_path(name) else "the stream"


def _check_binary_stream(file: File, method: str) -> IO[bytes]:
    if isinstance(file, io.TextIOBase):
        raise OptionError(
            f"{get_file_name(file)} is open as text: open it with mode '{method[0]}b'"
        )
    if not hasattr(file, method):
        raise OptionError(f"expected a path or an open file, not {type(file).__name__}")
    return cast(IO[bytes], file)


class _NonClosingReader(io.RawIOBase):
    """Wraps any object with `read` as a raw stream whose `close` leaves that object open."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        data = self._file.read(len(view := memoryview(buffer)))
        view[: len(data)] = data
        return len(data)

    def seekable(self) -> bool:
        return hasattr(self._file, "seekable") and self._file.seekable()

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._file.seek(offset, whence)


def open_reader(file: File) -> IO[bytes]:
    """Open `file` without decompression. The caller closes the result."""
    if is_path(file):
        return open_file(file, compression="disable")
    return io.BufferedReader(_NonClosingReader(_check_binary_stream(file, "read")))


@contextmanager
def open_writer(file: File, append: bool = False) -> Iterator[IO[bytes]]:
    """Open `file` for writing. A path is compressed according to its suffix."""
    if not is_path(file):
        yield _check_binary_stream(file, "write")
        return
    with open_output(file, append) as stream:
        yield stream
