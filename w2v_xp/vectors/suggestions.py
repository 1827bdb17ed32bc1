"""Spelling suggestions for a key that has no vector."""

from collections.abc import Collection

from w2v_xp.vocabulary.keys import Key


def suggest_keys(key: Key, vocabulary: Collection[Key]) -> str:
    """Return the end of an error message with up to three similar keys, or an empty string."""
    from rapidfuzz import process  # slow to import, and needed only when an error is shown
    from rapidfuzz.distance import OSA

    text = str(key)
    variants = (
        text,
        text.lower(),
        text.title(),
        text.upper(),
        int(text) if text.isdecimal() else None,
    )
    matches = [variant for variant in variants if variant in vocabulary]
    words = [word for word in vocabulary if isinstance(word, str)]
    max_edits = 1 if len(text) < 5 else 2
    matches += [
        m[0] for m in process.extract(text, words, scorer=OSA.distance, score_cutoff=max_edits)
    ]
    return (
        f"; did you mean {', '.join(map(repr, [*dict.fromkeys(matches)][:3]))}?" if matches else ""
    )
