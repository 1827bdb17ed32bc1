import shlex
import signal
import subprocess
import sys

import pytest

from w2v_xp import KeyedVectors


def test_the_printed_command_reproduces_the_best_trial(cli, event_flags, tmp_path):
    pytest.importorskip("optuna")
    fixed = ["--negative", 5, "--workers", 1, "--shrink-windows", 0, "-o", "best model.bin"]
    *rows, _, gain, command = cli(
        "tune", "log.parquet", *event_flags, *fixed, "--trials", 4, "--time", 10**6
    ).stdout.splitlines()
    assert [row.split("\t")[0] for row in rows] == ["trial", "1", "2", "3", "4"]
    assert "negative" not in rows[0] and "on the test split" in gain
    written = (tmp_path / "best model.bin").read_bytes()
    (tmp_path / "best model.bin").unlink()
    cli(*shlex.split(command)[1:])
    assert (tmp_path / "best model.bin").read_bytes() == written


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_writes_the_best_so_far(corpus_file, tmp_path):
    pytest.importorskip("optuna")
    command = [sys.executable, "-m", "w2v_xp", "tune", corpus_file, "--negative=5", "-o", "v.bin"]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    ) as process:
        assert process.stdout.readline().startswith("trial")
        process.send_signal(signal.SIGINT)
        assert "stopped early" in process.stdout.read()
    assert process.returncode == 130 and len(KeyedVectors.load(tmp_path / "v.bin")) == 40


def test_independent_slurm_tasks_may_tune(cli, corpus_file, monkeypatch):
    pytest.importorskip("optuna")
    command = ["tune", corpus_file, "--trials", 1, "-o", "v.bin"]
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    assert "W2V_XP_ALONE=1" in cli(*command, fails=True)
    monkeypatch.setenv("W2V_XP_ALONE", "1")
    cli(*command)
