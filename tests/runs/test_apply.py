"""`spacy weak apply`: its records, formats, gold isolation and failures."""

import csv
import gzip
import json
import os
from pathlib import Path

import pytest
import spacy
from spacy.tokens import DocBin
from spacy.training import Example

from spacy_weak import read_docs, write_docs
from spacy_weak.runs import batches, inference
from spacy_weak.tokens.gold import read_gold

pytestmark = pytest.mark.usefixtures("plain_tokenizer")

CITIES = {"cities": {"entries": {"LOC": ["Oslo", "New York"]}}}
OSLO = {"start": 3, "end": 7, "text": "Oslo", "label": "LOC", "score": 1.0}
ADA = {"start": 0, "end": 3, "label": "PER"}
SPREADSHEET_TEXTS = [
    "=1+1 Oslo",
    "'= Oslo",
    "'\tOslo",
    "  @ada Oslo ",
    '😀 "a";b,\r\nNew York\r',
    "-5",
    "",
    "",
    "```",
]
BAG_OF_WORDS = {
    "@architectures": "spacy.TextCatBOW.v3",
    "exclusive_classes": True,
    "ngram_size": 1,
    "no_output_layer": False,
    "length": 16,
}
CODE = """
import spacy

def fail_on_boom(doc):
    if "boom" in doc.text:
        raise ValueError("boom")
    return []

def copy_visible_annotation(doc):
    if doc.ents or doc.cats or "gold" in doc.spans or "spans" in doc.user_data.get("meta", {}):
        yield 0, 1, "LOC"

spacy.registry.misc.register("fail_on_boom", func=lambda: fail_on_boom)
spacy.registry.misc.register("copy_visible_annotation", func=lambda: copy_visible_annotation)
"""


def read_records(path="out.jsonl"):
    return list(map(json.loads, Path(path).read_bytes().splitlines()))


def read_rows(path="out.csv"):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def list_entities(docs):
    return [(doc.text, [(x.start_char, x.end_char, x.label_) for x in doc.ents]) for doc in docs]


@pytest.fixture
def write_tagger(write_config):
    """Write rules.cfg with a gazetteer, an optional function of `CODE`, and a majority vote."""

    def write_files(function=None):
        sources = {"cities": {"factory": "weak_gazetteer"}}
        if function:
            Path("functions.py").write_text(CODE)
            sources["own"] = {"factory": "weak_function", "function": {"@misc": function}}
        write_config(CITIES, **sources, vote={"factory": "weak_majority", "labels": ["LOC"]})

    return write_files


@pytest.fixture
def write_classifier(write_config):
    def write_file(**settings):
        entries = {"TRAVEL|WORK": ["Oslo"], "FOOD": ["soup"]}
        write_config(
            {"words": {"entries": entries}},
            words={"factory": "weak_gazetteer", "extent": "document"},
            vote={"factory": "weak_class_majority", "labels": list(entries), **settings},
        )

    return write_file


def test_apply_any_field_types_keeps_fields_and_order(weak, write_tagger, write_jsonl, monkeypatch):
    monkeypatch.setattr(batches, "_MAX_DOCS", 2)
    records = [
        {"id": 2**70, "text": "In Oslo", "meta": {"a": [None]}, "note": None, "tags": ["news"]},
        {"id": None, "text": "", "answer": "Paris", "half": "\ud83d"},
        {"ID": ["007", 1.5], "Text": "In Oslo"},
        {"id": "", "text": " \n "},
    ]
    write_tagger()
    write_jsonl("in.jsonl", *records, "😀  Oslo")
    assert "Predicted 3 LOC." in weak("apply rules.cfg in.jsonl out.jsonl")
    records.append({"id": 5, "text": "😀  Oslo"})
    spans = [[OSLO], [], [OSLO], [], [OSLO]]
    assert read_records() == [x | {"spans": y} for x, y in zip(records, spans, strict=True)]


@pytest.mark.parametrize(
    ("name", "content", "expected_fields"),
    [
        ("in.txt", "\nIn Oslo\n", {"id": 1, "text": "In Oslo"}),
        ("in.json", '["In Oslo"]', {"id": 1, "text": "In Oslo"}),
        ("in.csv", "id;text;x\n007;   Oslo ; a\n", {"id": "007", "text": "   Oslo ", "x": " a"}),
        (
            "in.json",
            '[{"id": 4, "data": {"text": "In Oslo"}, "predictions": [{"result": []}]}]',
            {
                "id": 4,
                "data": {"text": "In Oslo"},
                "input_predictions": [{"result": []}],
                "text": "In Oslo",
            },
        ),
        (
            "in.jsonl",
            '{"text": "In Oslo", "answer": "ignore", "spans": 3, "input_spans": 4, "Label": "a|b"}',
            {
                "id": 1,
                "text": "In Oslo",
                "input_answer": "ignore",
                "input_input_spans": 3,
                "input_spans": 4,
                "input_Label": "a|b",
            },
        ),
    ],
)
def test_apply_input_format_gives_readable_record(
    weak, write_tagger, write_file, nlp, name, content, expected_fields
):
    write_tagger()
    write_file(name, content)
    weak(f"apply rules.cfg {name} out.jsonl")
    assert read_records() == [expected_fields | {"spans": [OSLO]}]
    assert list_entities(read_docs("out.jsonl", nlp)) == [
        (expected_fields["text"], [(3, 7, "LOC")])
    ]


@pytest.mark.parametrize(
    ("name", "content", "gold_key"),
    [
        ("in.jsonl", '{"words": ["In", "Oslo"], "tags": ["B-PER", "O"]}', "input_tags"),
        ("in.jsonl", '{"tokenized_text": ["In", "Oslo"], "ner": [[0, 0, "PER"]]}', "input_ner"),
        ("in.conll", "In B-PER\nOslo O\n", "input_spans"),
    ],
)
def test_apply_words_adds_text_and_token_offsets(
    weak, write_tagger, write_file, nlp, name, content, gold_key
):
    write_tagger()
    write_file(name, content)
    weak(f"apply rules.cfg {name} out.jsonl")
    (record,) = read_records()
    assert record["spans"] == [OSLO | {"start_token": 1, "end_token": 2}]
    assert "PER" in str(record[gold_key])
    assert list_entities(read_docs("out.jsonl", nlp)) == [("In Oslo", [(3, 7, "LOC")])]


@pytest.mark.parametrize("name", ["in.jsonl", "in.spacy", "shards"])
def test_apply_gold_in_input_is_hidden_and_renamed(weak, write_tagger, write_jsonl, nlp, name):
    write_tagger("copy_visible_annotation")
    write_jsonl("in.jsonl", {"id": "a", "text": "Ada in Oslo", "spans": [ADA], "cats": {"X": 1}})
    write_docs(read_docs("in.jsonl", nlp), "in.spacy")
    weak("parse blank:en in.jsonl shards")
    output = weak(f"apply rules.cfg {name} out.jsonl --code functions.py")
    assert "'spans' as 'input_spans'" in output
    (record,) = read_records()
    assert [span["text"] for span in record["spans"]] == ["Oslo"]
    assert (record["id"], record["input_cats"]) == ("a", {"X": 1})
    (doc,) = read_docs("out.jsonl", nlp, label_key="input_spans")
    assert read_gold(doc).spans == [(0, 1, "PER")]


def test_apply_imported_votes_are_aggregated(weak, write_config, write_jsonl):
    write_config(vote={"factory": "weak_majority", "labels": ["LOC"], "sources": ["llm"]})
    write_jsonl("in.jsonl", {"text": "In Oslo", "votes": {"llm": [[3, 7, "LOC"]]}, "ents": []})
    weak("apply rules.cfg in.jsonl out.jsonl")
    assert read_records()[0]["spans"] == [OSLO]


@pytest.mark.parametrize(
    "output", ["out.jsonl.gz", "out.csv", "out.csv.gz --span-rows", "out.spacy", "out"]
)
def test_apply_output_format_reads_back_exactly(
    weak, write_tagger, write_jsonl, nlp, output, monkeypatch
):
    monkeypatch.setattr(batches, "_MAX_DOCS", 2)  # one batch has only empty texts
    write_tagger()
    write_jsonl("in.jsonl", *SPREADSHEET_TEXTS, {"text": "Oslo", "=late": "+1"})
    weak(f"apply rules.cfg in.jsonl {output}")
    docs = list(read_docs(output.split()[0], nlp))
    assert [doc.text for doc in docs] == [*SPREADSHEET_TEXTS, "Oslo"]
    expected = [["Oslo"]] * 4 + [["New York"], [], [], [], [], ["Oslo"]]
    assert [[span.text for span in doc.ents] for doc in docs] == expected
    assert docs[-1].user_data["meta"] == {"=late": "+1"}


def test_apply_span_rows_escapes_formulas_and_is_scored(weak, write_tagger, write_jsonl):
    write_tagger()
    write_jsonl("in.jsonl", "= Oslo or New York", {"text": "Nowhere", "change": -5})
    weak("apply rules.cfg in.jsonl out.csv --span-rows")
    columns = ("weak_record", "text", "spans.start", "spans.text", "change")
    assert [tuple(map(row.get, columns)) for row in read_rows()] == [
        ("1", "'= Oslo or New York", "2", "Oslo", ""),
        ("1", "'= Oslo or New York", "10", "New York", ""),
        ("2", "Nowhere", "", "", "-5"),
    ]
    weak("evaluate rules.cfg out.csv --output scores.json")
    assert json.loads(Path("scores.json").read_text())["ents_f"] == 1


@pytest.mark.parametrize("output", ["out.jsonl", "out.csv"])
def test_apply_classifier_writes_label_and_scores(weak, write_classifier, write_jsonl, nlp, output):
    write_classifier()
    gold = {"text": "In Oslo", "label": "FOOD", "spans": [[3, 7, "LOC"]]}
    write_jsonl("in.jsonl", gold, "No vote", "")
    weak(f"apply rules.cfg in.jsonl {output}")
    assert [doc.cats for doc in read_docs(output, nlp)] == [{"TRAVEL|WORK": 1}, {}, {}]
    first, *_ = read_rows() if output == "out.csv" else read_records()
    assert (first["label"], first["input_label"]) == ("TRAVEL|WORK", "FOOD")
    assert float(first["label_score"]) > 0.5
    assert "predicts spans" in weak("apply rules.cfg in.jsonl out.csv --span-rows", fails=True)


def test_apply_multilabel_classifier_writes_lists(weak, write_classifier, write_jsonl):
    write_classifier(multilabel=True)
    write_jsonl("in.jsonl", "soup in Oslo", "")
    weak("apply rules.cfg in.jsonl out.jsonl")
    assert [sorted(x["label"]) for x in read_records()] == [["FOOD", "TRAVEL|WORK"], []]


def test_apply_spacy_components_match_their_pipeline(weak, write_jsonl):
    nlp = spacy.blank("en")
    nlp.add_pipe("textcat", config={"model": BAG_OF_WORDS})
    nlp.add_pipe("entity_ruler")
    examples = [Example.from_dict(nlp.make_doc("Ada"), {"cats": {"A": 1, "B": 0}})]
    nlp.initialize(lambda: examples)
    nlp.update(examples)
    nlp.get_pipe("entity_ruler").add_patterns([{"label": "LOC", "pattern": "Oslo"}])
    nlp.to_disk("model")
    write_jsonl("in.jsonl", {"text": "Ada in Oslo", "spans": [ADA], "label": "B"})
    write_docs(read_docs("in.jsonl", nlp), "in.spacy")
    weak("apply model in.spacy out.jsonl")
    weak("apply model in.spacy out.spacy")
    (record,), expected = read_records(), nlp("Ada in Oslo")
    (doc,) = DocBin().from_disk("out.spacy").get_docs(nlp.vocab)
    assert record["spans"] == [OSLO | {"start": 7, "end": 11, "score": None}]
    assert record["label"] == "A"
    assert record["scores"] == doc.cats == pytest.approx(expected.cats, abs=1e-4)
    assert list_entities([doc]) == list_entities([expected])


def test_apply_failing_document_keeps_earlier_output_or_is_skipped(weak, write_tagger, write_jsonl):
    write_tagger("fail_on_boom")
    write_jsonl("in.jsonl", "In Oslo", {"id": "x", "text": "boom"}, {"id": "y", "text": 1}, "End")
    Path("out.jsonl").write_text("earlier")
    command = "apply rules.cfg in.jsonl out.jsonl --code functions.py"
    assert "document 'x'" in weak(command, fails=True)
    assert Path("out.jsonl").read_text() == "earlier"
    assert not list(Path().glob(".out*"))
    assert "Skipped 2" in weak(f"{command} --skip-errors")
    assert [record["id"] for record in read_records()] == [1, 4]
    assert [record["id"] for record in read_records("out.jsonl.skipped.jsonl")] == ["x", "y"]
    assert "were skipped" in weak(f"{command} --skip-errors --skip 1 --limit 2", fails=True)


@pytest.mark.slow
def test_apply_two_processes_write_the_same_bytes(weak, write_tagger, write_jsonl, monkeypatch):
    monkeypatch.setattr(batches, "_MAX_DOCS", 3)
    write_tagger("fail_on_boom")
    write_jsonl("in.jsonl", *(f"{index} in Oslo" for index in range(40)), "boom")
    for count in (1, 2):
        weak(f"apply rules.cfg in.jsonl {count}.jsonl -n {count} -c functions.py --skip-errors")
    assert len(read_records("2.jsonl")) == 40
    assert Path("2.jsonl").read_bytes() == Path("1.jsonl").read_bytes()


def test_apply_above_lexeme_limit_frees_new_words(weak, write_tagger, write_jsonl, monkeypatch):
    pipelines, apply_pipeline = [], inference.apply_pipeline
    monkeypatch.setattr(
        "spacy_weak.cli.annotate.apply_pipeline",
        lambda nlp, *arguments: pipelines.append(nlp) or apply_pipeline(nlp, *arguments),
    )
    monkeypatch.setattr(batches, "_MAX_DOCS", 2)
    monkeypatch.setattr(inference, "_MAX_LEXEME_COUNT", -1)
    write_tagger()
    write_jsonl("in.jsonl", *(f"w{index} Oslo" for index in range(10)))
    weak("apply rules.cfg in.jsonl out.jsonl.gz")
    lines = gzip.decompress(Path("out.jsonl.gz").read_bytes()).splitlines()
    assert [json.loads(line)["spans"] for line in lines] == [[OSLO]] * 10
    assert "w9" not in pipelines[0].vocab.strings


def test_apply_empty_input_writes_empty_output(weak, write_tagger, write_jsonl):
    write_tagger()
    write_jsonl("in.jsonl")
    weak("apply rules.cfg in.jsonl out.jsonl")
    assert read_records() == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("rules.cfg texts/in.jsonl texts/in.jsonl", "would replace"),
        ("rules.cfg texts/in.jsonl link.jsonl", "would replace"),
        ("rules.cfg texts/in.jsonl texts", "would replace"),
        ("rules.cfg texts texts/out.jsonl", "inside the input directory"),
        ("rules.cfg texts out.conll", "write to a .jsonl"),
        ("rules.cfg texts out.jsonl --span-rows", "needs a .csv file"),
        ("rules.cfg missing.txt out.jsonl", "no such file"),
        ("rules.cfg texts out.jsonl --set components.vote.factory=weak_hmm", "is not fitted"),
        ("blank:en texts out.jsonl", "predicts nothing"),
    ],
)
def test_apply_invalid_arguments_are_rejected(weak, write_tagger, write_jsonl, arguments, message):
    write_tagger()
    Path("texts").mkdir()
    write_jsonl("texts/in.jsonl", "In Oslo")
    os.link("texts/in.jsonl", "link.jsonl")
    assert message in weak(f"apply {arguments}", fails=True)
    assert read_records("texts/in.jsonl") == [{"text": "In Oslo"}]


def test_annotate_and_export_without_aggregate_recommend_apply(weak, write_jsonl):
    write_jsonl("in.jsonl", "In Oslo")
    assert "spacy weak apply" in weak("annotate blank:en in.jsonl out.jsonl", fails=True)
    assert "spacy weak apply" in weak("export in.jsonl out.jsonl", fails=True)
