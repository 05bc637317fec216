"""The base class of the combiners, which score the candidates of a label model and an end model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, Self

from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.training import Example

from ..models.stacking import Features, Weights, compute_logits, compute_probabilities, fit_weights
from ..tokens.aggregate import ScoredSpan
from ..tokens.doc_utils import hash_text
from ..tokens.gold_index import GoldText
from ..tokens.votes import Vote
from .component import Component
lazy from ..analysis.combiner_explanations import explain_candidates
lazy from ..analysis.explanations import Explanation
lazy from ..scorer import match_candidates
lazy from ..task import Output

type Candidates = Mapping[Vote, Features]  # those of one Doc, in ascending order of their bounds


class Combiner(Component):
    """A subclass lists its task's candidates with their features, and writes the selected ones.

    `trust` parametrizes the *baseline*, a combination that needs no gold and is one of the
    features. `weights` are those of the features; if they are None, the baseline is the result.
    """

    format_version = 2

    def __init__(
        self, nlp: Language, name: str, aggregate: str | None, scorer: Callable | None
    ) -> None:
        super().__init__(nlp, name)
        self.aggregate, self.scorer = aggregate, scorer
        self.weights: Weights | None = None
        self.train_hashes: Sequence[str] = ()

    def get_output(self) -> Output:
        raise NotImplementedError

    def get_prior(self) -> Weights:
        """Return the mean of the weights' prior."""
        raise NotImplementedError

    def fit_baseline(self, docs: Sequence[Doc]) -> None:
        raise NotImplementedError

    def list_candidates(self, docs: Sequence[Doc]) -> list[Candidates]:
        raise NotImplementedError

    def select_candidates(self, candidates: list[ScoredSpan]) -> list[ScoredSpan]:
        """Return the accepted ones of one Doc's candidates."""
        raise NotImplementedError

    def write_scores(self, doc: Doc, candidates: list[ScoredSpan]) -> None:
        raise NotImplementedError

    def write_baseline(self, doc: Doc) -> None:
        raise NotImplementedError

    @property
    def class_count(self) -> int | None:
        """The number of labels, if each Doc has exactly one of them."""
        output = self.get_output()
        return len(output.labels) if output.is_exclusive else None

    def fit(self, docs: Iterable[Doc]) -> Self:
        """Fit the baseline on Docs that both models labelled. Weights from gold are kept."""
        self.fit_baseline([doc for doc in docs if len(doc)])
        return self

    def fit_gold(self, texts: Sequence[GoldText]) -> Self:
        """Fit the weights, after `fit`. Neither model may have learned from a text's gold when it
        labelled that text's Doc."""
        candidates = self.list_candidates([text.doc for text in texts])
        matches = match_candidates(self.get_output(), texts, candidates)
        self.weights = fit_weights(
            _list_rows(candidates),
            matches.is_correct,
            matches.is_scored,
            self.class_count,
            self.get_prior(),
        )
        self.train_hashes = sorted(hash_text(text.doc) for text in texts)
        return self

    def annotate(self, docs: Sequence[Doc]) -> None:
        if self.weights is None:
            for doc in docs:
                self.write_baseline(doc)
            return
        scored = self._score_candidates(self.list_candidates(docs), self.weights)
        for doc, spans in zip(docs, scored, strict=True):
            self.write_scores(doc, spans)

    def _score_candidates(
        self, candidates: Sequence[Candidates], weights: Weights
    ) -> list[list[ScoredSpan]]:
        logits = compute_logits(_list_rows(candidates), weights)
        scores = iter(compute_probabilities(logits, self.class_count).tolist())
        return [[ScoredSpan(*key, next(scores)) for key in table] for table in candidates]

    def explain(self, target: Doc | Span) -> list[Explanation]:
        """Explain the accepted candidates of a Doc, or all candidates that overlap a Span and have
        its label, if any. The Doc must have passed the components before this one, and no other."""
        if self.weights is None:
            return []
        (candidates,) = self.list_candidates([target.doc])
        (scored,) = self._score_candidates([candidates], self.weights)
        accepted = self.select_candidates(scored)
        return explain_candidates(target, candidates, self.weights, scored, accepted)

    def score(self, examples: Iterable[Example], **options: Any) -> dict[str, Any]:
        return self.scorer(examples, component=self) if self.scorer else {}

    def get_data(self) -> dict[str, Any]:
        return {"weights": self.weights, "gold_hashes": list(self.train_hashes)}

    def set_data(self, data: dict[str, Any]) -> None:
        self.weights, self.train_hashes = data["weights"], data["gold_hashes"]

    def migrate_data(self, data: dict[str, Any], version: int) -> None:
        data.update(weights=None, gold_hashes=[])


def _list_rows(candidates: Iterable[Candidates]) -> list[Features]:
    return list(chain.from_iterable(table.values() for table in candidates))
