"""Item features, such as a brand or a category, as rows that add to an item's as n-grams do."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

import numpy as np

from w2v_xp.backend import Array, to_cpu
from w2v_xp.backend.array_ops import put_rows
from w2v_xp.config import Options
from w2v_xp.corpus.corpus import Corpus
from w2v_xp.errors import OptionError
from w2v_xp.io.native.container import NativeFile, encode_json
from w2v_xp.io.native.model import FEATURE_TENSORS, read_features
from w2v_xp.kernels.backend import TrainingBackend
from w2v_xp.nn.models import CBOW, SkipGram
from w2v_xp.recommendation.feature_sources import ItemFeatures
from w2v_xp.training.distributed.cluster import Cluster
from w2v_xp.training.state import ModelState, pad_rows
from w2v_xp.training.subwords.composed import ComposedState
from w2v_xp.vocabulary.key_types import match_key_types
from w2v_xp.vocabulary.keys import Key, Vocabulary

logger = logging.getLogger("w2v_xp")


@dataclass
class FeatureTable:
    """`items` maps an item to its features' rows, in both `names` and `vectors`."""

    names: list[str]
    items: dict[Key, list[int]]
    vectors: Array

    def find_rows(self, words: Sequence[Key]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """See `SharedRows.find_rows`."""
        lists = [self.items.get(key, ()) for key in words]
        sizes = np.fromiter(map(len, lists), np.int64, len(lists))
        return np.append(0, sizes.cumsum()), np.fromiter(chain(*lists), np.int64), sizes

    def to_dict(self) -> ItemFeatures:
        return {key: [self.names[row] for row in rows] for key, rows in self.items.items()}


class FeatureState(ComposedState):
    """The state of a `Word2Vec`. Without features it behaves as `ModelState` does."""

    features: FeatureTable | None = None

    def add_features(self, features: ItemFeatures) -> None:
        """Set the features of these items. A trained model gets vectors for the new ones."""
        if self.backend:
            raise OptionError("item_features cannot change during training")
        table = self.features or FeatureTable([], {}, self.wv.vectors[:0, :])
        rows = {name: row for row, name in enumerate(table.names)}
        keys = match_key_types([*features], chain(self.wv.index_to_key, table.items))
        items = {
            key: [rows.setdefault(name, len(rows)) for name in names]
            for key, names in zip(keys, features.values(), strict=True)
        }
        if items.items() <= table.items.items():
            return
        vectors = pad_rows(table.vectors, len(rows), self.wv.vector_size, self.device)
        self.features, self.progress = FeatureTable([*rows], table.items | items, vectors), None
        if old_size := len(self.wv):
            listed = Vocabulary(keys, np.zeros(len(keys), np.int64))
            run = self.trained_on, self.syn1, self.tree_paths  # valid, since no count changes
            self.set_vocabulary(self.get_vocabulary().merge_with(listed), old_size)
            self.trained_on, self.syn1, self.tree_paths = run

    def get_required_keys(self) -> list[Key]:
        return [*self.features.items] if self.features else []

    def check_same_inputs(self, saved: ModelState) -> None:
        assert isinstance(saved, FeatureState)
        expected = saved.features.to_dict() if saved.features else {}
        if self.features and self._match_keys(self.features.to_dict(), [*expected]) != expected:
            raise OptionError(
                "the checkpoint was made with other item_features: resume with the same ones, or "
                "delete the checkpoint"
            )

    @staticmethod
    def _match_keys[T](values: dict[Key, T], keys: list[Key]) -> dict[Key, T]:
        return dict(zip(match_key_types([*values], keys), values.values(), strict=True))

    def set_vocabulary(self, vocabulary: Vocabulary, old_size: int) -> None:
        super().set_vocabulary(vocabulary, old_size)
        if table := self.features:
            table.items = self._match_keys(table.items, vocabulary.keys)
            if old_size:
                self._derive_vectors(old_size)
            else:
                size = self.wv.vector_size
                table.vectors = self.device.put(np.zeros((len(table.names), size), np.float32))

    def count_corpus(self, corpus: Corpus, cluster: Cluster, is_repeated: bool) -> None:
        """An item stops being derived from its features once it is trained on."""
        if self.features and self.wv.counts is not None:
            counts = self.wv.counts[: len(corpus.occurrences)]
            counts += (counts == 0) * cluster.allreduce_sum(corpus.occurrences)
        super().count_corpus(corpus, cluster, is_repeated)

    @contextmanager
    def open_backend(
        self, network: CBOW | SkipGram, corpus: Corpus, options: Options
    ) -> Iterator[TrainingBackend]:
        if self.features:
            self.features.vectors = self.device.put(self.features.vectors)
        with self.open_composed_backend(network, corpus, options, self.features) as backend:
            yield backend

    def flush_backend(self) -> None:
        was_flushed = self.is_flushed
        super().flush_backend()
        if self.features and self.is_flushed and not was_flushed:
            self._derive_vectors(len(self.wv))

    def _derive_vectors(self, old_size: int) -> None:
        """Set the vectors of the items that are new or have no events from their features.

        Features have no output rows, so each stands for the mean output vector of its trained
        items. Their mean input vector likewise replaces an input row that is not trained yet. An
        item with no events that shares no feature with a trained item gets the mean of them all.
        """
        from scipy.sparse import csr_array  # slow to import

        assert self.features
        starts, rows, _ = self.features.find_rows(self.wv.index_to_key)
        shape = len(self.wv), len(self.features.names)
        membership = csr_array((np.ones(len(rows), np.float32), rows, starts), shape)
        is_trained = (self.get_vocabulary().counts > 0) & (np.arange(len(self.wv)) < old_size)
        sizes = membership.T @ is_trained.astype(np.float32)
        weights = (sizes > 0) / np.sqrt(np.maximum(sizes, 1))  # a rare feature says more
        totals = membership @ weights
        new = np.flatnonzero(~is_trained & (totals > 0))
        has_only_features = (self.get_vocabulary().counts == 0) & (np.diff(starts) > 0)
        unrelated = np.flatnonzero(has_only_features & (totals == 0))
        if not is_trained.any() or not len(new) + len(unrelated):
            return
        if len(unrelated):
            logger.warning(
                f"{len(unrelated):,} items with no events, such as "
                f"{self.wv.index_to_key[unrelated[0]]!r}, share no feature with a trained item, so "
                "they get the mean vector: check the spelling of their features"
            )
        members, learned = membership.T.multiply(is_trained), to_cpu(self.features.vectors)
        for matrix, own_rows in (self.wv.vectors, learned), (self.syn1neg, np.zeros_like(learned)):
            if matrix is not None and matrix.shape[0] == len(self.wv):
                means = members @ to_cpu(matrix) / np.maximum(sizes, 1)[:, None]
                vectors = np.where(own_rows.any(axis=1, keepdims=True), own_rows, means)
                values = membership[new] @ (weights[:, None] * vectors) / totals[new, None]
                mean = to_cpu(matrix)[is_trained].mean(axis=0)
                values = np.vstack([values, np.tile(mean, (len(unrelated), 1))])
                ids = self.device.put(np.append(new, unrelated))
                put_rows(matrix, ids, self.device.put(values, matrix.dtype))

    def get_extra_tensors(self) -> dict[str, Array]:
        if not (table := self.features):
            return {}
        index = encode_json({"names": table.names, "items": [*table.items.items()]})
        tensors = dict(zip(FEATURE_TENSORS, (index, table.vectors), strict=True))
        return tensors | super().get_extra_tensors()

    def read_extra_tensors(self, file: NativeFile) -> None:
        if features := read_features(file):
            names, items, vectors = features
            self.features = FeatureTable(names, items, self.device.put(vectors))
            super().read_extra_tensors(file)
