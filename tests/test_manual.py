"""The examples in the README and the manual run as printed, each page in a new folder."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from pesmith.cli import program

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(console|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
ELSEWHERE = ("benchmarks.md",)  # its commands take hours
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
            if command == "cd":
                monkeypatch.chdir(*words)
            elif command in ("pesmith", "ferebus"):
                result = CliRunner().invoke(program, [command] * (command == "ferebus") + words, catch_exceptions=False)
                assert result.exit_code == 0, f"{line}\n{result.output}"
            elif command == "python":
                run_script(monkeypatch, *words)
            else:
                assert command == "cc", line
                if shutil.which("cc"):
                    subprocess.run(line, shell=True, check=True)


def run_script(monkeypatch, script, *words):
    monkeypatch.setattr(sys, "argv", [script, *words])
    runpy.run_path(script, run_name="__main__")


@pytest.mark.parametrize("words", [("optimisation.py", "absent.pes", "out.xyz"), ("dynamics.py", "absent.pes")])
def test_a_script_names_a_missing_model(monkeypatch, words):
    with pytest.raises(SystemExit, match=r"Error: .*absent\.pes"):
        run_script(monkeypatch, str(ROOT / "examples" / words[0]), *words[1:])


def test_the_readmes_links_lead_to_files():
    links = re.findall(r"\]\(([^):#]+)[)#]", (ROOT / "README.md").read_text(encoding="utf-8"))
    assert links and [link for link in links if not (ROOT / link).exists()] == []
