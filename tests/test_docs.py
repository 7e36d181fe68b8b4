"""Runs the examples of the README and the manual, each page from top to bottom in a folder of its own.

A `dyn` block is a whole model, and must pass `sosdsl check`. A block with a file name after its language is
saved under that name. The `python` blocks of a page share their names. In an `sh` block, each line that
starts with `sosdsl` must exit with 0, or with the status of its `# exit N`. Other blocks are not run.
"""

import argparse
import re
import shlex
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import sosdsl
from sosdsl.cli import main
from sosdsl.cli.arguments import build_parser

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*) ?(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NOT_RUN = ("text", "json", "toml", "csv")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def check_model(text):
    missing = any(not Path(table.path).exists() for table in sosdsl.parse(text).tables)
    Path("example.dyn").write_text(re.sub(r"(?m)^data .*", "", text) if missing else text, encoding="utf-8")
    assert main(["check", "example.dyn"]) == 0, text


def run_commands(text):
    for line in text.splitlines():
        if line.startswith("sosdsl "):
            status = re.search(r"# exit (\d+)", line)
            assert main(shlex.split(line, comments=True)[1:]) == (int(status[1]) if status else 0), line


@each_page
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "models", tmp_path / "models")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    plt.switch_backend("agg")
    names = {}
    for language, file, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if file:
            Path(file).write_text(text, encoding="utf-8")
        if language == "dyn":
            check_model(text)
        elif language == "sh":
            run_commands(text)
        elif language == "python":
            exec(compile(text, page.name, "exec"), names)
        else:
            assert language in NOT_RUN, f"tag this block with its language:\n{text}"
    plt.close("all")


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "code", BLOCK.sub("", page.read_text(encoding="utf-8")))
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_every_option_is_documented():
    text = (ROOT / "docs/commands.md").read_text(encoding="utf-8")
    (commands,) = (each for each in build_parser()._actions if isinstance(each, argparse._SubParsersAction))
    for name, command in commands.choices.items():
        options = [option for action in command._actions[1:] for option in action.option_strings]
        assert [word for word in (name, *options) if f"`{word}" not in text] == []


def test_every_public_name_is_documented():
    text = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [name for name in sosdsl.__all__ if not re.search(rf"`(sosdsl\.)?{name}\b", text)] == []
