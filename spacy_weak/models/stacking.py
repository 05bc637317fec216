"""Stacking: a logistic regression on a table of candidates, with a Gaussian prior."""

from collections.abc import Mapping, Sequence

import numpy as np
lazy from scipy.optimize import minimize
lazy from scipy.sparse import coo_array
lazy from scipy.special import logsumexp, softmax

from ..util.arrays import Bools, Floats

type Features = Mapping[str, float]  # by name; an absent feature is 0
type Weights = Mapping[str, float]

SPECIFIC_SEPARATOR = ":"  # in the name of a feature of one source or label, such as "vote:cities"
_SHARED_DEVIATION, _SPECIFIC_DEVIATION = 1.0, 0.5  # standard deviations of the prior
# With fewer scored rows, the prior's variance shrinks in proportion. Many features are correlated,
# so a single rejected candidate could otherwise overrule every source.
_FULL_VARIANCE_ROWS = 40


def compute_logits(rows: Sequence[Features], weights: Weights) -> Floats:
    """Return the weighted sum of each row's features."""
    return np.array([sum(weights.get(name, 0.0) * x for name, x in row.items()) for row in rows])


def group_alternatives(logits: Floats, class_count: int | None) -> Floats:
    """Return the logits with a row for each set of mutually exclusive alternatives.

    class_count: the number of consecutive candidates of which exactly one is correct. If it is
        None, each candidate competes with its own rejection, which is in column 0.
    """
    if class_count:
        return logits.reshape(-1, class_count)
    return np.column_stack([np.zeros(len(logits)), logits])


def compute_probabilities(logits: Floats, class_count: int | None) -> Floats:
    """Return the probability that each candidate is correct."""
    return _select_candidates(softmax(group_alternatives(logits, class_count), axis=1), class_count)


def fit_weights(
    rows: Sequence[Features],
    is_correct: Bools,
    is_scored: Bools,
    class_count: int | None,
    prior: Weights,
) -> dict[str, float]:
    """Return the maximum a posteriori weights, which equal `prior` if no row is scored.

    is_scored: whether the gold tells if the candidate is correct.
    """
    if not is_scored.any():
        return dict(prior)
    names = sorted({*prior, *(name for row in rows for name in row)})
    columns = {name: index for index, name in enumerate(names)}
    values, *indices = zip(
        *((float(x), i, columns[name]) for i, row in enumerate(rows) for name, x in row.items()),
        strict=True,
    )
    table = coo_array((values, tuple(indices)), (len(rows), len(names))).tocsr()
    mean = np.array([prior.get(name, 0.0) for name in names])
    is_specific = [SPECIFIC_SEPARATOR in name for name in names]
    precision = np.where(is_specific, _SPECIFIC_DEVIATION, _SHARED_DEVIATION) ** -2.0
    precision *= max(_FULL_VARIANCE_ROWS / is_scored.sum(), 1.0)
    mask = np.where(_find_possible_alternatives(is_correct, is_scored, class_count), 0.0, -np.inf)

    def compute_loss(weights: Floats) -> tuple[float, Floats]:
        logits, offset = group_alternatives(table @ weights, class_count), weights - mean
        loss = (logsumexp(logits, axis=1) - logsumexp(logits + mask, axis=1)).sum()
        errors = softmax(logits, axis=1) - softmax(logits + mask, axis=1)
        gradient = table.T @ _select_candidates(errors, class_count)
        return loss + precision @ offset**2 / 2, gradient + precision * offset

    solution = minimize(compute_loss, mean, jac=True, method="L-BFGS-B").x
    return dict(zip(names, solution.tolist(), strict=True))


def _select_candidates(grouped: Floats, class_count: int | None) -> Floats:
    """Invert `group_alternatives`."""
    return grouped.ravel() if class_count else grouped[:, 1]


def _find_possible_alternatives(
    is_correct: Bools, is_scored: Bools, class_count: int | None
) -> Bools:
    """Return the alternatives that agree with the gold; all of them if none does."""
    is_possible = is_correct | ~is_scored
    if not class_count:
        return np.column_stack([~is_correct, is_possible])
    grouped = is_possible.reshape(-1, class_count)
    return grouped | ~grouped.any(axis=1, keepdims=True)
