import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from w2v_xp import FastText, KeyedVectors, Word2Vec
from w2v_xp.cli.train import train_model


@pytest.mark.parametrize("name", ["v.bin", "v.txt", "v.vec.gz", "v.safetensors"])
def test_train_matches_the_library(cli, corpus_file, sentences, tmp_path, name):
    process = cli(
        "train",
        "-",
        "-o",
        name,
        "--model",
        "skipgram",
        "--window",
        3,
        "--epochs",
        5,
        "--workers",
        1,
        "--shrink-windows",
        0,
        input=corpus_file.read_text(),
    )
    expected = Word2Vec(sentences, sg=1, window=3, epochs=5, workers=1, shrink_windows=False)
    assert (KeyedVectors.load(tmp_path / name).vectors == expected.wv.vectors).all()
    assert process.stdout == ""
    assert re.search(r"100% \| epoch 5/5 \| [\d,]+ words/s \| loss \d.* left\n", process.stderr)
    assert "\x1b" not in process.stderr and len(process.stderr.splitlines()) < 12


def test_train_with_phrases_evaluation_and_updates(cli, tmp_path):
    lines = [f"New York w{i % 50}, y{i % 9} and z{i % 31}." for i in range(400)]
    (tmp_path / "c.jsonl").write_text("\n".join(json.dumps({"text": line}) for line in lines))
    (tmp_path / "pairs.txt").write_text("new_york z1 9\nw1 w2 9\nw1 y1 2\ny1 y2 8\n")
    text_flags = ["c.jsonl", "--column", "text", "--lowercase", "--tokenizer", "words"]
    process = cli(
        "train", *text_flags, "-o", "m.safetensors", "--phrases", "--phrase-threshold", 1,
        "--optimizer", "adam", "--hs", "--evaluate", "pairs.txt", "--patience", 9,
        "--plot", "loss.png", "--vector-size", 16, "--epochs", 5,
    )  # fmt: skip
    assert process.stderr.count("pairs.txt: ") == 5
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")
    (tmp_path / "more.txt").write_text("brand new york\n" * 9)
    best = cli("phrases", *text_flags, "--threshold", 1, "-o", "p.safetensors", "--json").stdout
    assert "new_york" in [found["phrase"] for found in json.loads(best)]
    assert (
        cli(
            "train",
            "more.txt",
            "--update",
            "m.safetensors",
            "--phrases-from",
            "p.safetensors",
            "-o",
            "m.safetensors",
            "-q",
        ).stderr
        == ""
    )
    model = Word2Vec.load(tmp_path / "m.safetensors")
    assert (model.wv.get_vecattr("new_york", "count"), model.wv.index_to_key[-1]) == (409, "brand")
    assert (model.hs, model.options.optimizer, len(model.loss_history)) == (True, "adam", 10)
    cli("train", "more.txt", "--pretrained", "m.safetensors", "--freeze", "-o", "v.txt")
    assert (KeyedVectors.load(tmp_path / "v.txt")["brand"] == model.wv["brand"]).all()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("missing.txt -o v.bin", "no such corpus file or directory: missing.txt"),
        ("empty.txt -o v.bin", "corpus is empty"),
        ("corpus.txt -o v.bin --min-count 99999", "no word reaches min_count=99999"),
        ("corpus.txt -o v.bin --window 0", "window must be"),
        ("corpus.txt -o v.bin --window five", "'five' is not a valid integer"),
        ("corpus.txt -o v.bin --alpha 50 --sample 0", "diverged at a learning rate of 50"),
        ("corpus.txt -o v.bin --device cuda", "use 'cpu', 'gpu'"),
        ("corpus.txt -o v.bin --model cbow --sg 1", "disagree"),
        ("corpus.txt -o v.bin --pretrained missing.vec", "missing.vec"),
        ("empty.txt -o no/v.bin", "cannot write no/v.bin (its directory does not exist)"),
        ("empty.txt -o v.npy", "end it with one of .bin"),
        ("empty.txt -o v.bin --plot loss", "image format"),
        ("corpus.txt -o ./corpus.txt", "also an input"),
        ("corpus.txt", "Missing option '-o'"),
    ],
)
def test_invalid_input_prints_one_line_and_writes_nothing(
    cli, corpus_file, tmp_path, args, message
):
    (tmp_path / "empty.txt").touch()
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in cli("train", *args.split(), fails=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_an_update_keeps_subwords_in_either_format(cli, corpus_file, tmp_path):
    (tmp_path / "more.txt").write_text("a1 a2 zebra a3\n" * 20)
    subwords = ["--subwords", "--min-n", 2, "--max-n", 3, "--bucket", 500]
    cli("train", corpus_file, *subwords, "-o", "m.safetensors")
    cli("train", "more.txt", "--update", "m.safetensors", "--fasttext", "-o", "m.bin")
    cli("train", "more.txt", "--update", "m.bin", "-o", "n.safetensors")
    for name in "m.bin", "n.safetensors":
        wv = KeyedVectors.load(tmp_path / name)
        assert (wv.ngrams.min_n, wv.ngrams.max_n, wv.ngrams.bucket) == (2, 3, 500)
        word, cosine = wv.most_similar("zebras")[0]
        assert cli("similar", name, "zebras", "-n", 1).stdout == f"{word}\t{cosine:.4f}\n"
        assert wv.has_index_for("zebra")
    assert "--fasttext" in cli("convert", "m.bin", "plain.bin").stderr


def test_an_update_keeps_the_subwords_of_a_gensim_model(run_line, corpus_file):
    saved = Path(__file__).parents[1] / "formats/gensim/4.4.0-py3.11/fasttext.model"
    shutil.copytree(saved.parent, "old")
    assert run_line("train corpus.txt --update old/fasttext.model -o m.safetensors")[0] == 0
    assert FastText.load("m.safetensors").bucket == FastText.load(saved).bucket


def test_an_update_uses_the_saved_preprocessing(run_line, tmp_path):
    (tmp_path / "c.txt").write_text("".join(f"New York, W{n % 9}!\n" for n in range(200)))
    text_flags = "--lowercase --tokenizer words --phrases --phrase-threshold 0.08"
    assert run_line(f"train c.txt {text_flags} --sample 0 -o a.safetensors")[0] == 0
    assert run_line("train c.txt --update a.safetensors -o b.safetensors")[0] == 0
    before, after = (KeyedVectors.load(f"{name}.safetensors") for name in "ab")
    assert "new_york" in before and after.index_to_key == before.index_to_key
    assert after.reading == before.reading and (after.vectors != before.vectors).any()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--hs c.txt", True),
        ("c.txt --hs", True),
        ("--hs 1 c.txt", True),
        ("--hs 0 c.txt", False),
        ("--hs no c.txt", False),
        ("--hs=1 c.txt", True),
        ("--hs=0 c.txt", False),
        ("--hs --window 2 c.txt", True),
        ("--hs -- c.txt", True),
        ("c.txt", None),
    ],
)
def test_a_boolean_flag_consumes_only_a_boolean(line, expected):
    params = train_model.make_context("train", ["-o", "v.bin", *line.split()]).params
    assert (params["hs"], params["corpus"]) == (expected, ("c.txt",))


def test_concurrent_processes_share_the_kernel_cache(cli, corpus_file, tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, "-m", "w2v_xp", "train", str(corpus_file), "--workers", "1", "-o"]
    started = [
        subprocess.Popen(
            [*command, tmp_path / f"{i}.bin"],
            cwd=tmp_path,  # in the checkout, `-m` would not run the installed package
            env=os.environ | cache,
            stderr=subprocess.PIPE,
            text=True,
        )
        for i in range(2)
    ]
    assert any(["compiling" in process.communicate()[1] for process in started])  # noqa: C419 (wait for both)
    assert "compiling" not in cli(*command[3:], "2.bin", env=cache).stderr
    assert len({(tmp_path / f"{i}.bin").read_bytes() for i in range(3)}) == 1


def test_train_logs_the_resolved_defaults_and_the_dropped_keys(cli, corpus_file):
    with corpus_file.open("a") as text:
        text.write(" ".join(f"rare{i}" for i in range(120)))
    stderr = cli("train", corpus_file, "-o", "m.safetensors").stderr
    model = Word2Vec.load(corpus_file.with_name("m.safetensors"))
    assert f"epochs={model.epochs}" in stderr and f"sample={model.sample:g}" in stderr
    assert re.search(r"min_count=5.*75(\.0)?%", stderr)


def test_event_flags_reach_the_log(cli, tmp_path):
    pytest.importorskip("duckdb")
    rows = [",orphan,1/1/2010 8:26"]
    for user in range(9):
        rows += [
            f"{user},{item},{month}/1/2010 8:26" for item, month in [("c", 12), ("a", 2), ("b", 3)]
        ]
    (tmp_path / "log.csv").write_text("\n".join(rows))
    cli(
        "train", "log.csv", "--no-header", "--column", 2, "--group-by", 1, "--order-by", 3,
        "--time-format", "%m/%d/%Y %H:%M", "--skip-missing-group", "--max-group-events", 2,
        "--min-count", 1, "--sample", 0, "-o", "v.txt",
    )  # fmt: skip
    assert sorted(KeyedVectors.load(tmp_path / "v.txt").index_to_key) == ["b", "c"]


def test_the_advice_for_phrases_works_on_an_event_log(cli, event_flags, tmp_path):
    pd = pytest.importorskip("pandas")
    events = pd.read_parquet(path := tmp_path / "log.parquet")
    events.assign(item="item" + events.item.astype(str)).to_parquet(path)
    command = [
        "train",
        "log.parquet",
        *event_flags,
        "-o",
        "v.txt",
        "--phrases-from",
        "p.safetensors",
    ]
    assert "w2v-xp phrases CORPUS -o" in cli(*command, "--phrases", fails=True)
    cli("phrases", "log.parquet", *event_flags, "-o", "p.safetensors")
    cli(*command)
