"""What the default class model learns from seeded, simulated votes."""

from dataclasses import replace

import numpy as np
import pytest

from spacy_weak.models.classes.bayes import NaiveBayes, TextBatch
from spacy_weak.models.classes.majority import ClassMajority
from spacy_weak.models.classes.matrix import from_matrix
from spacy_weak.models.classes.source_estimation import PriorConfig, SourceEstimator
from spacy_weak.models.classes.texts import Texts
from spacy_weak.tokens.labels import LabelScheme
from spacy_weak.tokens.posterior import ACCEPTED
from spacy_weak.tokens.votes import GoldVotes, Votes
from spacy_weak.ty import Settings


def make_votes(matrix, label_count=2):
    sources = [f"{column:03}" for column in range(matrix.shape[1])]
    labels = [f"{label:03}" for label in range(label_count)]
    return Votes.concatenate(list(from_matrix(matrix, sources, labels)))


def fit_model(votes, gold=None, model=NaiveBayes, **settings):
    settings = Settings(**{"n_iter": 10, "margin": 0.02, **settings})
    return model(LabelScheme(votes.labels), settings).fit(votes, gold)


def compute_accuracy(votes, gold_labels, **options):
    """Return the accuracy in percent on the texts with a vote. A tie counts as a fraction."""
    probability = fit_model(votes, **options).predict(votes).probability
    best = probability >= probability.max(1, keepdims=True) - 1e-9
    voted_docs = np.unique(votes.doc)
    return 100 * (best / best.sum(1, keepdims=True))[voted_docs, gold_labels[voted_docs]].mean()


def simulate_crowd(rng, balance, worker_count, votes_per_text, text_count=1500):
    """Simulate workers with random accuracy and class bias, and a skewed number of votes."""
    gold = rng.choice(len(balance), text_count, p=balance)
    workers = (
        rng.normal(size=worker_count) + rng.gumbel(size=(text_count, worker_count))
    ).argsort()
    workers = workers[:, -votes_per_text:]
    ability, bias = (
        rng.uniform(0, 3.5, worker_count),
        rng.normal(0, 0.6, (worker_count, len(balance))),
    )
    scores = ability[workers, None] * np.eye(len(balance))[gold, None] + bias[workers]
    matrix = np.full((text_count, worker_count), -1)
    np.put_along_axis(matrix, workers, (scores + rng.gumbel(size=scores.shape)).argmax(2), 1)
    return matrix, gold


def simulate_rules(rng, balance, rule_count, recall, text_count=1500):
    """Simulate unipolar rules, each with its own false positive rate."""
    gold, rule_labels = (
        rng.choice(len(balance), text_count, p=balance),
        np.arange(rule_count) % len(balance),
    )
    hits = rng.uniform(0.2, 1, rule_count) * recall
    rates = np.where(
        gold[:, None] == rule_labels, hits, hits * rng.uniform(0, 0.8, rule_count) ** 2
    )
    return np.where(rng.random(rates.shape) < rates, rule_labels, -1), gold


def simulate_copies(rng, balance):
    """Simulate five annotators, and six near copies of the least accurate one."""
    gold = rng.choice(2, 1500, p=balance)
    matrix = gold[:, None] ^ (rng.random((1500, 5)) > [0.6, 0.75, 0.8, 0.8, 0.85])
    return np.hstack([matrix, matrix[:, :1] ^ (rng.random((1500, 6)) < 0.02)]), gold


def simulate_model_and_rules(rng, balance):
    matrix, gold = simulate_rules(rng, balance, 8, 0.3)
    return np.c_[matrix, gold ^ (rng.random(len(gold)) < 0.15)], gold


def simulate_model_and_catch_all(rng, balance):
    """Simulate rules, a rule that gives the first class to most texts, and an accurate model."""
    matrix, gold = simulate_rules(rng, balance, 10, 0.3)
    guesses = rng.integers(0, len(balance), len(gold))
    catch_all = np.where(rng.random(len(gold)) < np.where(gold == 0, 0.9, 0.55), 0, -1)
    return np.c_[matrix, catch_all, np.where(rng.random(len(gold)) < 0.8, gold, guesses)], gold


def simulate_uniform_rules(rng, balance):
    """Simulate three rules per class, which fire on 60% of their class and 6% of the others."""
    gold, rule_labels = rng.choice(len(balance), 1500, p=balance), np.arange(9) % len(balance)
    rates = np.where(gold[:, None] == rule_labels, 0.6, 0.06)
    return np.where(rng.random(rates.shape) < rates, rule_labels, -1), gold


def simulate_single_dominant_rule(rng, balance):
    """Simulate a single rule for the first class, which resembles a catch-all rule."""
    gold, rule_labels = rng.choice(2, 1500, p=balance), np.array([0, 1, 1, 1])
    rates = np.where(gold[:, None] == rule_labels, 0.7, 0.08)
    return np.where(rng.random(rates.shape) < rates, rule_labels, -1), gold


def simulate_indiscriminate_rule(rng, balance):
    """Simulate noisy rules, and one that gives the last class to 90% of the texts at random."""
    gold, rule_labels = rng.choice(len(balance), 1500, p=balance), np.arange(9) % len(balance)
    rates = np.c_[np.where(gold[:, None] == rule_labels, 0.15, 0.04), np.full(1500, 0.9)]
    return np.where(rng.random(rates.shape) < rates, [*rule_labels, len(balance) - 1], -1), gold


def simulate_frequent_dominant_rule(rng, balance):
    """Simulate a precise rule that fires on 97% of the first class, and noisy other rules."""
    gold, rule_labels = rng.choice(2, 1500, p=balance), np.array([0, 1, 1, 1])
    rates = np.where(gold[:, None] == rule_labels, [0.97, 0.6, 0.6, 0.6], 0.1)
    return np.where(rng.random(rates.shape) < rates, rule_labels, -1), gold


def simulate_difficult_texts(rng, balance, annotator_count):
    """Simulate annotators whose false positives concentrate on 30% of the texts."""
    gold = rng.choice(2, 1500, p=balance)
    positive_rate = np.where(gold, 0.8, np.where(rng.random(1500) < 0.3, 0.35, 0.05))
    return 1 * (rng.random((1500, annotator_count)) < positive_rate[:, None]), gold


# The simulation, the class balance, other arguments, and the minimum mean gain over the vote.
CASES = {
    "small crowd": (simulate_crowd, [0.5, 0.5], (8, 5), 0.8),
    "skewed crowd": (simulate_crowd, [0.9, 0.1], (40, 3), 4),
    "700 workers": (simulate_crowd, [0.4, 0.3, 0.2, 0.1], (700, 5), 4.5),
    "30 classes": (simulate_crowd, [1 / 30] * 30, (60, 5), 1.5),
    "60 texts": (simulate_crowd, [0.5, 0.3, 0.2], (10, 4, 60), 8),
    "two annotators": (simulate_crowd, [0.5, 0.3, 0.2], (2, 2), -0.5),
    "sparse rules": (simulate_rules, [0.25] * 4, (24, 0.2), 0),
    "sparse rules, skewed": (simulate_rules, [0.8, 0.2], (20, 0.15), 1.8),
    "busy rules, skewed": (simulate_rules, [0.8, 0.2], (20, 0.8), 1.4),
    "80% in one class": (simulate_uniform_rules, [0.8, 0.1, 0.1], (), 2),
    "90% in one class": (simulate_uniform_rules, [0.9, 0.05, 0.05], (), 2),
    "one rule for a dominant class": (simulate_single_dominant_rule, [0.9, 0.1], (), 0),
    "difficult texts": (simulate_difficult_texts, [0.8, 0.2], (5,), -0.5),
    "difficult texts, 9 votes": (simulate_difficult_texts, [0.8, 0.2], (9,), -1),
    "difficult texts, 15 votes": (simulate_difficult_texts, [0.8, 0.2], (15,), -2),
    "an indiscriminate rule": (simulate_indiscriminate_rule, [0.6, 0.2, 0.2], (), 5),
    "a rule for 97% of a dominant class": (simulate_frequent_dominant_rule, [0.97, 0.03], (), 5),
    "copies": (simulate_copies, [0.6, 0.4], (), 30),
    "a model and a catch-all": (simulate_model_and_catch_all, [0.2] * 5, (), 10),
    "a model and rules": (simulate_model_and_rules, [0.7, 0.3], (), 0.3),
}


@pytest.mark.parametrize("case", CASES)
def test_naive_bayes_on_simulated_votes_beats_majority(case):
    simulate, balance, arguments, min_gain = CASES[case]
    gains = []
    for seed in range(4):
        matrix, gold = simulate(np.random.default_rng(seed), balance, *arguments)
        votes = make_votes(matrix, len(balance))
        gains.append(
            compute_accuracy(votes, gold) - compute_accuracy(votes, gold, model=ClassMajority)
        )
    assert np.mean(gains) > min_gain
    assert min(gains) > -3


def test_naive_bayes_accuracy_is_insensitive_to_applied_mask():
    matrix, gold = simulate_crowd(np.random.default_rng(0), [0.7, 0.2, 0.1], 200, 4)
    votes = make_votes(matrix, 3)
    partly_applied = replace(votes, applied_mask=matrix != -1)
    assert compute_accuracy(votes, gold) == pytest.approx(
        compute_accuracy(partly_applied, gold), abs=0.5
    )


@pytest.mark.parametrize("simulate, size", [(simulate_crowd, (30, 3)), (simulate_rules, (12, 0.8))])
@pytest.mark.parametrize("prior", ["auto", "learned", "uniform"])
def test_naive_bayes_accepts_single_vote(simulate, size, prior):
    matrix, _ = simulate(np.random.default_rng(0), [0.9, 0.07, 0.03], *size)
    model = fit_model(make_votes(matrix, 3), prior=prior)
    for label in range(3):
        posterior = model.predict(make_votes(np.where(np.eye(size[0]), label, -1), 3))
        assert (posterior.label == label).all()
        assert (posterior.status == ACCEPTED).all()


def test_naive_bayes_without_overlap_keeps_prior_accuracy():
    gold = np.repeat([0, 1], [100, 10])
    for matrix in (gold[:, None], np.where(np.eye(2)[gold], gold[:, None], -1)):
        votes = make_votes(matrix)
        assert fit_model(votes).predict(votes).probability[np.arange(110), gold] == pytest.approx(
            0.8
        )


def test_source_estimator_matches_documented_example():
    spam, index = np.arange(1000) % 2, np.arange(1000) // 2
    votes = make_votes(np.c_[np.where(index < np.where(spam, 90, 10), 1, -1), spam])
    model = fit_model(votes)
    label_matrix, sources = Texts(votes, model.scheme, model.settings), model.parameters.sources
    batch = TextBatch(label_matrix, model.parameters)
    indices = batch.vote_weights.source_label_index
    estimator = SourceEstimator(
        label_matrix, indices, batch.redundancy_weight, sources, PriorConfig(), None
    )
    vote_odds, abstention_odds = estimator.estimate_tables(np.eye(2)[spam], np.array([0.5, 0.5]))
    assert np.exp(vote_odds[0]) == pytest.approx([0.305, 1.695], abs=0.001)
    assert np.exp(abstention_odds[0]) == pytest.approx([0.97, 0.83], abs=0.001)
    assert abstention_odds[1] == pytest.approx(0)


def test_naive_bayes_auto_prior_follows_crowd():
    votes = make_votes(simulate_crowd(np.random.default_rng(0), [0.8, 0.2], 10, 5)[0])
    assert fit_model(votes).parameters.prior[0] == pytest.approx(0.8, abs=0.04)


def test_naive_bayes_auto_prior_with_precise_rules_ignores_catch_all_rule():
    rng = np.random.default_rng(0)
    gold, rule_labels = rng.integers(0, 4, 1500), np.arange(24) % 4
    rates = np.c_[np.where(gold[:, None] == rule_labels, 0.06, 0.002), np.full(1500, 0.9)]
    votes = make_votes(np.where(rng.random(rates.shape) < rates, [*rule_labels, 0], -1), 4)
    assert fit_model(votes).parameters.prior[0] < 0.3
    assert fit_model(votes, prior="learned").parameters.prior[0] > 0.6


def test_naive_bayes_with_gold_corrects_rule_without_overlap():
    rng = np.random.default_rng(0)
    gold, rule = rng.integers(0, 2, 2000), rng.integers(0, 3, 2000)
    matrix = np.where(np.eye(3)[rule], np.c_[gold, gold, np.where(gold, 0, -1)], -1)
    gold_votes = GoldVotes(make_votes(matrix[:60]), make_votes(gold[:60, None]))
    votes = make_votes(matrix)
    assert compute_accuracy(votes, gold) < 85
    assert compute_accuracy(votes, gold, gold=gold_votes) == 100


@pytest.mark.parametrize("seed", range(3))
def test_naive_bayes_with_gold_keeps_vote_if_no_other_class_is_mostly_correct(seed):
    rng = np.random.default_rng(seed)
    is_caught = rng.random(2000) < 0.6
    gold = np.where(is_caught, rng.choice(4, 2000, p=[0.2, 0.45, 0.2, 0.15]), np.arange(2000) % 4)
    rule_votes = np.where(~is_caught[:, None] & (rng.random((2000, 3)) < 0.7), gold[:, None], -1)
    matrix = np.c_[np.where(is_caught, 0, -1), rule_votes]
    gold_votes = GoldVotes(make_votes(matrix[:100], 4), make_votes(gold[:100, None], 4))
    votes = make_votes(matrix, 4)
    assert (fit_model(votes, gold_votes).predict(votes).label[is_caught] == 0).all()


def make_keyword_corpus(topical):
    """Texts of twelve words, and a rule for each of the first twenty words. The other words
    follow the class too if `topical`."""
    rng = np.random.default_rng(0)
    gold = rng.integers(0, 2, 1500)
    class_rate = np.where(np.arange(12) < 2, 0.75, 0.9 if topical else 0.5)
    side = gold[:, None] ^ (rng.random((1500, 12)) > class_rate)
    words = 2 * np.c_[rng.integers(0, 15, (1500, 2)), rng.integers(15, 100, (1500, 10))] + side
    matrix = np.where((words[:, :, None] == np.arange(20)).any(1), np.arange(20) % 2, -1)
    keys = words.reshape(-1, 1).repeat(2, 1).astype(np.uint64)
    return replace(make_votes(matrix), lengths=np.full(1500, 12), words=keys), gold


def test_word_features_override_votes_only_if_they_predict_held_out_sources():
    votes, gold = make_keyword_corpus(topical=True)
    assert compute_accuracy(votes, gold) > compute_accuracy(votes, gold, use_text=False) + 8
    votes, gold = make_keyword_corpus(topical=False)
    assert not fit_model(votes).parameters.words_override_votes
    assert compute_accuracy(votes, gold) > compute_accuracy(votes, gold, use_text=False) - 1


def test_naive_bayes_with_equal_first_words_detects_copies():
    matrix, gold = simulate_copies(np.random.default_rng(0), [0.5, 0.5])
    votes = make_votes(matrix)
    with_words = replace(votes, words=np.ones((len(gold), 2), dtype=np.uint64))
    assert compute_accuracy(with_words, gold) == compute_accuracy(votes, gold)
