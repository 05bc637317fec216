"""The network of `weak_tagger`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from spacy.tokens import Doc
from spacy.util import registry
from thinc.api import Model, Softmax_v2
from thinc.types import Floats2d

from ...ml.words import make_word_doc

_INITIAL_OUTSIDE_LOGIT = 3.0  # most tokens are in no entity


@registry.architectures("spacy_weak.Tagger.v1")
def build_tagger(encoder: Model[list[Doc], list[Floats2d]]) -> Model[list[Doc], Floats2d]:
    """Build a model that returns tag probabilities for the tokens of all Docs.

    `encoder` may be any tok2vec layer. It does not see blank tokens, whose tag is always O.
    """
    return Model(
        "weak_tagger", _forward, init=_initialize, dims={"nO": None}, layers=[encoder, Softmax_v2()]
    )


def _initialize(model: Any, X: Any = None, Y: Any = None) -> None:
    encoder, output = model.layers
    encoder.initialize(X=X)
    output.set_dim("nI", encoder.get_dim("nO"))
    output.set_dim("nO", model.get_dim("nO"))
    output.initialize()
    output.get_param("b")[0] = _INITIAL_OUTSIDE_LOGIT


def _forward(model: Any, docs: list[Doc], is_train: bool) -> tuple[Floats2d, Callable]:
    (encoder, output), ops = model.layers, model.ops
    offsets = np.cumsum([0, *map(len, docs)])
    token_tags = ops.alloc2f(int(offsets[-1]), model.get_dim("nO"))
    token_tags[:, 0] = 1
    inputs = [make_word_doc(doc, encoder) for doc in docs]
    word_docs = [word_doc for word_doc, _ in inputs]
    if not any(map(len, word_docs)):
        return token_tags, lambda gradient: []
    vectors, backprop_encoder = encoder(word_docs, is_train)
    word_tags, backprop_output = output(ops.xp.concatenate(vectors), is_train)
    # A token of several words takes the tags of its first entity word, or else of its first word.
    word_tokens = np.concatenate(
        [x + start for (_, x), start in zip(inputs, offsets, strict=False)]
    )
    order = np.argsort(ops.to_numpy(word_tags[:, 0]) >= 0.5, kind="stable")
    tokens, first = np.unique(word_tokens[order], return_index=True)
    tokens, words = ops.asarray1i(tokens), ops.asarray1i(order[first])
    token_tags[tokens] = word_tags[words]

    def backprop(gradient: Floats2d) -> list[Doc]:
        word_gradient = ops.alloc2f(*word_tags.shape)
        word_gradient[words] = gradient[tokens]
        ends = np.cumsum(list(map(len, word_docs)))[:-1].tolist()
        return backprop_encoder(ops.xp.split(backprop_output(word_gradient), ends))

    return token_tags, backprop
