import pytest

from spacy_weak import WeakError
from spacy_weak.matcher import patterns
from spacy_weak.tokens.doc_utils import get_text


def test_regex_anchor_matches_once_and_empty_matches_are_skipped(add_source):
    assert add_source("weak_regex", {"X": [r"^\w+ "]})("one two three four") == ["one/X"]
    get_votes = add_source("weak_regex", {"X": [r"\d*"]})
    assert get_votes("one 22 three") == ["22/X"]
    assert get_votes.source.misaligned == 0


@pytest.mark.parametrize(
    "mode, expected", [("expand", ["one two three/X"]), ("contract", ["two/X"]), ("strict", [])]
)
def test_regex_match_inside_token_follows_alignment_mode(add_source, mode, expected):
    get_votes = add_source("weak_regex", {"X": ["ne two th", "ou"]}, alignment_mode=mode)
    with pytest.warns(UserWarning, match="cuts a token"):
        assert get_votes("one two three") == expected
    assert get_votes("four") == (["four/X"] if mode == "expand" else [])
    assert get_votes.source.misaligned == 2


def test_regex_select_group_narrows_match(add_source):
    get_votes = add_source(
        "weak_regex", {"X": [r"mayor (?P<select>\p{L}+)|none"]}, case_sensitive=False
    )
    assert get_votes("Mayor Åse, none") == ["Åse/X"]


@pytest.mark.parametrize("pattern, message", [("(a", "no valid regex"), ("\ba", "backspace")])
def test_add_file_invalid_regex_names_line(add_source, write_file, pattern, message):
    with pytest.raises(WeakError, match=f"line 2: .*{message}"):
        add_source("weak_regex").source.add_file(write_file("a.txt", f"fine\n{pattern}\n"), "X")


def test_regex_exponential_times_out(add_source, monkeypatch):
    monkeypatch.setattr(patterns, "TIMEOUT_SECONDS", 0.01)
    with pytest.raises(WeakError, match="repeat inside a repeat"):
        add_source("weak_regex", {"X": ["(a|aa)+$"]})("a" * 80 + "!")


def test_token_pattern_votes_and_plain_phrase_raises(add_source):
    get_votes = add_source(
        "weak_matcher", {"X": [[{"LOWER": "room"}, {"IS_DIGIT": True, "OP": "+"}]]}
    )
    assert get_votes("Room 1 2 or room") == ["Room 1 2/X"]
    with pytest.raises(WeakError, match="weak_gazetteer"):
        get_votes.source.add_patterns({"X": ["room"]})


@pytest.mark.parametrize("node, expected", [("select", "Quill/X"), ("who", "arrested Quill/X")])
def test_dependency_pattern_votes_selected_nodes(add_source, parse_markup, node, expected):
    pattern = [
        {"RIGHT_ID": "verb", "RIGHT_ATTRS": {"ORTH": "arrested"}},
        {"LEFT_ID": "verb", "REL_OP": ">", "RIGHT_ID": node, "RIGHT_ATTRS": {"DEP": "dobj"}},
    ]
    get_votes = add_source("weak_matcher", [{"label": "X", "pattern": pattern}])
    get_votes.source.from_bytes(get_votes.source.to_bytes())
    doc = parse_markup("Police arrested Quill", heads=[1, 1, 1], deps=["nsubj", "ROOT", "dobj"])
    assert get_votes(doc) == [expected]
    with pytest.raises(WeakError, match="parser"):
        get_votes("Police arrested Quill")


def test_get_text_equals_doc_text(nlp):
    for text in ["", "a", " a  b\n\nX ID det, é😀." * 9, "X ID, X det " * 9] * 2:
        assert get_text(nlp(text)) == text


def test_add_patterns_nested_counted_repeats_raise(nlp):
    with pytest.raises(WeakError, match="more than 100,000 times"):
        nlp.add_pipe("weak_regex").add_patterns({"X": ["((a{1000}){1000}){1000}"]})
