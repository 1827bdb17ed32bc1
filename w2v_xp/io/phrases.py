"""Converting between phrase files, native or gensim's, and plain data."""

import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from w2v_xp.io.gensim.archive import PickledObject, PickleFile, iterate_items, to_list
from w2v_xp.io.gensim.safe_pickle import Node
from w2v_xp.io.native import container as native

OPTION_NAMES = "min_count", "threshold", "scoring", "delimiter", "connector_words"
GENSIM_SCORERS = {"original_scorer": "default", "npmi_scorer": "npmi"}


class CountArrays(NamedTuple):
    """Each word and candidate phrase as one string, and its count."""

    strings: pa.Array
    counts: np.ndarray


@dataclass
class SavedPhrases:
    """The content of a phrase file.

    Attributes:
        options: Unvalidated values for `OPTION_NAMES`. "scoring" is None for a user's function.
        passes: For each pass, the score of each phrase: its words, or in gensim 4 their joined
            string. None if the phrases must be selected from the counts.
        counts: None for frozen phrases.
        token_count: The size of the corpus that was counted.
    """

    options: dict[str, object]
    passes: Sequence[Mapping[Any, float]] | None
    counts: CountArrays | dict[str, int] | None = None
    token_count: int = 0


def to_tensors(saved: SavedPhrases) -> dict[str, np.ndarray]:
    options = {name: saved.options[name] for name in OPTION_NAMES}
    content = {"finder": options, "found": [[*scores.items()] for scores in saved.passes or ()]}
    if saved.counts is None:
        return {"phrases": native.encode_json(content)}
    strings, counts = saved.counts if isinstance(saved.counts, tuple) else _to_arrays(saved.counts)
    _, offset_buffer, text = strings.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(strings) + 1)
    return {
        "phrases": native.encode_json(content | {"tokens": saved.token_count}),
        "spellings": np.frombuffer(text or b"", np.uint8, offsets[-1]),
        "spelling_edges": offsets,
        "spelling_counts": counts,
    }


def _to_arrays(counts: dict[str, int]) -> CountArrays:
    return CountArrays(
        pa.array([*counts], pa.large_string()), np.array([*counts.values()], np.int64)
    )


def read_native_phrases(file: native.NativeFile, with_counts: bool) -> SavedPhrases:
    """Raises `KeyError`, `TypeError` or `ValueError` if the content is invalid."""
    content = file.read_json("phrases")
    options = {name: content["finder"][name] for name in OPTION_NAMES}
    passes = [dict(map(_parse_scored_phrase, entries)) for entries in content["found"]]
    if not (with_counts and "spellings" in file):
        return SavedPhrases(options, passes)
    text, offsets, counts = map(
        file.read_tensor, ("spellings", "spelling_edges", "spelling_counts")
    )
    if not offsets.dtype == counts.dtype == np.int64 or offsets.shape != (counts.size + 1,):
        raise ValueError("spelling_edges does not match spelling_counts")
    if counts.ndim != 1 or (counts < 0).any():
        raise ValueError("its counts are out of range")
    strings = pa.LargeStringArray.from_buffers(len(counts), *map(pa.py_buffer, (offsets, text)))
    strings.validate(full=True)
    token_count = _check_count(content["tokens"])
    return SavedPhrases(options, passes, CountArrays(strings, counts), token_count)


def _parse_scored_phrase(entry: object) -> tuple[tuple[str, ...], float]:
    match entry:
        case [[_, _, *_] as words, float() as score] if all(isinstance(w, str) for w in words):
            return tuple(map(str, words)), score
    raise ValueError(f"expected a phrase and its score, got {reprlib.repr(entry)}")


def _check_count(value: object) -> int:
    if type(value) is not int or not 0 <= value < 2**62:
        raise ValueError("its counts are out of range")
    return value


def read_gensim_phrases(file: PickleFile) -> SavedPhrases:
    """Raises `ValueError` if the content is invalid."""
    root = file.get_root("phrases", "delimiter")
    options: dict[str, object] = {name: root.get_scalar(name) for name in OPTION_NAMES[:2]}
    options |= {"scoring": _get_scoring(root), "delimiter": _to_word(file, root.get("delimiter"))}
    connectors = to_list(root.get("connector_words", []))
    options["connector_words"] = [_to_word(file, word) for word in connectors]
    if "phrasegrams" in root:
        items = iterate_items(root.get("phrasegrams"))
        return SavedPhrases(options, [dict(_convert_phrasegram(file, *item) for item in items)])
    items = iterate_items(root.get("vocab"))
    counts = {_to_word(file, key): _check_count(file.to_scalar(count)) for key, count in items}
    return SavedPhrases(
        options, None, counts, _check_count(root.get_scalar("corpus_word_count") or 0)
    )


def _to_word(file: PickleFile, value: object) -> str:
    if type(word := file.to_scalar(value)) is not str:
        raise ValueError("its words are not strings")
    return word


def _get_scoring(root: PickledObject) -> str | None:
    """gensim 3.1 and later store a function, 2.3 and 3.0 a name, and older versions nothing."""
    if isinstance(scorer := root.get("scoring"), Node) and scorer.arguments is None:
        return GENSIM_SCORERS.get(scorer.name) if scorer.module == "gensim.models.phrases" else None
    name = root.get_scalar("scoring") or "default"
    return str(name) if name in GENSIM_SCORERS.values() else None


def _convert_phrasegram(
    file: PickleFile, key: object, value: object
) -> tuple[tuple[str, ...] | str, float]:
    """Up to gensim 3.6, `value` is a count and a score."""
    score = file.to_scalar(value[1] if isinstance(value, tuple) and len(value) == 2 else value)
    if not isinstance(score, int | float):
        raise ValueError("its scores are not numbers")
    if isinstance(key, tuple):
        return tuple(_to_word(file, word) for word in key), float(score)
    return _to_word(file, key), float(score)
