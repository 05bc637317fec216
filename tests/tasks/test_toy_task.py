"""A third task, defined only here, runs through aggregate, analyze, export and evaluate.

It labels the last token of each text, and exports the label as that token's tag.
"""

import json
from typing import NamedTuple

import catalogue
import numpy as np
import pytest
import spacy
from spacy.language import Language
from spacy.tokens import Doc, DocBin

from spacy_weak import read_docs
from spacy_weak.models.classes.majority import ClassMajority
from spacy_weak.models.classes.units import assign_votes_to_units
from spacy_weak.pipeline.aggregator import Aggregator
from spacy_weak.task import Prediction, Task, tasks
from spacy_weak.tokens.aggregate import read_aggregate

pytestmark = pytest.mark.usefixtures("plain_tokenizer")

# Each text with its gold label and the expected prediction. Only a vote on the last token counts.
CORPUS = [
    ("Is it done ?", "QUESTION", "QUESTION"),
    ("It is done", "STATEMENT", "STATEMENT"),
    ("You left , right", "QUESTION", "QUESTION"),
    ("That is right", "STATEMENT", "QUESTION"),
    ("Is it right ? Yes .", "STATEMENT", "STATEMENT"),
    ("It is done now", "STATEMENT", None),
]
SOURCES = {
    "marks": {"QUESTION": ["?"], "STATEMENT": ["."]},
    "words": {"QUESTION": ["right"], "STATEMENT": ["done"]},
}


class EndingTargets(NamedTuple):
    start: int
    end: int
    label: str | None

    @property
    def has_label(self):
        return self.label is not None


class EndingTask(Task):
    name = "last_token"
    kind = "endings"
    score_key = "ending"
    majority_model = ClassMajority

    def get_instances(self, docs):
        rows = [(index, len(doc) - 1, len(doc)) for index, doc in enumerate(docs) if len(doc)]
        return np.array(rows, dtype=np.int32).reshape(-1, 3)

    def assign_votes(self, votes):
        return assign_votes_to_units(votes)

    def to_scoring_bounds(self, start, end):
        return start * 0, end * 0 + 1

    def complete_aggregates(self, aggregates, posteriors, votes, scheme):
        for aggregate in aggregates:
            aggregate.attrs["ending"] = next((span[2] for span in aggregate.accepted), None)

    def has_gold(self, gold):
        return bool(gold.spans)

    def get_gold_labels(self, gold):
        return [label for _, _, label in gold.spans or ()]

    def get_references(self, gold, token_count, labels, is_exclusive):
        return [span for span in gold.spans if span[1] == token_count]

    def read_prediction(self, doc, output):
        label, bounds = read_aggregate(doc, output.group).attrs["ending"], (len(doc) - 1, len(doc))
        return Prediction([(*bounds, label)] if label else [], instances=[(*bounds, "")])

    def make_targets(self, doc, aggregate, gold, max_tokens=None):
        label = gold.spans[-1][2] if gold.spans else aggregate.attrs["ending"]
        return [EndingTargets(0, len(doc), label)]

    def export_targets(self, doc, targets, options):
        if targets.has_label:
            tags = [""] * (len(doc) - 1) + [targets.label]
            yield Doc(doc.vocab, [token.text for token in doc], tags=tags)


@Language.factory("toy_endings", assigns=["doc.spans"])
def make_ending_aggregator(nlp: Language, name: str, labels: list[str]):
    return Aggregator(nlp, name, task=EndingTask(), label_model=ClassMajority, labels=labels)


def write_gold_file(path, rows):
    records = (
        {"text": text, "spans": [{"start": text.rindex(" ") + 1, "end": len(text), "label": label}]}
        for text, label, _ in rows
    )
    path.write_text("\n".join(map(json.dumps, records)))


def read_exported_tags(path, nlp):
    docs = DocBin().from_disk(path).get_docs(nlp.vocab)
    return {doc.text.strip(): doc[-1].tag_ for doc in docs}


@pytest.fixture(autouse=True)
def aggregated_corpus(weak, tmp_path, monkeypatch):
    """Register the task for one test, and write "pipeline", "gold.jsonl" and "aggregated"."""
    monkeypatch.setitem(catalogue.REGISTRY, (*tasks.namespace, EndingTask.name), EndingTask)
    nlp = spacy.blank("en")
    for name, entries in SOURCES.items():
        nlp.add_pipe("weak_gazetteer", name).add_entries(entries)
    nlp.add_pipe("toy_endings", config={"labels": ["QUESTION", "STATEMENT"]})
    nlp.to_disk(tmp_path / "pipeline")
    (tmp_path / "texts.txt").write_text("\n".join(text for text, _, _ in CORPUS))
    write_gold_file(tmp_path / "gold.jsonl", CORPUS)
    weak("aggregate pipeline texts.txt aggregated")


def test_aggregate_toy_task_stores_its_attribute(nlp):
    aggregates = list(map(read_aggregate, read_docs("aggregated", nlp)))
    assert [x.attrs["ending"] for x in aggregates] == [label for _, _, label in CORPUS]
    assert {(x.task, x.kind) for x in aggregates} == {("last_token", "endings")}


def test_analyze_toy_task_counts_only_last_tokens(weak):
    data = json.loads(weak("analyze pipeline aggregated --gold gold.jsonl --json"))
    assert (data["kind"], data["docs"], data["unvoted"]) == ("endings", 6, 1)
    assert {x["source"]: (x["votes"], x["coverage"]) for x in data["sources"]} == {
        "marks": (2, 2 / 6),
        "words": (3, 3 / 6),
    }
    assert data["gold"]["model"]["entity"] == pytest.approx(
        {"precision": 4 / 5, "recall": 4 / 6, "f1": 8 / 11}
    )


def test_export_toy_task_writes_tags(weak, nlp):
    weak("export aggregated train.spacy")
    expected = {text: label for text, _, label in CORPUS if label}
    assert read_exported_tags("train.spacy", nlp) == expected


def test_export_toy_task_with_gold_prefers_gold(weak, nlp, tmp_path):
    write_gold_file(tmp_path / "errors.jsonl", [row for row in CORPUS if row[1] != row[2]])
    weak("export aggregated train.spacy --gold errors.jsonl")
    assert read_exported_tags("train.spacy", nlp) == {text: label for text, label, _ in CORPUS}


def test_evaluate_toy_task_uses_its_score_key(weak, tmp_path):
    weak("evaluate pipeline gold.jsonl --output scores.json")
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert [scores[f"ending_{metric}"] for metric in "prf"] == pytest.approx([4 / 5, 4 / 6, 8 / 11])
    assert list(scores["stages"]) == ["ending"]
