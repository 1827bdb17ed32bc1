"""Reading a classifier in the format that its content shows, and writing one by suffix."""

import json
import os
from contextlib import suppress

from w2v_xp.backend.array_ops import suppress_overflow_warnings
from w2v_xp.errors import FormatError
from w2v_xp.io.classifiers.data import ClassifierData
from w2v_xp.io.classifiers.fasttext import read_fasttext_classifier, write_fasttext_classifier
from w2v_xp.io.classifiers.native import read_native_classifier, write_native_classifier
from w2v_xp.io.decompression import open_decompressed
from w2v_xp.io.fasttext.reader import HEADER, MAGIC, SUPERVISED, FastTextReader, Header
from w2v_xp.io.magic_bytes import describe_other_format
from w2v_xp.io.native.container import NativeFile, check_compression_suffix, is_safetensors
from w2v_xp.io.streams import File, get_file_name, is_path
from w2v_xp.system.files import PathLike, check_writable, get_format_suffix, is_remote, open_output

FASTTEXT_SUFFIXES = ".bin", ".ftz"
HEAD_BYTES = 2**16  # includes the whole safetensors header of a classifier


def is_classifier_file(path: PathLike) -> bool:
    """Whether the header of `path` is a classifier's. A pipe is not read, and gives False."""
    if not (is_remote(path) or os.path.isfile(os.path.expanduser(path))):
        return False
    with (
        suppress(ValueError, LookupError, TypeError, RecursionError, FormatError),
        open_decompressed(path, member_suffix=".bin") as (stream, _),
    ):
        head = stream.read(HEAD_BYTES)
        if head.startswith(MAGIC) and len(head) >= HEADER.size:
            return Header(*HEADER.unpack_from(head)).model == SUPERVISED
        if is_safetensors(head):
            entries = json.loads(head[8 : 8 + int.from_bytes(head[:8], "little")])
            return "classifier" in json.loads(entries["__metadata__"]["w2v_xp"])
    return False


def read_classifier(file: File) -> ClassifierData:
    """Read fastText's `.bin` or `.ftz`, or the native format, compressed or not.

    Raises:
        FormatError: The file is not a classifier, or is truncated or corrupt.
    """
    name = get_file_name(file)
    vectors_error = FormatError(
        f"{name} is not a classifier: read word vectors with KeyedVectors.load, or train a "
        "classifier with w2v-xp train --supervised"
    )
    source: FastTextReader | NativeFile
    with open_decompressed(file, member_suffix=".bin") as (stream, file_bytes):
        head = stream.read(HEAD_BYTES)
        if is_safetensors(head):
            with NativeFile(file) if file_bytes else NativeFile(stream, name, head) as source:
                if "classifier" not in source.metadata:
                    raise vectors_error
                data = read_native_classifier(source)
        elif head.startswith(MAGIC):
            source = FastTextReader(name, head, stream, file_bytes)
            if source.header.model != SUPERVISED:
                raise vectors_error
            with suppress_overflow_warnings():
                data = read_fasttext_classifier(source)
            stream.read(1)  # a decompressor compares its checksum at the end
        else:
            description = describe_other_format(head[:4096]) if head else "empty"
            raise FormatError(f"{name} is {description}") if description else vectors_error
    if fault := data.find_fault():
        raise source.make_corrupt_error(fault)
    return data


def check_classifier_output(path: PathLike) -> None:
    """Raise before training the error that writing a classifier to `path` would raise after it."""
    if get_format_suffix(path) not in FASTTEXT_SUFFIXES:
        check_compression_suffix(path)
    check_writable(path)


def write_classifier(file: File, data: ClassifierData) -> None:
    """Write fastText's format to a `.bin` or `.ftz` path, and the native format to anything else.

    A `.ftz` file is always quantized: float rows are rounded to int8.
    """
    name = get_file_name(file)
    if fault := data.find_fault():
        raise FormatError(f"not saving {name}: {fault}")
    if b"\0" in b"".join(data.words) or "\0" in "".join(data.labels):
        raise FormatError(f"not saving {name}: a word or label has a NUL character; remove it")
    if is_path(file) and (suffix := get_format_suffix(file)) in FASTTEXT_SUFFIXES:
        with open_output(file) as stream:
            write_fasttext_classifier(stream, data, quantize=suffix == ".ftz")
    else:
        write_native_classifier(file, data)
