"""A user's label model, written as docs/model.md describes. Its names are in the fixtures."""

from dataclasses import dataclass

import numpy as np
import spacy

from spacy_weak.models.classes.decisions import decide_classes
from spacy_weak.models.classes.texts import Texts


@dataclass
class Smoothing:
    pseudo_count: float


@dataclass
class Counts:
    by_label: np.ndarray
    smoothing: Smoothing | None = None


class InverseFrequencyModel:
    parameter_type, parameters = Counts, None

    def __init__(self, scheme, settings):
        self.scheme, self.settings = scheme, settings

    def fit(self, votes, gold=None):
        votes = votes.with_labels(self.scheme.vote_labels)
        counts = np.bincount(votes.label, minlength=len(votes.labels))
        self.parameters = Counts(counts, Smoothing(2.0))
        return self

    def predict(self, votes):
        texts = Texts(votes, self.scheme, self.settings)
        counts = self.parameters.by_label + self.parameters.smoothing.pseudo_count
        return decide_classes(texts, texts.majority(1 / counts[texts.votes.label]))


spacy.registry.misc("inverse_frequency_model.v1", func=lambda: InverseFrequencyModel)
