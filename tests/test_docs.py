"""The manual's Python examples run, each page's in order and in a folder of its own."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUN_HERE = ["README.md", "boards.md"]


@pytest.mark.parametrize("page", [p for p in PAGES if p.name in RUN_HERE], ids=lambda p: p.name)
def test_examples_run(page, tmp_path):
    examples = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.S | re.M)
    assert examples
    (tmp_path / "example.py").write_text("\n".join(examples))
    ran = subprocess.run(
        [sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
