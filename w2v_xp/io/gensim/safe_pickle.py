"""Parsing a pickle as plain data. Nothing that it names is imported or called.

`pickle.Unpickler` is unsafe even with `find_class` overridden: it sizes its memo by a number in
the file, and hashes the file's tuples, so a few bytes can exhaust the memory or the C stack. Here
an opcode creates at most one small object, and no value from the file is hashed.
"""

import contextlib
import math
import re
import struct
import zlib
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

import numpy as np

MAGIC = re.compile(rb"\x80[\x02-\x05][\x95c(}\]]")  # protocols 2 to 5
CONSTANTS = {ord("N"): None, 0x88: True, 0x89: False, ord(")"): ()}
NUMBERS = {ord(op): struct.Struct(f) for op, f in zip("KMJG", ["B", "<H", "<i", ">d"], strict=True)}
# The opcodes that are followed by a length and that many bytes, with the width of the length.
STRINGS, INTEGERS = {0x8C: 1, ord("X"): 4, 0x8D: 8}, {0x8A: 1, 0x8B: 4}
BYTES = {ord("C"): 1, ord("U"): 1, ord("B"): 4, ord("T"): 4, 0x8E: 8, 0x96: 8}
WIDTHS = STRINGS | INTEGERS | BYTES
GETS, PUTS = {ord("h"): 1, ord("j"): 4}, {ord("q"): 1, ord("r"): 4}
SHORT_STRING, MEMOIZE = 0x8C, 0x94
LINE = re.compile(rb"(.*+)\n")
STRING_RUN_BYTES = 2**14  # searched at a time for consecutive strings
# Most of `key_to_index` is runs of this entry: a memoized string, then its index.
INDEX_RUN = re.compile(rb"(?s)(?:j....J....){8,1024}+|(?:j....M..){8,1024}+|(?:h.K.){8,1024}+")
INDEX_ENTRY = {  # by the opcodes of the string and of the index
    opcodes: np.dtype([("get", "u1"), ("slot", slot), ("int", "u1"), ("index", index)])
    for opcodes, slot, index in ((b"jJ", "<u4", "<i4"), (b"jM", "<u4", "<u2"), (b"hK", "u1", "u1"))
}


@dataclass(slots=True, eq=False, repr=False)
class Node:
    """A placeholder for a class or function, the result of calling one, or a dict."""

    name: str = "dict"  # without its module
    arguments: tuple[object, ...] | None = ()  # None for the class or function itself
    state: object = None
    items: list[object] = field(default_factory=list)  # of a dict: key, value, key, value
    module: str = ""


def is_pickle(head: bytes) -> bool:
    """Whether `head` starts a pickle, or one in a zlib stream, as `joblib.dump` compresses it."""
    with contextlib.suppress(zlib.error):
        head = zlib.decompressobj().decompress(head[:1024], 3)
    return bool(MAGIC.match(head))


def parse_pickle(data: bytes | memoryview) -> object:
    """Return the pickled object, with bytes as views of `data`, sets as lists and dicts as nodes.

    Raises:
        ValueError: The pickle is truncated or malformed.
    """
    try:
        return _Parser(data).parse(0)[0]
    except (LookupError, AttributeError, TypeError, OverflowError, RecursionError, struct.error):
        raise ValueError("its pickle is incomplete or malformed") from None


class _Parser:
    def __init__(self, data: bytes | memoryview) -> None:
        self.data = memoryview(data)
        self.stack: list[Any] = []
        self.marks: list[int] = []

    def parse(self, at: int) -> tuple[object, int]:
        """Return the object that starts at offset `at`, and the offset after it."""
        data, stack, push = self.data, self.stack, self.stack.append
        memo: list[object] = []
        next_run_search = 0
        while True:  # the most frequent opcodes come first
            op = data[at]
            at += 1
            if op == SHORT_STRING and at > next_run_search:
                strings, size = _parse_string_run(data[at - 1 : at + STRING_RUN_BYTES])
                stack += strings
                memo += strings
                at += size - 1
                # A run omits its last string. Where there are no runs, searches must be rare.
                next_run_search = at + (1 if len(strings) >= 32 else STRING_RUN_BYTES // 4)
            elif op == SHORT_STRING and data[end := at + 1 + data[at]] == MEMOIZE:
                push(string := str(data[at + 1 : end], "utf-8", "surrogatepass"))
                memo.append(string)
                at = end + 1
            elif op in GETS:
                if run := INDEX_RUN.match(data, at - 1):
                    stack += self._parse_index_run(run[0], memo)
                    at = run.end()
                else:
                    push(memo[int.from_bytes(data[at : (at := at + GETS[op])], "little")])
            elif op in NUMBERS:
                push(NUMBERS[op].unpack_from(data, at)[0])
                at += NUMBERS[op].size
            elif op in PUTS:
                slot = int.from_bytes(data[at : (at := at + PUTS[op])], "little")
                if slot == 1 and not memo:  # Python 2 counts from 1
                    memo.append(None)
                if slot == len(memo):
                    memo.append(None)
                memo[slot] = stack[-1]
            elif op == MEMOIZE:
                memo.append(stack[-1])
            elif op in WIDTHS:
                size = int.from_bytes(data[at : (at := at + WIDTHS[op])], "little")
                content = data[at : (at := at + size)]
                if op in STRINGS:
                    push(str(content, "utf-8", "surrogatepass"))
                else:
                    push(content if op in BYTES else int.from_bytes(content, "little", signed=True))
            elif op == ord("b"):
                state = stack.pop()
                stack[-1].state = state
                if stack[-1].name == "NumpyArrayWrapper":
                    stack[-1], at = self._parse_joblib_array(state.items, at)
            elif op == ord("c"):  # a module and a name, a line each
                module, at = self._read_line(at)
                name, at = self._read_line(at)
                push(_make_global(module, name))
            elif op == ord("I"):  # Python 2's large integers
                digits, at = self._read_line(at)
                push(int(digits))
            elif op in b"\x80\x95":  # the protocol, or a frame's length
                at += 1 if op == 0x80 else 8
            elif op == ord("."):
                return stack.pop(), at
            else:
                self._apply_stack_opcode(op)

    def _read_line(self, at: int) -> tuple[str, int]:
        if not (line := LINE.match(self.data, at)):
            raise IndexError
        return line[1].decode(), line.end()

    def _parse_index_run(self, run: bytes, memo: list[object]) -> list[object]:
        """Return alternating keys and values, or placeholders for `key_to_index`.

        Only the size of that dict is used, and it is half of the pickle of a large vocabulary.
        """
        entries = np.frombuffer(run, INDEX_ENTRY[bytes([run[0], run[1 + GETS[run[0]]]])])
        items: list[object] = [None] * (2 * len(entries))
        mark = self.marks[-1] if self.marks else 0  # below it are the dict and its attribute name
        if self.stack[mark - 2 : mark - 1] != ["key_to_index"]:
            items[::2] = itemgetter(*entries["slot"].tolist())(memo)
            items[1::2] = entries["index"].tolist()
        return items

    def _apply_stack_opcode(self, op: int) -> None:
        stack, push, pop, pop_to_mark = self.stack, self.stack.append, self._pop, self._pop_to_mark
        if op == ord("("):
            self.marks.append(len(stack))
        elif op in b"\x85\x86\x87t":
            push(tuple(pop_to_mark() if op == ord("t") else pop(op - 0x84)))
        elif op in CONSTANTS:
            push(CONSTANTS[op])
        elif op in b"R\x81\x92o":  # a call
            callee, *rest = pop_to_mark() if op == ord("o") else pop(3 if op == 0x92 else 2)
            arguments = tuple(rest) if op == ord("o") else rest[0]
            if type(arguments) is not tuple:
                raise TypeError
            push(Node(callee.name, arguments, module=callee.module))
        elif op in b"aseu\x90":  # one item, one pair, or all since the mark
            items = pop_to_mark() if op in b"eu\x90" else pop(1 if op == ord("a") else 2)
            (stack[-1] if type(stack[-1]) is list else stack[-1].items).extend(items)
        elif op == ord("}"):
            push(Node())
        elif op in b"]\x8f\x91":
            push(pop_to_mark() if op == 0x91 else [])
        elif op == 0x93:
            push(_make_global(*pop(2)))
        elif op in b"01":
            pop(1) if op == ord("0") else pop_to_mark()
        else:
            raise ValueError(f"its pickle has the unknown opcode {op:#04x}")

    def _pop(self, count: int) -> list[Any]:
        if count > len(self.stack):
            raise IndexError
        start = len(self.stack) - count
        items = self.stack[start:]
        del self.stack[start:]
        return items

    def _pop_to_mark(self) -> list[Any]:
        return self._pop(len(self.stack) - self.marks.pop())

    def _parse_joblib_array(self, items: list[Any], at: int) -> tuple[object, int]:
        """joblib writes an array's content between two opcodes, after a header object."""
        pairs = zip(items[:16:2], items[1:16:2], strict=True)
        header = {name: value for name, value in pairs if isinstance(name, str)}
        dtype, shape = header["dtype"], header["shape"]
        if dtype.arguments[0] in ("O4", "O8"):  # an array of objects is a nested pickle
            return _Parser(self.data).parse(at)
        if header.get("numpy_array_alignment_bytes") is not None:
            at += 1 + self.data[at]
        if len(shape) > 32 or not all(0 <= length < 2**40 for length in shape):
            raise TypeError
        end = at + math.prod(shape) * np.dtype(_get_dtype_code(dtype)).itemsize
        arguments = self.data[at:end], dtype, shape, header["order"]
        return Node("_frombuffer", arguments), end


def _parse_string_run(content: memoryview) -> tuple[list[str], int]:
    """Return some of the memoized short strings at the start of `content`, and their size."""
    data = np.frombuffer(content, np.uint8).copy()
    boundaries = ((data[:-1] == MEMOIZE) & (data[1:] == SHORT_STRING)).nonzero()[0]
    ends = np.concatenate([[-1], boundaries[boundaries < len(data) - 2]])
    is_consecutive = ends[:-1] + 3 + data[ends[:-1] + 2] == ends[1:]
    if not (count := len(ends) - 1 if is_consecutive.all() else is_consecutive.argmin()):
        return [], 0
    ends, size = ends[: count + 1], int(ends[count]) + 1
    data[ends[1:]] = 0
    data[ends[:-1] + 1] = data[ends[:-1] + 2] = 0xFF  # the opcode and the length; not in UTF-8
    joined = data[: size - 1].tobytes().translate(None, b"\xff")
    strings = joined.decode("utf-8", "surrogatepass").split("\0")
    is_exact = len(strings) == count and len(joined) == size - 1 - 2 * count  # no NUL or 0xFF
    return (strings, size) if is_exact else ([], 0)


def _make_global(module: object, name: object) -> Node:
    if not (isinstance(module, str) and isinstance(name, str)):
        raise TypeError
    return Node(name, None, module=module)


def get_type_name(value: object) -> str:
    return value.name[:40] if isinstance(value, Node) else type(value).__name__


def to_bytes(value: object) -> bytes | memoryview:
    """Protocol 2 has no bytes, so Python 3 writes them as a call that encodes a string."""
    match value:
        case memoryview():
            return value
        case Node("encode", (str(text), "latin1")):
            return text.encode("latin1")
        case Node("bytes", ()):
            return b""
    raise ValueError(f"expected bytes, got {get_type_name(value)}")


def _get_dtype_code(value: object) -> str:
    """Return a code such as "<f4". Only numeric and string dtypes are allowed."""
    match value:
        case Node("dtype", (code, *_), (_, byte_order, *_)):
            text = "".join(
                part if isinstance(part, str) else str(to_bytes(part), "ascii")
                for part in (byte_order, code)
            )
            if re.fullmatch(r"[<>|=]([fiub][1248]|U\d{1,6})", text):
                return text
    raise ValueError("an array has an unsupported dtype")


def to_array(value: object) -> np.ndarray:
    """Return a pickled NumPy array or scalar as a read-only view of its bytes."""
    match value:
        case Node("_reconstruct", _, (_, tuple(shape), dtype, is_fortran, content)):
            pass
        case Node("_frombuffer", (content, dtype, tuple(shape), order, *_)):
            is_fortran = order == "F"
        case Node("scalar", (dtype, content)):
            shape, is_fortran = (), False
        case _:
            raise ValueError(f"expected an array, got {get_type_name(value)}")
    try:
        flat = np.frombuffer(to_bytes(content), _get_dtype_code(dtype))
        return flat.reshape(shape, order="F" if is_fortran else "C")
    except (TypeError, OverflowError):
        raise ValueError("an array has an invalid shape or dtype") from None
