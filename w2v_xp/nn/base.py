"""Base classes of the models: parameter lists, and construction of the layers."""

import functools
from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypedDict

from w2v_xp.backend import Array, Device, DeviceLike, resolve_device
from w2v_xp.backend.array_ops import RandomGenerator, Seed, allocate_padded, to_padded
from w2v_xp.backend.checks import check_shape, require_on_device
from w2v_xp.config import Options, check_objective, check_option
from w2v_xp.nn.gradients import Gradient
from w2v_xp.nn.layers import PADDING, Embedding, Layer
from w2v_xp.nn.losses import HierarchicalSoftmaxLoss, NegativeSamplingLoss, UnigramSampler
from w2v_xp.vocabulary.sampling import count_ids

STEP_LIMIT = 4.0  # the maximum change of a score in one SGD step


class Network(Protocol):
    """The interface that a trainer needs of a model."""

    @property
    def params(self) -> Sequence[Array]: ...

    @property
    def grads(self) -> Sequence[Gradient]: ...

    def forward(self, x: Array, t: Array, /) -> Array: ...

    def backward(self, dout: Array, /) -> object: ...


class Model:
    """Base class for user-defined models: layers, of which the first holds the word vectors.

    A subclass sets `device` and `layers`, and adds `forward(contexts, target)`, which returns the
    batch's mean loss, and `backward(dout)`, which fills `grads`.
    """

    device: Device
    layers: list[Layer]
    fused_step: str | None = None  # the built-in step that equals `forward` and `backward`

    def __init_subclass__(cls) -> None:
        """Clear `fused_step` if the subclass, or a mixin, overrides part of the step."""
        owner = next(base for base in cls.__mro__ if "fused_step" in vars(base))
        steps = "forward", "backward", "look_up", "add_up", "backward_losses"
        if any(getattr(cls, name, None) is not getattr(owner, name, None) for name in steps):
            cls.fused_step = None

    @property
    def params(self) -> list[Array]:
        """Every layer's weights."""
        return [param for layer in self.layers for param in layer.params]

    @property
    def grads(self) -> list[Gradient]:
        """A gradient for each of `params`, as `backward` last left them."""
        return [grad for layer in self.layers for grad in layer.grads]

    @property
    def word_vecs(self) -> Array:
        """The word vectors, a row for each id."""
        return self.params[0]


class Weights(NamedTuple):
    """The matrices of a `WindowModel`. One that is None is initialized if the model needs it."""

    inputs: Array | None = None
    outputs: Array | None = None  # for negative sampling
    tree: Array | None = None  # for hierarchical softmax


class WindowModelOptions(TypedDict, total=False):
    """The keyword arguments of `WindowModel`."""

    counts: Array | None
    negative: int
    ns_exponent: float
    hs: bool
    weights: Weights
    device: DeviceLike
    seed: int | None


class WindowModel(Model):
    """Base class of CBOW and skip-gram: input vectors for the context, and a loss on the centre.

    The loss is negative sampling, hierarchical softmax (`hs`), or their sum. Both need word
    frequencies: pass a `corpus` of ids, or its `counts`.

    Args:
        vocab_size: The number of words.
        hidden_size: The number of dimensions of a word vector.
        window_size: The maximum number of context words on each side.
        corpus: Word ids, to be counted.
        counts: Each word's count, instead of `corpus`.
        negative: Negative samples per prediction; 0 for no negative sampling.
        ns_exponent: The noise distribution is proportional to count ** ns_exponent.
        hs: Whether to use hierarchical softmax.
        weights: Matrices to start from.
        device: Where the weights are stored; the default device if None.
        seed: Seeds the initial vectors and the negative samples.
    """

    sgd_learning_rate: float | None = None  # set while SGD trains on a corpus; see `CBOW.backward`
    earlier_epochs = 0  # epochs that the weights were trained for before the current run

    def __init__(
        self,
        vocab_size: int,
        hidden_size: int,
        window_size: int,
        corpus: Array | None = None,
        *,
        counts: Array | None = None,
        negative: int = Options.negative,
        ns_exponent: float = Options.ns_exponent,
        hs: bool = False,
        weights: Weights = Weights(),  # noqa: B008 (immutable)
        device: DeviceLike = None,
        seed: int | None = Options.seed,
    ) -> None:
        check_option("vector_size", hidden_size)
        check_objective(check_option("negative", negative), hs)
        self.window_size = check_option("window", window_size)
        self.vocab_size = vocab_size
        self.counts = count_ids(corpus, counts, vocab_size)
        self.device = resolve_device(device)

        def create_matrix(initial: Array | None) -> Array:
            if initial is None:
                return allocate_padded(vocab_size, hidden_size, self.device)
            check_shape(initial, "weights", (vocab_size, hidden_size))
            return to_padded(initial, self.device)

        with self.device.activate():
            self.in_layer = Embedding(create_matrix(weights.inputs), padding=True)
            if weights.inputs is None:
                RandomGenerator(seed, self.device).fill_symmetric(
                    self.in_layer.params[0], 1 / hidden_size
                )
            self.ns_loss = self.hs_loss = None
            if negative:
                self.ns_loss = NegativeSamplingLoss(
                    create_matrix(weights.outputs), None, ns_exponent, negative, counts=self.counts
                )
                self.reseed(None if seed is None else [seed, 1])
            if hs:
                self.hs_loss = HierarchicalSoftmaxLoss(
                    create_matrix(weights.tree), counts=self.counts
                )
        self.losses = [loss for loss in (self.ns_loss, self.hs_loss) if loss]
        self.layers = [self.in_layer, *self.losses]

    def forward(self, contexts: Array, target: Array) -> Array:
        """The mean loss of a batch: `contexts` (batch, words) around each `target` (batch,)."""
        raise NotImplementedError

    def backward(self, dout: Array = 1) -> None:
        """Fill `grads` from `dout`, the gradient by the loss."""
        raise NotImplementedError

    @property
    def weights(self) -> Weights:
        """The input, output and tree matrices; None for one that is not used."""
        layers = self.in_layer, self.ns_loss, self.hs_loss
        return Weights(*(layer.params[0] if layer else None for layer in layers))

    @functools.cached_property
    def step_limit(self) -> float:
        """STEP_LIMIT, reduced if a step has many negative samples or often repeats one."""
        if not self.ns_loss:
            return STEP_LIMIT
        sampler = self.ns_loss.sampler
        max_probability = float(self.device.xp.max(sampler.word_p))
        return STEP_LIMIT / max(1, sampler.sample_size * max(1 / 10, 2 * max_probability))

    @property
    def max_score_change(self) -> float | None:
        """`step_limit` for a gradient that `sgd_learning_rate` has yet to multiply."""
        return self.step_limit / self.sgd_learning_rate if self.sgd_learning_rate else None

    def has_builtin_step(self) -> bool:
        """Whether the fused kernel and tiles compute the same as `forward` and `backward`."""
        losses = [loss for loss in (self.ns_loss, self.hs_loss) if loss]
        samplers = [getattr(self.ns_loss, "sampler", None)] if self.ns_loss else []
        builtin_types = {Embedding, NegativeSamplingLoss, HierarchicalSoftmaxLoss, UnigramSampler}
        return (
            self.fused_step is not None
            and self.layers == [self.in_layer, *losses] == [self.in_layer, *self.losses]
            and {type(component) for component in (*self.layers, *samplers)} <= builtin_types
        )

    def reseed(self, seed: Seed) -> None:
        """Reseed the negative sampler.

        Args:
            seed: An integer or a sequence of integers; None for a random seed.
        """
        if self.ns_loss:
            self.ns_loss.sampler.reseed(seed)

    def look_up(self, contexts: Array) -> tuple[Array, Array]:
        """The context words' vectors, and which of them are words rather than padding.

        Args:
            contexts: Ids of shape (batch, words), with -1 for none.
        """
        contexts = self._check_contexts(contexts)
        return self.in_layer.forward(contexts), contexts != PADDING

    def add_up(self, contexts: Array) -> tuple[Array, Array]:
        """`look_up`, with the vectors of each window's words summed.

        Args:
            contexts: Ids of shape (batch, words), with -1 for none.
        """
        if type(self).look_up is WindowModel.look_up and type(self.in_layer) is Embedding:
            contexts = self._check_contexts(contexts)
            return self.in_layer.add_up(contexts), contexts != PADDING
        vectors, present = self.look_up(contexts)
        ones = self.device.xp.astype(present, vectors.dtype)
        return (ones[:, None, :] @ vectors)[:, 0, :], present

    def backward_losses(self, dout: Array) -> Array:
        """Fill the losses' `grads`, and return the gradient by their input vectors.

        Args:
            dout: The gradient by the loss.
        """
        first, *others = (loss.backward(dout, self.max_score_change) for loss in self.losses)
        return sum(others, first)

    def _check_contexts(self, contexts: Array) -> Array:
        contexts = require_on_device(contexts, self.device)
        check_shape(contexts, "contexts", ("batch", "words"))
        return contexts
