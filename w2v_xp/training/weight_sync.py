"""Keeps a model's matrices and its network's in sync, whatever callbacks do to them."""

import numpy as np

from w2v_xp.backend import Array
from w2v_xp.errors import StateError
from w2v_xp.training.state import ModelState


class WeightSync:
    """Holds the network that trains the first rows of a model, one for each of `update_scales`.

    The network normally uses the model's own matrices. A matrix that a callback assigns instead is
    copied in. Once `wv` has more keys than are trained, it has a larger matrix of its own, and
    the trained rows are copied in both directions around each event.
    """

    def __init__(self, state: ModelState, update_scales: np.ndarray) -> None:
        self.state, self.update_scales, self.row_count = state, update_scales, len(update_scales)
        self.network = state.build_network(self.row_count)
        self.keys = state.wv.index_to_key[: self.row_count]
        self.multipliers = np.ones(self.row_count, np.float32)
        if self.network.ns_loss and (update_scales != 1).any():
            self.network.ns_loss.learning_rate_multipliers = self.network.device.put(update_scales)
        self.update_multipliers()

    def copy_to_model(self) -> None:
        """Make the model show the trained vectors."""
        wv, trained = self.state.wv, self.network.word_vecs
        if (vectors := wv.vectors) is not trained:
            vectors[: self.row_count, :] = wv.device.put(trained, vectors.dtype)
        outputs, syn1neg = self.network.weights.outputs, self.state.syn1neg
        if outputs is not None and syn1neg is not None and self._has_added_rows(syn1neg):
            syn1neg[: self.row_count, :] = outputs
        wv.fill_norms(force=True)

    def copy_from_model(self) -> None:
        """Make training continue from the values that a callback left in the model."""
        state, wv, trained = self.state, self.state.wv, self.network.weights
        if (vectors := wv.vectors) is not trained.inputs:
            if wv.index_to_key[: self.row_count] != self.keys or vectors.shape[0] != len(wv):
                raise make_callback_error("removed or reordered the rows of wv")
            self._copy_matrix(vectors[: self.row_count, :], trained.inputs, "wv.vectors")
            if len(wv) == self.row_count:
                wv.vectors = trained.inputs
        for name, matrix in ("syn1neg", trained.outputs), ("syn1", trained.tree):
            if matrix is not None and (assigned := getattr(state, name)) is not matrix:
                if self._has_added_rows(assigned):
                    self._copy_matrix(assigned[: self.row_count, :], matrix, name)
                else:
                    self._copy_matrix(assigned, matrix, name)
                    setattr(state, name, matrix)
        state.apply_callback_changes()

    def update_multipliers(self) -> bool:
        """Set each input row's learning-rate multiplier. Returns whether any has changed."""
        multipliers = self.state.get_lock_factors()[: self.row_count] * self.update_scales
        if np.array_equal(multipliers, self.multipliers):
            return False
        self.multipliers = multipliers
        self.network.in_layer.learning_rate_multipliers = self.network.device.put(multipliers)
        return True

    def _has_added_rows(self, matrix: Array) -> bool:
        """Whether `matrix` has rows for items that were added after a resumed run started."""
        return self.row_count < getattr(matrix, "shape", [0])[0] <= len(self.state.wv)

    def _copy_matrix(self, source: Array, target: Array, name: str) -> None:
        if getattr(source, "shape", None) != target.shape:
            raise make_callback_error(f"changed the shape of {name}")
        target[...] = self.network.device.put(source, target.dtype)


def make_callback_error(action: str) -> StateError:
    return StateError(
        f"a callback {action} while it was being trained: change a copy, or do it in on_train_end"
    )
