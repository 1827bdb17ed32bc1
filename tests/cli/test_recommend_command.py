import json

import pyarrow.parquet as pq


def test_every_user_gets_a_list_from_their_cluster(cli, event_flags, tmp_path):
    rows = [f"{item},{item // 5}" for item in range(100)]
    (tmp_path / "items.csv").write_text("\n".join(["sku,category", *rows, "1000,3"]))
    (tmp_path / "new.txt").write_text("1000\n")
    cli("train", "log.parquet", *event_flags, "--item-features", "items.csv", "-o", "m.safetensors")
    arguments = "recommend", "m.safetensors", "later.csv", *event_flags
    result = cli(*arguments, "-n", 3, "--include-seen", "-o", "out.parquet")
    table = pq.read_table(tmp_path / "out.parquet").to_pandas()
    assert f"{table.user.nunique():,} users" in result.stderr
    assert len(table) == 3 * table.user.nunique() > 1000
    assert (table.item.replace(1000, 15) // 5 == table.user % 20).all()
    cli(*arguments, "--among", "new.txt", "-o", "out.csv")
    assert (tmp_path / "out.csv").read_text().count(",1,1000,") == table.user.nunique()
    assert "later.csv" in cli(*arguments, "-o", "later.csv", fails=True)


def test_a_file_of_vectors_is_rejected_with_the_remedy(cli, event_flags):
    cli("train", "log.parquet", *event_flags, "--epochs", 1, "-o", "m.bin")
    error = cli("recommend", "m.bin", "later.csv", *event_flags, "-o", "out.csv", fails=True)
    assert "train with -o model.safetensors" in error


def test_evaluate_log_prints_the_model_beside_baselines(cli, event_flags):
    arguments = "evaluate-log", "log.parquet", *event_flags, "-k", 5, "--split-at", 4000
    scores = {
        (s["method"], s["exclude_seen"]): s for s in json.loads(cli(*arguments, "--json").stdout)
    }
    assert scores["model", False]["hit_rate"] > 0.99 > 0.2 > scores["popularity", False]["hit_rate"]
    assert cli(*arguments).stdout.startswith(
        "method\texclude_seen\tusers\thit_rate\tndcg\tcoverage\n"
    )
