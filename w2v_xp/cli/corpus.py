"""The flags that describe a corpus: text files, or event logs."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import click

from w2v_xp.cli.flags import add_argument, add_option
from w2v_xp.corpus.readers.tokenizers import TOKENIZERS, WHITESPACE
from w2v_xp.errors import OptionError
from w2v_xp.system.files import DEFAULT_ENCODING

if TYPE_CHECKING:
    from w2v_xp.corpus.events.log import EventLog
    from w2v_xp.corpus.readers.text import TextCorpus

COLUMN_HELP = "The column to read, if the files are CSV, JSON Lines or Parquet."


@dataclass(frozen=True)
class EventFlags:
    """The keywords of `EventLog`."""

    group_by: tuple[str, ...] = add_option(
        metavar="COLUMN",
        multiple=True,
        help="Read an event log: the items in --column of each user or basket are one sequence.",
    )
    order_by: str | None = add_option(metavar="COLUMN", help="The event times. Default: no order.")
    session_gap: str | None = add_option(
        metavar="DURATION", help="Split a group at longer gaps between events, such as 30m."
    )
    time_format: str | None = add_option(
        metavar="FORMAT", help="The strptime format of --order-by, such as '%m/%d/%Y %H:%M'."
    )
    no_header: bool = add_option(
        is_flag=True, help="The log has no header row: specify columns by number, from 1."
    )
    skip_missing_group: bool = add_option(
        is_flag=True, help="Skip events with no value in --group-by, instead of failing."
    )
    max_group_events: int | None = add_option(
        type=click.IntRange(0),
        metavar="N",
        help="Keep only the last N events of each group; 0 keeps all. "
        "Default: limit only outliers, such as a crawler.",
    )

    def is_specified(self) -> bool:
        return any(asdict(self).values()) or self.max_group_events is not None

    def open_log(self, paths: Sequence[str], column: str | None, encoding: str) -> "EventLog":
        from w2v_xp.corpus.events.log import EventLog

        if not self.group_by or column is None:
            raise OptionError(
                "an event log needs --column for the items, and --group-by for the user or basket"
            )
        keywords = asdict(self)
        header = not keywords.pop("no_header")
        return EventLog(paths, column, header=header, encoding=encoding, **keywords)


@dataclass(frozen=True)
class CorpusFlags:
    corpus: tuple[str, ...] = add_argument(nargs=-1, required=True)
    encoding: str = add_option(default=DEFAULT_ENCODING, help="The encoding of CORPUS.")
    lowercase: bool = add_option(is_flag=True, help="Convert the text to lower case.")
    tokenizer: str = add_option(
        type=click.Choice(TOKENIZERS),
        default=WHITESPACE,
        help="How to split lines into tokens. All but whitespace drop punctuation.",
    )
    column: str | None = add_option(metavar="COLUMN", help=COLUMN_HELP)

    def open_corpus(self, events: EventFlags) -> "TextCorpus | EventLog":
        from w2v_xp.corpus.readers.text import TextCorpus

        if not events.is_specified():
            return TextCorpus(
                self.corpus, encoding=self.encoding, lowercase=self.lowercase,
                tokenizer=self.tokenizer, column=self.column,
            )  # fmt: skip
        if self.lowercase or self.tokenizer != WHITESPACE:
            raise OptionError("an event's item is not tokenized: omit --lowercase and --tokenizer")
        return events.open_log(self.corpus, self.column, self.encoding)
