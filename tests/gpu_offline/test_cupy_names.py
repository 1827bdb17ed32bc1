"""CuPy has every name that the array code uses, including in code that no test runs on it."""

import re
from pathlib import Path

import pytest

import w2v_xp

cupy = pytest.importorskip("cupy", reason="run nox -s gpu-offline")


def test_cupy_has_every_function_used_through_xp():
    import array_api_compat.cupy as xp

    source = "".join(path.read_text("utf-8") for path in Path(w2v_xp.__file__).parent.rglob("*.py"))
    names = set(re.findall(r"(?:\bxp|get_xp\([^()]*\))\.([\w.]*\w)", source))

    def has_attribute(path):
        value = xp
        return all((value := getattr(value, name, None)) is not None for name in path.split("."))

    assert len(names) > 40
    assert [name for name in names if not has_attribute(name)] == []
    assert all(hasattr(cupy.ndarray, name) for name in ("mT", "base", "strides", "set", "get"))


def test_error_names_the_missing_driver():
    if cupy.is_available():
        pytest.skip("a GPU, or the mock of one, is available")
    with pytest.raises(w2v_xp.DeviceError, match=r"no usable driver.*nvidia-smi"):
        w2v_xp.get_xp("gpu")
