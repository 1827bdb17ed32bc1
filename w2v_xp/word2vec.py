"""`Word2Vec`: gensim's interface to a model's state, its trainer and its files."""

import copy
import secrets
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self, overload

import numpy as np
import pyarrow as pa

from w2v_xp.backend import Array, Device, DeviceLike, resolve_device, to_cpu, wrap_memory_errors
from w2v_xp.compat.removed_attributes import MODEL_HINTS, ModelMetaclass
from w2v_xp.config import (
    BOOLEAN,
    CHECKPOINT_SECONDS,
    NON_NEGATIVE_INT,
    OPTIONS,
    Options,
    check_non_negative,
    check_positive_int,
    drop_ignored_keywords,
    suggest_option,
)
from w2v_xp.corpus.events.log import EventLog
from w2v_xp.corpus.readers.sources import Source
from w2v_xp.errors import OptionError, StateError
from w2v_xp.io.gensim.archive import PickleFile, detect_pickle
from w2v_xp.io.native import container as native
from w2v_xp.io.streams import File
from w2v_xp.io.tables.writer import write_table
from w2v_xp.nn.layers import softmax
from w2v_xp.nn.optimizers import OPTIMIZERS, Optimizer
from w2v_xp.recommendation.feature_sources import FeatureSource, read_item_features
from w2v_xp.recommendation.features import FeatureState
from w2v_xp.recommendation.queries import History, iterate_recommendations, recommend_items
from w2v_xp.system.files import PathLike
from w2v_xp.system.threads import count_usable_cores
from w2v_xp.training.backends.gpu_startup import read_during_startup
from w2v_xp.training.corpus_cache import CorpusFile, select_source
from w2v_xp.training.distributed.cluster import create_cluster
from w2v_xp.training.monitoring.callbacks import check_callbacks
from w2v_xp.training.pretrained import Pretrained, Vectors, to_keyed_vectors
from w2v_xp.training.schedule import Schedule
from w2v_xp.training.serialization.checkpoint import Checkpoint
from w2v_xp.training.serialization.gensim_model import read_gensim_model
from w2v_xp.training.serialization.model_file import (
    read_state,
    release_mapped_matrices,
    serialize_state,
)
from w2v_xp.training.session import TrainingSession
from w2v_xp.training.state import ModelState
from w2v_xp.training.trimming import (
    TrimRule,
    check_trim_rule,
    convert_frequencies,
    match_vocabulary,
)
from w2v_xp.vectors.keyed_vectors import KeyedVectors
from w2v_xp.vectors.top_k import select_top_k
from w2v_xp.vocabulary.keys import Key, Vocabulary

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

MISSPELLING_CUTOFF = 0.8  # a new attribute whose name is this similar to an option's is rejected
RUN_SETTINGS = "callbacks", "trim_rule", "progress", "checkpoint", "checkpoint_interval"


class OptionAttribute[T]:
    """An option as an attribute: it reads from `model.options`, and writes through `configure`."""

    def __set_name__(self, owner: "type[Word2Vec]", name: str) -> None:
        options = {option.name: option for option in fields(owner.state_type.options_type)}
        if name in options:  # otherwise it is a second name of the same attribute
            self.name, self.__doc__ = name, options[name].metadata["help"]

    @overload
    def __get__(self, model: None, owner: type) -> Self: ...
    @overload
    def __get__(self, model: "Word2Vec", owner: type) -> T: ...
    def __get__(self, model: "Word2Vec | None", owner: type) -> Self | T:
        return self if model is None else getattr(model.options, self.name)

    def __set__(self, model: "Word2Vec", value: T | None) -> None:
        model.configure(**{self.name: value})


class Word2Vec(metaclass=ModelMetaclass):
    """Trains word vectors, which end up in `wv`.

    Given a corpus, it builds the vocabulary and trains at once. An option that is None takes its
    default, which may depend on the corpus. Each option is also an attribute, which shows the value
    in use; a value that is assigned to it applies from the next run on.

    Args:
        sentences: Lists of tokens, an array of walks, a list column or a `TextCorpus`.
        corpus_file: Or a text file, a directory or a list of them. A line is a sentence.
        vector_size: The dimensions of each vector. Default: 100.
        window: The maximum context words on each side. Default: 5.
        min_count: Drop words with a lower count. Default: 5.
        max_final_vocab: Raise min_count until at most this many words remain. Default: none.
        sg: 1 for skip-gram, 0 for CBOW. Default: 0.
        hs: 1 for hierarchical softmax, with or without negatives. Default: 0.
        negative: Negative samples per prediction. Default: 5.
        ns_exponent: Negatives are sampled by their count to this power. Default: 0.75.
        sample: Subsample words above this fraction of the tokens; 0 keeps all. Default: 2 /
            vocabulary size, at least 0.0001, and at most 0.001 for long sentences.
        cbow_mean: 1 to average CBOW's context vectors, 0 to sum. Default: 1.
        shrink_windows: 1 to sample each window's size up to window. Default: 1.
        alpha: The initial learning rate. Default: for sgd, 0.025 to 0.05 by vocabulary size.
        min_alpha: The final learning rate. Default: 0.0001.
        epochs: Passes over the corpus. Default: 5, or up to 50 if it is small.
        optimizer: The update rule. Only sgd runs in the fused kernel; the others are slower.
            Default: sgd. An `Optimizer` object is accepted too.
        batch_size: Train through the layers, this many windows a step. Default: automatic.
        freeze: 1 to leave the pretrained vectors unchanged. Default: 0.
        cooccurrences: The co-occurring keys to store for each key, for recommendations. Default: 0,
            or 100 for an event log.
        workers: The maximum number of threads. Default: all cores.
        deterministic: 1 for the same result with any workers on a CPU, at a lower speed. Default:
            0.
        seed: With one worker, or if deterministic, it fixes the result. Default: 1. None picks a
            random seed.
        max_vocab_size: gensim's limit while counting. Counts here are exact, so it acts as
            `max_final_vocab`.
        trim_rule: A function of (word, count, min_count) that returns `RULE_KEEP`, `RULE_DISCARD`
            or `RULE_DEFAULT`, to select the vocabulary.
        device: Where to train: "cpu", "gpu", "gpu:N" or "auto". Default: see `use_device`.
        callbacks: Objects that are called during training; see `Callback`.
        progress: Whether to draw a progress bar. Default: in a notebook or on a terminal, unless
            `logging` is configured to show or to silence this package's messages.
        pretrained: Initial vectors for matching words: `KeyedVectors`, also gensim's, or a file.
            They set `vector_size`.
        item_features: Each item's brand, category and the like: a dict from items to their
            features, or a table with the items in its first column. An item with no events gets
            a vector from them.
        checkpoint: A file to save the run in periodically, on interruption, and at its end.
        checkpoint_interval: Seconds between checkpoints.
        resume: Resume from `checkpoint`, if that file exists.
        comm: An mpi4py communicator, all of whose ranks train this one model.
        **keywords: Those of gensim's keywords that change no result.

    Example:
        >>> sentences = [["cats", "chase", "mice"], ["dogs", "chase", "cats"]] * 50
        >>> model = Word2Vec(sentences, epochs=3)
        >>> model.wv["cats"].shape, len(model.loss_history)
        ((100,), 3)
    """

    state_type: ClassVar[type[ModelState]] = FeatureState

    vector_size = OptionAttribute[int]()
    window = OptionAttribute[int]()
    min_count = OptionAttribute[int]()
    max_final_vocab = OptionAttribute[int | None]()
    sg = OptionAttribute[int]()
    hs = OptionAttribute[int]()
    negative = OptionAttribute[int]()
    ns_exponent = OptionAttribute[float]()
    sample = OptionAttribute[float]()
    cbow_mean = OptionAttribute[int]()
    shrink_windows = OptionAttribute[int]()
    alpha = OptionAttribute[float]()
    min_alpha = OptionAttribute[float]()
    epochs = OptionAttribute[int]()
    batch_size = OptionAttribute[int | None]()
    freeze = OptionAttribute[int]()
    cooccurrences = OptionAttribute[int]()
    deterministic = OptionAttribute[int]()
    seed = OptionAttribute[int]()
    layer1_size, max_vocab_size = vector_size, max_final_vocab  # gensim's other names for them
    stop_training = False  # a callback sets this to end the run

    def __init__(
        self,
        sentences: Source | None = None,
        corpus_file: CorpusFile | None = None,
        *,
        vector_size: int | None = None,
        window: int | None = None,
        min_count: int | None = None,
        max_final_vocab: int | None = None,
        sg: int | None = None,
        hs: int | None = None,
        negative: int | None = None,
        ns_exponent: float | None = None,
        sample: float | None = None,
        cbow_mean: int | None = None,
        shrink_windows: int | None = None,
        alpha: float | None = None,
        min_alpha: float | None = None,
        epochs: int | None = None,
        optimizer: str | Optimizer | None = None,
        batch_size: int | None = None,
        freeze: bool | None = None,
        cooccurrences: int | None = None,
        workers: int | None = None,
        deterministic: bool | None = None,
        seed: int | None = 1,
        max_vocab_size: int | None = None,
        trim_rule: TrimRule | None = None,
        device: DeviceLike = None,
        callbacks: Iterable[object] = (),
        progress: bool | None = None,
        pretrained: Vectors | None = None,
        item_features: FeatureSource | None = None,
        checkpoint: PathLike | None = None,
        checkpoint_interval: float = CHECKPOINT_SECONDS,
        resume: bool = False,
        comm: "Intracomm | None" = None,
        **keywords: Any,
    ) -> None:
        options = {name: value for name, value in locals().items() if name in OPTIONS}
        has_corpus = sentences is not None or corpus_file is not None
        source = select_source(sentences, corpus_file) if has_corpus else None
        cluster = create_cluster(comm)
        early_source = source if comm is None and not resume else None
        with cluster.abort_on_error(), read_during_startup(early_source, device, workers):
            state = self.state_type(resolve_device(cluster.select_device(device)))
            self._session = TrainingSession(state, cluster)
            self.callbacks = check_callbacks(callbacks)
            self.trim_rule = check_trim_rule(trim_rule)
            self.progress = None if progress is None else BOOLEAN.check("progress", progress)
            self.checkpoint = checkpoint
            self.checkpoint_interval = check_non_negative(
                "checkpoint_interval", checkpoint_interval
            )
            options["max_vocab_size"] = max_vocab_size
            self._apply_options(pretrained, item_features, **options, **keywords)
            self._open_checkpoint(resume, has_corpus)
            if source is not None:
                with self._session.guard():
                    self._session.build_and_train(self, source)

    def _apply_options(
        self,
        pretrained: Vectors | None = None,
        item_features: FeatureSource | None = None,
        **options: Any,
    ) -> None:
        self.pretrained = pretrained
        if vectors := self._session.pretrained:
            if options.get("vector_size") is None:
                options["vector_size"] = vectors.vector_size
            vectors.check_vector_size(options["vector_size"])
        self.configure(**options)
        if item_features is not None:
            self.add_item_features(item_features)

    def _open_checkpoint(self, resume: bool, has_corpus: bool) -> None:
        if not self.checkpoint:
            if resume:
                raise OptionError("resume=True needs checkpoint= to say which file to resume from")
            return
        checkpoint = Checkpoint(self.checkpoint, self.checkpoint_interval)
        if resume and checkpoint.exists():
            checked_by_train = () if has_corpus else ("epochs", "alpha", "min_alpha")
            self._session.restore_checkpoint(checkpoint.path, checked_by_train)
            self._session.is_resuming = self._state.trained_on is not None

    # Options

    def configure(self, **changes: Any) -> None:
        """Change several options at once.

        Args:
            **changes: Options of the constructor; None restores a default. A new `optimizer`, by
                name or as an object, resets `alpha` unless that is specified too.

        Raises:
            OptionError: An option is unknown or out of range. Then none is changed.
        """
        if changes.get("seed", 0) is None:
            changes["seed"] = self._session.cluster.allgather(secrets.randbits(32))[0]
        self._state.configure(**changes)

    @property
    def options(self) -> Options:
        """The values of all options, read-only."""
        return self._state.options

    @property
    def workers(self) -> int:
        """The maximum number of threads."""
        return self.options.workers or count_usable_cores()

    @workers.setter
    def workers(self, workers: int | None) -> None:
        self.configure(workers=workers)

    @property
    def optimizer(self) -> Optimizer | None:
        """The optimizer object; None if a loaded model had a custom one, until that is set."""
        return self._state.optimizer if isinstance(self._state.optimizer, Optimizer) else None

    @optimizer.setter
    def optimizer(self, optimizer: str | Optimizer) -> None:
        self.configure(optimizer=optimizer)

    @property
    def device(self) -> Device:
        """Where the model trains."""
        return self._state.device

    @device.setter
    def device(self, device: DeviceLike) -> None:
        self._state.device = resolve_device(device)

    @property
    def pretrained(self) -> Vectors | None:
        """The initial vectors of matching words. Assigning it sets existing words' vectors too."""
        return self._session.pretrained.source if self._session.pretrained else None

    @pretrained.setter
    def pretrained(self, vectors: Vectors | None) -> None:
        pretrained = None if vectors is None else Pretrained(vectors)
        if pretrained and len(self.wv):
            pretrained.check_vector_size(self.wv.vector_size)
            pretrained.copy_into(self._state, must_match=False)
        self._session.pretrained = pretrained

    # Weights and history

    @property
    def _state(self) -> ModelState:
        return self._session.state

    @property
    def wv(self) -> KeyedVectors:
        """The words and their vectors."""
        return self._state.wv

    @wv.setter
    def wv(self, wv: KeyedVectors) -> None:
        self._state.replace_vectors(wv)

    @property
    def syn1neg(self) -> Array | None:
        """The output vectors for negative sampling."""
        return self._state.syn1neg

    @syn1neg.setter
    def syn1neg(self, matrix: Array | None) -> None:
        self._state.syn1neg = matrix

    @property
    def syn1(self) -> Array | None:
        """The node vectors for hierarchical softmax."""
        return self._state.syn1

    @syn1.setter
    def syn1(self, matrix: Array | None) -> None:
        self._state.syn1 = matrix

    @property
    def corpus_count(self) -> int:
        """The number of sentences that `build_vocab` last read."""
        return self._state.corpus_count

    @corpus_count.setter
    def corpus_count(self, count: int) -> None:
        self._state.corpus_count = count

    @property
    def corpus_total_words(self) -> int:
        """The number of tokens in those sentences."""
        return self._state.corpus_total_words

    @corpus_total_words.setter
    def corpus_total_words(self, count: int) -> None:
        self._state.corpus_total_words = count

    @property
    def train_count(self) -> int:
        """The number of runs that have been started."""
        return self._state.train_count

    @train_count.setter
    def train_count(self, count: int) -> None:
        self._state.train_count = count

    @property
    def effective_min_count(self) -> int:
        """`min_count`, as `max_final_vocab` last raised it."""
        return self._state.effective_min_count

    @property
    def pretrained_rows(self) -> np.ndarray:
        """The rows that started from pretrained vectors."""
        return self._state.pretrained_rows

    @property
    def schedule(self) -> Schedule | None:
        """The position and learning rates of the latest run."""
        return self._state.schedule

    @property
    def loss_history(self) -> list[float]:
        """The mean loss of a window in each epoch so far."""
        return self._state.loss_history

    @property
    def running_training_loss(self) -> float:
        """The summed loss since `train` was last called, or since this was set to 0."""
        return self.schedule.total_loss + self.schedule.loss_sum if self.schedule else 0.0

    @running_training_loss.setter
    def running_training_loss(self, value: float) -> None:
        if self.schedule:
            self.schedule.total_loss = float(value) - self.schedule.loss_sum

    def get_latest_training_loss(self) -> float:
        """Return `running_training_loss`, as gensim does."""
        return self.running_training_loss

    # Training

    def build_vocab(
        self,
        corpus_iterable: Source | None = None,
        corpus_file: CorpusFile | None = None,
        update: bool = False,
        *,
        trim_rule: TrimRule | None = None,
        **ignored: object,
    ) -> None:
        """Select the words of a corpus, and initialize their vectors.

        Args:
            corpus_iterable: What the constructor takes as `sentences`.
            corpus_file: Or a text file, a directory or a list of them.
            update: Add to the existing words, which keep their rows. Counts are cumulative, so a
                word can reach `min_count` over several updates. Text is read as in `train`.
            trim_rule: Overrides the model's.
            **ignored: Those of gensim's keywords that change no result.

        Raises:
            CorpusError: The corpus is empty or unreadable, or no word reaches `min_count`.
        """
        _reject_keywords(ignored, "build_vocab")
        with self._session.guard():
            source = select_source(corpus_iterable, corpus_file)
            self._session.build_vocabulary(self, source, update, trim_rule)

    def build_vocab_from_freq(
        self,
        word_freq: Mapping[Key, int],
        keep_raw_vocab: bool = False,
        corpus_count: int | None = None,
        trim_rule: TrimRule | None = None,
        update: bool = False,
    ) -> None:
        """`build_vocab` from counts that you have already.

        Args:
            word_freq: How often each word occurs.
            keep_raw_vocab: Ignored.
            corpus_count: The number of sentences, for the attribute of that name.
            trim_rule: Overrides the model's.
            update: Add to the existing words, which keep their rows.

        Raises:
            CorpusError: No word reaches `min_count`.

        Example:
            >>> model = Word2Vec(min_count=2)
            >>> model.build_vocab_from_freq({"rare": 1, "cat": 5, "the": 90})
            >>> model.wv.index_to_key
            ['the', 'cat']
        """
        raw, session = convert_frequencies(word_freq), self._session
        sentence_count = NON_NEGATIVE_INT.check("corpus_count", corpus_count or 0)
        with session.guard():
            selector = session.create_selector(self, update, trim_rule, self._state.corpus_defaults)
            raw = match_vocabulary(raw, selector.base) if selector.base else raw
            session.set_vocabulary(selector.select_keys(raw), selector)
            self.corpus_count, self.corpus_total_words = sentence_count, int(raw.counts.sum())

    def add_item_features(self, item_features: FeatureSource) -> None:
        """Add items' features, or replace them. A new item can be recommended at once.

        Args:
            item_features: As for the constructor. Other items keep their features.

        Raises:
            OptionError: The model has subwords.
        """
        if not isinstance(state := self._state, FeatureState):
            raise OptionError("item_features and subwords cannot be combined: omit one of them")
        with self._session.guard(), self.device.activate():
            state.add_features(read_item_features(item_features))

    def reset_from(self, other_model: "Word2Vec") -> None:
        """Copy another model's words and counts, and initialize their vectors.

        Args:
            other_model: One of ours or of gensim's. It is not changed.

        Raises:
            StateError: It has no vocabulary.
        """
        other = to_keyed_vectors(other_model.wv)
        if not len(other) or other.counts is None:
            raise StateError("the other model has no vocabulary: call its build_vocab first")
        with self._session.guard():
            vocabulary = Vocabulary(other.index_to_key, other.counts.copy())
            self._session.set_vocabulary(vocabulary, None, other.reading)
            self.corpus_count = other_model.corpus_count
            self.corpus_total_words = other_model.corpus_total_words

    def train(
        self,
        corpus_iterable: Source | None = None,
        corpus_file: CorpusFile | None = None,
        total_examples: int | None = None,
        total_words: int | None = None,
        epochs: int | None = None,
        *,
        start_alpha: float | None = None,
        end_alpha: float | None = None,
        callbacks: Iterable[object] = (),
        **ignored: object,
    ) -> tuple[int, int]:
        """Train on the in-vocabulary words of a corpus. Warns if no sentence has two of them.

        Text is read with the case, tokenizer and phrases in `wv.reading`, unless a `TextCorpus`
        sets its own. Lists of tokens are used as they are. While `alpha` is unspecified, a word
        that is trained already learns at a rate scaled by this corpus's fraction of its count.
        Calls from several threads run one after another.

        Args:
            corpus_iterable: What the constructor takes as `sentences`.
            corpus_file: Or a text file, a directory or a list of them.
            total_examples: Ignored: the corpus is counted as it is read.
            total_words: Ignored likewise.
            epochs: Sets the model's `epochs`.
            start_alpha: Sets its `alpha`.
            end_alpha: Sets its `min_alpha`.
            callbacks: Called in this run, after the model's own.
            **ignored: Those of gensim's keywords that change no result.

        Returns:
            The number of words trained and of words read, over all epochs.

        Raises:
            StateError: There is no vocabulary yet.
            DivergenceError: The learning rate is too high.
        """
        _reject_keywords(ignored, "train")
        with self._session.guard():
            overrides: dict[str, float] = {}
            if epochs is not None:
                overrides["epochs"] = check_positive_int("epochs", epochs)
            if start_alpha is not None:
                overrides["alpha"] = check_non_negative("start_alpha", start_alpha)
            if end_alpha is not None:
                overrides["min_alpha"] = check_non_negative("end_alpha", end_alpha)
            source = select_source(corpus_iterable, corpus_file)
            return self._session.train_model(self, source, overrides, check_callbacks(callbacks))

    def resume(
        self, corpus_iterable: Source | None = None, corpus_file: CorpusFile | None = None
    ) -> Self:
        """Finish the run that was interrupted or checkpointed.

        Args:
            corpus_iterable: The corpus of that run.
            corpus_file: Or its file.

        Returns:
            This model.

        Raises:
            CorpusError: It is another corpus.
            StateError: There is no run to resume.
        """
        with self._session.guard():
            self._session.resume_run(self, select_source(corpus_iterable, corpus_file))
        return self

    def restore(self, path: PathLike) -> Self:
        """Replace the model's state with a checkpoint's, for `resume` to continue.

        Args:
            path: The checkpoint.

        Returns:
            This model.

        Raises:
            OptionError: It was made with other options, pretrained vectors or optimizer.
        """
        with self._session.guard():
            self._session.restore_checkpoint(path)
        return self

    # Queries

    def recommend(
        self,
        history: History,
        topn: int = 10,
        exclude_seen: bool = True,
        among: Iterable[Key] | None = None,
    ) -> list[tuple[Key, float]]:
        """Predict a user's next items, from the vectors, popularity and any co-occurrences.

        Args:
            history: The user's items, oldest first. Recent ones count more, and unknown ones are
                skipped. With no known item, the result is the most popular items.
            topn: How many items to return.
            exclude_seen: Omit the items of `history`. If False, their frequency there counts too.
            among: Return only these items.

        Returns:
            (item, score) pairs, best first. Scores are comparable only within one list.

        Raises:
            StateError: The model has no vocabulary.

        Example:
            >>> orders = [["tent", "stove", "fuel"], ["pen", "ink", "paper"]] * 50
            >>> Word2Vec(orders, cooccurrences=10).recommend(["tent", "stove"], topn=1)[0][0]
            'fuel'
        """
        return recommend_items(self._state, [history], topn, exclude_seen, among)[0]

    def recommend_batch(
        self,
        histories: Iterable[History],
        topn: int = 10,
        exclude_seen: bool = True,
        among: Iterable[Key] | None = None,
    ) -> list[list[tuple[Key, float]]]:
        """`recommend` for many users, several times as fast as a loop and in bounded memory.

        Args:
            histories: Each user's items, oldest first.
            topn: How many items to return for each.
            exclude_seen: Omit the items of each user's history.
            among: Return only these items.

        Returns:
            A list of (item, score) pairs for each history, in the same order.
        """
        return recommend_items(self._state, histories, topn, exclude_seen, among)

    def recommend_table(
        self,
        log: EventLog,
        topn: int = 10,
        exclude_seen: bool = True,
        among: Iterable[Key] | None = None,
    ) -> pa.Table:
        """`recommend` for every user of an event log, whose sessions are one history.

        Args:
            log: The events. Each of its groups is a user.
            topn: How many items to return for each.
            exclude_seen: Omit the items of each user's history.
            among: Return only these items.

        Returns:
            An Arrow table with the columns of `log.group_by`, `rank` (from 1), `item` and `score`.

        Raises:
            CorpusError: The model has no item of the log.
        """
        batches = iterate_recommendations(self._state, log, topn, exclude_seen, among)
        return pa.Table.from_batches(batches)

    def save_recommendations(
        self,
        path: PathLike,
        log: EventLog,
        topn: int = 10,
        exclude_seen: bool = True,
        among: Iterable[Key] | None = None,
        progress: Callable[[int], object] | None = None,
    ) -> None:
        """Write the table of `recommend_table` in batches, so that it need not fit in memory.

        Args:
            path: A .parquet or .csv file.
            log: The events. Each of its groups is a user.
            topn: How many items to write for each.
            exclude_seen: Omit the items of each user's history.
            among: Write only these items.
            progress: Called with the number of users in each finished batch.
        """
        batches = iterate_recommendations(self._state, log, topn, exclude_seen, among, progress)
        write_table(path, batches)

    def predict_output_word(
        self, context_words_list: Iterable[Key], topn: int = 10
    ) -> list[tuple[Key, float]] | None:
        """Predict the centre word of a context.

        Args:
            context_words_list: The words around it. Out-of-vocabulary ones are skipped.
            topn: How many predictions to return.

        Returns:
            (word, probability) pairs, most probable first; None if all words were skipped.

        Raises:
            StateError: The model was not trained with `negative` above 0.
        """
        if self.syn1neg is None:
            raise StateError("predict_output_word needs a model trained with negative above 0")
        if not (context := [word for word in context_words_list if word in self.wv]):
            return None
        with self.device.activate():
            xp, topn = self.device.xp, check_positive_int("topn", topn)
            hidden = (xp.mean if self.cbow_mean else xp.sum)(self.wv[context], axis=0)
            best = select_top_k(softmax(self.syn1neg @ hidden)[None, :], topn)
        probabilities, rows = (to_cpu(array)[0].tolist() for array in best)
        return [(self.wv.index_to_key[row], p) for row, p in zip(rows, probabilities, strict=True)]

    def init_sims(self, replace: bool = False) -> None:
        """For compatibility with gensim: queries need no preparation.

        Args:
            replace: L2-normalize every vector, which makes them unfit for more training.
        """
        if replace:
            self.wv.unit_normalize_all()

    def plot_loss(self, path: PathLike | None = None) -> None:
        """Draw `loss_history`. Needs the `plot` extra.

        Args:
            path: An image file, whose suffix sets its format; None for the screen.
        """
        from w2v_xp.vectors.plots import plot_loss

        plot_loss(range(1, len(self.loss_history) + 1), self.loss_history, path)

    # Files and copies

    def save(self, path: File, **storage: object) -> None:
        """Write weights, vocabulary, options and history to one safetensors file.

        Args:
            path: The file, by name or open. It is compressed if its name ends in .gz, .bz2, .xz or
                .zst. An existing file is replaced atomically.
            **storage: gensim's keywords, such as `sep_limit`, which are ignored.

        Raises:
            FormatError: A weight is NaN or infinite.
        """
        native.check_storage_keywords(storage)
        release_mapped_matrices(self._state, path)
        with self.device.activate():
            native.write_tensors(path, *serialize_state(self._state))

    @classmethod
    def load(cls, path: File, mmap: bool | str | None = None, **keywords: Any) -> Self:
        """Read a model that `save` wrote, or that gensim saved.

        Nothing that gensim's pickle names is imported or run. Callbacks and other foreign objects
        in it are skipped, with a warning.

        Args:
            path: The file, by name or open. gensim's `.npy` files must be in the same directory.
            mmap: "r" or True to map the matrices of an uncompressed file. It is never changed.
            **keywords: The constructor's, except a corpus. Options override the saved ones.

        Raises:
            FormatError: The file is corrupt, or is not a whole model.
        """

        def read_file(device: Device) -> ModelState:
            if not isinstance(file := detect_pickle(path, bool(mmap)), PickleFile):
                return read_state(file, cls.state_type, device, bool(mmap))
            with wrap_memory_errors(device):
                state = read_gensim_model(file, cls.state_type, device)
            state.trained_row_count = len(state.wv) if state.train_count else 0
            return state

        return cls._load_with(read_file, keywords)

    @classmethod
    def _load_with(
        cls, read_file: Callable[[Device], ModelState], keywords: dict[str, Any]
    ) -> Self:
        """Return a model with the state from `read_file`, and the constructor's `keywords`."""
        for name in keywords.keys() & {"sentences", "corpus_file"}:
            raise OptionError(f"load takes no {name}: call train or resume on what it returns")
        names = {
            *vars(cls.state_type.options_type()),
            "max_vocab_size",
            "pretrained",
            "item_features",
        }
        overrides = {name: keywords.pop(name) for name in names & keywords.keys()}
        resume = keywords.pop("resume", False)
        model = cls(**keywords)
        with model._session.guard():
            model._session.state = read_file(model.device)
            if model.optimizer and overrides.get("optimizer") == model.options.optimizer:
                del overrides["optimizer"]  # keep its state
            model._apply_options(**overrides)
            model._open_checkpoint(resume, has_corpus=False)
        return model

    def to_bytes(self) -> bytes:
        """Return the content of the file that `save` would write."""
        with self.device.activate():
            return native.to_bytes(*serialize_state(self._state))

    @classmethod
    def from_bytes(cls, data: bytes, device: DeviceLike = None) -> Self:
        """Read what `to_bytes` returned.

        Args:
            data: The bytes.
            device: Where to put the model; the default device if None.

        Raises:
            FormatError: The data is corrupt, or is not a whole model.
        """
        model = cls.__new__(cls)
        Word2Vec.__init__(model, device=device)  # a subclass's constructor may need arguments
        model._session.state = read_state(bytes(data), cls.state_type, model.device)
        return model

    def __reduce__(self) -> tuple[object, ...]:
        """A pickle holds the model file and a public name, so it survives internal changes."""
        cls = type(self)
        public_name = native.PublicName(f"w2v_xp:{cls.__name__}.from_bytes")
        rebuild = public_name if cls.__module__.startswith("w2v_xp.") else cls.from_bytes
        device = "auto" if self.device.is_gpu else "cpu"  # it must load where there is no GPU
        return rebuild, (self.to_bytes(), device), self.__getstate__()

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        model = memo[id(self)] = self.from_bytes(self.to_bytes(), self.device)
        model.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return model

    def __getstate__(self) -> dict[str, object]:
        """What the file does not hold. A copy has no corpus, `trim_rule` or cluster."""
        excluded = "_session", *RUN_SETTINGS
        return {
            "attributes": {name: v for name, v in vars(self).items() if name not in excluded},
            "optimizer": None if type(self.optimizer) in OPTIMIZERS.values() else self.optimizer,
            "callbacks": self.callbacks,
            "progress": self.progress,
            "pretrained": self.pretrained,
            "checkpoint": (self.checkpoint, self.checkpoint_interval, self._session.is_resuming),
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        vars(self).update(saved["attributes"])
        session, pretrained = self._session, saved["pretrained"]
        session.state.optimizer = saved["optimizer"] or session.state.optimizer
        session.pretrained = None if pretrained is None else Pretrained(pretrained)
        self.callbacks, self.progress = list(saved["callbacks"]), saved.get("progress")
        self.checkpoint, self.checkpoint_interval, session.is_resuming = saved["checkpoint"]

    def __repr__(self) -> str:
        sizes = f"vocab={len(self.wv)}, vector_size={self.vector_size}"
        architecture, losses = "skip-gram" if self.sg else "CBOW", self.loss_history
        history = f", epochs trained={len(losses)}, loss={losses[-1]:.4g}" if losses else ""
        return f"{type(self).__name__}<{sizes}, alpha={self.alpha}, {architecture}{history}>"

    # Errors with hints, for misspelt options and gensim's removed names

    def __getattr__(self, name: str) -> Any:
        message = f"{type(self).__name__} has no attribute {name!r}"
        if name in MODEL_HINTS:
            message += f": {MODEL_HINTS[name]}"
        elif not name.startswith("_") and hasattr(KeyedVectors(0, device="cpu"), name):
            message += "; that is on its .wv"
        elif not drop_ignored_keywords({name: object()}):
            message += ": gensim's option of that name changes no result here, so it is not kept"
        raise AttributeError(message, name=name, obj=self)

    def __getitem__(self, key: object) -> NoReturn:
        raise TypeError("the vectors are on the model's .wv: write model.wv[key], key in model.wv")

    def __setattr__(self, name: str, value: object) -> None:
        exists = name in RUN_SETTINGS or name in vars(self) or hasattr(type(self), name)
        if not exists and not name.startswith("_") and drop_ignored_keywords({name: value}):
            valid_names = [*vars(self.state_type.options_type()), "stop_training", "callbacks"]
            if hint := suggest_option(name, valid_names, MISSPELLING_CUTOFF):
                raise OptionError(f"{type(self).__name__} has no option {name!r}: {hint}")
        super().__setattr__(name, value)


def _reject_keywords(keywords: Mapping[str, object], method: str) -> None:
    for name in drop_ignored_keywords(keywords):
        hint = "use corpus_iterable" if name == "sentences" else "give options to the constructor"
        raise OptionError(f"{method} has no option {name!r}: {hint}")
