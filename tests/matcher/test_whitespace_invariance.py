"""Whitespace and invisible characters between words change no vote and no entity."""

import random

import numpy as np
import pytest
import spacy
from spacy.tokens import Doc, Span

from spacy_weak import to_etf
from spacy_weak.tokens.votes import read_votes
from spacy_weak.tokens.whitespace import get_blank_mask

SEPARATORS = [
    *("\n", "\r\n", "\xa0", "\t", "  ", " \n  ", "\u2009", "\u3000", " " * 120),
    *(" \u200b ", "\u200b ", " \u200b", " \ufeff\n", "\u2060 ", " \u200e"),
]
PEOPLE = ["Tom Baker", "Ada Mae Quill", "Jordan", "Michael Jordan", "Bo van Dam", "Quill"]
FIRMS = ["Acme Hotels Inc", "Bank of Norway", "Yale University", "Baker Street Trading Group"]
CITIES = ["New York", "Oslo", "La Paz", "York", "New York City", "Jordan"]
TEMPLATES = [
    "Yesterday {person} opened a shop in {city} .",
    "{person} , the mayor of {city} , paid $ 3 million to {firm} on March 3 , 2020 .",
    "The chief of staff {person} met Dr {person} at 3:30 pm in {city} .",
    "Meeting {person} was not very good for {firm} ( BON ) , and BON lost five per cent .",
    "Shares of the {firm} fell , said {person} - {person} of {city} {city} .",
    "They saw {person} Baker Street Trading Group twenty - five times .",
]
LABELS = ["PERSON", "ORG", "LOC", "DATE", "TIME", "MONEY", "PERCENT"]
TITLE = {"IS_TITLE": True}


def make_config(name, **settings):
    return {"@misc": f"spacy_weak.{name}.v1", **settings}


FUNCTIONS = {
    **dict.fromkeys(["Dates", "Times", "Money", "Percents", "Honorifics", "LegalSuffixes"], {}),
    "CapitalizedNames": {},
    "TokenRuns": {"tokens": {**TITLE, "IS_ALPHA": True}, "gaps": ["of", "-"], "label": "ENT"},
    "CueWords": {"source": "TokenRuns", "cues": {"PERSON": ["chief of staff", "said"]}},
    "HeadWords": {"source": "TokenRuns", "heads": {"ORG": ["Bank", "University"]}},
}
SPAN_SETTINGS = [
    {"span_filter": make_config("WholeName")},
    {"span_filter": make_config("SpanFilter", min_tokens=2, max_tokens=2)},
    {"span_filter": make_config("SpanFilter", min_characters=10)},
    {"span_filter": make_config("SpanFilter", before={"LOWER": "in"}, after={"IS_PUNCT": True})},
    {"span_filter": make_config("SpanFilter", every=TITLE, none={"IS_STOP": True})},
    {"edit": make_config("Edit", trim_left={"TEXT": ["New", "Tom"]}, trim_right={"TEXT": "Inc"})},
    {"edit": make_config("Edit", extend_left=TITLE, extend_right=TITLE, max_added=2)},
]
AGGREGATORS = {
    "majority": ("weak_majority", {}),
    "segments": ("weak_hmm", {}),
    "token_hmm": ("weak_hmm", {"label_model": make_config("TokenHMM")}),
}


def build_pipeline():
    nlp = spacy.blank("en")
    nlp.add_pipe("sentencizer")
    entries = {"PERSON": PEOPLE, "ORG": FIRMS, "LOC": CITIES}
    nlp.add_pipe("weak_gazetteer", name="names").add_entries(entries)
    nlp.add_pipe("weak_gazetteer", name="parts").add_entries({"PERSON": ["Tom", "Baker", "Ada"]})
    for name, settings in FUNCTIONS.items():
        nlp.add_pipe("weak_function", name=name, config={"function": make_config(name, **settings)})
    for index, settings in enumerate(SPAN_SETTINGS):
        nlp.add_pipe("weak_spans", name=f"spans{index}", config={"source": "names", **settings})
    for factory in ("weak_doc_majority", "weak_doc_history"):
        nlp.add_pipe(factory, config={"source": "names"})
    sources = nlp.pipe_names[1:]
    lexicon = nlp.add_pipe("weak_lexicon", config={"negators": ["not"], "negation_window": 2})
    lexicon.add_entries({"good": 1})
    return nlp, sources


def generate_texts(rng, count):
    names = {"person": PEOPLE, "firm": FIRMS, "city": CITIES}
    texts = (" ".join(rng.choices(TEMPLATES, k=3)).split() for _ in range(count))
    return [" ".join(rng.choice(names.get(x.strip("{}"), [x])) for x in text) for text in texts]


def replace_spaces(rng, text):
    """Replace half of the spaces. spaCy's sentencizer needs a period to be a token of its own."""
    words = text.split(" ")
    separators = [rng.choice(SEPARATORS) if rng.random() < 0.5 else " " for _ in words]
    for index, word in enumerate(words):
        if word == ".":
            separators[index - 1], separators[index] = " ", rng.choice([" ", "\n", "\xa0"])
    return rng.choice(["", "\n"]) + "".join(map(str.__add__, words, separators, strict=True))


def read_word_spans(doc):
    offsets = np.append(0, (~get_blank_mask(doc)).cumsum()).tolist()
    return {
        name: [(offsets[start], offsets[end], label) for start, end, label in read_votes(doc, name)]
        for name in doc.spans
    }


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_pipeline_whitespace_between_words_changes_no_entity(seed):
    rng = random.Random(seed)
    texts = generate_texts(rng, 60)
    results = []
    for corpus in (texts, [replace_spaces(rng, text) for text in texts]):
        nlp, sources = build_pipeline()
        docs = list(nlp.pipe(corpus))
        config = {"labels": LABELS, "label_groups": {"ENT": LABELS[:3]}, "sources": sources}
        for name, (factory, settings) in AGGREGATORS.items():
            aggregator = nlp.add_pipe(factory, name=name, config=config | settings)
            aggregator.fit(docs)
            docs = list(aggregator.pipe(docs))
        results.append(docs)
    for plain_doc, spaced_doc in zip(*results, strict=True):
        assert read_word_spans(spaced_doc) == read_word_spans(plain_doc), spaced_doc.text
        for name in AGGREGATORS:
            scores = spaced_doc.spans[name].attrs["scores"]
            assert scores == pytest.approx(plain_doc.spans[name].attrs["scores"])
            is_blank = get_blank_mask(spaced_doc)
            assert not any(is_blank[[x.start, x.end - 1]].any() for x in spaced_doc.spans[name])
    assert all(any(doc.spans[name] for doc in docs) for name in [*sources, *AGGREGATORS])
    plain, spaced = (aggregator.token_probabilities(docs[0])["PERSON"] for docs in results)
    np.testing.assert_allclose(spaced[~get_blank_mask(results[1][0])], plain)


def test_majority_vote_with_blank_edge_is_trimmed(nlp):
    doc = nlp("\nTom Baker\n\nleft")
    doc.spans["a"] = [Span(doc, 0, 4, "PERSON")]
    doc.spans["b"] = [Span(doc, 1, 3, "PERSON"), Span(doc, 0, 1, "PERSON")]
    majority = nlp.add_pipe("weak_majority", config={"labels": ["PERSON"], "sources": ["a", "b"]})
    assert [span.text for span in majority(doc).spans["weak_majority"]] == ["Tom Baker"]


def test_sources_paragraph_break_ends_a_name(add_source, add_function):
    text = "I saw Tom\n\nBaker Street"
    assert add_source("weak_gazetteer", {"X": ["Tom Baker"]})(text) == []
    get_run_votes = add_function("TokenRuns", tokens={**TITLE, "IS_STOP": False}, label="X")
    assert get_run_votes(text) == ["Tom/X", "Baker Street/X"]


def test_span_filter_condition_on_whitespace_tests_blank_tokens(add_source):
    span_filter = make_config("SpanFilter", none={"IS_SPACE": True})
    get_votes = add_source("weak_gazetteer", {"X": ["Tom Baker"]}, span_filter=span_filter)
    assert get_votes("Tom\nBaker and Tom Baker") == ["Tom Baker/X"]


def test_gazetteer_zero_width_space_separates_words(add_source):
    get_votes = add_source("weak_gazetteer", {"X": ["Tom Baker", "Oslo", "Os"]})
    assert get_votes("Tom\u200bBaker in Os\u200blo") == ["Tom\u200bBaker/X", "Os\u200blo/X"]


def test_to_etf_invisible_characters_are_omitted(nlp):
    def render_words(words):
        deps = ["ROOT", *["dep"] * (len(words) - 1)]
        return to_etf(Doc(nlp.vocab, words=words, heads=[0] * len(words), deps=deps))

    assert render_words(["\ufeffTom", "\u200b", "Baker\u2060"]) == render_words(["Tom", "Baker"])


@pytest.mark.parametrize(
    "entry, matching_text, other_text",
    [
        ("IT", "我在IT部门", "我在CITIC工作"),
        ("IT", "1.IT 部门", "我在IT2和4IT工作"),
        ("IT", "サーバーITの話", "私はCITICで働く"),
        ("IT", "ทำงานITที่", "ทำงานCITICที่"),
        ("IT", "我在ＩＴ部门", "我在ＣＩＴＩＣ工作"),
        ("МИР", "我在МИР工作", "我在ВЛАДИМИР工作"),
        ("مصر", "我在مصر工作", "我在مصرف工作"),
        ("12", "第12届", "在2012年，12.5和１２３"),
        ("AT", "在AT，T", "在AT&T工作"),
        ("北京", "A北京B", "南京"),
        ("ที", "ทีม", "ที่"),
    ],
)
def test_gazetteer_character_tokens_matches_whole_words_only(entry, matching_text, other_text):
    nlp = spacy.blank("zh")
    nlp.add_pipe("weak_gazetteer").add_entries({"X": [entry]})
    docs = nlp.pipe([matching_text, other_text])
    assert [len(doc.spans["weak_gazetteer"]) for doc in docs] == [1, 0]


def test_doc_majority_character_tokens_matches_whole_words_only(get_vote_texts):
    nlp = spacy.blank("zh")
    nlp.add_pipe("weak_regex").add_patterns({"X": ["^IT"]})
    nlp.add_pipe("weak_doc_majority", config={"source": "weak_regex"})
    assert get_vote_texts(nlp("IT部门在CITIC做IT"), "weak_doc_majority") == ["IT/X", "IT/X"]
