"""A model's data: its options, vocabulary, weights, optimizer and training history."""

import functools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np

from w2v_xp.backend import Array, Device
from w2v_xp.backend.array_ops import RandomGenerator, allocate_padded, put_rows, take_masked_rows
from w2v_xp.config import (
    Options,
    OptionValue,
    apply_defaults,
    check_option_names,
    check_positive_int,
    drop_ignored_keywords,
)
from w2v_xp.corpus.corpus import Corpus
from w2v_xp.errors import OptionError, StateError
from w2v_xp.io.native.container import NativeFile
from w2v_xp.io.native.model import COUNTERS as COUNTERS, CorpusFingerprint
from w2v_xp.kernels.backend import TrainingBackend
from w2v_xp.nn.base import Weights
from w2v_xp.nn.models import CBOW, SkipGram
from w2v_xp.nn.optimizers import OPTIMIZERS, SGD, Optimizer
from w2v_xp.training.backends.selection import select_backend
from w2v_xp.training.cooccurrence import (
    CooccurrenceTable,
    compute_count_scales,
    count_cooccurrences,
)
from w2v_xp.training.distributed.cluster import Cluster
from w2v_xp.training.imported_huffman_tree import build_tree_from_paths
from w2v_xp.training.optimizer_record import OptimizerRecord, get_built_in_name
from w2v_xp.training.schedule import Schedule
from w2v_xp.vectors.keyed_vectors import KeyedVectors
from w2v_xp.vectors.terms import find_rows
from w2v_xp.vocabulary.keys import Key, Vocabulary
from w2v_xp.vocabulary.lock_factors import expand_lock_factors
from w2v_xp.vocabulary.rare_counts import RareCounts


class ModelState:
    """Everything that a model file holds. The matrices have gensim's names.

    Another type of model is a subclass, which names its `options_type` and `vectors_type` and
    extends `set_vocabulary`, `open_backend` and the hooks at the end of this class.
    """

    options_type: ClassVar[type[Options]] = Options
    vectors_type: ClassVar[type[KeyedVectors]] = KeyedVectors

    def __init__(self, device: Device) -> None:
        self.device = device
        self.options = apply_defaults(self.options_type(), (), {})  # the values in use
        self.unspecified = set(vars(self.options))  # the options that are at their defaults
        self.corpus_defaults: dict[str, OptionValue] = {}
        self.wv = self.vectors_type(self.options.vector_size, device=device)
        self.rare_counts = RareCounts()
        self.syn1neg: Array | None = None  # output vectors for negative sampling
        self.syn1: Array | None = None  # node vectors for hierarchical softmax
        self.tree_paths: np.ndarray | None = None  # their tree, if it was imported
        self.cooccurrences: CooccurrenceTable | None = None
        # A file has only the record of a custom optimizer, until the user sets that again.
        self.optimizer: Optimizer | OptimizerRecord = SGD()
        self.pretrained_rows: np.ndarray = np.zeros(0, np.int64)
        self.pretrained_checksum: int | None = 0  # of those rows' initial values; None if unknown
        self.corpus_count = self.corpus_total_words = self.train_count = 0
        self.effective_min_count = self.options.min_count
        self.trained_row_count = 0  # the leading rows that were trained on their whole corpus
        self.schedule: Schedule | None = None  # of the latest run
        self.trained_on: CorpusFingerprint | None = None  # that run's corpus

    @property
    def alpha(self) -> float:
        return self.options.alpha or 0.0

    @property
    def loss_history(self) -> list[float]:
        return list(self.schedule.history) if self.schedule else []

    @property
    def optimizer_record(self) -> OptimizerRecord:
        if isinstance(self.optimizer, Optimizer):
            return OptimizerRecord.from_optimizer(self.optimizer)
        return self.optimizer

    def require_optimizer(self) -> Optimizer:
        if not isinstance(self.optimizer, Optimizer):
            raise StateError("this model had a custom optimizer: set model.optimizer again")
        return self.optimizer

    def get_vocabulary(self, size: int | None = None) -> Vocabulary:
        """Return the keys and their counts, or only the first `size` of them."""
        counts = np.ones(len(self.wv), np.int64) if self.wv.counts is None else self.wv.counts
        return Vocabulary(self.wv.index_to_key[:size], counts[:size])

    def configure(self, **changes: Any) -> None:
        """Change options, all or none. A value of None returns an option to its default."""
        changes = drop_ignored_keywords(changes)
        if "max_vocab_size" in changes:
            limit = check_positive_int("max_vocab_size", changes.pop("max_vocab_size"))
            final_limit = changes.get("max_final_vocab") or limit
            changes["max_final_vocab"] = min(
                limit, check_positive_int("max_final_vocab", final_limit)
            )
        check_option_names(changes, vars(self.options))
        if "optimizer" in changes:
            changes.setdefault("alpha", None)
        if isinstance(optimizer := changes.get("optimizer"), Optimizer):
            changes["optimizer"] = get_built_in_name(optimizer) or "sgd"
            if changes["alpha"] is None:
                changes["alpha"] = optimizer.lr
        specified = {name: value for name, value in changes.items() if value is not None}
        reset = changes.keys() - specified.keys()
        options = self.options.replace(**specified)
        self._set_options(self._apply_defaults(options, reset))
        self.unspecified = (self.unspecified | reset) - specified.keys()
        if isinstance(optimizer, Optimizer):
            if isinstance(self.optimizer, OptimizerRecord) and self.optimizer.matches(optimizer):
                self.optimizer.restore_into(optimizer)
            self.optimizer = optimizer
        elif "optimizer" in changes:
            self.optimizer = OPTIMIZERS[self.options.optimizer](self.alpha)

    def set_corpus_defaults(self, defaults: Mapping[str, OptionValue]) -> None:
        names = self.unspecified & {*defaults, *self.corpus_defaults}
        self.corpus_defaults = dict(defaults)
        if names:
            alpha = None if "alpha" in self.unspecified else self.alpha
            self.configure(**dict.fromkeys(names) | {"alpha": alpha})

    def update_defaults(self, names: set[str], min_token_count: int = 0) -> None:
        """Recompute those of the options `names` that are unspecified."""
        self.options = self._apply_defaults(self.options, names & self.unspecified, min_token_count)

    def _apply_defaults(
        self, options: Options, names: set[str], min_token_count: int = 0
    ) -> Options:
        token_count = max(min_token_count, int(self.get_vocabulary().counts.sum()))
        sentence_length = self.corpus_total_words / self.corpus_count if self.corpus_count else 0
        sizes = len(self.wv), token_count, sentence_length
        return apply_defaults(options, names, self.corpus_defaults, *sizes)

    def _set_options(self, options: Options) -> None:
        if not len(self.wv):
            self.wv.replace([], self.device.put(np.zeros((0, options.vector_size), np.float32)))
        elif options.vector_size != self.wv.vector_size:
            raise OptionError(
                f"the model's vector_size is {self.wv.vector_size}, and cannot change"
            )
        self.options = options

    def set_vocabulary(self, vocabulary: Vocabulary, old_size: int) -> None:
        """Keep the weights of the first `old_size` keys, and initialize those of the others."""
        size, device = self.options.vector_size, self.device
        vectors = pad_rows(self.wv.vectors[:old_size, :], len(vocabulary), size, device)
        RandomGenerator([self.options.seed, old_size], device).fill_symmetric(
            vectors[old_size:, :], 1 / size
        )
        self.wv.replace(vocabulary.keys, vectors, vocabulary.counts)
        self.update_defaults({"alpha", "epochs", "sample"})
        self._reset_optimizer()
        if not old_size:
            self.syn1neg = self.schedule = self.cooccurrences = None
            self.pretrained_rows, self.pretrained_checksum = self.pretrained_rows[:0], 0
        self.trained_row_count = min(self.trained_row_count, old_size)
        self.tree_paths = self.trained_on = None  # new counts give a new tree
        self.syn1 = allocate_padded(len(vocabulary), size, device) if self.options.hs else None
        if self.syn1neg is not None:
            self.syn1neg = pad_rows(
                self.syn1neg[: len(vocabulary), :], len(vocabulary), size, device
            )
        elif self.options.negative:
            self.syn1neg = allocate_padded(len(vocabulary), size, device)

    def replace_vectors(self, wv: KeyedVectors) -> None:
        """Set `wv`. If its keys have other rows, reorder all that is indexed by row to match."""
        old, self.wv = self.wv, wv
        if wv.index_to_key[: len(old)] == old.index_to_key:
            return
        old_rows, new_rows = find_rows(old, wv.index_to_key), find_rows(wv, old.index_to_key)
        if wv.counts is None and old.counts is not None:
            wv.counts = np.where(old_rows >= 0, old.counts[old_rows], 1)
        if self.syn1neg is not None:
            put, has_output = self.device.put, (old_rows >= 0) & (old_rows < self.syn1neg.shape[0])
            rows = put(old_rows * has_output)
            self.syn1neg = take_masked_rows(put(self.syn1neg), rows, put(has_output))
        if self.cooccurrences:
            self.cooccurrences = self.cooccurrences.reorder_keys(new_rows, len(wv))
        pretrained_rows = new_rows[self.pretrained_rows[self.pretrained_rows < len(old)]]
        self.pretrained_rows = np.sort(pretrained_rows[pretrained_rows >= 0])
        self.trained_row_count = min(self.trained_row_count, len(wv))
        self.syn1 = self.tree_paths = self.trained_on = None  # other rows give another tree
        self._reset_optimizer()

    def _reset_optimizer(self) -> None:
        if isinstance(self.optimizer, Optimizer):
            self.optimizer.reset()
        else:
            self.optimizer = OptimizerRecord(self.optimizer.custom_class)

    def count_corpus(self, corpus: Corpus, cluster: Cluster, is_repeated: bool) -> None:
        """Add the statistics of a new run's corpus. It `is_repeated` if the last run had it too."""
        counts, width = corpus.vocabulary.counts, self.options.cooccurrences
        if not width:
            self.cooccurrences = None
        elif not (is_repeated and self.cooccurrences):
            self.cooccurrences = count_cooccurrences(
                corpus.ids, counts, width, self.cooccurrences, cluster
            )
        elif width < self.cooccurrences.rows.shape[1]:
            table = CooccurrenceTable.create_empty(len(counts), width)
            table.add_table(self.cooccurrences, compute_count_scales(counts))
            self.cooccurrences = table
        elif min(width, len(counts)) > self.cooccurrences.rows.shape[1]:
            table = count_cooccurrences(corpus.ids, counts, width, None, cluster)
            table.add_table(self.cooccurrences, compute_count_scales(counts), is_superset=True)
            self.cooccurrences = table

    def set_pretrained_vectors(self, rows: np.ndarray, vectors: np.ndarray) -> None:
        """Copy `vectors` into `rows`, which are among the `pretrained_rows`."""
        wv = self.wv
        put_rows(wv.vectors, wv.device.put(rows), wv.device.put(vectors, wv.vectors.dtype))

    def get_lock_factors(self) -> np.ndarray:
        """Return each row's learning-rate multiplier from `wv.vectors_lockf` and `freeze`."""
        factors = expand_lock_factors(self.wv.vectors_lockf, len(self.wv))
        if self.options.freeze:
            factors[self.pretrained_rows] = 0
        return factors

    def build_network(self, row_count: int) -> CBOW | SkipGram:
        """Return the layers for the first `row_count` keys. If all, they share `wv.vectors`."""
        options, size = self.options, self.wv.vector_size
        counts, has_all_rows = self.get_vocabulary(row_count).counts, row_count == len(self.wv)
        if self.syn1neg is not None and self.syn1neg.shape[0] < row_count:
            self.syn1neg = pad_rows(self.syn1neg, row_count, size, self.device)
        if self.syn1 is not None and self.syn1.shape[0] < row_count:
            self.syn1 = self.tree_paths = None
        build = SkipGram if options.sg else functools.partial(CBOW, mean=bool(options.cbow_mean))
        inputs = self.wv.vectors if has_all_rows else self.wv.vectors[:row_count, :]
        outputs = self.syn1neg
        has_extra_outputs = outputs is not None and outputs.shape[0] > row_count
        if outputs is not None and has_extra_outputs:  # items were added during a resumed run
            self.syn1neg = pad_rows(outputs, outputs.shape[0], size, self.device)
            outputs = self.syn1neg[:row_count, :]
        network: CBOW | SkipGram = build(
            row_count,
            size,
            options.window,
            counts=counts,
            negative=options.negative,
            ns_exponent=options.ns_exponent,
            hs=bool(options.hs),
            weights=Weights(inputs, outputs, self.syn1),
            device=self.device,
        )
        if network.hs_loss and self.tree_paths is not None and len(self.tree_paths) == row_count:
            network.hs_loss.tree = build_tree_from_paths(self.tree_paths, counts)
            network.hs_loss.paths = self.device.put(self.tree_paths)
        inputs, outputs, nodes = network.weights
        if has_all_rows:
            self.wv.vectors = inputs
        self.syn1neg = self.syn1neg if outputs is None or has_extra_outputs else outputs
        self.syn1 = self.syn1 if nodes is None else nodes
        shapes = [arrays[0].shape for arrays in self.optimizer_record.state]
        if shapes and shapes != [param.shape for param in network.params]:
            self.require_optimizer().reset()  # keys or an objective were added since
        return network

    @contextmanager
    def open_backend(
        self, network: CBOW | SkipGram, corpus: Corpus, options: Options
    ) -> Iterator[TrainingBackend]:
        """Yield the training backend for this process's shard of the corpus."""
        with select_backend(network, self.require_optimizer(), corpus, options) as backend:
            yield backend

    def get_merged_matrices(self, network: CBOW | SkipGram) -> list[Array]:
        """Return the matrices that the processes of a cluster merge."""
        return network.params

    def get_required_keys(self) -> list[Key]:
        """Hook: return the keys that the vocabulary has whatever their counts."""
        return []

    def check_same_inputs(self, saved: "ModelState") -> None:
        """Hook: reject a checkpoint of the same type that had inputs other than this state's."""

    def apply_callback_changes(self) -> None:
        """Hook: pass on to the open backend what a callback changed, besides the network."""

    def flush_backend(self) -> None:
        """Hook: copy from the open backend what it has trained, besides the network."""

    def get_extra_tensors(self) -> dict[str, Array]:
        """Hook: return the tensors that a subclass adds to the model file."""
        return {}

    def read_extra_tensors(self, file: NativeFile) -> None:
        """Hook: read what `get_extra_tensors` returned."""


def pad_rows(matrix: Array, row_count: int, size: int, device: Device) -> Array:
    """Return a copy of `matrix`, extended to `row_count` rows with zeros."""
    result = allocate_padded(row_count, size, device)
    result[: matrix.shape[0], :] = device.put(matrix)
    return result
