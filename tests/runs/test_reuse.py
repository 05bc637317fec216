"""Stored votes are reused if and only if their sources are unchanged."""

import os
import pickle
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import spacy
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import Pipeline, make_pipeline
from spacy.tokens import Token
from voting import format_votes

from spacy_weak.cli.options import make_session
from spacy_weak.corpus.shards import ShardDirectory
from spacy_weak.ml.huggingface import Transformer
from spacy_weak.pipeline.sources.model import PipelineSource
from spacy_weak.runs.shard_builder import ShardBuilder

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("plain_tokenizer")]

CODE = """
import pickle, spacy, helper

def first(doc):
    if doc[0].text == "Bad":
        raise ValueError("no good")
    return [(0, 1, helper.LABEL)]

spacy.registry.misc("first")(lambda: first)
spacy.registry.misc("entries")(lambda: {helper.LABEL: ["Oslo"]})
spacy.registry.misc("label")(lambda: helper.LABEL)

@spacy.Language.component("marking")
def marking(doc):
    doc.ents = doc.ents or [spacy.tokens.Span(doc, 0, 1, helper.LABEL)]
    return doc

def classify(docs):
    with open("calls.log", "a") as log:
        log.write("x" * len(docs))
    return [{label: 1.0 for _, _, label in first(doc)} for doc in docs]

def load(path):
    with open(path, "rb") as file:
        return pickle.load(file)
"""
RUN = "rules.cfg texts.jsonl out --code scripts/mine.py"
MAJORITY = {"factory": "weak_majority", "labels": ["A", "B"]}
GAZETTEER = {"factory": "weak_gazetteer"}
FIRST = {"factory": "weak_function", "function": {"@misc": "first"}}
BASE = ["tok2vec", "tagger", "parser", "attribute_ruler", "lemmatizer", "ner"]
TEXTS = ["Oslo shares fell. Fed buys time, that cat saw", "Buffalo police man guards like trains"]


def make_import_block(name):
    return {"@misc": "spacy_weak.Imported.v1", "path": f"mine:{name}"}


def set_label(label):
    """Edit helper.py without changing its size or mtime, which the bytecode cache compares."""
    Path("scripts/helper.py").write_text(f"LABEL = {label!r}")
    os.utime("scripts/helper.py", (0, 0))


@pytest.fixture(autouse=True)
def project(write_jsonl, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    Path("scripts").mkdir()
    Path("scripts/mine.py").write_text(CODE)
    set_label("A")
    write_jsonl("texts.jsonl", *TEXTS)


@pytest.fixture
def doc_counts(monkeypatch):
    """The number of documents that each component has processed."""
    counts, pipe_docs = Counter(), ShardBuilder._pipe_docs

    def count_and_pipe_docs(self, name, docs):
        counts[name] += len(docs)
        return pipe_docs(self, name, docs)

    monkeypatch.setattr(ShardBuilder, "_pipe_docs", count_and_pipe_docs)
    return counts


@pytest.mark.parametrize(
    "components",
    [
        {"source": FIRST},
        {"source": {**FIRST, "function": make_import_block("first")}},
        {"source": {"factory": "weak_classifier", "classifier": make_import_block("classify")}},
        {"marking": {"factory": "marking"}, "source": {"factory": "weak_model"}},
        {"other": FIRST, "source": {"factory": "weak_spans", "source": "other"}},
        {"other": GAZETTEER, "source": {"factory": "weak_spans", "source": "other"}},
        {"other": GAZETTEER, "source": {"factory": "weak_model", "spans_key": "other"}},
    ],
)
def test_commands_edited_helper_module_use_new_code(weak, write_config, load_docs, components):
    entries = {"other": {"entries": {"@misc": "entries"}}}
    write_config(
        entries if GAZETTEER in components.values() else {}, **components, majority=MAJORITY
    )
    weak(f"annotate {RUN}")
    for label, line in [
        ("B", "aggregate rules.cfg out labels"),
        ("A", "aggregate rules.cfg labels labels"),
        ("B", "report rules.cfg out page.html --cache labels"),
        ("A", "annotate rules.cfg texts.jsonl labels"),
        ("B", "annotate rules.cfg texts.jsonl labels"),
    ]:
        set_label(label)
        weak(f"{line} --code scripts/mine.py")
        assert format_votes(load_docs("labels")[0], "source").startswith(label), line


def test_annotate_resumed_reuses_base_and_reruns_user_code(
    weak, write_config, write_jsonl, load_docs, doc_counts
):
    write_config(base={"factory": "sentencizer"}, source=FIRST)
    write_jsonl("texts.jsonl", *["Good"] * 1001, "Bad")
    weak(f"annotate {RUN}", fails=True)
    set_label("B")
    doc_counts.clear()
    weak(f"annotate {RUN} --skip-errors")
    assert {format_votes(doc, "source") for doc in load_docs()} == {"B[0:1]"}
    assert doc_counts["base"] == 2


def test_session_edited_source_reruns_only_it_and_user_code(write_config, doc_counts):
    def annotate_corpus(word):
        initialize = {"a": {"entries": {"A": ["Oslo"]}}, "b": {"entries": {"B": [word]}}}
        base = {"factory": "sentencizer"}
        write_config(
            initialize, base=base, a=GAZETTEER, b=GAZETTEER, custom=FIRST, majority=MAJORITY
        )
        arguments = {"code": Path("scripts/mine.py"), "name": None, "cache": Path("out")}
        session, progress = make_session("rules.cfg", arguments), []
        session.options = replace(session.options, progress=lambda s: progress.append(s.doc_count))
        (doc,) = session.fetch_docs(session.annotate_corpus(Path("texts.jsonl")), [0])
        assert progress == [2, 2]
        return [format_votes(doc, name) for name in ("a", "b", "custom")]

    annotate_corpus("shares")
    doc_counts.clear()
    assert annotate_corpus("fell") == ["A[0:1]", "B[2:3]", "A[0:1]"]
    assert set(doc_counts) == {"b", "custom"}
    (shard,) = ShardDirectory(Path("out")).iter_shards(spacy.blank("en").vocab)
    assert "before" not in shard.run_info  # votes alone need no second copy of the shard


def test_annotate_pattern_on_extension_attribute_is_rerun(weak, write_config, load_docs):
    write_config({"source": {"path": "patterns.jsonl"}}, source=GAZETTEER)
    Path("patterns.jsonl").write_text('{"label": "A", "pattern": [{"_": {"chosen": true}}]}')
    for index in (0, 1):
        Token.set_extension("chosen", getter=lambda t, index=index: t.i == index, force=True)
        weak(f"annotate {RUN}")
        assert format_votes(load_docs()[0], "source") == f"A[{index}:{index + 1}]"
    Token.remove_extension("chosen")


def test_annotate_edited_factory_reloads_in_same_process(weak, write_config, load_docs):
    write_config(marking={"factory": "marking"})
    weak(f"annotate {RUN}")
    Path("scripts/mine.py").write_text(CODE.replace("Span(doc, 0, 1", "Span(doc, 0, 2"))
    weak(f"annotate {RUN}")
    assert load_docs()[0].ents[0].text == "Oslo shares"


def get_annotations(docs):
    return [[(t.tag_, t.dep_, t.head.i, t.lemma_, t.ent_type_) for t in doc] for doc in docs]


@pytest.mark.network
def test_annotate_changed_base_reparses_with_its_vectors(weak, write_config, load_docs, doc_counts):
    base = spacy.blank("en")
    base.vocab.set_vector("Oslo", np.ones(2))
    embed = {"@architectures": "spacy.HashEmbedCNN.v2", "pretrained_vectors": True}
    embed |= {"width": 8, "depth": 1, "embed_size": 9, "window_size": 1, "maxout_pieces": 2}
    model = {"@architectures": "spacy.Tagger.v2", "tok2vec": {**embed, "subword_features": False}}
    base.add_pipe("tagger", config={"model": model}).add_label("X")
    base.initialize()
    base.to_disk("base")
    weak("parse en_core_web_sm texts.jsonl parsed")
    doc_counts.clear()
    write_config(**{name: {"source": "en_core_web_sm"} for name in BASE})
    weak("annotate rules.cfg parsed out")
    assert not doc_counts
    write_config(tagger={"source": "base"})
    weak("annotate rules.cfg parsed out")
    assert {token.tag_ for doc in load_docs() for token in doc} == {"X"}


def test_parse_parsed_corpus_clears_old_annotations(weak, nlp, load_docs, en_model):
    nlp.add_pipe("sentencizer", config={"punct_chars": ["shares", "police"]})
    nlp.add_pipe("attribute_ruler").add([[{}]], {"TAG": "X", "LEMMA": "x", "DEP": "x"})
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "X", "pattern": "saw"}])
    nlp.to_disk("base")
    weak("parse base texts.jsonl parsed")
    weak("parse en_core_web_sm parsed out")
    expected = en_model.pipe(TEXTS)
    assert get_annotations(load_docs()) == get_annotations(expected)


@pytest.mark.network
def test_parse_input_sentence_boundaries_are_kept(weak, nlp, load_docs):
    Path("in.conll").write_text("-DOCSTART- O\n\nAda O\nleft O\n\nOslo O\n. O\nNow O\n")
    nlp.add_pipe("sentencizer")
    nlp.to_disk("base")
    weak("parse en_core_web_sm in.conll parsed")
    weak("parse base parsed out")
    assert [sentence.start for sentence in load_docs()[0].sents] == [0, 2]


@pytest.mark.network
def test_annotate_listeners_after_source_get_tok2vec_output(weak, write_config, load_docs):
    model, results = {"source": "en_core_web_sm"}, []
    write_config(tok2vec=model, tagger=model, parser=model)
    weak("annotate rules.cfg texts.jsonl expected")
    for word in ("Oslo", "fell"):
        entries = {"words": {"entries": {"A": [word]}}}
        write_config(entries, tok2vec=model, words=GAZETTEER, tagger=model, parser=model)
        weak(f"annotate {RUN}")
        results.append(get_annotations(load_docs()))
    assert results == [get_annotations(load_docs("expected"))] * 2


def test_model_source_predictions_are_cached_until_model_changes(
    weak, write_config, load_docs, write_jsonl, monkeypatch
):
    def save_model(word):
        other = spacy.blank("en")
        other.add_pipe("entity_ruler").add_patterns([{"label": "A", "pattern": word}])
        other.to_disk("model")

    predicted, predict = [], PipelineSource._predict
    monkeypatch.setattr(
        PipelineSource, "_predict", lambda s, x: predicted.extend(x) or predict(s, x)
    )
    write_config(source={"factory": "weak_model", "model": "model"})
    save_model("Oslo")
    weak(f"annotate {RUN}")
    write_jsonl("texts.jsonl", *TEXTS, "A new one")
    weak(f"""annotate {RUN} --set 'components.source.label_map={{"A": "B"}}'""")
    assert format_votes(load_docs()[0], "source") == "B[0:1]"
    assert len(predicted) == 3
    save_model("fell")
    weak(f"annotate {RUN}")
    assert format_votes(load_docs()[0], "source") == "A[2:3]"


def test_sklearn_source_predictions_are_cached_until_model_changes(
    weak, write_config, load_docs, monkeypatch
):
    def save_model(*labels):
        model = make_pipeline(CountVectorizer(), MultinomialNB()).fit(TEXTS, labels)
        Path("model.bin").write_bytes(pickle.dumps(model))

    classifier = {
        "@misc": "spacy_weak.Sklearn.v1",
        "load": make_import_block("load"),
        "path": "model.bin",
    }
    write_config(source={"factory": "weak_classifier", "classifier": classifier}, majority=MAJORITY)
    save_model("A", "B")
    weak(f"annotate {RUN}")
    with monkeypatch.context() as patch:
        patch.setattr(Pipeline, "predict_proba", None)
        weak(f"annotate {RUN}")
        weak("report rules.cfg texts.jsonl page.html --code scripts/mine.py")
    save_model("B", "A")
    weak(f"annotate {RUN}")
    assert format_votes(load_docs()[0], "source").startswith("B")


@pytest.mark.network
def test_hub_model_predictions_are_cached(weak, write_config, load_docs, monkeypatch):
    model = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    classifier = {"@misc": "spacy_weak.HuggingFace.v1", "model": model}
    write_config(
        names={"factory": "weak_transformer", "model": "dslim/bert-base-NER"},
        mood={"factory": "weak_classifier", "classifier": classifier},
    )
    weak(f"annotate {RUN}")
    monkeypatch.setattr(Transformer, "__init__", None)
    weak("annotate rules.cfg texts.jsonl again")
    for name in ("names", "mood"):
        assert format_votes(load_docs("again")[0], name) == format_votes(load_docs()[0], name) != ""


def test_user_classifier_predictions_are_cached_by_version(weak, write_config):
    write_config(source={"factory": "weak_classifier", "classifier": make_import_block("classify")})
    for version, calls in [(1, 2), (1, 2), (2, 4)]:
        weak(f"annotate {RUN} --set components.source.version={version}")
        assert len(Path("calls.log").read_text()) == calls


def test_annotate_missing_model_fails_despite_skip_errors(weak, write_config):
    write_config(source={"factory": "weak_model", "model": "absent"})
    output = weak(f"annotate {RUN} --skip-errors", fails=True)
    assert output.startswith("Error: Can't load the pipeline absent")


def test_source_skips_docs_that_its_input_source_skipped(
    weak, write_config, write_jsonl, load_docs
):
    write_jsonl("llm.jsonl", {"text": TEXTS[0], "spans": [[0, 4, "A"]]})
    write_config(
        {"llm": {"path": "llm.jsonl"}},
        llm={"factory": "weak_imported"},
        copy={"factory": "weak_spans", "source": "llm"},
        rest={**FIRST, "exclude": ["llm"]},
    )
    weak(f"annotate {RUN}")
    assert [sorted(doc.spans) for doc in load_docs()] == [["copy", "llm", "rest"], ["rest"]]
    assert [format_votes(doc, "rest") for doc in load_docs()] == ["", "A[0:1]"]


@pytest.mark.parametrize("bad_index", [0, 50, 99])
def test_annotate_one_failing_doc_retries_one_small_batch(
    weak, write_config, write_jsonl, load_docs, bad_index
):
    write_config(
        source={"factory": "weak_classifier", "classifier": make_import_block("classify")},
        later=FIRST,
    )
    write_jsonl("texts.jsonl", *(f"{'Bad' if i == bad_index else 'Good'} {i}" for i in range(100)))
    weak(f"annotate {RUN} --skip-errors")
    assert len(load_docs()) == 99
    assert len(Path("calls.log").read_text()) <= 108
