"""`nox` runs the default sessions; `nox --list` shows them all.

Most sessions use the one environment that `environment` builds. The package is installed once,
so they also share the kernels that Numba keeps beside it.
"""

import os
import platform
import runpy
import shutil
from pathlib import Path

import nox

nox.needs_version = ">=2026.12.24"
nox.options.sessions = ["lint", "tests", "tests(cupy)"]
nox.options.default_venv_backend = "venv"
# uv installs no bytecode. If Python cannot cache it either, as in many container images, every
# subprocess of the tests spends seconds compiling the sources of NumPy, Numba and Arrow.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

LATEST_PYTHON = "3.15"
OLDER_PYTHON = "3.12"  # gensim has wheels for it, and GPU images ship it
# Slow tests are adjacent, so without work stealing one worker would finish long after the others.
PYTEST = ["pytest", "--numprocesses", "auto", "--maxprocesses", "4", "--dist", "worksteal"]
GPU_OFFLINE_TESTS = "tests/gpu_offline"
CUPY_WITHOUT_A_GPU = ["cupy-cuda13x>=14.3,<15", "cuda-toolkit[nvrtc,cudart]==13.5.*"]
LINTERS = ["ruff>=0.17", "mypy>=2.5", "import-linter>=2.18", "types-regex", "types-tqdm"]
# Together these use every core dependency, and no extra.
QUICK_TESTS = [
    "tests/system",
    "tests/corpus/test_columns.py",
    "tests/corpus/test_file_discovery.py",
    "tests/phrases",
    "tests/cli/test_train_command.py::test_a_boolean_flag_consumes_only_a_boolean",
    "tests/cli/test_train_command.py::test_train_matches_the_library[v.vec.gz]",
    "tests/cli/test_vector_commands.py::test_similar_and_analogy",
    "tests/cli/test_vector_commands.py::test_evaluate_reports_coverage",
]
# The tests that train a fused kernel to convergence are omitted: the emulator is too slow.
MOCK_GPU_TESTS = [
    "tests/gpu_offline/test_mock_cuda.py",
    "tests/backend",
    "tests/nn",
    "tests/vectors",
    "tests/io",
    "tests/textbook",
    "tests/classification",
    "tests/graphs/test_random_walks.py",
    "tests/training/test_gensim_model.py",
    "tests/training/test_layer_backends.py",
    "tests/training/test_layers_on_gpu.py",
    "tests/kernels/test_kernel.py::test_the_kernel_matches_the_layers",
    "tests/test_fasttext.py::test_a_bag_passes_its_gradient_to_each_row",
    "tests/test_fasttext.py::test_array_and_compiled_subword_sync_agree",
    "tests/test_fasttext.py::test_an_ngram_starts_as_the_mean_of_its_pretrained_words",
]


class SharedEnvironment:
    """Runs programs from the `environment` session in the sessions that require it."""

    bin_directory: str
    install_command: list[str]

    def run_program(self, session: nox.Session, program: str, *arguments: str) -> None:
        path = os.pathsep.join([self.bin_directory, os.environ["PATH"]])
        if not (executable := shutil.which(program, path=self.bin_directory)):
            session.error(f"{program} is not in {self.bin_directory}")
        session.run(executable, *arguments, env={"PATH": path}, external=True)


shared = SharedEnvironment()
USES_SHARED_ENVIRONMENT = {"python": False, "requires": ["environment"]}


def get_install_command(session: nox.Session) -> list[str]:
    """Return uv's command, which is faster, unless pip has an index-url, which uv would ignore."""
    if ".index-url=" in str(session.run("pip", "config", "list", silent=True)):
        return ["python", "-m", "pip", "install", "--quiet"]
    session.install("uv")
    location = os.path.dirname(os.path.abspath(session.bin))
    return ["uv", "pip", "install", "--quiet", "--python", location]


def install_with_gensim(session: nox.Session) -> None:
    """Install the package, its CPU extras and gensim, ignoring `requires-python`."""
    project = nox.project.load_toml()["project"]
    extras = project["optional-dependencies"]
    requirements = [*project["dependencies"], "gensim>=4.4"]
    requirements += [
        name for extra, names in extras.items() if "cuda" not in extra for name in names
    ]
    session.run_install(
        *get_install_command(session), *(name for name in requirements if "w2v_xp" not in name)
    )
    session.install("--no-deps", "--ignore-requires-python", ".")


def install_cupy(session: nox.Session) -> None:
    """Add CuPy and NVRTC, which need no driver, to the shared environment."""
    if platform.system() != "Linux":
        session.skip("the kernel emulator needs Linux")
    shared.run_program(session, *shared.install_command, *CUPY_WITHOUT_A_GPU)


@nox.session(name="environment")
def build_environment(session: nox.Session) -> None:
    """Build the package, and install it with the tools that the other sessions share."""
    shared.bin_directory = os.path.abspath(session.bin)
    shared.install_command = get_install_command(session)
    session.run_install(*shared.install_command, ".[test]", *LINTERS)


@nox.session(name="lint", **USES_SHARED_ENVIRONMENT)
def run_linters(session: nox.Session) -> None:
    """Ruff on all code; mypy and the order of imports on the source."""
    shared.run_program(session, "ruff", "check")
    shared.run_program(
        session, "ruff", "format", "--check", "w2v_xp", "tests", "scripts", "noxfile.py"
    )
    shared.run_program(session, "mypy")
    shared.run_program(session, "lint-imports", "--no-cache")


@nox.session(name="tests", **USES_SHARED_ENVIRONMENT)
@nox.parametrize("backend", [nox.param(name, id=name) for name in ("numpy", "strict")])
def run_tests(session: nox.Session, backend: str) -> None:
    """The test suite against the built package, with arrays of one backend."""
    shared.run_program(
        session, *PYTEST, "--backend", backend, "--ignore", GPU_OFFLINE_TESTS, *session.posargs
    )


@nox.session(name="tests(cupy)")
def run_gpu_tests(session: nox.Session) -> None:
    """The test suite on a GPU. Its CuPy must match the driver, so it has its own environment."""
    if not (extra := runpy.run_path("w2v_xp/system/nvidia.py")["detect_cuda_extra"]()):
        session.skip("no NVIDIA GPU: nvidia-smi is missing, or shows no driver")
    session.install(f".[test,{extra}]")
    session.run(*PYTEST, "--backend", "cupy", "--ignore", GPU_OFFLINE_TESTS, *session.posargs)


@nox.session(name="gpu-offline", **USES_SHARED_ENVIRONMENT)
def run_offline_gpu_checks(session: nox.Session) -> None:
    """The GPU kernel with no GPU: compiled by NVRTC, emulated, and simulated in lock step."""
    install_cupy(session)
    shared.run_program(session, *PYTEST, GPU_OFFLINE_TESTS, *session.posargs)
    shared.run_program(session, "python", "scripts/checks/lockstep.py")


@nox.session(name="mock-gpus", **USES_SHARED_ENVIRONMENT)
def run_mock_gpu_tests(session: nox.Session) -> None:
    """The array tests on real CuPy, over two mock GPUs in host memory."""
    install_cupy(session)
    options = ["-p", "gpu_offline.mock_cuda", "--backend", "cupy:1"]
    shared.run_program(session, *PYTEST, *options, *(session.posargs or MOCK_GPU_TESTS))


@nox.session(name="gensim", python=OLDER_PYTHON)
def run_gensim_tests(session: nox.Session) -> None:
    """The test files that compare with gensim."""
    install_with_gensim(session)
    tests = sorted(Path("tests").rglob("test_*.py"))
    files = [path for path in tests if 'importorskip("gensim' in path.read_text("utf-8")]
    page = "tests/test_docs.py::test_examples_run[gensim]"
    session.run(*PYTEST, *(session.posargs or [*files, page]))


@nox.session(name="interop", python=OLDER_PYTHON)
def run_interop_tests(session: nox.Session) -> None:
    """Tests that need PyTorch, Faiss or a graph library. Arguments go to pip, to pin torch."""
    install_with_gensim(session)
    tools = ["faiss-cpu", "joblib", "numba-progress", "six", "torch"]
    session.install("--no-compile", *tools, *session.posargs)
    graphs = ["node2vec", "pecanpy", "karateclub", "python-louvain", "pygsp"]
    session.install("--no-compile", "--no-deps", *graphs)  # their metadata requires NumPy 1
    session.run(*PYTEST, "tests/interop", "tests/test_docs.py::test_examples_run[other-tools]")


@nox.session(name="core", python=LATEST_PYTHON)
def run_core_tests(session: nox.Session) -> None:
    """Quick tests on the latest Python, with no extra."""
    session.run_install(*get_install_command(session), ".", "pytest", "hypothesis")
    session.run("pytest", *(session.posargs or QUICK_TESTS))


@nox.session(name="workflows", python=False)
def check_workflows(session: nox.Session) -> None:
    """Check the GitHub Actions workflows. Needs actionlint on PATH."""
    session.run("actionlint", external=True)
