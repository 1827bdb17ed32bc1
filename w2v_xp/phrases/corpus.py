"""A corpus whose phrases are joined as it is read."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

from w2v_xp.config import OptionValue
from w2v_xp.corpus.corpus import get_corpus_defaults
from w2v_xp.corpus.readers import sources
from w2v_xp.corpus.readers.preprocessing import PreprocessingConfig, add_phrase_passes
from w2v_xp.corpus.readers.sources import Source
from w2v_xp.corpus.readers.token_chunks import TokenChunk, iterate_sentences
from w2v_xp.system.files import PathLike

if TYPE_CHECKING:
    from w2v_xp.phrases.models import FrozenPhrases


class JoinedCorpus:
    """The result of `phrases[source]`."""

    def __init__(self, phrases: "FrozenPhrases", source: PathLike | Source) -> None:
        self.phrases = phrases
        self.source: Any = sources.to_source(source)

    def replace_source(self, source: Source) -> Self:
        return type(self)(self.phrases, source)

    @property
    def reading(self) -> PreprocessingConfig:
        """The preprocessing of `source`, followed by these phrases."""
        phrases, config = self.phrases, sources.get_preprocessing_config(self.source)
        return add_phrase_passes(config, phrases.scores, phrases.connector_words, phrases.delimiter)

    def __iter__(self) -> Iterator[list[str]]:
        """Empty sentences in a list are kept, so that rows stay aligned with their labels."""
        return map(self.phrases.join, self.source)

    def get_default_options(self) -> dict[str, OptionValue]:
        return get_corpus_defaults(self.source)

    def is_stream(self) -> bool:
        return sources.is_stream(self.source)

    def get_signature(self) -> object:
        signature = sources.get_source_signature(self.source)
        return signature and (self.phrases, self.phrases.scores, signature)

    def iterate_chunks(self, workers: int | None, shard: tuple[int, int]) -> Iterator[TokenChunk]:
        sentences = iterate_sentences(sources.iterate_source_chunks(self.source, workers, shard))
        return sources.iterate_source_chunks(map(self.phrases.join, sentences), workers, (0, 1))


class JoinedSequence(JoinedCorpus):
    """For a source with a length, such as a list or a column. Indices are positional."""

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, index: int | slice) -> list[str] | Self:
        item = getattr(self.source, "iloc", self.source)[index]
        return self.replace_source(item) if isinstance(index, slice) else self.phrases.join(item)
