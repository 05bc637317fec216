"""Unknown labels in responses and examples, and quotes that are part of a token."""

import json

import pytest
import spacy
import srsly
from llm.mock_server import format_entities
from spacy.tokens import Doc, Span

from spacy_weak.errors import WeakError

pytestmark = pytest.mark.filterwarnings("ignore:'llm' so far")


@pytest.mark.parametrize("task", ["spans", "classes", "multilabel"])
def test_response_only_unknown_label_writes_no_group(server, build_pipeline, task):
    content = (
        format_entities(("Oslo", "CITY")) if task == "spans" else json.dumps({"labels": ["CITY"]})
    )
    server.respond = lambda *_: content
    nlp = build_pipeline(task=task)
    assert "llm" not in nlp("Oslo").spans
    assert nlp.get_pipe("llm").counts == {"unknown label": 1}


@pytest.mark.parametrize("label", ["PERSON", "per"])
@pytest.mark.parametrize("task", ["spans", "classes"])
def test_example_unknown_label_raises(build_pipeline, label, task):
    nlp = build_pipeline(labels=["PER", "LOC"], task=task)
    doc = nlp.make_doc("Ada")
    if task == "spans":
        doc.ents = [Span(doc, 0, 1, label)]
    else:
        doc.cats = {label: 1}
    with pytest.raises(WeakError, match=f"'Ada' has the label '{label}'.*'PER'"):
        nlp.get_pipe("llm").add_examples([doc])


def test_example_valid_only_for_other_task_raises_before_request(server, build_pipeline):
    nlp = build_pipeline()
    doc = nlp.make_doc("Ada")
    doc.ents, doc.cats = [Span(doc, 0, 1, "PER")], {"LOC": 1}
    nlp.get_pipe("llm").add_examples([doc])
    with pytest.raises(WeakError, match="has the label 'PER'"):
        nlp("Oslo")
    assert not server.requests


def test_example_unknown_label_in_format_1_keeps_its_prompt(server, build_pipeline, tmp_path):
    build_pipeline().to_disk(tmp_path / "old")
    example = ["Acme in Oslo", [["Acme", "ORG"], ["Oslo", "LOC"]], None]
    data = {"template": None, "examples": [example], "home": None}
    srsly.write_msgpack(tmp_path / "old/llm/data.msgpack", {"version": 1, "data": data})
    spacy.load(tmp_path / "old")("Oslo")
    assert server.requests[0]["messages"][2]["content"] == format_entities(("Oslo", "LOC"))


@pytest.mark.parametrize(
    ("lang", "text", "quotes", "expected"),
    [
        ("tr", "Deniz dün Ankara'ya gitti.", ["Ankara"], ["Ankara'ya"]),
        ("tr", "Ankara ve Ankara’da", ["Ankara"], ["Ankara", "Ankara’da"]),
        ("tr", "İZMİR'DE kaldı", ["İzmir"], ["İZMİR'DE"]),
        ("tr", "Dün New\nYork'ta kaldı", ["New York"], ["New\nYork'ta"]),
        ("xx", "나는 서울에서 부산으로 갔다", ["서울", "부산"], ["서울에서", "부산으로"]),
        ("xx", "서울 그리고 서울에", ["서울", "서울"], ["서울", "서울에"]),
        ("de", "Berlins Bürgermeister mag Ulms Dom", ["Berlin", "Ulm"], ["Berlins", "Ulms"]),
        ("de", "Der Siemens-Chef kam", ["Siemens"], ["Siemens-Chef"]),
        ("de", "Mu\u0308nchens Dom", ["München"], ["Mu\u0308nchens"]),
        ("ar", "زار دمشق وبغداد", ["بغداد"], ["وبغداد"]),
        ("ar", "سافر للقاهرة", ["القاهرة"], ["للقاهرة"]),
        ("he", "הוא גר בירושלים", ["ירושלים"], ["בירושלים"]),
        ("en", "Adam at CITIC in 2020 paid 3.50", ["Ada", "IT", "20", "50"], []),
        ("en", "Don says Don't", ["Don"], ["Don"]),
    ],
)
def test_quote_with_affix_votes_on_token(server, build_pipeline, lang, text, quotes, expected):
    server.respond = lambda *_: format_entities(*((quote, "LOC") for quote in quotes))
    doc = build_pipeline(spacy.blank(lang))(text)
    assert [span.text for span in doc.spans.get("llm", [])] == expected


def test_selection_source_with_weight_zero_is_ignored(server, build_pipeline):
    nlp = build_pipeline(spacy.blank("xx"), only="uncovered")
    config = {"labels": ["LOC"], "sources": ["on", "off", "llm"], "weights": {"off": 0}}
    nlp.add_pipe("weak_majority", config=config)
    doc = Doc(nlp.vocab, words=["Oslo"], spaces=[False])
    doc.spans["on"], doc.spans["off"] = [], [Span(doc, 0, 1, "LOC")]
    nlp(doc)
    assert server.texts == ["Oslo"]
