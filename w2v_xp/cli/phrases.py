"""`w2v-xp phrases`, and phrase detection within `train` and `tune`."""

from dataclasses import dataclass, fields
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from w2v_xp.cli.console import logger, print_json, print_row
from w2v_xp.cli.corpus import CorpusFlags, EventFlags
from w2v_xp.cli.flags import add_option, json_flag, pass_group
from w2v_xp.cli.output import NATIVE_SUFFIX, check_outputs
from w2v_xp.errors import OptionError
from w2v_xp.phrases.options import DEFAULT_PASSES, DEFAULT_THRESHOLDS, PhraseOptions
from w2v_xp.system.files import get_format_suffix, open_output

if TYPE_CHECKING:
    from w2v_xp.corpus.corpus import Scan
    from w2v_xp.corpus.readers.sources import Source
    from w2v_xp.phrases.models import FrozenPhrases


@dataclass(frozen=True)
class PhraseFlags:
    min_count: int | None = add_option(
        type=int, help=f"The minimum count of a phrase. Default: {PhraseOptions.min_count}."
    )
    threshold: float | None = add_option(
        type=float,
        help="The score that a phrase must exceed. "
        f"Default: {DEFAULT_THRESHOLDS['default']:g}, or {DEFAULT_THRESHOLDS['npmi']:g} with npmi.",
    )
    scoring: str | None = add_option(
        type=click.Choice(list(DEFAULT_THRESHOLDS)), help="The function that scores phrases."
    )
    connectors: str | None = add_option(
        help="Comma-separated words that are allowed inside a phrase, or 'english'."
    )
    passes: int | None = add_option(
        type=int, help=f"More passes find longer phrases. Default: {DEFAULT_PASSES}."
    )

    def get_specified(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(PhraseFlags)}
        return {name: value for name, value in values.items() if value is not None}

    def learn_phrases(self, corpus: "Source") -> tuple["FrozenPhrases", "Scan"]:
        """Also return the scanned corpus, which can be read again even if it came from a pipe."""
        from w2v_xp.corpus.preprocessed import scan_with_config
        from w2v_xp.phrases.models import ENGLISH_CONNECTOR_WORDS, Phrases

        keywords = self.get_specified()
        if (connectors := keywords.pop("connectors", None)) is not None:
            words = connectors.replace(",", " ").split()
            keywords["connector_words"] = ENGLISH_CONNECTOR_WORDS if words == ["english"] else words
        scanned = scan_with_config(corpus)
        model = Phrases(scanned, **keywords).freeze()
        logger.info(f"found {len(model.export_phrases()):,} phrases")
        return model, scanned


@dataclass(frozen=True)
class TrainingPhraseFlags(PhraseFlags):
    should_learn: bool = add_option(
        "--phrases", is_flag=True, help="Learn phrases from the corpus, and join them."
    )
    path: str | None = add_option(
        "--phrases-from", metavar="FILE", help="Join the phrases that 'w2v-xp phrases' saved."
    )

    def join_phrases(self, corpus: "Source", *, is_distributed: bool = False) -> "Source":
        """Return the corpus to train on."""
        if self.get_specified() and not self.should_learn:
            raise OptionError("the --phrase-... options need --phrases")
        if self.should_learn and (is_distributed or self.path):
            raise OptionError(
                "--phrases cannot be combined with --distributed or --phrases-from: save phrases "
                "with 'w2v-xp phrases CORPUS -o FILE.safetensors', and pass only --phrases-from"
            )
        from w2v_xp.corpus.preprocessed import scan_with_config
        from w2v_xp.phrases.models import FrozenPhrases

        if self.should_learn:
            model, scanned = self.learn_phrases(corpus)
            return scan_with_config(model[scanned])
        return FrozenPhrases.load(self.path)[corpus] if self.path else corpus


@click.command("phrases")
@click.option(
    "-o", "--output", metavar="FILE",
    help="A .safetensors file for the phrases, or any other file for the joined text.",
)  # fmt: skip
@click.option("--topn", default=20, type=click.IntRange(0), help="The number of phrases to print.")
@pass_group("phrase_flags", PhraseFlags)
@pass_group("corpus_flags", CorpusFlags)
@pass_group("event_flags", EventFlags)
@json_flag
def find_phrases(
    output: str | None,
    topn: int,
    phrase_flags: PhraseFlags,
    corpus_flags: CorpusFlags,
    event_flags: EventFlags,
    as_json: bool,
) -> None:
    """Find phrases such as new_york in CORPUS, and print the best."""
    corpus = corpus_flags.open_corpus(event_flags)
    check_outputs([output], corpus.list_files())
    model, scanned = phrase_flags.learn_phrases(corpus)
    if output and get_format_suffix(output) == NATIVE_SUFFIX:
        model.save(output)
    elif output:
        with open_output(output) as stream:
            stream.writelines(f"{' '.join(tokens)}\n".encode() for tokens in model[scanned])
    best = list(islice(model.export_phrases().items(), topn))
    if as_json:
        print_json([{"phrase": phrase, "score": score} for phrase, score in best])
    else:
        for row in best:
            print_row(*row)
