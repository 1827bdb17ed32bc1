"""Checking output paths before any work, and writing vectors and models."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from w2v_xp.cli.console import logger
from w2v_xp.cli.flags import add_option
from w2v_xp.errors import OptionError
from w2v_xp.system.files import (
    STANDARD_INPUT,
    check_writable,
    get_file_id,
    get_format_suffix,
    get_stdin_file_id,
)

if TYPE_CHECKING:
    from w2v_xp.vectors.keyed_vectors import KeyedVectors
    from w2v_xp.word2vec import Word2Vec

NATIVE_SUFFIX = ".safetensors"
CENTER_HELP = "Subtract the mean vector from all vectors."
FASTTEXT_HELP = "Write a .bin file in fastText's format, with any subwords."


def check_outputs(outputs: Iterable[str | None], inputs: Iterable[str | None]) -> None:
    """Reject an output that is also an input or another output, or that is not writable."""
    used_files = {
        get_stdin_file_id() if path == STANDARD_INPUT else get_file_id(path)
        for path in filter(None, inputs)
    }
    for path in filter(None, outputs):
        if get_file_id(path) in used_files:
            raise OptionError(
                f"{path} would be written, but is also an input or another output: "
                "choose a different output path"
            )
        used_files.add(get_file_id(path))
        check_writable(path)


def list_vector_files(path: str | None) -> list[str]:
    """Return `path`, and for the Embedding Projector's format its metadata file too."""
    from w2v_xp.io.vectors.writer import get_labels_path

    if not path:
        return []
    return [path, str(get_labels_path(path))] if get_format_suffix(path) == ".tsv" else [path]


@dataclass
class Output:
    """The path and format of the vectors to write. Both are validated on construction."""

    path: str = add_option(
        "-o", "--output", required=True, metavar="FILE",
        help="A .bin, .txt, .vec, .tsv or .safetensors file.",
    )  # fmt: skip
    fasttext: bool = add_option(is_flag=True, help=FASTTEXT_HELP)
    center: bool = add_option(is_flag=True, help=CENTER_HELP)

    def __post_init__(self) -> None:
        from w2v_xp.io.vector_writer import check_output
        from w2v_xp.io.vectors.writer import FASTTEXT

        if self.fasttext and get_format_suffix(self.path) != ".bin":
            raise OptionError(f"--fasttext needs an output that ends in .bin, got {self.path}")
        suffix = check_output(self.path)
        self.format = FASTTEXT if self.fasttext else suffix
        self.contains_model = self.format == NATIVE_SUFFIX and not self.center

    def check_keys(self, wv: "KeyedVectors") -> None:
        from w2v_xp.io.vectors.writer import encode_keys

        if self.format != NATIVE_SUFFIX:
            encode_keys(wv.index_to_key, self.format)

    def warn_if_subwords_are_lost(self, has_subwords: bool) -> None:
        if has_subwords and not self.fasttext and self.format != NATIVE_SUFFIX:
            logger.warning(
                f"warning: {self.path} will have no n-grams, so unknown words get no vector: "
                "to keep them, write .safetensors, or .bin with --fasttext"
            )

    def write_vectors(self, wv: "KeyedVectors") -> None:
        from w2v_xp.io.vector_writer import write_by_suffix

        wv = wv.centered() if self.center else wv
        if self.fasttext:
            wv.save_facebook_format(self.path)
        else:
            write_by_suffix(self.path, wv)

    def write_model(self, model: "Word2Vec") -> None:
        if self.contains_model:
            model.save(self.path)
        elif self.fasttext and not self.center:
            from w2v_xp.fasttext import save_facebook_model

            save_facebook_model(model, self.path)
        else:
            self.write_vectors(model.wv)
        is_vectors_only = self.center and self.format == NATIVE_SUFFIX
        note = ": centred vectors, which cannot be trained further" if is_vectors_only else ""
        logger.info("wrote %s%s", self.path, note)
