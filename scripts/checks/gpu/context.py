"""The paths and the device that every part of the GPU check receives."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
SKIPPED_STATUS = 77


@dataclass(frozen=True)
class Context:
    device: str
    data_directory: Path
    output_directory: Path
    work_directory: Path

    @property
    def corpus(self) -> Path:
        return self.work_directory / "corpus.txt"

    @property
    def tenfold_corpus(self) -> Path:
        return self.work_directory / "tenfold.txt"


type Part = Callable[[Context], bool]  # returns whether it passed


def require_program(name: str) -> str:
    """Return the path of a CUDA toolkit program, or skip the part if it is missing."""
    if not (path := shutil.which(name)):
        print(f"{name}, of the CUDA toolkit, is not on PATH")
        sys.exit(SKIPPED_STATUS)
    return path
