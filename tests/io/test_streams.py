"""Open files, compressed names, and keys with spaces."""

import gzip
import io
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, strategies as st

from w2v_xp import FormatError, KeyedVectors, OptionError
from w2v_xp.io.native import container as native
from w2v_xp.vectors.serialization import read_native_vectors

WV = KeyedVectors.from_arrays(["cat", "dög"], [[0.5, 3], [3, 4]], [5, 2])
WRITERS = {
    "native": WV.save,
    "text": WV.save_word2vec_format,
    "binary": lambda file: WV.save_word2vec_format(file, binary=True),
}


def get_content(wv):
    return wv.index_to_key, wv.vectors.tolist()


class OnlyRead:
    """Like the body of a response."""

    def __init__(self, data):
        self.read = io.BytesIO(data).read


@pytest.mark.parametrize("variant", WRITERS)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_open_files_are_written_and_read_and_left_open(tmp_path, variant, pack):
    WRITERS[variant](written := io.BytesIO())
    (path := tmp_path / "v").write_bytes(b"skip" + (data := pack(written.getvalue())))
    with path.open("rb") as file:
        file.read(4)
        assert get_content(KeyedVectors.load_word2vec_format(file)) == get_content(WV)
        assert not file.closed
    assert get_content(KeyedVectors.load(OnlyRead(data))) == get_content(WV)


def test_an_open_zip_and_an_open_fasttext_model_load():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.write(path := Path(__file__).parents[1] / "formats/fasttext-hs.bin", "m.bin")
    file.seek(0)
    assert get_content(KeyedVectors.load(file)) == get_content(KeyedVectors.load(path))


@pytest.mark.parametrize("use", [KeyedVectors.load, WV.save, WV.save_word2vec_format])
def test_what_is_no_binary_file_is_rejected(use):
    with pytest.raises(OptionError, match="open as text"):
        use(io.StringIO())
    with pytest.raises(OptionError, match="path or an open file"):
        use(None)


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zst"])
def test_a_native_file_can_be_compressed(tmp_path, monkeypatch, suffix):
    if suffix == ".zst":
        pytest.importorskip("compression.zstd")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    WV.save(path := tmp_path / f"v{suffix}", separately=[], sep_limit=1, pickle_protocol=2)
    assert not native.is_safetensors(path.read_bytes())
    with native.NativeFile(path) as file:  # as a model is read
        restored_copies = (
            read_native_vectors(KeyedVectors, file, "cpu"),
            KeyedVectors.from_bytes(path.read_bytes()),
        )
    assert [*map(get_content, [*restored_copies, KeyedVectors.load(path)])] == [get_content(WV)] * 3
    assert list(tmp_path.iterdir()) == [path]


def test_zstandard_is_detected_from_the_content_and_its_corruption_is_named(tmp_path):
    pytest.importorskip("compression.zstd")
    WV.save(path := tmp_path / "v.ZST")
    packed = path.read_bytes()
    assert packed.startswith(b"\x28\xb5\x2f\xfd")
    assert get_content(KeyedVectors.load(io.BytesIO(packed))) == get_content(WV)
    for corrupt in packed[:-9], packed[:4] + b"\xff" * 50:
        path.write_bytes(corrupt)
        with pytest.raises(FormatError, match="download it again"):
            KeyedVectors.load(path)


def test_save_refuses_what_it_cannot_do(tmp_path):
    with pytest.raises(FormatError, match=r"\.gz, \.bz2 or \.xz"):
        WV.save(tmp_path / "v.lz4")
    with pytest.raises(OptionError, match="binary"):
        WV.save(tmp_path / "v", binary=True)
    assert not list(tmp_path.iterdir())


PARTS = st.sampled_from(["a", "", "0", "00", "66", "-1", "2.0", "1e5", "nan", "Inf", "+.5", "'2')"])


@given(
    st.lists(
        st.lists(PARTS, min_size=1, max_size=3).map(" ".join), min_size=1, max_size=3, unique=True
    ),
    st.sampled_from([[0.5], [1, 2], [1, 0.5], [0.25, 1, 1e-9]]),
    st.booleans(),
)
@example(["route 66"], [1, 2], True)
def test_text_with_spaced_keys_reads_back_or_is_rejected(keys, row, header):
    wv, file = KeyedVectors.from_arrays(keys, [row] * len(keys)), io.BytesIO()
    try:
        wv.save_word2vec_format(file, write_header=header)
    except FormatError:
        assert not file.getvalue() and any(" " in key or not key for key in keys)
    else:
        file.seek(0)
        assert get_content(
            KeyedVectors.load_word2vec_format(file, no_header=not header)
        ) == get_content(wv)


def test_edge_keys_and_names_are_exported_as_text(tmp_path):
    keys = ["('1', '2')", "(1, 2)", "new  york", "route 66"]
    wv = KeyedVectors.from_arrays(keys, np.full((4, 3), 0.5), [3, 2, 1, 0])
    wv.save_word2vec_format(*(paths := (tmp_path / "v", tmp_path / "counts")))
    restored = KeyedVectors.load_word2vec_format(*paths)
    assert (get_content(restored), list(restored.counts)) == (get_content(wv), [3, 2, 1, 0])
    with pytest.raises(FormatError, match="cannot hold the key"):
        wv.save_word2vec_format(tmp_path / "v", binary=True)
