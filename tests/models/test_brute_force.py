"""Compares the vectorized inference with brute-force enumeration."""

from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
from voting import fit_and_annotate, make_random_docs

from spacy_weak.models.classes.texts import TextAbstentions
from spacy_weak.models.sources import Ballots
from spacy_weak.models.spans.candidates import Candidates
from spacy_weak.models.terms import sum_terms
from spacy_weak.tokens.labels import LabelScheme
from spacy_weak.tokens.votes import Votes
from spacy_weak.util.arrays import find_overlapping_pairs

SCHEME = {"labels": ["X", "Y"], "label_groups": {"G": ["X", "Y"]}}
VOTE_LABELS = ["X", "X", "Y", "G", "O", "!X"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(15))
def test_segment_posterior_matches_enumeration_of_span_sets(nlp, seed):
    docs = make_random_docs(nlp, seed, VOTE_LABELS)
    hmm = fit_and_annotate(nlp, "weak_hmm", docs, **SCHEME)
    (model,), votes = hmm.estimator.label_model.models, hmm.read(docs)
    batch = model.make_batch(votes)
    weights, candidates = np.exp(sum_terms(batch.compute_terms(model.parameters))), batch.candidates
    expected = np.zeros_like(weights)
    for doc_index in range(len(docs)):
        rows, total = np.flatnonzero(candidates.doc == doc_index), 0
        for size in range(len(rows) + 1):
            for subset in combinations(rows, size):
                if all(
                    candidates.global_end[a] <= candidates.global_start[b]
                    for a, b in combinations(subset, 2)
                ):
                    for labels in product(range(2), repeat=size):
                        total += (weight := np.prod(weights[list(subset), list(labels)]))
                        expected[list(subset), list(labels)] += weight
        expected[rows] /= total
    np.testing.assert_allclose(model.predict(votes).probability, expected, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("length", [0, 2**20, 2**54])
@pytest.mark.parametrize("seed", range(5))
def test_ballots_with_duplicates_equal_sorted_vote_set(nlp, seed, length):
    """Longer documents pack a vote into 32 bits, into 64, and into more than that."""
    scheme = LabelScheme(SCHEME["labels"], SCHEME["label_groups"])
    votes = Votes.from_docs(make_random_docs(nlp, seed, VOTE_LABELS), "pqr")
    votes = votes.with_sources(list("pqr")).with_labels(scheme.vote_labels)
    votes = replace(
        votes.select_votes(np.arange(len(votes.doc)).repeat(2)), lengths=votes.lengths + length
    )

    def list_rows(v):
        return list(zip(v.doc, v.start, v.end, v.label, v.source, strict=True))

    sorted_votes = Ballots(votes, scheme)
    assert list_rows(sorted_votes.votes) == sorted(set(list_rows(votes)))
    keys = [row[:4] for row in list_rows(sorted_votes.votes)]
    assert sorted_votes.span_label_index.tolist() == list(map(sorted(set(keys)).index, keys))
    assert sorted_votes.has_agreeing_vote.tolist() == [keys.count(key) > 1 for key in keys]
    keys_by_source = [
        {row[:4] for row in list_rows(votes) if row[4] == source} for source in range(3)
    ]
    assert sorted_votes.count_agreements().tolist() == [
        [len(a & b) for b in keys_by_source] for a in keys_by_source
    ]


def enumerate_token_posterior(model, doc):
    """Evaluate equations 1 to 3 on every token of the Doc, with O before and after it."""
    parameters, scheme = model.parameters, model.scheme
    sources, emissions = parameters.sources, parameters.emissions
    state_count = len(parameters.transitions)
    emission, allowed = np.zeros((len(doc), state_count)), np.zeros((len(doc), state_count), bool)
    allowed[:, 0] = True
    for token, name in product(range(len(doc)), doc.spans.keys() & set(sources.names)):
        row = sources.names.index(name)
        token_votes = {
            (s.start, s.end, s.label_) for s in doc.spans[name] if s.start <= token < s.end
        }
        emission[token] += 0 if token_votes else emissions.abstention[row]
        for start, end, vote_label in token_votes:
            column = scheme.vote_labels.index(vote_label)
            position = {(True, True): 0, (True, False): 1, (False, False): 2, (False, True): 3}
            prefix = model.states.prefixes[position[token == start, token == end - 1]]
            symbol = sources.source_label_index[row, column] * model.states.prefix_count + prefix
            emission[token] += sources.dependency_weights[row, column] * emissions.votes[symbol]
            allowed[token, 1:] |= scheme.polarity[column, model.states.label] > 0
    posterior = np.zeros((len(doc), state_count))
    for states in product(*map(np.flatnonzero, allowed)):
        path = [0, *states, 0]
        steps = parameters.transitions[path[:-1], path[1:]].prod()
        posterior[range(len(doc)), states] += steps * np.exp(
            emission[range(len(doc)), states].sum()
        )
    return posterior / posterior.sum(1, keepdims=True)


@pytest.mark.slow
@pytest.mark.parametrize("states", ["IO", "BIO", "BILUO"])
@pytest.mark.parametrize("seed", range(4))
def test_token_hmm_short_chain_matches_full_chain_posterior(nlp, states, seed):
    docs = make_random_docs(nlp, seed, VOTE_LABELS, max_length=5)
    config = {"states": states, "dependencies": {"p": ["q"]}, "gamma": 1.0}
    hmm = fit_and_annotate(nlp, "weak_hmm", docs, **SCHEME, **config)
    for doc in docs:
        expected, actual = (
            enumerate_token_posterior(hmm.estimator.label_model.models[0], doc),
            hmm.token_probabilities(doc),
        )
        by_label = expected[:, 1:].reshape(len(doc), 2, -1).sum(2)
        np.testing.assert_allclose(np.column_stack([actual["X"], actual["Y"]]), by_label, atol=1e-6)
        np.testing.assert_allclose(actual["O"], expected[:, 0], atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_select_greedily_matches_sequential_selection(nlp, seed):
    docs = make_random_docs(nlp, seed, ["X"], max_length=12)
    candidates = Candidates(Ballots(Votes.from_docs(docs), LabelScheme(["X"])))
    order = np.random.default_rng(seed).permutation(len(candidates))[: len(candidates) - 2]
    selected = []
    for row in order:
        if all(
            candidates.global_end[row] <= candidates.global_start[t]
            or candidates.global_end[t] <= candidates.global_start[row]
            for t in selected
        ):
            selected.append(row)
    assert candidates.select_greedily(order).tolist() == sorted(selected)


def test_overlapping_returns_each_pair_once():
    rng = np.random.default_rng(0)
    a, b = np.sort(rng.integers(0, 60, (2, 40)))
    a_end, b_end = a + rng.integers(1, 9, 40), b + rng.integers(1, 9, 40)
    expected = [(i, j) for i in range(40) for j in range(40) if a[i] < b_end[j] and b[j] < a_end[i]]
    assert sorted(zip(*find_overlapping_pairs(a, a_end, b, b_end), strict=True)) == expected


def test_votes_round_trip_through_docs(nlp):
    docs = make_random_docs(nlp, 0, VOTE_LABELS, n_docs=20)
    votes = Votes.concatenate([Votes.from_docs(docs[:7]), Votes.from_docs(docs[7:])])
    copies = [nlp.make_doc(doc.text) for doc in docs]
    votes.to_docs(copies)
    for doc, copy in zip(docs, copies, strict=True):
        assert doc.to_json()["spans"] == copy.to_json()["spans"]


@pytest.mark.parametrize("seed", range(5))
def test_text_abstentions_match_dense_matrix(seed):
    rng = np.random.default_rng(seed)
    applied_mask = rng.random((30, 4)) < [1, 0.7, 0.2, 1]
    row, source = np.repeat(
        (applied_mask & (rng.random(applied_mask.shape) < 0.5)).nonzero(), 2, axis=1
    )
    matrix, abstentions = applied_mask * 1.0, TextAbstentions(applied_mask, row, source)
    matrix[row, source] = 0
    table = rng.random((4, 3))
    np.testing.assert_array_equal(abstentions.toarray(), matrix)
    np.testing.assert_allclose(abstentions @ table, matrix @ table, atol=1e-12)
