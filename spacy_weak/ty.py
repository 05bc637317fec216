"""The protocols between the layers, and the settings that a label model receives."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np
from spacy.tokens import Doc
from spacy.training import Example

from .tokens.labels import LabelScheme
from .tokens.posterior import Posterior
from .tokens.votes import GoldVotes, Votes
from .util.arrays import Floats
lazy from .tokens.gold_index import GoldText

AGGREGATOR_DEFAULTS: dict[str, Any] = {
    "labels": [],
    "label_groups": {},
    "sources": None,
    "weights": {},
    "multilabel": False,
    "exclusive_labels": [],
}
FITTING_DEFAULTS: dict[str, Any] = {
    "label_model": None,
    "dependencies": {},
    "gamma": 0.1,
    "n_iter": 5,
    "use_text": True,
}


@dataclass(frozen=True)
class Settings:
    """An aggregator's settings, as docs/api/aggregators.md describes them."""

    weights: Mapping[str, float] = field(default_factory=dict)
    dependencies: Mapping[str, Sequence[str]] = field(default_factory=dict)
    gamma: float = 0.1
    n_iter: int = 5
    use_text: bool = True
    threshold: float = 0.0
    uncertain_threshold: float = 0.0
    margin: float = 0.0
    prior: str | Mapping[str, float] = "auto"
    multilabel: bool = False  # a text may then have none of one model's labels

    def source_weights(self, votes: Votes) -> Floats:
        return np.array([self.weights.get(name, 1.0) for name in votes.sources], dtype=float)

    def drop_inactive(self, votes: Votes, ignored: Collection[str] = ()) -> Votes:
        """Drop the sources that have weight 0 or are in `ignored`, as if they were absent."""
        return votes.with_sources(
            [x for x in votes.sources if self.weights.get(x, 1) and x not in ignored]
        )


class LabelModel(Protocol):
    """Turns votes for one set of mutually exclusive labels into a posterior.

    `fit` leaves all that it learns in `parameters`, an instance of the dataclass
    `parameter_type`, which is saved with the pipeline. Both are None if nothing is learned.
    Built-in dataclasses declare their format with `stored_id` and `stored_field`; by default it
    consists of the names of the class and its fields.
    """

    parameter_type: Any
    parameters: Any

    def fit(self, votes: Votes, gold: GoldVotes | None = None) -> Self: ...

    def predict(self, votes: Votes) -> Posterior: ...


type MakeModel = Callable[[LabelScheme, Settings], LabelModel]


class Combiner(Protocol):
    """A component that combines a label model's predictions with an end model's."""

    def fit(self, docs: Iterable[Doc]) -> Self: ...

    def fit_gold(self, texts: Sequence[GoldText]) -> Self: ...


class TrainableEndModel(Protocol):
    """An end model, as fine-tuning sees it."""

    cfg: dict[str, Any]
    model: Any
    fine_tuning_budget: int

    def plan_fine_tuning(self, examples: Sequence[Example], step_count: int) -> None: ...

    def export_predictions(self, docs: Mapping[str, Doc]) -> dict[str, list[Any]]: ...
