"""Plots: a loss curve, and a map of words. Needs the `plot` extra."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from w2v_xp.backend import to_cpu
from w2v_xp.errors import FormatError, OptionError, import_extra
from w2v_xp.system.files import PathLike, check_writable, stage_output
from w2v_xp.system.terminal import escape_unprintable
from w2v_xp.vectors.cosines import normalize_rows
from w2v_xp.vocabulary.keys import Key

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from w2v_xp.vectors.keyed_vectors import KeyedVectors

MAX_LABELS = 2_000
LABEL_OFFSETS = np.array(sorted(range(-48, 49, 4), key=abs))  # in points, smallest first
LEADER_LINE = {"arrowstyle": "-", "color": "0.8", "relpos": (0, 0.5)}


def check_image_path(path: PathLike) -> None:
    """Raise now any error that saving a plot to `path` would raise later."""
    import_extra("matplotlib", "plot")
    if Path(path).suffix.lower() not in {".png", ".svg", ".pdf", ".jpg", ".jpeg"}:
        raise FormatError(
            f"cannot infer the image format of {path}: end it with .png, .svg or .pdf"
        )
    check_writable(path)


@contextmanager
def _open_axes(path: PathLike | None, size: tuple[float, float]) -> Iterator[Axes]:
    """Yield axes. On exit they are shown, or saved to `path` without needing a display."""
    if path is None:
        pyplot = import_extra("matplotlib.pyplot", "plot")
        yield pyplot.figure(figsize=size, layout="constrained").subplots()
        pyplot.show()
        return
    check_image_path(path)
    figure = import_extra("matplotlib.figure", "plot").Figure(size, dpi=120, layout="constrained")
    yield figure.subplots()
    with stage_output(path) as temporary, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # `_select_fonts` warns once
        figure.savefig(temporary)


def plot_loss(
    epochs: Sequence[float],
    losses: Sequence[float],
    path: PathLike | None = None,
    ylim: tuple[float, float] | None = None,
) -> None:
    with _open_axes(path, (6, 3.6)) as axes:
        axes.plot(epochs, losses, marker="o" if len(losses) < 30 else None)
        axes.set(xlabel="epoch", ylabel="mean loss", ylim=ylim)
        axes.spines[["top", "right"]].set_visible(False)


def plot_words(wv: KeyedVectors, words: list[Key], path: PathLike | None, topn: int) -> None:
    """Draw each of `words` with its `topn` neighbours in one colour."""
    if not 0 < len(words) * (1 + topn) <= MAX_LABELS:
        raise OptionError(f"a map supports 1 to {MAX_LABELS:,} words, neighbours included")
    colours = {word: i for i, word in enumerate(words)}
    for i, neighbours in enumerate(wv.most_similar_batch(words, topn=topn)):
        for word, _ in neighbours:
            colours.setdefault(word, i)
    points = _project_to_plane(to_cpu(wv[list(colours)]))
    labels = [escape_unprintable(word) for word in colours]
    fonts = _select_fonts("".join(labels))
    with _open_axes(path, (8, 6)) as axes:
        axes.scatter(
            points[:, 0],
            points[:, 1],
            c=[f"C{i % 10}" if topn else "C0" for i in colours.values()],
            s=18,
        )
        axes.margins(0.12)
        axes.spines[["top", "right"]].set_visible(False)
        for word, label, point, offset in zip(
            colours, labels, points, _compute_label_offsets(points, labels), strict=True
        ):
            axes.annotate(
                label, point, (4, offset), textcoords="offset points", va="center", family=fonts,
                size=12 if topn and word in words else 9, parse_math=False, usetex=False,
                arrowprops=LEADER_LINE if offset else None,
            )  # fmt: skip


def _project_to_plane(vectors: np.ndarray) -> np.ndarray:
    """Keep 2-D vectors; project others onto the two principal axes of their directions."""
    if vectors.shape[1] > 2:
        centred = normalize_rows(vectors) - normalize_rows(vectors).mean(axis=0)
        vectors = centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T
    return np.pad(vectors, ((0, 0), (0, 2 - vectors.shape[1])))


def _compute_label_offsets(points: np.ndarray, labels: list[str]) -> Iterator[float]:
    """Yield each label's vertical offset, in points, that overlaps the fewest earlier labels."""
    positions = (
        (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-9) * (430, 320)
    )
    widths = np.array([(6 if label.isascii() else 11) * len(label) + 4 for label in labels])
    for i, (x, y) in enumerate(positions):
        neighbour_ys = positions[:i][
            (positions[:i, 0] < x + widths[i]) & (x < positions[:i, 0] + widths[:i]), 1
        ]
        covered = np.count_nonzero(abs(neighbour_ys - y - LABEL_OFFSETS[:, None]) < 10, axis=1)
        positions[i, 1] += (offset := LABEL_OFFSETS[covered.argmin()])
        yield offset


def _select_fonts(text: str) -> list[str]:
    """Return Matplotlib's default font, then installed ones for the characters that it lacks."""
    fonts = import_extra("matplotlib.font_manager", "plot")
    families, missing = [], set(map(ord, text))
    for file in [
        fonts.findfont("DejaVu Sans"),
        *sorted(fonts.findSystemFonts(), key=_rank_font_file),
    ]:
        with suppress(OSError, RuntimeError):  # a font that FreeType cannot draw
            font = fonts.get_font(file)
            if covered := missing & font.get_charmap().keys():
                fonts.fontManager.addfont(file)  # it may be newer than Matplotlib's list
                families.append(font.family_name)
                missing -= covered
        if not missing:
            return families
    warnings.warn(
        f"no installed font has {''.join(map(chr, sorted(missing)[:5]))!r}: install one, such as "
        "Noto Sans CJK",
        stacklevel=4,
    )
    return families or ["DejaVu Sans"]


def _rank_font_file(file: str) -> tuple[bool, bool, str]:
    return "Regular" not in file, "Sans" not in file, file
