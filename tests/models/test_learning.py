"""What the span models learn from synthetic votes with known parameters."""

import numpy as np
import pytest
from spacy.tokens import Span
from voting import (
    LABELS,
    compute_f1,
    fit_and_annotate,
    format_votes,
    get_parameters,
    make_doc_with_votes,
    simulate_span_corpus,
)

from spacy_weak import analyze
from spacy_weak.tokens.doc_utils import make_bare_copy
from spacy_weak.tokens.sampling import sample_uniformly
from spacy_weak.tokens.votes import Votes, read_votes, write_votes

SOURCES = {
    "good": (0.7, 0.97, 0.002),
    "fair": (0.6, 0.8, 0.01),
    "poor": (0.6, 0.5, 0.03),
    "bad": (0.6, 0.45, 0.03),
    "other": (0.5, 0.8, 0.01),
}
MODELS = ["segments", "IO", "BIO", "BILUO"]


def compute_precision(docs, source):
    gold = [{(e.start, e.end, e.label_) for e in doc.ents} for doc in docs]
    return np.mean(
        [v in g for doc, g in zip(docs, gold, strict=True) for v in read_votes(doc, source)]
    )


@pytest.mark.slow
@pytest.mark.parametrize("states", MODELS)
def test_hmm_beats_majority_and_recovers_precisions(nlp, states):
    docs = simulate_span_corpus(nlp, SOURCES)
    fit_and_annotate(nlp, "weak_majority", docs)
    majority_f1 = compute_f1(docs)
    hmm = fit_and_annotate(nlp, "weak_hmm", docs, states=states, n_iter=20)
    assert compute_f1(docs) > majority_f1 + 0.03
    for row in analyze(hmm, docs).to_dict()["sources"]:
        assert row["reliability"] == pytest.approx(compute_precision(docs, row["source"]), abs=0.08)
        low, high = row["reliability_interval"]
        assert low < compute_precision(docs, row["source"]) < high


def test_token_hmm_recovers_recall(nlp):
    model = get_parameters(
        fit_and_annotate(
            nlp, "weak_hmm", simulate_span_corpus(nlp, SOURCES), states="BILUO", n_iter=20
        )
    )
    for name, (recall, _, _) in SOURCES.items():
        abstention_rate = np.exp(
            model.emissions.abstention[model.sources.names.index(name), 1:]
        ).mean()
        assert abstention_rate == pytest.approx(1 - recall, abs=0.07)


@pytest.mark.slow
@pytest.mark.parametrize("use_text", [True, False])
def test_segment_model_keeps_complementary_sources(nlp, use_text):
    docs = simulate_span_corpus(nlp, {"all": (1, 1, 0)})
    for index, doc in enumerate(docs):
        votes = read_votes(doc, "all")
        del doc.spans["all"]
        write_votes(doc, "one", votes[index % 2 :: 2])
        write_votes(doc, "two", votes[1 - index % 2 :: 2])
    fit_and_annotate(nlp, "weak_hmm", docs, n_iter=50, use_text=use_text)
    assert compute_f1(docs) == 1


def test_segment_model_is_robust_to_copies_and_random_sources(nlp):
    docs = simulate_span_corpus(nlp, SOURCES)
    fit_and_annotate(nlp, "weak_hmm", docs)
    baseline_f1, rng = compute_f1(docs), np.random.default_rng(1)
    for doc in docs:
        for index in range(5):
            write_votes(doc, f"copy{index}", read_votes(doc, "bad"))
        for index in range(3):
            tokens = np.flatnonzero(rng.random(len(doc)) < 0.1).tolist()
            write_votes(
                doc, f"random{index}", [(i, i + 1, str(rng.choice(LABELS))) for i in tokens]
            )
    hmm = fit_and_annotate(nlp, "weak_hmm", docs)
    assert compute_f1(docs) > baseline_f1 - 0.01
    assert get_parameters(hmm).ignored_sources == ["random0", "random1", "random2"]


def test_segment_model_keeps_label_with_atypical_shape(nlp):
    docs = simulate_span_corpus(nlp, SOURCES)
    for index, doc in enumerate(docs):
        write_votes(doc, "phrases", [] if index % 4 else [(0, 2, "PHRASE")])
    fit_and_annotate(nlp, "weak_hmm", docs, [*LABELS, "PHRASE"], n_iter=30)
    assert np.mean(["PHRASE[0:2]" in format_votes(doc) for doc in docs[::4]]) > 0.9


def test_dependency_weights_match_equation_4(nlp):
    docs = [
        make_doc_with_votes(
            nlp,
            "a b c d",
            base="PER[0:1] PER[1:2] PER[2:3] PER[3:4]",
            built="PER[0:1]",
            lf1="PER[0:1]",
            lf10="PER[0:1]",
        )
    ]
    sources = get_parameters(
        fit_and_annotate(nlp, "weak_hmm", docs, dependencies={"built": ["base"]}, gamma=0.5)
    ).sources
    weights = dict(
        zip(sources.names, sources.dependency_weights[:, LABELS.index("PER")], strict=False)
    )
    assert weights == pytest.approx(
        {"base": np.exp(-0.5), "built": np.exp(-0.5 / 4), "lf1": 1, "lf10": 1}
    )


@pytest.mark.parametrize("states", ["segments", "BIO"])
def test_hmm_with_gold_corrects_incorrect_majority(nlp, states):
    docs = [
        make_doc_with_votes(
            nlp,
            f"see N{i} now",
            right="ORG[1:2]",
            one="LOC[1:2]" * (i % 4 > 0),
            two="LOC[1:2]" * (i % 3 > 0),
        )
        for i in range(120)
    ]
    fit_and_annotate(nlp, "weak_hmm", docs, states=states)
    assert format_votes(docs[-1]) == "LOC[1:2]"
    gold = [make_bare_copy(doc) for doc in docs[:12]]  # found in the corpus by their words
    for doc in gold:
        doc.ents = [Span(doc, 1, 2, "ORG")]
    fit_and_annotate(nlp, "weak_hmm", docs, gold=gold, states=states, n_iter=20)
    assert format_votes(docs[-1]) == "ORG[1:2]"


def test_scores_with_gold_are_calibrated_and_rank_spans(nlp):
    docs = simulate_span_corpus(nlp, SOURCES)
    fit_and_annotate(nlp, "weak_hmm", docs, gold=docs[:60])
    scores = np.array([score for doc in docs[60:] for score in doc.spans["out"].attrs["scores"]])
    is_correct = np.array([s in [*doc.ents] for doc in docs[60:] for s in doc.spans["out"]])
    assert scores.mean() == pytest.approx(is_correct.mean(), abs=0.06)
    assert (
        is_correct[scores > np.median(scores)].mean()
        > is_correct[scores <= np.median(scores)].mean() + 0.1
    )


def test_source_not_applied_to_doc_does_not_abstain(nlp):
    hmm = fit_and_annotate(nlp, "weak_hmm", simulate_span_corpus(nlp, SOURCES))
    source_votes = dict.fromkeys(SOURCES, "") | {"fair": "PER[1:2]"}
    alone, with_abstentions = (
        make_doc_with_votes(nlp, "w1 N1 .", fair="PER[1:2]"),
        make_doc_with_votes(nlp, "w1 N1 .", **source_votes),
    )
    assert (
        hmm.token_probabilities(alone)["PER"][1]
        > hmm.token_probabilities(with_abstentions)["PER"][1]
    )


def make_doc_with_article(nlp, index):
    other = "ORG[2:3]" if index % 2 else ""
    return make_doc_with_votes(
        nlp,
        f"to the N{index} and the dog of the man by the sea at the end in the rain",
        greedy="ORG[1:3]",
        exact=other,
    )


def test_segment_model_trims_systematically_included_article(nlp):
    docs = [make_doc_with_article(nlp, index) for index in range(60)]
    hmm = fit_and_annotate(nlp, "weak_hmm", docs)
    assert format_votes(hmm(make_doc_with_article(nlp, 100))) == "ORG[2:3]"


def test_abbreviation_gets_label_throughout_its_doc(nlp):
    votes = {"good": "ORG[0:3]", "fair": "ORG[0:3]"}
    hmm = fit_and_annotate(
        nlp,
        "weak_hmm",
        [make_doc_with_votes(nlp, f"Big Old Firm ( BOF ) w{i} BOF", **votes) for i in range(40)],
    )
    assert (
        format_votes(hmm(make_doc_with_votes(nlp, "World Trade Body ( WTB ) w1 WTB", **votes)))
        == "ORG[0:3] ORG[4:5] ORG[7:8]"
    )
    assert (
        format_votes(hmm(make_doc_with_votes(nlp, "World Trade Body ( UK ) w1 UK", **votes)))
        == "ORG[0:3]"
    )


def test_predictions_are_independent_of_batch(nlp):
    docs = simulate_span_corpus(nlp, SOURCES, n_docs=100)
    hmm = fit_and_annotate(nlp, "weak_hmm", docs)
    batch_results = [
        (format_votes(doc), pytest.approx(doc.spans["out"].attrs["scores"])) for doc in docs
    ]
    assert [
        (format_votes(hmm(doc)), doc.spans["out"].attrs["scores"]) for doc in docs
    ] == batch_results


def test_aggregator_reads_votes_edited_after_fitting(nlp):
    doc = make_doc_with_votes(nlp, "a b", only="PER[0:1]")
    hmm = nlp.create_pipe("weak_hmm", "out", config={"labels": LABELS}).fit([doc])
    doc.spans["only"][0] = Span(doc, 1, 2, "PER")
    assert format_votes(hmm(doc)) == "PER[1:2]"


def test_even_sample_of_large_corpus_is_evenly_spaced(nlp):
    docs = [make_doc_with_votes(nlp, f"w{i} x", only="PER[0:1]") for i in range(100)]
    sample, doc_indices = sample_uniformly(
        (Votes.from_docs(docs[i : i + 7]) for i in range(0, 100, 7)), 60
    )
    assert [sample.lookup_string(key) for key in sample.words[::2, 0].tolist()] == [
        f"w{i}" for i in doc_indices
    ]
    assert 20 < len(doc_indices) <= 30
    assert np.diff(doc_indices).max() < 9
    assert 0.4 < np.mean(doc_indices % 2) < 0.6


def test_context_words_decide_label_of_unknown_name(nlp):
    def make_doc(text, one, other):
        return make_doc_with_votes(nlp, text, one=f"{one}[1:2]", other=f"{other}[1:2]")

    docs = [make_doc(f"Mr P{index} left", "PER", "PER") for index in range(30)]
    docs += [make_doc(f"near L{index} left", "LOC", "LOC") for index in range(30)]
    hmm = fit_and_annotate(nlp, "weak_hmm", docs)
    new = [make_doc(f"{word} Lee left", "PER", "LOC") for word in ("Mr", "near")]
    assert list(map(format_votes, hmm.pipe(new))) == ["PER[1:2]", "LOC[1:2]"]


def test_gold_copies_do_not_create_trim_keys(nlp):
    docs = [
        make_doc_with_votes(nlp, "an apple fell", long="ORG[2:3]", short="ORG[2:3]")
        for _ in range(40)
    ]
    docs += [
        make_doc_with_votes(nlp, "an Apple Store", long="ORG[1:3]", short="ORG[2:3]")
        for _ in range(2)
    ]
    docs[-1].ents = [Span(docs[-1], 1, 3, "ORG")]
    assert not len(
        get_parameters(fit_and_annotate(nlp, "weak_hmm", docs, gold=docs[-1:])).boundary_trim_keys
    )
    assert len(
        get_parameters(fit_and_annotate(nlp, "weak_hmm", docs + docs[-1:] * 3)).boundary_trim_keys
    )


def test_forty_accurate_sources_outweigh_one_false_vote(nlp):
    docs = simulate_span_corpus(nlp, {f"s{index}": (0.95, 0.97, 0.003) for index in range(40)}, 100)
    fit_and_annotate(nlp, "weak_hmm", docs, use_text=False)
    assert compute_f1(docs) > 0.95


@pytest.mark.parametrize("lists", [("cities", "cities"), ("cities", "villages")])
@pytest.mark.parametrize("village_text", ["Flights to Fjell leave Monday", "fjell was , Odd Said"])
def test_segment_model_accepts_single_unopposed_source(nlp, lists, village_text):
    index = village_text.lower().split().index("fjell")
    abstentions = dict.fromkeys(lists, "")
    docs = [
        make_doc_with_votes(
            nlp, f"Ann W{i} visited Oslo today", **abstentions | {lists[0]: "LOC[3:4]"}
        )
        for i in range(100)
    ]
    vote = f"LOC[{index}:{index + 1}]"
    villages = [
        make_doc_with_votes(nlp, village_text, **abstentions | {lists[1]: vote}) for _ in range(10)
    ]
    fit_and_annotate(nlp, "weak_hmm", docs + villages, n_iter=20)
    assert list(map(format_votes, villages)) == [vote] * 10


@pytest.mark.parametrize("adjacent_count, expected", [(2, "ORG[1:3]"), (50, "ORG[1:2] ORG[2:3]")])
def test_adjacent_spans_are_merged_only_if_rare(nlp, adjacent_count, expected):
    docs = [
        make_doc_with_votes(nlp, f"at N{i} Bank", a="ORG[1:2]", b="ORG[2:3]")
        for i in range(adjacent_count)
    ]
    docs += [
        make_doc_with_votes(nlp, f"at N{i} and Bank", a="ORG[1:2]", b="ORG[3:4]")
        for i in range(100)
    ]
    fit_and_annotate(nlp, "weak_hmm", docs)
    assert format_votes(docs[0]) == expected


CORPORA = {
    "two sources": ({"a": (0.8, 0.95, 0.005), "b": (0.6, 0.7, 0.02)}, 0.87),
    "mixed quality": (SOURCES, 0.885),
    "rules with little overlap": ({f"r{i}": (0.06, 0.9, 0.0005) for i in range(8)}, 0.47),
    "a crowd": ({f"w{i}": (0.5 + i / 60, 0.6 + i / 80, 0.01) for i in range(25)}, 0.99),
}


@pytest.mark.slow
@pytest.mark.parametrize("corpus", CORPORA)
def test_segment_model_on_simulated_votes_reaches_minimum_f1(nlp, corpus):
    sources, min_f1 = CORPORA[corpus]
    docs = simulate_span_corpus(nlp, sources, n_docs=200)
    fit_and_annotate(nlp, "weak_majority", docs)
    majority_f1 = compute_f1(docs)
    fit_and_annotate(nlp, "weak_hmm", docs)
    assert compute_f1(docs) >= max(majority_f1 - 0.005, min_f1)


def test_reliability_without_independent_overlap_is_none(nlp):
    docs = simulate_span_corpus(nlp, dict.fromkeys("abc", (0.05, 0.4, 0.01)))
    for doc in docs:
        write_votes(doc, "copy", read_votes(doc, "a"))
    analysis = analyze(fit_and_annotate(nlp, "weak_hmm", docs), docs)
    assert {row["reliability"] for row in analysis.to_dict()["sources"]} == {None}
