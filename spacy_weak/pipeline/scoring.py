"""The registered scorers, through which `nlp.evaluate` and `spacy evaluate` use `scorer.py`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, runtime_checkable

from spacy.language import Language
from spacy.training import Example
from spacy.util import registry

from .component import Component
lazy from ..scorer import score_examples
lazy from ..task import Output

type Scorer = Callable[..., dict[str, Any]]


@runtime_checkable
class Predictor(Protocol):
    """An aggregator, an end model or a combiner."""

    @property
    def train_hashes(self) -> Sequence[str]:
        """The hashes of the texts whose gold it has learned from."""

    def get_output(self) -> Output: ...


def list_predictors(nlp: Language) -> list[Predictor]:
    pipes: list[object] = [pipe for _, pipe in nlp.components]
    return [pipe for pipe in pipes if isinstance(pipe, Predictor)]


def collect_train_hashes(predictors: Iterable[Predictor]) -> set[str]:
    return {text_hash for predictor in predictors for text_hash in predictor.train_hashes}


def score_component(examples: Iterable[Example], *, component: Predictor) -> dict[str, Any]:
    """Score a component's predictions, under the keys that `ner` or `textcat` uses."""
    predictors = [
        component,
        *(list_predictors(component.nlp) if isinstance(component, Component) else ()),
    ]
    labels = {label for predictor in predictors for label in predictor.get_output().labels}
    return score_examples(
        examples, component.get_output(), collect_train_hashes(predictors), labels
    )


@registry.scorers("spacy_weak.span_scorer.v1")
@registry.scorers("spacy_weak.class_scorer.v1")
@registry.scorers("spacy_weak.textcat_scorer.v1")
def make_scorer() -> Scorer:
    return score_component
