import json
import re
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest

from w2v_xp import KeyedVectors


def test_the_demo_finds_sensible_neighbours(cli):
    neighbours = dict(line.strip().split(": ") for line in cli("demo").stdout.splitlines())
    assert re.search("unix|linux|macos", neighbours["windows"])
    assert re.search("two|four", neighbours["three"])


def test_info_names_a_gpu_or_the_reason(cli):
    report = json.loads(cli("info", "--json").stdout)
    assert report["cores"] >= 1 and report["numpy"] == np.__version__
    assert "gpu:0" in report or report["gpu"].startswith("no GPU: ")


def test_help_imports_no_array_library():
    command = [sys.executable, "-X", "importtime", "-m", "w2v_xp", "train", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--vector-size" in process.stdout
    assert "numpy" not in process.stderr


def test_a_command_does_not_import_pandas(cli, tmp_path):
    (tmp_path / "v.txt").write_text("2 2\na 1 0\nb 0 1\n")
    imported = cli(
        "neighbours", "v.txt", "-o", "neighbours.parquet", env={"PYTHONPROFILEIMPORTTIME": "1"}
    ).stderr
    assert "pyarrow.lib" in imported and "pandas.core" not in imported


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train c.csv --column item --order-by time -o v.bin", "--group-by"),
        ("train c.csv --column item --min-n 2 -o v.bin", "--subwords"),
        ("train c.csv --column item --fasttext -o v.txt", ".bin"),
        ("neighbours v.txt --among c.csv -o c.csv", "also an input"),
        ("neighbours v.txt --among c.csv -o n.csv", "--among-column"),
        ("embed v.txt c.csv -o t.npy", "--column"),
    ],
)
def test_an_invalid_command_names_the_remedy(cli, tmp_path, command, message):
    (tmp_path / "c.csv").write_text("item,time\na,1\n")
    (tmp_path / "v.txt").write_text("2 2\na 1.0 0.5\nb 0.5 1.0\n")
    assert message in cli(*command.split(), fails=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["c.csv", "v.txt"]


def test_eof_error_is_reported_as_a_corrupt_file(run_line, monkeypatch):
    monkeypatch.setattr(KeyedVectors, "load", Mock(side_effect=EOFError("no end marker")))
    status, stderr = run_line("similar v.bin word")
    assert status == 1 and "error: an input file is truncated or corrupt (no end marker)" in stderr


@pytest.mark.parametrize(("flags", "bars"), [("", 1), ("-q", 0)])
def test_a_terminal_gets_one_bar_unless_quiet(run_line, corpus_file, monkeypatch, flags, bars):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    status, stderr = run_line(f"train corpus.txt -o v.bin {flags}")
    assert status == 0 and sum("words/s" in line for line in stderr.split("\n")) == bars
