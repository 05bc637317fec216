"""NumPy type aliases and vectorized array operations."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy import sparse, special

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.signedinteger[Any]]
type Bools = NDArray[np.bool_]
type Hashes = NDArray[np.uint64]  # spaCy's string hashes


LOG_ZERO = -1e9  # a log-probability that stays finite under subtraction


def expand_ranges(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """Return (range index, value) arrays for all integers in the ranges `starts[i]:ends[i]`."""
    sizes = ends - starts
    range_indices = np.arange(len(sizes)).repeat(sizes)
    return range_indices, np.arange(len(range_indices)) + (ends - sizes.cumsum())[range_indices]


def find_run_starts(sorted_values: Ints) -> Bools:
    """Return a mask of the elements that differ from their predecessor, and of the first."""
    is_start = np.empty(len(sorted_values), dtype=bool)
    is_start[:1] = True
    np.not_equal(sorted_values[1:], sorted_values[:-1], out=is_start[1:])
    return is_start


def find_unique(values: NDArray[Any]) -> NDArray[Any]:
    """Return the sorted distinct values. Faster than `np.unique` if most values differ."""
    sorted_values = np.sort(values)
    return sorted_values[find_run_starts(sorted_values)]


def find_overlapping_pairs(
    starts: Ints, ends: Ints, other_starts: Ints, other_ends: Ints
) -> tuple[Ints, Ints]:
    """Return the index pairs of overlapping spans, for two lists that are sorted by start."""
    a1, b1 = expand_ranges(other_starts.searchsorted(starts), other_starts.searchsorted(ends))
    b2, a2 = expand_ranges(
        starts.searchsorted(other_starts, "right"), starts.searchsorted(other_ends)
    )
    return np.concatenate([a1, a2]), np.concatenate([b1, b2])


def lookup_sorted(sorted_values: Ints | Hashes, keys: Ints | Hashes) -> Ints:
    """Return the index of each key in `sorted_values`, or `len(sorted_values)` if it is absent."""
    if not len(sorted_values):
        return np.zeros(len(keys), dtype=np.intp)
    indices = sorted_values.searchsorted(keys)
    return np.where(sorted_values.take(indices, mode="clip") == keys, indices, len(sorted_values))


def make_coo_matrix(
    row: Ints, column: Ints, shape: tuple[int, int], weight: Floats | None = None
) -> sparse.coo_array:
    """Return a sparse matrix with its entries in the given order. Duplicate entries are summed."""
    return sparse.coo_array(
        (np.ones(len(row)) if weight is None else weight, (row, column)), shape=shape
    )


def sum_by_group(groups: Ints, values: Floats | Bools, size: int) -> Floats:
    """Sum the rows of `values` (n, k) by `groups` (n,). Return shape (size, k)."""
    width = values.shape[1]
    cells = (groups[:, None] * width + np.arange(width)).ravel()
    return np.bincount(cells, values.ravel(), size * width).reshape(size, width).astype(float)


# NumPy reduces many short rows slowly, and SciPy's `compute_softmax` with it.


def compute_row_max(values: Floats) -> Floats:
    """Return the maximum of each row, with shape (n, 1)."""
    return np.maximum.reduce(np.ascontiguousarray(values.T))[:, None]


def sum_rows(values: Floats | Bools) -> Floats:
    """Return the sum of each row, with shape (n, 1)."""
    return values @ np.ones((values.shape[1], 1))


def normalize_rows(values: Floats) -> Floats:
    """Scale each row to sum to 1. A row of zeros stays zero."""
    return values / np.maximum(sum_rows(values), 1e-300)


def compute_softmax(scores: Floats) -> tuple[Floats, Floats]:
    """Return the softmax (n, k) and the log-sum-exp (n,) of each row."""
    maxima = compute_row_max(scores)
    powers = np.exp(np.maximum(scores - maxima, -700))
    total = sum_rows(powers)
    return powers / total, (maxima + np.log(total))[:, 0]


def compute_log_odds(probability: Floats) -> Floats:
    """Return the logit, clipped so that it is finite for 0 and 1."""
    return special.logit(np.minimum(np.maximum(probability, 1e-13), 1 - 1e-13))
