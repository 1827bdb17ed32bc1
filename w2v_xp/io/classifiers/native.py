"""The tensors and metadata that store a classifier in the native format."""

import numpy as np

from w2v_xp.backend.array_ops import suppress_overflow_warnings
from w2v_xp.errors import FormatError
from w2v_xp.io.classifiers.data import ClassifierData, ClassifierSettings
from w2v_xp.io.native.container import NativeFile, build_matrix_tensors, encode_json, write_tensors
from w2v_xp.io.streams import File


def write_native_classifier(file: File, data: ClassifierData) -> None:
    # Rounding product-quantized rows to int8 would change the predictions.
    as_int8 = data.is_quantized and data.product_codes is None
    tensors = {
        "words": np.frombuffer(b"\0".join([*data.words, b""]), np.uint8),
        "word_counts": np.asarray(data.word_counts, np.int64),
        "labels": encode_json(data.labels),
        "label_counts": np.asarray(data.label_counts, np.int64),
        "buckets": np.asarray(data.buckets, np.int32),
        **build_matrix_tensors("inputs", data.inputs, as_int8),
        "outputs": data.outputs,
    }
    settings = {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in data.settings._asdict().items()
    }
    facts = {"token_count": int(data.token_count), "is_pruned": bool(data.is_pruned)}
    write_tensors(file, tensors, {"version": 3, "classifier": {"settings": settings, **facts}})


def read_native_classifier(file: NativeFile) -> ClassifierData:
    """Read a classifier and check its types and shapes. The caller validates the values."""
    try:
        stored = file.metadata["classifier"]
        settings, token_count = dict(stored["settings"]), stored["token_count"]
        is_pruned = bool(stored["is_pruned"])
    except (KeyError, TypeError, ValueError):
        raise file.make_corrupt_error("its 'classifier' metadata is incomplete") from None
    if unknown := settings.keys() - set(ClassifierSettings._fields):
        raise FormatError(f"{file.name} has the unknown setting {unknown.pop()!r}: upgrade w2v_xp")
    if not isinstance(token_count, int) or abs(token_count) >= 2**63:
        raise file.make_corrupt_error(f"its token_count is {token_count!r}")
    words, labels = file.read_tensor("words").tobytes().split(b"\0")[:-1], file.read_json("labels")
    if not isinstance(labels, list) or not all(isinstance(label, str) for label in labels):
        raise file.make_corrupt_error("tensor 'labels' must be a list of strings")
    buckets = file.read_checked("buckets", "i", file.get_shape("buckets")[0])
    shape = len(words) + len(buckets), max(1, file.get_shape("outputs")[-1])
    inputs = file.read_matrix("inputs")
    if inputs.shape != shape or inputs.dtype != np.float32 or buckets.dtype != np.int32:
        raise file.make_corrupt_error(
            f"tensor 'inputs' must be float32 or int8 with shape {shape}, and 'buckets' int32"
        )
    with suppress_overflow_warnings():
        outputs = file.read_checked("outputs", "f", len(labels), shape[1]).astype(np.float32)
    return ClassifierData(
        ClassifierSettings(**settings),
        words,
        file.read_checked("word_counts", "i", len(words)).astype(np.int64),
        labels,
        file.read_checked("label_counts", "i", len(labels)).astype(np.int64),
        buckets,
        inputs,
        outputs,
        token_count,
        is_pruned,
        is_quantized="inputs_scales" in file,
    )
