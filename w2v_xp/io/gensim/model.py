"""Reading the options and weights of a `Word2Vec` or `FastText` that gensim saved."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from w2v_xp.errors import FormatError
from w2v_xp.io.gensim import vectors as vectors_io
from w2v_xp.io.gensim.archive import PickledObject, PickleFile, Scalar
from w2v_xp.io.gensim.safe_pickle import Node, get_type_name, to_array
from w2v_xp.io.gensim.vectors import SavedVectors, get_wv, pad_rows

LIBRARY_MODULES = {"", "gensim", "numpy", "builtins", "__builtin__", "collections", "_codecs"}


@dataclass
class SavedModel:
    """A model as plain data. `codes` and `points` are the tree paths of the rows of `syn1`."""

    wv: SavedVectors
    scalars: dict[str, Scalar]
    skipped: list[str]  # descriptions of what cannot be loaded
    syn1neg: np.ndarray | None = None
    syn1: np.ndarray | None = None
    codes: list[np.ndarray] = field(default_factory=list)
    points: list[np.ndarray] = field(default_factory=list)
    lock_factors: np.ndarray | None = None


def has_subwords(file: PickleFile) -> bool:
    """Whether the model is a `FastText`. Raises `FormatError` if it cannot be trained further."""
    with file.wrap_errors():
        model = _get_model(file)
        wv = get_wv(model)
        if any(name in model for name in ("dv", "docvecs")):
            cause = "is a Doc2Vec model, which is not supported"
        elif vectors_io.uses_legacy_hash(wv):
            cause = f"{vectors_io.LEGACY_HASH}, so it cannot be trained further"
        else:
            return "bucket" in wv or "vectors_ngrams" in wv
    raise FormatError(f"{file.name} {cause}: KeyedVectors.load reads its word vectors")


def _get_model(file: PickleFile) -> PickledObject:
    return file.get_root("a Word2Vec or FastText model", "wv", "layer1_size")


def read_model(file: PickleFile, scalar_names: Collection[str]) -> SavedModel:
    """Read the weights, and those of the attributes `scalar_names` that are set."""
    root = _get_model(file)
    wv = get_wv(root)
    # gensim 3 divides a model among these objects. Of two values, the later one is in use.
    helpers = [root.get_child(name) for name in ("trainables", "vocabulary") if name in root]
    owners = {
        name: owner
        for owner in (root, wv, *helpers)
        for name in (*scalar_names, "syn1neg", "syn1", "vectors_lockf")
        if name in owner
    }
    scalars = {name: owners[name].get_scalar(name) for name in scalar_names if name in owners}
    model = SavedModel(vectors_io.convert_vectors(wv), scalars, _describe_user_objects(root))
    key_count, vector_size = model.wv.vectors.shape

    def read_output_weights(name: str) -> np.ndarray | None:
        if name not in owners:
            return None
        matrix = owners[name].read_matrix(name)
        if len(matrix) <= key_count and matrix.shape[1] == vector_size:
            return matrix
        model.skipped.append(f"{name}, whose shape {matrix.shape} does not match the vectors")
        return None

    if (syn1neg := read_output_weights("syn1neg")) is not None:
        model.syn1neg = pad_rows(syn1neg, key_count)
    if (syn1 := read_output_weights("syn1")) is not None and len(syn1) > 1:
        model.syn1 = syn1
        model.codes, model.points = (
            [*map(to_array, vectors_io.get_word_attributes(wv, name)[: len(syn1)])]
            for name in ("code", "point")
        )
    if "vectors_lockf" in owners:
        factors = np.atleast_1d(owners["vectors_lockf"].read_array("vectors_lockf"))
        if np.any(factors != 1):  # gensim 4 repeats a short array; older versions do not
            model.lock_factors = factors if "expandos" in wv else pad_rows(factors, key_count, 1)
    for name in "vectors_vocab_lockf", "vectors_ngrams_lockf":
        if name in wv and np.any(wv.read_array(name) != 1):
            model.skipped.append(f"{name} (set wv.vectors_lockf instead)")
    return model


def _describe_user_objects(model: PickledObject) -> list[str]:
    """List the callbacks and other objects whose classes are the saving program's."""
    return [
        f"the {get_type_name(item)} in {name[:40]}"
        for name, value in list(model.attributes.items())[:200]
        if name not in {"wv", "hashfxn"}
        for item in (value[:20] if isinstance(value, list | tuple) else [value])
        if isinstance(item, Node) and item.module.partition(".")[0] not in LIBRARY_MODULES
    ]
