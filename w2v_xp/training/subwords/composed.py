"""The state of a model whose vectors are sums of shared rows, such as n-grams or item features."""

from collections.abc import Iterator
from contextlib import contextmanager

from w2v_xp.backend import Array
from w2v_xp.config import Options
from w2v_xp.corpus.corpus import Corpus
from w2v_xp.io.native.container import NativeFile
from w2v_xp.io.native.model import read_matrix
from w2v_xp.kernels.backend import TrainingBackend
from w2v_xp.nn.models import CBOW, SkipGram
from w2v_xp.training.state import ModelState
from w2v_xp.training.subwords.backend import SharedRows, SubwordBackend, SubwordProgress
from w2v_xp.vocabulary.keys import Vocabulary

RUN_TENSORS = "subwords.own", "subwords.settled"  # the fields of `SubwordProgress`, in a checkpoint


class ComposedState(ModelState):
    """Keeps the `SubwordBackend` of a run, and what an unfinished run needs to resume."""

    backend: SubwordBackend | None = None  # while it is open
    progress: SubwordProgress | None = None  # of an unfinished run
    is_flushed = False  # the open backend has finished its run, and written the table

    def set_vocabulary(self, vocabulary: Vocabulary, old_size: int) -> None:
        super().set_vocabulary(vocabulary, old_size)
        self.progress = None

    def get_progress(self, network: CBOW | SkipGram) -> SubwordProgress | None:
        """Return `progress` on the model's device, if it fits `network`."""
        if self.progress and self.progress.word_rows.shape == network.word_vecs.shape:
            return SubwordProgress._make(map(self.device.put, self.progress))
        return None

    @contextmanager
    def open_composed_backend(
        self, network: CBOW | SkipGram, corpus: Corpus, options: Options, table: SharedRows | None
    ) -> Iterator[TrainingBackend]:
        """`open_backend`, which trains the rows of `table` too."""
        with super().open_backend(network, corpus, options) as local:
            if table is None:
                yield local
                return
            progress = self.get_progress(network)
            with SubwordBackend(local, network, table, corpus, options, progress) as backend:
                self.backend, self.is_flushed = backend, False
                try:
                    yield backend
                finally:
                    self.flush_backend()
                    self.backend = None

    def get_merged_matrices(self, network: CBOW | SkipGram) -> list[Array]:
        if not self.backend:
            return super().get_merged_matrices(network)
        weights = self.backend.subword_weights
        return [weights.word_rows, weights.ngram_rows, *network.params[1:]]

    def flush_backend(self) -> None:
        """Copy from the open backend what a file needs, without changing the run's result."""
        if not self.backend or self.is_flushed:
            return
        if self.schedule and self.schedule.finished:
            self.progress, self.is_flushed = None, True
            if self.schedule.fraction:  # it was stopped within an epoch
                self.backend.flush_weights()
        else:
            self.progress = SubwordProgress(
                self.backend.subword_weights.word_rows, self.backend.subword_weights.synced_vectors
            )
            self.backend.write_table()

    def get_extra_tensors(self) -> dict[str, Array]:
        return dict(zip(RUN_TENSORS, self.progress, strict=True)) if self.progress else {}

    def read_extra_tensors(self, file: NativeFile) -> None:
        if RUN_TENSORS[0] in file:
            word_rows, synced = (
                self.device.put(read_matrix(file, name).copy()) for name in RUN_TENSORS
            )
            if word_rows.shape != synced.shape:
                raise file.make_corrupt_error(f"the tensors {RUN_TENSORS} differ in shape")
            self.progress = SubwordProgress(word_rows, synced)
