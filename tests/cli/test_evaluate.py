"""`evaluate` and the aggregators' scorers count predictions against gold."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
import spacy
import srsly
from spacy.scorer import Scorer
from spacy.tokens import Doc, DocBin, Span
from spacy.training import Example

from spacy_weak.analysis.model_selection import (
    END_MODEL,
    LABEL_MODEL,
    PIPELINE,
    Stage,
    StageComparison,
)
from spacy_weak.scorer import Scores, score_examples
from spacy_weak.task import Output, Prediction
from spacy_weak.tasks.classes.task import ClassTask
from spacy_weak.tokens.gold import Gold, write_gold
from spacy_weak.tokens.gold_index import GoldText
from spacy_weak.tokens.labels import MISSING_LABEL

pytestmark = pytest.mark.usefixtures("plain_tokenizer")


def make_class_labeller(**config):
    nlp = spacy.blank("en")
    words = nlp.add_pipe("weak_gazetteer", "words", config={"extent": "document"})
    words.add_entries({"BUG": ["crash"], "DOCS": ["manual"]})
    nlp.add_pipe("weak_class_majority", config={"labels": ["BUG", "DOCS"], **config})
    return nlp


def run_evaluate(weak, nlp, gold, options=""):
    nlp.to_disk("pipeline")
    if isinstance(gold[0], Doc):
        DocBin(docs=gold, store_user_data=True).to_disk(name := "gold.spacy")
    else:
        srsly.write_jsonl(name := "gold.jsonl", gold)
    output = weak(f"evaluate pipeline {name} --output scores.json {options}")
    return output, json.loads(Path("scores.json").read_text())


def make_gold_doc(nlp, text, **gold):
    doc = nlp.make_doc(text)
    votes = gold.pop("spans", [(0, len(doc), MISSING_LABEL)])
    write_gold(doc, Gold.from_votes(votes, len(doc), **gold))
    return doc


def test_evaluate_abstention_is_not_a_prediction(weak):
    rows = [("crash", "BUG"), ("hello", "DOCS"), ("thanks", "DOCS"), ("manual", "DOCS")]
    nlp = make_class_labeller()
    output, scores = run_evaluate(weak, nlp, [{"text": text, "label": x} for text, x in rows])
    assert scores["cats_f_per_type"]["BUG"] == {"p": 1, "r": 1, "f": 1}
    assert (scores["cats_micro_p"], scores["cats_accuracy"], scores["cats_coverage"]) == (
        1,
        0.5,
        0.5,
    )
    assert "Coverage 50.0 50.0" in " ".join(output.split())

    examples = [Example.from_dict(nlp.make_doc(text), {"cats": {x: 1}}) for text, x in rows]
    spacy_scores = nlp.evaluate(examples)
    assert spacy_scores["cats_f_per_type"] == scores["cats_f_per_type"]
    assert spacy_scores["cats_score_desc"] == "macro F, coverage 50.0%"


def test_evaluate_multilabel_scores_empty_gold_and_skips_missing_labels(weak):
    nlp = make_class_labeller(multilabel=True)
    gold = [
        make_gold_doc(nlp, "crash", cats={"BUG": 1.0}, is_exhaustive=True),
        make_gold_doc(nlp, "a crash cactuale", is_exhaustive=True),
        make_gold_doc(nlp, "crash in the manual", cats={"DOCS": 0.0}),
        nlp.make_doc("crash again"),
    ]
    _, scores = run_evaluate(weak, nlp, gold)
    assert [scores["cats_f_per_type"][label]["p"] for label in ("BUG", "DOCS")] == [0.5, 0]


def test_evaluate_skips_missing_tokens_and_scores_incorrect_spans(weak, nlp):
    names = nlp.add_pipe("weak_gazetteer", "names")
    names.add_entries({"PER": ["Ada", "Bo left"], "LOC": ["Oslo", "Nice"]})
    nlp.add_pipe("weak_majority", config={"labels": ["PER", "LOC"]})
    gold = [
        make_gold_doc(nlp, "Ada left Oslo", spans=[(0, 1, "PER"), (1, 3, MISSING_LABEL)]),
        make_gold_doc(nlp, "Nice work", spans=[(0, 2, MISSING_LABEL), (0, 1, "!LOC")]),
        make_gold_doc(nlp, "Bo left Oslo", spans=[(0, 1, "PER"), (1, 3, MISSING_LABEL)]),
    ]
    _, scores = run_evaluate(weak, nlp, gold)
    assert (scores["ents_p"], scores["ents_r"]) == (pytest.approx(1 / 3), 0.5)


@pytest.mark.slow
def test_evaluate_pipeline_cannot_read_gold(weak, nlp):
    doc = nlp.make_doc("Ada left Oslo")
    doc.ents = [Span(doc, 0, 1, "PER"), Span(doc, 2, 3, "LOC")]
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "LOC", "pattern": "Oslo"}])
    nlp.add_pipe("weak_model")
    nlp.add_pipe("weak_majority", config={"labels": ["PER", "LOC"]})
    for gold in (doc, {"text": doc.text, "entities": [[0, 3, "PER"], [9, 13, "LOC"]]}):
        _, scores = run_evaluate(weak, nlp, [gold])
        assert (scores["ents_p"], scores["ents_r"]) == (1, 0.5)


def test_evaluate_gold_with_unknown_labels_fails(weak):
    make_class_labeller().to_disk("pipeline")
    srsly.write_jsonl("gold.jsonl", [{"text": "crash", "label": "bug"}])
    assert "Did you mean 'BUG'" in weak("evaluate pipeline gold.jsonl", fails=True)
    assert "There is no gold" in weak('evaluate pipeline ""')


@pytest.mark.parametrize("exclusive", [True, False])
def test_score_examples_complete_class_gold_matches_spacy(nlp, exclusive):
    generator, labels, examples = random.Random(0), ("A", "B", "C"), []
    for index in range(50):
        classes = generator.sample(labels, 1 if exclusive else generator.randrange(3))
        example = Example.from_dict(
            nlp(f"x{index}"), {"cats": {x: float(x in classes) for x in labels}}
        )
        example.predicted.cats = {label: generator.random() for label in labels}
        examples.append(example)
    actual = score_examples(examples, Output(ClassTask(), "cats", labels, is_exclusive=exclusive))
    expected = Scorer.score_cats(examples, "cats", labels=labels, multi_label=not exclusive)
    for key, value in expected.items():
        assert actual[key] == (pytest.approx(value) if isinstance(value, float) else value)


def make_stage(is_correct):
    """Return a stage that predicts the gold class A where `is_correct` is true, and else B."""
    predictions = [Prediction([(0, 1, "A" if x else "B")]) for x in is_correct]
    return Stage(Output(ClassTask(), "cats", ("A", "B"), is_exclusive=True), predictions)


def test_bootstrap_interval_matches_normal_approximation(nlp):
    stage = make_stage([1, 0] * 200)
    scores = Scores(
        stage.output, [GoldText(nlp("x"), Gold(cats={"A": 1.0}))] * 400, stage.predictions
    )
    bounds = np.quantile(scores.bootstrap()[0], [0.025, 0.975])
    assert bounds == pytest.approx([0.5 - 0.049, 0.5 + 0.049], abs=0.008)


@pytest.mark.parametrize(
    ("correct_counts", "expected"),
    [
        ((60, 70, 80), PIPELINE),
        ((60, 80, 80), END_MODEL),
        ((81, 70, 80), PIPELINE),
        ((95, 70, 80), LABEL_MODEL),
    ],
)
def test_stage_comparison_recommends_expected_stage(nlp, correct_counts, expected):
    stages = [make_stage(np.arange(100) < count) for count in correct_counts]
    gold = [GoldText(nlp("x"), Gold(cats={"A": 1.0}))] * 100
    comparison = StageComparison(
        dict(zip((LABEL_MODEL, END_MODEL, PIPELINE), stages, strict=True)), gold
    )
    assert comparison.format_recommendation({}).startswith(f"Ship the {expected}.")


@pytest.mark.slow
def test_evaluate_without_gold_shows_prediction_diff(weak):
    make_class_labeller().to_disk("labeller")
    model = spacy.blank("en")
    model.add_pipe("textcat")
    texts = ["crash \x1b[2J now", "the manual", "hello"]
    examples = [
        Example.from_dict(model.make_doc(x), {"cats": {"BUG": 0, "DOCS": 1}}) for x in texts
    ]
    optimizer = model.initialize(lambda: examples)
    for _ in range(10):
        model.update(examples, sgd=optimizer)
    model.to_disk("model")
    Path("texts.txt").write_text("\n".join(texts))
    output = weak('evaluate model "" --beside labeller --texts texts.txt --output counts.json')
    counts = json.loads(Path("counts.json").read_text())["stages"]["cats"][END_MODEL]
    assert (counts["adds"], counts["drops"]) == ({"DOCS": 2}, {"BUG": 1})
    assert "DOCS: hello" in output
    assert "BUG: crash [2J now" in output
