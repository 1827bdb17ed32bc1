import numpy as np
import pytest


@pytest.fixture(scope="session")
def examples():
    """Pairs of a label and a text. A third of a text's words show its label."""
    random = np.random.default_rng(0)
    labels = ["food", "sport", "art", "наука", "law", "sea", "東京", "car"]
    frequencies = np.array([4, 2, 2, 2, 2, 2, 1, 1])  # ties, for the tree

    def make_text(label):
        prefixes = random.choice([label, "the", "é"], random.integers(8, 20))
        return " ".join(f"{prefix}{random.integers(12)}" for prefix in prefixes)

    order = random.permutation(np.repeat(labels, 160 * frequencies)).tolist()
    return [(label, make_text(label)) for label in order]


@pytest.fixture(scope="session")
def write_lines(tmp_path_factory):
    """Write examples, whose label may be a list, as `__label__` lines. Return the path."""

    def write_file(examples):
        path = tmp_path_factory.mktemp("lines") / "train.txt"
        lines = (
            "".join(f"__label__{label} " for label in np.atleast_1d(labels)) + text + "\n"
            for labels, text in examples
        )
        path.write_text("".join(lines), encoding="utf-8")
        return path

    return write_file


@pytest.fixture(scope="session")
def train_file(examples, write_lines):
    return write_lines(examples[200:])


@pytest.fixture(scope="session")
def test_file(examples, write_lines):
    return write_lines(examples[:200])
