"""Kill a run at random times, resume it each time, and compare it with an uninterrupted run.

python scripts/checks/kill_and_resume.py CORPUS [--kills 50] [options of w2v-xp train]
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from w2v_xp import Word2Vec


def check_resumed_output(corpus: Path, directory: Path, kills: int, options: list[str]) -> bool:
    """Checkpoints are written continuously, so that many kills happen during a write."""
    train = [sys.executable, "-m", "w2v_xp", "train", str(corpus), "--workers", "1", *options]
    uninterrupted, resumed, checkpoint = (
        directory / f"{name}.safetensors" for name in ("a", "b", "run")
    )
    resume = [*train, "-o", str(resumed), "--checkpoint", str(checkpoint), "--resume"]
    subprocess.run([*train, "-q", "-o", str(uninterrupted)], check=True)
    delays, kill_count = random.Random(0), 0
    while kill_count < kills:
        with subprocess.Popen(
            [*resume, "--checkpoint-interval", "0"], stderr=subprocess.PIPE
        ) as run:
            next(line for line in run.stderr if line.startswith(b"training with"))
            time.sleep(delays.uniform(0, 0.6))
            run.kill()
        if run.returncode == 0:  # it finished first: check it, and start another
            if resumed.read_bytes() != uninterrupted.read_bytes():
                return False
            checkpoint.unlink()
            continue
        kill_count += 1
        epochs = Word2Vec.load(checkpoint).schedule.done if checkpoint.exists() else 0
        print(f"kill {kill_count}: the checkpoint opens, after {epochs:.3f} epochs", flush=True)
    subprocess.run([*resume, "-q"], check=True)
    return resumed.read_bytes() == uninterrupted.read_bytes()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--kills", type=int, default=50)
    args, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as directory:
        is_identical = check_resumed_output(args.corpus, Path(directory), args.kills, options)
    print(
        "the same bytes as an uninterrupted run"
        if is_identical
        else "DIFFERENT bytes from an uninterrupted run"
    )
    sys.exit(not is_identical)
