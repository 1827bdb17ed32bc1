"""Check correctness, quality and speed on a GPU, with no peer library and no network.

    python scripts/checks/gpu_check.py DATA_DIRECTORY [--parts ...] [--output-directory DIRECTORY]

DATA_DIRECTORY is laid out as in docs/development.md. Each part runs in its own process with a
timeout, so a crash or a hang loses only that part. The untimed parts run concurrently, and then
the timed parts one at a time. Exits with status 1 if any part fails.
"""

import argparse
import contextlib
import lzma
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

import w2v_xp

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))

from gpu import correctness, features, speed
from gpu.context import SKIPPED_STATUS, Context

TIMED_PARTS = speed.PARTS | features.PARTS
PARTS = correctness.PARTS | TIMED_PARTS


def run_part(name: str, work_directory: Path, timeout: float) -> str:
    """Run one part in a subprocess, print its output, and return its outcome."""
    command = [sys.executable, "-u", __file__, *sys.argv[1:], "--worker", name, work_directory]
    start_time = time.monotonic()
    with tempfile.TemporaryFile("w+") as log:
        with psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT) as process:
            try:
                status = process.wait(max(timeout, 0))
                outcome = {0: "passed", SKIPPED_STATUS: "skipped"}.get(status, "FAILED")
            except psutil.TimeoutExpired:
                outcome = "TIMED OUT"
                for member in *process.children(recursive=True), process:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        member.kill()
        log.seek(0)
        print(f"\n## {name}: {outcome} in {time.monotonic() - start_time:.0f} s\n{log.read()}")
    return outcome


def write_corpora(context: Context) -> None:
    """Decompress the corpus, so that decompression is not timed, and write it ten times over."""
    with lzma.open(context.data_directory / "mix.txt.xz") as source:
        text = source.read()
    context.corpus.write_bytes(text)
    with context.tenfold_corpus.open("wb") as target:
        target.writelines([text] * 10)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("data_directory", type=Path)
    add("--device", default="gpu", help="gpu or gpu:N; cpu rehearses the check without a GPU")
    add("--minutes", type=float, default=9, help="timeout of the whole check")
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    add("--output-directory", type=Path, default=Path(), help="for the kernel's profile")
    add("--worker", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not (args.data_directory / "mix.txt.xz").exists():
        parser.error(f"{args.data_directory} has no mix.txt.xz: see docs/development.md")
    return args


def main() -> None:
    args = parse_arguments()
    paths = args.data_directory.resolve(), args.output_directory.resolve()
    if args.worker:
        name, work_directory = args.worker
        sys.exit(not PARTS[name](Context(args.device, *paths, Path(work_directory))))
    deadline = time.monotonic() + 60 * args.minutes
    try:
        w2v_xp.resolve_device(args.device)
    except w2v_xp.DeviceError as error:
        sys.exit(str(error))
    subprocess.run([sys.executable, "-m", "w2v_xp", "info"], check=False)
    untimed = [name for name in args.parts if name in correctness.PARTS]
    timed = [name for name in args.parts if name in TIMED_PARTS]
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(len(PARTS)) as pool:
        work_directory = Path(directory)
        write_corpora(Context(args.device, *paths, work_directory))

        def run_within(name: str, fraction: float) -> str:
            return run_part(name, work_directory, fraction * (deadline - time.monotonic()))

        results = pool.map(run_within, untimed, [0.5 if timed else 1] * len(untimed))
        outcomes = dict(zip(untimed, results, strict=True))
        outcomes |= {name: run_within(name, 1 if name == timed[-1] else 0.5) for name in timed}
    print(*(f"{name}: {outcome}" for name, outcome in outcomes.items()), sep="\n")
    sys.exit(not set(outcomes.values()) <= {"passed", "skipped"})


if __name__ == "__main__":
    main()
