"""The JavaScript modules agree with the Python code that inlines them and sends their data."""

import re
from collections import Counter
from typing import is_typeddict

import pytest

from spacy_weak.workbench import responses
from spacy_weak.workbench.pages import inline_modules


@pytest.mark.parametrize("entry_point", ["report.js", "live.js"])
def test_inline_modules_declares_each_name_once(entry_point):
    script = inline_modules(entry_point, set())
    names = re.findall(r"(?m)^(?:export )?(?:async )?(?:function|class|const|let) (\w+)", script)
    assert [name for name, count in Counter(names).items() if count > 1] == []


def test_typedefs_have_the_fields_of_the_typed_dicts(root):
    code = (root / "spacy_weak/workbench/static/types.js").read_text(encoding="utf-8")
    actual = {}
    for base, body, name in re.findall(r"@typedef \{(?:(\w+) & )?\{([^{}]*)\}\} (\w+)", code):
        actual[name] = {*actual.get(base, ()), *re.findall(r"(\w+)\??:", body)}
    expected = {
        x.__name__: set(x.__annotations__) for x in vars(responses).values() if is_typeddict(x)
    }
    assert {name: actual.get(name) for name in expected} == expected
