"""The component of `weak_naive_bayes` and `weak_class_majority`, with its label matrix methods."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from spacy.tokens import Doc

from ...errors import WeakError, validate_choice
from ...models.classes.matrix import MatrixEstimator, to_matrix
from ...pipeline.aggregator import Aggregator
from ...util.arrays import Floats, Ints
from .task import ClassTask, UnitTask


class ClassAggregator(Aggregator):
    """A label matrix has a row for each text and a column for each source. A value is -1 for an
    abstention, and otherwise an index into `labels`."""

    def __init__(self, *, default_label: str | None, units: str | None, **config: Any) -> None:
        task = ClassTask(default_label) if units is None else UnitTask(default_label, units)
        super().__init__(task=task, **config)
        _validate_prior(self.estimator.settings.prior, self.labels)
        if default_label is not None:
            validate_choice("default_label", default_label, self.labels)

    def fit_matrix(self, matrix: Any, *, gold: Any = None) -> Self:
        """Learn from a label matrix. `gold` has each row's label index, or -1 where unknown."""
        MatrixEstimator(self.estimator.label_model, self.labels, self.sources).fit(matrix, gold)
        self.train_hashes = ()
        return self

    def predict_proba(self, matrix: Any) -> Floats:
        """Return the probabilities, with shape (rows, labels)."""
        return self._make_matrix_estimator().predict_proba(matrix)

    def predict(self, matrix: Any) -> Ints:
        """Return each row's index into `labels`, or -1 where it is undecided."""
        return self._make_matrix_estimator().predict(matrix)

    def _make_matrix_estimator(self) -> MatrixEstimator:
        self.estimator.require_fit()
        committee = self.estimator.label_model
        sources = self.sources or committee.sources
        return MatrixEstimator(committee, self.labels, sources, self.task.default_label)

    def to_matrix(self, docs: Sequence[Doc]) -> tuple[Ints, list[str]]:
        """Return the votes on `docs` as a label matrix, and the source of each column."""
        votes = self.task.assign_votes(self.read(list(docs)))
        votes = votes.with_sources(self.sources or sorted(votes.sources))
        return to_matrix(votes, self.labels), votes.sources


def _validate_prior(prior: str | Mapping[str, float], labels: Sequence[str]) -> None:
    if isinstance(prior, str):
        validate_choice("prior", prior, ["auto", "uniform", "learned"])
    elif set(prior) != set(labels) or not all(0 < value < 1 for value in prior.values()):
        raise WeakError(
            f"A fixed `prior` gives each of {', '.join(labels)} a probability between 0 and 1, "
            f"and has no other key; got {dict(prior)}."
        )
