"""Merging updates, and training on real MPI ranks of this machine."""

import os
import shutil
import subprocess
import sys
import sysconfig
import time

import numpy as np
import psutil
import pytest
from quality import compute_cluster_purity, generate_baskets

from w2v_xp import KeyedVectors, OptionError, Word2Vec, read_corpus
from w2v_xp.cli.mpi import get_communicator
from w2v_xp.training.distributed.cluster import compute_thread_count
from w2v_xp.training.distributed.merging import (
    combine_updates,
    compute_rounds_per_cycle,
    count_rows_to_merge,
)

MPIEXEC = shutil.which("mpiexec", path=sysconfig.get_path("scripts"))
needs_mpi = pytest.mark.skipif(not MPIEXEC, reason="needs the mpiexec of PyPI's mpich")
TRAIN = ["train", "baskets.txt", "--distributed", "--workers", "1", "--model", "skipgram"]
TRAIN += ["--epochs", "5", "--sample", "1e-3"]


def build_launcher(count):
    return [MPIEXEC, "-n", str(count)]


@pytest.fixture
def baskets(tmp_path):
    np.savetxt(tmp_path / "baskets.txt", generate_baskets(baskets=8000), "%d")
    return tmp_path / "baskets.txt"


def test_parallel_updates_are_damped_and_orthogonal_ones_added():
    updates = np.array(
        [[[2, 0], [2, 0], [2, 0]], [[2, 0], [0, 3], [0, 0]]], "f"
    )  # rank, row, column
    merged = combine_updates(updates.sum(axis=0), (updates**2).sum(axis=(0, 2)))
    assert merged.tolist() == [[3, 0], [2, 3], [2, 0]]


@pytest.mark.parametrize(("each", "expected"), [(0.1, 0.8), (0.5, 1), (1, 1.5)])
def test_small_updates_are_added_even_if_parallel(each, expected):
    merged = combine_updates(np.array([[8 * each]], "f"), np.array([8 * each**2], "f"))
    assert merged.item() == pytest.approx(expected)


@pytest.mark.parametrize("count", [2, 3, 8, 100])
def test_rare_rows_merge_less_often_but_all_in_the_end(count):
    cycle = compute_rounds_per_cycle(count)
    rows = [count_rows_to_merge(number, cycle, 90_001) for number in range(1, cycle + 1)]
    assert rows[-1] == 90_001
    assert sum(rows) < 5 * 90_001


@pytest.mark.parametrize(
    ("ranks_per_core", "core_quota", "count", "threads"),
    [
        ([3] * 63, 63, 3, 21),
        ([4] * 64, 8, 4, 2),
        ([1] * 16, 16, 4, 16),
        ([1], 1, 4, 1),
        ([2] * 32, 32, 4, 16),
        ([8] * 2, 2, 8, 1),
    ],
    ids=["unbound", "quota", "own cores", "one core", "bound to sockets", "too few"],
)
def test_ranks_share_the_cores_that_they_may_use(ranks_per_core, core_quota, count, threads):
    assert compute_thread_count(np.array(ranks_per_core), core_quota, count) == threads


def test_a_task_of_a_slurm_step_may_run_independently(monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    with pytest.raises(OptionError, match="W2V_XP_ALONE=1"):
        get_communicator(False)
    monkeypatch.setenv("W2V_XP_ALONE", "1")
    assert get_communicator(False) is None


@needs_mpi
def test_ranks_train_one_repeatable_model(cli, baskets, tmp_path):
    logs = [
        cli(*TRAIN, "-o", f"{i}.safetensors", before=build_launcher(3)).stderr for i in range(2)
    ]
    assert logs[0].count("epoch 5/5") == logs[0].count("wrote") == 1
    assert (tmp_path / "0.safetensors").read_bytes() == (tmp_path / "1.safetensors").read_bytes()
    model, single = Word2Vec.load(tmp_path / "0.safetensors"), read_corpus(baskets)
    assert model.wv.index_to_key == single.vocabulary.keys
    assert (model.wv.counts == single.vocabulary.counts).all()
    assert (model.corpus_count, model.corpus_total_words) == (single.sentences, single.tokens)
    assert compute_cluster_purity(model.wv) > 0.99


@needs_mpi
@pytest.mark.parametrize("options", [{"hs": 1}, {"optimizer": "adam", "alpha": 0.05}], ids=str)
def test_the_library_with_uneven_and_empty_shards(sentences, tmp_path, options):
    Word2Vec(sentences[:50], epochs=1, **options)  # compiles once, instead of on each rank
    program = f"""
from mpi4py import MPI
from w2v_xp import Word2Vec
text = [["a", 1, "b"] * 400, ["c", "d"] * 9]
model = Word2Vec(text, comm=MPI.COMM_WORLD, sample=0, epochs=2, **{options})
model.wv.save(f"{{MPI.COMM_WORLD.rank}}.safetensors")
"""
    subprocess.run(
        [*build_launcher(3), sys.executable, "-c", program], cwd=tmp_path, check=True, timeout=200
    )
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1
    wv = KeyedVectors.load(tmp_path / "2.safetensors")
    assert wv.index_to_key == ["a", 1, "b", "c", "d"]
    assert (abs(wv.vectors).max(axis=1) > 0.0101).all()  # every word has moved from its start


@needs_mpi
def test_ranks_without_the_flag_are_rejected(baskets, tmp_path):
    command = [
        *build_launcher(2),
        sys.executable,
        "-m",
        "w2v_xp",
        "train",
        baskets,
        "-o",
        tmp_path / "v.bin",
    ]
    process = subprocess.run(command, capture_output=True, text=True, check=False, timeout=60)
    assert process.returncode and "add --distributed" in process.stderr
    assert not (tmp_path / "v.bin").exists()


@needs_mpi
def test_an_error_on_one_rank_ends_the_job(cli, baskets, tmp_path):
    assert "no word reaches" in cli(
        *TRAIN, "-o", "v.bin", "--min-count", 10**6, before=build_launcher(2), fails=True
    )
    baskets.write_bytes(baskets.read_bytes() + b"caf\xe9 au lait\n")
    assert "--encoding" in cli(*TRAIN, "-o", "v.bin", before=build_launcher(2), fails=True)
    program = "from mpi4py import MPI; import w2v_xp;"
    program += "w2v_xp.Word2Vec(corpus_file='baskets.txt', comm=MPI.COMM_WORLD)"
    process = subprocess.run(
        [*build_launcher(2), sys.executable, "-c", program],
        cwd=tmp_path,
        capture_output=True,
        timeout=60,
        check=False,
    )
    assert process.returncode and b"CorpusError" in process.stderr


@needs_mpi
def test_a_killed_job_resumes_on_another_number_of_ranks(cli, baskets, tmp_path):
    args = [*TRAIN, "-o", "m.safetensors", "--epochs", "200", "--checkpoint", "run"]
    with subprocess.Popen(
        [*build_launcher(2), sys.executable, "-m", "w2v_xp", *args, "--checkpoint-interval", "0"],
        cwd=tmp_path,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as job:
        while job.poll() is None and not (tmp_path / "run").exists():
            time.sleep(0.01)
        children = psutil.Process(job.pid).children(recursive=True)
        [child for child in children if "w2v_xp" in child.cmdline()][-1].kill()
        job.wait(timeout=60)
    assert job.returncode and not os.path.exists(tmp_path / "m.safetensors")
    assert 0 < Word2Vec.load(tmp_path / "run").schedule.done < 200
    assert "resuming after" in cli(*args, "--resume").stderr
    model = Word2Vec.load(tmp_path / "m.safetensors")
    assert len(model.loss_history) == 200
    assert compute_cluster_purity(model.wv) > 0.99


def test_a_missing_mpi_library_is_one_line(cli, corpus_file, tmp_path):
    pytest.importorskip("mpi4py")
    env = {"MPI4PY_LIBMPI": str(tmp_path / "missing.so")}
    error = cli("train", corpus_file, "--distributed", "-o", "v.bin", env=env, fails=True)
    assert "no usable MPI library" in error and "pip install mpich" in error
