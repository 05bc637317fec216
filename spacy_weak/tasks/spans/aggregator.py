"""The component of `weak_hmm` and `weak_majority`: votes on spans in, `doc.spans[name]` out."""

from typing import Any

import numpy as np
from spacy.tokens import Doc

from ...models.spans.decisions import compute_token_probabilities
from ...pipeline.aggregator import Aggregator
from ...tokens.labels import OUTSIDE
from ...util.arrays import Floats
from .task import SpanTask


class SpanAggregator(Aggregator):
    def __init__(self, *, annotate_ents: bool, **config: Any) -> None:
        super().__init__(task=SpanTask(annotate_ents), **config)
        self.annotate_ents = annotate_ents

    def token_probabilities(self, doc: Doc) -> dict[str, Floats]:
        """Return, for each label and "O", its probability at each token of `doc`."""
        probabilities: dict[str, Floats] = {}
        votes, outside = self.read([doc]), np.ones(len(doc))
        for posterior in self.estimator.predict(votes):
            inside = compute_token_probabilities(posterior, votes.offsets)
            probabilities.update(zip(posterior.scheme.labels, inside.T, strict=True))
            outside *= (1 - inside.sum(1)).clip(0)
        return {OUTSIDE: outside, **probabilities}
