"""Runs the prediction kernel on a model's data."""

from collections.abc import Callable

import numba
import numpy as np

from w2v_xp.backend.array_ops import allocate_aligned, get_padded_width
from w2v_xp.classification.sources import encode_lines
from w2v_xp.io.classifiers.data import LOSSES, ClassifierData
from w2v_xp.kernels.cpu import ops
from w2v_xp.kernels.cpu.classifier.ngrams import Hashing
from w2v_xp.kernels.cpu.classifier.prediction import Model, Results, Workspace, predict_lines
from w2v_xp.kernels.cpu.classifier.tokens import Line, build_table, pack_words
from w2v_xp.kernels.cpu.compiler import report_compilation
from w2v_xp.nn.classifier import build_label_tree

CACHE_BYTES = 2**24  # for each thread's sums of character n-grams
MIN_WORKSPACE_BYTES = 2**16


def _get_hashing(data: ClassifierData) -> Hashing:
    """Return the n-gram options, without those that no bucket serves."""
    settings = data.settings
    if not settings.bucket:
        return Hashing(1, 0, 0, 0, 0)
    return Hashing(max(1, settings.word_ngrams), settings.min_n, settings.max_n, settings.bucket, 0)


def _list_children(label_counts: np.ndarray) -> np.ndarray:
    """Return the two children of each inner node, under fastText's numbers. Labels come first."""
    paths, depths, _ = build_label_tree(label_counts)
    label_count = len(label_counts)
    children, inner = np.zeros((label_count, 2), np.int32), label_count - 1 - np.abs(paths)
    nodes = np.pad(inner + label_count, ((0, 0), (0, 1)))
    nodes[np.arange(label_count), depths] = np.arange(label_count)
    is_edge = paths != 0
    children[inner[is_edge], (paths < 0)[is_edge].astype(int)] = nodes[:, 1:][is_edge]
    return children.ravel()


def _pad_rows(matrix: np.ndarray) -> np.ndarray:
    width = get_padded_width(matrix.shape[1])
    padded = allocate_aligned(len(matrix) * width, np.float32).reshape(-1, width)
    padded[:, : matrix.shape[1]] = matrix
    return padded


def _build_model(data: ClassifierData, may_project: bool) -> Model:
    inputs, outputs = data.inputs, data.outputs
    if may_project and len(outputs) <= inputs.shape[1]:
        # The model is linear, so each row's scores can be computed once, and then averaged.
        columns = -(-len(outputs) // ops.BLOCK) * ops.BLOCK
        weights = np.pad(outputs, ((0, columns - len(outputs)), (0, 0)))
        projected = allocate_aligned(len(inputs) * columns, np.float32).reshape(-1, columns)
        inputs, outputs = np.matmul(inputs, weights.T, out=projected), np.zeros(0, np.float32)
    else:
        inputs = _pad_rows(inputs) if inputs.shape[1] < ops.BLOCK else inputs
        outputs = _pad_rows(outputs)
    labels = [label.encode(errors="surrogateescape") for label in data.labels]
    hashing, bucket_rows = _get_hashing(data), np.zeros(0, np.int32)
    if len(data.buckets) == hashing.bucket:
        hashing = hashing._replace(first_id=len(data.words))
    else:
        bucket_rows = np.zeros(hashing.bucket, np.int32)  # only the used pages are resident
        bucket_rows[data.buckets] = np.arange(len(data.words), len(inputs)) + 1
    is_tree = data.settings.loss == "hs"
    return Model(
        hashing, build_table(pack_words(data.words + labels))[0],
        len(data.words), len(labels),
        np.frombuffer(encode_lines(data.settings.label_prefix), np.uint8),
        bucket_rows, int(data.is_pruned), inputs.ravel(), inputs.shape[1],
        get_padded_width(inputs.shape[1]), outputs.ravel(), LOSSES.index(data.settings.loss),
        _list_children(data.label_counts) if is_tree else np.zeros(0, np.int32),
    )  # fmt: skip


class Predictor:
    """Any number of threads can call it at once: each takes an idle workspace.

    Args:
        data: The model.
        may_project: False if `compute_hidden` is needed.
    """

    def __init__(self, data: ClassifierData, may_project: bool = True) -> None:
        with report_compilation():
            self.model = _build_model(data, may_project)
            self.idle_workspaces = [(0, self._allocate_workspace())]
            text, results = np.zeros(0, np.uint8), self._allocate_results(0)
            arguments = self.model, self.idle_workspaces[0][1], text, 1, 0.0, results
            # Calling the compiled function skips type dispatch, which is slower than a short text.
            self.kernel: Callable[..., int] = predict_lines().compile(numba.typeof(arguments).types)

    def _allocate_workspace(self) -> Workspace:
        width, label_count = self.model.width, self.model.label_count
        slot_count = CACHE_BYTES // (4 * width) if self.model.hashing.max_n else 1
        slot_count = 1 << slot_count.bit_length() - 1
        return Workspace(
            Line.allocate(0), np.empty(0, np.int32), allocate_aligned(width, np.float32),
            np.empty(label_count + 1, np.float32), np.empty(label_count + 1, np.int32),
            np.zeros(2 * slot_count, np.uint64), allocate_aligned(slot_count * width, np.float32),
        )  # fmt: skip

    @staticmethod
    def _allocate_results(size: int) -> Results:
        return Results(np.empty(size, np.int32), np.empty(size, np.float32))

    def _take_workspace(self, byte_count: int) -> tuple[int, Workspace]:
        try:
            capacity, workspace = self.idle_workspaces.pop()
        except IndexError:
            capacity, workspace = 0, self._allocate_workspace()
        if capacity < byte_count:
            capacity = max(MIN_WORKSPACE_BYTES, byte_count)
            rows = np.empty(self.model.hashing.get_max_features(capacity), np.int32)
            workspace = workspace._replace(line=Line.allocate(capacity), rows=rows)
        return capacity, workspace

    def predict(self, lines: str, line_count: int, k: int, threshold: float) -> Results | None:
        """Return `k` entries for each line; None if there are more than `line_count` lines."""
        text, results = encode_lines(lines), self._allocate_results(line_count * k)
        entry = self._take_workspace(len(text))
        count = self.kernel(
            self.model, entry[1], np.frombuffer(text, np.uint8), k, threshold, results
        )
        self.idle_workspaces.append(entry)
        return results if count == line_count else None

    def compute_hidden(self, line: str) -> np.ndarray:
        """Return the mean of the rows of one line, followed by padding."""
        text = np.frombuffer(encode_lines(line), np.uint8)
        entry = self._take_workspace(len(text))
        self.kernel(self.model, entry[1], text, 0, 0.0, self._allocate_results(0))
        hidden = entry[1].hidden.copy()
        self.idle_workspaces.append(entry)
        return hidden
