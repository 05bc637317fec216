import json
import pickle
import random

import pytest
import spacy
from etf.etf_fixtures import BOUGHT, SLIPPAGE, TABLE_1, make_parsed_doc
from spacy.tokens import Doc, DocBin, Span
from thinc.api import Config

from spacy_weak import WeakError
from spacy_weak.tokens.votes import read_votes

DEAL = {
    "id": 3,
    "main": "<nsubj_(?P<_v><<<BUY>>>)>(?P<Buyer>.*?)</nsubj_(?P=_v)>.*?"
    "<dobj_(?P=_v)>(?P<Bought>.*?)</dobj_(?P=_v)>",
}
EXPONENTIAL = {"id": 9, "on": "plain", "main": r"(?P<X>(a|aa)+)\1$"}


def add_matcher(nlp, *patterns, **config):
    etf = nlp.add_pipe("weak_etf_matcher", name="etf", config=config)
    numbered = [
        {"id": i, "main": p} if isinstance(p, str) else {"id": i, **p}
        for i, p in enumerate(patterns)
    ]
    etf.add_patterns(numbered, variables={"BUY": "bought|acquired"})
    return etf


def get_labelled_texts(doc):
    return [(span.text, span.label_) for span in doc.spans["etf"]]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("(?P<X>heik)", ["Sheikh"]),
        ("(?P<X><PERSON>)", []),
        ("(?P<X>army[ ].*?<VBD>)", ["Army"]),
        ({"main": "(?P<X>>army )", "case_sensitive": True}, []),
        ({"main": "(?P<X>>Army )", "case_sensitive": True}, ["Army"]),
        ({"main": "(?P<X> rmy|rmy arr)", "on": "plain"}, ["Army arrested"]),
        ({"outer": "<pobj_with>(?P<select>.*)", "main": "^(?P<X>[^ ]*)"}, ["the"]),
        ({"outer": "<ORG>(?P<select>.*?)</ORG>", "main": "(?P<X>[^ ]* [^ ]*)$"}, ["Army"]),
        ("<ORG>(?:(?P<X><NNP>[^ ]* </NNP>))+", ["Indian", "Army"]),
        ("(?P<X>>two )|(?P<Y>>absent )", ["two"]),
    ],
)
def test_named_group_extracts_tokens_with_matched_characters(nlp, pattern, expected):
    doc = add_matcher(nlp, pattern)(make_parsed_doc(TABLE_1))
    assert [span.text for span in doc.spans["etf"]] == expected


@pytest.mark.parametrize("on", ["etf", "plain"])
def test_scope_only_document_crosses_sentences(nlp, on):
    main = "Labs.*?(?P<{}>Frequent)"
    etf = add_matcher(
        nlp,
        {"main": main.format("SENT"), "on": on},
        {"main": main.format("DOC"), "on": on, "scope": "document"},
    )
    assert get_labelled_texts(etf(make_parsed_doc(BOUGHT, SLIPPAGE))) == [("Frequent", "DOC")]


@pytest.mark.parametrize("scope", ["sentence", "document"])
@pytest.mark.parametrize("on", ["etf", "plain"])
def test_embedded_type_matches_longest_phrase(nlp, on, scope):
    etf = add_matcher(
        nlp,
        {"id": 5, "main": "(?P<Again>[[[ A ]]])", "on": on, "scope": scope},
        {"id": 1, "main": "<dobj_bought>(?P<A>(?P<A>[^ ]* ).*?)</dobj_bought>"},
    )
    earlier = "ZORP/NN/dep/0 labs/NN/dep/1 Zorps/NN/dep/1 xZorp/NN/dep/1 zorp/NN/dep/1"
    again = [
        text
        for text, label in get_labelled_texts(etf(make_parsed_doc(earlier, BOUGHT)))
        if label == "Again"
    ]
    assert again == ["ZORP labs", "zorp", "Zorp Labs"]
    assert get_labelled_texts(etf(make_parsed_doc(earlier))) == []


def test_embedded_type_is_escaped_and_follows_case_sensitive(nlp):
    etf = add_matcher(
        nlp, "<NNP>(?P<A>[^ ]*)", {"main": "<NN>(?P<B>[[[A]]])", "case_sensitive": True}
    )
    doc = etf(make_parsed_doc("a.(/NNP/ROOT/0 ab(/NN/dep/1 A.(/NN/dep/1 a.(/NN/dep/1"))
    assert read_votes(doc, "etf") == [(0, 1, "A"), (3, 4, "B")]


def test_embedded_type_hundreds_of_phrases_match(nlp):
    rng = random.Random(0)
    words = ["".join(rng.choices("abAB", k=rng.randint(1, 7))) for _ in range(600)]
    tags = ["NNP"] * 200 + ["NN"] * 400
    doc = Doc(nlp.vocab, words, tags=tags, deps=["dep"] * 600, heads=[0] * 600)
    doc = add_matcher(nlp, "<NNP>(?P<A>[^ ]*)", "(?P<B>[[[A]]])")(doc)
    known = {word.lower() for word in words[:200]}
    starts = [span.start for span in doc.spans["etf"] if span.label_ == "B"]
    assert starts == [i for i, word in enumerate(words) if word.lower() in known]


@pytest.mark.slow
def test_embedded_type_hundreds_of_nested_phrases_match(nlp):
    doc = Doc(nlp.vocab, ["a"] * 250, deps=["dobj"] * 250, heads=[0, *range(249)])
    doc = add_matcher(nlp, "<dobj_a>(?=(?P<A>.*))", "(?P<B>[[[A]]])")(doc)
    assert len(doc.spans["etf"]) == 251
    assert (0, 250, "B") in read_votes(doc, "etf")


def test_records_after_docbin_keep_mentions_linked(nlp):
    etf = add_matcher(nlp, DEAL, label_map={"Bought": "ORG"})
    doc = make_parsed_doc(BOUGHT, SLIPPAGE, BOUGHT)
    doc.user_data["id"] = "d1"
    saved = DocBin(docs=[etf(doc)], store_user_data=True).to_bytes()
    records = etf.records(next(DocBin(store_user_data=True).from_bytes(saved).get_docs(nlp.vocab)))
    assert json.loads(json.dumps(records))[0] == {
        "id": "d1",
        "pattern": 3,
        "mentions": [
            {"label": "Buyer", "text": "Acme", "start": 0, "end": 4}
            | {"token_start": 0, "token_end": 1},
            {"label": "ORG", "text": "Zorp Labs", "start": 12, "end": 21}
            | {"token_start": 2, "token_end": 4},
        ],
    }
    assert [mention["token_start"] for mention in records[1]["mentions"]] == [16, 18]
    assert etf.labels == ("Buyer", "ORG")


def test_two_patterns_same_span_give_one_vote_and_two_records(nlp):
    etf = add_matcher(nlp, "(?P<X>Acme)", "(?P<X>cme)")
    for doc in etf.pipe([make_parsed_doc(BOUGHT), make_parsed_doc(BOUGHT)]):
        assert get_labelled_texts(doc) == [("Acme", "X")]
        assert [record["pattern"] for record in etf.records(doc)] == [0, 1]


def test_records_omit_excluded_mentions(nlp):
    etf = add_matcher(nlp, DEAL, exclude=["taken"])
    doc = make_parsed_doc(BOUGHT)
    doc.spans["taken"] = [Span(doc, 0, 1, "X")]
    assert [m["text"] for m in etf.records(etf(doc))[0]["mentions"]] == ["Zorp Labs"]


def test_whole_text_votes_span_document(nlp):
    etf = add_matcher(
        nlp, "(?P<DEAL>>bought )", "<ORG>(?P<FIRM>)", "(?P<NO>>zzz )", whole_text=True
    )
    assert read_votes(etf(make_parsed_doc(BOUGHT, BOUGHT)), "etf") == [
        (0, 10, "DEAL"),
        (0, 10, "FIRM"),
    ]
    assert read_votes(etf(make_parsed_doc(SLIPPAGE)), "etf") == []


def test_annotate_ents_longest_mention_replaces_entities(nlp):
    etf = add_matcher(nlp, "(?P<Short>Labs)", "(?P<Long>>bought.*>Labs)", annotate_ents=True)
    doc = etf(make_parsed_doc(BOUGHT, vocab=nlp.vocab))
    assert [(e.text, e.label_) for e in doc.ents] == [("Acme", "ORG"), ("bought Zorp Labs", "Long")]
    assert len(doc.spans["etf"]) == 2


def test_earlier_gazetteer_gives_tags(nlp):
    nlp.add_pipe("weak_gazetteer", name="firms").add_entries({"FIRM": ["Acme", "Zorp Labs"]})
    etf = add_matcher(
        nlp,
        "<dobj_bought>[^ ]*<GAZ_firms>(?P<A>.*?)</GAZ_firms>",
        "<nsubj_bought>[^ ]*<GAZ_FIRM>(?P<B>.*?)</GAZ_FIRM>",
    )
    assert get_labelled_texts(nlp(make_parsed_doc(BOUGHT, vocab=nlp.vocab))) == [
        ("Acme", "B"),
        ("Zorp Labs", "A"),
    ]
    assert etf.reads == ["firms"]
    nlp.remove_pipe("firms")
    with pytest.raises(WeakError, match="no weak_gazetteer comes before"):
        etf(make_parsed_doc(BOUGHT))


def test_unparsed_doc_raises_only_for_etf_patterns(nlp):
    etf = add_matcher(nlp, {"main": r"(?P<X>\d+)", "on": "plain"})
    assert get_labelled_texts(nlp("Room 101")) == [("101", "X")]
    etf.add_patterns([DEAL])
    assert get_labelled_texts(nlp("")) == get_labelled_texts(nlp(" ")) == []
    with pytest.raises(WeakError, match="'etf' needs a dependency parse.*Room 101"):
        nlp("Room 101")


def test_phrase_tags_without_pos_warn(nlp):
    with pytest.warns(UserWarning, match="no `pos_`"):
        add_matcher(nlp, "<DNP_a>(?P<X>.*)")(Doc(nlp.vocab, ["a"], deps=["ROOT"], heads=[0]))


def test_add_patterns_invalid_pattern_adds_none(nlp):
    etf = nlp.add_pipe("weak_etf_matcher")
    with pytest.raises(WeakError, match="Pattern 2"):
        etf.add_patterns([{"id": 1, "main": "(?P<X>a)"}, {"id": 2, "main": "("}])
    with pytest.raises(WeakError, match="has no patterns"):
        etf(make_parsed_doc(BOUGHT))


def test_timeout_error_names_pattern_and_document(nlp):
    add_matcher(nlp, EXPONENTIAL, timeout=0.05)
    doc = nlp.make_doc("a" * 80 + "b")
    doc.user_data["id"] = "d7"
    with pytest.raises(WeakError, match="Pattern 9 of 'etf' ran out of time.*'d7'"):
        nlp(doc)


def test_on_timeout_warn_skips_pattern(nlp):
    add_matcher(
        nlp,
        EXPONENTIAL,
        {"id": 10, "on": "plain", "main": "(?P<Y>b)"},
        timeout=0.05,
        on_timeout="warn",
    )
    with pytest.warns(UserWarning, match="Pattern 9.*skipped"):
        assert read_votes(nlp("a" * 80 + "b"), "etf") == [(0, 1, "Y")]


def test_initialize_path_patterns_survive_saving(tmp_path):
    path = tmp_path / "rules.toml"
    path.write_text("[[patterns]]\nid = 1\n" + r"main = '\b(?P<X>Labs)\b.*$'")
    config = f"""
[nlp]
lang = "en"
pipeline = ["etf"]
[components]
[components.etf]
factory = "weak_etf_matcher"
[initialize]
[initialize.components]
[initialize.components.etf]
path = {json.dumps(str(path))}
"""
    nlp = spacy.util.load_model_from_config(Config().from_str(config), auto_fill=True)
    nlp.initialize()
    nlp.initialize()
    nlp.to_disk(tmp_path / "saved")
    path.unlink()
    etf = nlp.get_pipe("etf")
    assert get_labelled_texts(etf(make_parsed_doc(BOUGHT))) == [("Labs", "X")]
    for copy in (spacy.load(tmp_path / "saved").get_pipe("etf"), pickle.loads(pickle.dumps(etf))):
        assert get_labelled_texts(copy(make_parsed_doc(BOUGHT))) == [("Labs", "X")]
        assert copy.to_bytes() == etf.to_bytes()


def test_edit_moves_mentions_and_keeps_them_linked(nlp):
    edit = {"@misc": "spacy_weak.Edit.v1", "trim_right": {"LOWER": "labs"}}
    etf = add_matcher(nlp, DEAL, edit=edit)
    doc = etf(make_parsed_doc(BOUGHT))
    assert get_labelled_texts(doc) == [("Acme", "Buyer"), ("Zorp", "Bought")]
    [record] = etf.records(doc)
    assert [mention["text"] for mention in record["mentions"]] == ["Acme", "Zorp"]


@pytest.mark.parametrize("text", ["isn’t", "Cafe\u0301", "café", "STRASSE", "İzmir"])
def test_word_variable_matches_unicode_variants(nlp, text):
    etf = nlp.add_pipe("weak_etf_matcher", name="etf")
    words = ["isn't", "café", "izmir", *(["straße"] if text == "STRASSE" else [])]
    etf.add_patterns([{"id": 1, "on": "plain", "main": "(?P<X><<<W>>>)"}], {"W": words})
    assert get_labelled_texts(nlp(f"a {text} b")) == [(text, "X")]
