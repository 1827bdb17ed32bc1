"""Corpora that carry a preprocessing config, and applying a model's config to a corpus."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol, cast, runtime_checkable

from w2v_xp.corpus.corpus import Scan, scan_corpus
from w2v_xp.corpus.readers.preprocessing import (
    PreprocessingConfig,
    TextPreprocessor,
    make_text_config,
)
from w2v_xp.corpus.readers.sources import Source, get_preprocessing_config, iterate_source_chunks
from w2v_xp.corpus.readers.text import TextCorpus
from w2v_xp.corpus.readers.token_chunks import TokenChunk, iterate_sentences

logger = logging.getLogger("w2v_xp")


@runtime_checkable
class _PhraseCorpus(Protocol):
    """The result of `phrases[source]`."""

    source: Source

    def replace_source(self, source: Source) -> Source: ...


@dataclass(frozen=True, eq=False)
class PreprocessedScan(Scan):
    reading: PreprocessingConfig | None = None


def scan_with_config(source: Source) -> Scan:
    """Scan `source`, and record how it was preprocessed."""
    result = scan_corpus(source)
    config, defaults = get_preprocessing_config(source), result.default_options
    return PreprocessedScan(result.raw_vocabulary, result.file, config, default_options=defaults)


def apply_preprocessing(source: Source, config: PreprocessingConfig | None) -> Source:
    """Give a `TextCorpus` a model's phrases, and its case and tokenizer unless it sets its own.

    Tokens are unchanged, and so are gensim's readers, which are specified to split at whitespace.
    """
    if config and isinstance(source, _PhraseCorpus):  # its phrases replace the model's
        text = apply_preprocessing(source.source, config | {"phrases": []})
        return source if text is source.source else source.replace_source(text)
    if not config or type(source) is not TextCorpus:
        return source
    defaults = make_text_config()
    specified = get_preprocessing_config(source) or defaults
    overrides = {name: value for name, value in specified.items() if value != defaults.get(name)}
    config = config | cast(PreprocessingConfig, overrides)
    if config == specified:
        return source
    if not config.get("tokenizer") and specified["tokenizer"]:
        logger.warning(
            "this model's tokenizer was a function, but this text is split at whitespace: "
            "pass the function as TextCorpus(..., tokenizer=)"
        )
        return source
    return _PreprocessedText(source, config)


class _PreprocessedText:
    def __init__(self, source: TextCorpus, config: PreprocessingConfig) -> None:
        self.preprocessor, self.reading = TextPreprocessor(config), config
        self.text = TextCorpus(
            source.paths if source.texts is None else None,
            texts=source.texts,
            encoding=source.encoding,
            lowercase=self.preprocessor.lowercase,
            tokenizer=self.preprocessor.tokenizer or source.tokenizer,
            column=source.column,
        )

    def is_stream(self) -> bool:
        return self.text.is_stream()

    def get_signature(self) -> object:
        signature = self.text.get_signature()
        return signature and (signature, self.reading)

    def iterate_chunks(self, workers: int | None, shard: tuple[int, int]) -> Iterator[TokenChunk]:
        logger.info("applying the model's saved case, tokenizer and phrases")
        chunks = self.text.iterate_chunks(workers, shard)
        if not self.preprocessor.joiners:
            return chunks
        return iterate_source_chunks(
            self.preprocessor.join_phrases(iterate_sentences(chunks)), workers, (0, 1)
        )
