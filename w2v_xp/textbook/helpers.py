"""The helpers that tutorials use on a few sentences in memory."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from w2v_xp.backend import Array, activate_array_device, get_xp
from w2v_xp.backend.checks import as_array, check_shape
from w2v_xp.config import check_positive_int
from w2v_xp.errors import CorpusError
from w2v_xp.nn.layers import encode_one_hot
from w2v_xp.system.terminal import escape_unprintable
from w2v_xp.vectors.cosines import compute_cosine
from w2v_xp.vectors.keyed_vectors import KeyedVectors
from w2v_xp.vocabulary.keys import Key

type IdToWord = Mapping[int, str] | Sequence[str]


def _tokenize(text: str) -> list[str]:
    """Lower-case words, with each punctuation mark a word of its own."""
    import regex

    from w2v_xp.corpus.readers.token_chunks import to_lowercase  # imports Arrow

    text = to_lowercase(text).lstrip("\ufeff")
    tokens: list[str] = regex.findall(r"\w+(?:['\u2019-]\w+)*|\S", text)
    return tokens


def _assign_ids(tokens: Iterable[str], word_to_id: dict[str, int]) -> list[int]:
    return [word_to_id.setdefault(token, len(word_to_id)) for token in tokens]


def preprocess(text: str) -> tuple[np.ndarray, dict[str, int], dict[int, str]]:
    """Turn a text into word ids, which are assigned in order of first appearance.

    Args:
        text: It is lower-cased, and each punctuation mark is a word.

    Returns:
        `corpus, word_to_id, id_to_word`.

    Example:
        >>> corpus, word_to_id, id_to_word = preprocess("You say goodbye and I say hello.")
        >>> corpus.tolist(), id_to_word[1]
        ([0, 1, 2, 3, 4, 1, 5, 6], 'say')
    """
    if not isinstance(text, str):
        raise CorpusError(
            f"preprocess takes one string, not a {type(text).__name__}: join it first"
        )
    word_to_id: dict[str, int] = {}
    corpus = np.array(_assign_ids(_tokenize(text), word_to_id), np.int64)
    return corpus, word_to_id, dict(enumerate(word_to_id))


@activate_array_device
def create_contexts_target(corpus: Array, window_size: int = 1) -> tuple[Array, Array]:
    """List each word that has a full window, and the words of that window.

    Args:
        corpus: Word ids.
        window_size: Words on each side.

    Returns:
        `contexts`, with `2 * window_size` columns, and `target`, on the corpus's device.

    Raises:
        CorpusError: The corpus is shorter than one window.

    Example:
        >>> contexts, target = create_contexts_target([0, 1, 2, 3])
        >>> contexts.tolist(), target.tolist()
        ([[0, 2], [1, 3]], [1, 2])
    """
    corpus, radius = as_array(corpus), check_positive_int("window_size", window_size)
    check_shape(corpus, "corpus", ("words",))
    if (count := corpus.shape[0] - 2 * radius) < 1:
        raise CorpusError(f"{corpus.shape[0]} words are too few for window_size={radius}: lower it")
    columns = [corpus[offset : offset + count] for offset in range(2 * radius + 1)]
    target = columns.pop(radius)
    return get_xp(corpus).stack(columns, axis=1), get_xp(corpus).asarray(target, copy=True)


def create_pairs(
    sentences: Iterable[str | list[str]], window_size: int = 1
) -> tuple[np.ndarray, np.ndarray, dict[str, int], dict[int, str]]:
    """List each word with each other word that is near it in its sentence, one pair to a row.

    Args:
        sentences: Strings, which are split as by `preprocess`, or lists of words.
        window_size: How far apart the two may be.

    Returns:
        `contexts, centres, word_to_id, id_to_word`. `contexts` has one column.

    Raises:
        CorpusError: No sentence has two words.

    Example:
        >>> contexts, centres, _, _ = create_pairs(["dogs chase cats"])
        >>> contexts.tolist(), centres.tolist()
        ([[1], [0], [2], [1]], [0, 1, 1, 2])
    """
    radius, word_to_id, pairs = check_positive_int("window_size", window_size), dict[str, int](), []
    for sentence in [sentences] if isinstance(sentences, str) else sentences:
        ids = _assign_ids(
            _tokenize(sentence) if isinstance(sentence, str) else sentence, word_to_id
        )
        for i, centre in enumerate(ids):
            neighbours = ids[max(0, i - radius) : i] + ids[i + 1 : i + radius + 1]
            pairs += [(context, centre) for context in neighbours]
    if not pairs:
        raise CorpusError("there are no pairs: pass a sentence of two words or more")
    table = np.array(pairs)
    return table[:, :1], table[:, 1], word_to_id, dict(enumerate(word_to_id))


@activate_array_device
def convert_one_hot(ids: Array, vocab_size: int) -> Array:
    """Turn ids into rows of zeros with a single one.

    Args:
        ids: Of any shape.
        vocab_size: The length of a row.

    Returns:
        An int32 array with a new last axis.

    Example:
        >>> convert_one_hot([2, 0], 3).tolist()
        [[0, 0, 1], [1, 0, 0]]
    """
    ids = as_array(ids)
    return encode_one_hot(ids, check_positive_int("vocab_size", vocab_size), get_xp(ids).int32)


def cos_similarity(x: Array, y: Array) -> float:
    """Compute the cosine similarity of two vectors.

    Args:
        x: A vector.
        y: Another of the same size.

    Returns:
        The cosine; 0 if either is zero.

    Example:
        >>> round(cos_similarity([3.0, 4.0], [4.0, 3.0]), 2)
        0.96
    """
    x, y = as_array(x), as_array(y)
    check_shape(x, "x", ("size",))
    check_shape(y, "y", x.shape)
    return compute_cosine(x, y)


class Ranking(list[tuple[Key, float]]):
    """(word, score) pairs, best first, which print one to a line."""

    def __str__(self) -> str:
        return "\n".join(f"{escape_unprintable(word)}: {score:.3f}" for word, score in self)


def _wrap_vectors(
    word_to_id: Mapping[str, int], id_to_word: IdToWord, matrix: Array
) -> KeyedVectors:
    return KeyedVectors.from_arrays([id_to_word[i] for i in range(len(word_to_id))], matrix)


def most_similar(
    query: str,
    word_to_id: Mapping[str, int],
    id_to_word: IdToWord,
    word_matrix: Array,
    top: int = 5,
) -> Ranking:
    """Find the words whose vectors have the highest cosine with a word's.

    Args:
        query: The word.
        word_to_id: As from `preprocess`.
        id_to_word: Its inverse.
        word_matrix: A vector for each id, such as a model's `word_vecs`.
        top: How many words to return.

    Returns:
        (word, cosine) pairs, best first, which print one to a line.

    Raises:
        UnknownWordError: A word is not in `word_to_id`.
    """
    return Ranking(_wrap_vectors(word_to_id, id_to_word, word_matrix).most_similar(query, topn=top))


def analogy(
    a: str,
    b: str,
    c: str,
    word_to_id: Mapping[str, int],
    id_to_word: IdToWord,
    word_matrix: Array,
    top: int = 5,
) -> Ranking:
    """Answer "`a` is to `b` as `c` is to what?". Vectors are L2-normalized first.

    Args:
        a: Such as "man".
        b: Such as "king".
        c: Such as "woman".
        word_to_id: As from `preprocess`.
        id_to_word: Its inverse.
        word_matrix: A vector for each id, such as a model's `word_vecs`.
        top: How many words to return.

    Returns:
        (word, cosine) pairs, best first, which print one to a line.

    Raises:
        UnknownWordError: A word is not in `word_to_id`.
    """
    return Ranking(
        _wrap_vectors(word_to_id, id_to_word, word_matrix).most_similar([b, c], [a], top)
    )
