"""The label models as estimators: selection in a config, custom models, posteriors and gold."""

from dataclasses import dataclass

import numpy as np
import pytest
import spacy
from spacy.tokens import Doc, Span
from voting import LABELS, fit_and_annotate, format_votes, get_parameters, make_doc_with_votes

from spacy_weak import WeakError, add_labelling_function, analyze, explain
from spacy_weak.corpus.shards import Shard
from spacy_weak.models.classes.decisions import decide_classes
from spacy_weak.models.classes.texts import Texts
from spacy_weak.tokens.aggregate import read_posterior


@dataclass
class Counts:
    votes: np.ndarray


class RareVotesWin:
    parameter_type, parameters = Counts, None

    def __init__(self, scheme, settings):
        self.scheme, self.settings = scheme, settings

    def fit(self, votes, gold=None):
        self.parameters = Counts(np.bincount(votes.with_labels(self.scheme.labels).label))
        return self

    def predict(self, votes):
        label_matrix = Texts(votes, self.scheme, self.settings)
        return decide_classes(
            label_matrix, label_matrix.majority(1 / self.parameters.votes[label_matrix.votes.label])
        )


spacy.registry.misc("rare_votes_win.v1", func=lambda: RareVotesWin)


def test_custom_label_model_is_fitted_saved_and_analyzed(nlp, tmp_path):
    docs = [make_doc_with_votes(nlp, f"w{i}", a="A", b="B" * (i == 0)) for i in range(5)]
    config = {"labels": ["A", "B"], "label_model": {"@misc": "rare_votes_win.v1"}}
    nlp.add_pipe("weak_naive_bayes", "out", config=config).fit(docs)
    nlp.to_disk(tmp_path)
    loaded = spacy.load(tmp_path).get_pipe("out")
    assert loaded(docs[0]).cats == pytest.approx({"A": 1 / 6, "B": 5 / 6})
    assert explain(loaded, docs[0])[0].total == pytest.approx(np.log(5))
    assert analyze(loaded, docs).to_dict()["labels"]["B"]["decided"] == 1


def test_label_model_setting_selects_registered_model(nlp):
    docs = [make_doc_with_votes(nlp, "a b", one="PER[0:1]")]
    model_config = {"@misc": "spacy_weak.TokenHMM.v1", "states": "IO"}
    hmm = fit_and_annotate(nlp, "weak_hmm", docs, label_model=model_config)
    assert get_parameters(hmm).tagging == "IO"
    with pytest.raises(WeakError, match="another model"):
        nlp.create_pipe("weak_hmm", config={"labels": LABELS}).from_bytes(hmm.to_bytes())


def test_shard_keeps_posterior_of_rejected_spans(nlp):
    doc = make_doc_with_votes(nlp, "a b c", one="PER[0:2]", two="PER[0:2]", three="ORG[1:2]")
    fit_and_annotate(nlp, "weak_majority", [doc])
    (loaded,) = Shard.load(Shard.from_docs([doc]).to_bytes(), nlp.vocab).to_docs(nlp.vocab)
    assert format_votes(loaded) == "PER[0:2]"
    assert read_posterior(loaded, "out") == [(0, 2, "PER", 0.6667), (1, 2, "ORG", 0.3333)]


def test_gold_with_different_tokenization_matches_its_doc(nlp):
    docs = [
        make_doc_with_votes(nlp, "to New York now", a="LOC[1:3]"),
        make_doc_with_votes(nlp, "to new york now", a=""),
    ]
    gold = Doc(nlp.vocab, ["to", "New York", "now"])
    gold.ents = [Span(gold, 1, 2, "LOC")]
    scores = analyze(fit_and_annotate(nlp, "weak_hmm", docs), docs[::-1], gold=[gold]).to_dict()[
        "gold"
    ]
    assert scores["model"]["entity"] == {"precision": 1, "recall": 1, "f1": 1}


def test_analyze_does_not_score_missing_gold_classes(nlp):
    docs = [make_doc_with_votes(nlp, "x", a="A", b="B", c="C")]
    docs[0].cats = {"A": 1.0, "B": 0.0}
    vote = fit_and_annotate(nlp, "weak_class_majority", docs, list("ABC"), multilabel=True)
    assert analyze(vote, docs, gold=docs).to_dict()["gold"]["model"]["entity"]["precision"] == 0.5


def test_analyze_counts_texts_without_votes(nlp):
    docs = [make_doc_with_votes(nlp, f"w{i}", a="A" * (i >= 37)) for i in range(100)]
    analysis = analyze(fit_and_annotate(nlp, "weak_class_majority", docs, ["A", "B"]), docs)
    assert "37 texts (37%) have no vote" in str(analysis)


def test_initialize_from_corpus_hides_gold_from_sources(nlp, tmp_path):
    record = '{"text": "Ada left Oslo", "spans": [[0, 3, "PER"]], "label": "A"}'
    (tmp_path / "gold.jsonl").write_text(record)
    annotations = []

    def record_annotations(doc):
        annotations.append((doc.ents, doc.cats, list(doc.spans)))
        return [(2, 3, "LOC")]

    add_labelling_function(nlp, "spy", record_annotations)
    nlp.add_pipe("weak_hmm", config={"labels": LABELS}).initialize(corpus=tmp_path / "gold.jsonl")
    assert annotations == [((), {}, [])]
