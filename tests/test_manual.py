"""The examples in the README and the manual run as printed, each page in a new folder."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from pesmith.cli import program

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(console|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# These work on the reader's own files. The tests of their subjects run the same commands.
ELSEWHERE = ("ferebus.md", "force-fields.md", "benchmarks.md")
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")))
    if page.name not in ELSEWHERE and BLOCK.search(page.read_text(encoding="utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for kind, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if kind == "python":
            exec(compile(text, page.name, "exec"), names)
            continue
        for line in re.findall(r"^\$ (.*)", text, re.MULTILINE):
            command, *words = shlex.split(line, comments=True)
            result = CliRunner().invoke(program, words, catch_exceptions=False)
            assert (command, result.exit_code) == ("pesmith", 0), f"{line}\n{result.output}"


def test_the_readmes_links_lead_to_files():
    links = re.findall(r"\]\(([^):#]+)[)#]", (ROOT / "README.md").read_text(encoding="utf-8"))
    assert links and [link for link in links if not (ROOT / link).exists()] == []
