"""The wheels that `spacy weak package` builds."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import spacy

MODULES = {
    "functions.py": """
import json, helpers
import library.cases
from library import names as label_names

def label_text(doc):
    from deferred import get_suffix
    return helpers.PREFIX + library.cases.to_upper(label_names.NAME) + get_suffix()
""",
    "helpers.py": "PREFIX = 'A'",
    "deferred.py": "import jinja2\nfrom library.suffixes import get_suffix",
    "library/__init__.py": "",
    "library/cases.py": "to_upper = str.upper",
    "library/names.py": "NAME = 'b'",
    "library/suffixes.py": "from . import letters\nget_suffix = lambda: letters.LAST",
    "library/letters.py": "LAST = 'C'",
    "unused.py": "",
}
CONFIG = """
[nlp]
lang = "en"
pipeline = ["rule", "weak_class_majority"]
[components]
[components.rule]
factory = "weak_function"
function = {"@misc": "spacy_weak.Imported.v1", "path": "functions:label_text"}
[components.weak_class_majority]
factory = "weak_class_majority"
labels = ["ABC", "OTHER"]
"""


@pytest.mark.slow
def test_package_code_with_helper_modules_runs_from_wheel(weak):
    Path("scripts/library").mkdir(parents=True)
    for name, code in MODULES.items():
        Path("scripts", name).write_text(code)
    Path("rules.cfg").write_text(CONFIG)
    Path("texts.txt").write_text("text")
    weak("aggregate rules.cfg texts.txt labels --save rules --code scripts/functions.py")
    weak("package rules packages --name rules --version 1.0 --code scripts/functions.py")

    zipfile.ZipFile(next(Path("packages/en_rules-1.0/dist").iterdir())).extractall()
    assert not list(Path("en_rules").rglob("unused.py"))
    assert "Requires-Dist: Jinja2" in Path("en_rules-1.0.dist-info/METADATA").read_text()
    Path("helpers.py").write_text("PREFIX = 'the module of the application'")
    script = "import spacy; doc = spacy.load('en_rules')('a'); print(doc.spans['rule'][0].label_)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "ABC\n"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("model packages --name my-model", "--name must have"),
        ("model packages --name model --version ../1", "--version must be"),
        ("model model/packages --name model", "inside the pipeline"),
        ("missing packages --name model", "no saved pipeline"),
    ],
)
def test_package_invalid_argument_prints_error(weak, arguments, expected):
    spacy.blank("xx").to_disk("model")
    assert expected in weak(f"package {arguments}", fails=True)
    assert not Path("packages").exists()


def test_package_outdated_input_is_skipped(weak):
    for name in ("optimized", "model"):
        spacy.blank("xx").to_disk(name)
    os.utime("optimized/meta.json", (0, 0))
    assert "Skipped" in weak("package optimized packages --name model --if-newer-than model")
    assert not Path("packages").exists()
