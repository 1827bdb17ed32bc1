import os
import signal
import subprocess
import sys
import warnings
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from w2v_xp import DeviceError, resolve_device
from w2v_xp.backend import find_device
from w2v_xp.cli.main import run_command_line
from w2v_xp.system.signals import TERMINATION_SIGNALS

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60,
    suppress_health_check=list(HealthCheck),
)  # fmt: skip
settings.load_profile("seeded")
os.environ.pop("W2V_XP_DEVICE", None)
# For xdist workers and subprocesses: idle OpenBLAS threads sleep after 2**4 cycles, instead of
# spinning on the cores that other workers need.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

# `pytest &` in a script starts with SIGINT ignored, and nohup with SIGHUP. Subprocesses would
# inherit that, but they do not inherit a handler.
signal.signal(signal.SIGINT, signal.default_int_handler)
for number in TERMINATION_SIGNALS:
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        choices=["numpy", "strict", "cupy", *(f"cupy:{number}" for number in range(16))],
        metavar="{numpy,strict,cupy,cupy:N}",
        default="numpy",
        help="where tests with the `device` fixture run; other tests run only with numpy",
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("--backend") != "numpy":
        config.hook.pytest_deselected(items=[i for i in items if "device" not in i.fixturenames])
        items[:] = [item for item in items if "device" in item.fixturenames]


@pytest.fixture(scope="session")
def device(request):
    backend = request.config.getoption("--backend")
    if backend == "strict":
        import array_api_strict as strict

        yield find_device(strict.zeros(1, device=strict.Device("device1")))
        return
    try:
        resolved = resolve_device(backend.replace("cupy", "gpu").replace("numpy", "cpu"))
    except DeviceError as error:
        pytest.skip(str(error))
    with resolved.activate():  # for the tests' own arithmetic; test_two_gpus.py works on another
        yield resolved


@pytest.fixture(scope="session")
def kernel_device(device):
    if device.name != "cpu" and not device.is_gpu:
        pytest.skip("the fused kernel runs on NumPy and CuPy arrays only")
    return device


@pytest.fixture(scope="session")
def shared_data():
    if not (directory := os.environ.get("W2V_XP_DATA")):
        pytest.skip(
            "set W2V_XP_DATA to a directory with eval/ and formats/; see docs/development.md"
        )
    return Path(directory)


@pytest.fixture(scope="session")
def sentences():
    """Words `a0`..`e7`; the words of a sentence start with the same letter."""
    random = np.random.default_rng(0)
    return [
        [f"{letter}{i}" for i in random.integers(8, size=8)]
        for letter in random.choice(list("abcde"), 1500)
    ]


@pytest.fixture
def corpus_file(sentences, tmp_path):
    path = tmp_path / "corpus.txt"
    path.write_text("".join(" ".join(sentence) + "\n" for sentence in sentences))
    return path


@pytest.fixture
def run_cli(tmp_path):
    """Run `w2v-xp` in this process, in `tmp_path`. Return a `CompletedProcess`."""

    def run_command(*args, input=""):
        args = list(map(str, args))
        with (
            chdir(tmp_path),
            CliRunner().isolation(input) as (stdout, stderr, _),
            warnings.catch_warnings(action="default"),
        ):
            status = run_command_line(args)
            sys.stdout.flush()
            sys.stderr.flush()
            outputs = [stream.getvalue().decode() for stream in (stdout, stderr)]
        return subprocess.CompletedProcess(args, status, *outputs)

    return run_command


@pytest.fixture
def cli(run_cli, tmp_path):
    """Run `w2v-xp` in `tmp_path` and check its status. With `fails`, return its error line.

    It runs in this process, unless there is a launcher (`before`) or a keyword for
    `subprocess.run`, such as `env={}`.
    """

    def run_command(*args, fails=False, before=(), input=None, **keywords):
        if before or keywords:
            keywords["env"] = os.environ | {"PYTHONUTF8": "1"} | keywords.get("env", {})
            process = subprocess.run(
                [*before, sys.executable, "-m", "w2v_xp", *map(str, args)],
                input=input,
                cwd=tmp_path,
                capture_output=True,
                encoding="utf-8",
                timeout=200,
                check=False,
                **keywords,
            )
        else:
            process = run_cli(*args, input=input or "")
        assert "Traceback" not in process.stderr, process.stderr
        assert bool(process.returncode) == fails, process.stderr
        if not fails:
            return process
        (error,) = [line for line in process.stderr.splitlines() if line.startswith("error: ")]
        return error

    return run_command
