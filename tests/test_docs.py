"""Run the manual's examples, and check its links and its coverage of the public names."""

import os
import re
import shlex
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path
from types import ModuleType

import pytest
from spacy.util import Config
from typer.main import get_command

import spacy_weak
from spacy_weak.cli.app import app

ROOT = Path(__file__).parents[1]
MANUAL_PAGES = sorted(ROOT.glob("docs/**/*.md"))
CODE_BLOCK = re.compile(
    r"^(?:<!-- file: (\S+) -->\n)?```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL
)
INLINE_CODE = re.compile(r"`([^`\n]+)`")

for_each_page = pytest.mark.parametrize(
    "page", [ROOT / "README.md", *MANUAL_PAGES], ids=lambda page: page.relative_to(ROOT).as_posix()
)


def read_prose(page):
    """Return the text of `page` without its fenced code blocks."""
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def list_links(page):
    """Return the (path, anchor) pairs of the relative links in `page`."""
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", INLINE_CODE.sub("", read_prose(page)))
    return [((page.parent / (file or page.name)).resolve(), anchor) for file, anchor in links]


def list_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def list_inline_code(pattern):
    """Return the inline code spans of the pages that match the glob `pattern`."""
    return {code for page in ROOT.glob(pattern) for code in INLINE_CODE.findall(read_prose(page))}


def run_shell(script, spacy_command):
    """Run `script`, with spaCy's commands in this process and with few training steps.

    A `cd` also applies to the page's later blocks.
    """
    for line in script.splitlines():
        # The default project directory is the one that this process started in, so pass ".".
        line = re.sub(r"(project run \w+)$", r"\1 . --vars.max_steps 10 --vars.encoder ''", line)
        line = re.sub(r"(spacy train .*)", r"\1 --training.max_steps 20", line)
        stdout = None
        if line.startswith("python -m spacy "):
            command, _, line = line.partition(" | ")
            stdout = spacy_command(["python", *shlex.split(command)[1:]])
        if line.startswith("cd "):
            os.chdir(line.removeprefix("cd "))
        elif line and not line.startswith("pip "):
            subprocess.run(["bash", "-ec", line], input=stdout, text=True, check=True)


@pytest.mark.network
@pytest.mark.slow
@for_each_page
def test_page_examples_run(page, tmp_path, monkeypatch, spacy_command):
    monkeypatch.chdir(tmp_path)
    module = ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    for file_name, language, code in CODE_BLOCK.findall(page.read_text(encoding="utf-8")):
        if file_name:
            Path(file_name).write_text(code, encoding="utf-8")
        if language == "python":
            exec(compile(code, str(page), "exec"), vars(module))
        elif language == "sh":
            run_shell(code, spacy_command)
        elif language == "ini":
            assert Config().from_str(code, interpolate=False)


@for_each_page
def test_page_links_resolve(page):
    for path, anchor in list_links(page):
        assert path.exists()
        if anchor:
            assert anchor in list_anchors(path)


def test_readme_links_to_every_page():
    linked_paths = {path for path, _ in list_links(ROOT / "README.md")}
    assert not {page.resolve() for page in MANUAL_PAGES} - linked_paths


def test_reference_lists_every_factory_and_registered_function():
    documented = list_inline_code("docs/api/*.md")
    names = {
        entry_point.name
        for entry_point in distribution("spacy_weak").entry_points
        if entry_point.group not in ("spacy_cli", "spacy_weak_tasks")
    }
    assert not names - documented


def test_reference_lists_every_command():
    page = ROOT / "docs" / "api" / "commands.md"
    documented = re.findall(r"^\| `([a-z]+) [A-Z\[]", read_prose(page), re.MULTILINE)
    assert sorted(documented) == sorted(get_command(app).commands)


def test_reference_lists_every_public_python_name():
    documented = {
        code.removeprefix("spacy_weak.") for code in list_inline_code("docs/api/python.md")
    }
    assert not set(spacy_weak.__all__) - documented
