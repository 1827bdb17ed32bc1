import bz2
import gzip
import lzma
import os
import stat
import types
from pathlib import Path

import pytest
from smart_open import compression, transport

from w2v_xp import KeyedVectors, MissingExtraError, OptionError
from w2v_xp.system.files import check_writable, get_file_id, open_file, open_output


@pytest.mark.parametrize(("suffix", "module"), [(".gz", gzip), (".bz2", bz2), (".xz", lzma)])
@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_output_is_compressed_by_suffix(tmp_path, suffix, module, case):
    path = tmp_path / case(f"v.txt{suffix}")
    with open_output(path) as stream:
        stream.write(b"some words")
    assert module.decompress(path.read_bytes()) == b"some words"
    with open_file(path) as stream:
        assert stream.read() == b"some words"


@pytest.mark.parametrize("suffix", [".zst", ".lz4"])
@pytest.mark.parametrize("is_registered", [True, False])
def test_missing_compression_is_rejected_early(tmp_path, monkeypatch, suffix, is_registered):
    def raise_import_error(*_, **__):
        raise ImportError("no such module")

    registry = {suffix: raise_import_error} if is_registered else {}
    monkeypatch.setattr(compression, "_COMPRESSOR_REGISTRY", registry)
    with pytest.raises(MissingExtraError, match=rf"smart_open\[{suffix[1:]}\]"):
        check_writable(tmp_path / f"v.bin{suffix}")
    assert not list(tmp_path.iterdir())


def test_every_path_to_a_file_has_one_id(tmp_path):
    (path := tmp_path / "a.txt").touch()
    (tmp_path / "other.txt").touch()
    os.link(path, tmp_path / "b.txt")
    assert get_file_id(path) == get_file_id(tmp_path / "b.txt") == get_file_id(f"file://{path}")
    assert get_file_id(path) != get_file_id(tmp_path / "other.txt")
    assert get_file_id(tmp_path / "new.txt") == get_file_id(f"{tmp_path}/./new.txt")


def test_gzip_header_has_no_name_or_timestamp(tmp_path):
    for append in False, True:
        with open_output(tmp_path / "v.txt.gz", append) as stream:
            stream.write(b"some words")
    data = (tmp_path / "v.txt.gz").read_bytes()
    assert data[3:8] == bytes(5)  # FLG and MTIME of RFC 1952
    assert data == 2 * data[: len(data) // 2]
    assert gzip.decompress(data) == 2 * b"some words"


@pytest.fixture
def vectors():
    return KeyedVectors.from_arrays(["cat", "dog"], [[4, 3], [3, 4]])


def save_by_suffix(vectors, path):
    (vectors.save if "safetensors" in str(path) else vectors.save_word2vec_format)(path)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("name", ["v.safetensors", "v.safetensors.gz", "v.txt", "v.txt.gz"])
def test_named_pipe_is_written_and_not_replaced(tmp_path, monkeypatch, vectors, name):
    monkeypatch.setenv("HOME", str(tmp_path))
    save_by_suffix(vectors, regular_file := tmp_path / f"regular-{name}")
    os.mkfifo(pipe := tmp_path / name)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        save_by_suffix(vectors, f"~/{name}")  # it fits in the pipe's buffer
        assert stat.S_ISFIFO(pipe.stat().st_mode)
        assert reader.read() == regular_file.read_bytes()


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """The directory behind `mock://` URLs."""

    def open_uri(uri, mode, transport_params):
        return open(tmp_path / "bucket" / uri.removeprefix("mock://"), mode)

    monkeypatch.setitem(transport._REGISTRY, "mock", types.SimpleNamespace(open_uri=open_uri))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (tmp_path / "bucket").mkdir()
    return tmp_path / "bucket"


@pytest.mark.parametrize("name", ["v.safetensors", "v.safetensors.gz", "v.txt", "v.txt.gz"])
def test_saving_to_a_url(bucket, vectors, name):
    for url in f"mock://{name}", f"file://{bucket}/local-{name}":
        save_by_suffix(vectors, url)
        assert KeyedVectors.load(url).vectors.tolist() == vectors.vectors.tolist()
    assert (bucket / name).read_bytes() == (bucket / f"local-{name}").read_bytes()
    assert list(bucket.parent.iterdir()) == [bucket]


def test_failed_upload_keeps_the_output(bucket, vectors):
    with pytest.raises(OSError, match="cannot write mock://missing/v") as caught:
        vectors.save("mock://missing/v.safetensors")
    assert Path(str(caught.value).partition("saved as ")[2]).read_bytes() == vectors.to_bytes()


def test_unwritable_url_schemes_are_rejected_before_writing():
    with pytest.raises(OptionError, match="https URLs are read-only"):
        check_writable("https://example.invalid/v.txt")
    with pytest.raises(MissingExtraError, match="nosuch"):
        check_writable("nosuch://bucket/v.txt")
