"""Rehearses scripts/checks/gpu_check.py and gpu_bundle.py on the CPU, with tiny generated data."""

import itertools
import lzma
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import gpu_bundle
import gpu_check
import pytest
from gpu import correctness, features, speed
from gpu.context import SKIPPED_STATUS, Context
from quality import ANALOGY_SET, PAIR_SETS

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the bundle runs a shell script")


@pytest.fixture(scope="module")
def data_directory(sentences, tmp_path_factory):
    """The layout of docs/development.md. Each graph is two cliques of 6 nodes."""
    directory = tmp_path_factory.mktemp("data")
    text = "".join(" ".join(sentence) + "\n" for sentence in sentences[:300])
    (directory / "mix.txt.xz").write_bytes(lzma.compress(text.encode()))
    node_pairs = itertools.combinations(range(12), 2)
    edges = "".join(f"{a} {b}\n" for a, b in node_pairs if a // 6 == b // 6)
    labels = "".join(f"{node} {node // 6}\n" for node in range(12))
    pairs = "a0\ta1\t9\na0\tb1\t1\nc2\tc3\t8\nd0\te1\t2\n"
    files = {f"eval/{name}": pairs for name in PAIR_SETS} | {
        f"eval/{ANALOGY_SET}": ": letters\na0 a1 b0 b1\n",
        "graphs/cora_edgelist.txt": edges,
        "graphs/cora_labels.txt": labels,
        "graphs/Wiki_edgelist.txt": edges,
        "graphs/Wiki_category.txt": labels,
        "graphs/PPI_labels.tsv": labels,
    }
    for name, content in files.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(content)
    (directory / "graphs/PPI_edges.tsv.xz").write_bytes(lzma.compress(edges.encode()))
    stories = (
        f"{('train', 'test')[i % 2]}\t{s[0][0]}\t{' '.join(s)}\n" for i, s in enumerate(sentences)
    )
    table = "split\ttopic\ttext\n" + "".join(stories)
    (directory / "reuters.tsv.xz").write_bytes(lzma.compress(table.encode()))
    return directory


@pytest.fixture
def context(data_directory, tmp_path):
    context = Context("cpu", data_directory, tmp_path, tmp_path)
    gpu_check.write_corpora(context)
    return context


def get_table_rows(capsys):
    return [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")]


@pytest.mark.parametrize(
    ("name", "tolerance", "row_count"),
    [("cbow", 0, 2 + len(correctness.SMALL_TASKS)), ("cbow-subwords", -0.01, 2)],
)
def test_quality_part_compares_each_score(context, capsys, monkeypatch, name, tolerance, row_count):
    """With one worker both sides have equal scores, so only a negative tolerance fails."""
    monkeypatch.setattr(correctness, "COMMON_OPTIONS", {"epochs": 1, "workers": 1})
    monkeypatch.setattr(correctness, "SMALL_TASK_SEEDS", (1,))
    monkeypatch.setattr(correctness, "TOLERANCE", tolerance)
    assert gpu_check.PARTS[name](context) == (tolerance == 0)
    assert len(get_table_rows(capsys)) == row_count


@pytest.mark.parametrize("name", [name for name in gpu_check.TIMED_PARTS if name != "profile"])
def test_timed_part_prints_a_table(context, capsys, monkeypatch, run_cli, name):
    def run_in_process(command, check):
        assert command[:3] == [sys.executable, "-m", "w2v_xp"]
        run_cli(*command[3:], "--workers", "1").check_returncode()

    monkeypatch.setattr(features, "NODE_COUNT", 200)
    monkeypatch.setattr(features, "USER_COUNT", 1000)
    monkeypatch.setattr(speed, "QUERY_ROW_COUNT", 2000)
    monkeypatch.setattr(speed, "MODELS", {"cbow": speed.MODELS["cbow"]})  # each compiles a kernel
    if name == "command":
        monkeypatch.setattr(subprocess, "run", run_in_process)
    assert gpu_check.PARTS[name](context)
    assert get_table_rows(capsys)


def install_mock_program(directory, name, monkeypatch):
    """Put a program on PATH that runs its arguments from the Python interpreter's path onwards."""
    script = f'#!/bin/sh\nuntil [ "$1" = "{sys.executable}" ]; do shift; done\nexec "$@"\n'
    (directory / name).write_text(script)
    (directory / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(directory))


@pytest.mark.parametrize(
    ("name", "program"), [("profile", "ncu"), ("memcheck", "compute-sanitizer")]
)
def test_toolkit_part_is_skipped_or_runs_a_valid_command(
    context, monkeypatch, tmp_path, name, program
):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SystemExit) as exit_info:
        gpu_check.PARTS[name](context)
    assert exit_info.value.code == SKIPPED_STATUS
    install_mock_program(tmp_path, program, monkeypatch)
    monkeypatch.setenv("PYTEST_ADDOPTS", "--collect-only")  # fails if no test is selected
    assert gpu_check.PARTS[name](context)


def test_timeout_fails_the_check(data_directory, capsys, monkeypatch):
    arguments = [str(data_directory), "--device", "cpu", "--parts", "reading", "--minutes", "0"]
    monkeypatch.setattr(sys, "argv", ["gpu_check.py", *arguments])
    with pytest.raises(SystemExit) as exit_info:
        gpu_check.main()
    assert exit_info.value.code
    assert capsys.readouterr().out.splitlines()[-1] == "reading: TIMED OUT"


def write_wheel(_python_version, output_directory):
    """Replace the download with a wheel of one empty module."""
    output_directory.mkdir()
    with zipfile.ZipFile(output_directory / "sample-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("sample.py", "")
        wheel.writestr(
            "sample-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: sample\nVersion: 1"
        )
        wheel.writestr("sample-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("sample-1.dist-info/RECORD", "")


def build_bundle(data_directory, output_directory, monkeypatch):
    monkeypatch.setattr(gpu_bundle, "download_wheels", write_wheel)
    monkeypatch.setattr(sys, "argv", ["gpu_bundle.py", str(data_directory), str(output_directory)])
    gpu_bundle.main()


def test_bundle_runs_the_check_from_any_directory(data_directory, tmp_path, monkeypatch):
    build_bundle(data_directory, bundle := tmp_path / "gpu bundle", monkeypatch)
    assert not list(bundle.rglob("__pycache__"))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTEST_ADDOPTS", "--maxprocesses 1 tests/nn/test_optimizers.py")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "")
    command = ["sh", bundle / "run.sh", "--device", "cpu", "--parts", "tests", "reading"]
    process = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=False)
    assert process.returncode == 0, process.stdout
    assert process.stdout.splitlines()[-2:] == ["tests: passed", "reading: passed"]
    assert (bundle / "site" / "sample.py").exists()
    assert (bundle / "w2v_xp" / "__pycache__").exists()  # the bundled package was imported


def test_bundle_rejects_an_existing_directory_and_missing_data(tmp_path, capsys, monkeypatch):
    for output_directory, message in (tmp_path, "exists"), (tmp_path / "new", "lacks mix.txt.xz"):
        with pytest.raises(SystemExit):
            build_bundle(tmp_path, output_directory, monkeypatch)
        assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []
