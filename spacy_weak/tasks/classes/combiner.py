"""`weak_class_blend`: the label model's classes and a classifier's, as one `doc.cats`."""

from collections.abc import Callable, Sequence
from heapq import nlargest
from operator import attrgetter
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc

from ...errors import WeakError
from ...models.stacking import Weights
from ...pipeline.combiner import Candidates, Combiner
from ...tokens.aggregate import ScoredSpan, read_aggregate
from ...tokens.gold import Gold, write_predicted_cats
from ...util.stored_fields import deserialize_dataclass, serialize_dataclass
from .targets import ClassTargets
from .weights import CombinerWeights
lazy from ...task import Output
lazy from .task import ClassTask

_MIN_END_MODEL_PROBABILITY, _MIN_PROBABILITY = 0.001, 0.02
_LOG_SCALE = 2.0  # divides the logarithms, so that one prior deviation suits all features
# The means of the weights' prior. Their names are stored with a combiner.
_EXCLUSIVE_PRIOR_WEIGHTS = frozendict(end_model=1.6, baseline=1.0, veto=-12.0)
_MULTILABEL_PRIOR_WEIGHTS = frozendict(baseline=_LOG_SCALE, veto=-12.0)


@Language.factory(
    "weak_class_blend",
    assigns=["doc.cats"],
    default_config={"aggregate": None, "scorer": {"@scorers": "spacy_weak.textcat_scorer.v1"}},
)
def make_class_combiner(
    nlp: Language, name: str, aggregate: str | None, scorer: Callable | None
) -> "ClassCombiner":
    return ClassCombiner(nlp, name, aggregate, scorer)


class ClassCombiner(Combiner):
    """It comes after the aggregator, and after the classifier whose `doc.cats` it replaces."""

    trust: CombinerWeights | None = None

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.trust.labels if self.trust else ())

    @property
    def multilabel(self) -> bool:
        return bool(self.trust and self.trust.multilabel)

    def get_prior(self) -> Weights:
        return _MULTILABEL_PRIOR_WEIGHTS if self.multilabel else _EXCLUSIVE_PRIOR_WEIGHTS

    def fit_baseline(self, docs: Sequence[Doc]) -> None:
        if not docs:
            raise WeakError(f"There are no documents to fit {self.name!r} on.")
        items = list(map(self._read_targets, docs))
        labels = list(items[0].labels)
        scores = np.array([_read_scores(doc, labels) for doc in docs])
        self.trust = CombinerWeights.learn(items, scores, labels)
        if self.weights is None and not self.multilabel:
            self.weights = dict(self.get_prior())

    def list_candidates(self, docs: Sequence[Doc]) -> list[Candidates]:
        return [self._list_classes(doc) if len(doc) else {} for doc in docs]

    def _list_classes(self, doc: Doc) -> Candidates:
        targets, scores = self._read_targets(doc), _read_scores(doc, self.labels)
        posterior = np.array([targets.cats.get(label, 0.0) for label in self.labels])
        columns = {
            "end_model": self._to_log_scale(scores, _MIN_END_MODEL_PROBABILITY),
            "baseline": self._to_log_scale(self._get_baseline().combine(targets, scores)),
            "label_model": self._to_log_scale(posterior) * bool(targets.votes),
        }
        return {
            (0, len(doc), label): {
                **{name: float(column[index]) for name, column in columns.items()},
                "accepted": label in targets.accepted,
                "veto": label in targets.vetoed_labels,
                f"label:{label}": 1.0,
                **{f"vote:{source}": 1.0 for source, voted in targets.votes if voted == label},
            }
            for index, label in enumerate(self.labels)
        }

    def _to_log_scale(self, scores: np.ndarray, minimum: float = _MIN_PROBABILITY) -> np.ndarray:
        scores = scores.clip(minimum, 1 - minimum)
        return np.log(scores / (1 - scores) if self.multilabel else scores) / _LOG_SCALE

    def select_candidates(self, candidates: list[ScoredSpan]) -> list[ScoredSpan]:
        if self.multilabel:
            return [span for span in candidates if span.score >= self.get_output().threshold]
        return nlargest(1, candidates, key=attrgetter("score"))

    def write_scores(self, doc: Doc, candidates: list[ScoredSpan]) -> None:
        if candidates:
            write_predicted_cats(doc, {span.label: span.score for span in candidates})

    def write_baseline(self, doc: Doc) -> None:
        trust = self._get_baseline()
        if len(doc):
            combined = trust.combine(self._read_targets(doc), _read_scores(doc, self.labels))
            write_predicted_cats(doc, dict(zip(self.labels, combined.tolist(), strict=True)))

    def _get_baseline(self) -> CombinerWeights:
        if self.trust is None:
            raise WeakError(f"{self.name!r} has not been fitted. Run `spacy weak combine`.")
        return self.trust

    def _read_targets(self, doc: Doc) -> ClassTargets:
        (targets,) = ClassTask().make_targets(doc, read_aggregate(doc, self.aggregate), Gold())
        return targets

    def get_output(self) -> Output:
        return Output(ClassTask(), ClassTask.score_key, self.labels, None, not self.multilabel)

    def get_data(self) -> dict[str, Any]:
        return {**super().get_data(), "trust": serialize_dataclass(self.trust)}

    def set_data(self, data: dict[str, Any]) -> None:
        super().set_data(data)
        self.trust = deserialize_dataclass(CombinerWeights, data["trust"])


def _read_scores(doc: Doc, labels: Sequence[str]) -> np.ndarray:
    return np.array([doc.cats.get(label, 0.0) for label in labels])
