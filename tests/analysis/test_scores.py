"""Scores by label, confusions and coverage, counted by hand."""

from spacy.tokens import Span
from voting import fit_and_annotate, make_doc_with_votes, parse_votes

from spacy_weak import analyze, explain


def get_confusions(data):
    return {
        (row["gold"], row["given"], row["verdict"]): row["count"]
        for row in data["gold"]["model"]["confusions"]
    }


def test_confusions_spans_have_each_match_type(nlp):
    doc = make_doc_with_votes(
        nlp, "a b c d e f g h", lf="PER[0:1] ORG[1:2] LOC[2:3] PER[6:7] ORG[7:8]"
    )
    gold = [Span(doc, *span) for span in parse_votes("PER[0:1] LOC[1:2] LOC[2:4] ORG[5:6]")]
    doc.set_ents(gold, missing=[doc[7:8]], default="outside")
    data = analyze(fit_and_annotate(nlp, "weak_majority", [doc]), [doc], gold=[doc]).to_dict()
    assert get_confusions(data) == {
        ("PER", "PER", "right"): 1,
        ("LOC", "ORG", "wrong"): 1,
        ("LOC", "LOC", "wrong"): 1,
        ("ORG", None, "missed"): 1,
        (None, "PER", "spurious"): 1,
    }


def test_source_scores_classes_recall_covers_voted_labels(nlp):
    rows = [("A", "", "A"), ("A", "", "B"), ("", "B", "B"), ("", "", "A"), ("", "", "C")]
    docs = [
        make_doc_with_votes(nlp, f"text {i}", a=a, b=b, c="") for i, (a, b, _) in enumerate(rows)
    ]
    for doc, (*_, gold) in zip(docs, rows, strict=True):
        doc.cats = {gold: 1.0}
    corpus = [*docs, make_doc_with_votes(nlp, "not in the gold", a="", b="C", c="C")]
    analysis = analyze(
        fit_and_annotate(nlp, "weak_class_majority", corpus, [*"ABC"]), corpus, gold=docs
    )
    data = analysis.to_dict()
    recall = {row["source"]: row["gold"]["entity"]["recall"] for row in data["sources"]}
    assert recall == {"a": 1 / 2, "b": 1 / 3, "c": 0}
    assert [row["coverage"] for row in data["labels"].values()] == [2 / 6, 1 / 6, 1 / 6]
    assert (data["unvoted"], data["gold"]["model"]["entity"]["recall"]) == (2, 2 / 5)
    assert data["gold"]["majority"]["labels"]["B"]["entity"]["recall"] == 1 / 2
    assert get_confusions(data)["B", "A", "wrong"] == 1
    assert "Vote F1" in str(analysis)


def test_explain_multilabel_other_label_is_neutral(nlp):
    docs = [make_doc_with_votes(nlp, "some text", a="A", b="B", c="!A", d="A")]
    aggregator = fit_and_annotate(nlp, "weak_class_majority", docs, [*"AB"], multilabel=True)
    explanation = explain(aggregator, docs[0])[0]
    polarities = {part.name: part.polarity for part in explanation.parts if part.role != "model"}
    assert polarities == {"a": "for", "b": "", "c": "against", "d": "for"}
    assert str(explanation).startswith("Labelled A: a and d voted for it; c voted against it.")
