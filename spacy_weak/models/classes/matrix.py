"""Class models on a dense (texts, sources) label matrix of label indices; -1 is an abstention."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import WeakError
from ...tokens.posterior import ACCEPTED, Posterior
from ...tokens.sampling import compute_sampling_keys
from ...tokens.votes import GoldVotes, Votes
from ...util.arrays import Bools, Floats, Ints, find_run_starts
from ..estimator import MultiOutputLabelModel
from .decisions import assign_default_label, stack_probabilities

_FIT_VOTE_RANGE = (100_000, 500_000)
_SUFFICIENT_VOTE_COUNT = 1_500  # for one source and one label
_CHUNK_CELLS = 150_000  # keeps the arrays of a chunk in the CPU cache


@dataclass
class MatrixEstimator:
    """An adapter between dense label matrices and a `MultiOutputLabelModel`."""

    label_model: MultiOutputLabelModel
    labels: Sequence[str]
    sources: Sequence[str] | None  # the names of the columns, if they have any
    default_label: str | None = None

    def fit(self, matrix: Any, gold: Any = None) -> None:
        """Fit on a sample of the rows. `gold` has each row's label index, or -1 if missing."""
        if not np.size(matrix):
            raise WeakError("The vote matrix is empty.")
        matrix, sources = self._validate_input(matrix)
        label_count = len(self.labels)

        def make_votes(rows: Ints, sources: Sequence[str]) -> Votes:
            return Votes.concatenate(list(from_matrix(rows, sources, self.labels)))

        if gold is not None:
            gold = np.asarray(gold)
            if gold.shape != matrix.shape[:1] or not np.isin(gold, range(-1, label_count)).all():
                raise WeakError(
                    f"`gold` needs one value for each of the {len(matrix)} rows: -1, or a "
                    f"label's index, 0 to {label_count - 1}."
                )
            has_gold = gold != -1
            gold = GoldVotes(
                make_votes(matrix[has_gold], sources), make_votes(gold[has_gold, None], ["gold"])
            )
        self.label_model.fit(make_votes(sample_rows(matrix, label_count), sources), gold)

    def predict_proba(self, matrix: Any) -> Floats:
        """Return the probabilities: (texts, labels)."""
        return self._predict_rows(
            matrix, lambda posteriors: stack_probabilities(posteriors, self.labels)
        )

    def predict(self, matrix: Any) -> Ints:
        """Return each row's label index, or -1 if it is undecided: (texts,)."""
        if self.label_model.settings.multilabel:
            raise WeakError("`predict` requires `multilabel = false`; use `predict_proba`.")

        def decode_labels(posteriors: list[Posterior]) -> Ints:
            (posterior,) = posteriors
            index = np.array([self.labels.index(label) for label in posterior.scheme.labels])
            return np.where(posterior.status == ACCEPTED, index[posterior.label], -1)

        return self._predict_rows(matrix, decode_labels)

    def _predict_rows(self, matrix: Any, decode: Callable[[list[Posterior]], Any]) -> Any:
        matrix, sources = self._validate_input(matrix)
        rows, index = _deduplicate_rows(matrix, len(self.labels))
        parts = map(self.label_model.predict, from_matrix(rows, sources, self.labels))
        return np.concatenate([decode(assign_default_label(p, self.default_label)) for p in parts])[
            index
        ]

    def _validate_input(self, matrix: Any) -> tuple[Ints, Sequence[str]]:
        matrix = _validate_matrix(
            matrix, len(self.sources) if self.sources else None, len(self.labels)
        )
        return matrix, self.sources or [f"{column:04}" for column in range(matrix.shape[1])]


def _validate_matrix(matrix: Any, source_count: int | None, label_count: int) -> Ints:
    """Validate the shape and the values of `matrix`, and return it with an integer dtype."""
    matrix = np.asarray(matrix)
    if matrix.ndim != 2 or source_count not in (None, matrix.shape[1]):
        raise WeakError(
            f"The vote matrix has shape {matrix.shape}; it needs a row for each text and a "
            f"column for each of the {f'{source_count} ' if source_count else ''}sources."
        )
    is_integer = matrix.dtype.kind == "i"
    if not (is_integer and matrix.min(initial=0) >= -1 and matrix.max(initial=0) < label_count):
        for row, column in np.argwhere(~_is_valid_vote(matrix, label_count))[:1]:
            raise WeakError(
                f"Row {row}, column {column} of the vote matrix is {matrix.item(row, column)!r}. "
                f"Use -1 to abstain, or a label's index, 0 to {label_count - 1}."
            )
    return matrix if is_integer else matrix.astype(np.int16)


def _is_valid_vote(matrix: Ints, label_count: int) -> Bools:
    if matrix.dtype == object:  # pandas' NA supports hashing but not comparison
        return np.vectorize(set(range(-1, label_count)).__contains__, [bool])(matrix)
    return np.isin(matrix, np.arange(-1, label_count))


def _deduplicate_rows(matrix: Ints, label_count: int) -> tuple[Ints, Any]:
    """Return the distinct rows, and the index that restores `matrix` from them.

    A matrix whose rows do not fit in 30 bits is returned unchanged.
    """
    row_count, source_count = matrix.shape
    if (label_count + 1) ** source_count > 2**30:
        return matrix, slice(None)
    # Pack each row as an integer with a digit for each source, and its index in the low 32 bits.
    packed = np.einsum("ij,j->i", matrix, (label_count + 1) ** np.arange(source_count) << 32)
    packed = np.sort(packed + np.arange(row_count))
    is_distinct, rows = find_run_starts(packed >> 32), packed & 2**32 - 1
    index = np.empty(row_count, dtype=np.intp)
    index[rows] = is_distinct.cumsum() - 1
    return matrix.take(rows[is_distinct], axis=0), index


def sample_rows(matrix: Ints, label_count: int) -> Ints:
    """Return evenly spaced rows with 5% of the votes, clipped to `_FIT_VOTE_RANGE`.

    The sample is smaller if the rarest source and label still have `_SUFFICIENT_VOTE_COUNT` votes.
    """
    sampling_keys, probe_fraction = (
        compute_sampling_keys(np.arange(len(matrix))),
        min(1000 / len(matrix), 1),
    )
    probe = matrix[sampling_keys <= probe_fraction]
    non_abstain_mask = probe != -1
    vote_count = non_abstain_mask.sum() / probe_fraction
    min_count = min(
        non_abstain_mask.sum(0).min() / label_count,
        np.bincount(probe[non_abstain_mask], None, label_count).min(),
    )
    fraction = min(
        np.clip(vote_count / 20, *_FIT_VOTE_RANGE) / max(vote_count, 1),
        _SUFFICIENT_VOTE_COUNT * probe_fraction / max(min_count, 1e-9),
    )
    return matrix if fraction >= 1 else matrix[sampling_keys < fraction]


def from_matrix(matrix: Ints, sources: Sequence[str], labels: Sequence[str]) -> Iterator[Votes]:
    """Yield chunks of a validated matrix as votes on one-token documents without words."""
    chunk_size = max(_CHUNK_CELLS // max(len(sources), 1), 1)
    for start in range(0, max(len(matrix), 1), chunk_size):
        chunk = matrix[start : start + chunk_size]
        cells = np.flatnonzero(chunk != -1)
        label, cells = chunk.take(cells), cells.astype(np.int32)
        doc = cells // len(sources)
        yield Votes(
            sources=list(sources),
            labels=list(labels),
            lengths=np.ones(len(chunk), dtype=np.int64),
            applied_mask=np.ones(chunk.shape, dtype=bool),
            doc=doc,
            source=cells - doc * len(sources),
            start=np.zeros_like(doc),
            end=np.ones_like(doc),
            label=label.astype(np.int32),
            words=np.zeros((0, 2), dtype=np.uint64),
        )


def to_matrix(votes: Votes, labels: Sequence[str]) -> Ints:
    """Return the dense label matrix: (documents, sources).

    Group votes, vetoes and conflicting votes from one source become abstentions.
    """
    votes = votes.with_labels(labels)
    low = np.full(votes.applied_mask.shape, len(labels), dtype=np.int32)
    high = np.full(votes.applied_mask.shape, -1, dtype=np.int32)
    np.minimum.at(low, (votes.doc, votes.source), votes.label)
    np.maximum.at(high, (votes.doc, votes.source), votes.label)
    return np.where(low == high, high, -1)
