import numpy as np
import pytest
from scipy.special import expit

from spacy_weak.models.stacking import compute_logits, compute_probabilities, fit_weights

PRIOR = {"bias": 0.0, "score": 0.5}


def simulate_candidates(count, seed=0):
    """Return rows whose true weights are -1 for "bias" and 2 for "score", and their labels."""
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=count)
    return [{"bias": 1, "score": x} for x in scores], rng.random(count) < expit(2 * scores - 1)


def test_fit_weights_without_scored_rows_returns_prior():
    rows, is_correct = simulate_candidates(10)
    assert fit_weights(rows, is_correct & False, np.zeros(10, bool), None, PRIOR) == PRIOR


@pytest.mark.parametrize("class_count", [None, 3])
@pytest.mark.parametrize("seed", range(3))
def test_fit_weights_equals_grid_search(class_count, seed):
    rng = np.random.default_rng(seed)
    scores, is_scored = rng.normal(size=90), rng.random(90) < 0.7
    is_correct = (np.eye(3, dtype=bool)[rng.integers(3, size=30)]).ravel() & is_scored
    is_scored |= is_correct.reshape(30, 3).any(1).repeat(3)

    def compute_loss(weight):
        if class_count:
            odds = np.exp(weight * scores).reshape(30, 3)
            possible = (odds * (is_correct | ~is_scored).reshape(30, 3)).sum(1)
            likelihoods = (possible / odds.sum(1))[possible > 0]
        else:
            likelihoods = expit(np.where(is_correct, 1, -1) * weight * scores)[is_scored]
        return (weight - 0.5) ** 2 / 2 - np.log(likelihoods).sum()

    rows = [{"score": x} for x in scores]
    weights = fit_weights(rows, is_correct, is_scored, class_count, {"score": 0.5})
    expected = min(np.arange(-2, 2, 0.005), key=compute_loss)
    assert weights["score"] == pytest.approx(expected, abs=0.01)


def test_fit_weights_with_more_gold_moves_from_prior_to_truth():
    rows, is_correct = simulate_candidates(2000)
    fitted = [
        fit_weights(rows, is_correct & mask, mask, None, PRIOR)["score"]
        for mask in (np.arange(2000) < count for count in (2, 2000))
    ]
    assert fitted[0] == pytest.approx(0.5, abs=0.3)
    assert fitted[1] == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize("center", [0.5, 2.0], ids=["uncertain", "confident"])
def test_fit_weights_on_gold_selected_by_features_stays_calibrated(center):
    rows, is_correct = simulate_candidates(6000)
    distance = np.array([abs(row["score"] - center) for row in rows])
    mask = np.random.default_rng(1).random(6000) < np.exp(-distance) / 2
    weights = fit_weights(rows, is_correct & mask, mask, None, PRIOR)
    probabilities = compute_probabilities(compute_logits(rows, weights), None)
    bins = (probabilities * 5).astype(int)
    assert np.abs(np.bincount(bins, probabilities - is_correct)).sum() / 6000 < 0.04
