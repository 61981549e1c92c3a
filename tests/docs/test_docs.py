"""The Python in the README and the manual runs, each page as one script."""

import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE))


@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=lambda page: page.name)
def test_code_runs(page, tmp_path):
    (tmp_path / "model.py").write_text(code_of(page), encoding="utf-8")
    done = subprocess.run([sys.executable, "model.py"], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_public_names_of_the_engine_exist():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (`reglue.*) \| (.*) \|$", page.split("## Public names")[1].split("##")[0], re.MULTILINE)
    assert rows
    for modules, names in rows:
        homes = [importlib.import_module(each) for each in re.findall("`(.*?)`", modules)]
        assert [name for name in re.findall("`(.*?)`", names) if not any(hasattr(each, name) for each in homes)] == []
