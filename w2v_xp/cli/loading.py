"""Loading a file of vectors, and resolving words from arguments or files to its keys."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from w2v_xp.cli.console import logger
from w2v_xp.cli.flags import DEVICE_HELP, add_argument, add_option
from w2v_xp.cli.output import CENTER_HELP
from w2v_xp.errors import OptionError
from w2v_xp.system.files import DEFAULT_ENCODING

if TYPE_CHECKING:
    from w2v_xp.vectors.keyed_vectors import KeyedVectors
    from w2v_xp.vocabulary.keys import Key


def read_file_header(path: str) -> bytes:
    """Return a file's first bytes; none for a URL, or for a pipe, which reading would consume."""
    if not os.path.isfile(local_path := os.path.expanduser(path)):
        return b""
    with open(local_path, "rb") as file:
        return file.read(16)


@dataclass(frozen=True)
class VectorFile:
    path: str = add_argument(metavar="VECTORS")
    limit: int | None = add_option(type=int, help="Read only the first rows of VECTORS.")
    member: str | None = add_option(help="The file to read, if VECTORS is a zip of several.")
    encoding: str = add_option(default=DEFAULT_ENCODING, help="The encoding of VECTORS.")
    center: bool = add_option(is_flag=True, help=CENTER_HELP)
    device: str | None = add_option(help=DEVICE_HELP)

    def load_vectors(self, dtype: str | None = None) -> "KeyedVectors":
        """Memory-map the file if possible, so that a query does not read all of a large model."""
        from w2v_xp.backend import CPU, resolve_device
        from w2v_xp.io.fasttext.reader import MAGIC
        from w2v_xp.io.native.container import is_safetensors
        from w2v_xp.vectors.keyed_vectors import KeyedVectors

        header, device = read_file_header(self.path), resolve_device(self.device)
        is_mappable = is_safetensors(header) or header.startswith(MAGIC)
        wv = KeyedVectors.load(
            self.path, is_mappable and device == CPU and not dtype, device=device, dtype=dtype,
            limit=self.limit, member=self.member, encoding=self.encoding,
        )  # fmt: skip
        return wv.centered() if self.center else wv


@dataclass(frozen=True)
class CandidateFile:
    among: str | None = add_option(
        metavar="FILE", help="Restrict the results to the keys in this file, one on each line."
    )
    among_column: str | None = add_option(
        metavar="COLUMN", help="The column of keys, if the file of --among is a table."
    )
    text_encoding: str = add_option(
        default=DEFAULT_ENCODING, help="The encoding of input texts, sets and the file of --among."
    )

    def read_keys(self, wv: "KeyedVectors") -> "list[Key] | None":
        """Return the listed keys that have a vector, or None without `--among`."""
        if (path := self.among) is None:
            if self.among_column:
                raise OptionError("--among-column needs --among, to name the file")
            return None
        from w2v_xp.corpus.readers.text import TextCorpus
        from w2v_xp.io.tables.reader import is_table, read_cells

        if self.among_column is not None:
            cells = read_cells(path, self.among_column, encoding=self.text_encoding)
        elif is_table(path):
            raise OptionError(f"{path} is a table: name the column of keys with --among-column")
        else:
            cells = TextCorpus(path, encoding=self.text_encoding).iterate_rows()
        # pandas writes an integer column with missing values as floats, such as 7.0.
        cells = (int(c) if isinstance(c, float) and c.is_integer() else c for c in cells)
        names = dict.fromkeys(str(cell).strip() for cell in cells if cell is not None)
        words = (
            n if wv.has_index_for(n) else re.sub(r"^(-?\d+)\.0+$", r"\1", n) for n in names if n
        )
        listed = resolve_keys(wv, words, allow_split=False)
        if not (keys := [key for key in listed if wv.has_index_for(key)]):
            raise OptionError(
                f"no key in {path} has a vector: it starts with {listed[:3]}, and the vectors' "
                f"keys with {wv.index_to_key[:3]}"
            )
        if missing_count := len(listed) - len(keys):
            logger.info(f"{missing_count:,} of {len(listed):,} keys in {path} have no vector")
        return keys


def resolve_keys(wv: "KeyedVectors", words: Iterable[str], allow_split: bool = True) -> "list[Key]":
    """Convert arguments to keys. Text that is not a key gets the model's preprocessing.

    With `allow_split`, one argument may give several keys.
    """
    from w2v_xp.vectors.terms import resolve_key_aliases

    keys: list[Key] = []
    for word in resolve_key_aliases(wv, words):
        tokens: list[Key] = []
        if wv.reading and not wv.has_index_for(word):
            from w2v_xp.corpus.readers.preprocessing import TextPreprocessor  # imports Arrow

            tokenizer = wv.reading.get("tokenizer") or "whitespace"  # a function is not saved
            tokens += TextPreprocessor(wv.reading, tokenizer=tokenizer).tokenize(str(word))
        keys += tokens if len(tokens) == 1 or (tokens and allow_split) else [word]
    return keys
