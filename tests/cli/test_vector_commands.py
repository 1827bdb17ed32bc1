import json

import numpy as np
import pytest
from safetensors.numpy import load_file

from w2v_xp import KeyedVectors


@pytest.fixture
def vectors(tmp_path):
    keys = ["man", "king", "woman", "queen", "\x1b[2Jclear", 7]
    rows = [[1, 0, 0], [1, 1, 0], [0, 0, 1], [0, 1, 1], [2, 0, 0.1], [-1, 0, 0]]
    KeyedVectors.from_arrays(keys, rows).save(tmp_path / "v.safetensors")
    return "v.safetensors"


def test_similar_and_analogy(cli, vectors):
    assert cli("similar", vectors, "man", "-n", 2).stdout == "\\x1b[2Jclear\t0.9988\nking\t0.7071\n"
    assert (
        json.loads(cli("analogy", vectors, "man", "king", "woman", "--json").stdout)[0]["word"]
        == "queen"
    )
    assert cli("similar", vectors, 7, "--negative", "woman", "-n", 1).stdout.startswith(
        ("queen\t-0.5", "king\t-0.5")
    )
    assert "did you mean 'queen'" in cli("similar", vectors, "qeen", fails=True)


def test_evaluate_reports_coverage(cli, vectors, tmp_path):
    (tmp_path / "a.txt").write_text("man king woman queen\nman king woman empress\n")
    (tmp_path / "p.txt").write_text("man king 9\nman woman 1\nking queen 5\nman boy 8\n")
    results = json.loads(cli("evaluate", vectors, "a.txt", "p.txt", "--json").stdout)
    assert [(r["measure"], round(r["score"], 6), r["coverage"]) for r in results] == [
        ("accuracy", 1, 0.5),
        ("spearman", 1, 0.75),
    ]
    assert "covers 3 of 4 (75.0%)" in cli("evaluate", vectors, "p.txt").stdout


def test_convert_and_plot(cli, vectors, tmp_path):
    cli("convert", vectors, "v.tsv", "--limit", 2)
    assert np.loadtxt(tmp_path / "v.tsv", delimiter="\t").tolist() == [[1, 0, 0], [1, 1, 0]]
    assert (tmp_path / "v.metadata.tsv").read_text() == "man\nking\n"
    cli("plot", vectors, "king", "-o", "map.png")
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")


def test_centred_vectors_in_fasttexts_format(cli, tmp_path):
    rows = [[3, 1], [1, 1], [2, 4]]
    KeyedVectors.from_arrays(["a", "b", "c"], rows).save(tmp_path / "v.safetensors")
    cli("convert", "v.safetensors", "v.bin", "--fasttext", "--center")
    assert (tmp_path / "v.bin").read_bytes()[:4] == (793712314).to_bytes(4, "little")
    assert KeyedVectors.load(tmp_path / "v.bin").vectors.tolist() == [[1, -1], [-1, -1], [0, 2]]
    process = cli("similar", "v.safetensors", "a", "--center")
    assert process.stdout == cli("similar", "v.bin", "a").stdout and "c\t-0.7071" in process.stdout


@pytest.mark.parametrize("flags", [[], ["--fasttext"]])
def test_convert_rejects_a_dtype_that_the_format_lacks(cli, vectors, tmp_path, flags):
    error = cli("convert", vectors, "v.bin", "--dtype", "float16", *flags, fails=True)
    assert "write a .safetensors file" in error and not (tmp_path / "v.bin").exists()
    cli("convert", vectors, "half.safetensors", "--dtype", "float16")
    assert load_file(tmp_path / "half.safetensors")["vectors"].dtype == np.float16
