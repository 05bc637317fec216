"""Converts the PyTorch backend of an encoder to CTranslate2's format, with int8 weights.

CTranslate2's own converter reads a checkpoint, which has no shape embeddings, and gives DistilBERT
no token type table to store them in.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
lazy from ctranslate2 import specs

from ..errors import WeakError
from ..util.arrays import Floats
from .int8_backend import RUNTIME_FILES, Int8Backend, import_runtime
lazy from .torch_backend import TorchBackend


class _ModuleNames(NamedTuple):
    """The path of an architecture's list of layers, and the paths of the modules in a layer."""

    layers: str
    query_key_value: tuple[str, str, str]
    attention_output: str
    attention_norm: str
    intermediate: str
    output: str
    output_norm: str


_BERT_NAMES = _ModuleNames(
    "encoder.layer",
    ("attention.self.query", "attention.self.key", "attention.self.value"),
    "attention.output.dense",
    "attention.output.LayerNorm",
    "intermediate.dense",
    "output.dense",
    "output.LayerNorm",
)
_DISTILBERT_NAMES = _ModuleNames(
    "transformer.layer",
    ("attention.q_lin", "attention.k_lin", "attention.v_lin"),
    "attention.out_lin",
    "sa_layer_norm",
    "ffn.lin1",
    "ffn.lin2",
    "output_layer_norm",
)
_NAMES_BY_MODEL_TYPE = {
    "bert": _BERT_NAMES,
    "camembert": _BERT_NAMES,
    "distilbert": _DISTILBERT_NAMES,
    "roberta": _BERT_NAMES,
    "xlm-roberta": _BERT_NAMES,
}
# The member of `specs.Activation` for each name in a Hugging Face config.
_ACTIVATIONS = {
    "gelu": "GELU",
    "gelu_new": "GELUTanh",
    "gelu_pytorch_tanh": "GELUTanh",
    "relu": "RELU",
    "silu": "SWISH",
}


def convert_backend(backend: TorchBackend, weight_type: str = "int8") -> Int8Backend:
    """Return an int8 copy of `backend`. Raise WeakError for an unsupported architecture."""
    model = backend.transformer
    _validate_architecture(model.config)
    import_runtime()
    names = _NAMES_BY_MODEL_TYPE[model.config.model_type]
    layers = model.get_submodule(names.layers)
    encoder = specs.TransformerEncoderSpec(
        len(layers),
        model.config.num_attention_heads,
        pre_norm=False,
        activation=specs.Activation[_ACTIVATIONS[_get_activation(model.config)]],
        layernorm_embedding=True,
        num_source_embeddings=2,
        embeddings_merge=specs.EmbeddingsMerge.ADD,
    )
    _copy_embeddings(encoder, model.embeddings, backend.get_shape_vectors())
    for layer_spec, layer in zip(encoder.layer, layers, strict=True):
        _copy_layer(layer_spec, layer, names)
    spec = specs.TransformerEncoderModelSpec(encoder)
    spec.config.layer_norm_epsilon = model.embeddings.LayerNorm.eps
    # The format requires a vocabulary, although `Int8Backend` passes only ids.
    spec.register_vocabulary(list(map(str, range(spec.get_vocabulary_size()))))
    spec.validate()
    spec.optimize(weight_type)
    with TemporaryDirectory() as directory:
        spec.save(directory)
        files = {name: Path(directory, name).read_bytes() for name in RUNTIME_FILES}
    return Int8Backend(files, backend.width)


def _validate_architecture(config: Any) -> None:
    if config.model_type not in _NAMES_BY_MODEL_TYPE:
        raise WeakError(
            f"its encoder has the architecture {config.model_type!r}. Only "
            f"{', '.join(_NAMES_BY_MODEL_TYPE)} can be converted."
        )
    if (activation := _get_activation(config)) not in _ACTIVATIONS:
        raise WeakError(
            f"its encoder has the activation {activation!r}. Only {', '.join(_ACTIVATIONS)} can "
            f"be converted."
        )
    if getattr(config, "is_decoder", False):
        raise WeakError("its encoder has `is_decoder` set. Causal attention can't be converted.")


def _get_activation(config: Any) -> str:
    return config.activation if config.model_type == "distilbert" else config.hidden_act


def _copy_embeddings(spec: Any, embeddings: Any, shape_vectors: Floats) -> None:
    """Store the shape vectors as token types, each added to the one type that PyTorch uses."""
    if token_types := getattr(embeddings, "token_type_embeddings", None):
        shape_vectors = shape_vectors + _to_array(token_types.weight)[0]
    spec.scale_embeddings = False
    spec.embeddings[0].weight = _to_array(embeddings.word_embeddings.weight)
    spec.embeddings[1].weight = shape_vectors
    # RoBERTa's positions start after its padding index.
    padding_index = embeddings.position_embeddings.padding_idx
    start = 0 if padding_index is None else padding_index + 1
    spec.position_encodings.encodings = _to_array(embeddings.position_embeddings.weight)[start:]
    _copy_norm(spec.layernorm_embedding, embeddings.LayerNorm)


def _copy_layer(spec: Any, layer: Any, names: _ModuleNames) -> None:
    get_module = layer.get_submodule
    _copy_linear(spec.self_attention.linear[0], *map(get_module, names.query_key_value))
    _copy_linear(spec.self_attention.linear[1], get_module(names.attention_output))
    _copy_norm(spec.self_attention.layer_norm, get_module(names.attention_norm))
    _copy_linear(spec.ffn.linear_0, get_module(names.intermediate))
    _copy_linear(spec.ffn.linear_1, get_module(names.output))
    _copy_norm(spec.ffn.layer_norm, get_module(names.output_norm))


def _copy_linear(spec: Any, *modules: Any) -> None:
    """Fuse `modules`, which read the same input, into one linear layer."""
    spec.weight = np.concatenate([_to_array(module.weight) for module in modules])
    spec.bias = np.concatenate([_to_array(module.bias) for module in modules])


def _copy_norm(spec: Any, module: Any) -> None:
    spec.gamma, spec.beta = _to_array(module.weight), _to_array(module.bias)


def _to_array(tensor: Any) -> Floats:
    """Return a copy, since CTranslate2 quantizes in place."""
    return tensor.float().numpy(force=True).copy()
