"""Opening a file that may be compressed or in a zip, detected by content, not by suffix."""

import io
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from w2v_xp.errors import FormatError
from w2v_xp.io.streams import File, get_file_name, is_path, open_reader
from w2v_xp.system.files import COMPRESSIONS, READ_ERRORS


@contextmanager
def open_decompressed(
    source: File, member: str | None = None, member_suffix: str = ""
) -> Iterator[tuple[IO[bytes], int]]:
    """Yield the content, and its size in bytes for an uncompressed local file or else 0."""
    with ExitStack() as stack:
        file, path = stack.enter_context(open_reader(source)), get_file_name(source)
        stream: Any = file if hasattr(file, "peek") else io.BufferedReader(file)
        try:
            if stream.peek(4).startswith(b"PK\x03\x04"):
                archive = stack.enter_context(zipfile.ZipFile(stream))
                name = _select_member(archive, path, member, member_suffix)
                stream = stack.enter_context(archive.open(name))
            elif member:
                raise FormatError(f"{path} is not a zip file, so it has no member {member!r}")
            for magic, library in COMPRESSIONS.items():
                if stream.peek(8).startswith(magic):
                    stream = stack.enter_context(library.open(stream))
                    break
            is_mappable = (
                stream is file and is_path(source) and os.path.isfile(os.path.expanduser(path))
            )
            yield stream, os.fstat(file.fileno()).st_size if is_mappable else 0
        except (*READ_ERRORS, zipfile.BadZipFile, UnicodeError) as error:
            raise FormatError(f"cannot read {path} ({error}): download it again") from None


def _select_member(archive: zipfile.ZipFile, path: str, member: str | None, suffix: str) -> str:
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", name)]
    matches = [n for n in names if not re.search(r"(?i)(^|/)(readme|licen[cs]e)[^/]*$|\.json$", n)]
    matches = [name for name in matches if name.lower().endswith(suffix)] or matches
    if member in names or (member is None and len(matches) == 1):
        return member or matches[0]
    raise FormatError(
        f"{path} contains {names[:20]}: extract the file that you need, or read its vectors with "
        "KeyedVectors.load(path, member=NAME) or w2v-xp convert --member NAME"
    )
