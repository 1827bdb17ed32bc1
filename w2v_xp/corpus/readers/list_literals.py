"""Token lists that were stored as text, as pandas does in a CSV: `['new', 'york']`."""

import ast
import json
import re

from w2v_xp.vocabulary.keys import Key

_TOKEN = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++"""
# NumPy prints an array with no commas, and its own scalars as in `np.int64(7)`.
_ITEM = re.compile(rf"(?:np\.\w+\(({_TOKEN})\)|u?({_TOKEN}))(?:\s*,\s*|\s+|\Z)")
_LIST = re.compile(r"""(?s)[\[(]\s*(?:-?\d+,\s*)*+(?:u?['"]|np\.).*[\])]|\[[-\d\s,.]*\]""")


def is_list_literal(cell: str) -> bool:
    """Whether `cell` starts and ends like a printed list. It may still fail to parse."""
    return bool(_LIST.fullmatch(cell.strip()))


def parse_list(cell: str) -> list[Key]:
    """Raises ValueError unless `cell` is a complete list of strings and integers."""
    if not is_list_literal(cell):
        raise ValueError(cell)
    body, offset, tokens = cell.strip()[1:-1].strip(), 0, []
    while offset < len(body):
        if not (item := _ITEM.match(body, offset)):
            raise ValueError(cell)
        tokens.append(_parse_token(item[1] or item[2]))
        offset = item.end()
    return tokens


def _parse_token(literal: str) -> Key:
    if literal[0] not in "'\"":
        return int(literal)
    if "\\" not in literal:
        return literal[1:-1]
    try:
        return json.loads(literal)  # unlike literal_eval, it combines surrogate pairs
    except ValueError:
        try:
            return ast.literal_eval(literal)
        except SyntaxError:
            raise ValueError(literal) from None
