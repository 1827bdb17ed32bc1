"""The inputs and settings that every suite gets."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measurement import EQUAL_SETTINGS
from quality import score_vectors

from w2v_xp import KeyedVectors


class ChartBar(NamedTuple):
    """One bar in each panel of the chart."""

    job: str
    library: str
    speed: float  # million tokens/s, end to end
    similarity: float
    analogy: float


@dataclass
class Context:
    corpus: Path
    directory: Path
    sets: Path | None
    threads: int
    epochs: int
    scale: float
    other_checkout: Path | None
    chart_bars: list[ChartBar] = field(default_factory=list)

    @property
    def options(self) -> dict[str, float]:
        """The training options that both libraries get."""
        return EQUAL_SETTINGS | {"workers": self.threads, "epochs": self.epochs}

    def scale_size(self, size: int) -> int:
        return max(1, round(size * self.scale))

    def score_vectors(self, wv: KeyedVectors) -> np.ndarray:
        return score_vectors(wv, self.sets) if self.sets else np.full(2, np.nan)

    def add_chart_bar(
        self, job: str, library: str, corpus: Path, seconds: float, scores: np.ndarray
    ) -> None:
        with corpus.open(encoding="utf-8") as text:
            token_count = self.epochs * sum(len(line.split()) for line in text)
        self.chart_bars.append(ChartBar(job, library, token_count / seconds / 1e6, *scores))

    def write_prefix(self, token_count: int) -> Path:
        """Write the corpus's first lines, until they have `token_count` tokens."""
        path = self.directory / f"prefix-{token_count}.txt"
        with self.corpus.open(encoding="utf-8") as text, path.open("w", encoding="utf-8") as prefix:
            while token_count > 0 and (line := text.readline()):
                prefix.write(line)
                token_count -= len(line.split())
        return path

    def read_sentences(self) -> list[list[str]]:
        with self.corpus.open(encoding="utf-8") as text:
            return [line.split() for line in text]
