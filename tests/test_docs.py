"""The manual's code runs, its links lead somewhere, and the reference is current."""

import doctest
import importlib
import pkgutil
import re
import runpy
from pathlib import Path

import pytest

import fastbag

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    text = page.read_text()
    assert [
        link for link in re.findall(r"\]\((?!http)([^)#]+)", text) if not (page.parent / link).exists()
    ] == []
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", text, re.M | re.S)), {"__name__": "__main__"})


def test_examples_in_docstrings():
    names = [module.name for module in pkgutil.walk_packages(fastbag.__path__, "fastbag.")]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 10
    assert sum(result.failed for result in results) == 0


def test_the_reference_matches_the_docstrings():
    builder = runpy.run_path(str(ROOT / "docs" / "build_api.py"))
    assert builder["PAGE"].read_text() == builder["page"](), "run python docs/build_api.py"
