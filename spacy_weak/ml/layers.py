"""The pretrained encoder as a Thinc layer."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from spacy.tokens import Doc
from spacy.util import registry
from thinc.api import Model, use_pytorch_for_gpu_memory
from thinc.types import Floats2d

from ..errors import SetupError, validate_range
from .encoder import Encoder
from .shim import EncoderShim
from .windows import MIN_WINDOW

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_WINDOW = 160
_ARCHITECTURE = "spacy_weak.Encoder.v1"


@registry.architectures(_ARCHITECTURE)
def build_encoder(
    name: str = DEFAULT_ENCODER,
    window: int = DEFAULT_WINDOW,
    learn_rate: float = 2e-4,
    hidden_share: float = 0.0,
) -> Model[list[Doc], list[Floats2d]]:
    """Build a layer that returns one vector for each token, like spaCy's tok2vec layers.

    `name` is a model on the Hugging Face Hub or a directory, and is loaded on initialization.
    A `learn_rate` of 0 freezes the encoder. Training masks words at the rate `hidden_share`.
    """
    validate_range(_ARCHITECTURE, "window", window, MIN_WINDOW)
    validate_range(_ARCHITECTURE, "learn_rate", learn_rate, 0)
    validate_range(_ARCHITECTURE, "hidden_share", hidden_share, 0, 1, include_maximum=False)
    return Model(
        "weak_encoder",
        _forward,
        init=_initialize,
        dims={"nO": None},
        shims=[EncoderShim(learn_rate)],
        attrs={"encoder": name, "window": window, "hidden_share": hidden_share},
    )


def _validate_trainable(shim: EncoderShim) -> None:
    if shim.is_optimized:
        raise SetupError(
            "This model is a copy from `spacy weak optimize`, whose int8 weights can't be trained "
            "or initialized. Train the original model, and optimize it again."
        )


def _initialize(model: Any, X: Any = None, Y: Any = None) -> None:
    shim = model.shims[0]
    _validate_trainable(shim)
    if shim.encoder is None:
        shim.encoder = Encoder.from_pretrained(model.attrs["encoder"], model.attrs["window"])
        # Not `gpu_allocator` in the config, which would fail where PyTorch is not installed.
        use_pytorch_for_gpu_memory()
    model.set_dim("nO", shim.encoder.backend.width)


def _forward(model: Any, docs: Sequence[Doc], is_train: bool) -> tuple[list[Floats2d], Callable]:
    shim, ops = model.shims[0], model.ops
    if is_train:
        _validate_trainable(shim)
    texts = [[token.text for token in doc] for doc in docs]
    vectors, backprop_words = shim.encoder.encode_words(
        texts, is_train and shim.learn_rate > 0, model.attrs["hidden_share"]
    )

    def backprop(gradients: list[Floats2d]) -> list[Doc]:
        backprop_words(ops.to_numpy(ops.xp.concatenate(gradients)))
        return []

    vectors, offsets = ops.asarray2f(vectors), np.cumsum([0, *map(len, docs)]).tolist()
    return [vectors[start:end] for start, end in pairwise(offsets)], backprop
