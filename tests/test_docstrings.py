"""Runs the examples in the package's docstrings, each module's in an empty directory."""

import doctest
import importlib
from pathlib import Path

import pytest

import w2v_xp

PACKAGE = Path(w2v_xp.__file__).parent
# Found by their text, since importing every module would need CuPy and the other extras.
MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if b">>> " in path.read_bytes()
]


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples_pass(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    result = doctest.testmod(importlib.import_module(name), verbose=False, optionflags=flags)
    assert result.attempted and not result.failed
