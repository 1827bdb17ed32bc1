import numpy as np
import pytest

from w2v_xp.cli.main import run_command_line


@pytest.fixture
def run_line(tmp_path, monkeypatch, capsys):
    """Run a command line in this process. Return its exit status and its stderr."""
    monkeypatch.chdir(tmp_path)
    return lambda line: (run_command_line(line.split()), capsys.readouterr().err)


@pytest.fixture
def event_flags(tmp_path):
    """Write a log in which each user has one of 20 clusters of 5 items. Return its flags."""
    pytest.importorskip("duckdb")
    pd = pytest.importorskip("pandas")
    random = np.random.default_rng(0)
    users = random.integers(600, size=6000)
    items = users % 20 * 5 + random.integers(5, size=len(users))
    frame = pd.DataFrame({"user": users, "item": items, "time": range(len(users))})
    frame[:5000].to_parquet(tmp_path / "log.parquet")
    frame[5000:].to_csv(tmp_path / "later.csv")
    return ["--column", "item", "--group-by", "user", "--order-by", "time"]
