"""Token patterns that would exhaust time or memory raise an error that names the rule."""

import pickle
import time

import pytest
from spacy.matcher import Matcher
from spacy.tokens import Doc, Token

from spacy_weak import WeakError
from spacy_weak.matcher import pattern_limits, patterns

EXPONENTIAL_REGEX = "^(a|aa)+$"
THE = {"LOWER": "the"}
LONG_TEXT = "Ada saw the old Grand Hotel in Oslo and left at 10 . " * 470


@pytest.fixture(autouse=True)
def register_extension():
    Token.set_extension("upper_text", getter=lambda token: token.text.upper())
    yield
    Token.remove_extension("upper_text")


def make_parsed_doc(nlp, words):
    return Doc(nlp.vocab, words=words, heads=[0] * len(words), deps=["dep"] * len(words))


@pytest.mark.parametrize("factory", ["weak_matcher", "weak_gazetteer"])
@pytest.mark.parametrize(
    "token_pattern",
    [
        {"TEXT": {"REGEX": EXPONENTIAL_REGEX}},
        {"lower": {"regex": EXPONENTIAL_REGEX}, "OP": "+"},
        {"LOWER": {"REGEX": {"IN": ["^b", EXPONENTIAL_REGEX]}}},
        {"LOWER": {"REGEX": {"NOT_IN": [EXPONENTIAL_REGEX]}}},
        {"_": {"upper_text": {"REGEX": f"(?i){EXPONENTIAL_REGEX}"}}},
        {"RIGHT_ID": "node", "RIGHT_ATTRS": {"ORTH": {"REGEX": EXPONENTIAL_REGEX}}},
    ],
)
def test_regex_predicate_exponential_times_out(
    nlp, add_source, monkeypatch, factory, token_pattern
):
    monkeypatch.setattr(patterns, "TIMEOUT_SECONDS", 0.02)
    get_votes = add_source(factory, {"X": [[token_pattern]]})
    with pytest.raises(WeakError, match=r"a\|aa.* of 'source0' \(label 'X'\) timed out"):
        get_votes(make_parsed_doc(nlp, ["see", "a" * 80 + "!"]))


def test_regex_predicate_timeout_is_per_document(add_source, monkeypatch):
    monkeypatch.setattr(patterns, "TIMEOUT_SECONDS", 0.05)
    get_votes = add_source("weak_matcher", {"X": [[{"TEXT": {"REGEX": EXPONENTIAL_REGEX}}]]})
    with pytest.raises(WeakError, match="timed out"):
        get_votes(" ".join(f"{'a' * 18}x{index}" for index in range(2_000)))
    assert get_votes("aaaa") == ["aaaa/X"]


def test_regex_predicate_email_pattern_on_commit_hash_terminates(add_source, monkeypatch):
    monkeypatch.setattr(patterns, "TIMEOUT_SECONDS", 0.2)
    email = {"TEXT": {"REGEX": r"^([a-zA-Z0-9]+[._-]?)+@\w+\.com$"}}
    get_votes = add_source("weak_matcher", {"X": [[email]]})
    assert get_votes("to ada.quill@acme.com") == ["ada.quill@acme.com/X"]
    assert get_votes("commit 0e0680f9d21cbeb4d86f775a07b9342c24ff08a1") == []


@pytest.mark.parametrize(
    "pattern",
    [
        [{"TEXT": {"REGEX": "^[A-Z]", "NOT_IN": ["Ada"]}, "OP": "+"}],
        [{"LOWER": {"REGEX": {"IN": ["^o", "t$"], "NOT_IN": ["d"]}}}],
        [{"LOWER": {"FUZZY": "hotell"}}, {"SHAPE": {"REGEX": "^x+$"}}],
        [{"LOWER": {"FUZZY9": "x", "REGEX": "o"}}],
        [{"_": {"upper_text": {"REGEX": "^O"}}, "TEXT": {"REGEX": "d$"}}],
    ],
)
def test_regex_predicate_matches_as_in_spacy(nlp, pattern):
    doc, matcher = nlp(LONG_TEXT[:100] + " extraordinarily"), Matcher(nlp.vocab)
    matcher.add("X", [pattern])
    source = nlp.add_pipe("weak_matcher")
    source.add_patterns({"X": [pattern]})
    expected = [(start, end, "X") for _, start, end in matcher(doc)]
    assert expected and pickle.loads(pickle.dumps(source.patterns)).find(doc) == expected
    assert source.get_data()["patterns"] == [{"label": "X", "pattern": pattern}]


@pytest.mark.parametrize(
    "token_pattern", [{"TEXT": {"REGEX": "("}}, {"TEXT": {"REGEX": 1}}, {"OP": "{999999999}"}]
)
def test_add_patterns_invalid_token_pattern_raises(add_source, token_pattern):
    with pytest.raises(WeakError, match="label 'X': not a valid pattern"):
        add_source("weak_matcher", {"X": [[token_pattern]]})


@pytest.mark.parametrize(
    "wildcard",
    [
        {"OP": "*"},
        {"op": "+"},
        {"OP": "{2,}"},
        {"OP": "{,40}"},
        {"IS_SPACE": False, "OP": "*"},
        {"LOWER": {"NOT_IN": ["zorp", "Ada"]}, "OP": "+"},
        {"LENGTH": {">=": 1}, "OP": "*"},
        {"TEXT": {"REGEX": "."}, "OP": "*"},
        {"_": {"upper_text": {"NOT_IN": ["ZORP"]}}, "OP": "*"},
    ],
)
def test_repeated_wildcards_on_long_text_raise(nlp, add_source, wildcard):
    get_votes, doc = (
        add_source("weak_matcher", {"X": [[wildcard, THE, wildcard]]}),
        nlp.make_doc(LONG_TEXT),
    )
    start_time = time.process_time()
    with pytest.raises(WeakError, match="'source0'.*'the'.*label 'X'.*too many ways"):
        get_votes(doc)
    assert time.process_time() - start_time < 2


@pytest.mark.parametrize(
    "pattern, expected",
    [
        ([THE, {"IS_LOWER": True, "OP": "*"}, {"IS_TITLE": True, "OP": "+"}], 470),
        ([{"LENGTH": 5, "OP": "+"}, {"LENGTH": 2, "OP": "*"}, {"LENGTH": 4, "OP": "+"}], 470),
        ([{"ENT_TYPE": "PERSON", "OP": "+"}], 0),
        ([THE, {"OP": "{,5}"}, {"LOWER": "oslo"}], 470),
        ([{"LOWER": "zorp"}, {"OP": "*"}, THE, {"OP": "*"}], 0),
    ],
)
def test_ordinary_repeats_on_long_text_match(add_source, pattern, expected):
    assert len(add_source("weak_matcher", {"X": [pattern]})(LONG_TEXT)) == expected


def test_repeat_limit_counts_every_match(monkeypatch):
    limit = pattern_limits.RepeatLimit([{"OP": "+"}])  # 10 + 55 states, and 55 matches
    monkeypatch.setattr(pattern_limits, "_COST_LIMIT_PER_TOKEN", 0)
    for cost_limit, expected in [(65 + 55 * 40, False), (64 + 55 * 40, True)]:
        monkeypatch.setattr(pattern_limits, "_BASE_COST_LIMIT", cost_limit)
        assert limit.is_exceeded(10, lambda key, stride: b"\1" * 10) == expected


def make_chain_pattern(node_attributes):
    pattern = [{"RIGHT_ID": str(i), "RIGHT_ATTRS": x} for i, x in enumerate(node_attributes)]
    for index, node in enumerate(pattern[1:]):
        node |= {"LEFT_ID": str(index), "REL_OP": ">"}
    return pattern


def make_chain_doc(nlp, sentence_length, sentence_count=1):
    """Return a Doc in which each token is the head of the next one in its sentence."""
    indices = range(sentence_length * sentence_count)
    words = [f"w{index % sentence_length}" for index in indices]
    heads = [index - bool(index % sentence_length) for index in indices]
    return Doc(nlp.vocab, words, heads=heads, deps=["dep"] * len(words))


@pytest.mark.parametrize("wildcard", [{}, {"DEP": "dep"}, {"TEXT": {"REGEX": "^w"}}])
def test_dependency_wildcards_on_long_sentence_raise(nlp, add_source, wildcard):
    get_votes = add_source("weak_matcher", {"X": [make_chain_pattern([wildcard] * 6)]})
    with pytest.raises(WeakError, match="'source0'.*label 'X'.*too many combinations"):
        get_votes(make_chain_doc(nlp, 60))


def test_dependency_pattern_restricted_nodes_or_short_sentences_matches(nlp, add_source):
    restricted = make_chain_pattern([{"ORTH": f"w{index}"} for index in range(5)] + [{}])
    assert len(add_source("weak_matcher", {"X": [restricted]})(make_chain_doc(nlp, 60))) == 1
    get_votes = add_source("weak_matcher", {"X": [make_chain_pattern([{}] * 4)]})
    assert len(get_votes(make_chain_doc(nlp, 4, sentence_count=50))) == 50
