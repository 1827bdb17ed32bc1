"""File formats that are mistaken for word vectors, detected by their magic bytes."""

import re

_DESCRIPTIONS = {
    rb"\x80[\x02-\x05][\x95c(}\]]": (
        "a pickle, such as gensim's save() writes: open it with Word2Vec.load or KeyedVectors.load"
    ),
    rb"\xba\x16\x4f\x2f": (
        "a fastText model: read it with KeyedVectors.load, or with load_facebook_model to train it"
    ),
    # It has no magic bytes, and starts with its settings: size, window, four more, loss, model.
    rb"(?s)..\0\0[^\0]\0\0\0.{16}[\1-\3]\0\0\0[\1-\3]\0\0\0": (
        "a fastText model older than version 11, which cannot be read: use its .vec file"
    ),
    rb"(?is)(\xef\xbb\xbf)?\s*<(!doctype\s|html[\s>]+[<a-z]|\?xml\s|!--.*<html|head>\s*<)": (
        "an HTML or XML page, probably from a download that failed: fetch the raw file again"
    ),
    rb"version https://git-lfs": "a Git LFS pointer: run 'git lfs pull' to fetch the real file",
    rb"\x93NUMPY": "a NumPy array, which has no keys: use KeyedVectors.from_arrays(keys, array)",
    rb"(?s).{257}ustar[\0 ]": "a tar archive: extract it and load the file inside",
}


def describe_other_format(head: bytes) -> str | None:
    """Name the format that `head` starts and how to read it, or return None."""
    return next((text for pattern, text in _DESCRIPTIONS.items() if re.match(pattern, head)), None)
