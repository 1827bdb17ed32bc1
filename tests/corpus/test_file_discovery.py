import os
import sys

import numpy as np
import pytest

from w2v_xp import CorpusError, KeyedVectors, TextCorpus
from w2v_xp.io.vector_writer import write_by_suffix


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")
def test_linked_directories_are_read_once_each(tmp_path):
    for name in "corpus/own", "corpus/sub/deep", "elsewhere/linked", "outside":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(os.path.basename(name))
    links = {"corpus/a": "elsewhere", "corpus/b": "elsewhere", "elsewhere/loop": "corpus"}
    for link, target in (links | {"corpus/up": ".", "corpus/again": "corpus/sub"}).items():
        (tmp_path / link).symlink_to(tmp_path / target)
    assert list(TextCorpus(tmp_path / "corpus")) == [["linked"], ["own"], ["deep"]]


@pytest.mark.parametrize("name", ["v.bin", "v.txt", "v.vec.gz", "v.tsv", "v.safetensors"])
def test_training_outputs_in_the_directory_are_ignored(tmp_path, name):
    (tmp_path / "a.txt").write_text("some words\n")
    (tmp_path / "ids.txt").write_text("1 2\n3 4 5\n")  # shaped like a file of vectors
    (tmp_path / "loss.svg").write_text("<svg/>")
    KeyedVectors.from_arrays(["x"], [[1.0]]).save(tmp_path / "checkpoint")
    rows = np.random.default_rng(0).normal(size=(2, 5))
    write_by_suffix(tmp_path / name, KeyedVectors.from_arrays(["x", "y"], rows))
    assert list(TextCorpus(tmp_path)) == [["some", "words"], ["1", "2"], ["3", "4", "5"]]


def test_a_name_may_start_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "~c.txt").write_text("some words")
    assert list(TextCorpus("~c.txt")) == [["some", "words"]]


@pytest.mark.parametrize(("marker", "name"), [("_delta_log", "Delta Lake"), (".hoodie", "Hudi")])
def test_a_table_with_a_transaction_log_is_named(tmp_path, marker, name):
    (tmp_path / "events" / marker).mkdir(parents=True)
    (tmp_path / "events" / "part-0.parquet").touch()
    for path in tmp_path, tmp_path / "events":
        with pytest.raises(CorpusError, match=f"events is a {name} table.*export it to Parquet"):
            TextCorpus(path, column="text").list_files()
