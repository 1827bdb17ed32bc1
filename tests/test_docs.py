"""Runs the examples of each page in order, in an empty directory.

A block is skipped if the line above it is a comment that starts with `<!-- not run`.
"""

import importlib.util
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import api_reference
import cli_reference
import pytest

from w2v_xp.config import OPTIONS

ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}
EXAMPLE = re.compile(r"^(<!-- not run.*\n)?```(python|sh)\n((?s:.*?))^```", re.MULTILINE)
REQUIRED_MODULES = {
    "other-tools": ["torch", "faiss", "node2vec"],
    "cluster": ["mpi4py"],
    "gensim": ["gensim"],
    "corpora": ["fugashi"],
}
INTRODUCTORY_PAGES = {"README", "tutorial"}  # run without extras, and print under 60 lines
EXTRAS = "matplotlib", "pandas", "gensim", "mpi4py"


def extract_examples(page):
    blocks = EXAMPLE.findall(PAGES[page].read_text("utf-8"))
    return [(language, code) for skip_comment, language, code in blocks if not skip_comment]


@pytest.mark.skipif(sys.platform != "linux", reason="the examples use a POSIX shell and mpich")
@pytest.mark.parametrize("page", sorted(filter(extract_examples, PAGES)))
def test_examples_run(page, tmp_path):
    for module in REQUIRED_MODULES.get(page, ()):
        if not importlib.util.find_spec(module):
            pytest.skip(f"this page needs {module}: see docs/development.md")
    for module in EXTRAS if page in INTRODUCTORY_PAGES else ():
        (tmp_path / f"{module}.py").write_text("raise ImportError('not a core dependency')")
    modules = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    (tmp_path / "scripts").symlink_to(ROOT / "scripts")
    path = f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}"
    program = "".join(
        code
        if language == "python"
        else f"subprocess.run(['sh', '-e', '-c', {code!r}], check=True)\n"
        for language, code in extract_examples(page)
    )
    process = subprocess.run(
        [sys.executable, "-c", f"import subprocess\n{program}"],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "PYTHONPATH": modules},
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 0, process.stderr[-3000:]
    assert page not in INTRODUCTORY_PAGES or (process.stdout + process.stderr).count("\n") < 60, (
        process.stdout
    )


@pytest.mark.parametrize("page", sorted(PAGES))
def test_link_targets_exist(page):
    text = PAGES[page].read_text("utf-8")
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert [target for target in targets if not (PAGES[page].parent / target).exists()] == []


def test_every_option_is_documented():
    text = PAGES["training"].read_text("utf-8")
    assert [name for name in OPTIONS if f"`{name}`" not in text] == []


def test_the_api_reference_is_current():
    stale = PAGES["api"].read_text("utf-8") != api_reference.generate_page()
    assert not stale, "run python scripts/docs/api_reference.py"


def test_the_command_reference_is_current():
    stale = PAGES["cli"].read_text("utf-8") != cli_reference.generate_page()
    assert not stale, "run python scripts/docs/cli_reference.py"
