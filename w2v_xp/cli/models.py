"""The flags that `train` and `tune` share to describe a model."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from w2v_xp.cli.corpus import CorpusFlags, EventFlags
from w2v_xp.cli.flags import DEVICE_HELP, Callback, add_option, format_flag, pass_group
from w2v_xp.cli.loading import read_file_header
from w2v_xp.cli.output import Output, list_vector_files
from w2v_xp.cli.phrases import TrainingPhraseFlags
from w2v_xp.config import OPTIONS, SUBWORD_OPTIONS, OptionValue
from w2v_xp.errors import OptionError

if TYPE_CHECKING:
    from w2v_xp.word2vec import Word2Vec

MODEL_OPTIONS = OPTIONS | SUBWORD_OPTIONS
BOOLEAN_FLAGS = {
    format_flag(name)
    for name, option in MODEL_OPTIONS.items()
    if option.metadata["range"].value_type is bool
}


@dataclass(frozen=True)
class ModelFlags:
    model: str | None = add_option(
        type=click.Choice(["cbow", "skipgram"]), help="The architecture. Default: cbow."
    )
    subwords: bool = add_option(is_flag=True, help="Learn character n-grams too, as fastText does.")
    pretrained: str | None = add_option(
        metavar="FILE", help="Initialize matching words from these vectors."
    )
    item_features: str | None = add_option(
        metavar="FILE", help="A table of items, in its first column, with their brand and the like."
    )
    device: str | None = add_option(help=DEVICE_HELP)

    def list_files(self) -> list[str | None]:
        return [*list_vector_files(self.pretrained), self.item_features]

    def build_keywords(self, options: dict[str, OptionValue], has_subwords: bool) -> dict[str, Any]:
        """Omit unspecified options, so that the defaults or a saved model's values apply."""
        options = options | {"device": self.device, "pretrained": self.pretrained}
        keywords = {name: value for name, value in options.items() if value is not None}
        if not has_subwords and keywords.keys() & SUBWORD_OPTIONS:
            raise OptionError("--min-n, --max-n and --bucket need --subwords")
        is_skipgram = self.model == "skipgram"
        if self.model and keywords.setdefault("sg", is_skipgram) != is_skipgram:
            raise OptionError("--model and --sg disagree: specify only one of them")
        if self.item_features is None:
            return keywords
        from w2v_xp.recommendation.feature_sources import read_item_features

        encoding = click.get_current_context().params["encoding"]
        return {**keywords, "item_features": read_item_features(self.item_features, encoding)}


def import_model_class(has_subwords: bool) -> "type[Word2Vec]":
    import w2v_xp

    return w2v_xp.FastText if has_subwords else w2v_xp.Word2Vec


def detect_subwords(path: str, requested: bool) -> bool:
    """Return whether a saved model has subwords. For a pipe or a URL, trust `requested`."""
    from w2v_xp.io.gensim import model as gensim_model
    from w2v_xp.io.gensim.archive import PickleFile, detect_pickle
    from w2v_xp.io.native.container import NativeFile

    if not read_file_header(path):
        return requested
    if isinstance(pickled := detect_pickle(path), PickleFile):
        has_ngrams = gensim_model.has_subwords(pickled)
    else:
        with NativeFile(path) as file:
            has_ngrams = "ngram_settings" in file
    if requested and not has_ngrams:
        raise OptionError(
            f"{path} has no subwords: omit --subwords, or initialize a new model from it with "
            "--pretrained instead of --update"
        )
    return has_ngrams


def add_option_flags(callback: Callback) -> Callback:
    """Pass `callback` `model_flags`, and a keyword for each of `MODEL_OPTIONS`."""
    for name, option in reversed(MODEL_OPTIONS.items()):
        values, flag = option.metadata["range"], format_flag(name)
        choices = values.choices and click.Choice(values.choices, case_sensitive=False)
        optional_value: dict[str, Any] = {"is_flag": False, "flag_value": True, "metavar": "[0|1]"}
        callback = click.option(
            flag, type=choices or values.value_type, default=None, help=option.metadata["help"],
            **optional_value if flag in BOOLEAN_FLAGS else {},
        )(callback)  # fmt: skip
    return pass_group("model_flags", ModelFlags)(callback)


def add_training_flags(callback: Callback) -> Callback:
    """Pass `callback` the flag groups, `quiet`, and a keyword for each of `MODEL_OPTIONS`."""
    for decorate in (
        add_option_flags,
        pass_group("phrase_flags", TrainingPhraseFlags, prefix="phrase_"),
        pass_group("event_flags", EventFlags),
        pass_group("corpus_flags", CorpusFlags),
        click.option("-q", "--quiet", is_flag=True, help="Log only warnings and errors."),
        pass_group("output", Output),
    ):
        callback = decorate(callback)
    return callback


class TrainingCommand(click.Command):
    """A boolean flag such as `--hs` consumes the next argument only if that is a boolean."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        for index in range(end - 1):
            if args[index] in BOOLEAN_FLAGS and not _is_boolean_value(args[index + 1]):
                args[index] += "=1"
        return super().parse_args(ctx, args)


def _is_boolean_value(argument: str) -> bool:
    try:
        click.BOOL(argument)
    except click.BadParameter:
        return argument.isdecimal() and not Path(argument).exists()  # so that Click rejects it
    return True
