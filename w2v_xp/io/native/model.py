"""What a model file adds to a vectors file: its layout, migration and validation.

docs/file-format.md describes it. The keys and tensor names here never change.
"""

import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypedDict

import numpy as np

from w2v_xp.backend import Array, get_xp
from w2v_xp.backend.array_ops import is_all_finite
from w2v_xp.config import (
    BOOLEAN,
    NON_NEGATIVE,
    NON_NEGATIVE_INT,
    OPTIONS,
    POSITIVE_INT,
    OptionValue,
    Range,
)
from w2v_xp.errors import FormatError, OptionError
from w2v_xp.io.native.container import NativeFile
from w2v_xp.vocabulary.keys import Key

NUMBER = Range(float)
COUNTERS = "corpus_count", "corpus_total_words", "train_count", "effective_min_count"
# Omitted at these defaults, since a release rejects a file with an option that it lacks.
OMITTED_OPTIONS = {"deterministic": False, "cooccurrences": 0}
COOCCURRENCE_TENSORS = "cooccurrence_rows", "cooccurrence_weights"
FEATURE_TENSORS = "item_features", "feature_vectors"
FEATURE_VERSION = 3  # earlier releases would drop those tensors
SCHEDULE_RANGES: dict[str, Range[Any]] = {
    "epochs": POSITIVE_INT,
    "first_rate": NON_NEGATIVE,
    "last_rate": NON_NEGATIVE,
    "seed": OPTIONS["seed"].metadata["range"],
    "epoch": NON_NEGATIVE_INT,
    "fraction": Range(float, 0, 1),
    "loss_sum": NUMBER,
    "windows": NON_NEGATIVE_INT,
    "total_loss": NUMBER,
    "stopped_early": BOOLEAN,
}


class CorpusFingerprint(TypedDict):
    """Identifies the corpus of a run."""

    words: list[int]  # the token count, and the CRC-32 of the keys' occurrence counts
    order: list[int]  # the CRC-32 of each rank's token ids
    keys: int  # the vocabulary size
    order_version: int  # 1 if an event log's sentences were still ordered by DuckDB's hash


CustomOptimizer = TypedDict("CustomOptimizer", {"class": str, "numbers": dict[str, float]})


class ModelHeader(TypedDict):
    """The "model" entry of the file's metadata."""

    options: dict[str, OptionValue]
    unspecified: list[str]
    corpus_defaults: dict[str, OptionValue]
    default_alpha: float
    optimizer: dict[str, float] | None
    own_optimizer: CustomOptimizer | None
    pretrained_checksum: int | None
    corpus_count: int
    corpus_total_words: int
    train_count: int
    effective_min_count: int
    trained_row_count: int
    schedule: dict[str, Any] | None
    trained_on: CorpusFingerprint | None


class MappedFile(NativeFile):
    """Its matrices are memory-mapped, so that processes share them until one trains."""

    def read_tensor(self, name: str, rows: int | None = None, mapped: bool = False) -> np.ndarray:
        return super().read_tensor(name, rows, mapped or len(self.get_shape(name)) == 2)


@contextmanager
def wrap_header_errors(file: NativeFile) -> Iterator[None]:
    """Report a missing key, or a value of the wrong type or range, as a corrupt file."""
    try:
        yield
    except KeyError as error:
        raise file.make_corrupt_error(f"its header lacks {error}") from None
    except (TypeError, OptionError) as error:
        raise file.make_corrupt_error(error) from None


def read_header(file: NativeFile) -> ModelHeader:
    """Return the header in the current layout. The caller validates the options."""
    if "model" not in file.metadata:
        raise FormatError(
            f"{file.name} is not a whole model: read vectors with KeyedVectors.load, or start "
            "from them with pretrained"
        )
    with wrap_header_errors(file):
        stored = _migrate_header(file.metadata["model"], file.get_shape("vectors")[0])
        for name in *COUNTERS, "trained_row_count":
            stored[name] = NON_NEGATIVE_INT.check(name, stored[name])
        if stored["pretrained_checksum"] is not None:
            NON_NEGATIVE_INT.check("pretrained_checksum", stored["pretrained_checksum"])
        if stored["schedule"] is not None:
            stored["schedule"] = _check_schedule(stored["schedule"])
        if (fingerprint := stored["trained_on"]) is not None:
            for name in "words", "order":
                fingerprint[name] = [NON_NEGATIVE_INT.check(name, n) for n in fingerprint[name]]
            for name in "keys", "order_version":
                fingerprint[name] = POSITIVE_INT.check(name, fingerprint[name])
        if stored["optimizer"] is None:
            numbers = {**stored["own_optimizer"]["numbers"]}
            if not all(isinstance(number, int | float) for number in numbers.values()):
                raise file.make_corrupt_error("its optimizer's settings are not numbers")
    header: ModelHeader = stored
    return header


def _migrate_header(stored: Mapping[str, Any], row_count: int) -> Any:
    """Add each key that an earlier release did not write, with the value that it implied.

    Those values are literals, so that a new default changes the meaning of no file.
    """
    header: dict[str, Any] = {
        "default_alpha": 0.05,
        "own_optimizer": {"class": "", "numbers": {}},
        "pretrained_checksum": None,
        "corpus_defaults": {},
        **stored,
    }
    options = header["options"] = {**OMITTED_OPTIONS, **header["options"]}
    header.setdefault("unspecified", [name for name, value in options.items() if value is None])
    if "cooccurrences" not in stored["options"]:
        header["unspecified"] = [*header["unspecified"], "cooccurrences"]
    if options["alpha"] is None:
        options["alpha"] = header["default_alpha"]
    schedule = header["schedule"]
    is_trained = schedule and (schedule["stopped_early"] or schedule["epoch"] == schedule["epochs"])
    header.setdefault("trained_row_count", row_count if is_trained else 0)
    header.setdefault("train_count", int(schedule is not None))
    header.setdefault("effective_min_count", options["min_count"])
    if header["trained_on"] is not None:
        header["trained_on"] = {**header["trained_on"]}
        header["trained_on"].setdefault("keys", row_count)
        header["trained_on"].setdefault("order_version", 1)
    return header


def _check_schedule(stored: Mapping[str, Any]) -> dict[str, Any]:
    schedule = {name: valid.check(name, stored[name]) for name, valid in SCHEDULE_RANGES.items()}
    history = schedule["history"] = [NUMBER.check("a loss", loss) for loss in stored["history"]]
    Range(int, 0, min(schedule["epochs"], len(history))).check("epoch", schedule["epoch"])
    return schedule


def check_matrix(file: NativeFile, name: str, matrix: Array, vector_size: int) -> None:
    is_real = get_xp(matrix).isdtype(matrix.dtype, "real floating")
    if matrix.shape[1:] != (vector_size,) or not is_real or not is_all_finite(matrix):
        raise file.make_corrupt_error(
            f"tensor {name!r} must have rows of {vector_size} finite numbers"
        )


def read_matrix(file: NativeFile, name: str) -> np.ndarray:
    """Return a tensor whose rows are as wide as those of "vectors"."""
    check_matrix(file, name, matrix := file.read_tensor(name), file.get_shape("vectors")[1])
    return matrix


def read_pretrained_rows(file: NativeFile) -> np.ndarray:
    rows, row_count = file.read_tensor("pretrained_rows"), file.get_shape("vectors")[0]
    if rows.ndim != 1 or rows.dtype.kind != "i" or ((rows < 0) | (rows >= row_count)).any():
        raise file.make_corrupt_error("tensor 'pretrained_rows' must list rows of 'vectors'")
    return rows


def read_rare_counts(file: NativeFile) -> tuple[np.ndarray, np.ndarray]:
    """Return the hashes of the keys below `min_count`, and their counts."""
    table = file.read_tensor("rare_counts") if "rare_counts" in file else np.zeros((2, 0), np.int64)
    is_table = table.shape[:-1] == (2,) and table.dtype == np.int64
    if not is_table or table[1].min(initial=0) < 0 or table[1].sum(dtype=float) > 2**62:
        raise file.make_corrupt_error(
            "tensor 'rare_counts' must have a row of hashes and a row of counts"
        )
    return table[0].copy(), table[1].copy()


def read_cooccurrences(file: NativeFile) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the rows and the weights of the co-occurrence table, if there is one."""
    if COOCCURRENCE_TENSORS[0] not in file:
        return None
    rows, weights = map(file.read_tensor, COOCCURRENCE_TENSORS)
    has_types = rows.dtype == np.int32 and weights.dtype == np.float32 and rows.ndim == 2
    is_table = has_types and rows.size > 0 and rows.shape == weights.shape
    if not (is_table and rows.min() >= 0 and weights.min() >= 0 and is_all_finite(weights)):
        raise file.make_corrupt_error(
            f"the tensors {COOCCURRENCE_TENSORS} must be non-negative matrices of one shape"
        )
    return rows, weights


def read_features(file: NativeFile) -> tuple[list[str], dict[Key, list[int]], np.ndarray] | None:
    """Return the features' names, each item's rows and the features' vectors, if there are any."""
    if FEATURE_TENSORS[0] not in file:
        return None
    index, vectors = file.read_json(FEATURE_TENSORS[0]), read_matrix(file, FEATURE_TENSORS[1])
    names, pairs = [*map(str, index["names"])], index["items"]
    if len(set(names)) != len(vectors) or not all(
        len(pair) == 2
        and isinstance(pair[0], str | int)
        and all(isinstance(row, int) and 0 <= row < len(vectors) for row in pair[1])
        for pair in pairs
    ):
        raise file.make_corrupt_error(f"the tensors {FEATURE_TENSORS} do not fit each other")
    return names, dict(pairs), vectors.copy()


def name_optimizer_arrays(state: list[list[Array]]) -> dict[str, Array]:
    return {
        f"optimizer.{i}.{j}": array
        for i, arrays in enumerate(state)
        for j, array in enumerate(arrays)
    }


def read_optimizer_arrays(file: NativeFile) -> list[list[np.ndarray]]:
    """Return the optimizer's state arrays for each weight matrix."""
    state = []
    for i in itertools.takewhile(lambda i: f"optimizer.{i}.0" in file, itertools.count()):
        names = (f"optimizer.{i}.{j}" for j in itertools.count())
        state.append(
            [read_matrix(file, name) for name in itertools.takewhile(file.__contains__, names)]
        )
    if any(array.shape != arrays[0].shape for arrays in state for array in arrays):
        raise file.make_corrupt_error("its optimizer's arrays differ in shape")
    return state
