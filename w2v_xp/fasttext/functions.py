"""fastText's functions, with its keywords and defaults."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from w2v_xp.errors import OptionError
from w2v_xp.fasttext.models import FastTextModel, split_tokens
from w2v_xp.system.files import DEFAULT_ENCODING, PathLike

if TYPE_CHECKING:
    from w2v_xp.fasttext.supervised import SupervisedModel
    from w2v_xp.fasttext.unsupervised import UnsupervisedModel

# fastText's keywords, and the options that they set. The others have no equivalent.
OPTION_NAMES = {
    "lr": "alpha",
    "dim": "vector_size",
    "epoch": "epochs",
    "minCount": "min_count",
    "minn": "min_n",
    "maxn": "max_n",
    "neg": "negative",
    "bucket": "bucket",
    "thread": "workers",
    "seed": "seed",
}
ALIASES = {
    "min_count": "minCount",
    "word_ngrams": "wordNgrams",
    "lr_update_rate": "lrUpdateRate",
    "label_prefix": "label",
    "pretrained_vectors": "pretrainedVectors",
}


def _resolve_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return a training function's `locals()`, with its `aliases` under their usual names."""
    resolved = dict(arguments)
    for name, value in resolved.pop("aliases").items():
        if name.startswith("autotune"):
            raise OptionError(f"{name} is not supported: set epoch, lr and wordNgrams instead")
        if name not in ALIASES:
            raise TypeError(f"unexpected keyword argument {name!r}")
        resolved[ALIASES[name]] = value
    resolved["thread"] = resolved["thread"] or None  # its default of cpu_count() - 1 can be 0
    resolved["minn"] = resolved["minn"] if resolved["maxn"] else 0
    return resolved


def _convert_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {option: arguments[name] for name, option in OPTION_NAMES.items()} | {
        "pretrained": arguments["pretrainedVectors"] or None,
        "progress": None if arguments["verbose"] > 1 else False,
    }


def _set_attributes(model: FastTextModel, arguments: Mapping[str, Any]) -> None:
    for name in arguments.keys() - vars(model).keys() - {"input"}:
        setattr(model, name, arguments[name])


def train_supervised(
    input: PathLike,
    lr: float = 0.1,
    dim: int = 100,
    ws: int = 5,
    epoch: int = 5,
    minCount: int = 1,
    minCountLabel: int = 0,
    minn: int = 0,
    maxn: int = 0,
    neg: int = 5,
    wordNgrams: int = 1,
    loss: str = "softmax",
    bucket: int = 2_000_000,
    thread: int | None = None,
    lrUpdateRate: int = 100,
    t: float = 1e-4,
    label: str = "__label__",
    verbose: int = 2,
    pretrainedVectors: PathLike = "",
    seed: int = 0,
    encoding: str = DEFAULT_ENCODING,
    **aliases: object,
) -> "SupervisedModel":
    """Train a classifier through `Classifier.train`, but with fastText's defaults.

    Args:
        input: A file in which each line has a text and its labels.
        lr: The initial learning rate.
        dim: The dimensions of each vector.
        ws: Ignored, as in fastText.
        epoch: Passes over the texts.
        minCount: Drop words with a lower count.
        minCountLabel: Drop labels with a lower count.
        minn: The minimum length of character n-grams.
        maxn: Their maximum length; 0 for none.
        neg: Negative samples per text, for "ns".
        wordNgrams: The maximum length of word n-grams.
        loss: "softmax", "ova", "hs" or "ns".
        bucket: Hash buckets for n-grams.
        thread: The maximum number of threads; all cores if None.
        lrUpdateRate: Ignored: the learning rate falls after every text.
        t: Ignored, as in fastText.
        label: The prefix of labels.
        verbose: Below 2, no progress bar is drawn.
        pretrainedVectors: A file of word vectors with `dim` dimensions.
        seed: With one thread, it fixes the result.
        encoding: Of `input`. fastText does not have this keyword.
        **aliases: fastText's older names, such as `word_ngrams`.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("train.txt").write_text("__label__food soup\\n__label__sport goal\\n" * 99)
        >>> train_supervised("train.txt").predict("cold soup")[0]
        ('__label__food',)
    """
    arguments = _resolve_arguments(locals())
    from w2v_xp.classification.classifier import Classifier
    from w2v_xp.fasttext.supervised import SupervisedModel

    classifier = Classifier.train(
        input, loss="ova" if loss == "one-vs-all" else loss, word_ngrams=arguments["wordNgrams"],
        min_label_count=minCountLabel, label_prefix=arguments["label"], encoding=encoding,
        **_convert_arguments(arguments),
    )  # fmt: skip
    _set_attributes(model := SupervisedModel(classifier), arguments)
    return model


def train_unsupervised(
    input: PathLike,
    model: str = "skipgram",
    lr: float = 0.05,
    dim: int = 100,
    ws: int = 5,
    epoch: int = 5,
    minCount: int = 5,
    minCountLabel: int = 0,
    minn: int = 3,
    maxn: int = 6,
    neg: int = 5,
    wordNgrams: int = 1,
    loss: str = "ns",
    bucket: int = 2_000_000,
    thread: int | None = None,
    lrUpdateRate: int = 100,
    t: float = 1e-4,
    label: str = "__label__",
    verbose: int = 2,
    pretrainedVectors: PathLike = "",
    seed: int = 0,
    encoding: str = DEFAULT_ENCODING,
    **aliases: object,
) -> "UnsupervisedModel":
    """Train word vectors with subwords, as `FastText` does.

    Args:
        input: A text file.
        model: "skipgram" or "cbow".
        lr: The initial learning rate.
        dim: The dimensions of each vector.
        ws: The maximum context words on each side.
        epoch: Passes over the text.
        minCount: Drop words with a lower count.
        minCountLabel: Ignored.
        minn: The minimum length of character n-grams.
        maxn: Their maximum length; 0 for none.
        neg: Negative samples per prediction.
        wordNgrams: Ignored, as in fastText.
        loss: "ns" or "hs".
        bucket: Hash buckets for n-grams.
        thread: The maximum number of threads; all cores if None.
        lrUpdateRate: Ignored.
        t: Subsample words above this fraction of the tokens.
        label: Tokens with this prefix are dropped.
        verbose: Below 2, no progress bar is drawn.
        pretrainedVectors: A file of word vectors with `dim` dimensions.
        seed: With one thread, it fixes the result.
        encoding: Of `input`. fastText does not have this keyword.
        **aliases: fastText's older names, such as `min_count`.
    """
    arguments = _resolve_arguments(locals())
    from w2v_xp.backend import to_cpu
    from w2v_xp.corpus.readers.text import TextCorpus
    from w2v_xp.fasttext.subword_model import FastText
    from w2v_xp.fasttext.unsupervised import UnsupervisedModel
    from w2v_xp.training.trimming import RULE_DEFAULT, RULE_DISCARD

    if model not in ("skipgram", "cbow"):
        raise OptionError(f"model must be 'skipgram' or 'cbow', not {model!r}")
    if loss not in ("ns", "hs"):
        raise OptionError(f"loss must be 'ns' or 'hs' for word vectors, not {loss!r}")

    def drop_labels(word: object, count: int, min_count: int) -> int:
        return RULE_DISCARD if str(word).startswith(arguments["label"]) else RULE_DEFAULT

    options = _convert_arguments(arguments | {"neg": neg if loss == "ns" else 0})
    trained = FastText(
        TextCorpus(input, encoding=encoding), sg=model == "skipgram", hs=loss == "hs", window=ws,
        sample=t, min_alpha=0, trim_rule=drop_labels, **options,
    )  # fmt: skip
    outputs = None if trained.syn1neg is None else to_cpu(trained.syn1neg)
    result = UnsupervisedModel(trained.wv.to("cpu"), vars(trained.options), outputs)
    _set_attributes(result, arguments)
    return result


def load_model(path: PathLike) -> "SupervisedModel | UnsupervisedModel":
    """Read a model.

    Args:
        path: fastText's `.bin` or `.ftz`, or a `.safetensors` file of a classifier or of vectors.

    Raises:
        FormatError: The file is corrupt, or is not a model.
    """
    from w2v_xp.io.classifiers.files import is_classifier_file

    if is_classifier_file(path):
        from w2v_xp.classification.classifier import Classifier
        from w2v_xp.fasttext.supervised import SupervisedModel

        return SupervisedModel(Classifier.load(path))
    from w2v_xp.fasttext.unsupervised import UnsupervisedModel
    from w2v_xp.vectors.facebook import read_facebook
    from w2v_xp.vectors.keyed_vectors import KeyedVectors

    if os.fspath(path).endswith(".safetensors"):
        return UnsupervisedModel(KeyedVectors.load(path, device="cpu"), {})
    wv, options, outputs, _ = read_facebook(path, device="cpu")
    return UnsupervisedModel(wv, options, outputs)


def tokenize(text: str) -> list[str]:
    """Split a text as fastText does.

    Args:
        text: Tokens between ASCII white space. A newline becomes the token "</s>".
    """
    return split_tokens(text)
