"""Row-sparse gradients, and the merging and clipping of a model's gradients."""

from collections.abc import Sequence

from numpy.typing import DTypeLike

from w2v_xp.backend import Array, activate_array_device, find_device, get_xp, to_cpu
from w2v_xp.backend.array_ops import expand_rows, is_transpose, put_rows, sum_by_id, take_rows
from w2v_xp.backend.checks import check_shape
from w2v_xp.errors import ArrayError


class RowGradient:
    """The gradient of an embedding: `rows[i]` adds to row `ids[i]`, and other rows are zero.

    Its size follows the batch, not the vocabulary. Index it, or call `dense`, to inspect it.

    Args:
        shape: The shape of the embedding matrix.
        ids: A row index for each of `rows`. They may repeat.
        rows: The vector that is added to each.
        coefficients: As for `assign`.

    Example:
        >>> import numpy as np
        >>> RowGradient((3, 1), np.array([2, 2]), np.ones((2, 1))).dense().tolist()
        [[0.0], [0.0], [2.0]]
    """

    def __init__(
        self, shape: tuple[int, ...], ids: Array, rows: Array, coefficients: Array | None = None
    ) -> None:
        self.shape = shape
        self.assign(ids, rows, coefficients)

    def assign(self, ids: Array, rows: Array, coefficients: Array | None = None) -> None:
        """Replace the stored gradient.

        Args:
            ids: Row indices, along one axis.
            rows: One for each id; or with `coefficients`, one for each group of k consecutive ids.
            coefficients: (len(rows), k): each id's factor on its group's row.
        """
        self.ids, self._rows, self._coefficients = ids, rows, coefficients
        self._is_summed = False

    def assign_totals(self, ids: Array, totals: Array) -> None:
        """Replace the stored gradient with one in the form that `compute_totals` returns.

        Args:
            ids: Row indices, which may repeat on a GPU.
            totals: The complete gradient of each.
        """
        self.assign(ids, totals)
        self._is_summed = True

    @property
    def rows(self) -> Array:
        """What each of `ids` adds."""
        if self._is_summed:  # the duplicates of an id divide its total among them
            _, counts, inverse = sum_by_id(
                self.ids, get_xp(self._rows).ones_like(self._rows[:, :1])
            )
            self.assign(self.ids, self._rows / take_rows(counts, inverse))
        if self._coefficients is not None:
            self.assign(self.ids, expand_rows(self._rows, self._coefficients))
        return self._rows

    @rows.setter
    def rows(self, rows: Array) -> None:
        self.assign(self.ids, rows)

    def compute_totals(self) -> tuple[Array, Array]:
        """The ids and the summed gradient of each. On a GPU duplicate ids remain."""
        if self._is_summed:
            return self.ids, self._rows
        return sum_by_id(self.ids, self._rows, self._coefficients, self.shape[0])[:2]

    def __repr__(self) -> str:
        return f"RowGradient(shape={self.shape}, ids={to_cpu(self.ids)})"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return to_cpu(self.dense()).astype(dtype or to_cpu(self.rows).dtype)

    @activate_array_device
    def __getitem__(self, index: object) -> Array:
        return self.dense()[index]

    @activate_array_device
    def __imul__(self, factor: Array) -> "RowGradient":
        self.rows = self.rows * factor
        return self

    @activate_array_device
    def dense(self) -> Array:
        """The whole matrix, zeros included, on the device of `rows`."""
        device = find_device(self.rows)
        matrix = device.xp.zeros(self.shape, dtype=self.rows.dtype, device=device.handle)
        put_rows(matrix, *self.compute_totals())
        return matrix


type Gradient = Array | RowGradient


def _to_dense(grad: Gradient) -> Array:
    return grad.dense() if isinstance(grad, RowGradient) else grad


def add_gradients(terms: Sequence[Gradient]) -> Gradient:
    """The sum of gradients of one weight. It is a `RowGradient` if all of `terms` are."""
    sparse = [term for term in terms if isinstance(term, RowGradient)]
    if len(terms) == 1:
        return terms[0]
    if len(sparse) < len(terms):
        return sum(map(_to_dense, terms))
    xp = get_xp(sparse[0].ids)
    ids = xp.concat([term.ids for term in sparse])
    if len({term.ids.shape[0] / max(1, term._rows.shape[0]) for term in sparse}) > 1 or any(
        term._is_summed for term in sparse
    ):
        return RowGradient(sparse[0].shape, ids, xp.concat([term.rows for term in sparse]))
    coefficients = [
        xp.ones_like(term._rows[:, :1]) if term._coefficients is None else term._coefficients
        for term in sparse
    ]
    rows = xp.concat([term._rows for term in sparse])
    return RowGradient(sparse[0].shape, ids, rows, xp.concat(coefficients))


def compute_clip_factors(vectors: Array, max_norm: float) -> Array:
    """The factor on each vector, along the last axis, that limits its norm to `max_norm`."""
    xp = get_xp(vectors)
    return max_norm / xp.maximum(xp.sqrt(xp.vecdot(vectors, vectors)), max_norm)


@activate_array_device
def merge_shared(
    params: Sequence[Array], grads: Sequence[Gradient]
) -> tuple[list[Array], list[Gradient]]:
    """Each weight once, with the sum of its gradients.

    Weights are shared when they are one array, or one is the other's `.T`. Equal values mean
    nothing: two matrices that start at zero are still two matrices.

    Raises:
        ArrayError: The gradients do not match the weights in number or shape.
    """
    if len(params) != len(grads):
        raise ArrayError(
            f"got {len(params)} params but {len(grads)} grads: pass one gradient per parameter"
        )
    weights: list[Array] = []
    totals: list[Gradient] = []
    for param, grad in zip(params, grads, strict=True):
        values = grad.ids if isinstance(grad, RowGradient) else grad
        find_device(param, values)
        if tuple(grad.shape) != tuple(param.shape):
            check_shape(_to_dense(grad), "a gradient", param.shape)
        for i, earlier in enumerate(weights):
            if param is earlier or is_transpose(param, earlier):
                term = grad if param is earlier else _to_dense(grad).T
                totals[i] = add_gradients([totals[i], term])
                break
        else:
            weights.append(param)
            totals.append(grad)
    return weights, totals


def _compute_squared_norm(grad: Gradient) -> Array:
    if not isinstance(grad, RowGradient):
        return get_xp(grad).sum(grad * grad)
    _, totals, inverse = sum_by_id(grad.ids, grad.rows)
    return get_xp(totals).sum(grad.rows * take_rows(totals, inverse))


@activate_array_device
def clip_grads(grads: Sequence[Gradient], max_norm: float) -> None:
    """Scale all gradients in place by one factor, to a joint norm of at most `max_norm`."""
    squared: Array = sum(_compute_squared_norm(grad) for grad in grads)
    xp = get_xp(squared)
    factor = max_norm / xp.sqrt(xp.maximum(squared, xp.full_like(squared, max_norm**2)))
    for grad in grads:
        grad *= factor  # noqa: PLW2901 (in place)
