"""The classifier's network: an encoder, the mean of its vectors, and one linear layer."""

from collections.abc import Callable
from typing import Any

import numpy as np
from spacy.tokens import Doc
from spacy.util import registry
from thinc.api import Linear, Model, chain, list2ragged, reduce_mean, zero_init
from thinc.types import Floats2d

from ...ml.words import make_word_doc

_VECTOR_NORM = 4.0  # of a text's vector; it scales the effective learning rate of the output layer


@registry.architectures("spacy_weak.Classifier.v1")
def build_classifier(encoder: Model[list[Doc], list[Floats2d]]) -> Model[list[Doc], Floats2d]:
    """Build a model that returns a logit for each label. `encoder` may be any tok2vec layer."""
    pooling: Model = chain(list2ragged(), reduce_mean(), Model("rescale", _rescale))
    layers: list[Model] = [encoder, pooling, Linear(init_W=zero_init)]
    return Model("weak_textcat", _forward, init=_initialize, dims={"nO": None}, layers=layers)


def _initialize(model: Model, X: Any = None, Y: Any = None) -> None:
    encoder, _, output = model.layers
    encoder.initialize(X=X)
    output.set_dim("nI", encoder.get_dim("nO"))
    output.set_dim("nO", model.get_dim("nO"))
    output.initialize()


def _make_inputs(encoder: Model, docs: list[Doc]) -> list[Doc]:
    """Remove the blank tokens of each Doc that has other tokens."""
    return [make_word_doc(doc, encoder)[0] or doc for doc in docs]


def _forward(model: Model, docs: list[Doc], is_train: bool) -> tuple[Floats2d, Callable]:
    encoder, pooling, output = model.layers
    vectors, backprop_encoder = encoder(_make_inputs(encoder, docs), is_train)
    pooled, backprop_pooling = pooling(vectors, is_train)
    logits, backprop_output = output(pooled, is_train)
    return logits, lambda gradient: backprop_encoder(backprop_pooling(backprop_output(gradient)))


def _rescale(model: Model, vectors: Any, is_train: bool) -> tuple[Floats2d, Callable]:
    """Normalize each row. A mean over few words has a larger norm, which inflates its logits."""
    norms = (vectors**2).sum(axis=1, keepdims=True) ** 0.5 + 1e-9
    unit = vectors / norms

    def backprop(gradient: Any) -> Floats2d:
        return (
            (gradient - unit * (gradient * unit).sum(axis=1, keepdims=True)) * _VECTOR_NORM / norms
        )

    return unit * _VECTOR_NORM, backprop


def compute_text_vectors(model: Model, docs: list[Doc]) -> np.ndarray:
    """Return the input of the output layer for each Doc."""
    encoder, pooling, _ = model.layers
    return model.ops.to_numpy(pooling.predict(encoder.predict(_make_inputs(encoder, docs))))


def set_output(model: Any, weights: np.ndarray, bias: np.ndarray) -> None:
    for name, values in (("W", weights), ("b", bias)):
        model.layers[-1].set_param(name, model.ops.asarray(np.ascontiguousarray(values, "f")))
