"""Gold is never read by a component, never overwritten, and never made of predictions."""

import json
from pathlib import Path

import pytest
import spacy
from spacy.tokens import DocBin, Span
from voting import format_votes

from spacy_weak import read_docs
from spacy_weak.corpus.shards import Shard, ShardDirectory
from spacy_weak.tokens.gold import Gold, read_gold

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("plain_tokenizer")]

GOLD_CHECK_CODE = """
def check_gold_hidden(doc):
    assert not doc.ents and not doc.cats and not {"gold", "sc"} & set(doc.spans)
    return "A"
"""
GOLD_CHECK = {"factory": "weak_function", "function": {"@misc": "spacy_weak.Imported.v1"}}
GOLD_CHECK["function"]["path"] = "checks:check_gold_hidden"
MODEL, MAJORITY = {"factory": "weak_model"}, {"factory": "weak_majority", "labels": ["LOC"]}


@pytest.fixture
def ruler(weak, nlp):
    """A base model that finds Oslo, and mislabels Ada as LOC."""
    patterns = [{"label": "LOC", "pattern": word} for word in ("Oslo", "Ada")]
    base = spacy.blank("en")
    base.add_pipe("entity_ruler").add_patterns(patterns)
    base.to_disk("base")
    return {"source": "base", "component": "entity_ruler"}


def write_docbin(name, *docs):
    DocBin(docs=docs, store_user_data=True).to_disk(name)


@pytest.mark.parametrize("location", ["ents", "sc", "gold", "jsonl"])
def test_annotate_gold_in_any_location_is_hidden_and_restored(
    weak, nlp, write_config, write_jsonl, load_docs, location
):
    doc = nlp("Ada left Oslo")
    doc.cats = {"A": 1.0}
    if location == "ents":
        doc.ents = [Span(doc, 2, 3, "LOC")]
    else:
        doc.spans[location] = [Span(doc, 2, 3, "LOC")]
    write_docbin("in.spacy", doc)
    write_jsonl("in.jsonl", {"text": doc.text, "spans": [[9, 13, "LOC"]], "cats": doc.cats})
    Path("checks.py").write_text(GOLD_CHECK_CODE)
    write_config(check=GOLD_CHECK)
    input_path = "in.jsonl" if location == "jsonl" else "in.spacy"
    weak(f"annotate rules.cfg {input_path} out.spacy -c checks.py")
    weak("annotate rules.cfg out.spacy out -c checks.py")
    gold = read_gold(load_docs()[0])
    assert (gold.spans, gold.cats) == ([(2, 3, "LOC")], {"A": 1.0})


def test_report_gold_in_any_format_gives_same_score(weak, nlp, write_config, write_jsonl, ruler):
    write_config(ruler=ruler, model=MODEL, majority=MAJORITY)
    write_jsonl("texts.jsonl", "Oslo is cold")
    write_jsonl(
        "a.jsonl", {"text": "Ada left Oslo for Lima", "spans": [[9, 13, "LOC"], [18, 22, "LOC"]]}
    )
    write_docbin("b.spacy", *read_docs("a.jsonl", nlp))
    doc = nlp("Ada left Oslo for Lima")
    doc.ents = [Span(doc, 2, 3, "LOC"), Span(doc, 4, 5, "LOC")]
    doc[0].tag_ = "NNP"
    write_docbin("c.spacy", doc)
    weak("convert a.jsonl d.spacy")
    weak("parse base c.spacy e")
    weak("parse blank:en c.spacy f")
    for gold in ("a.jsonl", "b.spacy", "c.spacy", "d.spacy", "e", "f"):
        assert "model 50.0" in weak(f"report rules.cfg texts.jsonl page.html --gold {gold}")


def test_report_without_recognizer_rejects_gold_entities_as_votes(
    weak, nlp, write_config, write_jsonl, ruler
):
    write_config(model=MODEL, majority=MAJORITY)
    write_jsonl("texts.jsonl", "Oslo is cold")
    weak("parse base texts.jsonl parsed")
    doc = nlp("Lima is warm")
    doc.ents, doc[0].tag_ = [Span(doc, 0, 1, "LOC")], "NNP"
    write_docbin("gold.spacy", doc)
    output = weak("report rules.cfg parsed page.html --gold gold.spacy", fails=True)
    assert "entity recognizer" in output


def test_report_with_base_textcat_scores_against_gold(weak, nlp, write_config, write_jsonl):
    textcat = nlp.add_pipe("textcat")
    for label in "AB":
        textcat.add_label(label)
    nlp.initialize()  # its output layer is zero, so it predicts 0.5 for both
    nlp.to_disk("base")
    write_config(
        {"words": {"entries": {"A": ["a"], "B": ["b"]}}},
        textcat={"source": "base"},
        words={"factory": "weak_gazetteer", "extent": "document"},
        majority={"factory": "weak_class_majority", "labels": ["A", "B"]},
    )
    write_jsonl("gold.jsonl", {"text": "a", "label": "A"}, {"text": "b", "label": "B"})
    assert "model 100.0" in weak("report rules.cfg gold.jsonl page.html --gold gold.jsonl")


@pytest.mark.parametrize("name", ["parsed", "parsed.spacy"])
def test_parse_predicted_entities_become_votes_not_gold(
    weak, write_config, write_jsonl, load_docs, ruler, name
):
    write_jsonl("texts.jsonl", "Oslo is cold")
    weak(f"parse base texts.jsonl {name}")
    write_config(model=MODEL)
    weak(f"annotate rules.cfg {name} out")
    assert format_votes(load_docs()[0], "model") == "LOC[0:1]"
    assert read_gold(load_docs(name)[0]) == read_gold(load_docs()[0]) == Gold()


def test_aggregate_externally_parsed_docs_uses_entities_as_votes(
    weak, write_config, load_docs, en_model
):
    write_docbin("parsed.spacy", en_model("She lives in London."))
    write_config(model=MODEL, majority={**MAJORITY, "labels": ["GPE"]})
    weak("aggregate rules.cfg parsed.spacy out")
    assert format_votes(load_docs()[0], "majority") == "GPE[3:4]"


def test_annotate_format_1_predicted_entities_are_not_gold(weak, nlp, write_config, load_docs):
    doc = nlp("Oslo is cold")
    doc.ents = [Span(doc, 0, 1, "LOC")]
    shard, directory = Shard.from_docs([doc]), ShardDirectory(Path("parsed"))
    shard.made_by = {"ner": "abc", "<entities>": "set aside"}
    directory.commit([directory.add("0", shard)], lang="en", sizes=[1], made_by=shard.made_by)
    write_config(model=MODEL)
    weak("annotate rules.cfg parsed out")
    assert format_votes(load_docs()[0], "model") == "LOC[0:1]"
    assert not read_gold(load_docs()[0])


def test_parse_merged_tokens_realigns_gold_and_keeps_kb_ids(weak, nlp, load_docs):
    doc = nlp("Ada Quill left Oslo")
    doc.ents = [Span(doc, 3, 4, "LOC", kb_id="Q585")]
    write_docbin("in.spacy", doc)
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "PER", "pattern": "Ada Quill"}])
    nlp.add_pipe("merge_entities")
    nlp.to_disk("base")
    weak("parse base in.spacy out")
    (doc,) = load_docs()
    assert [(s.start, s.text, s.kb_id_) for s in doc.spans["gold"]] == [(2, "Oslo", "Q585")]


def test_aggregate_sc_group_named_as_source_is_votes(weak, nlp, write_config, load_docs):
    doc = nlp("Oslo is cold")
    doc.spans["sc"] = [Span(doc, 0, 1, "LOC")]
    write_docbin("in.spacy", doc)
    write_config(majority={**MAJORITY, "sources": ["sc"]})
    weak("aggregate rules.cfg in.spacy out")
    assert format_votes(load_docs()[0], "majority") == "LOC[0:1]"


def test_report_gold_without_votes_uses_corpus_votes_and_ignores_empty_file(
    weak, write_config, write_jsonl
):
    write_config(hmm={"factory": "weak_hmm", "labels": ["LOC"], "sources": ["llm"]})
    spans = [[0, 4, "LOC"]]
    write_jsonl("texts.jsonl", {"text": "Oslo is cold", "votes": {"llm": spans}})
    write_jsonl("gold.jsonl", {"text": "Oslo is cold", "spans": spans})
    write_jsonl("empty.jsonl")
    line = "report rules.cfg texts.jsonl page.html"
    assert "majority 100.0" in weak(f"{line} --gold gold.jsonl")
    assert "1 gold texts are not scored" in weak(f"{line} --gold gold.jsonl --fit-gold gold.jsonl")
    assert "gold" not in weak(f"{line} --gold empty.jsonl --fit-gold empty.jsonl").split("\n- ")[0]


def test_analyze_gold_with_external_votes_adds_pipeline_votes(weak, write_config, write_jsonl):
    write_config(
        {"words": {"entries": {"LOC": ["Oslo"]}}},
        words={"factory": "weak_gazetteer"},
        majority={**MAJORITY, "sources": ["words", "llm"]},
    )
    spans = [[0, 4, "LOC"], [8, 12, "LOC"]]
    write_jsonl("gold.jsonl", {"text": "Oslo or Lima", "spans": spans, "votes": {"llm": spans[1:]}})
    analysis = json.loads(weak("analyze rules.cfg gold.jsonl --gold gold.jsonl --json"))
    assert analysis["gold"]["model"]["entity"]["f1"] == 1
