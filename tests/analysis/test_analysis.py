"""`analyze`, `explain` and `compare`, mostly against values that were counted by hand."""

import json

import pytest
from scipy.special import expit
from spacy.scorer import Scorer
from spacy.tokens import Span
from spacy.training import Example
from voting import (
    LABELS,
    fit_and_annotate,
    make_doc_with_votes,
    make_random_docs,
    simulate_span_corpus,
)

from spacy_weak import WeakError, analyze, compare, explain
from spacy_weak.tokens.doc_utils import make_bare_copy
from spacy_weak.tokens.votes import read_votes, write_votes

GROUPS = {"ENT": ["PER", "ORG"]}
SOURCES = {"good": (0.8, 0.95, 0.002), "fair": (0.6, 0.8, 0.01), "poor": (0.6, 0.5, 0.03)}


@pytest.fixture
def small_analysis(nlp):
    docs = [
        make_doc_with_votes(
            nlp,
            "Ada Quill met May in Oslo",
            a="PER[0:2] PER[3:4] LOC[5:6]",
            b="ORG[0:1] LOC[5:6]",
            names="ENT[0:2] ENT[5:6]",
            veto="O[3:4] !ORG[5:6]",
        ),
        make_doc_with_votes(nlp, "Bo ran far away", a="PER[0:1]", names=""),
    ]
    docs[0].ents = [Span(docs[0], 0, 2, "PER"), Span(docs[0], 5, 6, "LOC")]
    docs[1].ents = [Span(docs[1], 0, 1, "ORG")]
    aggregator = fit_and_annotate(nlp, "weak_majority", docs, label_groups=GROUPS)
    data = analyze(aggregator, docs, gold=docs).to_dict()
    return data, {row["source"]: row for row in data["sources"]}


def get_statistics(row):
    return [row[key] for key in ("votes", "coverage", "overlap", "conflict", "only", "accepted")]


def test_statistics_small_corpus_match_manual_counts(small_analysis):
    data, rows = small_analysis
    assert get_statistics(rows["a"]) == [4, 5 / 10, 3 / 5, 3 / 5, 2, 3 / 4]
    assert get_statistics(rows["a"]["labels"]["PER"]) == [3, 4 / 10, 2 / 4, 2 / 4, 2, 2 / 3]
    assert get_statistics(rows["b"]) == [2, 2 / 6, 1, 1, 0, 1 / 2]  # applied to one document
    assert get_statistics(rows["names"]) == [
        2,
        3 / 10,
        1,
        1 / 3,
        0,
        1 / 2,
    ]  # ENT contradicts only LOC
    assert get_statistics(rows["veto"]) == [2, 2 / 6, 1, 1 / 2, 0, 1]  # !ORG allows ENT as PER
    assert data["agreement"][0][1] == 1 / 4
    assert data["agreement"][1][0] == 1 / 2
    assert (data["undecided"], data["labels"]["PER"]["decided"]) == (1, 2)


def test_source_scores_small_corpus_match_manual_counts(small_analysis):
    data, rows = small_analysis
    assert rows["a"]["gold"]["entity"] == pytest.approx(
        {"precision": 2 / 4, "recall": 1, "f1": 2 / 3}  # it never votes ORG
    )
    assert rows["a"]["gold"]["token"] == pytest.approx(
        {"precision": 3 / 5, "recall": 1, "f1": 3 / 4}
    )
    assert rows["b"]["gold"]["entity"]["recall"] == 1
    assert rows["names"]["labels"]["ENT"]["gold"]["entity"]["precision"] == 1 / 2
    assert rows["veto"]["gold"]["token"]["precision"] == 1
    assert data["gold"]["majority"]["entity"]["f1"] == pytest.approx(2 / 3)
    assert rows["veto"]["without"] == pytest.approx(4 / 7 - 2 / 3)
    assert json.loads(json.dumps(data)) == data


def test_source_scores_random_corpus_match_spacy_scorer(nlp):
    docs = simulate_span_corpus(nlp, SOURCES, n_docs=80)
    data = analyze(
        fit_and_annotate(nlp, "weak_hmm", docs), docs, gold=docs, ablation=False
    ).to_dict()
    scores_by_group = {row["source"]: row["gold"] for row in data["sources"]} | {
        "out": data["gold"]["model"]
    }
    for name, scores in scores_by_group.items():
        examples = [Example(make_bare_copy(doc), doc) for doc in docs]
        for example in examples:
            example.x.ents = [Span(example.x, *vote) for vote in read_votes(example.y, name)]
        expected = Scorer.score_spans(examples, "ents")
        assert list(scores["entity"].values()) == pytest.approx(
            [expected[f"ents_{x}"] for x in "prf"]
        )


def test_findings_faulty_sources_are_reported(nlp):
    docs = simulate_span_corpus(
        nlp,
        {"one": (0.9, 1, 0), "two": (0.8, 1, 0), "three": (0.8, 1, 0), "wrong": (0.5, 0, 0)},
        60,
    )
    for doc in docs:
        write_votes(doc, "one_copy", read_votes(doc, "one"))
        write_votes(doc, "idle", [])
    analysis = analyze(fit_and_annotate(nlp, "weak_hmm", docs, [*LABELS, "DATE"]), docs)
    findings = {finding["kind"]: finding["text"] for finding in analysis.to_dict()["findings"]}
    assert findings.keys() == {"no_source", "never_fires", "outvoted", "copy"}
    assert "'one_copy' copies 'one'" in findings["copy"]
    assert "'wrong' is mostly outvoted" in str(analysis)


def test_findings_model_below_majority_vote_is_first(nlp):
    docs = simulate_span_corpus(nlp, SOURCES, n_docs=40)
    data = analyze(
        fit_and_annotate(nlp, "weak_hmm", docs, threshold=0.99), docs, gold=docs
    ).to_dict()
    assert data["findings"][0]["kind"] == "model_loses"


@pytest.mark.slow
@pytest.mark.parametrize(
    "factory, config",
    [
        ("weak_hmm", {}),
        ("weak_hmm", {"states": "BIO"}),
        ("weak_hmm", {"multilabel": True}),
        ("weak_majority", {}),
        ("weak_naive_bayes", {}),
        ("weak_naive_bayes", {"emissions": "multinomial"}),
        ("weak_naive_bayes", {"multilabel": True, "units": "p"}),
        ("weak_class_majority", {}),
    ],
)
def test_explain_any_label_model_parts_sum_to_score(nlp, factory, config):
    docs = [
        doc for doc in make_random_docs(nlp, 1, [*LABELS, "ENT", "!PER"], 80) if "p" in doc.spans
    ]
    aggregator = fit_and_annotate(nlp, factory, docs, label_groups=GROUPS, **config)
    checked_count = 0
    for doc in docs[:25]:
        accepted = [
            explanation
            for explanation in explain(aggregator, doc)
            if explanation.status == "accepted"
        ]
        assert [
            (explanation.start, explanation.end, explanation.label) for explanation in accepted
        ] == read_votes(doc, "out")
        totals = [
            explanation.total if explanation.unit == "share" else expit(explanation.total)
            for explanation in accepted
        ]
        assert totals == pytest.approx(doc.spans["out"].attrs["scores"], abs=1e-6)
        checked_count += len(totals)
    assert checked_count > 5
    assert "Labelling report" in analyze(aggregator, docs).to_html()


def test_explain_conflicting_votes_lists_abstentions_and_competitors(nlp):
    docs = simulate_span_corpus(nlp, SOURCES)
    hmm = fit_and_annotate(nlp, "weak_hmm", docs, gold=docs[:20])
    doc = make_doc_with_votes(nlp, "w1 N123456 <b>", good="", poor="ORG[1:2]", fair="PER[1:2]")
    (explanation,) = explain(hmm, doc)
    parts = {part.name: part for part in explanation.parts}
    assert parts["fair"].value > 0 > parts["good"].value
    assert parts["good"].role == "silent"
    assert expit(explanation.total) == pytest.approx(hmm(doc).spans["out"].attrs["scores"][0])
    assert "rival: 'N123456' as ORG" in str(explanation)
    assert "<b>" not in explanation._repr_html_().replace("<b>PER", "")
    (rejected,) = explain(hmm, Span(doc, 1, 2, "ORG"))
    assert rejected.status == "rejected"
    assert rejected.score < 0.3
    with pytest.raises(WeakError, match="No source votes on 'w1'"):
        explain(hmm, doc[0:1])


def test_compare_edited_corpus_counts_changes(nlp):
    old = [
        make_doc_with_votes(nlp, "a b c d e f", lf="PER[0:1] ORG[1:2] LOC[3:4]"),
        make_doc_with_votes(nlp, "gone", lf=""),
    ]
    new = [make_doc_with_votes(nlp, "a b c d e f", lf="PER[0:1] ORG[1:3] LOC[5:6]")]
    fit_and_annotate(nlp, "weak_majority", old + new)
    result = compare(old, new)
    assert (result.count_changes(), result.unchanged_count, result.unmatched_count) == (
        {"added": 1, "removed": 1, "changed": 1},
        1,
        1,
    )
    assert "'b' ORG -> 'b c' ORG" in str(result)
    assert "changed" in result._repr_html_()


@pytest.mark.network
@pytest.mark.slow
@pytest.mark.slow
@pytest.mark.network
def test_suggest_uncovered_name_ranks_first(nlp):
    names = ["Alba", "Brill", "Corin", "Dagny", "Elio", "Farah"]
    docs = [
        make_doc_with_votes(nlp, f"we met Dr {name} today in the park", lf="PER[3:4]")
        for name in names * 3
    ]
    docs += [make_doc_with_votes(nlp, "we met Dr Zorp today in the rain", lf="") for _ in range(3)]
    phrases = analyze(fit_and_annotate(nlp, "weak_hmm", docs), docs).suggest_wordings()
    assert (phrases[0]["text"], phrases[0]["label"], phrases[0]["count"]) == ("Zorp", "PER", 3)
    assert "rain" not in [phrase["text"] for phrase in phrases]


def test_suggest_unvoted_texts_returns_keywords(nlp):
    docs = [
        make_doc_with_votes(nlp, text, lf=x)
        for text, x in [("buy pills", "A"), ("nice song", "B"), ("pills here", "")] * 10
    ]
    analysis = analyze(fit_and_annotate(nlp, "weak_naive_bayes", docs, ["A", "B"]), docs)
    assert [(w["text"], w["label"], w["count"]) for w in analysis.suggest_wordings()] == [
        ("pills", "A", 10)
    ]


def test_worth_labelling_covered_words_do_not_count_again(nlp):
    texts = ["rare words", "red car", "Red car car", "red car x y", "old dog", "old dog z"]
    docs = [make_doc_with_votes(nlp, text, a="PER[0:1]") for text in texts]
    selected = analyze(fit_and_annotate(nlp, "weak_hmm", docs), docs).worth_labelling(2)
    assert selected == [docs[1], docs[4]]
