import pickle

import pytest
import spacy
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_info, threadpool_limits

from spacy_weak import WeakError
from spacy_weak.matcher.overlaps import merge_adjacent
from spacy_weak.ml.spacy_models import load_pipeline
from spacy_weak.ml.truecase import estimate_forms, truecase_text
from spacy_weak.pipeline.function import reference
from spacy_weak.tokens.labels import convert_tags_to_spans


@pytest.fixture
def ruler(tmp_path):
    """A saved pipeline that finds Oslo, also inside "Oslo/Lima", and Ada Quill."""
    other = spacy.blank("xx")
    patterns = [{"label": "GPE", "pattern": "Oslo"}, {"label": "PER", "pattern": "Ada Quill"}]
    other.add_pipe("entity_ruler").add_patterns(patterns)
    other.add_pipe("span_ruler").add_patterns([{"label": "FIRST", "pattern": "Ada"}])
    other.to_disk(tmp_path / "ruler")
    return str(tmp_path / "ruler")


def test_weak_model_without_model_votes_doc_entities(nlp, add_source):
    votes = add_source("weak_model", label_map={"GPE": "LOC"})
    with pytest.raises(WeakError, match="entity recognizer"):
        votes("Oslo")
    nlp.add_pipe("entity_ruler", first=True).add_patterns([{"label": "GPE", "pattern": "Oslo"}])
    assert votes("In Oslo") == ["Oslo/LOC"]
    assert votes("In Lima") == votes("") == []


def test_weak_model_other_pipeline_leaves_doc_unchanged(nlp, add_source, ruler):
    assert add_source("weak_model", model=ruler)("Ada Quill in Oslo") == [
        "Ada Quill/PER",
        "Oslo/GPE",
    ]
    assert add_source("weak_model", model=ruler, spans_key="ruler")("Ada Quill") == ["Ada/FIRST"]
    assert not nlp("Ada Quill").ents


def test_weak_model_other_tokenization_is_aligned_and_counted(add_source, parse_markup, ruler):
    votes = add_source("weak_model", model=ruler)
    with pytest.warns(UserWarning, match="cuts a token"):
        assert votes(parse_markup("in Oslo/Lima")) == ["Oslo/Lima/GPE"]
    assert votes.source.misaligned == 1


@pytest.mark.parametrize("factory", ["weak_model", "weak_transformer"])
@pytest.mark.slow
def test_model_source_missing_model_raises_on_first_call(nlp, tmp_path, factory):
    nlp.add_pipe(factory, config={"model": str(tmp_path / "absent")})
    nlp.to_disk(tmp_path / "saved")
    loaded = spacy.load(tmp_path / "saved")
    with pytest.raises(WeakError, match="Can't load .*absent"):
        loaded("Oslo")


def test_truecase_single_case_lines_are_restored(nlp):
    forms = estimate_forms(
        ["We met NATO in Oslo. The bank isn't in the city, I sing or ring.", "ALL IN CAPS"]
    )
    text = "THE BANK ISN'T IN OSLO\nwe met nato zorping in zorp\nA mixed BANK"
    expected = "The bank isn't in Oslo\nWe met NATO zorping in Zorp\nA mixed BANK"
    assert truecase_text(nlp(text), forms) == expected


@pytest.mark.parametrize(
    "name, text",
    [
        ("a.txt", "We live in Oslo"),
        ("a.jsonl", '{"text": "We live in Oslo"}'),
        ("a.json", '{"oslo": {"Oslo": 0.9, "OSLO": 0.1}}'),
    ],
)
def test_weak_model_truecase_passes_restored_text(add_source, ruler, write_file, name, text):
    votes = add_source("weak_model", model=ruler, truecase=True)
    with pytest.raises(WeakError, match="learn_case"):
        votes("IN OSLO")
    votes.source.initialize(path=write_file(name, text))
    assert votes("IN OSLO") == ["OSLO/GPE"]


@pytest.mark.parametrize(
    "tags, expected",
    [
        ("B-A I-A B-A O I-B I-A", [(0, 2, "A"), (2, 3, "A"), (4, 5, "B"), (5, 6, "A")]),
        ("U-A B-A L-A I-A S-A", [(0, 1, "A"), (1, 3, "A"), (3, 4, "A"), (4, 5, "A")]),
        ("LOC LOC O NON-PROFIT", [(0, 2, "LOC"), (3, 4, "NON-PROFIT")]),
    ],
)
def test_spans_from_tags_any_scheme_returns_spans(tags, expected):
    assert convert_tags_to_spans(tags.split()) == expected


STARS = {"1": 0.3, "2": 0.3, "5": 0.4}
TOPICS = {"A": 0.9, "B": 0.6, "C": 0.05}


@pytest.mark.parametrize(
    "cats, config, expected",
    [
        (STARS, {}, []),
        (STARS, {"neutral": "N"}, ["N"]),
        (STARS, {"threshold": 0.2}, ["5"]),
        (STARS, {"label_map": {"1": "BAD", "2": "BAD"}}, ["BAD"]),
        (STARS, {"threshold": 0, "label_map": {"5": None}}, []),
        ({"A": 0.5, "B": 0.5}, {}, []),
        (TOPICS, {}, ["A", "B"]),
        (TOPICS, {"threshold": 0.8, "veto_below": 0.1}, ["!C", "A"]),
    ],
)
def test_weak_classifier_probabilities_become_votes(nlp, add_source, cats, config, expected):
    votes = add_source("weak_classifier", classifier={"@misc": "spacy_weak.Textcat.v1"}, **config)
    doc = nlp.make_doc("a b")
    doc.cats = cats
    assert votes(doc) == [f"a b/{label}" for label in expected]


def test_weak_classifier_textcat_pipeline_votes_or_raises(add_source, ruler, tmp_path):
    other = spacy.blank("en")
    other.add_pipe("textcat_multilabel").add_label("A")
    other.initialize()
    other.to_disk(tmp_path / "textcat")
    classifier = {"@misc": "spacy_weak.Textcat.v1", "model": str(tmp_path / "textcat")}
    assert add_source("weak_classifier", classifier=classifier, threshold=0)("Hi") == ["Hi/A"]
    with pytest.raises(WeakError, match="No textcat"):
        add_source("weak_classifier", classifier={**classifier, "model": ruler})("Hi")


@pytest.mark.parametrize("model", [MultinomialNB, LinearSVC])
def test_weak_classifier_sklearn_estimator_votes(add_source, model):
    def fit_estimator():
        return make_pipeline(CountVectorizer(), model()).fit(["win cash", "see you"], [1, 0])

    classifier = {"@misc": "spacy_weak.Sklearn.v1", "load": reference(fit_estimator)}
    votes = add_source(
        "weak_classifier", classifier=classifier, label_map={"1": "SPAM", "0": "HAM"}
    )
    assert votes("win") + votes("you") + votes("") == ["win/SPAM", "you/HAM"]


@pytest.mark.slow
def test_sources_pickled_or_reloaded_vote_identically(
    nlp, add_source, add_function, get_vote_texts, ruler
):
    add_source("weak_model", model=ruler)
    add_source("weak_gazetteer", {"X": ["Oslo", [{"LOWER": "in"}]]})
    add_source("weak_regex", {"X": [r"\$\d+$"]})
    add_source("weak_lexicon", {"good": 1}, negators=["not"])
    add_source(
        "weak_spans",
        source="source0",
        edit={"@misc": "spacy_weak.Edit.v1", "trim_left": {"TEXT": "Ada"}},
    )
    add_source("weak_doc_history", source="source0")
    add_function("CueWords", source="source0", cues={"X": ["in"]})
    for name in ("Money", "CapitalizedNames", "FirstNames"):
        add_function(name, **({"names": ["Ada"]} if name == "FirstNames" else {}))

    def get_all_votes(pipeline):
        doc = pipeline("Ada Quill is good in Oslo, and Quill has $5")
        return [get_vote_texts(doc, name) for name in pipeline.pipe_names]

    expected = get_all_votes(nlp)
    assert all(expected)
    assert get_all_votes(pickle.loads(pickle.dumps(nlp))) == expected
    assert (
        get_all_votes(spacy.util.load_model_from_config(nlp.config).from_bytes(nlp.to_bytes()))
        == expected
    )


def test_join_adjacent_spans_are_merged(nlp):
    doc = nlp("Zorp World Bank and Oslo-Lima - Rome")
    votes = [(0, 1, "PER"), (1, 3, "ORG"), (4, 5, "LOC"), (6, 7, "LOC"), (8, 9, "LOC")]
    assert merge_adjacent(doc, votes) == [(0, 3, "ORG"), (4, 7, "LOC"), (8, 9, "LOC")]


@pytest.mark.slow
def test_load_pipeline_matches_spacy_and_restores_thread_count(en_model):
    text = "Ada Quill left Oslo for Lima on 3 March, and Acme paid her $750."
    with threadpool_limits(2):
        before = threadpool_info()
        doc = load_pipeline("en_core_web_sm")(text)
        assert threadpool_info() == before
    assert doc.to_json() == en_model(text).to_json() and doc.ents
