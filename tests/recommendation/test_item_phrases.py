"""Saved phrases join a log's items only if those are strings."""

import pandas as pd
import pytest

from w2v_xp import KeyedVectors, Word2Vec


def test_integer_items_are_rejected_with_a_remedy_that_works(cli, tmp_path):
    pytest.importorskip("duckdb")
    rows = [(user, (user + time) % 9, time) for user in range(200) for time in range(5)]
    log = pd.DataFrame(rows, columns=["user", "item", "time"])
    log.to_csv(tmp_path / "integers.csv")
    log.astype({"item": str}).to_parquet(tmp_path / "strings.parquet")
    flags = "--column", "item", "--group-by", "user", "--order-by", "time"
    cli("phrases", "strings.parquet", *flags, "--threshold", 0.01, "-o", "p.safetensors")
    flags += "--phrases-from", "p.safetensors", "--epochs", 1, "-o", "v.bin"
    assert "Parquet with its ids as strings" in cli("train", "integers.csv", *flags, fails=True)
    cli("train", "strings.parquet", *flags)
    assert "6_7" in KeyedVectors.load(tmp_path / "v.bin")


def test_joining_phrases_keeps_the_defaults_of_a_log(cli, tmp_path):
    pytest.importorskip("duckdb")
    rows = [(user, f"i{(user + time) % 9}", time) for user in range(200) for time in range(5)]
    pd.DataFrame(rows, columns=["user", "item", "time"]).to_csv(tmp_path / "log.csv")
    flags = "log.csv", "--column", "item", "--group-by", "user", "--order-by", "time"
    cli("phrases", *flags, "--threshold", 0.01, "-o", "p.safetensors")
    for phrase_flags in ["--phrases"], ["--phrases-from", "p.safetensors"]:
        cli("train", *flags, *phrase_flags, "--epochs", 1, "-o", "m.safetensors")
        model = Word2Vec.load(tmp_path / "m.safetensors")
        assert (model.sg, model.sample) == (1, 0)
