import random
from pathlib import Path

import pytest
from etf.etf_fixtures import BOUGHT, SLIPPAGE, make_parsed_doc

from spacy_weak import WeakError
from spacy_weak.etf.matcher import Matcher
from spacy_weak.etf.patterns import read_example

RISK = Path(__file__).parents[2] / "assets" / "patterns" / "risk.toml"
HEADER = "[[patterns]]\nid = 7\n"
MAIN = "main = '(?P<X>a)'\n"


def load_matcher(tmp_path, content):
    path = tmp_path / "rules.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    matcher = Matcher()
    matcher.add_file(path)
    return matcher


def test_add_file_bom_crlf_comments_and_lists_are_read(tmp_path):
    content = r"""# a comment
        [variables]
        BUY = ['bought', '<<< OTHER >>>']  # alternatives
        OTHER = 'acquired'

        [[patterns]]
        id = 1
        on = "ETF"
        main = '<dobj_<<<BUY>>>>(?P<X>.*\bLabs)'
    """
    matcher = load_matcher(tmp_path, content.replace("\n", "\r\n").encode("utf-8-sig"))
    assert matcher(make_parsed_doc(BOUGHT))[0].mentions == [(2, 4, "X")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + MAIN + HEADER + MAIN, "Pattern 7: another pattern has the same id"),
        (HEADER + "main = '(?P<X><<<VERB>>>)'\n[variables]\nVERBS = 'a'", "7.*VERB. Did you mean"),
        (HEADER + "main = '<<<A>>>'\n[variables]\nA = '<<<B>>>'\nB = '<<<A>>>'", "7.*A -> B -> A"),
        (
            HEADER + "main = '(?P<X><<<A>>>)'\n[variables]\nA = 'a('",
            "7: the variable A.*valid regex",
        ),
        (HEADER + "main = '(?P<X><<<A>>)'", "7.*starts no variable"),
        (HEADER + "main = '(?P<X>[[[A]])'", "7.*starts no type"),
        (HEADER + "main = '(?P<_x>a)(b)'", "7.*no named group"),
        (HEADER + "main = '(?P<X>a'", r"7: `main` is not a valid regex: missing \)"),
        (HEADER + MAIN + "outer = '(a)'", "7.*no group named select"),
        (HEADER + "main = '(?P<X>a)[[[X]]]'", r"7: \[\[\[X\]\]\].*lower id"),
        (HEADER + MAIN + "scop = 'document'", "7.*Did you mean 'scope'"),
        (HEADER + MAIN + "scope = 'doc'", "7.*'sentence', 'document'"),
        (HEADER + MAIN + "case_sensitive = 'no'", "7.*true or false"),
        (HEADER + MAIN + "examples = ['[a](Y)']", "7.*marks 'Y'"),
        (HEADER + MAIN + "examples = [1]", "7.*list of texts"),
        (HEADER + 'main = "\\b(?P<X>a)"', "7.*backspace.*single quotes"),
        (HEADER + 'main = "(?P<X>\\w)"', "line 3.*single quotes"),
        (HEADER + "main = '(?P<X>a{99999999})'", "7.*limit of 1,000"),
        (HEADER + "main = '(?P<X>((a{999}){999}){999})'", "7.*limit"),
        (HEADER, "7.*no `main`"),
        ("[[patterns]]\nid = '1'\n" + MAIN, "Entry 1.*whole number"),
        ("[[pattern]]\nid = 1\n" + MAIN, "Did you mean 'patterns'"),
        (HEADER + MAIN + "[variables]\nA = []", "variable A"),
        ("[patterns]\nid = 1", "must be a list"),
        ("[variables]".encode("utf-16"), "not UTF-8"),
    ],
)
def test_add_file_invalid_content_names_file_pattern_and_cause(tmp_path, content, message):
    with pytest.raises(WeakError, match=f"rules.toml.*{message}"):
        load_matcher(tmp_path, content)


def test_add_exponential_variable_expansion_raises():
    variables = {f"V{i}": f"<<<V{i + 1}>>>" * 10 for i in range(30)} | {"V30": "a"}
    with pytest.raises(WeakError, match="Pattern 1.*limit"):
        Matcher().add([{"id": 1, "main": "(?P<X><<<V0>>>)"}], variables)


@pytest.mark.slow
def test_add_file_corrupted_content_runs_or_raises_weak_error(tmp_path):
    rng, text, doc = random.Random(0), RISK.read_text(encoding="utf-8"), make_parsed_doc(SLIPPAGE)
    insertions = [
        *"()[]{}<>'\"\\|?*=#\n\0é",
        "<<<",
        "]]]",
        "(?P<",
        "(?a)(?u)",
        "(?L)",
        "true",
        "[[x]]",
    ]
    results = set()
    for _ in range(300):
        offset = rng.randrange(len(text))
        corrupted = (
            text[:offset]
            + rng.choice([*insertions, ""])
            + text[offset + rng.choice([0, 1, 3, 40]) :]
        )
        try:
            load_matcher(tmp_path, corrupted)(doc)
            results.add("ran")
        except WeakError as error:
            assert "rules.toml" in str(error)
            results.add("raised")
    assert results == {"ran", "raised"}


def test_add_wrong_value_type_raises_weak_error():
    for value in [1.5, True, [], [[]], {}, {"a": 1}, b"a", object()]:
        for key in ["id", "main", "outer", "on", "scope", 5]:
            with pytest.raises(WeakError):
                Matcher().add([{"id": 1, "main": "(?P<X>a)", key: value}], {})
        with pytest.raises(WeakError):
            Matcher().add([value], {})
        with pytest.raises(WeakError):
            Matcher().add([], {"A": value})


def test_read_example_nested_annotations_keep_other_brackets():
    assert read_example("[1] [Bank of [Oslo](GPE)](ORG) ]") == (
        "[1] Bank of Oslo ]",
        [(4, 16, "ORG"), (12, 16, "GPE")],
    )
