import sys

import pytest

from w2v_xp import KeyedVectors


@pytest.mark.parametrize(
    "line",
    [
        "train v.metadata.tsv --column title -o v.tsv",
        "train file://{directory}/c.txt -o c.txt",
        "train . -o c.txt",
        "train c.txt --evaluate v.metadata.tsv -o v.tsv",
        "train c.txt --update m.png --plot m.png -o m.safetensors",
        "train c.txt --pretrained v.bin.checkpoint.safetensors -o v.bin --resume",
        "train c.txt -o v.bin --checkpoint c.txt",
        "train c.txt -o v.tsv --checkpoint v.metadata.tsv",
        "train c.txt --pretrained v.txt -o v.txt",
        "train c.txt --update v.txt -o v.txt",
        "convert v.txt v.txt",
        "convert v.metadata.tsv v.tsv",
        "convert v.tsv v.metadata.tsv",
        "plot m.png word -o m.png",
        "phrases c.txt -o ./c.txt",
    ],
)
def test_no_output_overwrites_an_input(run_line, tmp_path, line):
    names = ["c.txt", "v.txt", "v.metadata.tsv", "m.png", "v.bin.checkpoint.safetensors"]
    for name in names:
        (tmp_path / name).write_text("title\n")
    status, stderr = run_line(line.format(directory=tmp_path))
    assert status == 1 and "also an input" in stderr
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == dict.fromkeys(names, "title\n")


@pytest.mark.parametrize("line", ["train -", "phrases -", "train /dev/stdin"])
def test_no_output_overwrites_redirected_stdin(cli, corpus_file, line):
    if "/dev" in line and sys.platform == "win32":
        pytest.skip("there is no /dev/stdin")
    before = corpus_file.read_bytes()
    with corpus_file.open() as text:
        assert "also an input" in cli(*line.split(), "-o", corpus_file, stdin=text, fails=True)
    assert corpus_file.read_bytes() == before


def test_demo_overwrites_no_file(run_line, tmp_path):
    assert run_line("demo --save c.txt") == (0, "wrote c.txt\n")
    assert "socket" in (tmp_path / "c.txt").read_text().split()
    (tmp_path / "c.txt").write_text("mine")
    status, stderr = run_line("demo --save c.txt")
    assert status == 1 and "already exists" in stderr
    assert (tmp_path / "c.txt").read_text() == "mine"


@pytest.mark.parametrize("suffix", ["zst", "lz4"])
def test_a_missing_codec_is_reported_before_reading(run_line, monkeypatch, suffix):
    for module in "backports", "compression", "zstandard", "lz4", "lz4.frame":
        monkeypatch.setitem(sys.modules, module, None)
    status, stderr = run_line(f"train missing.txt -o v.bin.{suffix}")
    assert status == 1 and f"smart_open[{suffix}]" in stderr


def test_names_may_start_with_a_tilde(run_line, corpus_file):
    corpus_file.rename("~c.txt")
    assert (
        run_line("train ~c.txt -o ~v.txt")[0] == run_line("convert ~v.txt ~v.safetensors")[0] == 0
    )
    assert len(KeyedVectors.load("~v.safetensors")) == 40
