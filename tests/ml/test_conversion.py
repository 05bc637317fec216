"""The int8 backend of an encoder, compared with the PyTorch backend on tiny random models."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from tiny_encoder import make_tiny_encoder

from spacy_weak.errors import WeakError
from spacy_weak.ml.conversion import convert_backend
from spacy_weak.ml.encoder import Encoder

pytestmark = pytest.mark.slow

TEXTS = [["Ada", "flew", "to", "OSLO", "on", "3", "March", "."], ["a"], [], ["Word", "x1"] * 30]
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}


@pytest.fixture(scope="module")
def make_encoder(tmp_path_factory):
    """Return a function that builds an encoder whose weights, biases and shapes are all random."""
    import torch
    from transformers import AutoConfig, AutoModel

    from spacy_weak.ml.torch_backend import TorchBackend

    piecer = Encoder.from_pretrained(make_tiny_encoder(tmp_path_factory.mktemp("tiny")), 32).piecer

    def build_encoder(model_type, **settings):
        torch.manual_seed(0)
        inner_size = "hidden_dim" if model_type == "distilbert" else "intermediate_size"
        settings = {"vocab_size": 200, inner_size: 64, **SIZES, **settings}
        backend = TorchBackend(AutoModel.from_config(AutoConfig.for_model(model_type, **settings)))
        for name, weight in backend.named_parameters():
            weight.data += torch.randn_like(weight) * (0.02 if name == "shapes" else 0.1)
        backend._uses_bfloat16 = False
        return Encoder(backend, piecer, 32, 100)

    return build_encoder


def compute_cosines(first, second):
    norms = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return (first * second).sum(axis=1) / norms


@pytest.mark.parametrize(
    "model_type, settings",
    [
        *((name, {}) for name in ("bert", "distilbert", "roberta", "xlm-roberta", "camembert")),
        *(("bert", {"hidden_act": name}) for name in ("gelu_new", "relu", "silu")),
    ],
)
def test_to_int8_supported_architecture_keeps_vectors(make_encoder, model_type, settings):
    encoder = make_encoder(model_type, **settings)
    expected, _ = encoder.encode_words(TEXTS)
    exact = replace(encoder, backend=convert_backend(encoder.backend, "float32"))
    np.testing.assert_allclose(exact.encode_words(TEXTS)[0], expected, atol=1e-4)
    copy = Encoder.from_files(encoder.to_int8().to_files())
    assert compute_cosines(copy.encode_words(TEXTS)[0], expected).min() > 0.99
    np.testing.assert_array_equal(encoder.encode_words(TEXTS)[0], expected)
    pooled = [x.encode_texts(TEXTS[:2], lambda vectors: vectors[0]) for x in (encoder, copy)]
    assert compute_cosines(*pooled).min() > 0.99


@pytest.mark.parametrize(
    "model_type, settings, expected",
    [
        ("mpnet", {}, "architecture 'mpnet'. Only bert, "),
        ("bert", {"hidden_act": "mish"}, "activation 'mish'"),
        ("bert", {"is_decoder": True}, "`is_decoder`"),
    ],
)
def test_to_int8_unsupported_model_names_cause(make_encoder, model_type, settings, expected):
    with pytest.raises(WeakError, match=expected):
        make_encoder(model_type, **settings).to_int8()


def test_int8_encoder_pickled_and_unbatched_returns_same_vectors(make_encoder):
    encoder = make_encoder("bert").to_int8()
    copy = pickle.loads(pickle.dumps(encoder))
    unbatched = np.concatenate([copy.encode_words([words])[0] for words in TEXTS if words])
    assert compute_cosines(unbatched, encoder.encode_words(TEXTS)[0]).min() > 0.9999
