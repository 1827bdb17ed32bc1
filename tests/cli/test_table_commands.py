import json

import numpy as np
import pandas as pd

from w2v_xp import KeyedVectors


def test_neighbours_and_evaluation_of_an_event_log(cli, event_flags, tmp_path):
    cli(
        "train",
        "log.parquet",
        *event_flags,
        "--sample",
        0,
        "--epochs",
        30,
        "-o",
        "items.safetensors",
    )
    cli("neighbours", "items.safetensors", "-n", 4, "-o", "near.parquet")
    neighbours = pd.read_parquet(tmp_path / "near.parquet")
    assert list(neighbours) == ["key", "rank", "neighbour", "score"] and len(neighbours) == 400
    assert (neighbours.key // 5 == neighbours.neighbour // 5).all()

    (tmp_path / "stock.csv").write_text("name,id\na,3\nb,50\nc,999\n")
    among = ["--among", "stock.csv", "--among-column", "id"]
    assert "1 of 3 keys" in cli("neighbours", "items.safetensors", *among, "-o", "near.csv").stderr
    assert set(pd.read_csv(tmp_path / "near.csv").neighbour) == {3, 50}
    assert cli("similar", "items.safetensors", 3, *among).stdout.split()[::2] == ["50"]

    process = cli("evaluate", "items.safetensors", "later.csv", *event_flags, "-k", 4, "--json")
    (result,) = json.loads(process.stdout)
    assert result["hit_rate"] == 1 and result["popular_hit_rate"] < 0.1
    (tmp_path / "held.txt").write_text("0 1\n0 99\n")
    process = cli("evaluate", "items.safetensors", "held.txt", "--sequences", "-k", 4)
    assert process.stdout.startswith("held.txt\thit rate at 4\t0.5000\tmost popular")


def test_queries_use_the_saved_preprocessing(cli, tmp_path):
    lines = [f"New York w{i % 50}, y{i % 9} and z{i % 31}." for i in range(400)]
    (tmp_path / "c.txt").write_text("\n".join(lines))
    text_flags = ["--lowercase", "--tokenizer", "words", "--phrases", "--phrase-threshold", 0.5]
    cli("train", "c.txt", *text_flags, "-o", "m.safetensors")
    wv = KeyedVectors.load(tmp_path / "m.safetensors")
    process = cli("similar", "m.safetensors", "New York!", "-n", 1)
    assert process.stdout.split()[0] == wv.most_similar("new_york")[0][0]

    process = cli(
        "embed", "m.safetensors", "-", "-o", "t.npy", input="NEW York?\n\nzebra, new york"
    )
    expected = [wv["new_york"], np.zeros(100), wv["new_york"]]
    np.testing.assert_allclose(np.load(tmp_path / "t.npy"), expected, atol=1e-6)
    assert "1 of 3 tokens were unknown" in process.stderr
    pd.DataFrame({"text": [None, "New York"]}).to_parquet(tmp_path / "in.parquet")
    cli("embed", "m.safetensors", "in.parquet", "--column", "text", "-o", "t.parquet")
    found = np.stack(pd.read_parquet(tmp_path / "t.parquet").vector)
    np.testing.assert_allclose(found, expected[1:], atol=1e-6)


def test_candidates_that_pandas_wrote_as_floats_are_kept(run_line):
    KeyedVectors.from_arrays([1, 2, 3], [[1, 0], [1, 1], [0, 1]]).save("v.safetensors")
    pd.DataFrame({"id": [2, None, 3]}).to_csv("in.csv")
    assert run_line("neighbours v.safetensors --among in.csv --among-column id -o out.csv")[0] == 0
    assert set(pd.read_csv("out.csv").neighbour) == {2, 3}
