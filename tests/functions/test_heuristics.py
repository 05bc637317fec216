import pytest

from spacy_weak import WeakError
from spacy_weak.pipeline.function import reference


def is_long(token):
    return len(token) > 4


def get_first_word(span):
    return span[:1]


def make_filter_config(**settings):
    return {"@misc": "spacy_weak.SpanFilter.v1", **settings}


def make_edit_config(**settings):
    return {"@misc": "spacy_weak.Edit.v1", **settings}


@pytest.mark.parametrize(
    "settings, expected",
    [
        ({"tokens": {"IS_TITLE": True}}, ["Bank", "West-End", "Oslo"]),
        (
            {"tokens": {"is_title": True}, "gaps": ["of", "the"], "max_gap": 2},
            ["Bank of the West", "End", "Oslo"],
        ),
        (
            {"tokens": {"IS_TITLE": True, "TEXT": {"NOT_IN": ["Oslo"]}}, "gaps": []},
            ["Bank", "West", "End"],
        ),
        ({"tokens": [{"SHAPE": "dddd"}, {"LOWER": ["Oslo"]}]}, ["Oslo 1999"]),
        ({"tokens": reference(is_long)}, ["opened"]),
    ],
)
def test_token_runs_condition_votes_maximal_runs(add_function, settings, expected):
    get_votes = add_function("TokenRuns", label="X", **settings)
    assert get_votes("Bank of the West-End opened in Oslo 1999 -") == [f"{x}/X" for x in expected]
    assert get_votes("") == []


@pytest.mark.parametrize(
    "tokens, message",
    [
        ({"LOWR": "a"}, "Did you mean 'LOWER'"),
        ({"POS": "PROPER"}, "Did you mean 'PROPN'"),
        ({"TEXT": {"REGEX": "a"}}, "weak_matcher"),
        ({"IS_TITLE": "yes"}, "true or false"),
        ({"POS": "PROPN"}, "needs POS"),
    ],
)
def test_token_condition_invalid_raises(add_function, tokens, message):
    with pytest.raises(WeakError, match=message):
        add_function("TokenRuns", label="X", tokens=tokens)("Oslo")


@pytest.mark.parametrize("exclude", [[], ["nothing"]], ids=["reusing spans", "general path"])
@pytest.mark.parametrize(
    "config, expected",
    [
        ({"span_filter": make_filter_config(min_tokens=2)}, ["the Oslo Bank/ORG"]),
        ({"span_filter": make_filter_config(max_tokens=1, labels=["PER"])}, ["Quill/PER"]),
        ({"span_filter": make_filter_config(min_characters=5, invert=True)}, ["50/NUM"]),
        ({"span_filter": make_filter_config(before={"TEXT": "$"})}, ["50/NUM"]),
        ({"span_filter": make_filter_config(after={"TEXT": "paid"})}, ["Quill/PER"]),
        (
            {"span_filter": make_filter_config(first={"IS_STOP": True}, last={"TEXT": "Bank"})},
            ["the Oslo Bank/ORG"],
        ),
        (
            {"span_filter": make_filter_config(some={"IS_TITLE": True}, none={"IS_STOP": True})},
            ["Quill/PER"],
        ),
        (
            {"span_filter": make_filter_config(every={"IS_TITLE": True}), "label": "!ORG"},
            ["Quill/!ORG"],
        ),
        ({"label_map": {"PER": "PERSON", "ORG": None}}, ["Quill/PERSON", "50/NUM"]),
        (
            {
                "edit": make_edit_config(
                    trim_left={"TEXT": ["the", "Quill"]}, extend_left={"IS_CURRENCY": True}
                )
            },
            ["Oslo Bank/ORG", "$ 50/NUM"],
        ),
        (
            {
                "edit": make_edit_config(
                    trim_right={"TEXT": "Bank"}, extend_right={"IS_LOWER": True}, max_added=1
                )
            },
            ["Quill paid/PER", "the Oslo/ORG", "50/NUM"],
        ),
        ({"edit": reference(get_first_word)}, ["Quill/PER", "the/ORG", "50/NUM"]),
    ],
)
def test_weak_spans_filter_or_edit_leaves_input_unchanged(
    add_source, parse_markup, get_vote_texts, config, expected, exclude
):
    doc = parse_markup("[Quill|PER] paid [the Oslo Bank|ORG] $ [50|NUM]")
    doc.spans["nothing"] = []
    input_votes = get_vote_texts(doc, "given")
    assert add_source("weak_spans", source="given", exclude=exclude, **config)(doc) == expected
    assert get_vote_texts(doc, "given") == input_votes


def test_weak_spans_duplicates_after_mapping_vote_once(add_source, parse_markup):
    doc = parse_markup("[Oslo|GPE] [Oslo|LOC]")
    doc.spans["given"].append(doc.char_span(0, 4, "LOC"))
    assert (
        add_source("weak_spans", source="given", label_map={"GPE": "LOC"})(doc) == ["Oslo/LOC"] * 2
    )


def test_weak_spans_unknown_source_raises(add_source, parse_markup):
    with pytest.raises(WeakError, match="Did you mean 'given'"):
        add_source("weak_spans", source="gvien")(parse_markup("Oslo"))


@pytest.mark.parametrize(
    "text, is_match",
    [
        ("mayor , [Quill|ENT] the Mayor", True),
        ("mayor a [Quill|ENT]", True),
        ("[Quill|ENT] a mayor", True),
        ("mayor a b [Quill|ENT]", False),
        ("[Quill|ENT] a b mayor", False),
        ("co - founder a [Quill|ENT]", True),
        ("[Quill|ENT] a co - founder", True),
        ("[Mayor|ENT] left", False),
        ("mayor [Quill|O]", False),
    ],
)
def test_cue_words_vote_only_within_window(add_function, parse_markup, text, is_match):
    get_votes = add_function(
        "CueWords", source="given", cues={"PER": ["mayor", "co-founder"]}, window=2
    )
    assert get_votes(parse_markup(text)) == ["Quill/PER"] * is_match


def test_cue_words_other_side_or_sentence_abstains(add_function, parse_markup):
    get_votes = add_function(
        "CueWords", source="given", cues={"PER": ["say"]}, side="left", lemmas=True
    )
    text = "[A|X] said [B|X] . [C|X]"
    doc = parse_markup(text, lemmas=["a", "say", "b", ".", "c"], sent_starts=[1, -1, -1, -1, 1])
    assert get_votes(doc) == ["B/PER"]


def test_doc_majority_repeated_phrase_votes_most_frequent_label(add_source, parse_markup):
    get_votes = add_source("weak_doc_majority", source="given")
    text = "[Jo|PER] [Jo|PER] [Jo|ORG] Jo jo [Jo Ltd|ORG] [Tie|A] [Tie|B] [Once|A]"
    assert get_votes(parse_markup(text)) == ["Jo/PER"] * 4
    get_caseless_votes = add_source("weak_doc_majority", source="given", case_sensitive=False)
    assert get_caseless_votes(parse_markup("[Jo|PER] jo")) == ["Jo/PER", "jo/PER"]


def test_doc_history_votes_only_later_mentions(add_source, parse_markup):
    doc = parse_markup("Quill met [Ada Quill|PER] . Quill , Ada , [Quill Ltd|ORG] and Ada Quill")
    get_votes = add_source("weak_doc_history", source="given", labels=["PER"])
    assert get_votes(doc) == ["Quill/PER", "Ada/PER", "Ada Quill/PER"]
    assert doc.spans[get_votes.source.name][0].start == 5


def test_doc_history_skips_stop_words_and_matches_acronyms(add_source, parse_markup):
    doc = parse_markup("[The Bank of New Zealand|ORG] . The , of , BNZ , Bank , New Zealand")
    get_votes = add_source("weak_doc_history", source="given", parts="first")
    assert get_votes(doc) == ["BNZ/ORG"]
