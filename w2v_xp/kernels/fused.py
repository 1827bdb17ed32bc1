"""What the CPU and GPU backends share: building `KernelArgs` from a model and a corpus."""

import math

import numpy as np

from w2v_xp.backend import Array, Device, to_cpu
from w2v_xp.backend.array_ops import get_padded_buffer, to_padded
from w2v_xp.config import Options
from w2v_xp.corpus.corpus import Corpus
from w2v_xp.errors import ArrayError
from w2v_xp.kernels.backend import Epoch, TrainingBackend
from w2v_xp.kernels.shared.layout import (
    KernelArgs,
    Sizes,
    Table,
    TokenStream,
    Variant,
    compute_reuse_gap,
)
from w2v_xp.nn.base import WindowModel
from w2v_xp.vocabulary.sampling import (
    build_alias_table,
    compute_keep_probabilities,
    to_uint32_thresholds,
)

MAX_WINDOW = 2**30  # keeps a window's bounds in 32 bits
NODE_UPDATES = 50_000  # under CBOW, a node with more updates in a run takes smaller steps


def find_constant_suffix(values: np.ndarray) -> np.int32:
    """Return the index from which all `values` are equal. Kernels stop there, to save cache."""
    return np.int32(np.flatnonzero(values != values[-1]).max(initial=-1) + 1)


def make_token_stream(corpus: Corpus, options: Options, device: Device) -> TokenStream:
    probabilities = compute_keep_probabilities(corpus.vocabulary.counts, options.sample)
    thresholds = to_uint32_thresholds(probabilities)
    return TokenStream(
        ids=corpus.ids[:0],  # `make_args` sets these four for each launch
        length=np.int64(0),
        offset=np.int64(0),
        key=np.uint64(0),
        keep_thresholds=device.put(thresholds),
        first_uniform_word=find_constant_suffix(thresholds),
        window=np.int32(min(options.window, MAX_WINDOW)),
        shrink_windows=np.int32(options.shrink_windows),
    )


def compute_node_rate_scales(updates: np.ndarray) -> np.ndarray:
    """Return a learning-rate multiplier for each Huffman node, from its updates in the run.

    The top nodes converge early. At the full learning rate they would only add gradient noise to
    every word.
    """
    return np.sqrt(NODE_UPDATES / np.maximum(updates, NODE_UPDATES), dtype=np.float32)


class FusedBackend(TrainingBackend):
    """Stores the kernel arguments, and each row's *update frequency*: its expected number of
    updates per window.

    Workers that update a row concurrently all correct the same error, and so overshoot. Both
    targets use the frequencies to damp the few rows where that happens.
    """

    def __init__(
        self,
        model: WindowModel,
        corpus: Corpus,
        options: Options,
        chunk_size: int,
        is_contended: bool,
        fixed: bool = True,
    ) -> None:
        word_count, size = model.word_vecs.shape
        if len(corpus.vocabulary) != word_count:
            raise ArrayError(
                f"the model has {word_count} words, but the corpus has {len(corpus.vocabulary)}"
            )
        self.length, self.granularity = len(corpus.ids), chunk_size
        self.ids, self.margin = corpus.ids, corpus.longest + 1  # no window extends further
        self.halo = min(options.window, corpus.longest)
        self.device, self.put = model.device, (put := model.device.put)
        learning_rate_multipliers, ones = (
            model.in_layer.learning_rate_multipliers,
            np.ones(word_count, np.float32),
        )
        cbow, sampler = model.fused_step == "cbow", model.ns_loss.sampler if model.ns_loss else None
        noise = to_cpu(sampler.word_p) if sampler else np.ones(1)
        tree = model.hs_loss.tree if model.hs_loss else None
        scales_nodes = cbow and tree is not None
        output_multipliers = model.ns_loss.learning_rate_multipliers if model.ns_loss else None
        self.variant = Variant.create(
            cbow=cbow,
            size=size,
            negative=sampler.sample_size if sampler else 0,
            hs=tree is not None,
            damped=(
                is_contended or learning_rate_multipliers is not None,
                is_contended or scales_nodes or output_multipliers is not None,
            ),
            fixed=fixed,
        )
        self._estimate_update_frequencies(
            corpus, options, noise, tree.node_counts if tree else None
        )
        self.windows_per_run = self.length * options.epochs * self.windows_per_id
        multipliers = (
            ones if r is None else to_cpu(r)
            for r in (learning_rate_multipliers, output_multipliers)
        )
        node_scales = (
            compute_node_rate_scales(self.update_frequencies[2] * self.windows_per_run)
            if scales_nodes
            else ones
        )

        for layer in model.layers:  # a deep copy of a model loses its padding
            layer.params[0] = to_padded(layer.params[0], model.device)
        empty = put(np.zeros(0, np.float32))
        self.damping = *multipliers, node_scales
        buffers = (empty if w is None else get_padded_buffer(w) for w in model.weights)
        inputs, outputs, nodes = (
            Table(buffer, *self.make_damping_fields(factors), empty)
            for buffer, factors in zip(buffers, self.damping, strict=True)
        )
        self.args = KernelArgs(
            sizes=Sizes._make(map(np.int64, self.variant.sizes)),
            stream=make_token_stream(corpus, options, model.device),
            inputs=inputs,
            outputs=outputs,
            tree=nodes,
            alias_table=put(build_alias_table(noise).ravel()),
            vocabulary_size=np.int32(word_count),
            paths=model.hs_loss.paths.ravel() if model.hs_loss else put(np.zeros(0, np.int32)),
            depths=put(tree.depths if tree else np.zeros(0, np.int32)),
            max_depth=np.int32(tree.paths.shape[1] if tree else 0),
            reuse_gap=np.int32(compute_reuse_gap(options.window, self.variant.sizes.new_negatives)),
            cbow_mean=np.int32(getattr(model, "mean", False)),
            max_score_change=np.float32(model.step_limit),
            learning_rate=np.float32(0),
            learning_rate_decay=np.float32(0),
            start=np.int64(0),
            stop=np.int64(0),
            chunk_size=np.int64(chunk_size),
            losses=empty,
            window_counts=put(np.zeros(0, np.int32)),
        )

    def make_damping_fields(self, factors: np.ndarray) -> tuple[Array, np.int32]:
        """Return `Table.damping` and `Table.first_uniform_row`, given a factor for each row."""
        first_uniform_row = find_constant_suffix(factors)
        return self.put(factors[: first_uniform_row + 1]), first_uniform_row

    def _estimate_update_frequencies(
        self, corpus: Corpus, options: Options, noise: np.ndarray, node_counts: np.ndarray | None
    ) -> None:
        counts = corpus.vocabulary.counts
        kept_counts = corpus.occurrences * compute_keep_probabilities(counts, options.sample)
        self.windows_per_id = kept_counts.sum() / max(1, self.length)
        centre_frequencies = kept_counts / (kept_counts.sum() or 1)
        context_count = min(
            options.window + 1 if options.shrink_windows else 2 * options.window, corpus.longest
        )
        predictions = 1 if self.variant.cbow else context_count
        node_frequencies = np.zeros(0) if node_counts is None else node_counts / counts.sum()
        output_frequencies = (
            centre_frequencies + self.variant.sizes.negative * noise
            if self.variant.sizes.negative
            else np.zeros(0)
        )
        self.update_frequencies = (
            context_count * centre_frequencies,
            predictions * output_frequencies,
            predictions * node_frequencies,
        )
        scores_per_window = predictions * (output_frequencies.sum() + node_frequencies.sum())
        self.baseline_loss = math.log(2) * max(1, scores_per_window)

    def allocate_zeros(self, length: int, dtype: type = np.int32) -> Array:
        return self.device.xp.zeros(length, dtype=dtype, device=self.device.handle)

    def load_ids(self, start: int, stop: int) -> tuple[Array, int]:
        """Return ids that include `start` to `stop` with a margin, and the first one's position."""
        first = max(0, start - self.margin)
        return self.ids[first : stop + self.margin], first

    def make_args(self, epoch: Epoch, start: int, stop: int) -> KernelArgs:
        """Return the arguments that train positions `start` to `stop` of `epoch`."""
        ids, first = self.load_ids(start, stop)
        chunk_count = math.ceil((stop - start) / self.granularity)
        return self.args._replace(
            stream=self.args.stream._replace(
                ids=ids, length=np.int64(len(ids)), offset=np.int64(first), key=np.uint64(epoch.key)
            ),
            learning_rate=np.float32(epoch.initial_learning_rate),
            learning_rate_decay=np.float32(
                (epoch.initial_learning_rate - epoch.final_learning_rate) / max(1, self.length)
            ),
            start=np.int64(start - first),
            stop=np.int64(stop - first),
            losses=self.allocate_zeros(chunk_count, np.float32),
            window_counts=self.allocate_zeros(chunk_count, np.int32),
        )

    @staticmethod
    def sum_results(args: KernelArgs) -> tuple[float, int]:
        """Return the summed loss and the number of windows of a finished launch."""
        losses, window_counts = to_cpu(args.losses), to_cpu(args.window_counts)
        return float(losses.sum(dtype=np.float64)), int(window_counts.sum())
