"""Build a directory that runs the GPU check on an offline machine with a CUDA image.

    python scripts/checks/gpu_bundle.py DATA_DIRECTORY OUTPUT_DIRECTORY
    sh OUTPUT_DIRECTORY/run.sh [arguments of gpu_check.py]      # on the GPU machine

DATA_DIRECTORY is laid out as in docs/development.md. The GPU machine needs Python 3.12 with CuPy,
Numba, SciPy, PyArrow, pandas, scikit-learn and pytest, as CUDA images for machine learning have.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SOURCE_PATHS = ("w2v_xp", "scripts", "tests", "docs", "README.md", "pyproject.toml")
DATA_PATHS = ("mix.txt.xz", "eval", "graphs", "reuters.tsv.xz")
MISSING_PACKAGES = ("array-api-compat", "array-api-strict", "loky", "rapidfuzz", "smart-open")
PLATFORMS = ("manylinux_2_28_x86_64", "manylinux2014_x86_64")
MAX_BUNDLE_BYTES = 60 * 10**6

RUN_SCRIPT = """#!/bin/sh
# Runs scripts/checks/gpu_check.py with the given arguments. Needs no network.
set -e
cd "$(dirname "$0")"
[ -d site ] || python3 -m pip install --quiet --no-index --no-deps --target site wheels/*.whl
export PYTHONPATH="$PWD:$PWD/site${PYTHONPATH:+:$PYTHONPATH}" PYTHONUNBUFFERED=1
exec python3 scripts/checks/gpu_check.py data "$@"
"""


def copy_paths(source_directory: Path, names: tuple[str, ...], output_directory: Path) -> None:
    """Copy the files and directories `names`, without bytecode or compiled kernels."""
    output_directory.mkdir(parents=True, exist_ok=True)
    for name in names:
        source, target = source_directory / name, output_directory / name
        if source.is_dir():
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(source, target, ignore=ignore, copy_function=shutil.copyfile)
        else:
            shutil.copyfile(source, target)


def download_wheels(python_version: str, output_directory: Path) -> None:
    """Download the packages that a CUDA image lacks, for Linux on x86-64."""
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
    command += ["--only-binary=:all:", f"--python-version={python_version}"]
    command += [f"--platform={platform}" for platform in PLATFORMS]
    subprocess.run([*command, f"--dest={output_directory}", *MISSING_PACKAGES], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("output_directory", type=Path, help="must not exist")
    parser.add_argument("--python-version", default="3.12", help="of the GPU machine")
    args = parser.parse_args()
    bundle = args.output_directory
    if bundle.exists():
        parser.error(f"{bundle} exists: remove it, or choose another output_directory")
    if missing := [name for name in DATA_PATHS if not (args.data_directory / name).exists()]:
        parser.error(f"{args.data_directory} lacks {', '.join(missing)}: see docs/development.md")

    copy_paths(ROOT, SOURCE_PATHS, bundle)
    copy_paths(args.data_directory, DATA_PATHS, bundle / "data")
    download_wheels(args.python_version, bundle / "wheels")
    (bundle / "run.sh").write_text(RUN_SCRIPT)
    byte_count = sum(path.stat().st_size for path in bundle.rglob("*") if path.is_file())
    if byte_count > MAX_BUNDLE_BYTES:
        sys.exit(f"{bundle} has {byte_count:,} bytes, over the limit of {MAX_BUNDLE_BYTES:,}")
    print(f"{bundle}: {byte_count / 1e6:.0f} MB. On the GPU machine, run: sh {bundle.name}/run.sh")


if __name__ == "__main__":
    main()
