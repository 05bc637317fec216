"""Conversion of gold and aggregates to training data."""

import json
import random

import pytest
import spacy
import srsly
from voting import fit_and_annotate, format_votes, make_doc_with_votes

from spacy_weak import WeakError, read_docs, training_docs, write_docs
from spacy_weak.tokens.doc_utils import hash_text
from spacy_weak.tokens.gold import Gold, read_gold
from spacy_weak.tokens.gold_index import GoldIndex
from spacy_weak.training import splits as held_out
from spacy_weak.training.export import make_gold_docs, make_review_docs
from spacy_weak.training.spacy_readers import make_gold_reader

ADA, OSLO = {"start": 0, "end": 3, "label": "PER"}, {"start": 9, "end": 13, "label": "LOC"}
BINARY = [
    {"text": "Ada left Oslo", "spans": [ADA, {**OSLO, "label": "PER", "answer": "reject"}]},
    {"text": "Ada left Rome", "spans": [OSLO | {"label": "PER"}], "answer": "reject"},
]
CLASSES = [
    {"text": "a", "cats": {"A": 1}},
    {"text": "b", "label": "B", "answer": "reject"},
    {"text": "c", "label": ["B"]},
    {"text": "d", "label": []},
]


@pytest.mark.parametrize("name", ["b.jsonl", "b.spacy"])
def test_gold_reader_unannotated_class_is_missing(read, weak, nlp, name):
    read("a.jsonl", CLASSES)
    weak(f"convert a.jsonl {name}")
    expected = [{"A": 1}, {"B": 0}, {"A": 0, "B": 1, "C": 0}, {"A": 0, "B": 0, "C": 0}]
    for path in ("a.jsonl", name):
        references = [example.reference for example in make_gold_reader(path, ["C"])(nlp)]
        assert [doc.cats for doc in references] == expected
        assert not any(doc.has_annotation("ENT_IOB") for doc in references)


def test_make_gold_docs_empty_label_among_spans_has_no_classes(read):
    records = [{"text": "Ada", "label": [[0, 3, "PER"]]}, {"text": "Rain", "label": []}]
    assert read_gold(list(make_gold_docs(GoldIndex(read("a.jsonl", records)).values()))[1]) == Gold(
        []
    )


@pytest.mark.parametrize("name", ["b.jsonl", "b.spacy"])
def test_gold_reader_incorrect_spans_train_ner(read, weak, nlp, name):
    read("a.jsonl", BINARY)
    weak(f"convert a.jsonl {name}")
    examples = list(make_gold_reader(name)(nlp))
    assert [format_votes(x.reference, "incorrect_spans") for x in examples] == ["PER[2:3]"] * 2
    assert [x.get_aligned_ner() for x in examples] == [["U-PER", None, None], [None] * 3]
    nlp.add_pipe("ner", config={"incorrect_spans_key": "incorrect_spans"})
    nlp.initialize(lambda: examples)
    assert nlp.update(examples[1:])["ner"] > 0
    assert "can't represent" in weak("convert a.jsonl b.conll", fails=True)


def test_training_docs_partial_gold_keeps_missing_tokens(read, nlp):
    doc = make_doc_with_votes(nlp, "Bo ran", a="PER[0:1]")
    fit_and_annotate(nlp, "weak_majority", [doc])
    first, *_ = training_docs([doc], gold=read("a.jsonl", BINARY))
    assert format_votes(first, "incorrect_spans") == "PER[2:3]"
    assert not first[1].ent_iob


@pytest.mark.filterwarnings("ignore:.*no source fired")
@pytest.mark.parametrize("name", ["a.jsonl", "a.spacy", "a.conll"])
def test_write_docs_all_tokens_missing_reads_back_without_gold(nlp, tmp_path, name):
    doc = make_doc_with_votes(nlp, "It rained", a="")
    fit_and_annotate(nlp, "weak_majority", [doc])
    write_docs(training_docs([doc], unlabelled="missing"), tmp_path / name)
    assert not read_gold(next(read_docs(tmp_path / name, nlp)))


def test_review_docs_are_gold_only_if_accepted(read, nlp, tmp_path):
    doc = make_doc_with_votes(nlp, "😀 😀 Bo ran", a="PER[2:3]")
    fit_and_annotate(nlp, "weak_majority", [doc])
    write_docs(make_review_docs([doc], "out"), tmp_path / "a.jsonl")
    record = json.loads((tmp_path / "a.jsonl").read_text(encoding="utf-8"))
    docs = read("b.jsonl", [record, record | {"answer": "accept"}])
    assert list(map(read_gold, docs)) == [Gold(), Gold([(2, 3, "PER")])]


def split_docs(docs):
    holdout_docs = []
    return list(held_out.split_holdout(docs, holdout_docs)), holdout_docs


@pytest.mark.parametrize("limit, count", [(1000, 20), (6, 6)])
def test_holdout_split_is_independent_of_order(nlp, monkeypatch, limit, count):
    monkeypatch.setattr(held_out, "MAX_TEXTS", limit)
    docs = [nlp(f"text{space}{index}") for space in (" ", "  ") for index in range(200)]
    for index, doc in enumerate(docs):
        doc.cats = {"AB"[index % 2]: 1.0}
    train, holdout_docs = split_docs(docs)
    assert len(holdout_docs) == 2 * count
    assert sorted(map(id, train + holdout_docs)) == sorted(map(id, docs))
    assert {doc[-1].text for doc in holdout_docs}.isdisjoint(doc[-1].text for doc in train)
    assert limit < 200 or sum("A" in doc.cats for doc in holdout_docs) == count
    random.Random(0).shuffle(docs)
    assert set(split_docs(docs)[1]) == set(holdout_docs)


def test_holdout_split_small_corpus_needs_two_texts(nlp):
    assert list(map(len, split_docs([nlp("a"), nlp("b")]))) == [1, 1]
    with pytest.raises(WeakError, match="only one labelled text"):
        split_docs([nlp("a"), nlp("a")])


@pytest.mark.parametrize("path", ["train/dev.spacy", "x/../train/a/dev.spacy", "train", "dev.doc"])
def test_export_invalid_holdout_path_fails_before_writing(weak, tmp_path, path):
    assert path in weak(f"export labels train --held-out {path}", fails=True)
    assert not list(tmp_path.iterdir())


def test_imported_source_classes_and_partial_gold_yield_votes(read, nlp):
    records = [
        {"text": "Good day", "label": "POS"},
        {"text": "Crash", "label": "DOCS", "answer": "reject"},
        {"text": "Rain", "accept": []},
        BINARY[0],
    ]
    nlp.add_pipe("weak_imported", "tool").add_docs(read("a.jsonl", records))
    loaded = spacy.blank("en")
    loaded.add_pipe("weak_imported", "tool").from_bytes(nlp.get_pipe("tool").to_bytes())
    docs = list(loaded.pipe([" Good  day\n", "Crash", "Rain", "Ada\nleft Oslo", "Other"]))
    expected = ["POS[0:5]", "!DOCS[0:1]", "", "PER[0:1] !PER[3:4]"]
    assert [format_votes(doc, "tool") for doc in docs[:4]] == expected
    assert not docs[4].spans


def test_imported_source_format_1_loads(nlp):
    saved = {"version": 1, "data": {"votes": {hash_text("Ada left"): [[0, 3, "PER"]]}}}
    nlp.add_pipe("weak_imported", "tool").from_bytes(srsly.msgpack_dumps(saved))
    assert format_votes(nlp("Ada left"), "tool") == "PER[0:1]"
