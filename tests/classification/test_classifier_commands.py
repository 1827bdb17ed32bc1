"""`w2v-xp train --supervised`, `predict` and `evaluate`."""

import json

import pandas as pd
import pytest

from w2v_xp.classification import sources

TRAIN = "train", "--supervised", "--vector-size", 20, "--alpha", 0.5, "--workers", 1
COLUMNS = "--column", "text", "--label-column", "label"


@pytest.mark.parametrize("name", ["model.safetensors", "model.bin", "model.ftz"])
def test_a_model_is_trained_and_evaluated(name, cli, train_file, test_file):
    cli(*TRAIN, train_file, "--subwords", "--bucket", 999, "--loss", "ova", "-o", name)
    (result,) = json.loads(cli("evaluate", name, test_file, "--json").stdout)
    assert result["texts"] == 200 and result["f1"] > 0.95
    assert sum(scores["support"] for scores in result["labels"].values()) == 200
    rows = [line.split("\t") for line in cli("evaluate", name, test_file).stdout.splitlines()]
    assert (len(rows), rows[1][0], rows[-1][3]) == (10, "food", f"{result['f1']:.4f}")


def test_predictions_follow_the_order_of_the_input(cli, examples, tmp_path, monkeypatch):
    frame = pd.DataFrame(examples, columns=["label", "text"])
    frame.to_csv(tmp_path / "posts.csv")
    cli(*TRAIN, "posts.csv", *COLUMNS, "-o", model := "model.safetensors")
    assert "food\t1.0000\t1.0000" in cli("evaluate", model, "posts.csv", *COLUMNS).stdout
    cli("predict", model, "posts.csv", "--column", "text", "-k", 2, "-o", "out.parquet")
    best = pd.read_parquet(tmp_path / "out.parquet").query("rank == 1").set_index("index")
    assert (best.label == frame.label).mean() > 0.95

    monkeypatch.setattr(sources, "BLOCK_CHARACTERS", 1)
    mixed = " ".join(f"{label}{i}" for label in ("art", "law", "sea") for i in range(12))
    text = f"art1 art2\n{mixed}\nlaw1 law2"
    cli("predict", model, "-", "--threshold", 0.9, "-o", "out.csv", input=text)
    table = pd.read_csv(tmp_path / "out.csv", keep_default_na=False)
    assert table[["index", "label"]].values.tolist() == [[0, "art"], [1, ""], [2, "law"]]
    lines = cli("predict", model, "-", "--threshold", 0.9, input=text).stdout.splitlines()
    assert [line.split("\t")[0] for line in lines] == ["art", "", "law"]
    cli("predict", model, "-", "-o", "empty.csv")
    assert (tmp_path / "empty.csv").read_text() == '"index","rank","label","probability"\n'


def test_plain_training_on_labelled_lines_names_the_flag(cli, train_file):
    assert "use --supervised" in cli("train", train_file, "--epochs", 1, "-o", "a.txt").stderr
    assert "needs a classifier" in cli(
        "evaluate", "a.txt", train_file, "--threshold", 1, fails=True
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--supervised --window 3 -o a.bin", "--window does not apply"),
        ("--loss ova -o a.bin", "--loss needs --supervised"),
        ("--supervised -o a.vec", "must end in .safetensors"),
        ("--supervised --lowercase -o a.bin", "cannot store lowercase"),
    ],
)
def test_flags_that_would_have_no_effect_are_rejected(flags, message, cli, train_file):
    assert message in cli("train", train_file, *flags.split(), fails=True)
