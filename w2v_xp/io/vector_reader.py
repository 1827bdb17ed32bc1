"""Reading a vector file, whose format is detected from its content."""

import codecs
import re
import statistics
from dataclasses import replace
from typing import IO

import numpy as np

from w2v_xp.errors import FormatError
from w2v_xp.io.decompression import open_decompressed
from w2v_xp.io.fasttext.reader import MAGIC, FastTextReader
from w2v_xp.io.gensim import vectors as gensim_vectors
from w2v_xp.io.gensim.safe_pickle import is_pickle
from w2v_xp.io.magic_bytes import describe_other_format
from w2v_xp.io.native.container import NativeFile, is_safetensors
from w2v_xp.io.native.vectors import read_native
from w2v_xp.io.streams import File, get_file_name, is_path
from w2v_xp.io.vectors.binary import read_binary
from w2v_xp.io.vectors.data import ReadOptions, VectorData
from w2v_xp.io.vectors.projector import read_projector
from w2v_xp.io.vectors.rows import MAX_ROW_BYTES, MAX_VECTOR_SIZE, RowCollector
from w2v_xp.io.vectors.text import (
    SAMPLE_LINE_COUNT,
    count_trailing_numbers,
    get_first_lines,
    is_number,
    read_text,
)
from w2v_xp.system.files import PathLike
from w2v_xp.vocabulary.keys import Key

HEADER = re.compile(rb"\s*(\d{1,18})[ \t]+(\d{1,18})[ \t]*(\r\n|\r|\n|$)")
MAGIC_BYTES = 2**12  # a format with a signature is detected from these
HEAD_BYTES = MAX_ROW_BYTES  # any other is detected from these


def read_vectors(file: File, options: ReadOptions) -> VectorData:
    name = get_file_name(file) + (f" ({options.member})" if options.member else "")
    with open_decompressed(file, options.member, options.member_suffix) as (stream, file_bytes):
        if options.encoding.startswith(("utf-16", "utf-32")):
            stream = codecs.EncodedFile(stream, "utf-8", options.encoding)  # noqa: PLW2901
            options = replace(options, encoding="utf-8")
        head = stream.read(min(MAGIC_BYTES, HEAD_BYTES))
        if not is_safetensors(head) and is_pickle(head):
            if is_path(file) and not options.member:  # its arrays may be in files beside it
                return _read_gensim(file, b"", options, name)
            return _read_gensim(stream, head, options, name)
        is_native, is_fasttext = is_safetensors(head), head.startswith(MAGIC)
        if not (is_native or is_fasttext) and (description := describe_other_format(head)):
            raise FormatError(f"{name} is {description}")
        if options.mmap and not (file_bytes and (is_native or is_fasttext)):
            raise FormatError(
                "only an uncompressed local .safetensors file or fastText model can be mapped: "
                f"omit mmap, or convert {name}"
            )
        if is_native:
            with NativeFile(file) if file_bytes else NativeFile(stream, name, head) as native_file:
                return read_native(native_file, options)
        if is_fasttext:
            data = (reader := FastTextReader(name, head, stream, file_bytes)).read_vectors(options)
            reader.skip_outputs()
            return data
        head += stream.read(max(0, HEAD_BYTES - MAGIC_BYTES))
        return _read_rows(get_file_name(file), name, head, stream, options, file_bytes).build_data()


def _read_gensim(file: File, head: bytes, options: ReadOptions, name: str) -> VectorData:
    index: dict[Key, int] | None = {} if options.limit is None and options.words is None else None
    all_keys, vectors, counts, table = gensim_vectors.read_vectors(file, options.mmap, head, index)
    if index and len(index) < len(all_keys):
        index = None  # building it again reports the duplicate key
    keys, rows = options.select_rows(all_keys)
    if len(keys) < len(all_keys):
        rows = np.arange(len(all_keys))[rows]  # an index array copies, which frees the other rows
        vectors, counts = vectors[rows], None if counts is None else counts[rows]
    table = table and replace(table, vectors=options.cast_values(table.vectors, name))
    return VectorData(
        keys, options.cast_values(vectors, name), counts, ngrams=table, key_to_index=index
    )


def _read_rows(
    path: PathLike, name: str, head: bytes, stream: IO[bytes], options: ReadOptions, file_bytes: int
) -> RowCollector:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise FormatError(
            f"{name} is UTF-16 text: read it with encoding='utf-16' (--encoding utf-16)"
        )
    head = head.removeprefix(codecs.BOM_UTF8)
    if not options.no_header and (rows := read_projector(path, name, head, stream, options)):
        return rows
    if options.no_header or not (header := HEADER.match(head)):
        rows = RowCollector(name, _infer_vector_size(name, head), None, options)
        read_text(head, stream, rows, lines_before=0)
        return rows
    header_count, size, body = int(header[1]), int(header[2]), head[header.end() :]
    if not 0 < size <= MAX_VECTOR_SIZE:
        raise FormatError(
            f"{name}: the header gives {size} dimensions; 1 to {MAX_VECTOR_SIZE:,} can be read"
        )
    rows = RowCollector(name, size, header_count, options)
    if _cannot_be_binary(body, size, header_count) if options.binary else _is_text(body, size):
        read_text(body, stream, rows, lines_before=len(header[0].splitlines()))
    else:
        rows.reserve_rows(file_bytes // (4 * size))
        read_binary(body, stream, rows)
    return rows


def _is_text(body: bytes, size: int) -> bool:
    """Most first rows end in a number; or, in a malformed file, no byte is binary."""
    lines = get_first_lines(body)
    numeric_count = sum(
        len(f := line.split()) > min(size, 2) and is_number(f[-1]) for line in lines
    )
    values = b"".join(re.sub(rb"^\S*", b"", line) for line in lines)
    if row := re.match(rb"[^ ]+ (.{%d})\n" % (4 * size), body, re.DOTALL):
        values += row[1]  # a float's byte may be a newline, and what follows is then no word
    return 2 * numeric_count > len(lines) or not re.search(rb"[^!-~\s]", values)


def _cannot_be_binary(body: bytes, size: int, header_count: int) -> bool:
    """The first rows are each a word and its numbers, and these do not take a float's 4 bytes."""
    lines = get_first_lines(body)
    return (
        len(lines) == min(header_count, SAMPLE_LINE_COUNT)
        and all(len(line.split()) > size and is_number(line.split()[-1]) for line in lines)
        and any(len(line.partition(b" ")[2]) != 4 * size for line in lines)
    )


def _infer_vector_size(name: str, head: bytes) -> int:
    lines = get_first_lines(head)
    first = lines[0] if lines else b""
    sizes = [*map(_count_row_values, lines[:6])] or [0]
    size, modal_size = sizes[0], statistics.mode(sizes[1:] or sizes)
    # The first word may be empty, or end in a number as `route 66` does; the next rows decide.
    if size != modal_size > 0 and (
        (first[:1].isspace() and len(first.split()) == modal_size)
        or len(first.partition(b"\t")[2].split()) == modal_size
        or (size == modal_size + 1 and first.split()[-size].isdigit())
    ):
        size = modal_size
    if not size:
        problem = f"starts with {first.strip()[:40]!r}" if first else "is empty"
        raise FormatError(
            f"{name} is not a vector file: it {problem}. It should start with 'rows dimensions', "
            "or with a word and its numbers, separated by spaces"
        )
    if size == 1 and all(line.split()[-1].isdigit() for line in lines):
        raise FormatError(
            f"{name} has word counts, not vectors: pass it as fvocab to load_word2vec_format"
        )
    return size


def _count_row_values(line: bytes) -> int:
    """A single tab before numbers that are separated by spaces ends the word."""
    after_tab = line.strip().partition(b"\t")[2]
    is_word_end = b"\t" not in after_tab and len(after_tab.split()) > 1
    return count_trailing_numbers(b"word " + after_tab if is_word_end else line)


def read_counts(path: File, keys: list[Key], encoding: str, errors: str) -> np.ndarray:
    """Read the counts of `keys` from word2vec.c's "word count" lines."""
    counts: dict[Key, int] = {}
    with open_decompressed(path) as (stream, _):
        for number, line in enumerate(stream, 1):
            if not (fields := line.removeprefix(codecs.BOM_UTF8).rsplit(None, 1)):
                continue
            if len(fields) == 1 and line.startswith(b" "):  # the empty key
                fields.insert(0, b"")
            if len(fields) < 2 or not fields[1].isdigit() or len(fields[1]) > 18:
                raise FormatError(
                    f"{get_file_name(path)}, line {number}: expected a word and its count"
                )
            counts[fields[0].decode(encoding, errors)] = int(fields[1])
    return np.array([counts.get(key, 0) for key in keys], np.int64)
