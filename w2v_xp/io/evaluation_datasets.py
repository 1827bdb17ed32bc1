"""Reading evaluation datasets: rated word pairs, and analogies."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from w2v_xp.errors import FormatError
from w2v_xp.io.tables.delimited import BYTE_ORDER_MARK, DELIMITERS, split_row
from w2v_xp.system.files import READ_ERRORS, PathLike, open_file

type RatedPair = tuple[str, str, float]
type Analogies = list[tuple[str, list[list[str]]]]  # each section's name and questions

NUMBER = re.compile(r"[-+]?(\d++([.,]\d*+)?|[.,]\d++)([eE][-+]?\d++)?")
# A missing or malformed score, as opposed to a column's name.
INVALID_SCORE = re.compile(
    r"(?i)\W*+(\d.*)?|.* \d++[.,]\d++|-?(nan|inf(inity)?)|n/?a|null|none|missing|#\S+[!?A]"
)
WORD_COLUMN_NAME = re.compile(r"(?i)(word|term|concept|w)[ _-]?[12ab]")
PART_OF_SPEECH = re.compile(r"(?i)[nvajrs]|nouns?|verbs?|adj(ectives?)?|adv(erbs?)?|nn|vb|jj|rb")


class Row(NamedTuple):
    """A line of a dataset."""

    line_number: int
    text: str
    cells: list[str]

    def get_cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def find_numeric_columns(self) -> Iterator[int]:
        """The indices of cells that could be the score of two preceding words."""
        return (i for i in range(2, len(self.cells)) if NUMBER.fullmatch(self.cells[i]))

    def make_error(self, path: PathLike, message: str) -> FormatError:
        return FormatError(
            f"{path}, line {self.line_number}: {message}: {self.text.strip()[:60]!r}"
        )


def _read_rows(path: PathLike, delimiter: str | None = None, encoding: str = "utf-8") -> list[Row]:
    """The rows, except empty ones and `# comments`. A row such as `#tbt photo 5` may be data."""
    with open_file(path, "r", encoding=encoding) as file:
        try:
            lines = [line.lstrip(BYTE_ORDER_MARK).rstrip("\r\n") for line in file]
        except UnicodeError:
            raise FormatError(f"{path} is not {encoding} text: save it as UTF-8") from None
        except READ_ERRORS as error:
            raise FormatError(f"cannot read {path} ({error}): download it again") from None
    return [
        Row(line_number, line, _split_cells(line, delimiter or _infer_delimiter(line)))
        for line_number, line in enumerate(lines, 1)
        if line.strip().strip(",;") and not re.match(r"\s*#(#| |$)", line)
    ]


def _infer_delimiter(line: str) -> str:
    """A row has at least two delimiters, or one if it lacks its score."""
    line = line.strip()
    min_count = 2 if len(line.split()) > 1 else 1
    return next((delimiter for delimiter in DELIMITERS if line.count(delimiter) >= min_count), " ")


def _split_cells(line: str, delimiter: str) -> list[str]:
    """Empty cells keep their index, except at the end."""
    cells = line.split() if delimiter == " " else split_row(line.rstrip(), delimiter[0])
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_rated(row: Row) -> bool:
    return any(row.find_numeric_columns())


def is_pair_dataset(path: PathLike) -> bool:
    """Whether a dataset contains rated pairs rather than analogies."""
    rows = [
        row for row in _read_rows(path) if _is_rated(row) or not row.get_cell(0).startswith("#")
    ]
    if any(row.text.lstrip().startswith(": ") for row in rows):
        return False
    rated_count, analogy_count = sum(map(_is_rated, rows)), sum(len(row.cells) == 4 for row in rows)
    return 2 * rated_count >= len(rows) or rated_count > analogy_count


def read_pairs(
    path: PathLike, delimiter: str | None = None, encoding: str = "utf-8"
) -> list[RatedPair]:
    """Read rated pairs. All rows must have their words and score in the same columns."""
    rows = _read_rows(path, delimiter, encoding)
    rows = [row for row in rows if _is_rated(row) or not row.get_cell(0).startswith("#")]
    header, rows = _split_header(_remove_padding(rows))
    if not any(map(_is_rated, rows)):
        raise FormatError(f"{path} has no lines of two words and a score, in that order")
    first, second, score = _find_pair_columns(path, header, rows)
    pairs = []
    for row in rows:
        words, rating = (row.get_cell(first), row.get_cell(second)), row.get_cell(score)
        value = float(rating.replace(",", ".")) if NUMBER.fullmatch(rating) else math.nan
        if not all(words) or not math.isfinite(value):
            raise row.make_error(path, "expected two words and a score")
        # An unquoted decimal comma, or a comma in a word, adds a cell.
        if len(row.cells) > max(score + 1, len(header)) and (
            header or all(map(str.isdecimal, row.cells[score:]))
        ):
            raise row.make_error(path, "ambiguous score column: keep only two words and a score")
        pairs.append((*words, value))
    return pairs


def _remove_padding(rows: list[Row]) -> list[Row]:
    """Drop the columns that no row fills, and tabs that only align three cells."""
    if all("\t" in row.text and sum(map(bool, row.cells)) <= 3 for row in rows if "" in row.cells):
        max_width = max((sum(map(bool, row.cells)) for row in rows if _is_rated(row)), default=0)
        if max_width <= 3:
            return [row._replace(cells=[*filter(None, row.cells)]) for row in rows]
    filled = {i for row in rows for i, cell in enumerate(row.cells) if cell}
    return [
        row._replace(cells=[cell for i, cell in enumerate(row.cells) if i in filled])
        for row in rows
    ]


def _find_word_columns(header: list[str]) -> list[int]:
    return [i for i, cell in enumerate(header) if WORD_COLUMN_NAME.fullmatch(cell)]


def _split_header(rows: list[Row]) -> tuple[list[str], list[Row]]:
    """The names of the columns if there are any, and the rows of pairs. Titles are dropped."""
    start = next((i for i, row in enumerate(rows) if _is_rated(row)), 0)
    for i, row in enumerate(rows[: start + 5]):
        if len(_find_word_columns(row.cells)) != 2 or len(row.cells) < 3 or _is_rated(row):
            continue
        # A title that ends in a number looks like a pair, but its delimiter differs.
        if i < start or _infer_delimiter(row.text) not in {
            _infer_delimiter(r.text) for r in rows[:i]
        }:
            return row.cells, rows[i + 1 :]
    if not start:
        return [], rows
    above, delimiter = rows[start - 1], _infer_delimiter(rows[start].text)
    if len(above.cells) < 2 or (delimiter != " " and delimiter not in above.text.strip()):
        return [], rows[start:]
    if INVALID_SCORE.fullmatch(above.get_cell(next(rows[start].find_numeric_columns()))):
        return [], rows[start - 1 :]  # a pair that lacks its score
    # Without a delimiter, a title is indistinguishable from a header.
    return (above.cells if delimiter != " " else []), rows[start:]


def _find_pair_columns(path: PathLike, header: list[str], rows: list[Row]) -> tuple[int, int, int]:
    """The indices of the words and the score. SimLex-999 has a part of speech between them."""
    named = _find_word_columns(header)
    first, second = named if len(named) == 2 else (0, 1)
    numeric = Counter(i for row in rows for i in row.find_numeric_columns() if i > second)
    score = min(numeric, default=second + 1)
    if len(named) == 2:
        return first, second, score
    for row in filter(_is_rated, rows):
        may_be_id = len(row.cells) > 3 and row.get_cell(0).isdecimal()
        if may_be_id or not all(map(PART_OF_SPEECH.fullmatch, row.cells[2:score])):
            raise row.make_error(
                path,
                "ambiguous word and score columns: keep only those three, or name the "
                "words' columns word1 and word2 in a header",
            )
    return first, second, score


def read_analogies(path: PathLike) -> Analogies:
    """Lines of four words, under lines of `: section` if there are any."""
    sections: Analogies = []
    for row in _read_rows(path):
        words = [*filter(None, row.cells)]
        if (line := row.text.strip()).startswith(":"):
            sections.append((line[1:].strip(), []))
        elif len(words) == 4:
            sections = sections or [("questions", [])]
            sections[-1][1].append(words)
        elif not line.startswith("#"):
            raise row.make_error(path, "expected four words or ': section'")
    if not any(questions for _, questions in sections):
        raise FormatError(f"{path} has no analogy questions")
    return sections
