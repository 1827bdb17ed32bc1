"""Writing vectors in the format that the output's suffix selects."""

import numpy as np

from w2v_xp.errors import FormatError, OptionError
from w2v_xp.io.native.container import check_compression_suffix
from w2v_xp.io.native.vectors import write_native
from w2v_xp.io.vectors.data import VectorFields
from w2v_xp.io.vectors.writer import write_projector, write_word2vec
from w2v_xp.system.files import PathLike, check_writable, get_format_suffix

SUFFIXES = (".bin", ".txt", ".vec", ".tsv", ".safetensors")


def check_output(path: PathLike, dtype: str | None = None) -> str:
    """Return the format suffix of `path`, or raise if it cannot be written with that `dtype`."""
    if (suffix := get_format_suffix(path)) not in SUFFIXES:
        raise FormatError(
            f"cannot infer the format of {path}: end it with one of {', '.join(SUFFIXES)}"
        )
    if dtype == "int8" and suffix != ".safetensors":
        raise OptionError(f"cannot write int8 to {path}: only a .safetensors file stores it")
    if suffix == ".bin" and dtype is not None and np.dtype(dtype) != np.float32:
        raise OptionError(
            f"cannot write {dtype} to {path}: a .bin file stores only float32; omit dtype, or "
            "write a .safetensors file"
        )
    if suffix == ".safetensors":
        check_compression_suffix(path)
    check_writable(path)
    return suffix


def write_by_suffix(path: PathLike, data: VectorFields) -> None:
    suffix = check_output(path)
    if suffix == ".safetensors":
        write_native(path, data)
    elif suffix == ".tsv":
        write_projector(path, data)
    else:
        write_word2vec(path, data, binary=suffix == ".bin")
