"""Findings and explanations say what a source did."""

from spacy.tokens import Span
from voting import fit_and_annotate, make_doc_with_votes

from spacy_weak import analyze, explain


def analyze_people(nlp, doc_count):
    docs = [
        make_doc_with_votes(nlp, f"Ada left {index}", a="PER[0:1]", noise="LOC[1:2]")
        for index in range(doc_count)
    ]
    for doc in docs:
        doc.ents = [Span(doc, 0, 1, "PER")]
    aggregator = fit_and_annotate(nlp, "weak_majority", docs)
    return analyze(aggregator, docs, gold=docs, ablation=False).to_dict()


def test_findings_low_precision_needs_ten_scored_votes(nlp):
    few, enough = (
        [x["text"] for x in analyze_people(nlp, count)["findings"] if x["kind"] == "low_precision"]
        for count in (9, 10)
    )
    assert few == []
    assert enough == ["'noise' is mostly wrong: its precision is 0.0, over 10 votes on the gold."]


def test_explain_same_label_with_other_bounds_is_not_against(nlp):
    doc = make_doc_with_votes(nlp, "Ada Quill left", a="PER[0:2]", b="PER[0:2]", c="PER[1:2]")
    (explanation,) = explain(fit_and_annotate(nlp, "weak_hmm", [doc]), doc[0:2])
    assert explanation.sentence.endswith("voted for it; c voted for other bounds.")
    assert (0, 2, "PER") not in [competitor[:3] for competitor in explanation.competitors]


def test_explain_abbreviation_is_evidence_of_the_model_and_no_source(nlp):
    votes = dict.fromkeys("ab", "ORG[0:3]")
    docs = [make_doc_with_votes(nlp, f"Big Old Firm ( BOF ) w{i} BOF", **votes) for i in range(40)]
    (explanation,) = explain(fit_and_annotate(nlp, "weak_hmm", docs), docs[0][4:5])
    assert {part.name for part in explanation.parts if part.role != "model"} == {"a", "b"}
    assert "infers a vote from the abbreviation's long form" in explanation.sentence
