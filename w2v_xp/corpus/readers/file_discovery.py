"""Expanding a path into corpus files: the file itself, or those in a directory tree."""

import os
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from w2v_xp.errors import CorpusError, MissingExtraError
from w2v_xp.system.files import READ_ERRORS, STANDARD_INPUT, get_format_suffix, open_file

HEAD_BYTES = 2**18  # more than a row of the longest vectors, as text
OUTPUT_SUFFIXES = (".safetensors", ".png", ".svg")
# Hidden files, and the markers, metadata and uncommitted output of Spark, Hive and Dask.
IGNORED_PREFIXES: tuple[str, ...] = (
    ".",
    "_SUCCESS",
    "_committed_",
    "_started_",
    "_metadata",
    "_common_metadata",
)
IGNORED_PREFIXES += ("_temporary", "_spark_metadata", "_impala_insert_staging", "__MACOSX")
# The directories of transaction logs, which determine the data files that are current.
TABLE_MARKERS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}
SAFETENSORS_MAGIC = b"\0\0\0\0{"

_SHAPE = re.compile(rb"\d+ (\d{1,5})")
_FLOAT = re.compile(rb"-?\d+(?:\.\d+)?e[-+]?\d+|-?\d+\.\d+")


def list_files(path: str) -> list[str]:
    """The files in name order, without a directory's hidden files and training outputs."""
    if path == STANDARD_INPUT or "://" in path:
        return [path]
    root = Path(os.path.expanduser(path))
    if not path or not os.path.exists(root):
        is_prose = len(path.split()) > 2 and not root.suffix[1:].isalnum()
        hint = " (pass strings to TextCorpus as texts=)" if is_prose else ""
        raise FileNotFoundError(f"no such corpus file or directory: {path[:500]}{hint}")
    if not root.is_dir():
        return [str(root)]
    if not (
        files := sorted(file for file in _walk_directory(root) if not _is_training_output(file))
    ):
        raise CorpusError(f"the directory {path} holds no text files")
    return files


def _walk_directory(root: Path) -> Iterator[str]:
    """Follows symbolic links, but visits no directory twice, nor any ancestor of `root`."""
    visited = set(root.resolve().parents)
    queue = deque([root])
    while queue:
        directory = queue.popleft()
        if (real := directory.resolve()) in visited:
            continue
        visited.add(real)
        for entry in sorted(os.scandir(directory), key=lambda entry: entry.name):
            if (table_format := TABLE_MARKERS.get(entry.name)) and entry.is_dir():
                raise CorpusError(
                    f"{directory} is a {table_format} table, whose files may include deleted rows: "
                    "export it to Parquet, or pass it as a data frame (for Delta Lake, "
                    "polars.scan_delta(path))"
                )
            if entry.name.startswith(IGNORED_PREFIXES):
                continue
            if not entry.is_dir():
                yield entry.path
            elif entry.is_symlink():
                queue.append(Path(entry.path))  # last, so that a directory's real path is preferred
            else:
                queue.appendleft(Path(entry.path))


def _is_training_output(path: str) -> bool:
    """Whether this is a model, a checkpoint, vectors or a plot, saved beside the text."""
    if not os.path.isfile(path):
        return False  # reading a pipe would consume it
    suffix, head = get_format_suffix(path), _read_head(path)
    if suffix in OUTPUT_SUFFIXES or head[4:9] == SAFETENSORS_MAGIC:  # a checkpoint has any name
        return True
    first, second, *_ = *head.split(b"\n", 2), b""
    if path.endswith(".metadata.tsv"):  # ours has only the words
        return b"\t" not in first and _is_training_output(
            path.removesuffix(".metadata.tsv") + ".tsv"
        )
    if suffix == ".tsv":
        has_labels = os.path.exists(path.removesuffix(".tsv") + ".metadata.tsv")
        return has_labels and _is_vector(first.split())
    if suffix in (".bin", ".vec", ".txt") and (shape := _SHAPE.fullmatch(first)):
        numbers = second.split()[1:]
        if len(numbers) == int(shape[1]) and _is_vector(numbers):
            return True
        return suffix == ".bin" and not head.isascii()
    return False


def _read_head(path: str) -> bytes:
    try:
        with open_file(path) as stream:
            return stream.read(HEAD_BYTES)
    except (*READ_ERRORS, MissingExtraError):
        return b""  # reading it as text reports the error


def _is_vector(fields: list[bytes]) -> bool:
    """Whether most fields are floats. Rows of integer ids are a corpus."""
    return 2 * sum(bool(_FLOAT.fullmatch(field)) for field in fields) > len(fields)
